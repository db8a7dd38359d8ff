"""The model waveform_kernel, on tasks whose answers are known."""

import networkx as nx
import numpy as np
import pytest
import torch
from torch_geometric.data import Data

import dymag_ode as dm
from dymag_ode.datasets.dataset import Split
from dymag_ode.datasets.target import encode_target
from dymag_ode.estimators.core.estimator import TrainingData
from dymag_ode.estimators.core.graph_store import GraphStore
from dymag_ode.estimators.core.registry import make_model, model_settings
from dymag_ode.estimators.core.training import TrainingConfig
from dymag_ode.estimators.similarity import regression, snapshots
from dymag_ode.features.config import FeatureConfig
from dymag_ode.io.molecules.atoms import ATOM_COLUMNS, molecule_graphs
from dymag_ode.seeds import Seeded
from tests.helpers import from_networkx, rings_and_stars

SMALL = {"name": "waveform_kernel", "draws": 4, "landmarks": 40}


def fitted(graphs, targets, level="graph", groups=None, **settings):
    """The model, and its left-out estimates for the rows that have a target."""
    targets = np.array(targets).reshape(len(targets), -1)
    target, values = encode_target(targets, [f"y{place}" for place in range(targets.shape[1])])
    model, rows = make_model(FeatureConfig(), model_settings(SMALL | settings), target, level), np.arange(len(values))
    groups, split = rows if groups is None else np.array(groups), Split(rows, rows[:0], rows[:0])
    data = TrainingData(GraphStore(graphs), values, split, groups, TrainingConfig(), Seeded(0), print)
    model.fit(data)
    return model, model.held_out(data)[1]


def estimates(model, graphs):
    store = GraphStore(graphs)
    return model.estimate(store, np.arange(store.count(model.features, model.level)))


def marked_rings(count=60, seed=0):
    """Rings with two marked nodes, and how many hops lie between those."""
    random = np.random.default_rng(seed)
    sizes, gaps = random.integers(10, 16, count), random.integers(1, 6, count)
    marks = [torch.eye(size)[[0, gap]].sum(0)[:, None] for size, gap in zip(sizes, gaps, strict=True)]
    return [from_networkx(nx.cycle_graph(len(x)), x=x) for x in marks], gaps * 1.0


def error(found, expected):
    return np.sqrt(np.nanmean((found.reshape(np.shape(expected)) - expected) ** 2))


@pytest.mark.parametrize("settings", [{}, {"centres": 25}, {"centres": 25, "max_rows": 45}])
def test_the_wave_tells_how_far_apart_two_marks_lie(settings):
    (graphs, gaps), (fresh, fresh_gaps) = marked_rings(), marked_rings(20, seed=1)
    model, left_out = fitted(graphs, gaps, **settings)
    assert error(left_out, gaps) < 0.3
    assert error(estimates(model, fresh), fresh_gaps) < 0.3


@pytest.mark.parametrize("settings", [{"flow": False}, {"inputs": ["degree"]}])
def test_without_the_flow_or_the_marks_it_cannot(settings):
    graphs, gaps = marked_rings()
    assert error(fitted(graphs, gaps, **settings)[1], gaps) > 0.8 * gaps.std()


def test_a_saved_model_stops_growing_past_its_centres():
    graphs, gaps = marked_rings(200)
    model = fitted(graphs, gaps, centres=25)[0]
    assert {len(each) for name, each in model.save().items() if name.endswith(("packed", "coefficients"))} <= {0, 25}


def test_a_kernel_that_hardly_counts_is_not_saved():
    regression = fitted(*marked_rings())[0].regression
    is_saved = np.array([each.coefficients.size > 0 for each in regression.kernels])
    assert not is_saved.all() and (regression.weights[is_saved] > 0.01).all()


