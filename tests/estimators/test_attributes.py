"""What the waveform models read of each node."""

import networkx as nx
import numpy as np
import pytest
import torch

import dymag_ode as dm
from dymag_ode.datasets.dataset import unlabelled
from dymag_ode.datasets.targets.catalogue import TARGETS
from dymag_ode.estimators.core.atom_attributes import atom_attributes
from dymag_ode.estimators.core.attributes import NodeAttributes
from dymag_ode.estimators.core.graph_store import GraphStore
from dymag_ode.features.config import FeatureConfig
from dymag_ode.io.molecules.atoms import ATOM_COLUMNS, molecule_graphs
from tests.helpers import from_networkx

FEATURES = FeatureConfig()
DRUGS = [
    "CC(=O)Nc1ccc(O)cc1",
    "N#Cc1cc[nH]c1C=C=C",
    "C[C@H](N)C(=O)[O-]",
    "Cl[C@@H]1C[C@H]1c1ccc2ncccc2c1",
    "C1CC2CCC1C2",
    "C1CCC1C1CCCCCC1S(=O)(=O)N",
    "C1CCCCCCCC1.[Na+]",
]


@pytest.fixture
def chem():
    return pytest.importorskip("rdkit.Chem")


def valid(graphs):
    return GraphStore(graphs).graph(FEATURES)


def flags(texts, blocks=False):
    graph = valid(molecule_graphs(texts, ATOM_COLUMNS, blocks))
    return atom_attributes(graph, graph.node["x"].numpy())


def fitted(graphs, rows=None, **settings):
    attributes = NodeAttributes(**settings)
    attributes.fit(GraphStore(graphs), FEATURES, "graph", np.arange(len(graphs)) if rows is None else np.array(rows))
    return attributes


def with_x(x):
    return from_networkx(nx.path_graph(len(x)), x=torch.as_tensor(x))


@pytest.mark.parametrize("smiles", DRUGS[:-1])
def test_an_atoms_flags_are_rdkits(chem, smiles):
    found = flags([smiles])
    for atom in chem.MolFromSmiles(smiles).GetAtoms():
        label, hydrogens = atom.GetPropsAsDict(True, True).get("_CIPCode"), atom.GetTotalNumHs()
        expected = {
            f"degree {atom.GetDegree()}": True,
            f"hydrogens {hydrogens}": True,
            str(atom.GetHybridization()).lower(): True,
            **{f"ring of {size}": atom.IsInRingSize(size) for size in range(3, 8)},
            "R centre": label == "R",
            "S centre": label == "S",
            "NH": atom.GetSymbol() == "N" and hydrogens > 0,
            "OH": atom.GetSymbol() == "O" and hydrogens > 0,
            "aromatic N": atom.GetSymbol() == "N" and atom.GetIsAromatic(),
        }
        assert {name: bool(found[name][atom.GetIdx()]) for name in expected} == expected


def test_every_spelling_of_a_molecule_has_the_same_atoms(chem):
    def atoms(texts, blocks=False):
        return sorted(np.column_stack(list(flags(texts, blocks).values())).tolist())

    mols = [chem.MolFromSmiles(smiles) for smiles in [*DRUGS, "C12C3C4C1C5C2C3C45"]]
    expected = atoms([chem.MolToSmiles(mol) for mol in mols])
    assert atoms([chem.MolToRandomSmilesVect(chem.AddHs(mol), 1, 7)[0] for mol in mols]) == expected
    assert atoms([chem.MolToMolBlock(mol) for mol in mols], blocks=True) == expected
    assert atoms(["[CH3:1][C@H]([CH3:2])O"]) == atoms(["CC(C)O"])


def test_stereochemistry_leaves_a_data_sets_fingerprint_as_it_was(chem):
    graphs = molecule_graphs(DRUGS, ATOM_COLUMNS)
    before = unlabelled("", graphs, DRUGS).fingerprint()
    for graph in graphs:
        del graph.cip_label
    assert unlabelled("", graphs, DRUGS).fingerprint() == before


def test_nothing_is_derived_that_could_restate_a_withheld_or_unwanted_column(chem):
    graphs = molecule_graphs(["c1ccccc1", "C1=CCCC=C1", "c1ccncc1"], ATOM_COLUMNS)
    assert fitted(graphs).are_atoms
    safe, columns = TARGETS["aromatic_rings"].without_leaks(graphs, ATOM_COLUMNS)
    assert fitted(safe).columns == len(columns) + 1
    elements = molecule_graphs(["c1ccccc1", "C1CCCCC1", "CCN"], ["C", "N"])
    table = fitted(elements)(valid(elements))
    assert torch.equal(table[:6], table[6:12])
    for graph in graphs:
        graph.x = torch.rand(graph.num_nodes, len(ATOM_COLUMNS), generator=torch.Generator().manual_seed(0))
    assert not fitted(graphs).are_atoms


def test_molecules_without_their_bond_types_are_refused_by_a_model_that_read_them(chem):
    graphs = molecule_graphs(DRUGS, ATOM_COLUMNS)
    attributes = fitted(graphs)
    assert attributes(valid(molecule_graphs(["O"], ATOM_COLUMNS))).shape == (1, attributes.columns)
    del graphs[0].edge_attr
    with pytest.raises(dm.InputError, match="types of bonds"):
        attributes(valid(graphs[:1]))


def test_amounts_become_their_ranks_in_training_and_labels_stay():
    amounts = np.exp(np.arange(65.0))
    graphs = [with_x(np.c_[amounts, amounts == 1]), with_x([[1e99, 1], [np.nan, 0], [-5, 0]])]
    attributes = fitted(graphs, rows=[0])
    table = attributes(valid(graphs)).numpy()
    np.testing.assert_allclose(table[:, 0], [*np.linspace(0, 1, 65), 1, 0.5, 0], atol=1e-6)
    assert np.flatnonzero(table[:, 1]).tolist() == [0, 65]
    assert table[-3:, 2].tolist() == [0, 1, 0]
    with pytest.raises(dm.InputError, match="had 2 in training"):
        attributes(valid(with_x(np.ones((3, 4)))))


@pytest.mark.parametrize("share", [0.1, 1])
def test_wide_attributes_keep_their_leading_components_and_load_as_they_were(share):
    random, topic = np.random.default_rng(0), np.arange(60) % 2
    x = (random.random((60, 400)) < share) * (np.arange(400) % 2 == topic[:, None]) * (1 + random.random((60, 400)))
    attributes, loaded = fitted([with_x(x)], width=4), NodeAttributes(width=4)
    loaded.load_state_dict(attributes.state_dict())
    table = loaded(valid(with_x(x)))
    assert table.shape == (60, loaded.columns) == (60, 5)
    assert torch.equal(table, attributes(valid(with_x(x))))
    assert max(abs(np.corrcoef(column, topic)[0, 1]) for column in table.T) > 0.9


def test_graphs_without_attributes_have_their_degree_and_their_weight():
    star = nx.star_graph(3)
    assert fitted([star])(valid(star)).tolist() == [[1], [0], [0], [0]]
    assert fitted([with_x(np.eye(3))], reads_x=False).columns == 1
    star[0][1]["weight"], star[0][2]["weight"], star[0][3]["weight"] = 5.0, 1.0, 1.0
    assert fitted([star])(valid(star))[:, 1].argsort(stable=True).tolist() == [2, 3, 1, 0]
    assert fitted([nx.empty_graph(0)])(valid(star)).shape == (4, 1)
