"""Second derivatives, forward mode and tracing are right, or they raise."""

import networkx as nx
import numpy as np
import pytest
import scipy.linalg
import torch
from torch.autograd import forward_ad
from torch.autograd.functional import hessian

import dymag_ode as dm
from dymag_ode.features import engine
from tests import references as ref

pytestmark = pytest.mark.filterwarnings("ignore:.*torch.jit", "ignore::torch.jit.TracerWarning")

PATH = nx.path_graph(5)
LAPLACIAN = ref.laplacian(nx.to_numpy_array(PATH))
START = torch.tensor([1.0, 0, 0.5, -1, 0], dtype=torch.float64)
RATE = torch.tensor(0.7, dtype=torch.float64)
ADJOINT = dm.Solver(adjoint=True)


def solved(rate=RATE, start=START, times=(1.0,), **options):
    return dm.solve(PATH, dm.Heat(rate), start, times=times, dtype=torch.float64, **options).u.square().sum()


@pytest.mark.parametrize("route", ["spectral", "direct", "chebyshev"])
def test_backpropagation_through_a_solve_gives_second_derivatives(route, device):
    decay, start = scipy.linalg.expm(-2 * 0.7 * LAPLACIAN), START.numpy()
    by_rate = hessian(lambda rate: solved(rate, route=route, device=device), RATE)
    assert by_rate.item() == pytest.approx(4 * start @ LAPLACIAN @ LAPLACIAN @ decay @ start, rel=1e-4)
    by_start = hessian(lambda start: solved(start=start, route=route, device=device), START)
    np.testing.assert_allclose(by_start, 2 * decay, atol=1e-5)


@pytest.mark.parametrize(
    ("loss", "at"),
    [
        (lambda rate: dm.node_features(PATH, dm.Heat(rate), times=2, moments=2).sum(), RATE),
        (lambda rate: dm.graph_features(PATH, dm.Heat(rate), times=2, route="direct").log().sum(), RATE),
        (lambda rate: dm.node_features(nx.path_graph(40), dm.Sprott(rate), times=2).sum() + rate**2, RATE),
        (lambda signal: dm.node_features(PATH, signal=signal, times=2).sum(), START),
        (lambda rate: solved(rate, solver=ADJOINT), RATE),
        (lambda rate: solved(rate, solver=ADJOINT, route="direct") + rate**3, RATE),
        (lambda start: solved(start=start, solver=ADJOINT, route="direct"), START),
        (lambda times: solved(times=times), RATE[None]),
        (lambda both: solved(both[0], times=both[1:], route="direct"), torch.tensor([0.7, 1.0])),
    ],
)
def test_any_other_second_derivative_raises_and_the_first_stays(loss, at, monkeypatch):
    monkeypatch.setattr(engine, "BLOCK_ENTRIES", 640)  # several blocks, which are recomputed
    at = at.clone().requires_grad_()
    (gradient,) = torch.autograd.grad(loss(at), at, create_graph=True)
    torch.testing.assert_close(gradient, torch.autograd.grad(loss(at), at)[0])
    with pytest.raises(dm.DymagError, match="Second derivatives"):
        torch.autograd.grad(gradient.square().sum(), at, allow_unused=True)


def test_a_gradient_penalty_on_the_layer_after_the_features_is_allowed():
    rate, weight = RATE.clone().requires_grad_(), torch.tensor(2.0, requires_grad=True)
    h = dm.node_features(PATH, dm.Heat(rate), times=1, hops=1, moments=1, dtype=torch.float64)
    (slope,) = torch.autograd.grad(weight * h.square().sum(), h, create_graph=True)
    slope.square().sum().backward()
    assert weight.grad.item() == pytest.approx(16 * h.square().sum().item())
    assert rate.grad != 0


def pushed_forward(function, at, direction):
    with forward_ad.dual_level():
        return forward_ad.unpack_dual(function(forward_ad.make_dual(at, direction))).tangent


@pytest.mark.parametrize(
    "function", [lambda u: dm.solve(PATH, "sprott", u, times=1).u, lambda u: dm.node_features(PATH, signal=u)]
)
@pytest.mark.parametrize(
    "transform",
    [
        lambda function: pushed_forward(function, START, START),
        lambda function: torch.func.jvp(function, (START,), (START,)),
        lambda function: torch.func.vmap(function)(START[None]),
        lambda function: torch.jit.trace(function, START),
    ],
)
def test_solves_refuse_forward_mode_and_tracing(function, transform):
    with pytest.raises(dm.DymagError, match="forward-mode"):
        transform(function)


@pytest.mark.parametrize("field", [dm.Heat(0.7), dm.Sprott(), dm.Kuramoto(), dm.Grand(channels=20).double()])
def test_a_field_on_a_graph_is_right_under_forward_mode_and_tracing(field):
    bound, t = field.on(PATH), torch.tensor(0.0)
    u, other = torch.randn(2, 5, 20, dtype=torch.float64, generator=torch.Generator().manual_seed(0))

    def slope(u):
        return bound(t, u)

    difference = (slope(u + 1e-6 * other) - slope(u - 1e-6 * other)) / 2e-6
    torch.testing.assert_close(pushed_forward(slope, u, other), difference, atol=1e-6, rtol=1e-6)
    torch.testing.assert_close(torch.func.jvp(slope, (u,), (other,))[1], difference, atol=1e-6, rtol=1e-6)
    torch.testing.assert_close(torch.func.vmap(slope)(torch.stack([u, other]))[1], slope(other))
    torch.testing.assert_close(torch.jit.trace(field.on(PATH), (t, u))(t, other), slope(other))


def test_forward_mode_reaches_an_edge_weight_of_zero():
    def slope(weight):
        graph = ref.as_data(np.array([[0, 1], [0, 0]]), edge_weight=weight, directed=True)
        return dm.Sprott(coupling="weights").on(graph)(torch.tensor(0.0), torch.tensor([[3.0], [0.0]]))

    assert pushed_forward(slope, torch.zeros(1), torch.ones(1)).flatten().tolist() == [0, 3]
