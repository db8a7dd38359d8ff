"""Each private part of torchdiffeq that we use, so that a failure after an upgrade names the part that changed."""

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


def test_the_solvers_are_where_we_import_them_from():
    assert hasattr(import_module("torchdiffeq._impl.odeint"), "SOLVERS"), "torchdiffeq moved odeint.SOLVERS"


@pytest.mark.parametrize(
    ("method", "order"), [("dopri5", 5), ("dopri8", 8), ("bosh3", 3), ("fehlberg2", 2), ("adaptive_heun", 2)]
)
def test_a_tableau_has_its_parts_in_the_order_that_we_read_them(internals, method, order):
    tableau, changed = internals.butcher_tableau(method), f"torchdiffeq changed .tableau, .mid or .order of {method}"
    assert tableau.order == order, changed
    nodes = np.array([0, *(row.sum() for row in tableau.beta)])
    assert tableau.solution @ nodes == pytest.approx(1 / 2), changed
    sums = [each.sum() for each in attrgetter("solution", "error", "midpoint")(tableau)]
    assert sums == pytest.approx([1, 0, 0.5], abs=1e-9), changed


def test_an_adams_method_starts_with_the_increment_of_rk4(internals):
    increment = internals.AdamsMethod("explicit_adams", decay, ONE, 1e-6, 1e-8).increment(decay, 0.0, 0.1, ONE, -ONE)
    assert increment.item() == pytest.approx(np.expm1(-0.1), abs=1e-6), "torchdiffeq changed _step_func"


@pytest.mark.parametrize("name", ["explicit_adams", "implicit_adams"])
def test_a_forked_multistep_method_keeps_its_own_history(internals, name):
    def run(method, steps, y):
        for step in steps:
            y = y + method.increment(decay, step / 10, (step + 1) / 10, y, -y)
        return y

    method = internals.AdamsMethod(name, decay, ONE, 1e-6, 1e-8)
    y = run(method, range(4), ONE)
    forked = method.fork()
    same = torch.equal(run(method, range(4, 8), y), run(forked, range(4, 8), y))
    assert same, "torchdiffeq's Adams methods no longer keep their history in prev_f"
