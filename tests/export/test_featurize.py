import errno
import json
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from pyarrow import parquet
from scipy.linalg import expm

import dymag_ode as dm
from dymag_ode.export import featurize, parts
from dymag_ode.io.output import writers

MOLECULES = "id,smiles\na,CCO\nb,C1CC\nc,[Na+].[Cl-]\nd,c1ccccc1\ne,(\nf,)\ng,\nh,CC(C)N\n"


def load(name):
    """The keys, the features and the settings, each read with the format's usual library."""
    if name.endswith(".npz"):
        with np.load(name) as file:
            keys = {key.replace("ids", "id"): file[key] for key in set(file) - {"features", "columns", "settings"}}
            return (
                pd.DataFrame(keys),
                pd.DataFrame(file["features"], columns=file["columns"]),
                json.loads(str(file["settings"])),
            )
    if name.endswith(".csv"):
        table = pd.read_csv(name, dtype=dict.fromkeys(["id", "graph", "source", "target"], str))
        settings = Path(f"{name}.json").read_text()
    else:
        table, settings = pd.read_parquet(name), parquet.read_schema(name).metadata[b"dymag_ode"]
    return table.select_dtypes(exclude="number"), table.select_dtypes("number"), json.loads(settings)


def assert_close(found, expected):
    np.testing.assert_allclose(found, expected.flatten(1), rtol=1e-3, atol=1e-6)


@pytest.mark.parametrize("name", ["out.npz", "out.parquet", "out.csv"])
def test_a_columns_name_says_what_it_holds(command, mesh, small_blocks, name):
    command(f"featurize mesh.csv -o {name} --times 0.5,2 --set dynamics.diffusivity=0.7 --hops 3")
    keys, features, settings = load(name)
    assert keys.to_dict("list") == {"id": list(map(str, mesh))}
    heat = expm(-0.7 * 2 * nx.normalized_laplacian_matrix(mesh).toarray())
    near = nx.floyd_warshall_numpy(mesh, weight=None) <= 2
    np.testing.assert_allclose(features["heat_unit_t2_k2_m3"], (heat**3 * near).sum(1), rtol=2e-3)
    assert features.shape == (42, 2 * 3 * 4)
    assert (settings["format"], settings["level"], settings["features"]["times"]) == (1, "node", [0.5, 2])
    assert settings["dynamics"] == [{"name": "heat", "diffusivity": 0.7}]
    assert {path.name for path in Path().iterdir()} - {"out.csv.json"} == {"mesh.csv", name}


@pytest.mark.parametrize("level", ["node", "edge", "graph"])
def test_blocks_add_up_to_the_librarys_features(command, mesh, small_blocks, level):
    command(f"featurize mesh.csv -o out.npz --level {level} --dynamics heat --dynamics", "{name: wave, speed: 2}")
    keys, features, _ = load("out.npz")
    assert_close(features, getattr(dm, f"{level}_features")(mesh, ["heat", dm.Wave(2.0)]))
    assert [name[:4] for name in features.columns[[0, -1]]] == ["heat", "wave"]
    if level == "edge":
        assert keys[["source", "target"]].astype(int).to_numpy().tolist() == sorted(map(sorted, mesh.edges))


def test_edges_can_be_pooled_into_a_graph(command, mesh):
    command("featurize mesh.csv -o out.npz --set sources=edges")
    assert_close(load("out.npz")[1], dm.graph_features(mesh, "heat", sources="edges"))


@pytest.mark.parametrize("level", ["node", "edge", "graph"])
def test_context_columns_hold_the_whole_signal_with_its_sign(command, mesh, small_blocks, level):
    charge = np.random.default_rng(0).normal(size=42)
    pd.DataFrame({"id": list(mesh), "charge": charge}).to_csv("nodes.csv", index=False)
    command(f"featurize mesh.csv -o out.parquet --level {level} --nodes nodes.csv --signal x --set context=true")
    features = load("out.parquet")[1]
    cubes = (expm(-2 * nx.normalized_laplacian_matrix(mesh).toarray()) @ charge) ** 3
    expected = {"node": cubes, "edge": cubes[sorted(map(sorted, mesh.edges))].sum(1), "graph": cubes.sum()}[level]
    name = "heat_charge_t2_context_m3" + "_s1" * (level == "graph")
    np.testing.assert_allclose(features[name], expected, rtol=2e-3, atol=1e-5)


@pytest.mark.parametrize("name", ["out.npz", "out.parquet", "out.csv"])
@pytest.mark.parametrize(
    ("level", "owners"), [("graph", "abcdefgh"), ("node", "aaabccddddddefghhhh"), ("edge", "aabddddddefghhh")]
)
def test_a_failed_molecule_keeps_one_row(command, small_blocks, name, level, owners):
    pytest.importorskip("rdkit")
    Path("m.csv").write_text(MOLECULES)
    report = command(f"featurize m.csv -o {name} --level {level} --signal x --times 1 --hops 2 --set columns=[O,C]")
    keys, features, _ = load(name)
    assert "".join(keys["id" if level == "graph" else "graph"]) == owners
    failed = np.isin(list(owners), list("befg"))
    assert keys["status"].str.startswith("failed").tolist() == failed.tolist()
    assert features[failed].isna().all(axis=None)
    good = [graph for graph in dm.read_graphs("m.csv", columns=["O", "C"]) if not graph.failure]
    assert_close(features[~failed], getattr(dm, f"{level}_features")(good, "heat", signal="x", times=1, hops=2))
    assert features.columns[0].startswith("heat_O_t1_k1_m1")
    assert all(f"m.csv, line {line}:" in report for line in (3, 6, 7, 8))


