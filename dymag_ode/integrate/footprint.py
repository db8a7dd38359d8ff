"""Estimate the most memory that a solve holds at once, in bytes. `tests/graph/test_memory.py` measures the truth.

Backpropagation through a direct solve also keeps every step, and their number is not known beforehand.
"""

import torch

from dymag_ode.dynamics.system import System
from dymag_ode.integrate.direct import InitialCondition, first_state
from dymag_ode.integrate.options import SolveOptions
from dymag_ode.integrate.polynomial import Polynomial
from dymag_ode.integrate.routes import DirectPlan, RoutePlanner

_SMALL = 2**19  # values that fit for any field, so that looking at its state would only cost time


def _step_states(options: SolveOptions) -> int:
    """A step's stages, its interpolant, and the step before it."""
    return 72 if options.solver.method == "dopri8" else 44


def is_small(options: SolveOptions, entries: int) -> bool:
    return entries * (options.num_times + _step_states(options)) <= _SMALL


def checking_bytes(options: SolveOptions, values: int) -> int:
    """To check a state of this many real numbers: its solve, a reference in float64, and their difference."""
    return values * 8 * (6 * options.num_times + _step_states(options))


def stepping_bytes(options: SolveOptions, values: int, dtype: torch.dtype, gradients: bool) -> int:
    """To take the steps of a state of this many real numbers."""
    return (
        values
        * dtype.itemsize
        * (_snapshot_copies(options, gradients) + _step_states(options) * (4 if gradients else 1))
    )


def _snapshot_copies(options: SolveOptions, gradients: bool) -> int:
    return options.num_times * (7 if gradients else 4)


def _state_values(planner: RoutePlanner, entries: int) -> int:
    """The real numbers in a state that starts from `entries` values, over all its components."""
    if is_small(planner.options, entries):
        return entries
    system = System.bind(planner.field, planner.graph.representative().to(planner.device, planner.options.dtype))
    u0 = torch.ones(system.graph.num_nodes, 1)
    with torch.no_grad():
        return entries * first_state(system, InitialCondition(u0)).numel() // u0.numel()


def check_bytes(planner: RoutePlanner, entries: int) -> int:
    """To check independent columns, nodes × columns `entries` in all."""
    return checking_bytes(planner.options, _state_values(planner, entries))


def solve_bytes(planner: RoutePlanner, plan: Polynomial | DirectPlan, entries: int, kept: int, at_once: int) -> int:
    """To evolve nodes × columns `entries`. A polynomial takes `at_once` at a time, and keeps snapshots of `kept`."""
    dtype, gradients = planner.options.dtype, planner.gradients
    if isinstance(plan, DirectPlan):
        return stepping_bytes(planner.options, _state_values(planner, entries), plan.dtype, gradients)
    snapshots = _snapshot_copies(planner.options, gradients)
    parts, terms = 1 + plan.coefficients.is_complex(), plan.degree + 1
    working = min(kept, at_once) * (2 * parts * planner.options.num_times + min(terms, 32)) + 12 * at_once
    saved = 16 * entries * terms * plan.coefficients.shape[1] * gradients
    return kept * parts * snapshots * dtype.itemsize + working * plan.precision(planner.graph, dtype).itemsize + saved
