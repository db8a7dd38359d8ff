"""Keep a caller's torch modes, such as autocast, out of the solves."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import torch


@contextmanager
def plain_modes() -> Iterator[None]:
    """Switch off autocast, which breaks tolerances; inference mode, whose tensors cannot be kept; and a default device.

    Plans are made on the host, whichever device they are for.
    """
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
