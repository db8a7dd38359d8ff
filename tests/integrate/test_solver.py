"""Methods, limits and the cross-check."""

import math

import networkx as nx
import numpy as np
import pytest
import torch
from torchdiffeq import odeint
from torchdiffeq._impl.odeint import SOLVERS

import dymag_ode as dm
from dymag_ode.integrate.solver import ADAPTIVE_METHODS, FIXED_METHODS
from dymag_ode.kernels.stages import largest_ratio
from tests import references as ref

A = ref.random_adjacency(10, 0.3, 2)
DATA, U0 = ref.as_data(A), torch.eye(10, dtype=torch.float64)[:, :3]
TIMES = [0.013, 0.4, 1.0, 1.777]


def test_every_torchdiffeq_method_is_offered():
    assert {*ADAPTIVE_METHODS, *FIXED_METHODS} == {*SOLVERS, "auto", "rkc", "bdf", "radau"}


@pytest.mark.parametrize("route", ["direct", "spectral"])
@pytest.mark.parametrize("method", ADAPTIVE_METHODS + FIXED_METHODS)
def test_every_method_is_right_between_its_steps_too(method, route):
    step = {"euler": 5e-4, "explicit_adams": 4e-4}.get(method, 0.01 if method in FIXED_METHODS else None)
    times = TIMES[:2] if step and step < 0.01 else TIMES
    with dm.record() as stats:
        u = dm.solve(DATA, "heat", U0, times=times, route=route, solver=dm.Solver(method=method, step_size=step)).u
    error = np.abs(u.numpy() - ref.heat(A, times=times)[..., :3]).max()
    assert error < (1e-5 if method in ("dopri5", "dopri8", "bosh3", "rk4", "scipy_solver") else 3e-4)
    assert error <= stats.error + 2e-7
    assert stats.route == route


@pytest.mark.parametrize("method", ["dopri5", "dopri8", "bosh3", "adaptive_heun", "fehlberg2", "rk4", "implicit_adams"])
def test_steps_match_the_stock_solver(method, device):
    field, fixed = dm.Sprott(), method in FIXED_METHODS
    solver = dm.Solver(method=method, rtol=1e-4, atol=1e-6, step_size=0.0625 if fixed else None)
    with dm.record() as stats:
        u = dm.solve(DATA, field, U0, times=[2], solver=solver, dtype=torch.float64, check=None, device=device).u
    bound, calls = field.on(DATA), []
    options = {"step_size": 0.0625} if fixed else {"norm": lambda error: error.abs().max(), "step_t": [2.0]}
    times = torch.tensor([0, 2.0], dtype=torch.float64)
    stock = odeint(
        lambda t, y: calls.append(t) or bound(t, y), U0, times, method=method, rtol=1e-4, atol=1e-6, options=options
    )
    torch.testing.assert_close(u[0].cpu(), stock[1], rtol=0, atol=1e-7 if method == "implicit_adams" else 1e-10)
    assert abs(stats.nfe - len(calls)) <= (32 if method == "implicit_adams" else fixed)


@pytest.mark.parametrize(("method", "order"), [("euler", 1), ("midpoint", 2), ("heun3", 3), ("rk4", 4)])
def test_a_fixed_method_converges_at_its_order(method, order):
    errors = []
    for step in (0.1, 0.05):
        with dm.record() as stats:
            dm.solve(
                DATA,
                "wave",
                U0,
                times=2,
                route="direct",
                solver=dm.Solver(method, step_size=step),
                check=math.inf,
                dtype=torch.float64,
            )
        errors.append(stats.error)
    assert math.log2(errors[0] / errors[1]) == pytest.approx(order, abs=0.25)


@pytest.mark.parametrize(
    ("name", "route"), [("heat", "direct"), ("heat", "spectral"), ("wave", "auto"), ("sprott", "auto")]
)
@pytest.mark.parametrize("solver", [dm.Solver(method="euler", step_size=0.5), dm.Solver(rtol=0.3, atol=0.3)])
def test_a_coarse_solver_is_caught_or_measured(name, route, solver):
    with pytest.raises(dm.CheckError, match="cross-check"):
        dm.node_features(DATA, name, route=route, solver=solver)
    with dm.record() as measured:
        coarse = dm.node_features(DATA, name, route=route, solver=solver, check=math.inf)
    with dm.record() as skipped:
        torch.testing.assert_close(dm.node_features(DATA, name, route=route, solver=solver, check=None), coarse)
    assert measured.error > 1e-3
    assert skipped.error is None
    assert (coarse - dm.node_features(DATA, name)).abs().max() > 1e-3


def test_the_reported_error_is_the_true_one():
    solver = dm.Solver(method="euler", step_size=0.25)
    with dm.record() as stats:
        u = dm.solve(DATA, "heat", 5 * U0, route="direct", solver=solver, check=math.inf).u
    assert stats.error == pytest.approx(np.abs(u.numpy() / 5 - ref.heat(A)[..., :3]).max(), rel=1e-3)


