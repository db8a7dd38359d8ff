"""Chaos never parts equivalent nodes, and never hides among other graphs."""

import re
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import torch
from hypothesis import given
from hypothesis import strategies as st

import dymag_ode as dm
from tests import references as ref
from tests.helpers import command

TIMES = [0.5, 1, 2, 4]
WILD = 5 * nx.to_numpy_array(nx.cycle_graph(3))
CALM = [nx.to_numpy_array(nx.path_graph(size)) for size in range(2, 7)]


@dm.register("knife_edge")
class KnifeEdge(dm.ODEFunc):
    """u = w² for ever, but at a node of high degree any error grows fast, as under chaos. It takes few steps."""

    def initial_state(self, u0, v0):
        return torch.stack([u0**2, u0])

    def rhs(self, t, state, graph):
        u, w = state
        return torch.stack([(graph.degree - 2) * torch.tanh(u - w**2) - 2 * w**2, -w])

    def observe(self, state):
        return state[0]


def twins(seed):
    """Every node has a twin with the same neighbours, under a random numbering."""
    graph = nx.lexicographic_product(nx.gnp_random_graph(6, 0.6, seed=seed), nx.complete_graph(2))
    order = np.random.default_rng(seed).permutation(12)
    return nx.to_numpy_array(graph)[order][:, order]


def equitable_partition(couplings, source):
    """The fewest classes, one of them the source alone, whose nodes get the same couplings from each class."""
    classes = (np.arange(len(couplings)) == source).astype(int)
    while True:
        signatures = [
            (own, *sorted(zip(classes, row, strict=True))) for own, row in zip(classes, couplings, strict=True)
        ]
        refined = np.array([signatures.index(each) for each in signatures])
        if len(set(refined)) == len(set(classes)):
            return np.unique(refined, return_inverse=True)[1]
        classes = refined


def test_sprott_in_float64_is_the_system_on_the_sources_equitable_partition(device):
    adjacency, times, source = twins(3), np.arange(1.0, 21), 4
    couplings = dm.Sprott().couplings(ref.as_data(adjacency)).to_dense().numpy()
    members = np.eye(12)[equitable_partition(couplings, source)][:, :7]
    assert members.sum() == 12
    reduced = (couplings @ members)[members.argmax(0)]
    u = members @ ref.integrated(lambda t, u: np.tanh(reduced @ u) - 0.25 * u, members[source, :, None], times)
    h = dm.node_features(ref.as_data(adjacency), "sprott", times=20, dtype=torch.float64, device=device)
    ref.assert_promise(h[[source], 0], ref.moments(u, ref.distances(adjacency)[[source]]))


@given(st.integers(0, 10**6), st.sampled_from([1, 5, 16, 37]), st.sampled_from(ref.KINDS))
def test_float64_sums_do_not_depend_on_the_numbering(device, seed, columns, kind):
    random = np.random.default_rng(seed)
    adjacency, order = ref.random_adjacency(25, 0.6, seed, weighted=True), random.permutation(25)
    u = torch.from_numpy(random.normal(size=(25, columns)) * 10.0 ** random.integers(-30, 3, (25, columns))).to(device)

    class Sums(dm.ODEFunc):
        def rhs(self, t, u, graph):
            attention = graph.softmax(graph.weight)
            sums = graph.adjacency(u), graph.laplacian(u), graph.aggregate(attention * u[graph.src]), graph.pool(u)
            return torch.stack([*sums, graph.degree.expand_as(u)])

    plain = Sums().on(ref.as_data(adjacency), kind)(0, u)
    assert torch.equal(plain[:, order], Sums().on(ref.as_data(adjacency[order][:, order]), kind)(0, u[order]))
    np.testing.assert_allclose(plain[0].cpu(), adjacency @ u.cpu().numpy(), atol=1e-12)


def test_a_failure_names_the_last_time_that_passes():
    with pytest.raises(dm.CheckError, match="chaotic") as failure:
        dm.node_features(ref.as_data(WILD), "knife_edge", times=TIMES)
    count = TIMES.index(float(re.search(r"last time that passes is t = ([\d.]+)\. ", str(failure.value))[1])) + 1
    assert dm.node_features(ref.as_data(WILD), "knife_edge", times=TIMES[:count]).isfinite().all()
    with pytest.raises(dm.CheckError):
        dm.node_features(ref.as_data(WILD), "knife_edge", times=TIMES[: count + 1])


def test_a_chaotic_graph_is_named_however_many_calm_ones_surround_it():
    star = nx.to_numpy_array(nx.star_graph(40)) / 100  # a sample of the batch would take its hubs
    graphs = [ref.as_data(each) for each in [star] * 10 + [WILD] + CALM * 100]
    with pytest.raises(dm.CheckError, match="on graph 10 ") as failure:
        dm.graph_features(graphs, "knife_edge", times=TIMES, hops=1)
    assert list(failure.value.graphs) == [10]


