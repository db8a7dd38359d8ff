"""Every input form gives the same graph, and the conventions apply in order."""

import networkx as nx
import numpy as np
import pytest
import scipy.sparse as sp
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch_geometric.data import Batch, Data

import dymag_ode as dm
from dymag_ode.graph.convert import as_graph
from dymag_ode.graph.laplacian import spectral_bound
from dymag_ode.graph.options import GraphOptions
from tests import references as ref

pytestmark = pytest.mark.filterwarnings("ignore:Sparse")


def matrix(inputs, **options):
    """`[i, j]` is the weight of the arc i → j, as a field sees it."""
    graph = as_graph(inputs, GraphOptions(**options))
    return graph.adjacency(torch.eye(graph.num_nodes, dtype=torch.float64)).numpy(force=True).T


def arcs(pairs, weights=None, nodes=3):
    return Data(
        edge_index=torch.tensor(pairs).T, edge_weight=weights and torch.tensor(weights).double(), num_nodes=nodes
    )


def named(adjacency, name, column=False):
    src, dst = adjacency.nonzero()
    values = torch.from_numpy(adjacency[src, dst])
    index = torch.from_numpy(np.stack([src, dst]))
    return Data(edge_index=index, num_nodes=len(adjacency), **{name: values[:, None] if column else values})