@pytest.mark.parametrize("centres", [30, 4096])
def test_copies_do_not_vouch_for_each_other(centres):
    graphs = [nx.gnp_random_graph(9, 0.4, seed=place // 2) for place in range(60)]
    noise = np.random.default_rng(0).normal(size=30).repeat(2)
    assert error(fitted(graphs, noise, centres=centres)[1], noise) < 0.75 * noise.std()
    assert error(fitted(graphs, noise, groups=np.arange(60) // 2, centres=centres)[1], noise) > 0.9 * noise.std()


def test_a_molecule_gets_one_answer_whatever_its_spelling_and_company(monkeypatch):
    chem = pytest.importorskip("rdkit.Chem")
    ends = ("O", "N", "Cl", "c1ccncc1", "[C@H](N)C(=O)O", "[C@@H](N)C(=O)O", "C1CC2CCC1C2", "C#N")
    texts = ["C" * size + end for size in range(1, 6) for end in ends]
    others = [chem.MolToRandomSmilesVect(chem.MolFromSmiles(text), 1, 7)[0] for text in texts]
    targets = [len(text) + 3.0 * text.count("N") for text in texts]
    graphs, respelt = (molecule_graphs(each, ATOM_COLUMNS) for each in (texts, others))
    model = fitted(graphs[::3], targets[::3], draws=32)[0]
    expected = estimates(model, graphs)
    assert abs(expected[4] - expected[5]) > 1e-3  # mirror images
    np.testing.assert_allclose([estimates(model, [each])[0] for each in respelt], expected, atol=1e-4)
    np.testing.assert_allclose(estimates(fitted(respelt[::3], targets[::3], draws=32)[0], graphs), expected, atol=1e-3)
    monkeypatch.setattr(snapshots, "_BLOCK_NODES", 50)
    hub = molecule_graphs(["FS(F)(F)(F)(F)F", "not a molecule"], ATOM_COLUMNS)
    np.testing.assert_allclose(estimates(model, hub + graphs[::-1])[:1:-1], expected, atol=1e-4)


@pytest.mark.parametrize("centres", [30, 4096])
def test_each_target_is_learned_from_the_rows_that_have_it(centres):
    graphs, gaps = marked_rings(90)
    truth = np.c_[gaps, [100.0 * each.num_nodes for each in graphs]]
    known = np.arange(90)[:, None] % 3 != [0, 1]
    model, left_out = fitted(graphs, np.where(known, truth, np.nan), centres=centres)
    for found in (left_out, estimates(model, graphs)):
        assert error(found / truth.std(0), truth / truth.std(0)) < 0.25


@pytest.mark.parametrize("cheap_work", [0, 1e10])
def test_many_labels_may_each_miss_other_rows_and_one_may_never_vary(cheap_work, monkeypatch):
    monkeypatch.setattr(regression, "_CHEAP_WORK", cheap_work)
    graphs, gaps = marked_rings(80)
    truth = gaps[:, None] > [0, 1, 2, 3, 4, 2, 3]
    model, _ = fitted(graphs, np.where(np.random.default_rng(0).random(truth.shape) < 0.15, np.nan, truth))
    assert ((estimates(model, graphs) > 0.5) == truth).mean() > 0.97


def test_probabilities_are_as_sure_as_the_labels_are_right():
    classes = np.where(np.random.default_rng(0).random(300) < 0.2, 1 - np.arange(300) % 2, np.arange(300) % 2)
    model, _ = fitted(rings_and_stars(300), classes)
    found = estimates(model, rings_and_stars(20, seed=1))
    assert found[np.arange(20), np.arange(20) % 2].mean() == pytest.approx(0.8, abs=0.06)


@pytest.mark.parametrize("level", ["graph", "node"])
@pytest.mark.parametrize("odd", [nx.empty_graph(0), nx.empty_graph(2), nx.Graph([(0, 0), (0, 1, {"weight": 1e6})])])
def test_a_few_odd_graphs_give_finite_estimates(odd, level):
    for graphs in ([odd, odd, nx.path_graph(4), nx.star_graph(3), odd], [odd] * 3):
        if rows := GraphStore(graphs).count(FeatureConfig(), level):
            model, left_out = fitted(graphs, np.arange(rows) / 7, level)
            assert np.isfinite([*left_out, *estimates(model, [odd, nx.complete_graph(5)])]).all()
            assert estimates(model, []).shape == (0, 1)


def communities(seed=0):
    """Two communities, whose nodes' own words say little about which one they are in."""
    graph, sides = nx.planted_partition_graph(2, 100, 0.1, 0.005, seed), np.arange(200) // 100
    chances = np.where(np.arange(300) % 2 == sides[:, None], 0.03, 0.02)
    return from_networkx(graph, x=torch.tensor(np.random.default_rng(seed).random((200, 300)) < chances)), sides


def test_a_node_is_classed_by_the_words_around_it():
    graph, sides = communities()
    labels = np.where(np.arange(200) % 4 == 0, sides, np.nan)
    found = [estimates(fitted(graph, labels, "node", flow=flow)[0], graph).argmax(1) for flow in (True, False)]
    assert (found[0] == sides).mean() > 0.95 > 0.8 > (found[1] == sides).mean()


@pytest.mark.parametrize("target", ["curvature", "edge_curvature"])
def test_nodes_and_edges_are_learned_from_other_graphs_and_load_as_they_were(target, tmp_path):
    pytest.importorskip("ot")
    graphs = [from_networkx(nx.random_labeled_tree(15, seed=seed)) for seed in range(20)]
    config = {"model": SMALL, "data": {"computed": target}, "training": {"metric": "r2", "folds": 1}}
    run = dm.run(config, graphs=graphs, out=tmp_path)
    assert run.metrics["mean"] > 0.9
    alone = np.concatenate([dm.load(tmp_path).predict(each) for each in graphs[:3]])
    np.testing.assert_allclose(alone, run.predict(graphs)[: len(alone)], atol=1e-5)
    rows = np.array([40, 3, 200, 41, 3])
    found = run.model.models[0].estimate(GraphStore(graphs), rows)[:, 0]
    np.testing.assert_allclose(found, run.predict(graphs)[rows], atol=1e-5)


def test_an_explanation_points_at_the_node_and_the_times_that_matter(tmp_path):
    random = np.random.default_rng(0)
    marks = [torch.tensor(random.random((size, 1)) < 0.25).float() for size in random.integers(6, 12, 60)]
    graphs = [from_networkx(nx.cycle_graph(len(x)), x=x, y=x.sum()[None]) for x in marks]
    run = dm.run(
        {"model": SMALL, "data": {"task": "regression"}, "training": {"folds": 1}}, graphs=graphs, out=tmp_path
    )
    ring = Data(edge_index=from_networkx(nx.cycle_graph(9)).edge_index, x=torch.eye(9)[:, 4:5])
    before, found = run.predict(ring), dm.explain(run, ring)
    assert found.nodes.argmax() == 4
    assert abs(found.times[0]) > 0.05
    assert len(found.times) > 5
    np.testing.assert_array_equal(run.predict(ring), before)


def test_alike_graphs_are_embedded_near_each_other():
    graphs, gaps = marked_rings()
    table = fitted(graphs, gaps)[0].embed(GraphStore(graphs), np.arange(60))
    distances = np.linalg.norm(table[:, None] - table, axis=2) + 1e9 * np.eye(60)
    assert (gaps[distances.argmin(1)] == gaps).mean() > 0.8


def test_an_input_that_cannot_flow_is_refused(tmp_path):
    with pytest.raises(dm.SettingError, match=r"reads \[attributes, degree\] or \[degree\]"):
        dm.run({"model": SMALL | {"inputs": ["laplacian"]}}, graphs=rings_and_stars(), out=tmp_path)
