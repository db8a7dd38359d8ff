"""Starts at any time and from any state, backward time, batches, tuples and inputs with jumps."""

import pickle
from itertools import pairwise

import networkx as nx
import numpy as np
import pytest
import scipy.linalg
import torch
from torch import nn

import dymag_ode as dm
from tests import references as ref
from tests.integrate.problems import (
    DATA,
    TIMES,
    U0,
    WEIGHTS,
    A,
    L,
    assert_solved,
    both_passes,
    by_scipy,
    field,
    leaf,
)

ROUTES = ["direct", "spectral", "chebyshev"]


def driven(c):
    return field(lambda self, t, u, graph: self.c * torch.sin(t * u) - graph.laplacian(u), {"c": c})


@both_passes
@pytest.mark.parametrize(("t0", "times"), [(2.0, [2.0, 2.3, 3.0]), (-1.0, [0.0, 0.5]), (1.0, [1.0, 0.4, -0.2])])
def test_a_solve_starts_at_any_time_and_goes_either_way(t0, times, adjoint):
    c, u0 = leaf(0.8), leaf(U0)
    found = [dm.solve(DATA, driven(c), u0, t0=t0, times=times, solver=dm.Solver(adjoint=adjoint)) for _ in range(2)]

    def exact(c=0.8, u0=U0):
        return by_scipy(lambda t, u: c * np.sin(t * u) - L @ u, u0, times, t0)

    assert_solved(found[0].u, exact, c)
    assert_solved(found[1].u, lambda u0: exact(u0=u0), u0)
    assert found[0].times.tolist() == pytest.approx(times)


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("times", [[3.0, 4.5], [2.5, 1.0], [3.0]])
def test_every_route_does_so(route, times):
    u = dm.solve(DATA, dm.Wave(c := leaf(0.8)), U0, t0=3, times=times, route=route).u
    assert_solved(u + 0 * c, lambda c: ref.wave(A, "sym", np.array(times) - 3, c) @ U0, c, atol=1e-5)


def test_a_closed_form_that_uses_the_time_is_not_shifted():
    closed = {"linear": True, "closed_form": lambda self, t, lam: (torch.exp(-t * t * lam / 2), 0)}
    mine = field(lambda self, t, u, graph: -t * graph.laplacian(u), **closed)
    assert_solved(dm.solve(DATA, mine, U0, t0=1, times=[2]).u, lambda _: ref.heat(A, times=[1.5]) @ U0, atol=1e-5)


def test_a_horizon_spreads_the_times_in_every_function():
    assert dm.solve(DATA, "heat", U0, times=4, t0=1, horizon=-1).times.tolist() == [0.5, 0, -0.5, -1]
    spread, listed = {"times": 3, "horizon": 4.5}, {"times": [1.5, 3, 4.5]}
    for compute in (
        lambda **times: dm.solve(DATA, "sprott", U0, **times).u,
        lambda **times: dm.node_features(DATA, **times),
        lambda **times: dm.waveforms(DATA, "wave", U0, **times),
        lambda **times: dm.DymagEncoder(learn="times", **times)(DATA),
        lambda **times: dm.DymagTransformer(**times).fit_transform([DATA]),
    ):
        torch.testing.assert_close(compute(**spread), compute(**listed))
    end = leaf(2.0)
    u = dm.solve(DATA, "heat", U0, times=2, t0=1, horizon=end).u
    assert_solved(u, lambda end: ref.heat(A, times=[(end - 1) / 2, end - 1]) @ U0, end)


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("name", ["heat", "wave", "damped_wave", "schrodinger"])
@pytest.mark.parametrize("u0", [U0, np.stack([U0, WEIGHTS])], ids=["one", "batch"])
def test_a_solve_goes_on_from_its_last_state(name, route, u0, device):
    first = dm.solve(DATA, name, u0, times=[1.2], route=route, device=device)
    whole = dm.solve(DATA, name, u0, times=[1.2, 2], route="direct", dtype=torch.float64)
    torch.testing.assert_close(first.last.cpu(), whole.state[0], atol=2e-5, rtol=0, check_dtype=False)
    later = dm.solve(DATA, name, state0=first.last, t0=1.2, times=[2], device=device)
    torch.testing.assert_close(later.u[0].cpu(), whole.u[1], atol=2e-5, rtol=0, check_dtype=False)


