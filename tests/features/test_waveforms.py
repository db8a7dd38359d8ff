import networkx as nx
import numpy as np
import pytest
import scipy.linalg
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch_geometric.data import Batch, Data

import dymag_ode as dm
from dymag_ode.features import accuracy, dirac_convolution, engine
from tests.references import KARATE, KINDS, adjacencies, as_data, heat, integrated, laplacian, random_adjacency, wave

TIMES = np.array([0.5, 1.0, 2.5])
PIECES = [random_adjacency(nodes, 0.3, seed=nodes, weighted=True) for nodes in (7, 1, 12, 3, 12)]


def signal(nodes, columns):
    return torch.from_numpy(np.random.default_rng(columns).normal(size=(nodes, columns)))


def assert_convolves(z, responses, x, tolerance=1e-4):
    """`responses` are `[T, node, source]`."""
    np.testing.assert_allclose(z.numpy(force=True), np.einsum("tji,ic->jtc", responses, x.numpy()), atol=tolerance)


def fisher(adjacency):
    matrix = laplacian(adjacency)
    return integrated(lambda _, u: u * (1 - u) - matrix @ u, np.eye(len(adjacency)), TIMES)


@pytest.fixture
def small_blocks(monkeypatch):
    """Graphs of up to 16 nodes are checked whole, and the karate club takes several blocks."""
    monkeypatch.setattr(engine, "BLOCK_ENTRIES", 1)
    for module in (accuracy, dirac_convolution):
        monkeypatch.setattr(module, "CHECKED_ENTRIES", 64)


class Drift(dm.ODEFunc):
    """Linear, without a closed form, and what it shows does not start as the Dirac."""

    linear = True

    def rhs(self, t, state, graph):
        return -graph.laplacian(state) - 0.3 * state

    def observe(self, state):
        return 2 * state


@given(adjacencies, st.sampled_from(KINDS), st.sampled_from([1, 5, 32, 45]))
def test_a_linear_field_convolves_with_its_responses(adjacency, kind, columns):
    x = signal(len(adjacency), columns)
    for name, responses in (("wave", wave), ("heat", heat)):
        z = dm.waveforms(as_data(adjacency), name, x, TIMES, laplacian=kind)
        assert_convolves(z, responses(adjacency, kind, TIMES), x)


def test_the_defaults_are_six_snapshots_of_the_wave_from_x(device):
    x = signal(34, 40)
    z = dm.waveforms(as_data(KARATE, x=x).to(device))
    assert (z.dtype, z.device.type, z.is_contiguous()) == (torch.float32, device, True)
    assert_convolves(z, wave(KARATE, times=range(1, 7)), x)


@pytest.mark.parametrize("route", ["spectral", "chebyshev", "direct"])
def test_every_route_agrees_and_is_checked(route):
    x = signal(34, 20)
    with dm.record() as stats:
        z = dm.waveforms(as_data(KARATE), "heat", x, TIMES, route=route)
    assert_convolves(z, heat(KARATE, times=TIMES), x)
    assert stats.route == route
    assert 0 < stats.error < 1e-3


@pytest.mark.parametrize("field", ["wave", Drift(), "fisher_kpp"], ids=str)
def test_a_coarse_solver_fails_the_check(field):
    with pytest.raises(dm.CheckError):
        dm.waveforms(as_data(KARATE), field, signal(34, 4), solver=dm.Solver("euler", step_size=0.5))


@pytest.mark.parametrize("blocks", ["one block", "many blocks"])
@pytest.mark.parametrize("pieces", [[KARATE], PIECES, [*PIECES, KARATE]], ids=["one", "batch", "mixed"])
def test_a_non_linear_field_convolves_with_unit_diracs(pieces, blocks, device, request):
    if blocks == "many blocks":
        request.getfixturevalue("small_blocks")
    whole = scipy.linalg.block_diag(*pieces)
    x = signal(len(whole), 3)
    z = dm.waveforms([as_data(each) for each in pieces], "fisher_kpp", x, TIMES, device=device)
    assert_convolves(z, fisher(whole), x, 2e-3)


