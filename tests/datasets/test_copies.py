"""Copies of a molecule stay in one part of every split."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from torch_geometric.utils import from_smiles

import dymag_ode as dm
from dymag_ode.config.loader import Loader
from dymag_ode.config.sections import Config
from dymag_ode.datasets import copies
from dymag_ode.evaluation.folds import inner_splits, outer_splits
from dymag_ode.tuning import trials
from tests.helpers import command

Chem = pytest.importorskip("rdkit.Chem")
pytestmark = pytest.mark.usefixtures("empty_folder")
RINGS = [f"C1{'C' * size}{atom}1" for size in range(1, 7) for atom in "CNO"]
# Rows i and i + 36 are one molecule, written from another atom.
TWICE = [f"{end}C{ring}" for ring in RINGS for end in "OF"]
TWICE += [Chem.MolToSmiles(Chem.MolFromSmiles(each), rootedAtAtom=3) for each in TWICE]
LABELS = np.tile(np.random.default_rng(0).integers(2, size=36), 2)


def write(smiles=TWICE, **columns):
    pd.DataFrame({"smiles": smiles, **columns}).to_csv("molecules.csv", index=False)
    return "molecules.csv"


def read_by_us(smiles):
    return dm.read_graphs(write(smiles), quiet=True)


def read_by_pyg(smiles):
    return [from_smiles(each) for each in smiles]


@pytest.mark.parametrize("read", [read_by_us, read_by_pyg])
@pytest.mark.parametrize(
    ("first", "second", "is_copy"),
    [
        ("CCO", "OCC", True),
        ("CCO", "[H]OC([H])([H])C", True),
        ("c1ccccc1O", "OC1=CC=CC=C1", True),
        ("CN(=O)=O", "[O-][N+](C)=O", True),
        ("[Na+].CC(=O)[O-]", "CC([O-])=O.[Na+]", True),
        ("C[C@H](N)O", "C[C@@H](N)O", True),
        ("C[C@H](N)O", "CC(N)O", True),
        ("F/C=C/F", "F/C=C\\F", True),
        ("[13CH3][CH2:7]O", "CCO", True),
        ("CCO", "COC", False),
        ("CCO", "CC=O", False),
        ("CC(=O)O", "CC(=O)[O-]", False),
        ("C1CCC2CCCCC2C1", "C1CCCC1C1CCCC1", False),  # which hashing neighbours cannot tell apart
    ],
)
def test_a_copy_is_the_same_molecule_however_it_is_written(read, first, second, is_copy):
    found = copies.first_copies(read([first, "CCCCCCS", second]))
    assert found.tolist() == [0, 1, 0] if is_copy else found is None


def test_deuterium_makes_no_new_molecule_and_failed_rows_are_no_copies():
    found = copies.first_copies(read_by_us(["C1CC", "[2H]C([2H])([2H])O", "C1CC", "CO"]))
    assert found.tolist() == [0, 1, 2, 1]


def test_without_rdkit_molecules_that_look_alike_stay_together(monkeypatch):
    graphs = read_by_us(["CCO", "COC", "OCC"])
    monkeypatch.setattr(copies, "find_spec", lambda name: None)
    assert copies.first_copies(graphs).tolist() == [0, 1, 0]


def from_source(source, level):
    """A loader, and the config's data."""
    if source == "smiles":
        return Loader(), {"path": write(y=LABELS), "target": "y"}
    if source == "sdf":
        with Chem.SDWriter("molecules.sdf") as file:
            for smiles, label in zip(TWICE, LABELS.tolist(), strict=True):
                mol = Chem.MolFromSmiles(smiles)
                mol.SetIntProp("y", label)
                file.write(mol)
        return Loader(), {"path": "molecules.sdf", "target": "y"}
    graphs = source(TWICE)
    for graph, label in zip(graphs, LABELS.tolist(), strict=True):
        graph.y = torch.arange(graph.num_nodes) % 2 if level == "node" else torch.tensor([label])
    return Loader(graphs=graphs), {}


@pytest.mark.parametrize("folds", [1, 4])
@pytest.mark.parametrize(
    ("source", "level", "split"),
    [
        *((source, "graph", "auto") for source in ("smiles", "sdf", read_by_us, read_by_pyg)),
        *(("smiles", "graph", split) for split in ("graphs", "scaffold")),
        (read_by_us, "node", "auto"),
        (read_by_pyg, "node", "stratified"),
    ],
)
def test_copies_share_a_part_of_every_outer_and_inner_split(source, level, split, folds):
    loader, data = from_source(source, level)
    config, dataset, _ = loader.load(Config(data=data, training={"folds": folds, "split": split}))
    molecule = np.repeat(np.arange(72) % 36, [graph.num_nodes if level == "node" else 1 for graph in dataset.graphs])
    for outer in outer_splits(config, dataset):
        assert sorted(np.concatenate(outer)) == list(range(len(molecule)))
        inner = [inner_splits(config.with_training(inner_folds=count), dataset, outer) for count in (1, 3)]
        for each in (outer, *inner[0], *inner[1]):
            parts = [set(molecule[rows]) for rows in each]
            assert all(parts) and sum(map(len, parts)) == len(set.union(*parts))


def test_an_atom_map_does_not_give_a_copy_another_scaffold():
    smiles = [*TWICE[:36], *(each.replace("C1", "[CH:5]1", 1) for each in TWICE[:36])]
    data = {"path": write(smiles, y=LABELS), "target": "y"}
    for split in outer_splits(*Loader().load(Config(data=data, training={"folds": 4, "split": "scaffold"}))[:2]):
        assert len(split.test) == 2 * len(set(split.test % 36))


def test_copied_random_labels_cannot_be_learned():
    data = {"path": write(y=LABELS), "target": "y"}
    config = {"data": data, "features": {"times": 2}, "model": {"name": "extra_trees", "trees": 10}}
    metrics = dm.run(config).metrics
    assert metrics["mean"] < 0.7
    assert (metrics["copied_items"], metrics["separated_copies"]) == (72, 0)


def test_no_trial_sees_a_copy_of_a_held_out_molecule(monkeypatch):
    splits, train_fold = [], trials.train_fold
    monkeypatch.setattr(trials, "train_fold", lambda *given: splits.append(given[3]) or train_fold(*given))
    data = {"path": write(y=LABELS), "target": "y"}
    dm.tune({"data": data, "model": "trivial", "search": {"data.columns": [["C"], ["O"]]}}, trials=1)
    *inner, outer = splits
    assert not set(np.concatenate([np.concatenate(split) for split in inner]) % 36) & set(outer.test % 36)


def test_copies_that_a_given_split_separates_are_counted_and_printed():
    marks = np.array((["train"] * 30 + ["test"] * 6) * 2, object)
    marks[[0, 1, 2]] = "test"
    data = {"path": write(y=LABELS, part=marks), "target": "y", "split": "part"}
    Path("run.yaml").write_text(json.dumps({"data": data, "model": "trivial"}))
    assert "separates copies of 3 of the molecules" in command("run run.yaml --out printed")
    run = dm.run("run.yaml")
    assert json.loads((run.folder / "metrics.json").read_text())["separated_copies"] == 3
    assert "copies of 3" in repr(run)
    assert "copies" in command("tune run.yaml --trials 1 --set search.data.columns=[[C],[O]]")


def test_too_few_different_molecules_are_refused():
    data = {"path": write(["CCO", "OCC", "CCN"] * 5, y=[0.1, 0.2, 0.3] * 5), "target": "y"}
    with pytest.raises(dm.InputError, match=r"10 folds cannot be made of 2 .* count as one"):
        dm.run({"data": data})
