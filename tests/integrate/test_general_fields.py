"""Fields that only `solve` takes: they mix nodes or graphs, have state of their own, or work in one precision."""

import copy

import numpy as np
import pytest
import scipy.linalg
import scipy.special
import torch
from torch import nn

import dymag_ode as dm
from tests.integrate.problems import (
    DATA,
    TIMES,
    U0,
    WEIGHTS,
    L,
    assert_solved,
    both_passes,
    by_scipy,
    field,
    leaf,
    numbers,
)

pytestmark = pytest.mark.filterwarnings("ignore:.*torch.jit")
MIX = np.array([[0.3, -1.1], [0.8, 0.5]])


def solved(mine, adjoint=False, u0=U0, graph=DATA, **options):
    return dm.solve(graph, mine, u0, **{"times": TIMES, "solver": dm.Solver(adjoint=adjoint)} | options).u


def linear_layer(layer):
    with torch.no_grad():
        layer.weight.copy_(torch.tensor(MIX))
    return layer


@both_passes
@pytest.mark.parametrize(
    ("term", "exact", "at"),
    [
        (lambda c, u: c * (u.mean(0) - u) ** 3, lambda c, u: c * (u.mean(0) - u) ** 3, 0.7),
        (lambda c, u: (c * u @ u.T).softmax(1) @ u, lambda c, u: scipy.special.softmax(c * u @ u.T, 1) @ u, 0.7),
        (lambda c, u: c * u.sin(), lambda c, u: c * np.sin(u), np.linspace(0.2, 1, 9)[:, None]),
        (lambda c, u: (c * u).relu().flip(1), lambda c, u: np.maximum(c * u, 0)[:, ::-1], 0.7),
    ],
    ids=["mean field", "global attention", "a parameter for each node", "a kink"],
)
def test_a_field_may_mix_nodes_and_columns(term, exact, at, adjoint, device):
    mine = field(lambda self, t, u, graph: term(self.c, u) - graph.laplacian(u), {"c": nn.Parameter(leaf(at))})
    u = solved(mine, adjoint, device=device)
    assert_solved(u, lambda c: by_scipy(lambda t, u: exact(c, u) - L @ u), mine.c)


def normalised():
    return field(lambda self, t, u, graph: self.norm(u).tanh() - graph.laplacian(u), {"norm": nn.BatchNorm1d(2)})


@both_passes
def test_batch_normalisation_spans_a_batch_of_graphs(adjoint):
    mine, u0, both = normalised(), np.concatenate([U0, 2 * WEIGHTS]), scipy.linalg.block_diag(L, L)

    def exact(gain):
        return by_scipy(lambda t, u: np.tanh(gain * (u - u.mean(0)) / np.sqrt(u.var(0) + 1e-5)) - both @ u, u0)

    assert_solved(solved(mine, adjoint, u0, [DATA, DATA]), exact, mine.norm.weight, weights=u0)


@both_passes
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_only_the_solve_itself_changes_the_buffers(adjoint, dtype):
    fields, state = {check: normalised() for check in (1e-3, None)}, torch.get_rng_state()
    for check, mine in fields.items():
        with dm.record() as stats:
            solved(mine, adjoint, check=check, dtype=dtype).sum().backward()
        assert mine.norm.num_batches_tracked == stats.nfe
        assert (stats.check_nfe > stats.nfe) == (check is not None)
    torch.testing.assert_close(*(mine.norm.running_mean for mine in fields.values()), rtol=0, atol=0)
    assert fields[None].norm.running_mean.any()
    assert torch.equal(torch.get_rng_state(), state)


@both_passes
@pytest.mark.parametrize("normalise", [nn.utils.spectral_norm, nn.utils.parametrizations.spectral_norm])
def test_spectral_normalisation_has_one_norm_for_a_solve(normalise, adjoint):
    torch.manual_seed(0)
    layer = normalise(linear_layer(nn.Linear(2, 2, bias=False)))
    mine = field(lambda self, t, u, graph: self.layer(u).tanh() - graph.laplacian(u), {"layer": layer})
    for _ in range(2):  # its power iteration has not converged, and goes on with each solve
        u = solved(mine, adjoint)
        left, right = map(numbers, layer.buffers())

        def exact(w, left=left, right=right):
            return by_scipy(lambda t, y: np.tanh(y @ w.T / (left @ w @ right)) - L @ y)

        assert_solved(u, exact, next(layer.parameters()))


@both_passes
@pytest.mark.parametrize("kind", ["closure", "lazy", "scripted"])
def test_a_field_need_not_have_a_float64_copy(kind, adjoint):
    torch.manual_seed(0)
    layer = nn.LazyLinear(2, bias=False) if kind == "lazy" else linear_layer(nn.Linear(2, 2, bias=False))
    if kind == "closure":
        mine = field(lambda self, t, u, graph: (u @ layer.weight.T).tanh() - graph.laplacian(u))
    else:
        layer = torch.jit.script(layer) if kind == "scripted" else layer
        mine = field(lambda self, t, u, graph: self.layer(u).tanh() - graph.laplacian(u), {"layer": layer})
    with dm.record() as stats:
        u = solved(mine, adjoint)
    assert_solved(u, lambda w: by_scipy(lambda t, u: np.tanh(u @ w.T) - L @ u), layer.weight)
    assert stats.error < 1e-4


