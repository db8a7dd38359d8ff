"""Each built-in field against its equation, integrated by SciPy."""

import copy

import networkx as nx
import numpy as np
import pytest
import scipy.linalg
import torch
from torchdiffeq import odeint, odeint_adjoint

import dymag_ode as dm
from dymag_ode.dynamics.registry import FIELDS
from tests import references as ref

A = ref.random_adjacency(10, 0.25, 3, weighted=True)
L, DATA, TIMES = ref.laplacian(A), ref.as_data(A), [0.5, 3.0]
U0 = np.random.default_rng(0).uniform(0, 1, (10, 2))


def neural(t, u):
    slope, shift, gain = (each.detach().double().numpy() for each in dm.NeuralField().parameters())
    return (np.tanh(u[..., None] * slope + shift) - np.tanh(shift)) @ gain - L @ u


EQUATIONS = [
    (dm.Heat(0.3), lambda: ref.heat(A, times=TIMES, rate=0.3) @ U0),
    (dm.Wave(1.7), lambda: ref.wave(A, times=TIMES, speed=1.7) @ U0),
    (dm.DampedWave(1.2, 0.9), lambda: ref.wave(A, times=TIMES, speed=1.2, damping=0.9) @ U0),
    (dm.Schrodinger(0.7), lambda: np.stack([scipy.linalg.expm(-0.7j * t * L) for t in TIMES]) @ U0),
    (dm.FisherKPP(0.5, 2), lambda: ref.integrated(lambda t, u: 2 * u * (1 - u) - 0.5 * L @ u, U0, TIMES)),
    (
        dm.Kuramoto(0.8, 0.3),
        lambda: ref.integrated(lambda t, u: 0.3 + 0.8 * (A[..., None] * np.sin(u - u[:, None])).sum(1), U0, TIMES),
    ),
    (dm.Sprott(0.4, "weights"), lambda: ref.integrated(lambda t, u: np.tanh(A @ u) - 0.4 * u, U0, TIMES)),
    (dm.NeuralField(), lambda: ref.integrated(neural, U0, TIMES)),
]


@pytest.mark.parametrize(("field", "exact"), EQUATIONS, ids=lambda each: type(each).__name__)
def test_a_field_solves_its_equation_on_each_of_its_routes(field, exact, device):
    for route in ["direct", "spectral", "chebyshev"] if field.linear else ["auto"]:
        u = dm.solve(DATA, field, torch.from_numpy(U0), times=TIMES, route=route, device=device).u
        np.testing.assert_allclose(u.numpy(force=True), exact(), atol=1e-5 if field.linear else 3e-4)


@pytest.mark.parametrize("route", ["direct", "spectral", "chebyshev"])
@pytest.mark.parametrize("damping", [0, 0.5, 2, 30])
def test_a_velocity_moves_a_wave(route, damping):
    field = dm.DampedWave(1, damping) if damping else dm.Wave()
    u = dm.solve(DATA, field, U0[:, 0], velocity=U0, times=TIMES, route=route).u
    from_velocity = ref.wave(A, times=TIMES, damping=damping, of_velocity=True)
    np.testing.assert_allclose(u, ref.wave(A, times=TIMES, damping=damping) @ U0[:, :1] + from_velocity @ U0, atol=2e-5)


@pytest.mark.parametrize("attend", [None, "x"])
def test_grand_diffuses_along_its_attention(attend):
    torch.manual_seed(0)
    field = dm.Grand(2, heads=3, width=4, attend=attend).double()

    @torch.no_grad()
    def rhs(t, u):
        key, query = (
            layer(torch.from_numpy(U0 if attend else u)).view(10, 3, 4).numpy() for layer in (field.key, field.query)
        )
        scores = np.exp(np.einsum("ihd,jhd->ijh", query, key) / 2) * (A > 0)[..., None]
        attention = (scores / scores.sum(1, keepdims=True).clip(1e-300)).mean(2)
        return attention @ u - attention.sum(1, keepdims=True) * u

    u = dm.solve(ref.as_data(A, x=torch.from_numpy(U0)), field, "x", times=TIMES).u
    np.testing.assert_allclose(u.detach(), ref.integrated(rhs, U0, TIMES), atol=1e-4)


