"""The public `solve`, which evolves values on the nodes of a graph under a field."""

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
from dymag_ode.graph.options import Laplacian, Symmetrize
from dymag_ode.integrate.direct import InitialCondition
from dymag_ode.integrate.footprint import check_bytes, solve_bytes
from dymag_ode.integrate.modes import plain_modes
from dymag_ode.integrate.options import CHECK, NodeValues, Route, SolveOptions, Times
from dymag_ode.integrate.polynomial import Polynomial
from dymag_ode.integrate.routes import RoutePlanner
from dymag_ode.integrate.signals import node_values, with_velocity
from dymag_ode.integrate.solver import DEFAULT_SOLVER, Solver
from dymag_ode.kernels.simd import LANES
from dymag_ode.settings import given_settings, takes_settings

CHECKED_COLUMNS = 16


@dataclass(frozen=True, repr=False)
class Solution:
    """What `solve` returns. Its repr shows the shapes of `u` and `state`.

    Attributes:
        u: The snapshots, `[T, nodes, columns]`.
        times: Their times, `[T]`.
        state: The whole state, `[T, ..., nodes, columns]`, on the direct route; None on the others.

    Examples:
        >>> dm.solve(nx.path_graph(3), "wave", [1.0, 0.0, 0.0], route="direct")
        Solution(u=[10, 3, 1], times=[1, 2, ..., 10], state=[10, 2, 3, 1], dtype=torch.float32)
    """

    u: Tensor
    times: Tensor
    state: Tensor | None = None

    def __repr__(self) -> str:
        times = [f"{time:g}" for time in self.times.tolist()]
        shown = ", ".join(times if len(times) <= 4 else [*times[:2], "...", times[-1]])
        state = None if self.state is None else list(self.state.shape)
        return f"Solution(u={list(self.u.shape)}, times=[{shown}], state={state}, dtype={self.u.dtype})"


@takes_settings
@plain_modes()
def solve(
    graph: Any,
    dynamics: Dynamics,
    u0: NodeValues,
    *,
    times: Times = 10,
    velocity: NodeValues | None = None,
    solver: Solver | dict[str, Any] = DEFAULT_SOLVER,
    route: Route = "auto",
    check: float | None = CHECK,
    dtype: torch.dtype | str = torch.float32,
    device: torch.device | str | int | None = None,
    laplacian: Laplacian = "sym",
    weight: str | None = "auto",
    directed: bool | None = None,
    symmetrize: Symmetrize | None = None,
    self_loops: bool = True,
) -> Solution:
    """Evolve `u0` from t = 0 under a field, and check the result against a reference solution.

    The keywords that are not described here are those of `node_features`.

    Args:
        graph: A graph in any input form, or many, whose nodes are concatenated.
        dynamics: A field, or its name. The snapshots of a list of them are concatenated along the columns.
        u0: The values at t = 0: `[nodes, columns]`, `[nodes]` for one column, or a node attribute's name.
        times: An int T for t = 1..T, or increasing positive times.
        velocity: A wave's initial velocity, in the forms of `u0`.
        directed: True follows the arcs, and False mirrors them. None follows them if the graph says it is directed.

    Returns:
        A `Solution`, whose `u` is `[T, nodes, columns]`.

    Raises:
        InputError: The graph or `u0` is malformed.
        SettingError: A keyword is unknown, or its value is not allowed.
        FieldError: The field breaks the contract of `ODEFunc`.
        SolverError: The solve diverged or, as a `CheckError`, was not accurate enough.
        LimitError: The result would not fit in memory.

    Examples:
        >>> solution = dm.solve(nx.cycle_graph(4), "heat", [1.0, 0.0, 0.0, 0.0], times=[1, 20])
        >>> solution.u[-1, :, 0].round(decimals=3)  # the heat has spread evenly
        tensor([0.2500, 0.2500, 0.2500, 0.2500])
    """
    refuse_transforms()
    settings, fields = given_settings(SolveOptions), as_fields(dynamics)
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
    start = InitialCondition(u0, v0, start_sizes(graph, field, u0, v0))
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


def start_sizes(graph: Graph, field: ODEFunc, u0: Tensor, v0: Tensor | None) -> Tensor:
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