FORMS = {
    "edge_weight": lambda a: named(a, "edge_weight"),
    "weight": lambda a: named(a, "weight"),
    "edge_attr": lambda a: named(a, "edge_attr", column=True),
    "adj_t": lambda a: Data(adj_t=torch.from_numpy(a.T.copy()).to_sparse_csr()),
    "networkx": lambda a: nx.from_numpy_array(a, create_using=nx.DiGraph),
    "csr_array": sp.csr_array,
    "coo_matrix": sp.coo_matrix,
    "torch_coo": lambda a: torch.from_numpy(a).to_sparse(),
    "batch": lambda a: Batch.from_data_list([named(a, "edge_weight")]),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_arcs(form):
    undirected = ref.random_adjacency(12, 0.3, 0, weighted=True)
    directed = np.triu(undirected) - 2 * np.tril(undirected, -4)
    np.testing.assert_allclose(matrix(FORMS[form](undirected)), undirected)
    np.testing.assert_allclose(matrix(FORMS[form](undirected), weight=None), undirected > 0)
    np.testing.assert_allclose(matrix(FORMS[form](directed), directed=True), directed)


def test_a_sparse_tensor_is_read_as_a_matrix_and_as_adj_t():
    sparse = pytest.importorskip("torch_sparse", reason="the extra `sparse` is tested by `make test-sparse`")
    adjacency = np.triu(ref.random_adjacency(9, 0.4, 1, weighted=True))
    tensor = sparse.SparseTensor.from_dense(torch.from_numpy(adjacency))
    np.testing.assert_allclose(matrix(tensor, directed=True), adjacency)
    np.testing.assert_allclose(matrix(Data(adj_t=tensor.t()), directed=True), adjacency)
    np.testing.assert_allclose(matrix(tensor.set_value(None)), (adjacency + adjacency.T) > 0)
    both = adjacency + adjacency.T
    batch = Batch.from_data_list([Data(adj_t=tensor.t(), num_nodes=9)] * 2)
    ref.assert_promise(dm.node_features(batch)[9:, 0], ref.features(both, ref.heat(both)))
    weights = tensor.storage.value().clone().requires_grad_()
    dm.node_features(tensor.set_value(weights, layout="coo")).sum().backward()
    assert weights.grad.abs().max() > 0


def test_many_inputs_are_joined_in_order():
    parts = [ref.random_adjacency(n, 0.5, n, weighted=n == 5) for n in (4, 0, 5, 1)]
    inputs = [ref.as_data(parts[0]), nx.Graph(), sp.csr_array(parts[2]), ref.as_data(parts[3])]
    np.testing.assert_allclose(matrix(inputs), sp.block_diag(parts).toarray())
    assert as_graph(inputs, GraphOptions()).batch.tolist() == [0] * 4 + [2] * 5 + [3]


@pytest.mark.parametrize(
    ("pairs", "weights", "options", "forth", "back"),
    [
        ([(0, 1), (0, 0), (0, 1)], None, {"self_loops": False}, 1, 1),
        ([(0, 1), (0, 1), (2, 2)], [1, 2, 5], {"self_loops": False}, 3, 3),
        ([(0, 1), (1, 0), (1, 2)], [2, 0, 0], {}, 2, 2),
        ([(0, 1), (1, 0)], [1, 1 + 2e-6], {}, 1, 1),
        ([(0, 1), (1, 0)], [1, 3], {"symmetrize": "sum"}, 4, 4),
        ([(0, 1), (1, 0)], [2, 2], {"symmetrize": "sum"}, 4, 4),
        ([(0, 1)], [2], {"symmetrize": "mean"}, 2, 2),
        ([(0, 1), (1, 0)], [1, 3], {"symmetrize": "mean"}, 2, 2),
        ([(0, 1), (1, 0)], [1, 3], {"symmetrize": "max"}, 3, 3),
        ([(0, 1)], [-2], {"directed": True}, -2, 0),
    ],
)
def test_conventions(pairs, weights, options, forth, back):
    expected = [[0, forth, 0], [back, 0, 0], [0, 0, 0]]
    np.testing.assert_allclose(matrix(arcs(pairs, weights), **options), expected, rtol=1e-5)


def test_an_integer_or_wide_edge_attr_is_no_weight():
    data = arcs([(0, 1)])
    for values in (torch.tensor([[3]]), torch.tensor([[3.0, 4.0]])):
        data.edge_attr = values
        assert matrix(data).max() == 1


@pytest.mark.parametrize(
    ("inputs", "options", "message"),
    [
        (arcs([(0, 1)], [float("nan")]), {"directed": True}, "nan.*finite"),
        (arcs([(0, 3)]), {}, r"\(0, 3\).*out of range"),
        ([arcs([(0, 1)]), arcs([(-1, 0)])], {}, r"\(-1, 0\) of item 1"),
        (arcs([(1, 2), (2, 1)], [1, 2]), {}, r"\(1, 2\).*symmetrize"),
        (nx.DiGraph([("a", "b", {"weight": 1}), ("b", "a", {"weight": 2})]), {}, r"\('a', 'b'\)"),
        (arcs([(0, 1)], [1]), {"weight": "edge_wieght"}, "Did you mean 'edge_weight'"),
        (sp.csr_array((2, 3)), {}, "square"),
        (np.eye(3), {}, "csr_array"),
        ("edges.csv", {}, "read_graphs"),
        ([arcs([(0, 1)]), 7], {}, "Item 1.*int"),
        (Data(edge_index=torch.zeros(3, 2), num_nodes=2), {}, r"\[2, arcs\]"),
        (Data(edge_index=torch.tensor([[0], [1]]), batch=torch.tensor([0, 1]), num_nodes=2), {}, "joins two graphs"),
        (Data(num_nodes=10**12), {}, "limit"),
    ],
)
def test_bad_input_is_named(inputs, options, message):
    with pytest.raises(dm.DymagError, match=message):
        matrix(inputs, **options)


@given(ref.adjacencies, st.sampled_from(ref.KINDS))
def test_laplacians_and_their_bounds(adjacency, kind):
    graph = as_graph(ref.as_data(adjacency), GraphOptions(laplacian=kind))
    exact = ref.laplacian(adjacency, kind)
    np.testing.assert_allclose(graph.laplacian(torch.eye(len(adjacency), dtype=torch.float64)), exact, atol=1e-13)
    assert np.linalg.eigvals(exact).real.max() <= spectral_bound(graph.operator, kind) * (1 + 1e-12)


def test_a_source_acts_on_its_destination():
    u = dm.solve(arcs([(0, 1)]), dm.Sprott(coupling="weights"), torch.eye(3), directed=True).u
    assert u[0, 1, 0] > 0.1
    assert u[0, 0, 1] == 0


def test_attributes_follow_their_nodes_and_arcs():
    data = arcs([(2, 1), (1, 1), (0, 1)])
    data.length, data.mass = torch.tensor([21.0, 11.0, 1.0]), torch.arange(3.0)
    graph = as_graph([data, data], GraphOptions()).select(np.array([1]))
    lengths = dict(
        zip(zip(graph.src.tolist(), graph.dst.tolist(), strict=True), graph.edge["length"].tolist(), strict=True)
    )
    assert lengths == {(1, 0): 1, (0, 1): 1, (2, 1): 21, (1, 2): 21, (1, 1): 11}
    assert graph.node["mass"].tolist() == [0, 1, 2]
