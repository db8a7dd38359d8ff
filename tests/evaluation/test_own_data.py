import networkx as nx
import numpy as np
import pandas as pd
import pytest

import dymag_ode as dm
from tests.helpers import chains, quick, sun


@pytest.fixture
def molecules():
    rows = pd.DataFrame(chains(), columns=["smiles", "carbons", "alcohol"])
    return rows.assign(name=[f"m{row}" for row in rows.index], kind=np.where(rows.alcohol, "alcohol", "other"))


def run_on(rows, folder, training=(), **data):
    folder.mkdir(exist_ok=True)
    rows.to_csv(folder / "data.csv", index=False)
    config = quick(data={"path": folder / "data.csv", **data}, training=dict(training))
    run = dm.run(config, out=folder / "run")
    return run, pd.read_csv(run.folder / "predictions.csv")


def test_failed_and_unlabelled_molecules_keep_their_rows_and_are_not_scored(molecules, tmp_path):
    molecules.loc[3, "smiles"], molecules.loc[5, "kind"], molecules.loc[7, "name"] = "C1CC(", "", "=1+1"
    run, table = run_on(molecules, tmp_path, target="kind")
    assert run.metrics["items"] == len(molecules) - 2 and run.metrics["mean"] == 1
    assert table.index[table["predicted kind"].isna()].tolist() == [3, 5]
    assert table.index[table.failure.notna()].tolist() == [3] and "line 5" in run.summary
    assert table.id[8] == "m8" and not table.id[7].startswith("=")
    (tmp_path / "new.smi").write_text("CCCCCO a\nC1CC( b\nCCCCCN c\n")
    assert dm.load(run.folder).predict(dm.read_graphs(tmp_path / "new.smi")).tolist() == ["alcohol", None, "other"]


def test_other_columns_of_a_molecule_table_are_never_inputs(molecules, tmp_path):
    molecules["noise"] = molecules["copy"] = np.random.default_rng(0).normal(size=len(molecules))
    everything, _ = run_on(molecules, tmp_path / "all", target="noise")
    bare, _ = run_on(molecules[["smiles", "noise"]], tmp_path / "bare", target="noise")
    assert everything.metrics["folds"] == bare.metrics["folds"]


def test_whole_numbers_that_may_be_classes_or_amounts_need_a_task(molecules, tmp_path):
    with pytest.raises(dm.InputError, match=r"data\.task"):
        run_on(molecules, tmp_path, target="carbons")
    assert run_on(molecules, tmp_path, target="carbons", task="regression")[0].metrics["metric"] == "mse"
    molecules["alcohol"] = molecules.alcohol.astype(int)
    assert run_on(molecules, tmp_path / "binary", target="alcohol")[0].metrics["metric"] == "accuracy"


@pytest.mark.parametrize(
    ("marks", "folds"),
    [
        (["Train", "train", "train", "valid", "TEST"], [-1, -1, -1, -1, 0]),
        (["train", "train", "train", "", "test"], [-1, -1, -1, -1, 0]),
        (["1", "2", "10", "2", ""], [0, 1, 2, 1, -1]),
    ],
)
def test_a_given_split_is_followed(molecules, tmp_path, marks, folds):
    molecules["set"] = marks * 9
    _, table = run_on(molecules, tmp_path, {"folds": 10}, target="kind", split="set")
    assert table.fold.fillna(-1).tolist() == folds * 9


def test_no_scaffold_is_in_two_folds(tmp_path):
    rows = pd.DataFrame(
        [(f"C1{'C' * ring}C1{'C' * tail}", ring, tail + 0.5) for ring in range(1, 9) for tail in range(4)],
        columns=["smiles", "ring", "y"],
    )
    run, table = run_on(rows, tmp_path, {"split": "scaffold", "folds": 4}, target="y")
    assert run.metrics["split"] == "scaffold" and table.fold.value_counts().tolist() == [8] * 4
    assert (table.groupby(rows.ring).fold.nunique() == 1).all()


def test_a_node_table_gives_signals_and_targets_but_never_both_at_once(tmp_path):
    graph = nx.relabel_nodes(sun(), lambda node: f"n{node:03}")
    nx.to_pandas_edgelist(graph).to_csv(tmp_path / "edges.csv", index=False)
    nodes = pd.DataFrame([(node, 2, int(degree == 1)) for node, degree in graph.degree], columns=["id", "mass", "leaf"])
    nodes[::-1].to_csv(tmp_path / "nodes.csv", index=False)
    data = {"path": tmp_path / "edges.csv", "nodes": tmp_path / "nodes.csv", "target": "leaf"}
    run = dm.run(quick(data=data), out=tmp_path / "run")
    table = pd.read_csv(run.folder / "predictions.csv").merge(nodes)
    assert len(table) == 40 and table["predicted leaf"].tolist() == table.leaf.tolist()
    assert dm.load(run.folder).signals == ("mass",)
    with pytest.raises(dm.SettingError, match="also an input"):
        dm.run(quick(data=data | {"columns": ["mass", "leaf"]}), out=tmp_path / "leak")
