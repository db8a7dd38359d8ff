"""Look up the input's node and edge attributes, each only when a field or a signal asks for it."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from dymag_ode.errors import InputError
from dymag_ode.graph.pattern import Index


class AbsentError(InputError):
    """No graph of the input has the attribute."""


def as_tensor(values: Any, what: str) -> Tensor:
    """A dense tensor of a user's numbers. Python floats keep their precision."""
    if isinstance(values, Tensor):
        return values if values.layout == torch.strided else values.to_dense()
    try:
        return torch.from_numpy(np.array(values))
    except (TypeError, ValueError) as error:
        raise InputError(f"{what} is not an array of numbers: it is {values!r:.80}. Encode it as one.") from error


class Attributes:
    """`attributes[name]` is a tensor with one row for each node, or for each arc."""

    def __init__(self, load: Callable[[str], Tensor], loaded: dict[str, Tensor] | None = None) -> None:
        self.load, self.loaded = load, loaded or {}

    def __getitem__(self, name: str) -> Tensor:
        if name in self.loaded:
            return self.loaded[name]
        with torch.enable_grad():  # a later reader may need the gradient that this one does not
            self.loaded[name] = self.load(name)
        return self.loaded[name]

    def __contains__(self, name: str) -> bool:
        try:
            self[name]
        except AbsentError:
            return False
        return True

    def select(self, rows: Index) -> Attributes:
        return Attributes(partial(_selected, self, rows))

    def to(self, device: torch.device, dtype: torch.dtype) -> Attributes:
        return Attributes(partial(_placed, self, device, dtype))


def place(tensor: Tensor, device: torch.device, dtype: torch.dtype) -> Tensor:
    """Move a tensor, and give it the precision of `dtype` if it is real or complex."""
    if tensor.is_complex():
        return tensor.to(device, dtype.to_complex())
    return tensor.to(device, dtype) if tensor.is_floating_point() else tensor.to(device)


def _selected(whole: Attributes, rows: Index, name: str) -> Tensor:
    return whole[name][torch.from_numpy(rows)]


def _placed(whole: Attributes, device: torch.device, dtype: torch.dtype, name: str) -> Tensor:
    return place(whole[name], device, dtype)
