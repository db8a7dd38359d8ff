"""Give one piece of work its own random numbers, whatever other threads draw from torch's global generator."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from threading import RLock
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode, _get_current_function_mode_stack

GLOBAL_GENERATOR = RLock()
"""Held while the library saves and restores the state of torch's global generator."""

_RANDOM_FUNCTIONS = {
    *(torch.rand, torch.randn, torch.randint, torch.randperm, torch.normal, torch.bernoulli, torch.multinomial),
    *(Tensor.uniform_, Tensor.normal_, Tensor.bernoulli_, Tensor.random_),
    *(nn.init.uniform_, nn.init.normal_, nn.init.kaiming_uniform_),
}


class Seeded(TorchFunctionMode):
    """In a `with` block, this thread's initial weights, dropout and other draws come from a generator of its own.

    Layers take no generator, so their calls are given one. A later block goes on where the last one ended. Every call
    of torch in a block costs some microseconds more.
    """

    def __init__(self, seed: int) -> None:
        super().__init__()
        self.seed, self.generators = seed, dict[torch.device, torch.Generator]()

    def generator(self, device: torch.device | str = "cpu") -> torch.Generator:
        if (device := torch.device(device)) not in self.generators:
            self.generators[device] = torch.Generator(device).manual_seed(self.seed)
        return self.generators[device]

    def __torch_function__(self, func: Callable, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func is nn.functional.dropout and kwargs["training"] and 0 < kwargs["p"] < 1:
            (x,), kept = args, 1 - kwargs["p"]
            return x * torch.empty_like(x).bernoulli_(kept, generator=self.generator(x.device)).div_(kept)
        if func in _RANDOM_FUNCTIONS and kwargs.get("generator") is None:
            tensors = [each for each in (*args, *kwargs.values()) if isinstance(each, Tensor)]
            device = tensors[0].device if tensors else kwargs.get("device") or "cpu"
            kwargs = kwargs | {"generator": self.generator(device)}
        return func(*args, **kwargs)


def generators_in_use(device: torch.device) -> list[torch.Generator]:
    """Those that this thread's dropout and other draws may come from, on the host or on the device."""
    found = [torch.default_generator]
    if device.type == "cuda":
        found.append(torch.cuda.default_generators[torch.empty(0, device=device).device.index])
    seeded = [mode for mode in _get_current_function_mode_stack() if isinstance(mode, Seeded)]
    return found + [mode.generator(each.device) for mode in seeded for each in found]


@contextmanager
def globally_seeded(seed: int) -> Iterator[None]:
    """For a user's code, which may draw in any way or set a seed itself. The global generator is put back after it."""
    with GLOBAL_GENERATOR, torch.random.fork_rng(devices=[]), Seeded(seed) as random:  # which overrules an outer one
        random.generators[torch.device("cpu")] = torch.default_generator.manual_seed(seed)
        yield
