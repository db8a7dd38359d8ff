"""A solve is of the user's own equation: with its self-loops, its directions, its signs and its order of arcs."""

import warnings

import networkx as nx
import numpy as np
import pytest
import scipy.linalg
import scipy.sparse as sp
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch_geometric.data import Batch, Data

import dymag_ode as dm
from tests import references as ref

ZERO = torch.tensor(0.0)


class Gene(dm.ODEFunc):
    def rhs(self, t, state, graph):
        return -state + 3 * graph.adjacency(state**2 / (1 + state**2))


class Reads(dm.ODEFunc):
    """Its derivative is whatever `read(graph, state)` gives."""

    def __init__(self, read):
        super().__init__()
        self.read = read

    def rhs(self, t, state, graph):
        return self.read(graph, state)


def seen(inputs, read, nodes=3, **options):
    return Reads(read).on(inputs, **options)(ZERO, torch.eye(nodes, dtype=torch.float64))


def arcs(pairs, weights=None, nodes=3, **attributes):
    weights = weights and torch.tensor(weights).double()
    return Data(edge_index=torch.tensor(pairs).T, edge_weight=weights, num_nodes=nodes, **attributes)


def random_digraph(nodes, seed, signed=False):
    """`[i, j]` is the arc i → j. It has self-loops, unequal directions, and a node that nothing enters."""
    random = np.random.default_rng(seed)
    matrix = (random.random((nodes, nodes)) < 0.4) * random.uniform(-1 if signed else 0.2, 2, (nodes, nodes))
    matrix[:, 0] = 0
    return matrix


def digraph(matrix):
    return nx.from_numpy_array(matrix, create_using=nx.DiGraph)


@pytest.mark.parametrize("directed", [None, True, False])
@pytest.mark.parametrize("graph", [nx.Graph([(0, 0)]), nx.DiGraph([(0, 0)]), arcs([(0, 0)], nodes=1), sp.eye_array(1)])
def test_a_gene_that_activates_itself_stays_on(graph, directed):
    u = dm.solve(graph, Gene(), [2.0], times=[40.0], directed=directed).u
    assert u.item() == pytest.approx((3 + 5**0.5) / 2, rel=1e-3)
    assert dm.solve(graph, Gene(), [2.0], times=[40.0], directed=directed, self_loops=False).u.abs() < 1e-4


@pytest.mark.parametrize("symmetrize", [None, "sum", "mean", "max"])
def test_a_self_loop_is_one_arc_of_its_own_weight(symmetrize):
    graph = arcs([(0, 1), (1, 1)], [2, 5])
    assert seen(graph, lambda g, u: g.adjacency(u), directed=False, symmetrize=symmetrize)[1].tolist() == [2, 5, 0]
    assert seen(graph, lambda g, u: g.degree, directed=False, symmetrize=symmetrize).flatten().tolist() == [2, 7, 0]


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    "field",
    [dm.Heat(), dm.Wave(), dm.FisherKPP(), *(dm.Sprott(coupling=c) for c in ("structural", "weights", "random"))],
)
def test_laplacians_hops_and_sprott_ignore_self_loops(field, weighted, device):
    plain = ref.random_adjacency(9, 0.3, 3, weighted)
    looped = plain + np.diag([1, 0, 0, 1, 1, 0, 0, 0, 1])
    for features in (dm.node_features, dm.edge_features):
        got, want = (features(ref.as_data(each), field, times=2, device=device) for each in (looped, plain))
        torch.testing.assert_close(got, want)
    if isinstance(field, dm.Sprott):
        assert torch.equal(*(field.couplings(ref.as_data(each)).to_dense() for each in (looped, plain)))


FLOW = Reads(lambda graph, u: graph.adjacency(u) - u)


@pytest.mark.parametrize("form", [digraph, lambda matrix: ref.as_data(matrix, directed=True)])
def test_a_flow_follows_a_declared_direction(form):
    matrix = random_digraph(7, 0, signed=True)
    exact = scipy.linalg.expm(matrix.T - np.eye(7))
    np.testing.assert_allclose(dm.solve(form(matrix), FLOW, torch.eye(7), times=1).u[0], exact, atol=1e-3)
    np.testing.assert_allclose(seen(form(matrix), lambda g, u: g.adjacency(u), 7), matrix.T)


