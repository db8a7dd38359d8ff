"""Fields written on the public contract: those that keep it work everywhere, and the others are refused."""

from contextlib import suppress

import networkx as nx
import numpy as np
import pytest
import torch

import dymag_ode as dm
from tests import references as ref

A = ref.random_adjacency(12, 0.2, 5, weighted=True)
L, DATA = ref.laplacian(A), ref.as_data(A)


def field(rhs, **more):
    return type("Mine", (dm.ODEFunc,), {"rhs": lambda self, t, u, graph: rhs(t, u, graph), **more})()


@dm.register("test_pendulums")
class Pendulums(dm.ODEFunc):
    def initial_state(self, u0, v0):
        return torch.stack([u0, v0])

    def rhs(self, t, state, graph):
        phase, rate = state
        pull = graph.aggregate(graph.weight * torch.sin(phase[graph.src] - phase[graph.dst]))
        return torch.stack([rate, pull - 0.5 * rate])

    def observe(self, state):
        return state[0]


def test_a_field_with_components_works_by_name(device):
    def rhs(t, y):
        return np.stack([y[1], (A[..., None] * np.sin(y[0] - y[0][:, None])).sum(1) - 0.5 * y[1]])

    exact = ref.integrated(rhs, np.stack([np.eye(12), np.zeros((12, 12))]), [1, 2])
    h = dm.node_features([DATA, DATA], "test_pendulums", times=2, device=device)
    ref.assert_promise(h[12:, 0], ref.features(A, exact[:, 0]))
    state = dm.solve(DATA, "test_pendulums", torch.eye(12), times=2, device=device).state
    np.testing.assert_allclose(state.cpu(), exact, atol=2e-4)


def test_a_linear_field_without_a_closed_form_is_spectral_and_checked():
    mine = field(lambda t, u, graph: -(1 + torch.sin(t)) * graph.laplacian(graph.laplacian(u)), linear=True)
    with dm.record() as stats:
        h = dm.node_features(DATA, mine)
    exact = ref.integrated(lambda t, u: -(1 + np.sin(t)) * L @ L @ u, np.eye(12))
    ref.assert_promise(h[:, 0], ref.features(A, exact))
    assert stats.route == "spectral"
    assert 0 < stats.error < 1e-5
    with pytest.raises(dm.CheckError):
        dm.node_features(DATA, mine, solver=dm.Solver(method="euler", step_size=0.1))


def test_a_steep_response_is_not_read_as_zeros():
    mine = field(lambda t, u, graph: -150 * graph.laplacian(u), linear=True)
    ref.assert_promise(dm.node_features(DATA, mine, times=[2])[:, 0], ref.features(A, ref.heat(A, times=[2], rate=150)))


def test_attributes_and_prepared_tensors_follow_each_graph():
    mine = field(
        lambda t, u, graph: graph.adjacency(u, graph.prepared["share"]) - graph.node["loss"] * u,
        prepare=lambda self, graph: {"share": graph.softmax(graph.edge["score"])},
    )
    graphs, expected = [], []
    for nodes in (9, 3, 14):
        adjacency, loss = ref.random_adjacency(nodes, 0.5, nodes), np.linspace(1, 2, nodes)[:, None]
        scores = np.random.default_rng(nodes).normal(size=adjacency.shape)
        graphs.append(
            ref.as_data(adjacency, loss=torch.tensor(loss), score=torch.tensor(scores[adjacency > 0])[:, None])
        )
        share = (np.exp(scores) * adjacency).T
        system = share / share.sum(1, keepdims=True).clip(1e-9) - np.diag(loss[:, 0])
        expected.append(ref.features(adjacency, ref.integrated(lambda t, u, s=system: s @ u, np.eye(nodes), [1, 2])))
    ref.assert_promise(dm.node_features(graphs, mine, times=2)[:, 0], np.concatenate(expected))