def test_where_zero_does_not_rest_a_response_covers_its_own_graph_and_no_other():
    apart = scipy.linalg.block_diag(PIECES[0], PIECES[3])

    def turning(adjacency):
        def rhs(_, u):
            return 0.4 + (adjacency[..., None] * np.sin(u[None] - u[:, None])).sum(1)

        return integrated(rhs, np.eye(len(adjacency)), TIMES)

    x = signal(22, 2)
    z = dm.waveforms([as_data(apart), as_data(PIECES[2])], dm.Kuramoto(frequency=0.4), x, TIMES)
    assert_convolves(z[:10], turning(apart), x[:10], 2e-3)
    assert_convolves(z[10:], turning(PIECES[2]), x[10:], 2e-3)


def test_a_chaotic_graphs_waveforms_do_not_depend_on_its_batch():
    graphs = [as_data(each, x=signal(len(each), 2)) for each in (*PIECES, KARATE)]
    alone = torch.cat([dm.waveforms(each, "sprott", times=10) for each in graphs])
    torch.testing.assert_close(dm.waveforms(graphs, "sprott", times=10), alone, atol=5e-3, rtol=0)


@pytest.mark.parametrize("times", [[0, 0.5], np.array([0, 0.5]), torch.tensor([0, 0.5]), [0]], ids=repr)
@pytest.mark.parametrize(("field", "factor"), [("wave", 1), ("sprott", 1), (Drift(), 2)], ids=str)
def test_time_zero_is_the_start(times, field, factor):
    x = signal(34, 5).float()
    z = dm.waveforms(as_data(KARATE), field, x, times)
    torch.testing.assert_close(z[:, 0], factor * x)
    if len(times) > 1:
        torch.testing.assert_close(z[:, 1:], dm.waveforms(as_data(KARATE), field, x, [0.5]), atol=1e-4, rtol=0)


def test_fields_are_concatenated_along_the_columns_and_may_be_complex():
    x = signal(34, 5)
    z = dm.waveforms(as_data(KARATE), ["heat", "schrodinger"], x, TIMES)
    assert_convolves(z[..., :5], heat(KARATE, times=TIMES), x)
    assert_convolves(z[..., 5:], heat(KARATE, times=TIMES, rate=1j), x)


def test_a_directed_graph_is_mirrored_unless_asked():
    cycle, x = nx.cycle_graph(5, nx.DiGraph), signal(5, 4)
    arcs = nx.to_numpy_array(cycle)
    assert_convolves(dm.waveforms(cycle, "heat", x, TIMES), heat(arcs + arcs.T, times=TIMES), x)
    followed = dm.waveforms(cycle, "heat", x, TIMES, directed=True, laplacian="combinatorial")
    assert_convolves(followed, heat(arcs.T, "combinatorial", TIMES), x)


@pytest.mark.parametrize("field", ["wave", "sprott"])
def test_graphs_without_nodes_or_edges_are_taken(field):
    empty, lone = Data(x=torch.ones(0, 4)), Data(x=torch.ones(2, 4))
    assert dm.waveforms(empty, field).shape == (0, 6, 4)
    torch.testing.assert_close(
        dm.waveforms(Batch.from_data_list([empty, lone, empty]), field), dm.waveforms(lone, field)
    )


def dense_waveforms(adjacency, kind, rate, x, times, growth):
    """Heat or Fisher–KPP from every Dirac, by small Runge–Kutta steps that torch differentiates."""
    degree = adjacency.sum(1)
    left, right = {"sym": (0.5, 0.5), "rw": (1, 0)}[kind]
    matrix = degree[:, None] ** -left * (degree.diag() - adjacency) * degree**-right

    def rhs(u):
        return growth * u * (1 - u) - rate * matrix @ u

    u, snapshots = torch.eye(len(x), dtype=torch.float64), []
    for step in times.diff(prepend=times.new_zeros(1)) / 30:
        for _ in range(30):
            a = rhs(u)
            b = rhs(u + step / 2 * a)
            c = rhs(u + step / 2 * b)
            u = u + step / 6 * (a + 2 * b + 2 * c + rhs(u + step * c))
        snapshots.append(u @ x)
    return torch.stack(snapshots, 1)