def test_each_graph_of_a_batch_keeps_its_own_kind():
    both = [arcs([(0, 1)], [2], nodes=2, directed=True), arcs([(0, 1)], [3], nodes=2, directed=False)]
    expected = [[0, 0, 0, 0], [2, 0, 0, 0], [0, 0, 0, 3], [0, 0, 3, 0]]
    for inputs in (both, Batch.from_data_list(both), [both[0], nx.Graph([(0, 1, {"weight": 3})])]):
        assert seen(inputs, lambda g, u: g.adjacency(u), 4).tolist() == expected


def test_features_and_directed_false_mirror_a_declared_direction():
    path = nx.path_graph(4, nx.DiGraph)
    torch.testing.assert_close(dm.node_features(path, "sprott"), dm.node_features(nx.path_graph(4), "sprott"))
    assert (
        seen(path, lambda g, u: g.adjacency(u), 4, directed=False).tolist()
        == nx.to_numpy_array(nx.path_graph(4)).tolist()
    )


@pytest.mark.parametrize(
    "read",
    [
        lambda g, u: g.adjacency(u),
        lambda g, u: g.degree * u,
        lambda g, u: g.aggregate(u[g.src]),
        lambda g, u: g.weight.sum() * u,
        lambda g, u: g.adjacency(u, torch.ones(4, 1).to(u)),
    ],
)
@pytest.mark.parametrize("graph", [arcs([(0, 1), (1, 0), (1, 2)]), sp.csr_array([[0, 1, 0], [1, 0, 1], [0, 0, 0]])])
def test_undeclared_one_way_arcs_are_refused_by_a_field_that_reads_arcs(graph, read):
    with pytest.raises(dm.InputError, match=r"\(1, 2\).*directed=True.*directed=False"):
        dm.solve(graph, Reads(read), torch.ones(3))
    with pytest.raises(dm.InputError, match="directed"):
        seen(graph, read)
    assert seen(graph, read, directed=False).any()
    torch.testing.assert_close(*(dm.solve(each, "heat", torch.eye(3)).u for each in (graph, nx.path_graph(3))))


@pytest.mark.parametrize("kind", ref.KINDS)
@pytest.mark.parametrize("seed", range(3))
def test_a_directed_graph_has_laplacians(kind, seed, device):
    matrix = random_digraph(8, seed)
    into = (matrix - np.diag(np.diag(matrix))).T
    if kind == "sym":
        into = (into + into.T) / np.where((into > 0) & (into.T > 0), 2, 1)
    exact = ref.heat(into, kind, [0.5, 2])
    with dm.record() as stats:
        u = dm.solve(digraph(matrix), "heat", torch.eye(8), times=[0.5, 2], laplacian=kind, device=device).u
    np.testing.assert_allclose(u.cpu(), exact, atol=1e-4)
    assert stats.route == ("spectral" if kind == "sym" else "direct")
    h = dm.node_features(digraph(matrix), times=[0.5, 2], laplacian=kind, directed=True, device=device)
    ref.assert_promise(h[:, 0], ref.features(into, exact))


@pytest.mark.parametrize(("symmetrize", "weight"), [(None, 2), ("sum", 4), ("max", 3)])
def test_symmetrize_says_how_sym_mirrors_a_directed_graph(symmetrize, weight):
    graph = arcs([(0, 1), (1, 0), (1, 2)], [1, 3, 5], directed=True)
    exact = ref.laplacian(np.array([[0, weight, 0], [weight, 0, 5], [0, 5, 0]]))
    np.testing.assert_allclose(seen(graph, lambda g, u: g.laplacian(u), symmetrize=symmetrize), exact)


def test_negative_weights_suit_arcs_and_the_combinatorial_laplacian_on_the_direct_route():
    signed = np.array([[0, -0.4, 0], [-0.4, 0, 1], [0, 1, 0]])
    graph = sp.csr_array(signed)
    np.testing.assert_allclose(seen(graph, lambda g, u: g.adjacency(u)), signed)
    u = dm.solve(graph, "heat", torch.eye(3), times=2, laplacian="combinatorial").u
    np.testing.assert_allclose(u, ref.heat(signed, "combinatorial", [1, 2]), atol=1e-4)
    for kind in ("sym", "rw"):
        with pytest.raises(dm.InputError, match=r"\(0, 1\) is -0.4.*combinatorial"):
            dm.node_features(graph, laplacian=kind)
    with pytest.raises(dm.SettingError, match="negative"):
        dm.node_features(graph, laplacian="combinatorial", route="spectral")