def test_a_solve_of_several_graphs_names_the_chaotic_one():
    graphs = [ref.as_data(each) for each in (CALM[0], WILD, CALM[1])]
    with pytest.raises(dm.CheckError, match=r"on graph 1 .*last time that passes"):
        dm.solve(graphs, "knife_edge", torch.eye(8)[:, 2], times=TIMES)


class BlowsUp(dm.ODEFunc):
    def rhs(self, t, state, graph):
        return (graph.degree - 2.5) * state**2


def test_a_graph_that_diverges_is_named():
    with pytest.raises(dm.SolverError, match="On graph 2 "):
        dm.node_features([nx.path_graph(3), nx.cycle_graph(4), nx.star_graph(5)], BlowsUp(), times=2)


@pytest.mark.parametrize("learned", [False, True])
def test_graphs_that_need_different_tolerances_each_keep_the_promise(learned, device):
    adjacencies = [
        CALM[2],
        3 * ref.random_adjacency(12, 0.5, 0),
        ref.random_adjacency(200, 0.01, 1),
        ref.random_adjacency(12, 0.5, 2),
    ]
    damping = torch.tensor(0.25, requires_grad=learned)
    h = dm.node_features(list(map(ref.as_data, adjacencies)), dm.Sprott(damping), times=4, device=device)[:, 0]
    slopes = []
    for rows, adjacency in zip(h.split([len(each) for each in adjacencies]), adjacencies, strict=True):
        couplings = sp.csr_array(dm.Sprott().couplings(ref.as_data(adjacency)).to_dense().numpy())
        u = ref.integrated(lambda t, u, a=couplings: np.tanh(a @ u) - 0.25 * u, np.eye(len(rows)), [1, 2, 3, 4])
        ref.assert_promise(rows, ref.features(adjacency, u))
        if learned:
            alone = dm.node_features(ref.as_data(adjacency), dm.Sprott(damping), times=4, device=device)
            slopes.append(torch.autograd.grad(alone.sum(), damping)[0])
    if learned:
        assert torch.autograd.grad(h.sum(), damping)[0].item() == pytest.approx(sum(slopes).item(), rel=2e-3)


def write_edges(path, adjacencies):
    rows = [
        f"g{number},{i},{j},{adjacency[i, j]}\n"
        for number, adjacency in enumerate(adjacencies)
        for i, j in np.argwhere(np.triu(adjacency))
    ]
    Path(path).write_text("graph,source,target,weight\n" + "".join(rows))


@pytest.mark.parametrize("level", ["graph", "node"])
def test_featurize_gives_a_chaotic_graph_failed_rows(empty_folder, level):
    write_edges("all.csv", [CALM[0], WILD, CALM[1]])
    write_edges("calm.csv", CALM[:2])
    options = f"--dynamics knife_edge --times 0.5,4 --level {level}"
    assert "'g1'" in command(f"featurize all.csv -o all.parquet {options}")
    command(f"featurize calm.csv -o calm.parquet {options}")
    table, calm = pd.read_parquet("all.parquet"), pd.read_parquet("calm.parquet")
    failed = table["id" if level == "graph" else "graph"] == "g1"
    assert table.status[failed].str.match("failed: .*last time that passes is t = 0.5").all()
    assert (table.status[~failed] == "ok").all()
    assert "status" not in calm
    assert table[failed].filter(like="knife").isna().all(axis=None)
    np.testing.assert_allclose(table[~failed].filter(like="knife"), calm.filter(like="knife"), rtol=2e-2, atol=1e-5)


def test_predict_gives_a_chaotic_graph_no_prediction_and_run_refuses_it(empty_folder):
    config = {
        "features": {"dynamics": "knife_edge", "times": [0.5, 4]},
        "model": "extra_trees",
        "training": {"folds": 1},
    }
    graphs = [ref.as_data(each, y=torch.tensor([len(each) / 3])) for each in [*CALM * 4, WILD]]
    with pytest.raises(dm.CheckError, match="graph 20 "):
        dm.run(config, graphs=graphs)
    graphs[0].edge_weight = torch.ones(2)  # so that the model reads weights
    model = dm.run(config, graphs=graphs[:-1], out="run")
    write_edges("all.csv", [CALM[0], WILD, CALM[1]])
    command("predict run all.csv -o out.csv")
    table = pd.read_csv("out.csv")
    assert table.status.str.startswith("failed").tolist() == [False, True, False]
    expected = model.predict(graphs[:2])
    np.testing.assert_allclose(table["predicted y"], [expected[0], np.nan, expected[1]], rtol=1e-2)
    with pytest.warns(UserWarning, match="graph 1. .*last time that passes"):
        np.testing.assert_allclose(model.predict([graphs[0], graphs[-1], graphs[1]]), table["predicted y"], rtol=1e-2)
