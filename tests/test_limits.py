"""Settings and sizes that are refused at once, beside the real uses that are not."""

from functools import reduce

import networkx as nx
import numpy as np
import pyarrow as pa
import pytest
import torch
from torch_geometric.data import Data

import dymag_ode as dm
from dymag_ode.config.reading import read_settings
from dymag_ode.config.sections import Config
from dymag_ode.features import encodings
from dymag_ode.graph import memory
from dymag_ode.graph.convert import as_graph
from dymag_ode.graph.options import GraphOptions
from dymag_ode.io.output.writers import Records, write_rows
from dymag_ode.nn.mlp import mlp


def test_no_positional_setting_is_dropped():
    assert dm.Solver("bosh3", 1e-3, atol=1e-4) == dm.Solver(method="bosh3", rtol=1e-3, atol=1e-4)
    with pytest.raises(dm.SettingError, match="method twice: 'bosh3'"):
        dm.Solver("bosh3", method="dopri8")
    every = list(dict(dm.Solver()).values())
    assert dm.Solver(*every) == dm.Solver()
    with pytest.raises(dm.SettingError, match=f"{len(every) + 1} values"):
        dm.Solver(*every, 1)


def doubling(first, then):
    """Each of 22 anchors uses the one before it twice."""
    return "{" + ", ".join([f"a0: &a0 {first}", *(f"a{n + 1}: &a{n + 1} {then.format(n)}" for n in range(22))]) + "}"


@pytest.mark.parametrize(
    "text",
    [
        doubling("[1]", "[*a{0}, *a{0}]"),
        doubling("{k: 1}", "{{<<: [*a{0}, *a{0}]}}"),
        f"[&long {'x' * 100_000}{', *long' * 1000}]",
        "[" * 60 + "]" * 60,
        "{a: " * 600 + "1" + "}" * 600,
        "&self [*self]",
    ],
    ids=["lists", "merges", "text", "deep", "very deep", "cycle"],
)
def test_yaml_that_expands_or_nests_without_bound_is_refused(text, tmp_path):
    (tmp_path / "config.yaml").write_text(f"search: {text}")
    with pytest.raises(dm.LimitError, match=r"config\.yaml .* limit"):
        read_settings(tmp_path / "config.yaml")
    with pytest.raises(dm.LimitError, match=r"search .* limit"):
        read_settings(None, [f"search={text}"])


def test_a_dict_or_a_dotted_key_has_the_same_limits():
    for wrap, count in ((lambda part: [part, part], 40), (lambda part: {"a": part}, 5000)):
        with pytest.raises(dm.LimitError, match="limit"):
            read_settings({"search": reduce(lambda part, _, wrap=wrap: wrap(part), range(count), 1)})
    with pytest.raises(dm.LimitError, match="nested"):
        read_settings(None, ["a." * 5000 + "a=1"])


def test_anchors_work_and_an_override_changes_only_its_own_key(tmp_path):
    (tmp_path / "config.yaml").write_text("data: &same {seed: 1}\ntraining: *same\nmore: {<<: *same, folds: 2}")
    settings = read_settings(tmp_path / "config.yaml", ["training.seed=5"])
    assert settings == {"data": {"seed": 1}, "training": {"seed": 5}, "more": {"seed": 1, "folds": 2}}
    assert read_settings({"features": {"times": list(range(1, 100_001))}})


@pytest.mark.parametrize(
    "settings",
    [
        {"hidden": [10**9]},
        {"hidden": [60_000, 60_000]},
        {"hidden": [8] * 100_000},
        {"name": "gcn", "width": 10**6},
        {"name": "gcn", "depth": 10**6},
        {"name": "gcn", "width": 8000, "depth": 500},
        {"name": "extra_trees", "trees": 10**8},
        {"name": "extra_trees", "leaf": 10**30},
    ],
)
def test_a_huge_model_is_refused_by_name(settings):
    with pytest.raises(dm.SettingError, match=list(settings)[-1]):
        Config(model=settings)


