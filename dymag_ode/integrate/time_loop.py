"""Run a stepper until the last snapshot time, and collect the states at the snapshot times."""

import math
from bisect import bisect_right
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from dymag_ode.dynamics.system import System
from dymag_ode.errors import SolverError
from dymag_ode.integrate.steppers.base import ALWAYS, SLACK, Interpolated, Stepper, Window, exactly
from dymag_ode.integrate.steppers.fixed import NoisyStepper
from dymag_ode.integrate.steppers.sums import Snapshots


def stretches(system: System | None, end: float) -> list[tuple[float, Window]]:
    """The stretches between the jumps of a field, up to the elapsed time `end`: where each ends, and its window.

    A window stops short of each jump by a few roundings of the time, so the field sees it from one side only.
    """
    if system is None or not system.jumps:
        return [(end, ALWAYS)]
    clock, rounding = system.clock, 2 * torch.finfo(system.graph.dtype).eps
    found, earliest = [], -math.inf
    for jump in sorted(system.jumps, key=clock.elapsed):
        at = clock.elapsed(jump)
        margin = max(rounding * abs(jump), 4 * math.ulp(at), 1e-30)
        if at > 0:
            found.append((min(at, end), (earliest, at - margin)))
        if at >= end:
            return found or [(end, ALWAYS)]
        earliest = at + margin
    return [*found, (end, (earliest, math.inf))]


def collect(snapshots: Snapshots, states: Interpolated) -> None:
    for weights, terms in states:
        snapshots.add(weights, terms)


def step_to_times(
    stepper: Stepper, times: Sequence[float], after_step: Callable[[Stepper], None] | None = None
) -> Tensor:
    """The states at `times`, `[T, ...]`. The first of them may be the stepper's own time."""
    solver = stepper.control.solver
    if stepper.control.is_fixed and (times[-1] - stepper.t) / (solver.step_size or 1) - SLACK > solver.max_steps:
        raise SolverError(
            f"Reaching t = {stepper.control.clock.time(times[-1]):g} with step_size={solver.step_size:g} is past the "
            f"step limit, max_steps={solver.max_steps:,}. Raise either of them."
        )
    snapshots, lands = Snapshots(len(times)), isinstance(stepper, NoisyStepper)
    if times[0] == stepper.t:
        collect(snapshots, exactly(stepper.y if len(times) > 1 else stepper.y.clone()))
    for limit, window in stretches(stepper.equation.system, times[-1]):
        stepper.enter(window)
        while stepper.t < limit:
            step = stepper.step(min(limit, times[snapshots.filled]) if lands else limit)
            if (reached := bisect_right(times, step.end, snapshots.filled)) > snapshots.filled:
                collect(snapshots, step.states(times[snapshots.filled : reached]))
            if after_step is not None:
                after_step(stepper)
            stepper = stepper.successor()
    return snapshots.states()
