"""List what a field holds, in one quick pass: its settings, its tensors and its forcings."""

from collections.abc import Hashable
from contextlib import suppress
from dataclasses import is_dataclass
from functools import partial
from types import FunctionType
from typing import Any

import numpy as np
from torch import Tensor, nn
from torch.jit import ScriptModule
from torch.nn.parameter import is_lazy

from dymag_ode.dynamics.base import MODULE_INTERNALS
from dymag_ode.dynamics.forcing import Forcing

_LONGEST_LIST = 256  # a longer list of numbers is data, and no setting


class Contents:
    """`settings` has an entry for each thing that is held. A tensor or an array counts by its shape, not its values."""

    def __init__(self, field: nn.Module) -> None:
        self.settings: set[Hashable] = set()
        self.tensors: list[Tensor] = []
        self.forcings = [each for each in vars(type(field)).values() if type(each) is Forcing]
        self._seen: set[int] = set()
        self._visit((), field)

    def _visit(self, path: tuple[Hashable, ...], value: Any) -> None:
        described: Hashable
        if value is None or isinstance(value, float | int | str):
            described = value
        elif isinstance(value, Tensor):
            self.tensors.append(value)
            described = value.dtype, value.requires_grad, None if is_lazy(value) else value.shape
        elif id(value) in self._seen:
            return
        else:
            self._seen.add(id(value))
            described, parts = self._opened(value)
            for name, part in parts:
                self._visit((*path, name), part)
        self.settings.add((path, described))

    def _opened(self, value: Any) -> tuple[Any, Any]:
        """What a value is, and its parts by name."""
        if isinstance(value, ScriptModule):
            return (id(value), value.training), [*value.named_parameters(), *value.named_buffers()]
        if isinstance(value, nn.Module):
            if isinstance(value, Forcing):
                self.forcings.append(value)
            own = [(name, part) for name, part in vars(value).items() if name not in MODULE_INTERNALS]
            held = [*value._parameters.items(), *value._buffers.items(), *value._modules.items()]
            return (type(value), value.training, len(value._forward_hooks), len(value._forward_pre_hooks)), own + held
        if isinstance(value, dict | list | tuple):
            parts = list(value.items() if isinstance(value, dict) else enumerate(value))
            is_data = len(parts) > _LONGEST_LIST and isinstance(parts[0][1], float | int | str)
            return len(parts), [] if is_data else parts
        if isinstance(value, FunctionType):
            parts = []
            for place, cell in enumerate(value.__closure__ or ()):
                with suppress(ValueError):  # a cell that is still empty
                    parts.append((place, cell.cell_contents))
            return value.__code__, parts
        if isinstance(value, partial):
            return partial, enumerate((value.func, value.args, value.keywords))
        if isinstance(value, np.ndarray):
            return value.shape, ()
        if is_dataclass(type(value)) and hasattr(value, "__dict__"):
            return type(value), vars(value).items()
        return (type(value), id(value)), ()