def with_dropout():
    held = {"drop": nn.Dropout(0.5), "c": nn.Parameter(torch.tensor(0.7))}
    return field(lambda self, t, u, graph: self.c * self.drop(u) - graph.laplacian(u), held)


def test_dropout_draws_one_mask_for_a_solve(device):
    mine, solver = with_dropout(), dm.Solver("rk4", step_size=0.05)
    torch.manual_seed(0)
    masks = [numbers(mine.drop(torch.ones(9, 2, device=device))) for _ in range(2)]
    torch.manual_seed(0)
    for mask in masks:
        with dm.record() as stats:
            u = solved(mine, solver=solver, device=device)
        assert_solved(u, lambda c, mask=mask: by_scipy(lambda t, y: c * mask * y - L @ y), mine.c)
        assert stats.error is None or stats.error < 1e-5


def test_dropout_is_checked_and_needs_a_fixed_step_and_backpropagation():
    mine = with_dropout()
    with pytest.raises(dm.CheckError):
        solved(mine, solver=dm.Solver("euler", step_size=0.3))
    for solver in (dm.Solver(), dm.Solver("rk4", step_size=0.1, adjoint=True)):
        with pytest.raises(dm.FieldError, match="fixed step and backpropagation"):
            solved(mine, solver=solver)
    assert_solved(solved(mine.eval()), lambda c: by_scipy(lambda t, u: c * u - L @ u), mine.c)


def test_randomness_that_cannot_be_repeated_is_refused():
    random = np.random.default_rng(0)
    with pytest.raises(dm.FieldError, match="two different answers"):
        solved(field(lambda self, t, u, graph: random.normal() - u), solver=dm.Solver("euler", step_size=0.1))


def growing(size):
    return field(
        lambda self, t, u, graph: -graph.laplacian(u), {"size": size}, noise=lambda self, t, u, graph: self.size * u
    )


def test_noise_is_stepped_by_euler_maruyama(device):
    size, options = leaf(0.4), {"times": [0.25, 0.3, 0.5], "solver": dm.Solver("euler", step_size=0.125)}
    with dm.record() as stats:
        u = solved(growing(size), generator=torch.Generator().manual_seed(5), device=device, **options)

    def exact(size):
        generator, path = torch.Generator().manual_seed(5), [U0]
        for dt in (0.125, 0.125, 0.05, 0.125, 0.075):
            normals = torch.randn(9, 2, generator=generator).numpy()
            path.append(path[-1] - dt * L @ path[-1] + size * path[-1] * dt**0.5 * normals)
        return np.array(path)[[2, 3, 5]]

    assert_solved(u, exact, size, atol=1e-6)
    assert stats.error is None
    for refused in ({"solver": dm.Solver()}, options | {"times": [-1]}):
        with pytest.raises(dm.DymagError, match="has noise"):
            solved(growing(size), **refused)
    with pytest.raises(dm.FieldError, match="has noise"):
        dm.node_features(DATA, growing(0.4))


def test_dropout_does_not_repeat_noise_from_the_global_generator():
    mine = field(lambda self, t, u, graph: 0 * self.drop(u), {"drop": nn.Dropout()}, noise=lambda self, t, u, graph: 1)
    solver = dm.Solver("euler", step_size=1)
    u = solved(mine, u0=torch.zeros(9, 2000), times=2, solver=solver, generator=torch.manual_seed(0))
    np.testing.assert_allclose(u.var((1, 2)), [1, 2], rtol=0.05)


def test_noise_has_the_variance_of_an_ornstein_uhlenbeck_process():
    torch.manual_seed(0)
    mine = field(lambda self, t, u, graph: -u, noise=lambda self, t, u, graph: 0.5)
    u = solved(mine, u0=torch.zeros(4000, 9, 1), solver=dm.Solver("euler", step_size=0.02))
    np.testing.assert_allclose(u.var((1, 2, 3)), 0.125 * (1 - np.exp(-2 * np.array(TIMES))), rtol=0.04)


def test_the_features_probe_a_class_once_and_with_other_parameters():
    calls = []

    class Gated(dm.ODEFunc):
        def __init__(self, mixes):
            super().__init__()
            self.gate, self.mixes = nn.Parameter(torch.zeros(())), mixes

        def rhs(self, t, u, graph):
            calls.append(t)
            return self.gate * (u.mean(0) if self.mixes else u.sin()) - graph.laplacian(u)

    with pytest.raises(dm.FieldError, match="mixes unconnected nodes"):
        dm.node_features(DATA, Gated(True), times=1)
    mine, counts = Gated(False), []
    for each in (mine, copy.deepcopy(mine).requires_grad_()):
        calls.clear()
        with dm.record() as stats:
            dm.node_features(DATA, each, times=1, check=None)
        counts.append(len(calls) - stats.nfe)
        each.gate.data += 0.1
    assert counts[1] < 5 < counts[0]
