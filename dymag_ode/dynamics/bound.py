"""Fix a field to one graph, so that another library's solver can call it."""

from typing import Any

import torch
from torch import Tensor, nn

from dymag_ode.dynamics.base import ODEFunc, is_built_in
from dymag_ode.graph.convert import as_graph
from dymag_ode.graph.derivatives import is_transformed
from dymag_ode.graph.graph import Graph
from dymag_ode.graph.options import GraphOptions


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
        self._views: dict[tuple[torch.device, torch.dtype], Graph] = {}

    def _view(self, device: torch.device, dtype: torch.dtype) -> Graph:
        is_reusable = isinstance(self._inputs[0], Graph) and not is_transformed()
        if is_reusable and (device, dtype) in self._views:
            return self._views[device, dtype]
        view = as_graph(self._inputs[0], self._options, follow_direction=True).to(device, dtype)
        view.is_seen_by_plug_in = not is_built_in(self.field)
        if is_reusable:
            self._views[device, dtype] = view
        return view

    def forward(self, t: Tensor, y: Tensor, args: Any = None) -> Tensor:
        graph = self._view(y.device, y.dtype.to_real())
        graph.prepared = self.field.prepare(graph)
        try:
            return self.field.rhs(t, y, graph)
        finally:
            graph.prepared = {}  # a module that holds a tensor with a history cannot be deep-copied
