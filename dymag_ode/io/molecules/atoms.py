"""Build a molecule's graph through RDKit: a node for each heavy atom, and an edge for each bond."""

import re
from collections.abc import Callable, Sequence
from functools import cache
from itertools import chain, pairwise
from typing import Any

import numpy as np
import torch
from torch_geometric.data import Data

from dymag_ode.errors import InputError, import_extra, suggest

ELEMENTS = {"C": 6, "N": 7, "O": 8, "F": 9, "P": 15, "S": 16, "Cl": 17, "Br": 35, "I": 53}
ELEMENT_COLUMNS = (*ELEMENTS, "other")
ATOM_COLUMNS = (*ELEMENT_COLUMNS, "aromatic", "in_ring", "hydrogens", "positive", "negative")
BOND_COLUMNS = ("single", "double", "triple", "aromatic", "in_ring")
MAX_LENGTH = 20_000  # characters of SMILES; RDKit's ring search takes minutes on far larger molecules
_MAX_DENSE = 300  # atoms
_ORDERS = {"SINGLE": 1, "DOUBLE": 2, "TRIPLE": 3, "AROMATIC": 1.5}  # the columns of edge_attr, before in_ring


def rdkit() -> Any:
    return import_extra("rdkit.Chem", "chem")


def without_rdkit_log() -> Any:
    """For a `with`. RDKit would print each failure, which is reported with its row instead."""
    return import_extra("rdkit.rdBase", "chem").BlockLogs()


def atom_columns(wanted: Sequence[str]) -> list[str]:
    """The columns of x. `element` stands for all the one-hot elements."""
    names = [each for name in wanted for each in (ELEMENT_COLUMNS if name == "element" else [name])]
    if unknown := [name for name in names if name not in ATOM_COLUMNS]:
        raise InputError(f"Atoms have no column {unknown[0]!r}. {suggest(unknown[0], ('element', *ATOM_COLUMNS))}")
    return names or list(ATOM_COLUMNS)


def _parser(blocks: bool) -> Callable[[str], Any]:
    """A function from text to a molecule, or to the reason that there is none."""
    chem = rdkit()
    params = chem.SmilesParserParams()
    params.sanitize = params.removeHs = params.parseName = False
    # Stereochemistry, conjugation and hybridisation take a third of RDKit's time, and most molecules need none of them.
    unused = ("SETCONJUGATION", "SETHYBRIDIZATION", "CLEANUPCHIRALITY", "CLEANUPATROPISOMERS")
    steps = chem.SANITIZE_ALL & ~sum(getattr(chem, f"SANITIZE_{name}", 0) for name in unused)

    def parse(text: str) -> Any:
        if not blocks and not (0 < len(text) <= MAX_LENGTH and text.isascii()):
            long = f"the SMILES is longer than the limit of {MAX_LENGTH:,} characters"
            return "the SMILES is empty" if not text else long if text.isascii() else "the SMILES is not ASCII"
        mol = chem.MolFromMolBlock(text, sanitize=False) if blocks else chem.MolFromSmiles(text, params)
        if mol is None or not mol.GetNumAtoms():
            return "the record is not a molecule" if blocks else f"{text!r:.60} is not valid SMILES"
        try:
            chem.SanitizeMol(mol, steps)
            return mol if mol.GetNumAtoms() == mol.GetNumHeavyAtoms() else _without_hydrogens(chem, mol)
        except (ValueError, RuntimeError) as error:
            return re.sub(r"\s+", " ", str(error))

    return parse


def _without_hydrogens(chem: Any, mol: Any) -> Any:
    params = chem.RemoveHsParameters()
    params.removeDefiningBondStereo = params.removeIsotopes = params.removeMapped = True
    return chem.RemoveHs(mol, params)


def molecule_graphs(texts: Sequence[str], columns: Sequence[str], blocks: bool = False) -> list[Data]:
    """A graph for each SMILES, or each molblock. One that cannot be parsed has no nodes, and says why."""
    parse, graphs = _parser(blocks), []
    with without_rdkit_log():
        for start in range(0, len(texts), 64):  # few enough molecules to stay in the processor's cache
            batch = texts[start : start + 64]
            mols = [parse(text) for text in batch]
            smiles = [rdkit().MolToSmiles(mol) if not isinstance(mol, str) else "" for mol in mols] if blocks else batch
            graphs += _graphs(mols, smiles, columns)
    return graphs


def _arcs(chem: Any, mol: Any) -> tuple[np.ndarray, np.ndarray]:
    """The sorted places of a molecule's arcs in its flat adjacency matrix, and their bond orders.

    RDKit takes longer to hand out its bonds one by one than to parse them, so the matrix is used where it can be.
    """
    size = mol.GetNumAtoms()
    if 0 < size <= _MAX_DENSE:
        matrix = chem.GetAdjacencyMatrix(mol, True).ravel()
        places = (matrix > 0).nonzero()[0]
        if len(places) == 2 * mol.GetNumBonds():  # it leaves out dative bonds, and those of no order
            return places, matrix[places]
    orders = {}
    for bond in mol.GetBonds():
        first, second = bond.GetBeginAtomIdx(), bond.GetEndAtomIdx()
        orders[first * size + second] = orders[second * size + first] = _ORDERS.get(bond.GetBondType().name, 0)
    return np.array(sorted(orders), np.int64), np.array([orders[place] for place in sorted(orders)], float)