@given(st.integers(0, 10**6), st.booleans())
def test_a_tensor_that_a_field_holds_lines_up_with_edge_index(seed, through_adjacency):
    random = np.random.default_rng(seed)
    index = random.permutation(np.argwhere(random_digraph(6, seed) + np.eye(6))).T
    gains = torch.from_numpy(random.normal(size=(index.shape[1], 1)))
    exact = np.zeros((6, 6))
    exact[index[1], index[0]] = gains[:, 0]
    field = Reads(lambda g, u: g.adjacency(u, gains) if through_adjacency else g.aggregate(gains * u[g.src]))
    with warnings.catch_warnings(action="error"):
        u = dm.solve(arcs(index.T.tolist(), nodes=6, directed=True), field, torch.eye(6), times=[0.5]).u
    np.testing.assert_allclose(u[0], scipy.linalg.expm(0.5 * exact), atol=1e-3)


def test_mirrored_arcs_follow_the_given_ones_with_their_weights_and_attributes():
    graph = arcs([(2, 1), (1, 1), (0, 1)], [5, 6, 7], length=torch.tensor([21.0, 11, 1]))
    rows = seen(graph, lambda g, u: torch.stack([g.src, g.dst, g.weight[:, 0], g.edge["length"]], 1), directed=False)
    assert rows.tolist() == [[2, 1, 5, 21], [1, 1, 6, 11], [0, 1, 7, 1], [1, 2, 5, 21], [1, 0, 7, 1]]


@pytest.mark.parametrize(
    ("graph", "options"),
    [
        (arcs([(0, 1), (0, 1), (1, 2)]), {}),
        (arcs([(0, 1), (1, 2)], [0, 1]), {}),
        (arcs([(0, 0), (1, 2)]), {"self_loops": False}),
    ],
)
def test_a_field_that_reads_the_ends_of_arcs_is_told_when_some_were_lost(graph, options):
    with pytest.warns(UserWarning, match=r"graph\.edge\[name\]"):
        dm.solve(graph, Reads(lambda g, u: g.aggregate(u[g.src])), torch.ones(3), times=1, directed=True, **options)
    with warnings.catch_warnings(action="error"):
        dm.solve(graph, FLOW, torch.ones(3), times=1, directed=True, **options)


def test_random_couplings_do_not_depend_on_the_order_of_the_arcs():
    pairs, field = [(0, 1), (1, 0), (1, 2), (2, 1)], dm.Sprott(coupling="random")
    first, second = (field.couplings(arcs(each)).to_dense() for each in (pairs, pairs[::-1]))
    assert torch.equal(first, second)
    assert first[first != 0].tolist() == pytest.approx([0.3919393, -0.9685037, 0.0247655, 1.9698409])


@pytest.mark.parametrize(("reduce", "function"), [("mean", np.mean), ("sum", np.sum), ("max", np.max)])
def test_pool_couples_the_nodes_of_each_graph_and_no_others(reduce, function, device):
    adjacencies = [ref.random_adjacency(size, 0.15, size) for size in (7, 4, 9)]  # each has several components
    field = Reads(lambda g, u: 0.1 * g.pool(u, reduce) - g.laplacian(u))

    def exact(adjacency, start):
        return ref.integrated(lambda t, u: 0.1 * function(u, 0) - ref.laplacian(adjacency) @ u, start, [1, 2])

    starts = [np.random.default_rng(0).normal(size=(len(each), 2)) for each in adjacencies]
    graphs = [ref.as_data(each) for each in adjacencies]
    u = dm.solve(graphs, field, np.concatenate(starts), times=2, device=device).u
    np.testing.assert_allclose(
        u.cpu(), np.concatenate(list(map(exact, adjacencies, starts, strict=True)), 1), atol=2e-3
    )
    h = dm.node_features(graphs, field, times=2, device=device)[:, 0]
    ref.assert_promise(h, np.concatenate([ref.features(each, exact(each, np.eye(len(each)))) for each in adjacencies]))
