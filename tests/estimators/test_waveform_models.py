"""The models waveform_net and waveform_trees, on tasks whose answers are known."""

import networkx as nx
import numpy as np
import pytest
import torch

import dymag_ode as dm
from dymag_ode.io.molecules.atoms import ATOM_COLUMNS, molecule_graphs
from tests.estimators.test_waveform_kernel import error, marked_rings
from tests.helpers import from_networkx

pytestmark = pytest.mark.usefixtures("empty_folder")
NET, TREES = {"name": "waveform_net", "width": 16, "depth": 2}, {"name": "waveform_trees", "trees": 50}
each_model = pytest.mark.parametrize("model", [NET, TREES], ids=["net", "trees"])


def trained(model, graphs, targets=None, task="regression", **training):
    if targets is not None:
        graphs = [each.clone().update({"y": torch.tensor(y)[None]}) for each, y in zip(graphs, targets, strict=True)]
    training = {"folds": 1, "batch_size": 16, "learning_rate": 0.01, "epochs": 30} | training
    return dm.run({"data": {"task": task}, "model": model, "training": training}, graphs=graphs)


@each_model
def test_only_the_flow_tells_how_far_apart_two_marks_lie(model):
    (graphs, gaps), (fresh, fresh_gaps) = marked_rings(100), marked_rings(30, seed=1)
    flowing, still = (trained(model | {"flow": flow}, graphs, gaps).predict(fresh) for flow in (True, False))
    assert error(flowing, fresh_gaps) < 0.4 * gaps.std() < 0.8 * gaps.std() < error(still, fresh_gaps)


@each_model
def test_each_target_is_learned_from_the_rows_that_have_it(model):
    graphs, gaps = marked_rings(150)
    truth = np.c_[gaps, [100.0 * each.num_nodes for each in graphs]]
    found = trained(model, graphs, np.where(np.arange(150)[:, None] % 2 == [0, 1], truth, np.nan)).predict(graphs)
    assert error(found / truth.std(0), truth / truth.std(0)) < 0.4


@each_model
def test_a_node_is_classed_by_its_neighbours_and_not_by_itself(model):
    """The class says whether most of a node's neighbours are marked."""
    graph = nx.random_regular_graph(3, 400, seed=0)
    marks = np.random.default_rng(0).integers(2, size=400)
    classes = torch.tensor(nx.to_numpy_array(graph, range(400)) @ marks > 1).long()
    data = from_networkx(graph, x=torch.tensor(marks[:, None]).float(), y=classes)
    assert trained(model, data, task="classification", epochs=80).metrics["mean"] > 0.9


@each_model
def test_edges_are_learned_from_other_graphs(model):
    pytest.importorskip("ot")
    graphs = [from_networkx(nx.random_labeled_tree(15, seed=seed)) for seed in range(20)]
    config = {"model": model, "data": {"computed": "edge_curvature"}}
    run = dm.run(config | {"training": {"metric": "r2", "folds": 1, "epochs": 80}}, graphs=graphs)
    assert run.metrics["mean"] > 0.9
    np.testing.assert_allclose(dm.load(run).predict(graphs[0]), run.predict(graphs)[:14], atol=1e-4)


@each_model
def test_a_molecule_gets_one_answer_whatever_its_spelling_and_company(model):
    chem = pytest.importorskip("rdkit.Chem")
    texts = ["C" * size + end for size in range(1, 6) for end in ("O", "c1ccncc1", "[C@H](N)C(=O)O", "C(C)(C)C", "C#N")]
    graphs = molecule_graphs(texts, ATOM_COLUMNS)
    run = trained(model, graphs, [len(text) + 0.5 for text in texts], epochs=10)
    others = [chem.MolToRandomSmilesVect(chem.MolFromSmiles(text), 1, 7)[0] for text in texts]
    expected, hub = run.predict(graphs), molecule_graphs(["FS(F)(F)(F)(F)F", "not a molecule"], ATOM_COLUMNS)
    alone = [run.predict([each])[0] for each in molecule_graphs(others, ATOM_COLUMNS)]
    np.testing.assert_allclose(alone, expected, atol=1e-3)
    np.testing.assert_allclose(run.predict(hub + graphs)[2:], expected, atol=1e-3)


@each_model
def test_an_explanation_names_the_times_and_leaves_the_model_as_it_was(model):
    graphs, gaps = marked_rings()
    run = trained(model, graphs, gaps, epochs=10)
    before, found = run.predict(graphs[0]), dm.explain(run, graphs[0])
    assert max(abs(effect) for time, effect in found.times.items() if time) > 0.01
    np.testing.assert_array_equal(run.predict(graphs[0]), before)


@each_model
@pytest.mark.parametrize("odd", [nx.empty_graph(0), nx.empty_graph(2)])
def test_graphs_without_edges_or_nodes_give_finite_estimates(model, odd):
    graphs = [from_networkx(each) for each in [odd, odd, nx.path_graph(4), nx.star_graph(3)] * 3]
    run = trained(model, graphs, np.arange(12) / 7, epochs=2, batch_size=1)
    assert np.isfinite(run.predict([odd, nx.complete_graph(5)])).all()
    assert np.isfinite(run.predict([odd])).all() and run.predict([]).shape == (0,)


def test_the_net_learns_on_each_device_and_predicts_on_the_host(device):
    graphs, gaps = marked_rings(100)
    assert error(dm.load(trained(NET, graphs, gaps, device=device)).predict(graphs), gaps) < 0.4 * gaps.std()
