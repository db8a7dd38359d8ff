"""Sprott's chaotic network: u′ᵢ = −b·uᵢ + tanh(Σⱼ aᵢⱼuⱼ)."""

from numbers import Integral
from typing import Any, Literal, get_args

import numpy as np
import torch
from torch import Tensor

from dymag_ode.dynamics.base import Number, ODEFunc, number
from dymag_ode.dynamics.registry import register
from dymag_ode.errors import SettingError, suggest
from dymag_ode.graph.convert import as_graph
from dymag_ode.graph.derivatives import as_array, is_transformed
from dymag_ode.graph.graph import Graph
from dymag_ode.graph.options import GraphOptions, Laplacian, Symmetrize
from dymag_ode.kernels import switch
from dymag_ode.kernels.simd import LANES
from dymag_ode.kernels.tanh import TANH_FRACTIONS, damped_tanh_kernel
from dymag_ode.settings import given_settings, takes_settings

Coupling = Literal["structural", "weights", "random"]


@register("sprott")
class Sprott(ODEFunc):
    """Sprott's network, u′ᵢ = −b·uᵢ + tanh(Σⱼ aᵢⱼuⱼ), with b the damping.

    It is chaotic on many graphs. Self-loops play no part.

    Args:
        damping: b ≥ 0.
        coupling: What the couplings a are. `"weights"` takes the edge weights, and the other two multiply them by a
            standard normal. `"structural"` derives it from the degrees around the arc's two nodes, so it ignores how
            nodes are numbered. `"random"` draws it for each arc, afresh in each graph, and so does not.
        seed: Seeds those normals.

    Raises:
        SettingError: The damping is negative, the coupling is unknown, or the seed is no whole number.

    Examples:
        >>> dm.node_features(nx.path_graph(4), dm.Sprott(damping=0.5), times=2).shape
        torch.Size([4, 1, 2, 5, 4])
    """

    def __init__(self, damping: Number = 0.25, coupling: Coupling = "structural", seed: int = 0) -> None:
        super().__init__()
        if coupling not in get_args(Coupling):
            raise SettingError(f"Unknown coupling {coupling!r}. {suggest(coupling, get_args(Coupling))}")
        if not isinstance(seed, Integral):
            raise SettingError(f"seed must be a whole number, not {seed!r}.")
        self.damping: Number = number("damping", damping, least=0)
        self.coupling: Coupling = coupling
        self.seed: int = int(seed)

    def prepare(self, graph: Graph) -> dict[str, Tensor]:
        if (factors := graph.derived.get(key := ("sprott", self.coupling, self.seed))) is None:
            factors = torch.from_numpy(graph.pattern.src != graph.pattern.dst)
            if self.coupling != "weights":
                factors = factors * _normals(graph, self.coupling, self.seed)
            factors = graph.derived[key] = factors[torch.from_numpy(graph.order.entries), None].to(graph.weight)
        return {"coupling": graph.weight * factors}

    def rhs(self, t: Tensor, state: Tensor, graph: Graph) -> Tensor:
        return damped_tanh(graph.adjacency(state, graph.prepared["coupling"]), self.damping, state)

    @takes_settings
    def couplings(
        self,
        graph: Any,
        *,
        laplacian: Laplacian = "sym",
        weight: str | None = "auto",
        directed: bool | None = None,
        symmetrize: Symmetrize | None = None,
        self_loops: bool = True,
    ) -> Tensor:
        """The couplings a on a graph, as a sparse float64 matrix `[nodes, nodes]` whose `[i, j]` is j's effect on i.

        The keywords say how the graph is read, as in `node_features`.

        Examples:
            >>> dm.Sprott(coupling="weights").couplings(nx.path_graph(2)).to_dense().tolist()
            [[0.0, 1.0], [1.0, 0.0]]
        """
        graph = as_graph(graph, given_settings(GraphOptions))
        index, values = torch.stack([graph.dst, graph.src]), self.prepare(graph)["coupling"][:, 0]
        index, values = index[:, graph.src != graph.dst], values[graph.src != graph.dst]
        return torch.sparse_coo_tensor(index, values, (graph.num_nodes,) * 2, check_invariants=False).coalesce()


def damped_tanh(x: Tensor, damping: float | Tensor, u: Tensor) -> Tensor:
    """tanh(x) − damping·u, for two tensors of one shape and dtype."""
    plain = isinstance(damping, Tensor) or x.requires_grad or u.requires_grad or not switch.use_kernels(x.device)
    if (
        plain
        or torch.compiler.is_compiling()
        or is_transformed()
        or x.dtype not in TANH_FRACTIONS
        or u.dtype != x.dtype
        or x.numel() < LANES
    ):
        return torch.tanh(x) - damping * u
    out = np.empty_like(flat := x.numpy().ravel())
    damped_tanh_kernel(flat, u.numpy().ravel(), damping, *TANH_FRACTIONS[x.dtype], out)
    return torch.from_numpy(out.reshape(x.shape))


def _mix(bits: np.ndarray) -> np.ndarray:
    """The SplitMix64 step, a bijection of uint64."""
    bits = bits + 0x9E3779B97F4A7C15
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EB
    return bits ^ bits >> 31


def _normals(graph: Graph, coupling: Coupling, seed: int) -> Tensor:
    """A standard normal for each arc, in the order of the graph's pattern."""
    src, dst = graph.pattern.src, graph.pattern.dst
    # Neither a self-loop nor a zero weight that is kept for its gradient changes a draw.
    live = (src != dst) & (graph.weights is None or as_array(graph.weights) != 0)
    start = _mix(np.array([seed % 2**64], np.uint64))
    if coupling == "random":
        before = np.append(0, live.cumsum())
        bits = _mix(
            start + (before[:-1] - before[graph.pattern.indptr[graph.ptr[graph.membership[dst]]]]).view(np.uint64)
        )
    else:
        colour = _mix(np.bincount(dst[live], minlength=graph.num_nodes).astype(np.uint64))
        for _ in range(2):
            around = np.zeros_like(colour)
            np.add.at(around, dst[live], _mix(colour)[src[live]])
            colour = _mix(colour ^ _mix(around))
        bits = _mix(_mix(start + colour[src]) + colour[dst])
    return torch.special.ndtri(torch.from_numpy(((bits >> 12) + 0.5) / 2**52))
