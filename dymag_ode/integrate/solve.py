"""Evolving a whole signal."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor

from dymag_ode.dynamics.base import ODEFunc
from dymag_ode.dynamics.registry import Dynamics, as_fields
from dymag_ode.errors import SolverError
from dymag_ode.graph.attributes import place
from dymag_ode.graph.convert import as_graph
from dymag_ode.graph.derivatives import refuse_transforms
from dymag_ode.graph.graph import Graph
from dymag_ode.graph.memory import require_memory
from dymag_ode.integrate.direct import InitialCondition
from dymag_ode.integrate.footprint import check_bytes, solve_bytes
from dymag_ode.integrate.modes import plain_modes
from dymag_ode.integrate.options import SolveOptions
from dymag_ode.integrate.polynomial import Polynomial
from dymag_ode.integrate.routes import RoutePlanner
from dymag_ode.integrate.signals import node_values, with_velocity
from dymag_ode.kernels.simd import LANES

CHECKED_COLUMNS = 16


@dataclass(frozen=True)
class Solution:
    """What `solve` returns.

    Attributes:
        u: The snapshots, `[T, nodes, columns]`.
        times: Their times, `[T]`.
        state: The whole state, `[T, ..., nodes, columns]`, on the direct route; None on the others.
    """

    u: Tensor
    times: Tensor
    state: Tensor | None = None


@plain_modes()
def solve(graph: Any, dynamics: Dynamics, u0: Any, **options: Any) -> Solution:
    """Evolve `u0` from t = 0 under a field, and cross-check the result.

    Args:
        graph: A graph in any input form, or many, whose nodes are concatenated.
        dynamics: A field, or its name. The snapshots of a list of them are concatenated along the columns.
        u0: `[nodes, columns]`, `[nodes]` for one column, or a node attribute's name.
        **options: `times`, `velocity`, `solver`, `route`, `check`, `dtype`, `device` and the graph keywords.
    """
    refuse_transforms()
    settings, fields = SolveOptions(**options), as_fields(dynamics)
    validated = as_graph(graph, settings, follow_direction=True)
    device = torch.device(settings.device or validated.device)
    start, v0 = node_values(validated, u0, "u0", allow_complex=True), None
    if settings.velocity is not None:
        start, v0 = with_velocity(validated, fields, start, settings.velocity)
    first, *others = (evolve(validated, field, start, v0, settings, device) for field in fields)
    return Solution(torch.cat([each.u for each in (first, *others)], 2), first.times) if others else first


def evolve(
    graph: Graph, field: ODEFunc, u0: Tensor, v0: Tensor | None, options: SolveOptions, device: torch.device
) -> Solution:
    """`solve`, for inputs that are already validated."""
    what = f"{options.num_times:,} snapshots of {len(u0):,} nodes by {u0.shape[1]:,} columns"
    reserve = partial(require_memory, what=what, remedy="Ask for fewer times or columns at once.", device=device)
    reserve(2 * options.num_times * u0.numel() * options.dtype.itemsize)  # the least that any route takes
    start = InitialCondition(u0, v0, _sizes(graph, field, u0, v0))
    whole = field.mixes_columns or u0.shape[1] <= CHECKED_COLUMNS
    columns = torch.linspace(0, u0.shape[1] - 1, CHECKED_COLUMNS).round().long()

    def sample() -> list[tuple[Graph, InitialCondition]]:
        reserve(check_bytes(planner, u0.numel() if whole else len(u0) * CHECKED_COLUMNS))
        return [(graph, start if whole else start.columns(columns))]

    gradients = u0.requires_grad or (v0 is not None and v0.requires_grad)
    width = u0.shape[1] if field.mixes_columns else 1
    planner = RoutePlanner(field, graph, options, device, sample, v0 is not None, gradients, width, u0.is_complex())
    times = planner.times().to(device, options.dtype)
    if not graph.num_nodes:
        return Solution(times.new_zeros(len(times), *u0.shape), times)
    plan, state = planner.plan(), None
    if not (whole and getattr(plan, "checked", None)):
        reserve(solve_bytes(planner, plan, u0.numel(), u0.numel(), len(u0) * min(u0.shape[1], LANES)))
    if isinstance(plan, Polynomial):
        u = plan.evolve(graph, start, device, options.dtype)
    else:
        u, state, nfe = (plan.checked if whole else None) or plan.solve(plan.bind(graph), start)
        plan.recorder.forward(nfe)
        state = place(state, device, options.dtype)
    u = place(u, device, options.dtype)
    if not u.isfinite().all():
        raise SolverError(
            f"The snapshots are not finite in {options.dtype}. Scale u0 down, or pass dtype=torch.float64."
        )
    return Solution(u, times, state)


def _sizes(graph: Graph, field: ODEFunc, u0: Tensor, v0: Tensor | None) -> Tensor:
    """For each entry, the largest value that its column starts with in its graph; one where that is zero."""
    size = u0.detach().abs() if v0 is None else torch.maximum(u0.detach().abs(), v0.detach().abs())
    if field.mixes_columns:
        size = size.amax(1, keepdim=True).expand_as(size)
    owner = torch.from_numpy(graph.membership).to(size.device)
    largest = size.new_zeros(graph.num_graphs, size.shape[1]).scatter_reduce(
        0, owner[:, None].expand_as(size), size, "amax"
    )
    largest = torch.where(largest > 0, largest, 1)
    return largest if graph.num_graphs == 1 else largest[owner]
