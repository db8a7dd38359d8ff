import json
import pickle
from pathlib import Path

import numpy as np
import pytest
import torch
from torch_geometric.data import Data
from torch_geometric.datasets import TUDataset

import dymag_ode as dm
from dymag_ode.datasets import named
from dymag_ode.datasets.generated import generate
from tests.helpers import quick, rings_and_stars, write_tu


@pytest.fixture(autouse=True)
def offline(tmp_path, monkeypatch):
    def refuse(self):
        (Path(self.raw_dir) / f"{self.name}_A.txt").write_text("1, ")
        raise ConnectionError

    monkeypatch.setattr(named, "user_cache_path", lambda name: tmp_path / "cache")
    monkeypatch.setattr(named.TUDataset, "download", refuse)
    monkeypatch.setattr(named.Planetoid, "url", (tmp_path / "server").as_uri())


def test_a_tu_data_set_keeps_the_labels_and_ids_of_its_files(tmp_path):
    raw = write_tu(tmp_path, "SIGNS", rings_and_stars(target=lambda kind, size: torch.tensor([2 * kind - 1])))
    dataset = named.load_named("SIGNS", tmp_path)
    assert dataset.target.named(dataset.values)[:, 0].tolist() == [-1, 1] * 20
    assert dataset.ids == [graph.graph_id for graph in dm.read_graphs(raw)]


def test_published_folds_are_followed_and_the_root_is_only_read(tmp_path):
    root, rows = tmp_path / "root", list(range(40))
    write_tu(root, "SHAPES", rings_and_stars())
    folds = [
        {"test": test, "model_selection": [{"train": rest[4:], "validation": rest[:4]}]}
        for test, rest in ((rows[:10], rows[10:]), (rows[30:], rows[:30]))
    ]
    (root / "splits").mkdir()
    (root / "splits/SHAPES.json").write_text(json.dumps(folds))
    before = sorted(root.rglob("*"))
    run = dm.run(quick(data={"name": "shapes"}), data_root=root, out=tmp_path / "run")
    tested = np.genfromtxt(run.folder / "predictions.csv", delimiter=",", names=True)["fold"]
    np.testing.assert_array_equal(tested, [0] * 10 + [np.nan] * 20 + [1] * 10)
    assert sorted(root.rglob("*")) == before

    folds[0]["test"].append(20)
    (root / "splits/SHAPES.json").write_text(json.dumps(folds))
    with pytest.raises(dm.InputError, match="uses a row twice"):
        named.load_named("SHAPES", root)


@pytest.mark.parametrize(
    ("name", "wanted"), [("MUTAG", r"MUTAG_A\.txt.*tu.MUTAG.raw"), ("cora", r"ind\.cora\.x.*Cora.raw")]
)
def test_offline_the_error_says_which_files_go_where(name, wanted, tmp_path):
    with pytest.raises(dm.InputError, match=wanted):
        named.load_named(name, tmp_path)
    assert not list(tmp_path.rglob("*.txt"))


def test_a_download_goes_to_the_cache_once(tmp_path, monkeypatch):
    graphs, calls = rings_and_stars(6), []

    def download(self):
        calls.append(self.name)
        Path(self.raw_dir).rmdir()
        write_tu(tmp_path / "server", self.name, graphs).rename(self.raw_dir)

    monkeypatch.setattr(TUDataset, "download", download)
    for _ in range(2):
        assert [each.num_nodes for each in named.load_named("SHAPES").graphs] == [each.num_nodes for each in graphs]
    assert calls == ["SHAPES"] and (tmp_path / "cache/tu/SHAPES/raw/SHAPES_A.txt").exists()


def test_generated_graphs_have_the_stated_densities():
    random = generate("er_probability", 30, 100, 0)
    assert 0.05 <= random.values.min() < 0.12 and 0.43 < random.values.max() <= 0.5
    np.testing.assert_allclose([graph.num_edges / 9900 for graph in random.graphs], random.values[:, 0], atol=0.025)
    blocks = generate("sbm_blocks", 60, 100, 0)
    assert set(blocks.values[:, 0]) == set(range(2, 11))
    for graph, count in zip(blocks.graphs, blocks.values[:, 0].astype(int), strict=True):
        block = np.arange(100) * count // 100
        inside, pairs = np.equal(*block[graph.edge_index]).sum(), (np.bincount(block) ** 2).sum()
        assert 0.42 < inside / (pairs - 100) < 0.96 and 0.01 < (graph.num_edges - inside) / (10_000 - pairs) < 0.12


@pytest.mark.parametrize("labelled", [False, True])
def test_edgeless_graphs_at_the_end_stay_under_a_root_with_brackets(tmp_path, labelled):
    lone = Data(edge_index=torch.empty(2, 0, dtype=torch.long), num_nodes=2, y=torch.tensor([1]))
    graphs, root = [*rings_and_stars(4), lone, lone], tmp_path / "data [2024]"
    raw = write_tu(root, "SHAPES", graphs)
    if labelled:
        np.savetxt(raw / "SHAPES_node_labels.txt", np.arange(sum(each.num_nodes for each in graphs)) % 2, "%d")
    dataset = named.load_named("SHAPES", root)
    assert [(each.num_nodes, each.num_edges) for each in dataset.graphs][3:] == [
        (each.num_nodes, each.num_edges) for each in graphs[3:]
    ]
    assert dataset.values[:, 0].tolist() == [int(each.y) for each in graphs]


class Touch:
    """Makes a file when it is unpickled."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


@pytest.mark.parametrize("place", ["planetoid/PubMed/raw", "server"])
def test_a_pickle_that_is_not_the_published_one_is_never_opened(tmp_path, place):
    (folder := tmp_path / place).mkdir(parents=True)
    for part in ("x", "tx", "allx", "y", "ty", "ally", "graph", "test.index"):
        (folder / f"ind.pubmed.{part}").write_bytes(pickle.dumps(Touch(tmp_path / "opened")))
    with pytest.raises(dm.InputError, match=r"ind\.pubmed\.x does not have the checksum"):
        named.load_named("PubMed", tmp_path)
    assert not (tmp_path / "opened").exists() and not list((tmp_path / "cache").rglob("ind.*"))
