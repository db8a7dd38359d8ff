"""Curvature and persistence images, and their cache."""

import sys
from itertools import product

import networkx as nx
import numpy as np
import pytest
from scipy.optimize import linprog
from scipy.stats import norm

import dymag_ode as dm
from dymag_ode.datasets.targets import cache, curvature
from dymag_ode.datasets.targets.catalogue import TARGETS
from dymag_ode.graph.options import GraphOptions

STRUCTURAL = ("curvature", "edge_curvature", "persistence_degree", "persistence_clustering")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "user_cache_path", lambda name: tmp_path)
    return tmp_path / "targets"


def values(name, graphs, **options):
    return TARGETS[name].values(graphs, GraphOptions(**options))


def curvature_by_linear_program(graph, i, j):
    """Kantorovich's dual: the largest difference in mean of a function that changes by at most one along an edge."""
    excess = np.zeros(len(graph))
    for node, sign in ((i, 1), (j, -1)):
        excess[node] += sign / 2
        excess[list(graph[node])] += sign / 2 / graph.degree[node]
    slopes = nx.incidence_matrix(graph, oriented=True).toarray().T
    return 1 + linprog(-excess, np.vstack([slopes, -slopes]), np.ones(2 * len(slopes)), bounds=(0, None)).fun


@pytest.mark.parametrize(
    ("graph", "expected"),
    [
        (nx.path_graph(2), 1),
        (nx.complete_graph(6), 6 / 10),  # n / 2(n − 1)
        (nx.cycle_graph(4), 1 / 2),
        (nx.cycle_graph(5), 1 / 4),
        (nx.cycle_graph(9), 0),
        (nx.hypercube_graph(4), 1 / 4),
        (nx.star_graph(400), 1 / 400),  # in a tree, 1/dᵢ + 1/dⱼ − 1
        (nx.heawood_graph(), -1 / 3),  # no short cycle, so as in a tree
    ],
)
def test_curvature_has_its_known_values(graph, expected):
    for name in ("edge_curvature", "curvature"):
        np.testing.assert_allclose(values(name, graph), expected, atol=1e-12)


@pytest.mark.parametrize("seed", range(3))
def test_curvature_matches_the_dual_linear_program(seed):
    graph = nx.gnm_random_graph(16, 20 + 10 * seed, seed=seed)
    graph.add_node(16)
    expected = {edge: curvature_by_linear_program(graph, *edge) for edge in sorted(graph.edges)}
    np.testing.assert_allclose(values("edge_curvature", graph)[:, 0], list(expected.values()), atol=1e-9)
    means = [np.mean([value for edge, value in expected.items() if node in edge] or np.nan) for node in graph]
    np.testing.assert_allclose(values("curvature", graph)[:, 0], means, atol=1e-9)
    assert np.isnan(means[-1])


@pytest.mark.parametrize("options", [{}, {"weight": None}])
def test_edge_rows_are_those_of_the_edge_features(options):
    graph = nx.empty_graph(7)
    graph.add_edges_from([(5, 4), (3, 1), (1, 0), (2, 1), (4, 3), (4, 4)], weight=2.5)
    graph.add_edge(6, 5, weight=0)
    tree = nx.Graph([(i, j) for i, j, weight in graph.edges(data="weight") if i != j and (weight or options)])
    edges = sorted(tuple(sorted(edge)) for edge in tree.edges)
    found = values("edge_curvature", [graph, graph], **options)[:, 0]
    np.testing.assert_allclose(found, [1 / tree.degree[i] + 1 / tree.degree[j] - 1 for i, j in edges] * 2, atol=1e-12)
    assert len(found) == len(dm.edge_features([graph, graph], "heat", times=1, **options))


def diagram_by_reduction(graph, height):
    """Extended persistence from its definition: go up, cone off on the way down, and reduce the boundary matrix."""
    cells = [frozenset([node]) for node in graph] + [frozenset(edge) for edge in graph.edges]
    up = {cell: max(map(height.get, cell)) for cell in cells}
    down = {cell | {"apex"}: min(map(height.get, cell)) for cell in cells}
    order = [frozenset(["apex"]), *sorted(up, key=lambda cell: (up[cell], len(cell)))]
    order += sorted(down, key=lambda cell: (-down[cell], len(cell)))
    place, level, reduced, pairs = {cell: i for i, cell in enumerate(order)}, up | down, {}, []
    for cell in order:
        column = {place[cell - {vertex}] for vertex in cell if len(cell) > 1}
        while column and max(column) in reduced:
            column ^= reduced[max(column)]
        if column:
            reduced[max(column)] = column
            pairs.append((level[order[max(column)]], level[cell]))
    return pairs


