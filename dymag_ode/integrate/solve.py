"""The public `solve`, which evolves values on the nodes of a graph under a field."""

import math
from numbers import Real
from typing import Any

import torch
from torch import Tensor

from dymag_ode.dynamics.clock import Clock
from dymag_ode.dynamics.registry import Dynamics, as_fields
from dymag_ode.errors import InputError, SettingError
from dymag_ode.graph.convert import as_reused_graph
from dymag_ode.graph.derivatives import as_array, is_differentiated, refuse_transforms
from dymag_ode.graph.options import Laplacian, Symmetrize
from dymag_ode.integrate.direct import InitialCondition
from dymag_ode.integrate.evolve import evolve_from
from dymag_ode.integrate.modes import never_traced, plain_modes
from dymag_ode.integrate.options import CHECK, NodeValues, Route, SolveOptions, Times, checked_times, spread_times
from dymag_ode.integrate.signals import node_values, with_velocity
from dymag_ode.integrate.solution import Solution
from dymag_ode.integrate.solver import DEFAULT_SOLVER, FIXED_METHODS, Solver
from dymag_ode.integrate.starts import resumed, start_sizes, states_of
from dymag_ode.settings import given_settings, takes_settings


@never_traced
@takes_settings
@plain_modes()
def solve(
    graph: Any,
    dynamics: Dynamics,
    u0: NodeValues | None = None,
    *,
    times: Times = 10,
    horizon: float | Tensor | None = None,
    t0: float | Tensor = 0.0,
    state0: Any = None,
    velocity: NodeValues | None = None,
    generator: torch.Generator | None = None,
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
    """Evolve `u0` from the time `t0` under a field, and check the result against a reference solution.

    In training, a solve of the same field and graph keeps the tolerance that passed, and is checked only now and then.
    The keywords that are not described here are those of `node_features`.

    Args:
        graph: A graph in any input form, or many, whose nodes are concatenated.
        dynamics: A field, or its name. The snapshots of a list of them are concatenated along the columns.
        u0: The values at `t0`: `[nodes, columns]`, `[nodes]` for one column, a node attribute's name, or a batch of
            starts, `[batch, nodes, columns]`.
        times: An int T for t = t0 + 1..T, or the times themselves. They may begin at `t0`. Decreasing times below it go
            backwards.
        horizon: With an int T for `times`, the last time: the snapshots are at t0 + k·(horizon − t0)/T for k = 1..T.
        t0: The time of the start.
        state0: In place of `u0`, a state in the field's own structure, such as the `last` of an earlier solution.
        velocity: A wave's initial velocity, in the forms of `u0`.
        generator: What a field's `noise` is drawn from. None takes a seed from torch's global generator.
        directed: True follows the arcs, and False mirrors them. None follows them if the graph says it is directed.

    Returns:
        A `Solution`, whose `u` is `[T, nodes, columns]`, or `[T, batch, nodes, columns]`.

    Raises:
        InputError: The graph, `u0` or `state0` is malformed.
        SettingError: A keyword is unknown, or its value is not allowed.
        FieldError: The field breaks the contract of `ODEFunc`.
        SolverError: The solve diverged or, as a `CheckError`, was not accurate enough.
        LimitError: The result would not fit in memory.

    Examples:
        >>> solution = dm.solve(nx.cycle_graph(4), "heat", [1.0, 0.0, 0.0, 0.0], times=[1, 20])
        >>> solution.u[-1, :, 0].round(decimals=3)  # the heat has spread evenly
        tensor([0.2500, 0.2500, 0.2500, 0.2500])
        >>> first = dm.solve(nx.cycle_graph(4), "wave", [1.0, 0.0, 0.0, 0.0], times=3, horizon=4.5)
        >>> dm.solve(nx.cycle_graph(4), "wave", state0=first.last, t0=4.5, times=[6.0])  # and on from there
        Solution(u=[1, 4, 1], times=[6], state=None, dtype=torch.float32)
    """
    clock, elapsed = _timing(times, horizon, t0)
    settings = given_settings(SolveOptions, times=1, horizon=None).model_copy(update={"times": elapsed})
    solver = settings.solver
    if solver.method not in FIXED_METHODS or solver.adjoint or solver.backend != "dymag" or torch.jit.is_tracing():
        refuse_transforms("A solve with adaptive steps, the adjoint or torchdiffeq's backend")
    if (u0 is None) == (state0 is None) or (state0 is not None and velocity is not None):
        raise InputError("Give either u0, with any velocity, or state0, the `last` of an earlier solution.")
    if not isinstance(generator, torch.Generator | None):
        raise SettingError(f"generator must be a torch.Generator, not {generator!r:.80}.")
    fields, validated = as_fields(dynamics), as_reused_graph(graph, settings)
    device = torch.device(settings.device or validated.device)
    if state0 is None:
        values, v0 = node_values(validated, u0, "u0", allow_complex=True, allow_batch=True), None
        if velocity is not None:
            values, v0 = with_velocity(validated, fields, values, velocity)
        has_tolerance = settings.check is not None or solver.method not in FIXED_METHODS or solver.adjoint
        sizes = [start_sizes(validated, field, values, v0) if has_tolerance else 1.0 for field in fields]
        starts = [InitialCondition(values, v0, size) for size in sizes]
    else:
        pairs = zip(fields, states_of(state0, fields), strict=True)
        starts = [resumed(validated, field, state, device, settings.dtype) for field, state in pairs]
    solutions = [
        evolve_from(validated, field, start, settings, device, clock, generator, may_train=True)
        for field, start in zip(fields, starts, strict=True)
    ]
    if len(solutions) == 1:
        return solutions[0]
    u = torch.cat([each.u for each in solutions], -1)
    return Solution(u, solutions[0].times, None, lambda: tuple(each.last for each in solutions))


def _timing(times: Any, horizon: Any, t0: Any) -> tuple[Clock, tuple[float, ...] | Tensor]:
    """The solve's clock, and the times that elapse from its start to each snapshot."""
    if isinstance(t0, Tensor) and is_differentiated(t0):
        raise SettingError("t0 gets no gradient, so detach it. The times and the horizon get one.")
    start, setting = _finite_number("t0", t0), "times"
    try:
        found: Any = checked_times(times, start)
        if horizon is not None:
            setting = "horizon"
            if _finite_number(setting, horizon) == start:
                raise ValueError(f"it is the start itself, t0 = {start:g}. Give a later or an earlier time.")
            found = checked_times(spread_times(found, horizon, start), start)
    except SettingError:
        raise
    except ValueError as error:
        raise SettingError(f"{setting}: {error}") from None
    if isinstance(found, int):
        return Clock(start), tuple(map(float, range(1, found + 1)))
    clock = Clock(start, -1 if found[-1] < start else 1)
    if isinstance(found, Tensor):
        return clock, clock.direction * (found.double() - start)
    return clock, found if clock == Clock() else tuple(map(clock.elapsed, found))


def _finite_number(name: str, value: Any) -> float:
    number = as_array(value).item() if isinstance(value, Tensor) and value.numel() == 1 else value
    if not isinstance(number, Real) or isinstance(number, bool) or not math.isfinite(number):
        raise SettingError(f"{name} must be a finite number, not {value!r:.80}.")
    return float(number)