def test_a_graph_without_edges_gives_an_empty_table(command):
    Path("loop.csv").write_text("source,target\na,a\n")
    for name in ("out.npz", "out.parquet"):
        command(f"featurize loop.csv -o {name} --level edge")
        assert load(name)[1].shape == (0, 200)


def test_an_id_never_becomes_a_formula(command):
    Path("g.csv").write_text('source,target\n=1+1,@cmd\n+A1,-1\n-A1,"a,""b"\n')
    command("featurize g.csv -o out.csv")
    command("featurize g.csv -o out.parquet")
    assert load("out.csv")[0]["id"].tolist() == ["'=1+1", "'@cmd", "'+A1", "-1", "'-A1", 'a,"b']
    assert load("out.parquet")[0]["id"].tolist() == ["=1+1", "@cmd", "+A1", "-1", "-A1", 'a,"b']


@pytest.fixture
def saved(monkeypatch):
    """The blocks that have been saved. The third save fails, once, as on a full disk."""
    names, save = [], parts.Parts.save

    def failing(self, name, part):
        names.append(name)
        if len(names) == 3:
            raise OSError(errno.ENOSPC, "No space left on device")
        save(self, name, part)

    monkeypatch.setattr(parts.Parts, "save", failing)
    return names


def test_a_stopped_job_resumes_and_spares_the_old_output(command, mesh, small_blocks, saved):
    Path("out.npz").write_text("old")
    assert "Make room" in command("featurize mesh.csv -o out.npz", status=1)
    assert Path("out.npz").read_text() == "old"
    assert "Resuming: 2 finished blocks" in command("featurize mesh.csv -o out.npz")
    assert len(saved) == 6  # five blocks, of which only the third was computed twice
    assert_close(load("out.npz")[1], dm.node_features(mesh, "heat"))


@pytest.mark.parametrize("change", ["setting", "input", "cut", "bit"])
def test_parts_of_another_job_or_damaged_ones_are_not_used(command, mesh, small_blocks, saved, change):
    command("featurize mesh.csv -o out.npz", status=1)
    if change == "input":
        mesh.edges[next(iter(mesh.edges))]["weight"] = 50
        nx.write_weighted_edgelist(mesh, "mesh.csv", delimiter=",")
    for part in Path(".out.npz.parts").glob("*.arrow") if change in ("cut", "bit") else ():
        content = bytearray(part.read_bytes())
        content[len(content) // 2] ^= change == "bit"  # among the features, where Arrow sees nothing wrong
        part.write_bytes(content[:-50] if change == "cut" else content)
    laplacian = "rw" if change == "setting" else "sym"
    command(f"featurize mesh.csv -o out.npz --set laplacian={laplacian}")
    assert len(saved) == 3 + 5
    assert_close(load("out.npz")[1], dm.node_features(mesh, "heat", laplacian=laplacian))


def test_a_failed_write_leaves_no_file(command, mesh, monkeypatch):
    def half(path, *_):
        path.write_text("half")
        raise OSError("No space left on device")

    monkeypatch.setitem(writers._WRITERS, ".csv", half)
    command("featurize mesh.csv -o out.csv", status=1)
    assert not list(Path().rglob("*out.csv"))


def test_a_csv_and_its_settings_are_replaced_together(command, mesh, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    command("featurize mesh.csv -o out.csv --times 1")
    before = [Path(name).read_bytes() for name in ("out.csv", "out.csv.json")]
    monkeypatch.setattr(Path, "write_text", full)
    command("featurize mesh.csv -o out.csv --times 2", status=1)
    assert [Path(name).read_bytes() for name in ("out.csv", "out.csv.json")] == before


def test_two_commands_cannot_share_an_output(command, mesh, tmp_path):
    with parts.work_folder(tmp_path / "out.npz"):
        assert "Another command" in command("featurize mesh.csv -o out.npz", status=1)


def test_a_job_too_large_for_the_disk_is_refused_at_once(command, mesh, monkeypatch):
    usage = featurize.shutil.disk_usage(".")._replace(free=100)
    monkeypatch.setattr(featurize.shutil, "disk_usage", lambda _: usage)
    assert "GB of disk" in command("featurize mesh.csv -o out.npz", status=1)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("-o mesh.csv", "would be lost"),
        ("-o out.xlsx", ".npz, .parquet, .csv"),
        ("-o out.npz --dynamics waev", "Did you mean 'wave'"),
        ("-o out.npz --set hopps=2", "Did you mean 'hops'"),
        ("-o out.npz --times 2,1", "increasing"),
        ("-o out.npz --times 100000 --hops 100", "limit"),
        ("-o out.npz --signal x", "--set nodes="),
        ("-o out.npz --signal x --nodes nodes.csv", "node '0' has no value for 'mass'"),
        ("-o out.npz --level edge --set sources=edges", "--level graph"),
    ],
)
def test_a_mistake_is_one_message_and_loses_nothing(command, mesh, arguments, message):
    Path("nodes.csv").write_text("id,mass\n1,2.5\n")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert message in command(f"featurize mesh.csv {arguments}", status=1)
    assert {path: path.read_bytes() for path in Path().iterdir()} == before
