"""Save and restore what an evaluation of a field may change: its buffers, and torch's random state."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import nn

from dymag_ode.graph.derivatives import is_wrapped
from dymag_ode.seeds import generators_in_use


class Saved:
    """A field's buffers as they are now and, if a device is given, the random state."""

    def __init__(self, field: nn.Module | None, device: torch.device | None = None) -> None:
        self.random = [(each, each.get_state()) for each in (() if device is None else generators_in_use(device))]
        self.buffers = [
            (module, name, buffer, buffer.detach().clone())
            for module in (() if field is None else field.modules())
            for name, buffer in module.named_buffers(recurse=False)
            if buffer.layout == torch.strided and not (is_wrapped(buffer) or buffer.requires_grad)
        ]

    def restore(self) -> None:
        for module, name, buffer, values in self.buffers:
            if getattr(module, name) is not buffer:
                setattr(module, name, buffer)
            if not torch.equal(buffer, values):
                buffer.data.copy_(values)  # through `data`, which autograd does not count as a change
        for generator, state in self.random:
            generator.set_state(state)


@contextmanager
def untouched(field: nn.Module | None, device: torch.device | None = None) -> Iterator[Saved]:
    """Undo the block's changes to the field's buffers and, if a device is given, to the random state."""
    saved = Saved(field, device)
    try:
        yield saved
    finally:
        saved.restore()