@pytest.mark.parametrize(
    "key", ["features.hops", "features.moments", "features.orders", "data.num_graphs", "data.num_nodes"]
)
def test_a_huge_count_is_refused_by_name(key):
    with pytest.raises(dm.SettingError, match=key):
        Config(**read_settings(None, [f"{key}=100000000"]))


def test_a_huge_field_is_refused_before_its_weights_are_made():
    for field, key in ((dm.NeuralField, "hidden"), (dm.Grand, "channels"), (dm.Grand, "heads"), (dm.GrandPP, "width")):
        with pytest.raises(dm.SettingError, match=f"{key} is .* limit"):
            field(**{key: 10**12})


def test_large_real_models_are_allowed():
    Config(model={"hidden": [8192] * 4})
    Config(model={"name": "gin", "width": 1024, "depth": 128})
    Config(model={"name": "gradient_boosting", "trees": 20_000})


def test_weights_and_sums_that_cannot_fit_are_refused(monkeypatch):
    monkeypatch.setattr(memory, "free_memory", lambda device=None: 2**28)
    with pytest.raises(dm.LimitError, match="from 10,000 to 4,096 units"):
        mlp([4096], 0, 1)(torch.ones(1, 10_000))
    with pytest.raises(dm.LimitError, match="fewer hops or moments"):
        dm.node_features(nx.path_graph(2), "heat", times=1, hops=5000, moments=20)


def test_one_very_long_id_among_many_is_refused_only_by_npz(tmp_path):
    def write(name, count):
        ids = ["x" * 5000, *map(str, range(1, count))]
        rows = Records(pa.table({"id": ids}), np.ones((count, 1), np.float32))
        write_rows(tmp_path / name, lambda: [rows], ["feature"], {}, tmp_path)
        return ids

    with pytest.raises(dm.LimitError, match=r"5,000 characters.*\.parquet"):
        write("many.npz", 60_000)
    assert not list(tmp_path.iterdir())
    write("many.parquet", 60_000)
    assert write("few.npz", 500) == np.load(tmp_path / "few.npz")["ids"].tolist()


def encoded(name, graphs):
    return encodings.encoding(name, as_graph(graphs, GraphOptions()), "node").numpy()


@pytest.mark.parametrize("large", [nx.triangular_lattice_graph(40, 100), nx.gnm_random_graph(2050, 4000, seed=0)])
def test_return_chances_on_a_large_graph_are_the_diagonals_of_the_walks_powers(large):
    graphs = [nx.complete_graph(3), nx.convert_node_labels_to_integers(large), nx.path_graph(4)]
    adjacency = nx.to_scipy_sparse_array(nx.disjoint_union_all(graphs), dtype=float)
    walk = adjacency / adjacency.sum(1).clip(min=1)[:, None]
    power, exact = np.eye(walk.shape[0]), []
    for _ in range(20):
        power = walk.tocsr() @ power
        exact.append(power.diagonal().copy())
    np.testing.assert_allclose(encoded("random_walk", graphs), np.transpose(exact), rtol=1e-4, atol=1e-8)


def test_encodings_that_would_take_too_long_are_refused(monkeypatch):
    edges = torch.randint(100_000, (2, 400_000), generator=torch.Generator().manual_seed(0))
    with pytest.raises(dm.LimitError, match=r"random_walk.*100,000 nodes"):
        encoded("random_walk", Data(edge_index=torch.cat([edges, edges.flip(0)], 1), num_nodes=100_000))
    with pytest.raises(dm.LimitError, match=r"laplacian.*600,000"):
        encoded("laplacian", Data(edge_index=torch.tensor([[0, 1], [1, 0]]), num_nodes=600_000))
    with pytest.raises(dm.LimitError, match="too close together"):
        encoded("laplacian", nx.path_graph(50_000))
    monkeypatch.setattr(encodings, "_EIGENVECTOR_WORK", 10**5)
    with pytest.raises(dm.LimitError, match="too close together"):
        encoded("laplacian", nx.disjoint_union(nx.path_graph(2), nx.path_graph(1000)))