def test_the_last_state_has_gradients_and_outlives_a_change_of_the_field():
    wave = dm.Wave(c := leaf(0.8))
    first, changed = dm.solve(DATA, wave, U0, times=[1]), dm.solve(DATA, wave, U0, times=[1])
    last = first.last
    assert_solved(dm.solve(DATA, wave, state0=last, t0=1, times=[3]).u, lambda c: ref.wave(A, "sym", [3], c) @ U0, c)
    c.data += 1
    torch.testing.assert_close(changed.last, last)
    torch.testing.assert_close(pickle.loads(pickle.dumps(dm.solve(DATA, dm.Wave(0.8), U0, times=[1]))).last, last)


@both_passes
@pytest.mark.parametrize("branches", [False, True], ids=["vmap", "loop"])
def test_a_field_sees_one_start_of_a_batch(branches, adjoint, device):
    def rhs(self, t, u, graph):
        assert u.shape == (9, 2) and not (branches and u.abs().max() > 99)
        return self.c * (u.mean() - u**3) - graph.laplacian(u)

    u0, c = np.stack([U0, WEIGHTS, 0 * U0]), leaf(0.8)
    u = dm.solve(DATA, field(rhs, {"c": c}), u0, times=TIMES, solver=dm.Solver(adjoint=adjoint), device=device).u
    assert_solved(
        u, lambda c: np.stack([by_scipy(lambda t, u: c * (u.mean() - u**3) - L @ u, each) for each in u0], 1), c
    )


@both_passes
def test_a_state_may_be_a_tuple_of_any_shapes(adjoint, device):
    """The values, a total that they feed and that damps them, and a complex number that turns."""

    def rhs(self, t, state, graph):
        u, total, turning = state
        return -graph.laplacian(u) - total * u, self.c * u.square().mean(), 1j * turning

    def exact(c, times=TIMES):
        y = by_scipy(
            lambda t, y: np.append(-L @ (u := y[:-1].reshape(9, 2)) - y[-1] * u, c * (u**2).mean()),
            np.append(U0, 0),
            times,
        )
        return y[:, :-1].reshape(-1, 9, 2)

    start = {"initial_state": lambda self, u0, v0: (u0, u0.new_zeros(()), u0.new_ones(3) + 0j)}
    mine, options = field(rhs, {"c": leaf(2.0)}, **start), {"solver": dm.Solver(adjoint=adjoint), "device": device}
    found = dm.solve(DATA, mine, U0, times=TIMES, **options)
    assert [part.shape for part in found.state] == [(2, 9, 2), (2,), (2, 3)]
    np.testing.assert_allclose(found.last[2].detach().cpu(), np.exp(1.5j), atol=1e-4)
    assert_solved(
        dm.solve(DATA, mine, state0=found.last, t0=1.5, times=[2], **options).u, lambda c: exact(c, [2]), mine.c
    )
    batch = dm.solve(DATA, mine, np.stack([WEIGHTS, U0]), times=TIMES, **options)
    assert_solved(
        dm.solve(DATA, mine, state0=batch.last, t0=1.5, times=[2], **options).u[:, 1], lambda _: exact(2.0, [2])
    )


KNOTS = [0.1, 0.3, 0.7, 0.7001, 1.2]
PULSES = [0.5, -1.0, 3000.0, 0.0, 2.0]


def held_exactly(values, u0=U0):
    """Heat with a source that is constant between the knots, from the exponential of the system with its source."""
    u, found = u0, []
    for start, end in pairwise(sorted({0, *KNOTS, *TIMES})):
        source = np.full((9, 1), values[max(np.searchsorted(KNOTS, start, "right") - 1, 0)])
        grown = scipy.linalg.expm((end - start) * np.block([[-L, source], [np.zeros((1, 10))]]))
        u = grown[:9, :9] @ u + grown[:9, 9:]
        found += [u] * (end in TIMES)
    return np.array(found)


def heated(values, kind="hold"):
    return field(
        lambda self, t, u, graph: self.drive(t) - graph.laplacian(u), {"drive": dm.Forcing(KNOTS, values, kind)}
    )