def test_the_library_tightens_its_own_tolerances_only():
    with dm.record() as loose:
        dm.node_features(DATA, "sprott", check=math.inf)
    with dm.record() as tight:
        dm.node_features(DATA, "sprott", check=loose.error / 30)
    assert tight.error <= loose.error / 30
    assert tight.nfe > loose.nfe
    with pytest.raises(dm.CheckError, match=r"rtol=0\.0001"):
        dm.node_features(DATA, "sprott", check=loose.error / 30, solver=dm.Solver(rtol=1e-4, atol=1e-6))


def test_chaos_is_an_error_and_not_a_number():
    with pytest.raises(dm.CheckError, match="chaotic"):
        dm.solve(ref.as_data(3 * ref.random_adjacency(100, 0.5, 0)), "sprott", torch.eye(100)[:, 0], times=[100])


@pytest.mark.parametrize(
    ("name", "options", "route"),
    [
        ("heat", {}, "spectral"),
        ("heat", {"times": [150]}, "chebyshev"),
        ("heat", {"times": [150], "solver": dm.Solver(method="bosh3")}, "spectral"),
        ("wave", {"times": [1000]}, "chebyshev"),
        ("sprott", {}, "direct"),
    ],
)
def test_auto_picks_the_route(name, options, route):
    with dm.record() as stats:
        solution = dm.solve(DATA, name, U0, **options)
    assert stats.route == route
    assert (solution.state is None) == (route != "direct")
    assert solution.times.tolist() == options.get("times", list(range(1, 11)))


def test_one_spectral_solve_serves_a_data_set():
    with dm.record() as outer:
        with dm.record() as one:
            dm.node_features(DATA)
        dm.node_features([DATA, nx.path_graph(4)])
    assert outer.nfe == one.nfe > 0


class Explosive(dm.ODEFunc):
    def rhs(self, t, state, graph):
        return state**2


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("heat", {"solver": dm.Solver(max_steps=20)}, "max_steps=20"),
        ("sprott", {"solver": dm.Solver(max_steps=5), "times": 100}, "max_steps=5"),
        ("heat", {"solver": dm.Solver(method="rk4", step_size=1e-9)}, "step limit"),
        ("heat", {"solver": dm.Solver(method="scipy_solver", max_steps=5)}, "step limit"),
        (
            dm.Heat(1e3),
            {"solver": dm.Solver(method="rk4", step_size=0.5), "route": "direct", "check": None},
            "diverged",
        ),
        (Explosive(), {}, "diverged at t = 1"),
        (dm.Wave(1e9), {}, "limit"),
        ("sprott", {"route": "spectral"}, "linear"),
        ("sprott", {"route": "chebyshev"}, "closed_form"),
        ("heat", {"velocity": torch.ones(10)}, "does not use one"),
        ("heat", {"times": 2.5}, "ambiguous"),
        ("heat", {"times": [-1, 1]}, "lead away from t0 = 0"),
        ("heat", {"times": [2, 1]}, "entry 1"),
        ("heat", {"times": 10**6}, "100,000"),
        ("heat", {"solver": {"method": "tsit5"}}, "no method 'tsit5'"),
        ("heat", {"solver": {"method": "rk4"}}, "step_size"),
        ("heat", {"solver": {"rtol": -1}}, "solver.rtol"),
        ("heat", {"laplacain": "rw"}, "Did you mean 'laplacian'"),
        ("heat", {"check": True}, "largest error"),
        ("heat", {"dtype": torch.float16}, "float32"),
        ("heat", {"device": "cuda:99"}, "cuda:99"),
    ],
)
def test_a_solve_that_cannot_be_done_says_why(name, options, message):
    with pytest.raises(dm.DymagError, match=message):
        dm.solve(DATA, name, U0, **options)


def test_a_complex_start_and_a_tiny_one_are_solved_to_their_own_size():
    for scale in (1j, 1e-12, 1e12):
        u = dm.solve(DATA, "heat", scale * U0, route="direct").u
        np.testing.assert_allclose(u.numpy() / scale, ref.heat(A)[..., :3], atol=2e-6)


def test_a_wide_signal_is_solved_a_few_columns_at_a_time(device, monkeypatch):
    monkeypatch.setattr("dymag_ode.integrate.polynomial._entries_at_once", lambda device: 200)
    u0, v0 = np.random.default_rng(0).normal(size=(2, len(A), 37))
    u = dm.solve(DATA, "wave", u0, velocity=v0, device=device).u.cpu()
    np.testing.assert_allclose(u, ref.wave(A) @ u0 + ref.wave(A, of_velocity=True) @ v0, atol=1e-4)


@pytest.mark.parametrize("count", [5, 16, 77])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_a_steps_error_is_its_worst_entry_and_nan_wins(count, dtype, device):
    error, y0, y1 = torch.randn(3, count, dtype=dtype, generator=torch.Generator().manual_seed(count)).to(device)
    exact = (error.abs() / (0.1 * torch.maximum(y0.abs(), y1.abs()) + 0.01)).max().item()
    assert largest_ratio(error.clone(), y0, y1, 0.1, 0.01) == pytest.approx(exact)
    for place in (0, count // 2, -1):
        broken = error.index_fill(0, torch.tensor(place % count, device=device), torch.nan)
        assert math.isnan(largest_ratio(broken, y0, y1, 0.1, 0.01))