@pytest.mark.parametrize("name", [name for name in FIELDS.built_in if not FIELDS[name].mixes_columns])
def test_built_in_fields_pass_the_probes_that_they_are_spared(name):
    outsider = type("Outsider", (FIELDS[name],), {})()
    signal = torch.ones(20, requires_grad=True)
    ours, theirs = (dm.node_features([DATA, DATA], field, times=1, signal=signal) for field in (name, outsider))
    torch.testing.assert_close(ours, theirs)


def test_structural_couplings_are_standard_normal_and_ignore_numbering():
    adjacency, order = ref.random_adjacency(150, 0.1, 0), np.random.default_rng(0).permutation(150)
    couplings = dm.Sprott().couplings(ref.as_data(adjacency)).to_dense().numpy()
    renumbered = dm.Sprott().couplings(ref.as_data(adjacency[order][:, order])).to_dense().numpy()
    np.testing.assert_array_equal(renumbered, couplings[order][:, order])
    draws = couplings[adjacency > 0]
    assert abs(draws.mean()) < 0.1
    assert abs(draws.std() - 1) < 0.1
    assert abs(np.corrcoef(draws, couplings.T[adjacency > 0])[0, 1]) < 0.1
    assert not np.allclose(couplings, dm.Sprott(seed=1).couplings(ref.as_data(adjacency)).to_dense())


def test_random_couplings_restart_for_each_graph():
    field, ring = dm.Sprott(coupling="random"), nx.cycle_graph(6)
    alone = field.couplings(ring).to_dense()
    assert len(alone.unique()) == 13
    assert torch.equal(field.couplings([DATA, ring]).to_dense()[10:, 10:], alone)


@pytest.mark.parametrize("solve", [odeint, odeint_adjoint])
def test_a_bound_field_runs_in_stock_torchdiffeq(solve):
    rate = torch.nn.Parameter(torch.tensor(0.7, dtype=torch.float64))
    field = dm.Heat(rate)
    bound, _ = field.on(DATA, laplacian="rw"), field.on(nx.path_graph(10))
    u = solve(bound, torch.from_numpy(U0), torch.tensor([0.0, 1.0]))[-1]
    u[0].sum().backward()
    exact = ref.heat(A, "rw", [1], 0.7)[0] @ U0
    np.testing.assert_allclose(u.detach(), exact, atol=1e-6)
    assert rate.grad == pytest.approx(-(ref.laplacian(A, "rw") @ exact)[0].sum(), rel=1e-4)
    assert copy.deepcopy(bound).field.diffusivity is not rate


@pytest.mark.parametrize("sensitivity", ["autograd", "adjoint"])
def test_a_bound_field_runs_in_torchdyn(sensitivity):
    core = pytest.importorskip("torchdyn.core", reason="needs the extra `torchdyn`")
    rate = torch.nn.Parameter(torch.tensor(0.7))
    model = core.NeuralODE(dm.Heat(rate).on(DATA), "dopri5", atol=1e-6, rtol=1e-6, sensitivity=sensitivity)
    u = model(torch.from_numpy(U0).float().requires_grad_(), torch.linspace(0, 1, 5))[1][-1]
    u[0].sum().backward()
    exact = ref.heat(A, times=[1], rate=0.7)[0] @ U0
    np.testing.assert_allclose(u.detach(), exact, atol=1e-4)
    assert rate.grad == pytest.approx(-(L @ exact)[0].sum(), rel=1e-2)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: dm.Heat(-1), "diffusivity is -1.0"),
        (lambda: dm.Wave("fast"), "speed must be one real number"),
        (lambda: dm.Sprott(coupling="weight"), "Did you mean 'weights'"),
        (lambda: dm.node_features(DATA, "haet"), "Did you mean 'heat'"),
        (lambda: dm.node_features(DATA, dm.Heat), r"Heat\(\)"),
        (lambda: dm.node_features(DATA, "grand"), "dm.solve"),
        (lambda: dm.register("heat")(type("Mine", (dm.ODEFunc,), {})), "taken"),
    ],
)
def test_a_bad_field_is_named(build, message):
    with pytest.raises(dm.DymagError, match=message):
        build()
