"""Solves under `torch.func` and `torch.compile`, and in torchdiffeq."""

import numpy as np
import pytest
import scipy.linalg
import torch
import torchdiffeq
from torch import func, nn

import dymag_ode as dm
from dymag_ode.integrate.steppers import compiled
from tests import references as ref
from tests.conftest import NO_CUDA
from tests.integrate.problems import DATA, TIMES, U0, WEIGHTS, A, L, assert_solved, both_passes, by_scipy, field, leaf

pytestmark = pytest.mark.filterwarnings("ignore:.*torch.jit")
START, RK4 = torch.tensor(U0[:, 0]), dm.Solver("rk4", step_size=0.1)
DECAY = scipy.linalg.expm(-0.7 * L)


def cubic(c):
    return field(lambda self, t, u, graph: -self.c * u**3 - graph.laplacian(u), {"c": c})


def exact_cubic(c):
    return by_scipy(lambda t, u: -c * u**3 - L @ u)


def heat(u0=START, rate=0.7, graph=DATA, solver=RK4):
    return dm.solve(graph, dm.Heat(rate), u0, times=[0.45, 1], solver=solver, dtype=torch.float64).u[-1, :, 0]


def test_torch_func_follows_a_fixed_step_solve():
    rate, close = torch.tensor(0.7, dtype=torch.float64), {"atol": 1e-5}
    for jacobian in (func.jacfwd, func.jacrev):
        np.testing.assert_allclose(jacobian(heat)(START), DECAY, **close)
        np.testing.assert_allclose(jacobian(jacobian(heat, 1), 1)(START, rate), L @ L @ DECAY @ U0[:, 0], **close)
    np.testing.assert_allclose(func.vmap(heat)(torch.tensor(U0.T)), (DECAY @ U0).T, **close)
    np.testing.assert_allclose(func.vmap(heat, (None, 0))(START, rate.repeat(2))[1], DECAY @ U0[:, 0], **close)
    each = func.vmap(func.grad(lambda u0: heat(u0).square().sum()))(torch.tensor(U0.T))
    np.testing.assert_allclose(each, 2 * (DECAY @ DECAY @ U0).T, **close)


def test_torch_func_reaches_a_users_parameters_and_the_weights():
    def loss(c, weights):
        graph = ref.as_data(A, edge_weight=weights)
        return (dm.solve(graph, cubic(c), U0, times=TIMES, solver=RK4).u * torch.tensor(WEIGHTS)).sum()

    inputs = leaf(0.8), DATA.edge_weight.clone().requires_grad_()
    expected, plain = torch.autograd.grad(loss(*inputs), inputs), [each.detach() for each in inputs]
    assert expected[0] == pytest.approx(((exact_cubic(0.801) - exact_cubic(0.799)) * WEIGHTS).sum() / 0.002, rel=1e-3)
    for transform in (func.grad, func.jacfwd):
        torch.testing.assert_close(transform(loss, (0, 1))(*plain), expected, atol=1e-5, rtol=1e-4, check_dtype=False)


@pytest.mark.parametrize("transform", [func.vmap, func.jacfwd, func.jacrev])
def test_a_transformed_solve_is_still_checked(transform):
    with pytest.raises(dm.CheckError):
        transform(lambda u0: heat(u0, solver=dm.Solver("euler", step_size=0.5)))(
            torch.tensor(U0.T if transform is func.vmap else U0)
        )


@pytest.mark.parametrize("solver", [dm.Solver(), RK4], ids=["adaptive", "fixed"])
def test_a_gradient_penalty_and_a_batch_of_gradients(solver, device):
    def exact(c):
        """The gradient by u0 of the weighted snapshots, from the equation of its Jacobian."""
        y0 = np.column_stack([U0[:, 0], np.eye(9)])
        y = by_scipy(lambda t, y: -L @ y - c * y[:, :1] ** 2 * y * [1, *[3] * 9], y0)
        return (WEIGHTS[:, 0] @ y[..., 1:]).sum(0)

    c, u0 = leaf(0.8), leaf(U0[:, 0])
    loss = (
        dm.solve(DATA, cubic(c), u0, times=TIMES, solver=solver, device=device).u.cpu() * torch.tensor(WEIGHTS[:, :1])
    ).sum()
    assert_solved(torch.autograd.grad(loss, u0, create_graph=True)[0], exact, c, weights=U0[:, 1])
    jacobian = torch.autograd.functional.jacobian(lambda u0: heat(u0, solver=solver), START, vectorize=True)
    np.testing.assert_allclose(jacobian, DECAY, atol=1e-5)


def every_operation(self, t, u, graph):
    shares = graph.softmax(self.c * u[graph.src, :1])
    messages = graph.aggregate(graph.weight * u[graph.src].sin())
    return (
        graph.adjacency(u, shares)
        + (messages + graph.adjacency(u)) / (1 + graph.degree)
        - graph.pool(u)
        - graph.laplacian(u)
    )


