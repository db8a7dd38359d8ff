"""Find the tensors inside a field or a graph, and copy their holder with other tensors in their place."""

from collections.abc import Callable, Hashable
from dataclasses import is_dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.jit import ScriptModule

from dymag_ode.dynamics.base import MODULE_INTERNALS
from dymag_ode.graph.attributes import Attributes, place

_MODULE_CONTENTS = ("_parameters", "_buffers", "_modules")
_MODULE_HOOKS = MODULE_INTERNALS - set(_MODULE_CONTENTS)


def map_tensors[Holder](holder: Holder, change: Callable[[Tensor], Tensor]) -> Holder:
    """A shallow copy in which each tensor is `change(tensor)`. A tensor that is held twice is changed once."""
    return _mapped(holder, change, {})


def _mapped(value: Any, change: Callable[[Tensor], Tensor], done: dict[int, Any]) -> Any:
    """It is no closure, since one that called itself would keep every tensor until the next garbage collection."""
    if id(value) in done:
        return done[id(value)]
    if isinstance(value, Tensor):
        done[id(value)] = change(value)
    elif isinstance(value, ScriptModule):  # its tensors lie outside Python, where no others can take their place
        return value
    elif isinstance(value, nn.Module | Attributes) or (is_dataclass(type(value)) and hasattr(value, "__dict__")):
        done[id(value)] = copy = object.__new__(type(value))
        vars(copy).update(parts := vars(value))
        vars(copy).update({name: _mapped(parts[name], change, done) for name in parts if name not in _MODULE_HOOKS})
    elif type(value) is dict:
        return {name: _mapped(part, change, done) for name, part in value.items()}
    elif type(value) in (list, tuple):
        return type(value)(_mapped(part, change, done) for part in value)
    elif isinstance(value, tuple) and hasattr(value, "_make"):
        return value._make(_mapped(part, change, done) for part in value)
    return done.get(id(value), value)


def tensors_in(holder: Any) -> list[Tensor]:
    found: list[Tensor] = []
    map_tensors(holder, lambda tensor: found.append(tensor) or tensor)  # type: ignore[func-returns-value]
    return found


def placed[Holder](holder: Holder, device: torch.device, dtype: torch.dtype) -> Holder:
    """The holder, or a differentiable copy of it, with every tensor on a device and in a precision."""
    if all(place(tensor, device, dtype) is tensor for tensor in tensors_in(holder)):
        return holder
    return map_tensors(holder, lambda tensor: place(tensor, device, dtype))


def detached[Holder](holder: Holder) -> tuple[Holder, list[Tensor], list[Tensor]]:
    """A copy cut from the autograd graph, the tensors that needed gradients, and the leaves that stand in for them."""
    originals: list[Tensor] = []
    leaves: list[Tensor] = []

    def cut(tensor: Tensor) -> Tensor:
        if not tensor.requires_grad:
            return tensor
        originals.append(tensor)
        leaves.append(tensor.detach().requires_grad_())
        return leaves[-1]

    return map_tensors(holder, cut), originals, leaves


def leaves_of(*results: Tensor) -> dict[int, Tensor]:
    """The leaves that autograd would reach from these results, by identity."""
    found = {id(result): result for result in results if result.requires_grad and result.is_leaf}
    stack: list[Any] = [result.grad_fn for result in results]
    seen = set()
    while stack:
        if (node := stack.pop()) is not None and node not in seen:
            seen.add(node)
            if isinstance(leaf := getattr(node, "variable", None), Tensor):
                found[id(leaf)] = leaf
            stack.extend(parent for parent, _ in node.next_functions)
    return found


def values_key(value: Any, depth: int = 0) -> Hashable:
    """Equal for two fields only if they hold equal values. Raises `TypeError` where that cannot be told."""
    if value is None or isinstance(value, (float, int, str)):
        return type(value).__name__, value
    if depth > 16:
        raise TypeError("the field refers to itself")
    if isinstance(value, ScriptModule):
        raise TypeError("a scripted module hides its values")
    if isinstance(value, nn.Module):
        state = vars(value)
        names = sorted(state.keys() - MODULE_INTERNALS) + [name for name in _MODULE_CONTENTS if state[name]]
        return type(value), value.training, *[(name, values_key(state[name], depth + 1)) for name in names]
    if isinstance(value, Tensor):
        return value.requires_grad, values_key(value.numpy(force=True))
    if isinstance(value, np.ndarray):
        return value.dtype.str, value.shape, value.tobytes()
    if isinstance(value, dict | list | tuple):
        return tuple(values_key(part, depth + 1) for part in (value.items() if isinstance(value, dict) else value))
    hash(value)
    return value
