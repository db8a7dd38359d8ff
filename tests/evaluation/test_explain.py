from pathlib import Path

import networkx as nx
import numpy as np
import pytest
import torch
from typer.testing import CliRunner

import dymag_ode as dm
from dymag_ode.cli import main
from dymag_ode.evaluation import explain
from tests.helpers import chains, from_networkx, quick


def planted(seed, motif):
    """A random tree, with a 4-clique or else a path of four nodes hung on it as its last nodes."""
    size = 12 + seed % 7
    graph = nx.disjoint_union(
        nx.random_labeled_tree(size, seed=seed), nx.complete_graph(4) if motif else nx.path_graph(4)
    )
    graph.add_edge(seed % size, size)
    return from_networkx(graph, y=torch.tensor([motif]))


@pytest.mark.parametrize("model", [{"hidden": [16]}, {"name": "extra_trees", "trees": 50}, {"name": "gin"}])
def test_a_planted_motif_holds_the_nodes_that_matter_most(model, tmp_path):
    config = quick(features={"times": 4}) | {"model": model}
    run = dm.run(config, graphs=[planted(seed, seed % 2) for seed in range(80)], out=tmp_path)
    for seed in range(99, 105):  # one node less is still a size that was trained on
        found = dm.explain(run.model, planted(seed, 1))
        assert (found.output, list(found.times)) == ("1", [] if "gin" in model.values() else [1, 2, 3, 4])
        assert found.nodes[-4:].min() > found.nodes[:-4].max()


@pytest.mark.parametrize(("target", "at"), [(None, []), ("curvature", [5]), ("edge_curvature", [5, 4])])
def test_a_nodes_effect_is_the_change_when_networkx_contracts_it(target, at, tmp_path, monkeypatch):
    pytest.importorskip("ot")
    graph = nx.disjoint_union(nx.path_graph(1), nx.wheel_graph(5))
    graph.add_edge(0, 2)
    nx.set_node_attributes(graph, {node: [node / 3] for node in graph}, "x")
    nx.set_edge_attributes(graph, {edge: 1 + sum(edge) / 9 for edge in graph.edges}, "weight")
    graphs = [planted(seed, seed % 2).update({"y": torch.tensor([seed / 2])}) for seed in range(12)]
    graphs = [each.update({"x": torch.linspace(0, 2, each.num_nodes)[:, None]}) for each in graphs]
    config = quick(data={"computed": target}, features={"signal": "x"}, training={"epochs": 3})
    model = dm.run(config, graphs=graphs, out=tmp_path).model

    def predicted(graph):
        rows = [[node] for node in graph] if len(at) == 1 else sorted(map(sorted, graph.edges)) if at else [[]]
        return model.predict([graph])[rows.index(sorted(at))]

    def effect(node):
        merged = [nx.contracted_nodes(graph, heir, node, self_loops=False) for heir in graph[node]]
        return predicted(graph) - np.mean([predicted(each) for each in merged])

    expected = [np.nan if node in at else effect(node) for node in graph]
    monkeypatch.setattr(explain, "_AT_ONCE", 100)
    np.testing.assert_allclose(dm.explain(model, graph, at).nodes, expected, atol=1e-4)
    with pytest.raises(dm.SettingError, match="name "):
        dm.explain(model, graph, [0, 1, 2])


def test_only_the_snapshot_that_a_model_reads_has_an_effect(tmp_path):
    graphs = [planted(seed, seed % 2).update({"y": torch.tensor([seed / 2])}) for seed in range(12)]
    config = quick(features={"dynamics": ["heat", "wave"], "times": [0.5, 2, 7]}, model={"hidden": []})
    model = dm.run(config, graphs=graphs, out=tmp_path).model
    for each in model.models:
        each.head[0].weight.data.view(2, 3, -1)[:, [0, 2]] = 0
    times = dm.explain(model, graphs[1]).times
    assert (times[0.5], times[7]) == (0, 0)
    assert times[2] != 0


def test_the_command_finds_an_alcohols_oxygen(tmp_path, monkeypatch):
    pytest.importorskip("rdkit")
    monkeypatch.chdir(tmp_path)
    Path("m.csv").write_text("smiles,kind\n" + "".join(f"{s},{'alcohol' if o else 'other'}\n" for s, _, o in chains()))
    Path("new.smi").write_text("CCCCN amine\nCCCOCC.[Na+] salt\nOCCCCC pentanol\n")
    dm.run(quick(data={"path": "m.csv", "target": "kind"}), out="run")
    result = CliRunner().invoke(main, ["explain", "run", "new.smi", "--graph", "pentanol"], catch_exceptions=False)
    lines = result.stdout.splitlines()
    assert lines[0].startswith("pentanol: P(alcohol) = ")
    assert lines[2].split()[0] == "0"
    assert Path("explanation.png").read_bytes().startswith(b"\x89PNG")
    result = CliRunner().invoke(main, ["explain", "run", "new.smi", "--graph", "salt", "--of", "alchol"])
    assert (result.exit_code, "'alcohol'" in result.stderr) == (1, True)
