"""Stiff fields, and the order of every method."""

import math

import networkx as nx
import numpy as np
import pytest
import scipy.linalg
import torch

import dymag_ode as dm
from dymag_ode.integrate.solver import ADAPTIVE_METHODS, FIXED_METHODS
from tests import references as ref
from tests.integrate.problems import DATA, TIMES, U0, L, assert_solved, both_passes, by_scipy, field, leaf


def stiffly(rhs, y0, times):
    return by_scipy(rhs, y0, times, method="LSODA", tolerance=1e-11)


def robertson(u, rate, stack):
    a, b, c = u.T
    first, second, third = rate * a, 1e4 * b * c, 3e7 * b * b
    return stack([second - first, first - second - third, third], 1)


def reactions(rate=0.04):
    return field(lambda self, t, u, graph: robertson(u, rate, torch.stack) - 0.01 * graph.laplacian(u))


@pytest.mark.parametrize("method", ["auto", "bdf", "radau"])
def test_robertsons_reactions_at_each_node(method):
    adjacency = nx.to_numpy_array(nx.cycle_graph(30))
    lap, u0, times = ref.laplacian(adjacency), np.linspace(0.5, 1, 30)[:, None] * [1, 0, 0], [0.4, 40, 4000]
    with dm.record() as stats:
        u = dm.solve(ref.as_data(adjacency), reactions(), u0, times=times, solver=dm.Solver(method)).u
    exact = stiffly(lambda t, u: robertson(u, 0.04, np.stack) - 0.01 * lap @ u, u0, times)
    np.testing.assert_allclose(u, exact, rtol=2e-3)
    assert stats.nfe < 10_000


def test_robertsons_reactions_have_gradients():
    u0, rate = np.linspace(0.5, 1, 9)[:, None] * [1, 0, 0], leaf(0.04)
    u = dm.solve(DATA, reactions(rate), u0, times=[4]).u
    assert_solved(
        u, lambda rate: stiffly(lambda t, u: robertson(u, rate, np.stack) - 0.01 * L @ u, u0, [4]), rate, weights=u0
    )
    with pytest.raises(dm.SettingError, match="bdf gives no gradients"):
        dm.solve(DATA, reactions(rate), u0, solver=dm.Solver("bdf"))


def test_a_turing_pattern_with_fast_diffusion(device):
    def brusselator(u, spread, stack):
        a, b = u.T
        return stack([1 - 3 * a + a * a * b - 0.2 * spread[:, 0], 2 * a - a * a * b - 3000 * spread[:, 1]], 1)

    mine, u0 = field(lambda self, t, u, graph: brusselator(u, graph.laplacian(u), torch.stack)), [1, 2] + 0.1 * U0
    u = dm.solve(DATA, mine, u0, times=[5, 15], device=device).u
    assert_solved(u, lambda _: stiffly(lambda t, u: brusselator(u, L @ u, np.stack), u0, [5, 15]))
    assert u[-1, :, 0].std() > 0.3


@pytest.mark.parametrize("solver", [{}, {"adjoint": True}, {"method": "rkc"}], ids=str)
def test_fast_heat_with_a_reaction(solver):
    u0, rate = abs(U0), leaf(1.5)
    mine = field(lambda self, t, u, graph: rate * u * (1 - u) - 2e4 * graph.laplacian(u))
    with dm.record() as stats:
        u = dm.solve(DATA, mine, u0, times=[0.1, 1], solver=solver).u
    assert_solved(u, lambda rate: stiffly(lambda t, u: rate * u * (1 - u) - 2e4 * L @ u, u0, [0.1, 1]), rate)
    assert stats.nfe < 10_000


def test_a_named_method_never_changes_and_a_linear_field_leaves_the_spectral_route():
    mine = field(lambda self, t, u, graph: -u - 2e4 * graph.laplacian(u), linear=True)
    with pytest.raises(dm.SolverError, match=r"step limit.*method='auto'"):
        dm.solve(DATA, mine, U0, times=[1], route="direct", solver=dm.Solver("dopri5", max_steps=500))
    assert_solved(dm.solve(DATA, mine, U0, times=[1]).u, lambda _: [scipy.linalg.expm(-np.eye(9) - 2e4 * L) @ U0])


@both_passes
def test_a_stiff_field_at_rest_has_the_right_gradient(adjoint):
    rates, u0 = np.geomspace(0.5, 3000, 9)[:, None], leaf(0 * U0)
    mine = field(lambda self, t, u, graph: -self.rates * u, {"rates": torch.tensor(rates)})
    dm.solve(DATA, mine, u0, times=[1], solver=dm.Solver(adjoint=adjoint)).u.sum().backward()
    np.testing.assert_allclose(u0.grad, np.exp(-rates).repeat(2, 1), atol=5e-4)


ORDERS = {
    **{"euler": 1, "midpoint": 2, "heun2": 2, "heun3": 3, "rk4": 4, "adaptive_heun": 2, "fehlberg2": 2, "bosh3": 3},
    **{"dopri5": 5, "auto": 5, "dopri8": 8, "rkc": 2, "radau": 5},
}
# These change their order as they go, so it is their error that must fall: with the step, or with the tolerance.
VARYING = {"explicit_adams", "implicit_adams", "fixed_adams", "bdf", "scipy_solver"}


def error_of(solver):
    """On u′ = −t·u², whose solution is 1/(1/u0 + t²/2)."""
    mine, u0 = field(lambda self, t, u, graph: -t * u * u), 1 + abs(U0)
    u = dm.solve(DATA, mine, u0, t0=1, times=[3], solver=solver, dtype=torch.float64, check=None).u
    return abs(u[0].numpy() - 1 / (1 / u0 + 4)).max()


@pytest.mark.parametrize(("method", "order"), ORDERS.items())
def test_a_method_converges_at_its_order(method, order):
    step = {8: 0.25, 5: 0.04}.get(order, 0.02)
    tolerance = {"rtol": 1e-3, "atol": 1e-3} if method == "radau" else {"rtol": 1e3, "atol": 1e3}
    coarse, fine = (error_of(dm.Solver(method, step_size=each, **tolerance)) for each in (step, step / 2))
    assert order - 0.3 < math.log2(coarse / fine) < order + 1.2 * (order > 4) + 0.3


@pytest.mark.parametrize("method", sorted(VARYING))
def test_a_method_of_varying_order_converges(method):
    assert {*ORDERS, *VARYING} == {*ADAPTIVE_METHODS, *FIXED_METHODS}
    if method in FIXED_METHODS:
        coarse, fine = (error_of(dm.Solver(method, 1e-12, step_size=each)) for each in (0.001, 0.0005))
        assert fine < max(coarse / 8, 1e-11)
    else:
        coarse, fine = (error_of(dm.Solver(method, each)) for each in (1e-4, 1e-8))
        assert fine < coarse / 300 < 1e-5


def test_the_features_of_a_stiff_field():
    mine = field(lambda self, t, u, graph: u * (1 - u) - 2e3 * graph.laplacian(u))
    h = dm.node_features(DATA, mine, times=TIMES, solver=dm.Solver(max_steps=1000))
    exact = stiffly(lambda t, u: u * (1 - u) - 2e3 * L @ u, np.eye(9), TIMES)
    ref.assert_promise(h[:, 0], ref.features(np.abs(L - np.eye(9)), exact))
