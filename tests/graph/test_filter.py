"""`graph.filter`, against functions of a dense eigendecomposition."""

import networkx as nx
import numpy as np
import pytest
import scipy.linalg
import torch

import dymag_ode as dm
from dymag_ode.graph import filters
from tests import references as ref
from tests.integrate.problems import DATA, TIMES, U0, A, assert_solved, field, leaf

PARTS = scipy.linalg.block_diag(A, np.zeros((1, 1)), nx.to_numpy_array(nx.path_graph(6)))
SIGNAL = np.random.default_rng(0).normal(size=(16, 2))


def of_spectrum(function, adjacency=A, kind="sym"):
    lam, vectors = np.linalg.eig(ref.laplacian(adjacency, kind))
    return (vectors * function(np.where(abs(lam) < 1e-12, 0, lam.real)) @ np.linalg.inv(vectors)).real


def filtering(function, **claims):
    return field(lambda self, t, u, graph: -graph.filter(u, function), **claims)


@pytest.mark.parametrize("kind", ["sym", "rw", "combinatorial"])
@pytest.mark.parametrize(
    ("function", "dense_nodes"),
    [
        (lambda lam: 1 / (1 + lam), 0),
        (lambda lam: lam**0.3, 99),
        (lambda lam: lam**0.3, 6),
        (lambda lam: 1.0 * (lam < 0.9), 99),
    ],
    ids=["smooth", "a root", "a root on a large graph", "a step"],
)
def test_a_function_of_the_laplacian(function, dense_nodes, kind, device, monkeypatch):
    monkeypatch.setattr(filters, "DENSE_NODES", dense_nodes)
    got = filtering(function).on(ref.as_data(PARTS), kind)(0, torch.tensor(SIGNAL, device=device))
    np.testing.assert_allclose(-got.cpu(), of_spectrum(function, PARTS, kind) @ SIGNAL, atol=1e-6)


@pytest.mark.parametrize("linear", [True, False])
def test_fractional_diffusion_with_a_learned_power(linear):
    power = leaf(0.5)
    with dm.record() as stats:
        u = dm.solve(DATA, filtering(lambda lam: lam**power, linear=linear), U0, times=TIMES).u
    assert stats.route == ("spectral" if linear else "direct")
    assert_solved(
        u, lambda p: np.array([of_spectrum(lambda lam, t=t: np.exp(-t * lam**p)) @ U0 for t in TIMES]), power, 2e-5
    )


@pytest.mark.parametrize(
    ("function", "route"), [(lambda lam: lam**0.5, "spectral"), (lambda lam: 1.0 * (lam > 0.9), "direct")]
)
def test_the_features_of_a_filter(function, route):
    with dm.record() as stats:
        h = dm.node_features(ref.as_data(PARTS), filtering(function, linear=True), times=[1])
    ref.assert_promise(h[:, 0], ref.features(PARTS, of_spectrum(lambda lam: np.exp(-function(lam)), PARTS)[None]))
    assert stats.route == route


def test_a_filter_that_cannot_be_applied_says_why(monkeypatch):
    learned = ref.as_data(A, edge_weight=DATA.edge_weight.clone().requires_grad_())
    with pytest.raises(dm.FieldError, match="smooth function"):
        dm.solve(learned, filtering(torch.sqrt), U0)
    with pytest.raises(dm.FieldError, match="as many values"):
        dm.solve(DATA, filtering(torch.sum), U0)
    with pytest.raises(dm.InputError, match="real and not negative"):
        dm.solve(nx.DiGraph([(0, 1)]), filtering(torch.exp), [1, 0], laplacian="rw")
    monkeypatch.setattr(filters, "DENSE_NODES", 4)
    with pytest.raises(dm.LimitError, match="smoother"):
        filtering(lambda lam: 1.0 * (lam < 0.9)).on(DATA)(0, torch.tensor(U0))