@pytest.mark.parametrize(
    "solver",
    [
        {},
        {"adjoint": True},
        {"adjoint": True, "adjoint_rtol": 1e-6},
        {"method": "rk4", "step_size": 0.25},
        {"method": "rk4", "step_size": 0.25, "adjoint": True},
        {"method": "implicit_adams", "step_size": 0.05},
        {"backend": "torchdiffeq"},
    ],
    ids=str,
)
def test_a_forcing_jumps_without_loss_of_accuracy(solver, device):
    values = leaf(PULSES)
    assert_solved(
        dm.solve(DATA, heated(values), U0, times=TIMES, solver=solver, device=device).u, held_exactly, values, 2e-4
    )


def test_a_forcing_goes_backwards_and_through_scipy():
    end = held_exactly(PULSES)[1]
    for solver in ({}, {"method": "radau"}):
        u = dm.solve(DATA, heated(PULSES), end, t0=1.5, times=[0.3, 0], solver=solver).u
        np.testing.assert_allclose(u, [held_exactly(PULSES)[0], U0], atol=2e-4)


def test_a_forcing_holds_or_interpolates_tensors():
    values = torch.tensor([[0.0, 1], [2, 3], [8, 5]])
    hold, linear = (dm.Forcing([0.1, 0.3, 0.7], list(values), kind) for kind in ("hold", "linear"))
    for t, row in ((-5, 0), (0.1, 0), (0.29, 0), (0.3, 1), (0.7, 2), (9, 2)):
        assert hold(t).tolist() == hold(torch.tensor(t * 1.0)).tolist() == values[row].tolist()
        assert linear(t).tolist() == pytest.approx([np.interp(t, [0.1, 0.3, 0.7], each) for each in values.T])
    assert list(dm.Forcing([0], nn.Parameter(torch.ones(1))).parameters())


def test_a_forcing_may_hold_a_weight_for_each_arc():
    drive = dm.Forcing([0, 1], torch.tensor([[1.0, 1, 0, 0], [0, 0, 1, 1]])[..., None])
    mine = field(lambda self, t, u, g: g.aggregate(self.drive(t) * (u[g.src] - u[g.dst])), {"drive": drive})
    path = ref.as_data(nx.to_numpy_array(nx.path_graph(3)))
    moved = (1 - np.exp(-2)) / 2
    u = dm.solve(path, mine, [1.0, 0, 0], times=[2]).u
    np.testing.assert_allclose(u[0, :, 0], [1 - moved, moved * (1 - moved), moved**2], atol=1e-5)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: dm.solve(DATA, "heat"), "either u0"),
        (lambda: dm.solve(DATA, "heat", U0, state0=U0), "either u0"),
        (lambda: dm.solve(DATA, "wave", state0=torch.ones(2, 5, 1)), "no state of Wave"),
        (lambda: dm.solve(DATA, "heat", state0=U0 * np.nan), "not finite"),
        (lambda: dm.solve(DATA, ["heat", "wave"], state0=U0), "each of the 2 fields"),
        (lambda: dm.solve(DATA, "heat", np.ones((2, 5, 1))), r"\[batch, 9, columns\]"),
        (lambda: dm.solve(DATA, "heat", U0, t0=1, times=[0.5, 2]), "entry 0"),
        (lambda: dm.solve(DATA, "heat", U0, t0=np.nan), "t0 must be a finite"),
        (lambda: dm.solve(DATA, "heat", U0, t0=leaf(1.0)), "t0 gets no gradient"),
        (lambda: dm.solve(DATA, "heat", U0, t0=2, horizon=2), "start itself"),
        (lambda: dm.solve(DATA, "heat", U0, times=[1], horizon=2), "a count"),
        (lambda: dm.node_features(DATA, times=[1], horizon=2), "a count"),
        (lambda: dm.node_features(DATA, times=[0, 1]), "positive and increasing"),
        (lambda: dm.Forcing([1, 1], [0, 1]), "increasing"),
        (lambda: dm.Forcing([0, 1], [0, 1, 2]), r"shape \[2, ...\]"),
        (lambda: dm.Forcing([0, 1], [0, np.nan]), "finite"),
        (lambda: dm.Forcing([0, 1], [0, 1], "lineal"), "Did you mean 'linear'"),
    ],
)
def test_a_bad_start_or_time_says_why(call, message):
    with pytest.raises(dm.DymagError, match=message):
        call()
