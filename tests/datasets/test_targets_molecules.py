"""Chemical descriptors and backbone geometry, on graphs as the readers give them."""

import networkx as nx
import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation
from torch_geometric.data import Batch

import dymag_ode as dm
from dymag_ode.datasets.targets.catalogue import TARGETS
from dymag_ode.io.molecules.atoms import ATOM_COLUMNS, molecule_graphs

# TPSA is summed from the fragments in Table 1 of Ertl et al. 2000.
MOLECULES = {
    "CCO": (20.23, 0),
    "C1CCCCC1": (0, 0),
    "C1=CC=NC=C1": (12.89, 1),
    "c1ccc2ccccc2c1": (0, 2),
    "c1ccsc1": (0, 1),
    "CC(=O)Oc1ccccc1C(=O)O": (2 * 17.07 + 9.23 + 20.23, 1),
    "CC(=O)[O-].[Na+]": (17.07 + 23.06, 0),
    "not a molecule": (np.nan, np.nan),
    "": (np.nan, np.nan),
}


def test_descriptors_have_their_published_values():
    graphs = molecule_graphs(list(MOLECULES), ATOM_COLUMNS)
    found = np.hstack([TARGETS[name].values(graphs) for name in ("tpsa", "aromatic_rings")])
    np.testing.assert_allclose(found, list(MOLECULES.values()), atol=1e-9)


def test_without_leaks_no_input_says_what_is_aromatic():
    benzene, hexane = graphs = molecule_graphs(["c1ccccc1", "C1CCCCC1"], ["C", "aromatic", "in_ring"])
    safe, columns = TARGETS["aromatic_rings"].without_leaks(graphs, ["C", "aromatic", "in_ring"])
    assert columns == ["C", "in_ring"]
    assert all(torch.equal(value, safe[1][name]) for name, value in safe[0] if torch.is_tensor(value))
    assert not torch.equal(benzene.x, hexane.x)
    assert not torch.equal(benzene.edge_attr, hexane.edge_attr)


def chain(phi, psi, omega):
    """N, Cα and C of each residue, `[residues, 3, 3]`, from ideal bonds and these angles in degrees."""
    atoms, frame = [np.zeros(3)], Rotation.identity()
    for angles in zip(phi, psi, omega, strict=True):
        for length, torsion, bend in zip((1.458, 1.525, 1.329), angles, (111.2, 116.2, 121.7), strict=True):
            atoms.append(atoms[-1] + frame.apply([length, 0, 0]))
            frame = frame * Rotation.from_euler("XZ", [torsion, 180 - bend], degrees=True)
    return np.reshape(atoms[:-1], (-1, 3, 3))


def read(path, backbone, skip=(), chains="A" * 99):
    """Write a PDB file without the atoms `(residue, name)` in `skip`, and read it."""
    lines = [
        f"ATOM  {3 * i + j + 1:5}  {name:<3} GLY {chains[i]}{i + 1:4}    "
        f"{x:8.3f}{y:8.3f}{z:8.3f}  1.00  0.00{name[0]:>12}"
        for i, residue in enumerate(backbone)
        for j, (name, (x, y, z)) in enumerate(zip(("N", "CA", "C"), residue, strict=True))
        if (i, name) not in skip
    ]
    path.write_text("\n".join([*lines, "END\n"]))
    return dm.read_graphs(path)


def test_dihedrals_are_those_that_built_the_chain(tmp_path):
    phi, psi = np.random.default_rng(0).uniform(-180, 180, (2, 8))
    graphs = read(tmp_path / "chain.pdb", chain(phi, psi, [180] * 8))
    phi[0] = psi[-1] = np.nan
    expected = np.column_stack([part(np.radians(angle)) for angle in (phi, psi) for part in (np.sin, np.cos)])
    np.testing.assert_allclose(TARGETS["dihedrals"].values(graphs * 2), np.vstack([expected] * 2), atol=5e-3)


def test_a_right_handed_helix_has_negative_angles(tmp_path):
    (helix,) = read(tmp_path / "helix.pdb", chain([-57] * 6, [-47] * 6, [180] * 6))
    assert torch.det(helix.pos[:4].diff(dim=0)) > 0
    assert (TARGETS["dihedrals"].values(helix)[1:-1, [0, 2]] < 0).all()


def test_residues_are_nearer_across_a_cis_bond(tmp_path):
    graphs = read(tmp_path / "cis.pdb", chain([-120] * 4, [130] * 4, [180, 0, 180, 180]))
    np.testing.assert_allclose(TARGETS["residue_distance"].values(graphs)[:, 0], [3.8, 2.8, 3.8, np.nan], atol=0.05)


def test_nothing_spans_a_break_the_end_of_a_chain_or_a_missing_atom(tmp_path):
    skip = [(3, "N"), (3, "CA"), (3, "C"), (8, "N")]
    graphs = read(tmp_path / "gaps.pdb", chain([-120] * 10, [130] * 10, [180] * 10), skip, "AAAAAABBBB")
    residues = np.array([0, 1, 2, 4, 5, 6, 7, 8, 9])
    angles, distance = (np.isnan(TARGETS[name].values(graphs)) for name in ("dihedrals", "residue_distance"))
    assert residues[angles[:, 0]].tolist() == [0, 4, 6, 8]
    assert residues[angles[:, 2]].tolist() == [2, 5, 7, 8, 9]
    assert residues[distance[:, 0]].tolist() == [2, 5, 9]


@pytest.mark.parametrize("name", ["dihedrals", "residue_distance"])
def test_without_leaks_no_input_holds_coordinates(tmp_path, name):
    backbone = chain([-57] * 3, [-47] * 3, [180] * 3)
    graphs = read(tmp_path / "one.pdb", backbone) + read(tmp_path / "other.pdb", backbone * 1.05)
    for graph in graphs:
        graph.edge_weight = graph.pos[graph.edge_index].diff(dim=0)[0].norm(dim=1)
    (one, other), _ = TARGETS[name].without_leaks(graphs)
    assert all(torch.equal(value, other[key]) for key, value in one if torch.is_tensor(value))
    assert {"x", "edge_index"} <= set(one.keys())
    assert "backbone" in graphs[0]


@pytest.mark.parametrize(("name", "remedy"), [("tpsa", "SMILES"), ("dihedrals", "PDB")])
def test_graphs_of_another_kind_are_refused(name, remedy):
    for graphs in ([nx.path_graph(3)], nx.path_graph(3), Batch.from_data_list(molecule_graphs(["C", "N"], ["C"]))):
        with pytest.raises(dm.InputError, match=remedy):
            TARGETS[name].values(graphs)
