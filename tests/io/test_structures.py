import numpy as np
import pytest
from scipy.spatial.distance import cdist

import dymag_ode as dm
from tests.helpers import quick

gemmi = pytest.importorskip("gemmi")


def atom(chain, number, point, residue="ALA", name=" CA ", altloc=" ", code=" ", record="ATOM", element="C"):
    place = "".join(f"{each:8.3f}" for each in point)
    start = f"{record:6}{1:5} {name}{altloc}{residue:>3} {chain}{number:4}{code}"
    return f"{start}   {place}  1.00  0.00          {element:>2}\n"


@pytest.mark.parametrize("name", ["p.pdb", "p.cif"])
@pytest.mark.parametrize("seed", range(4))
def test_contacts_are_the_pairs_within_the_cutoff(read, name, seed):
    points = np.random.default_rng(seed).normal(0, 2.2, (30, 3)).cumsum(0).round(3)
    text = "".join(atom("A", number, point) for number, point in enumerate(points, 1))
    if name == "p.cif":
        structure = gemmi.read_pdb_string(text)
        structure.setup_entities()
        text = structure.make_mmcif_document().as_string()
    (graph,) = read(text, name, cutoff=6 + seed)
    near = (cdist(points, points) <= 6 + seed) & ~np.eye(30, dtype=bool)
    assert sorted(graph.edge_index.T.tolist()) == np.argwhere(near).tolist()
    np.testing.assert_allclose(graph.pos, points, atol=1e-4)


def test_the_rules_for_models_chains_and_altlocs(read):
    def model(number, shift):
        atoms = [
            atom("A", 1, (shift, 0, 0), "GLY", altloc="A"),
            atom("A", 1, (50, 0, 0), "GLY", altloc="B"),
            atom("A", 1, (3.8, 0, 0), "MSE", code="A", record="HETATM"),
            atom("A", 9, (20, 0, 0)),
            "TER\n",
            atom("B", 1, (23, 0, 0), "TRP"),
            "TER\n",
            atom("B", 2, (1, 1, 1), "CA", "CA  ", record="HETATM", element="CA"),
            atom("B", 3, (2, 2, 2), "HOH", " O  ", record="HETATM", element="O"),
        ]
        return f"MODEL     {number:4}\n{''.join(atoms)}ENDMDL\n"

    text = model(1, 0) + model(2, 0.5)
    (graph,) = read(text, "p.pdb")
    assert (graph.node_id, graph.sequence) == (["A:1", "A:1A", "A:9", "B:1"], "GMAW")
    assert graph.linked.tolist() == [True, False, False, False]
    assert (graph.pos[0, 0], read(text, "p.pdb", model=2)[0].pos[0, 0]) == (0, 0.5)
    assert read(text, "p.pdb", chains="B")[0].node_id == ["B:1"]
    with pytest.raises(dm.InputError, match="no protein chain 'C'"):
        read(text, "p.pdb", chains="C")


def test_a_bad_structure_in_a_folder_keeps_its_row(write, tmp_path, capsys):
    write("a.pdb", "not a structure\n")
    write("b.pdb", atom("A", 1, (0, 0, 0)))
    write("index.csv", "file,note\na.pdb,x\n")
    assert [(graph.graph_id, graph.num_nodes) for graph in dm.read_graphs(tmp_path)] == [("a", 0), ("b", 1)]
    assert "a.pdb has no amino acid" in capsys.readouterr().err


def test_a_run_on_structures_that_the_user_read_remembers_their_cutoff(read, tmp_path):
    (graph,) = read("".join(atom("A", number, (3.8 * number, 0, 0)) for number in range(1, 21)), "p.pdb", cutoff=5)
    dm.run(quick(training={"epochs": 1}), graphs=graph.update({"y": graph.pos[:, 0]}), out=tmp_path / "run")
    assert dm.load(tmp_path / "run").reading.cutoff == 5


def chain(name, residues, height, segment="", first=1):
    lines = (atom(name, number, (3.8 * number, height, 0), each) for number, each in enumerate(residues.split(), first))
    return "".join(f"{line[:72]}{segment:4}{line[76:]}" for line in lines)


@pytest.mark.parametrize("between", ["TER\n", ""])
@pytest.mark.parametrize("name", " A")
def test_chains_that_share_a_name_are_all_read(read, name, between):
    (graph,) = read(chain(name, "ALA HIE GLY", 0) + between + chain(name, "CYX LYS SER", 6) + "END\n", "p.pdb")
    assert (graph.sequence, graph.linked.tolist()) == ("AHGCKS", [True, True, False] * 2)
    assert graph.node_id == [f"{name.strip()}_{copy}:{number}" for copy in (1, 2) for number in (1, 2, 3)]


def test_charmm_segments_are_chains_in_every_model(read):
    def model(number):
        segments = (
            chain("P", "MET HSE HSD", 9 * place + number, f"PRO{end}", 5 - place) for place, end in enumerate("ABCD")
        )
        return f"MODEL     {number:4}\n{''.join(segments)}ENDMDL\n"

    (graph,) = read(text := model(1) + model(2), "p.pdb", model=2, chains="P")
    assert (graph.sequence, graph.pos[::3, 1].tolist()) == ("MHH" * 4, [2, 11, 20, 29])
    assert read(text, "p.pdb", chains="PROB")[0].node_id == ["PROB:4", "PROB:5", "PROB:6"]


def test_a_structure_pasted_with_no_break_spaces_is_the_same(read):
    assert read(chain(" ", "ALA GLY", 0).replace(" ", "\xa0"), "p.pdb")[0].node_id == [":1", ":2"]
