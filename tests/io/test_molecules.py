import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from torch_geometric.data import Batch

import dymag_ode as dm
from dymag_ode.datasets.scaffolds import scaffold_split, scaffolds
from dymag_ode.io.molecules.atoms import ATOM_COLUMNS, molecule_graphs

Chem = pytest.importorskip("rdkit.Chem")

PIECES = [
    "C",
    "N",
    "O",
    "S",
    "C(=O)",
    "C(Cl)",
    "c1ccccc1",
    "c1cc[nH]c1",
    "C1CC1",
    "[N+](C)(C)",
    "C([O-])",
    "C#C",
    "[Si]",
]
SMILES = st.lists(st.sampled_from(PIECES), min_size=1, max_size=6).map("".join).filter(Chem.MolFromSmiles)


@settings(max_examples=40, deadline=None, derandomize=True, database=None)
@given(st.lists(SMILES, min_size=1, max_size=3), st.booleans())
def test_atoms_and_bonds_are_rdkits(texts, blocks):
    mols = list(map(Chem.MolFromSmiles, texts))
    records = [Chem.MolToMolBlock(Chem.AddHs(mol)) for mol in mols] if blocks else texts
    for mol, graph in zip(mols, molecule_graphs(records, ATOM_COLUMNS, blocks), strict=True):
        for atom, row in zip(mol.GetAtoms(), graph.x.tolist(), strict=True):
            expected = dict.fromkeys(ATOM_COLUMNS, 0) | {
                atom.GetSymbol().replace("Si", "other"): 1,
                "aromatic": atom.GetIsAromatic(),
                "in_ring": atom.IsInRing(),
                "hydrogens": atom.GetTotalNumHs(),
                "positive" if atom.GetFormalCharge() > 0 else "negative": abs(atom.GetFormalCharge()),
            }
            assert row == list(expected.values())
        assert graph.num_edges == 2 * mol.GetNumBonds()
        for ends, row in zip(graph.edge_index.T.tolist(), graph.edge_attr.tolist(), strict=True):
            bond = mol.GetBondBetweenAtoms(*ends)
            assert row == [*(bond.GetBondTypeAsDouble() == order for order in (1, 2, 3, 1.5)), bond.IsInRing()]


def test_a_bad_molecule_keeps_its_row_and_is_reported_with_its_line(read, capsys):
    rows = (
        "salt,[Na+].[Cl-],1\n\nbroken,C1CC,2\nmethane,C,\nempty,,4\nvalence,N(C)(C)(C)C,5\nlong,"
        + "C" * 30_000
        + ",6\n"
    )
    graphs = read("name,SMILES,y\n" + rows, target="y")
    assert [graph.graph_id for graph in graphs] == ["salt", "broken", "methane", "empty", "valence", "long"]
    assert [graph.num_nodes for graph in graphs] == [2, 0, 1, 0, 0, 0]
    assert [bool(graph.failure) for graph in graphs] == [False, True, False, True, True, True]
    assert Batch.from_data_list(graphs).y_mask[:, 0].tolist() == [True, True, False, True, True, True]
    report = capsys.readouterr().err
    assert all(f"line {line}:" in report for line in (4, 6, 7, 8))


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("m.smi", "CC(=O)O acetic acid\nCC#N 007\n"),
        ("m.smi", "smiles\tname\nCC(=O)O\tacetic acid\nCC#N\t007\n"),
        ("m.csv", "CC(=O)O,acetic acid\nCC#N,007\n"),
        ("m.csv", "Plate 4\nName;Canonical_SMILES\nacetic acid;CC(=O)O\n007;CC#N\n"),
        ("m.csv", "mol,id\nCC(=O)O,acetic acid\nCC#N,007\n"),
    ],
)
def test_the_way_molecules_are_saved_changes_nothing(read, name, text):
    assert [(graph.graph_id, graph.num_nodes) for graph in read(text, name)] == [("acetic acid", 4), ("007", 3)]


def test_an_sdf_gives_titles_fields_and_failed_records(read, capsys):
    good = Chem.MolToMolBlock(Chem.MolFromSmiles("CCO")).removeprefix("\n")
    bad = good.replace(" O ", " Qq")
    records = [
        f"{title}\n{block}> <pKa>\n{y}\n\n$$$$\n" for title, block, y in [("a", good, 1), ("b", bad, 2), ("", good, 3)]
    ]
    graphs = read("".join(records), "m.sdf", target="pKa")
    assert [(graph.graph_id, graph.num_nodes, graph.y.item()) for graph in graphs] == [
        ("a", 3, 1),
        ("b", 0, 2),
        ("3", 3, 3),
    ]
    assert f"line {len(records[0].splitlines()) + 1}:" in capsys.readouterr().err


def test_two_columns_of_smiles_need_a_choice(read):
    text = "reactant_smiles,product_smiles\nCCO,CC(=O)O\n"
    with pytest.raises(dm.InputError, match="Set `smiles`"):
        read(text)
    assert read(text, smiles="product_smiles", columns=["O"])[0].x.tolist() == [[0], [0], [1], [1]]


@pytest.mark.parametrize("seed", [None, 1])
def test_no_scaffold_is_in_two_parts(seed):
    texts = [f"{'C' * tail}C1{'C' * ring}1" for ring in range(2, 12) for tail in (1, 2)] + ["broken"]
    graphs = molecule_graphs(texts, ATOM_COLUMNS)
    parts = scaffold_split(graphs, seed=seed)
    assert [len(part) for part in parts] == [16, 2, 2]
    assert sum(len({row // 2 for row in part}) for part in parts) == 10
    assert scaffolds(graphs)[-1] is None


@pytest.mark.parametrize("text", ["C1CC1N->[Pt]<-N", "c1ccccc1~C", "[Rh]$[Rh]", "C1CC1C=C" * 70])
def test_unusual_bonds_and_large_molecules_keep_every_bond(text):
    mol, (graph,) = Chem.MolFromSmiles(text), molecule_graphs([text], ATOM_COLUMNS)
    assert graph.num_edges == 2 * mol.GetNumBonds()
    for ends, row in zip(graph.edge_index.T.tolist(), graph.edge_attr.tolist(), strict=True):
        bond = mol.GetBondBetweenAtoms(*ends)
        kinds = [bond.GetBondType().name == name for name in ("SINGLE", "DOUBLE", "TRIPLE", "AROMATIC")]
        assert row == [*kinds, bond.IsInRing()]


@pytest.mark.parametrize(
    "text",
    [
        'smiles,logS\n"CCO\n",1.5\n"CCCN\n",0.5\n',
        '"my\nnote";smiles;logS\n"a, b\nc, d\n\ne";CCO;1,5\n"""f""\ng";CCCN;0,5\n',
        '"smiles" "logS"\n"1" "CCO" 1.5\n"2" "CCCN" 0.5\n',
    ],
)
def test_line_breaks_in_cells_and_row_names_change_no_molecule(read, text):
    assert [(graph.num_nodes, graph.y.item()) for graph in read(text, target="logS")] == [(3, 1.5), (4, 0.5)]