def test_no_stale_solve_is_served_after_a_change():
    rates = {"now": 1.0}
    closed = {"closed_form": lambda self, t, lam: (torch.exp(-rates["now"] * t * lam), 0), "linear": True}
    through_closure, held = (
        field(lambda t, u, graph: -rates["now"] * graph.laplacian(u), **closed),
        dm.Heat(torch.tensor(1.0)),
    )
    for rate in (1.0, 2.0):
        rates["now"] = rate
        held.diffusivity.data.fill_(rate)
        for mine in (through_closure, held):
            ref.assert_promise(dm.node_features(DATA, mine)[:, 0], ref.features(A, ref.heat(A, rate=rate)))


def diffusion(t, u, graph):
    return -graph.laplacian(u)


@pytest.mark.parametrize(
    ("mine", "message"),
    [
        (field(lambda t, u, g: -g.laplacian(u) - 1e-3 * u**3, linear=True), "rhs is not linear"),
        (field(lambda t, u, g: -g.laplacian(u.relu()), linear=True), "rhs is not linear"),
        (field(lambda t, u, g: 1 - g.laplacian(u), linear=True), "rhs is not linear"),
        (field(diffusion, linear=True, observe=lambda self, u: u**2), "observe is not linear"),
        (field(lambda t, u, g: g.adjacency(u), linear=True), "graph.adjacency"),
        (field(lambda t, u, g: u.mean(0) - u, linear=True), "mixes unconnected nodes"),
        (field(lambda t, u, g: u.mean(0) - u), "mixes unconnected nodes"),
        (field(lambda t, u, g: u.mean(1, keepdim=True) - u), "mixes_columns"),
        (field(lambda t, u, g: -g.laplacian(u) / g.num_nodes), "graph.num_nodes"),
        (field(lambda t, u, g: -torch.nn.functional.dropout(u)), "two different answers.*dropout"),
        (field(lambda t, u, g: u.mul_(-1)), "in place"),
        (field(lambda t, u, g: u[:, 0]), "must match"),
        (field(lambda t, u, g: 1j * u), "complex"),
        (field(lambda t, u, g: 1 / 0), "Mine.rhs failed with ZeroDivisionError"),
        (field(diffusion, initial_state=lambda self, u0, v0: (u0, v0)), "torch.stack"),
        (field(lambda t, u, g: -u, initial_state=lambda self, u0, v0: torch.stack([u0, v0])), "observe"),
        (field(diffusion, prepare=lambda self, graph: 3), "dict"),
        (
            field(diffusion, linear=True, closed_form=lambda self, t, lam: torch.exp(-t * lam)),
            "closed_form must return",
        ),
        (
            field(diffusion, linear=True, closed_form=lambda self, t, lam: (torch.exp(-2 * t * lam), 0)),
            "closed_form solves",
        ),
        (dm.ODEFunc(), "no rhs"),
    ],
)
def test_a_broken_claim_is_refused(mine, message):
    with pytest.raises(dm.DymagError, match=message):
        dm.node_features([DATA, DATA], mine, times=2)


def test_a_wrong_closed_form_is_caught_where_auto_would_rely_on_it():
    mine = field(diffusion, linear=True, closed_form=lambda self, t, lam: (torch.exp(-2 * t * lam), 0))
    with pytest.raises(dm.CheckError):
        dm.node_features(DATA, mine, times=[500])


def test_a_field_that_cuts_its_own_gradient_is_refused_only_when_one_is_needed():
    mine, u0 = field(lambda t, u, g: -u.detach()), torch.ones(12)
    assert dm.solve(DATA, mine, u0, times=1).u[0, 0, 0] == pytest.approx(np.exp(-1), abs=1e-4)
    with pytest.raises(dm.FieldError, match="detach"):
        dm.solve(DATA, mine, u0.requires_grad_())


