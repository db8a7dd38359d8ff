"""Keep a caller's torch modes, such as autocast, out of the solves."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import wraps

import torch


def never_traced[**Arguments, Result](function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Inside a model under `torch.compile`, run the function as it is. Its decisions depend on the values."""

    @wraps(function)
    def untraced(*values: Arguments.args, **keywords: Arguments.kwargs) -> Result:
        # `disable` imports the compiler, which takes a second, so only a model that is compiled calls it.
        run = torch.compiler.disable(function) if torch.compiler.is_dynamo_compiling() else function
        return run(*values, **keywords)

    return untraced


@contextmanager
def plain_modes() -> Iterator[None]:
    """Switch off autocast, which breaks tolerances; inference mode, whose tensors cannot be kept; and a default device.

    Plans are made on the host, whichever device they are for.
    """
    is_plain = not (torch._C._is_any_autocast_enabled() or torch.is_inference_mode_enabled())
    if is_plain and torch.empty(0).is_cpu:
        yield
        return
    with ExitStack() as modes:
        for kind in ("cpu", "cuda"):
            if torch.is_autocast_enabled(kind):
                modes.enter_context(torch.autocast(kind, enabled=False))
        if torch.is_inference_mode_enabled():
            modes.enter_context(torch.inference_mode(False))
            modes.enter_context(torch.no_grad())
        if not torch.empty(0).is_cpu:
            modes.enter_context(torch.device("cpu"))
        yield
