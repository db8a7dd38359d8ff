"""Estimate the most memory that a solve holds at once, in bytes. `tests/graph/test_memory.py` measures the truth.

Backpropagation through a direct solve also keeps every step, and their number is not known beforehand.
"""

import torch

from dymag_ode.dynamics.system import System
from dymag_ode.integrate.direct import InitialCondition, placed_start
from dymag_ode.integrate.polynomial import Polynomial
from dymag_ode.integrate.routes import DirectPlan, RoutePlanner

_SMALL = 2**19  # values that fit for any field, so that looking at its state would only cost time


def _step_states(planner: RoutePlanner) -> int:
    """A step's stages, its interpolant, and the step before it."""
    return 72 if planner.options.solver.method == "dopri8" else 44


def _state_values(planner: RoutePlanner, entries: int) -> int:
    """The real numbers in a state that starts from `entries` values, over all its components."""
    if entries * (planner.options.num_times + _step_states(planner)) <= _SMALL:
        return entries
    system = System.bind(planner.field, planner.graph.representative().to(planner.device, planner.options.dtype))
    u0 = torch.ones(system.graph.num_nodes, planner.columns, dtype=torch.cfloat if planner.complex_start else None)
    with torch.no_grad():
        return entries * system.initial_state(*placed_start(system, InitialCondition(u0))).numel() // u0.numel()


def check_bytes(planner: RoutePlanner, entries: int) -> int:
    """To check a start of nodes × columns `entries`: its solve, a reference in float64, and their difference."""
    return _state_values(planner, entries) * 8 * (6 * planner.options.num_times + _step_states(planner))


def solve_bytes(planner: RoutePlanner, plan: Polynomial | DirectPlan, entries: int, kept: int, at_once: int) -> int:
    """To evolve nodes × columns `entries`. A polynomial takes `at_once` at a time, and keeps snapshots of `kept`."""
    dtype, gradients = planner.options.dtype, planner.gradients
    snapshots = planner.options.num_times * (7 if gradients else 4)
    if isinstance(plan, DirectPlan):
        states = snapshots + _step_states(planner) * (4 if gradients else 1)
        return _state_values(planner, entries) * plan.dtype.itemsize * states
    parts, terms = 1 + plan.coefficients.is_complex(), plan.degree + 1
    working = min(kept, at_once) * (2 * parts * planner.options.num_times + min(terms, 32)) + 12 * at_once
    saved = 16 * entries * terms * plan.coefficients.shape[1] * gradients
    return kept * parts * snapshots * dtype.itemsize + working * plan.precision(planner.graph, dtype).itemsize + saved
