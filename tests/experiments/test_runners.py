"""The experiments' scripts, at a size that only shows that they work."""

import networkx as nx
import numpy as np
import pytest

import dymag_ode as dm
from experiments import adjoint, cells, peers, recovery, speed, tables, training_step


def test_the_quick_tables_fill_every_cell_and_resume(tmp_path, capsys, monkeypatch):
    pytest.importorskip("gudhi")
    line = ["2:Blocks 100", "1:ER 100 0.04", "5:ER 200 0.08", "figure", "--quick", "--out", str(tmp_path)]
    tables.main(line)
    printed = capsys.readouterr().out
    assert printed.count(" ± ") == 3 * len(tables.PLAN["models"])
    monkeypatch.setattr(cells, "train_fold", None)
    tables.main(line)
    assert capsys.readouterr().out == printed


def test_every_cell_of_every_table_has_valid_candidates(tmp_path):
    (tmp_path / "proteins" / "psicov150").mkdir(parents=True)
    (tmp_path / "molecules").mkdir()
    (tmp_path / "molecules" / "chembl_approved_drugs.csv").touch()
    for task in (task for table in tables.PLAN["tables"].values() for task in table.values()):
        found = [
            tables.candidates({"trivial": "trivial"} | task, model, tmp_path, False) for model in tables.PLAN["models"]
        ]
        assert len({len(each) for each in found[:-1]}) == 1, "every trained model has the same budget"
        assert len({config.data for each in found for config in each}) == 1


@pytest.mark.filterwarnings("ignore:Sparse")
def test_the_peers_compute_our_features():
    matrix = speed.shuffled(nx.petersen_graph())
    for theirs, field in [
        (peers.with_pygsp(matrix, "wave", 10), "wave"),
        (peers.with_eigh(matrix, "heat"), "heat"),
        (peers.with_torchdiffeq(matrix, "heat", 10), "heat"),
        (peers.with_torchdiffeq(matrix, "sprott", 10), dm.Sprott(coupling="weights")),
    ]:
        np.testing.assert_allclose(dm.node_features(matrix, field)[:, 0], theirs, rtol=2e-3, atol=1e-5)


@pytest.mark.parametrize("method", ["backpropagation", "adjoint"])
def test_the_adjoint_experiments_gradient_is_the_exact_one(method):
    assert adjoint.gradient(method, 20, 4, 3)() == pytest.approx(adjoint.exact(4, 3), rel=1e-3)


def test_a_diffusivity_is_recovered():
    field, rate, derivative = recovery.CASES["Diffusivity"]
    assert recovery.recovered(field, 3 * rate, recovery.observed(rate, derivative)) == pytest.approx(rate, rel=0.01)


def test_a_training_step_is_timed_on_both_sides(capsys):
    training_step.main(["--nodes", "16", "--channels", "2"])
    rows = capsys.readouterr().out.splitlines()[2:]
    assert [(row.split()[1], row.count(" ms")) for row in rows] == [("Mesh", 3), ("Clustered", 3)]
