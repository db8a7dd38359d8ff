"""Waveform convolution as a layer for PyG models."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.utils.weak import WeakTensorKeyDictionary
from torch_geometric.data import Data
from torch_geometric.nn import Linear

from dymag_ode.dynamics.registry import Dynamics
from dymag_ode.errors import InputError, SettingError
from dymag_ode.graph.convert import as_graph
from dymag_ode.graph.graph import Graph
from dymag_ode.graph.inputs import is_matrix
from dymag_ode.graph.options import GraphOptions, Laplacian, Symmetrize
from dymag_ode.integrate.modes import plain_modes
from dymag_ode.integrate.options import CHECK, Route, SolveOptions, Times
from dymag_ode.integrate.solver import DEFAULT_SOLVER, Solver
from dymag_ode.nn.waveform_mix import WaveformMix
from dymag_ode.settings import given_settings, takes_settings


class WaveformConv(WaveformMix):
    """A graph convolution that takes the place of PyG's `GCNConv`.

    It maps the channels linearly, h = xWᵀ, and each output channel then learns its own mix of h and of the waveforms
    z = `dm.waveforms(graph, dynamics, h, times)`: out[j, c] = mix[0, c]·h[j, c] + Σₜ mix[t, c]·z[j, t, c] + bias[c].
    The keywords that are not described here, and the errors of a call, are those of `waveforms`.

    Args:
        in_channels: The width of x; -1 takes it from the first call.
        out_channels: The width of the result.
        dynamics: A field or its name, or a list of them. A field's own parameters are trained as any layer's are.
        times: An int T for t = 1..T, or increasing positive times. The start, t = 0, is always mixed in.
        learn: What else to train: `"times"`, and rates of the field by name. `learned()` gives their values.
        bias: Whether to add a learned bias.
        symmetrize: How to combine unequal weights of an edge's two directions.

    Attributes:
        lin: The linear map W.
        mix: `[rows, out_channels]`: a row for h, T for each field, and T more for a complex field's imaginary parts.

    Raises:
        SettingError: A keyword is unknown, its value is not allowed, or `learn` names no positive rate of the field.
        FieldError: The field mixes columns.

    Examples:
        >>> conv = dm.WaveformConv(8, 16, "wave", times=5, learn=["times"])
        >>> conv(torch.ones(3, 8), torch.tensor([[0, 1], [1, 2]])).shape
        torch.Size([3, 16])
    """

    @takes_settings
    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        dynamics: Dynamics = "wave",
        times: Times = 5,
        learn: str | Sequence[str] = (),
        *,
        horizon: float | None = None,
        bias: bool = True,
        solver: Solver | dict[str, Any] = DEFAULT_SOLVER,
        route: Route = "auto",
        check: float | None = CHECK,
        laplacian: Laplacian = "sym",
        directed: bool | None = None,
        symmetrize: Symmetrize | None = "mean",
        self_loops: bool = True,
    ) -> None:
        for name, width in (("in_channels", 1 if in_channels == -1 else in_channels), ("out_channels", out_channels)):
            if not isinstance(width, Integral) or width < 1:
                raise SettingError(f"{name} cannot be {width!r:.80}. Give a positive whole number.")
        super().__init__(
            out_channels, dynamics, given_settings(SolveOptions, times=times, symmetrize=symmetrize), learn
        )
        self.in_channels, self.out_channels = in_channels, out_channels
        self.lin = Linear(in_channels, out_channels, bias=False, weight_initializer="glorot")
        self.bias = nn.Parameter(torch.zeros(out_channels)) if bias else None

    @torch.no_grad()
    def reset_parameters(self) -> None:
        """Draw new weights, and put the mix, the bias and what `learn` names back where they started."""
        for part in self.modules():
            if part is not self and hasattr(part, "reset_parameters"):
                part.reset_parameters()  # type: ignore[operator]
        for key, log in self.first_logs.items():
            self.logs[key].copy_(log)
        self.mix.fill_(1 / len(self.mix))
        if self.bias is not None:
            self.bias.zero_()

    def forward(
        self, x: Tensor, edge_index: Any, edge_weight: Tensor | None = None, batch: Tensor | None = None
    ) -> Tensor:
        """From x `[..., nodes, in_channels]` to `[..., nodes, out_channels]`.

        Args:
            x: The nodes' states.
            edge_index: The arcs `[2, arcs]`, or a sparse `adj_t`.
            edge_weight: A weight for each arc of `edge_index`.
            batch: Each node's graph. Only a non-linear field reads it, to keep the graphs of a batch apart.
        """
        if not isinstance(x, Tensor) or x.ndim < 2 or self.in_channels not in (-1, x.shape[-1]):
            given = f"has shape {list(x.shape)}" if isinstance(x, Tensor) else f"is a {type(x).__name__}"
            raise InputError(f"x {given}, but this layer takes one tensor of shape [nodes, {self.in_channels}].")
        out = self._propagate(self.lin(x), edge_index, edge_weight, batch)
        return out if self.bias is None else out + self.bias

    @torch.compiler.disable  # the polynomial's degree and the solver's steps depend on the values
    def _propagate(self, h: Tensor, edge_index: Any, edge_weight: Tensor | None, batch: Tensor | None) -> Tensor:
        batch = None if all(field.linear for field in self.fields) else batch
        graph = _graph(h.shape[-2], edge_index, edge_weight, batch, self.options)
        if h.ndim == 2:
            return self.mixed(h, graph, self.mix).to(self.mix.dtype)
        columns = h.movedim(-2, 0)
        out = self.mixed(columns.flatten(1), graph, self.mix.repeat(1, h.shape[:-2].numel()))
        return out.view(columns.shape).movedim(0, -2).to(self.mix.dtype)

    def extra_repr(self) -> str:
        times = self.options.times if isinstance(self.options.times, int) else list(self.options.time_values())
        return f"{self.in_channels}, {self.out_channels}, times={times}"


class _Remembered(NamedTuple):
    settings: tuple[int, dict[str, Any]]  # the number of nodes, and the graph keywords
    tensors: dict[str, Tensor]  # copies of those that the graph was read from
    graph: Graph


# Layers and steps share a graph while its `edge_index` lives. Values are compared, so a change in place is noticed.
_GRAPHS = WeakTensorKeyDictionary()


@plain_modes()
def _graph(nodes: int, edge_index: Any, weight: Tensor | None, batch: Tensor | None, options: SolveOptions) -> Graph:
    given = {"adj_t" if is_matrix(edge_index) else "edge_index": edge_index, "edge_weight": weight, "batch": batch}
    given = {name: value for name, value in given.items() if value is not None}
    if edge_index is None:
        raise InputError("edge_index is None. Give the arcs as integers [2, arcs]; a graph without edges has [2, 0].")
    if "adj_t" in given or not all(isinstance(each, Tensor) and not each.requires_grad for each in given.values()):
        graph = as_graph(Data(num_nodes=nodes, **given), options)
        if graph.num_nodes != nodes:
            raise InputError(f"adj_t has {graph.num_nodes:,} nodes, but x has {nodes:,} rows. They must be equal.")
        return graph
    settings, known = (nodes, options.keywords(GraphOptions)), _GRAPHS.get(edge_index)
    if known is None or known.settings != settings or not _are_equal(known.tensors, given):
        copies = {name: value.clone() for name, value in given.items()}
        known = _GRAPHS[edge_index] = _Remembered(settings, copies, as_graph(Data(num_nodes=nodes, **copies), options))
    return known.graph


def _are_equal(first: dict[str, Tensor], second: dict[str, Tensor]) -> bool:
    return first.keys() == second.keys() and all(
        each.device == second[name].device and each.equal(second[name]) for name, each in first.items()
    )