@pytest.mark.parametrize("wanted", ["x", "x rate times", "x rate times weights"])
@pytest.mark.parametrize(("growth", "kind", "graphs"), [(0, "sym", 1), (0, "rw", 2), (1, "sym", 1), (1, "sym", 2)])
def test_gradients_match_a_dense_solve(wanted, growth, kind, graphs, request):
    if graphs == 1:
        request.getfixturevalue("small_blocks")
    edges = torch.from_numpy(np.stack(np.triu(scipy.linalg.block_diag(*[KARATE] * graphs)).nonzero()))
    nodes, random = 34 * graphs, torch.Generator().manual_seed(0)
    weights = 0.5 + torch.rand(edges.shape[1], generator=random, dtype=torch.float64)
    given = {
        "x": signal(nodes, 37),
        "rate": torch.tensor(0.8).double(),
        "times": torch.tensor(TIMES),
        "weights": weights,
    }
    inputs = [given[name].requires_grad_() for name in wanted.split()]
    x, rate, times, _ = given.values()
    graph = Data(edge_index=edges, edge_weight=weights, num_nodes=nodes, batch=torch.arange(nodes) // 34)
    z = dm.waveforms(graph, dm.FisherKPP(rate) if growth else dm.Heat(rate), x, times, laplacian=kind)
    upper = torch.zeros(nodes, nodes, dtype=torch.float64).index_put(tuple(edges), weights)
    exact = dense_waveforms(upper + upper.T, kind, rate, x, times, growth)
    direction = torch.randn(z.shape, generator=random)
    for got, want in zip(*(torch.autograd.grad((each * direction).sum(), inputs) for each in (z, exact)), strict=True):
        torch.testing.assert_close(got, want, atol=1e-3 * want.abs().max(), rtol=0)


def test_a_linear_field_has_second_derivatives_in_its_signal_and_rate():
    def convolved(x, rate):
        return dm.waveforms(as_data(PIECES[0]), dm.Heat(rate), x * rate, [0.7], route="chebyshev", dtype=torch.float64)

    inputs = signal(7, 4).requires_grad_(), torch.tensor(0.8, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradgradcheck(convolved, inputs, fast_mode=True)
    once, again = (torch.autograd.grad(convolved(*inputs).sum(), inputs, create_graph=keep) for keep in (False, True))
    torch.testing.assert_close(once, again)


def test_the_backward_pass_of_a_non_linear_field_keeps_no_responses(small_blocks):
    x, kept = signal(200, 1).requires_grad_(), {}

    def keep(tensor):
        kept[tensor.data_ptr()] = tensor.numel()
        return tensor

    with torch.autograd.graph.saved_tensors_hooks(keep, lambda tensor: tensor):
        dm.waveforms(nx.path_graph(200), "fisher_kpp", x, [0.5])
    assert 0 < sum(kept.values()) < 200 * 200 / 2


@pytest.mark.parametrize(
    ("keywords", "error", "words"),
    [
        ({"signal": "y"}, dm.InputError, "no attribute 'y'"),
        ({"signal": torch.ones(3, 2)}, dm.InputError, "one row for each node"),
        ({"signal": torch.full((34, 4), torch.nan)}, dm.InputError, "must be finite"),
        ({"signal": torch.full((34, 4), 1e300, dtype=torch.float64)}, dm.SolverError, "not finite in torch.float32"),
        ({"times": [0, 0]}, dm.SettingError, "increasing"),
        ({"times": [-1, 1]}, dm.SettingError, "positive"),
        ({"dynamics": "grand"}, dm.FieldError, "mixes columns"),
        ({"dynamics": "sprott", "route": "spectral"}, dm.SettingError, "linear field"),
    ],
)
def test_bad_input_is_refused_with_its_cause(keywords, error, words):
    with pytest.raises(error, match=words):
        dm.waveforms(as_data(KARATE, x=signal(34, 4)), **keywords)