@pytest.mark.parametrize("adjacency", [A, np.ones((12, 12)) - np.eye(12)], ids=["short rows", "hubs"])
@pytest.mark.parametrize("build", [lambda c: field(every_operation, {"c": c}), dm.Sprott], ids=["mine", "sprott"])
def test_a_field_on_a_graph_compiles_without_a_break(build, adjacency):
    torch.compiler.reset()
    c, t = nn.Parameter(torch.tensor(0.8)), torch.tensor(0.0)
    u = torch.rand(len(adjacency), 3, generator=torch.Generator().manual_seed(0), requires_grad=True)
    traced = torch.compile(build(c).on(ref.as_data(adjacency)), fullgraph=True, backend="aot_eager")(t, u)
    plain = build(c).on(ref.as_data(adjacency))(t, u)
    torch.testing.assert_close(traced, plain)
    torch.testing.assert_close(*(torch.autograd.grad(each.square().sum(), [c, u]) for each in (traced, plain)))


def test_a_compiled_model_may_call_solve():
    torch.compiler.reset()
    doubled = torch.compile(lambda u0: heat(2 * u0), backend="eager")
    np.testing.assert_allclose(doubled(START), 2 * DECAY @ U0[:, 0], atol=1e-5)


@pytest.fixture
def compile_with(monkeypatch):
    """Lets `compile=True` use another backend, which generates no code and so is quick."""
    compile_function = torch.compile
    monkeypatch.setattr(compiled, "_FAILURES", {})
    return lambda backend: monkeypatch.setattr(
        torch, "compile", lambda function, **settings: compile_function(function, fullgraph=True, backend=backend)
    )


@pytest.mark.filterwarnings("error:Solver")
@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=NO_CUDA)])
def test_a_compiled_solve_is_right(device):
    mine, solver = cubic(leaf(0.8)), dm.Solver("bosh3", compile=True)
    assert_solved(dm.solve(DATA, mine, U0, times=TIMES, solver=solver, device=device).u, exact_cubic, mine.c)


@pytest.mark.filterwarnings("error:Solver")
@pytest.mark.parametrize("settings", [{"adjoint": True}, {"method": "midpoint", "step_size": 0.02}], ids=str)
def test_a_step_is_traced_whole(settings, compile_with):
    compile_with("aot_eager")
    mine, counts = cubic(leaf(0.8)), []
    for compiles in (True, False):
        with dm.record() as stats:
            u = dm.solve(DATA, mine, U0, times=TIMES, solver=dm.Solver(compile=compiles, **settings)).u
        assert_solved(u, exact_cubic, mine.c)
        counts.append(stats.nfe)
    assert counts[0] == counts[1]


def test_without_a_compiler_the_solve_warns_and_runs(monkeypatch):
    from torch._inductor import config

    monkeypatch.setattr(compiled, "_FAILURES", {})
    mine = field(lambda self, t, u, graph: -0.123 * u)
    with config.patch({"cpp.cxx": ("no-such-compiler",)}), pytest.warns(UserWarning, match=r"no C\+\+ compiler"):
        u = dm.solve(DATA, mine, U0, times=[1], solver=dm.Solver("euler", step_size=0.02, compile=True)).u
    assert_solved(u, lambda _: [np.exp(-0.123) * U0])


@both_passes
@pytest.mark.parametrize("settings", [{}, {"method": "rk4", "step_size": 0.07}], ids=str)
def test_torchdiffeq_takes_the_steps_when_asked(settings, adjoint, monkeypatch, device):
    name, calls = "odeint_adjoint" if adjoint else "odeint", []
    stock = getattr(torchdiffeq, name)
    monkeypatch.setattr(torchdiffeq, name, lambda *given, **more: calls.append(1) or stock(*given, **more))
    root, solver = leaf(0.9), dm.Solver(backend="torchdiffeq", adjoint=adjoint, **settings)
    with dm.record() as stats:
        u = dm.solve(DATA, cubic(root**2), U0, times=TIMES, solver=solver, device=device).u
    assert_solved(u, lambda root: exact_cubic(root**2), root)
    assert calls and stats.error < 1e-4 and (stats.backward_nfe > 0) == adjoint


def test_torchdiffeq_is_cross_checked_and_so_is_its_adjoint():
    with pytest.raises(dm.CheckError, match="has an error"):
        heat(solver=dm.Solver("euler", step_size=0.5, backend="torchdiffeq"))
    solver = dm.Solver(backend="torchdiffeq", adjoint=True)
    with pytest.raises(dm.CheckError, match="odeint_adjoint would"):
        dm.solve(DATA, dm.Heat(leaf(20.0)), U0, times=[2], route="direct", solver=solver)


def test_odeint_event_stops_a_field_on_a_graph():
    """Two nodes differ by exp(−2ct), so by a half at t = log(2)/2c."""
    rate, pair = nn.Parameter(torch.tensor(0.8)), ref.as_data(1 - np.eye(2))
    bound, start = dm.Heat(rate).on(pair), torch.tensor([[1.0], [0.0]])
    when, _ = torchdiffeq.odeint_event(
        bound, start, torch.tensor(0.0), event_fn=lambda t, u: u[0] - u[1] - 0.5, atol=1e-7
    )
    assert when.item() == pytest.approx(np.log(2) / 1.6, rel=1e-4)
    assert torch.autograd.grad(when, rate)[0].item() == pytest.approx(-np.log(2) / 1.28, rel=1e-3)
