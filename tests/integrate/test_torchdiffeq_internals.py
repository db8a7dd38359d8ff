"""Each private part of torchdiffeq that we use, so that a failure after an upgrade names the part that changed."""

import math
from importlib import import_module
from operator import attrgetter

import numpy as np
import pytest
import torch

ONE = torch.ones(1, dtype=torch.float64)


def decay(t, y):
    return -y


@pytest.fixture
def internals():
    """Imported late, so that the test of the names still runs when the import fails."""
    return import_module("dymag_ode.integrate.torchdiffeq_internals")


@pytest.mark.parametrize(
    ("module", "name"), [("misc", "_optimal_step_size"), ("misc", "_select_initial_step"), ("odeint", "SOLVERS")]
)
def test_the_private_names_are_where_we_import_them_from(module, name):
    assert hasattr(import_module(f"torchdiffeq._impl.{module}"), name), f"torchdiffeq moved {module}.{name}"


@pytest.mark.parametrize(
    ("method", "order"), [("dopri5", 5), ("dopri8", 8), ("bosh3", 3), ("fehlberg2", 2), ("adaptive_heun", 2)]
)
def test_a_tableau_has_its_parts_in_the_order_that_we_read_them(internals, method, order):
    tableau, changed = internals.butcher_tableau(method), f"torchdiffeq changed .tableau, .mid or .order of {method}"
    assert tableau.order == order, changed
    assert [row.sum() for row in tableau.beta] == pytest.approx(tableau.alpha), changed
    sums = [each.sum() for each in attrgetter("solution", "error", "midpoint")(tableau)]
    assert sums == pytest.approx([1, 0, 0.5], abs=1e-9), changed


def test_the_first_step_follows_hairer_and_wanner(internals):
    step = internals.first_step_size(decay, 0.0, ONE, -ONE, 5, 1e-6, 0.0)
    assert step == pytest.approx((0.01 * 1e-6) ** (1 / 5)), "torchdiffeq changed _select_initial_step"


@pytest.mark.parametrize(("ratio", "factor"), [(0.0, 10), (1 / 32, 1.8), (32.0, 0.45), (math.inf, 0.2)])
def test_the_next_step_follows_the_error_within_bounds(internals, ratio, factor):
    step = internals.next_step_size(0.1, torch.tensor(ratio), 5)
    assert step == pytest.approx(0.1 * factor), "torchdiffeq changed _optimal_step_size"


def test_a_fixed_step_gives_the_increment(internals):
    increment = internals.FixedMethod("midpoint", decay, ONE, 1e-6, 1e-8).increment(decay, 0.0, 0.1, ONE, -ONE)
    assert increment.item() == pytest.approx(-0.095), "torchdiffeq changed _step_func"


@pytest.mark.parametrize("name", ["explicit_adams", "implicit_adams"])
def test_a_forked_multistep_method_keeps_its_own_history(internals, name):
    def run(method, steps, y):
        for step in steps:
            y = y + method.increment(decay, step / 10, (step + 1) / 10, y, -y)
        return y

    method = internals.FixedMethod(name, decay, ONE, 1e-6, 1e-8)
    y = run(method, range(4), ONE)
    forked = method.fork()
    same = torch.equal(run(method, range(4, 8), y), run(forked, range(4, 8), y))
    assert method.is_multistep and same, "torchdiffeq's Adams methods no longer keep their history in prev_f"


def test_the_scipy_wrapper_gives_the_states_after_the_start(internals):
    states = internals.solve_with_scipy(decay, ONE, (1.0, 2.0), "RK45", 1e-9, np.array([1e-11]), math.inf)
    assert states[:, 0].tolist() == pytest.approx(np.exp([-1, -2])), "torchdiffeq changed its SciPy wrapper"