@pytest.mark.parametrize(
    "statistic",
    [lambda g: g.degree.max(), lambda g: g.degree.mean(), lambda g: g.node["k"].min(), lambda g: g.weight.sum()],
)
def test_a_statistic_of_the_whole_batch_is_refused_even_after_a_batch_of_equal_graphs(statistic):
    mine = field(lambda t, u, g: -g.laplacian(u) / statistic(g))
    small = ref.as_data(np.ones((3, 3)) - np.eye(3), k=torch.full((3,), 2))
    large = ref.as_data(A, k=torch.full((12,), 5))
    with suppress(dm.FieldError):
        dm.node_features([small, small], mine, times=1)
    with pytest.raises(dm.FieldError, match="beside other graphs"):
        dm.node_features([small] * 100 + [large], mine, times=1)


def test_a_statistic_of_each_graph_is_allowed():
    mine = field(lambda t, u, g: -g.laplacian(u) / g.batch.bincount()[g.batch, None])
    graphs = [DATA, ref.as_data(np.zeros((0, 0))), *[ref.as_data(A[:5, :5])] * 70]
    ref.assert_promise(dm.node_features(graphs, mine)[:12, 0], ref.features(A, ref.heat(A, rate=1 / 12)))


@pytest.mark.parametrize("power", [-0.1, -0.2, -1 / 3, 0.3])
def test_rounding_in_float32_is_not_taken_for_a_statistic_of_the_batch(power):
    mine = field(lambda t, u, g: -g.laplacian(u) * g.batch.bincount()[g.batch, None] ** power)
    graphs = [nx.path_graph(size) for size in range(1, 40)]
    u = dm.solve(graphs, mine, torch.arange(780.0) % 3, times=1).u[0, -39:, 0]
    exact = ref.heat(nx.to_numpy_array(graphs[-1]), times=[1], rate=39**power)[0] @ (np.arange(741, 780) % 3)
    np.testing.assert_allclose(u, exact, atol=1e-3)


@pytest.mark.parametrize("linear", [False, True])
@pytest.mark.parametrize(
    ("rate", "integral"),
    [
        (lambda t: 2 * torch.exp(-(((t - 4.5) / 0.05) ** 2)), 0.1 * np.sqrt(np.pi) * (ref.TIMES > 4.5)),
        (lambda t: 2 if 4.2 < t < 4.7 else 0, 1.0 * (ref.TIMES > 4.5)),
    ],
)
def test_a_pulse_after_a_calm_is_not_stepped_over(rate, integral, linear):
    mine = field(lambda t, u, g: -rate(t) * g.laplacian(u), linear=linear)
    ref.assert_promise(dm.node_features(DATA, mine)[:, 0], ref.features(A, ref.heat(A, times=integral)))
    with pytest.raises(dm.CheckError, match="step_size"):
        dm.node_features(DATA, mine, solver=dm.Solver(rtol=1e-5))


def test_the_steps_of_a_field_that_reads_the_time_fit_a_low_step_limit():
    h = dm.node_features(DATA, field(lambda t, u, g: -0.02 * t * g.laplacian(u)), solver=dm.Solver(max_steps=80))
    ref.assert_promise(h[:, 0], ref.features(A, ref.heat(A, times=0.01 * ref.TIMES**2)))


def test_a_field_that_ignores_the_time_takes_long_steps():
    with dm.record() as stats:
        dm.node_features(DATA, field(lambda t, u, g: -0.01 * g.laplacian(u)))
    assert stats.nfe < 60


def test_a_fields_annotations_may_name_what_only_a_type_checker_imports(own_registries):
    @dm.register("annotated")
    class Annotated(dm.ODEFunc):
        def __init__(self, rate: Unimported = 2.0):  # noqa: F821
            super().__init__()
            self.rate = rate

        def rhs(self, t, state, graph):
            return -self.rate * state

    assert dm.solve(nx.path_graph(2), "annotated", [1.0, 1.0], times=1).u[0, 0] == pytest.approx(np.exp(-2), 1e-3)
    assert "rate" in repr(dm.list_dynamics())
