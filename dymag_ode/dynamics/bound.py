"""Fix a field to one graph, so that another library's solver can call it."""

from typing import Any
from weakref import WeakValueDictionary

import torch
from torch import Tensor, nn

from dymag_ode.dynamics.base import ODEFunc, is_built_in
from dymag_ode.dynamics.layout import parts_of
from dymag_ode.dynamics.side_effects import untouched
from dymag_ode.graph.convert import as_graph
from dymag_ode.graph.derivatives import is_transformed
from dymag_ode.graph.graph import Graph
from dymag_ode.graph.options import GraphOptions

_BY_ID: WeakValueDictionary[int, BoundField] = WeakValueDictionary()


class BoundField(nn.Module):
    """`forward(t, y)` is the field's `rhs` on a graph that is fixed for good, so a backward pass cannot see another.

    Another library's solver does not say when a solve starts, so `prepare` runs at every evaluation.
    """

    def __init__(self, field: ODEFunc, graph: Any, options: GraphOptions) -> None:
        super().__init__()
        self.field = field
        self._options = options
        with torch.enable_grad():
            validated = as_graph(graph, self._options, follow_direction=True)
        # Learned weights change between solves, and each backward pass frees what was derived from them.
        self._inputs = [graph] if validated.needs_gradient else [validated]
        self._views: dict[str, Graph] = {}
        _BY_ID[id(self)] = self

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        _BY_ID[id(self)] = self

    def _view(self, device: torch.device, dtype: torch.dtype) -> Graph:
        is_reusable = isinstance(self._inputs[0], Graph) and not is_transformed()
        if is_reusable and (view := self._views.get(f"{device} {dtype}")) is not None:
            return view
        view = as_graph(self._inputs[0], self._options, follow_direction=True).to(device, dtype)
        view.is_seen_by_plug_in = not is_built_in(self.field)
        if is_reusable:
            self._views[f"{device} {dtype}"] = view
        return view

    def forward(self, t: Tensor, y: Any, args: Any = None) -> Any:
        parts = parts_of(y)
        device, dtype = parts[0].device, torch.float64 if parts[0].dtype in _DOUBLE else torch.float32
        if torch.compiler.is_dynamo_compiling() and isinstance(self._inputs[0], Graph):
            shapes = [([int(size) for size in part.shape], part.dtype) for part in parts]
            graph = self._views[_prepared_for_tracing(id(self), device, dtype, shapes, isinstance(y, Tensor))]
        else:
            graph = self._view(device, dtype)
        graph.prepared = self.field.prepare(graph)
        try:
            return self.field.rhs(t, y, graph)
        finally:
            graph.prepared = {}  # a module that holds a tensor with a history cannot be deep-copied


_DOUBLE = torch.float64, torch.complex128


@torch.compiler.assume_constant_result
def _prepared_for_tracing(
    bound_id: int,
    device: torch.device,
    dtype: torch.dtype,
    shapes: list[tuple[list[int], torch.dtype]],
    is_tensor: bool,
) -> str:
    """Evaluate a bound field once, so that its graph loads all that it reads, and give that graph's key in `_views`.

    The compiler runs this instead of tracing it, and can pass it only constants.
    """
    bound = _BY_ID[bound_id]
    graph = bound._view(device, dtype)
    state = tuple(torch.ones(shape, dtype=kind, device=device) for shape, kind in shapes)
    with untouched(bound.field, device):
        graph.prepared = bound.field.prepare(graph)
        bound.field.rhs(torch.zeros((), dtype=dtype, device=device), state[0] if is_tensor else state, graph)
    graph.prepared = {}
    graph.prepare_for_tracing()
    return f"{device} {dtype}"