def _in_ring(mols: list[Any], starts: np.ndarray, index: np.ndarray) -> np.ndarray:
    """Which arcs join neighbours on a ring. `index` counts the molecules' atoms end to end, from their `starts`."""
    rings = [(ring, start) for mol, start in zip(mols, starts, strict=False) for ring in mol.GetRingInfo().AtomRings()]
    offsets = np.repeat([start for _, start in rings], [len(ring) for ring, _ in rings])
    here = np.fromiter(chain.from_iterable(ring for ring, _ in rings), np.int64) + offsets
    there = np.fromiter(chain.from_iterable(ring[1:] + ring[:1] for ring, _ in rings), np.int64) + offsets
    arcs, found = index[0] * starts[-1] + index[1], np.zeros(index.shape[1], bool)
    found[np.searchsorted(arcs, [here * starts[-1] + there, there * starts[-1] + here])] = True
    return found


def _chirality(chem: Any, mols: list[Any], smiles: Sequence[str], starts: np.ndarray) -> np.ndarray:
    """For each atom, 1 at an R centre, −1 at an S centre, and otherwise 0."""
    signs = np.zeros(starts[-1], np.int8)
    for mol, text, start in zip(mols, smiles, starts.tolist(), strict=False):
        if "@" in text and mol.GetNumAtoms():
            if ":" in text:  # atom maps would break ties between equal branches
                for atom in mol.GetAtoms():
                    atom.SetAtomMapNum(0)
            chem.AssignStereochemistry(mol, force=True)
            for atom in mol.GetAtomsMatchingQuery(_has_label()):
                signs[start + atom.GetIdx()] = {"R": 1, "S": -1}.get(atom.GetProp("_CIPCode"), 0)
    return signs


@cache
def _has_label() -> Any:
    return import_extra("rdkit.Chem.rdqueries", "chem").HasPropQueryAtom("_CIPCode")


def _graphs(parsed: list[Any], smiles: Sequence[str], columns: Sequence[str]) -> list[Data]:
    chem = rdkit()
    mols = [chem.Mol() if isinstance(mol, str) else mol for mol in parsed]
    sizes = [mol.GetNumAtoms() for mol in mols]
    # RDKit's own iterator is several times slower.
    atoms = list(chain.from_iterable(map(mol.GetAtomWithIdx, range(mol.GetNumAtoms())) for mol in mols))
    z, charge, hydrogens = (
        np.fromiter(map(method, atoms), np.int64, len(atoms))
        for method in (chem.Atom.GetAtomicNum, chem.Atom.GetFormalCharge, chem.Atom.GetTotalNumHs)
    )
    places, orders = zip(*(_arcs(chem, mol) for mol in mols), strict=True)
    counts = list(map(len, places))
    node_ptr, arc_ptr = np.cumsum([0, *sizes]), np.cumsum([0, *counts])
    index = np.stack(np.divmod(np.concatenate(places), np.repeat(sizes, counts)))
    joined = index + np.repeat(node_ptr[:-1], counts)
    bond = np.column_stack(
        [np.concatenate(orders)[:, None] == list(_ORDERS.values()), _in_ring(mols, node_ptr, joined)]
    )
    rings = np.zeros((len(z), 2), bool)
    for place in (0, 1):  # an atom is aromatic, or in a ring, if one of its bonds is
        rings[joined[0, bond[:, place - 2]], place] = True
    element = z[:, None] == list(ELEMENTS.values())
    # Features take the size of a signal, so each sign of the charge has its own column.
    x = np.column_stack([element, ~element.any(1), rings, hydrogens, charge.clip(0), -charge.clip(max=0)])
    x = np.ascontiguousarray(x[:, [ATOM_COLUMNS.index(name) for name in columns]], np.float32)
    graphs, tensor, edge_attr = [], torch.from_numpy, bond.astype(np.float32)
    chirality = _chirality(chem, mols, smiles, node_ptr)
    spans = zip(parsed, smiles, pairwise(node_ptr.tolist()), pairwise(arc_ptr.tolist()), strict=True)
    for mol, text, (first, last), (start, end) in spans:
        graph = Data()
        graph._store._mapping.update(  # setting them one by one takes a fifth as long as the parse
            x=tensor(x[first:last]),
            z=tensor(z[first:last]),
            cip_label=tensor(chirality[first:last]),
            edge_index=tensor(index[:, start:end].copy()),
            edge_attr=tensor(edge_attr[start:end]),
            num_nodes=last - first,
            smiles=text,
            failure=mol if isinstance(mol, str) else "",
        )
        graphs.append(graph)
    return graphs
