"""The most memory that a solve holds at once, in bytes. `tests/graph/test_memory.py` holds these to measured peaks.

Backpropagation through a direct solve also keeps every step, and their number is not known beforehand.
"""

import torch

from dymag_ode.dynamics.system import System
from dymag_ode.integrate.direct import Start, placed_start
from dymag_ode.integrate.polynomial import Polynomial
from dymag_ode.integrate.routes import Direct, Request

_SMALL = 2**19  # values that fit for any field, so that looking at its state would only cost time


def _step_states(request: Request) -> int:
    """A step's stages, its interpolant, and the step before it."""
    return 72 if request.options.solver.method == "dopri8" else 44


def _state_values(request: Request, entries: int) -> int:
    """The real numbers in a state that starts from `entries` values, over all its components."""
    if entries * (request.options.num_times + _step_states(request)) <= _SMALL:
        return entries
    system = System.bind(request.field, request.graph.representative().to(request.device, request.options.dtype))
    u0 = torch.ones(system.graph.num_nodes, request.columns, dtype=torch.cfloat if request.complex_start else None)
    with torch.no_grad():
        return entries * system.initial_state(*placed_start(system, Start(u0))).numel() // u0.numel()


def check_bytes(request: Request, entries: int) -> int:
    """To check a start of nodes × columns `entries`: its solve, a reference in float64, and their difference."""
    return _state_values(request, entries) * 8 * (6 * request.options.num_times + _step_states(request))


def solve_bytes(request: Request, plan: Polynomial | Direct, entries: int, kept: int, at_once: int) -> int:
    """To evolve nodes × columns `entries`. A polynomial takes `at_once` at a time, and keeps snapshots of `kept`."""
    dtype, gradients = request.options.dtype, request.gradients
    snapshots = request.options.num_times * (7 if gradients else 4)
    if isinstance(plan, Direct):
        states = snapshots + _step_states(request) * (4 if gradients else 1)
        return _state_values(request, entries) * plan.dtype.itemsize * states
    parts, terms = 1 + plan.coefficients.is_complex(), plan.degree + 1
    working = min(kept, at_once) * (2 * parts * request.options.num_times + min(terms, 32)) + 12 * at_once
    saved = 16 * entries * terms * plan.coefficients.shape[1] * gradients
    return kept * parts * snapshots * dtype.itemsize + working * plan.precision(request.graph, dtype).itemsize + saved