def image_of(pairs):
    image = np.zeros((5, 5))
    for (birth, death), i, j in product([pair for pair in pairs if pair[0] != pair[1]], range(5), range(5)):
        life = abs(death - birth)
        across, along = np.diff(norm.cdf([[i / 5, (i + 1) / 5], [j / 5, (j + 1) / 5]], [[birth], [life]], 0.2))[:, 0]
        image[i, j] += life * across * along
    return image.ravel()


def test_a_triangle_with_a_tail_has_the_diagram_worked_out_on_paper():
    # Heights 2/3, 2/3, 1, 1/3. The far side of the triangle is a branch, then come the component and the loop.
    expected = image_of([(2 / 3, 1), (1 / 3, 1), (1, 2 / 3)])
    np.testing.assert_allclose(values("persistence_degree", nx.lollipop_graph(3, 1)), [expected] * 4, atol=1e-12)


@pytest.mark.parametrize(("filtration", "seed"), list(product(["degree", "clustering"], range(2))))
def test_images_match_a_matrix_reduction(filtration, seed):
    graph = nx.powerlaw_cluster_graph(12, 2, 0.5, seed=seed)
    nx.add_path(graph, range(11, 19))  # so that five hops do not reach everything
    graph.add_edges_from([(16, 18), (19, 20)])
    graph.add_node(21)
    whole = dict(graph.degree) if filtration == "degree" else nx.clustering(graph)
    expected = []
    for node in graph:
        near = nx.ego_graph(graph, node, 5)
        top = max(1, *(whole[each] for each in near))
        expected.append(image_of(diagram_by_reduction(near, {each: whole[each] / top for each in near})))
    assert len(np.unique(np.round(expected, 9), axis=0)) > 3
    np.testing.assert_allclose(values(f"persistence_{filtration}", graph), expected, atol=1e-10)


@pytest.mark.parametrize("name", STRUCTURAL)
def test_many_graphs_give_the_rows_of_each_in_turn(name):
    graphs = [nx.lollipop_graph(4, 7), nx.empty_graph(0), nx.empty_graph(2), nx.karate_club_graph()]
    together = values(name, graphs)
    np.testing.assert_allclose(together, np.concatenate([values(name, graph) for graph in graphs]), atol=1e-12)
    assert together.shape == ({"node": 47, "edge": 91}[TARGETS[name].level], len(TARGETS[name].names))


def test_the_cache_serves_the_same_edges_and_no_others(monkeypatch):
    first = values("edge_curvature", nx.path_graph(4))
    assert not np.allclose(values("edge_curvature", nx.star_graph(3)), first)
    monkeypatch.setattr(curvature, "_curvatures", lambda graph: pytest.fail("computed again"))
    np.testing.assert_array_equal(values("edge_curvature", nx.to_scipy_sparse_array(nx.path_graph(4))), first)


def test_the_cache_keeps_settings_apart():
    graph = nx.karate_club_graph()
    assert not np.allclose(values("persistence_degree", graph), values("persistence_clustering", graph))


@pytest.mark.parametrize(
    "damage",
    [
        lambda data, payload: b"",
        lambda data, payload: data[: len(data) // 2],
        lambda data, payload: b"not an archive",
        lambda data, payload: data.replace(payload, payload[::-1]),
    ],
)
def test_a_damaged_entry_is_computed_again(folder, damage):
    first = values("edge_curvature", nx.karate_club_graph())
    (entry,) = folder.glob("*.npy")
    entry.write_bytes(damaged := damage(entry.read_bytes(), first.tobytes()))
    np.testing.assert_array_equal(values("edge_curvature", nx.karate_club_graph()), first)
    assert entry.read_bytes() != damaged


def test_a_cache_that_cannot_be_written_is_no_error(folder):
    folder.write_text("a file in the folder's place")
    np.testing.assert_allclose(values("curvature", nx.cycle_graph(4)), 0.5)


@pytest.mark.parametrize(("name", "module"), [("curvature", "ot"), ("persistence_degree", "gudhi")])
def test_a_missing_extra_is_named(name, module, monkeypatch):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(dm.DymagError, match=r"\[experiments\]"):
        values(name, nx.path_graph(3))
