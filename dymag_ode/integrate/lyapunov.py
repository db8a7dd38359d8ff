"""Estimate the largest Lyapunov exponent, which is how fast a field pulls nearby states apart."""

import math
from functools import partial
from itertools import pairwise
from numbers import Real
from typing import Any

import numpy as np
import torch
from torch import Tensor

from dymag_ode.dynamics.base import ODEFunc, has_noise
from dymag_ode.dynamics.inspection import inspect
from dymag_ode.dynamics.registry import as_field
from dymag_ode.dynamics.system import System
from dymag_ode.errors import FieldError, InputError, SettingError
from dymag_ode.graph.convert import as_graph
from dymag_ode.graph.options import GraphOptions, Laplacian, Symmetrize
from dymag_ode.integrate.direct import InitialCondition, first_state
from dymag_ode.integrate.options import NodeValues
from dymag_ode.integrate.signals import node_values
from dymag_ode.integrate.solver import Solver
from dymag_ode.integrate.step_control import StepControl
from dymag_ode.integrate.steppers.base import Equation
from dymag_ode.integrate.steppers.choice import make_stepper
from dymag_ode.integrate.time_loop import step_to_times
from dymag_ode.settings import given_settings, takes_settings

DURATION = 200.0
_SEGMENTS = 100  # each is one solve, under the solver's step limit
_TRANSIENT = 25  # segments that let the state reach its attractor, and the direction the most unstable one
_NUDGE = 1e-7


@torch.no_grad()
def running_exponent(
    graph: Any,
    dynamics: str | ODEFunc,
    u0: Any = None,
    *,
    duration: float = DURATION,
    seed: int = 0,
    solver: Solver | None = None,
    **options: Any,
) -> tuple[np.ndarray, np.ndarray]:
    """The times after the transient, and `lyapunov_exponent`'s estimate up to each.

    A unit direction v follows the state by v′ = Jv − (v·Jv)v, with J the Jacobian, and the exponent is the mean of
    v·Jv. No state is cross-checked: chaos separates any two solves, yet leaves this mean alone.
    """
    if not (isinstance(duration, Real) and 0 < duration < math.inf):
        raise SettingError(f"duration is {duration!r}, but it must be a positive time, such as {DURATION:g}.")
    valid = as_graph(graph, GraphOptions(**options), follow_direction=True)
    if not valid.num_nodes:
        raise InputError("The graph has no nodes, so it has no Lyapunov exponent.")
    generator = torch.Generator().manual_seed(seed)
    start = torch.randn(valid.num_nodes, 1, generator=generator) if u0 is None else node_values(valid, u0, "u0")
    start = start.to("cpu", torch.float64)
    field, host = as_field(dynamics), torch.device("cpu")
    begin = partial(first_state, start=InitialCondition(start))
    traits = inspect(field, valid, host, torch.float64, begin, duration, gradients=False)
    if traits.draws or has_noise(field) or torch.float64 not in traits.dtypes:
        raise FieldError(
            f"A Lyapunov exponent needs a field that is not random and works in float64, unlike {field!r:.80}."
        )
    system = System.bind(field, valid.to(host, torch.float64), traits=traits, by_columns=False)
    state = begin(system)
    direction = torch.randn(state.numel(), generator=generator, dtype=torch.float64)

    def derivative(t: float, joined: Tensor) -> Tensor:
        y, v = joined[:-1].view(2, *state.shape)
        slope, nudge = system.derivative(t, y), _NUDGE * (1 + y.abs().max())
        stretch = (system.derivative(t, y + nudge * v) - slope) / nudge
        rate = (v * stretch).sum() / v.square().sum()
        return torch.cat([slope.flatten(), (stretch - rate * v).flatten(), rate[None]])

    joined = torch.cat([state.flatten(), direction / direction.norm(), state.new_zeros(1)])
    control, times = StepControl.pick(solver or Solver(), 1e-5, 1e-7), np.linspace(0, duration, _SEGMENTS + 1)
    growth = [0.0]
    for span in pairwise(times.tolist()):
        joined = step_to_times(make_stepper(Equation(derivative), span, joined, control), span[1:])[-1]
        growth.append(float(joined[-1]))
    later = times[_TRANSIENT + 1 :]
    return later, (np.array(growth[_TRANSIENT + 1 :]) - growth[_TRANSIENT]) / (later - times[_TRANSIENT])


@takes_settings
def lyapunov_exponent(
    graph: Any,
    dynamics: str | ODEFunc,
    u0: NodeValues | None = None,
    *,
    duration: float = DURATION,
    seed: int = 0,
    solver: Solver | None = None,
    laplacian: Laplacian = "sym",
    weight: str | None = "auto",
    directed: bool | None = None,
    symmetrize: Symmetrize | None = None,
    self_loops: bool = True,
) -> float:
    """A field's largest Lyapunov exponent λ on a graph. Nearby states part as exp(λt), so above zero is chaos.

    The keywords from `laplacian` on say how the graph is read, as in `solve`.

    Args:
        graph: A graph in any input form. For many, the result is the largest of theirs.
        dynamics: A field, or its name.
        u0: The values at t = 0, as for `solve`. None draws a standard normal for each node.
        duration: How long to follow the state. The first quarter, in which it settles, is left out of the estimate.
        seed: Seeds the random start and the first direction of the perturbation.
        solver: The method and its tolerances. None is `Solver()`.

    Raises:
        InputError: The graph or `u0` is malformed, or there are no nodes.
        SettingError: A keyword is unknown, or its value is not allowed.
        SolverError: The solve diverged or reached its step limit.

    Examples:
        >>> abs(dm.lyapunov_exponent(nx.path_graph(3), "heat", duration=40)) < 0.01  # heat settles, and is not chaotic
        True
    """
    options = dict(given_settings(GraphOptions))
    return float(running_exponent(graph, dynamics, u0, duration=duration, seed=seed, solver=solver, **options)[1][-1])
