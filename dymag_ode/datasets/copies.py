"""Find the copies of a molecule, which a split must keep together.

Stereoisomers and isotopologues count as copies: they have one graph, so a model that saw one has seen the other.
"""

import re
from collections.abc import Sequence
from importlib.util import find_spec

import numpy as np
import pandas as pd
import torch
from torch_geometric.data import Data

from dymag_ode.io.molecules.atoms import rdkit, without_rdkit_log

_ROUNDS = 4  # of hashing neighbours; more would spare RDKit few molecules


def first_copies(graphs: Sequence[Data]) -> np.ndarray | None:
    """For each graph, the place of the first that is the same molecule. None if no molecule has a copy.

    A molecule is a graph with a `smiles`. RDKit is slow, so it compares only those whose graphs look alike.
    """
    places = np.flatnonzero([bool(_smiles(graph) and graph.num_nodes) for graph in graphs])
    if len(places) < 2:
        return None
    molecules = [graphs[place] for place in places.tolist()]
    names, hashes = pd.Series(map(_smiles, molecules), dtype=object), pd.Series(_graph_hashes(molecules))
    alike = hashes.duplicated(keep=False)
    if find_spec("rdkit"):
        with without_rdkit_log():
            shared = {smiles: _canonical(smiles) for smiles in set(names[alike])}
    else:  # all that look alike may be copies
        shared = dict(zip(names[alike], hashes[alike], strict=True))
    first = np.arange(len(graphs))
    first[places] = pd.Series(places).groupby([shared.get(name, name) for name in names], sort=False).transform("min")
    return first if (first[places] != places).any() else None


def _smiles(graph: Data) -> str:
    smiles = getattr(graph, "smiles", "")
    return smiles if isinstance(smiles, str) else ""


def _canonical(smiles: str) -> str:
    """One spelling, without stereochemistry, isotopes or atom maps. Text that is no SMILES stays as it is."""
    chem = rdkit()
    mol = chem.MolFromSmiles(re.sub(r":\d+\]", "]", smiles))
    return smiles if mol is None else chem.MolToSmiles(chem.RemoveAllHs(mol, sanitize=False), isomericSmiles=False)


def _graph_hashes(molecules: Sequence[Data]) -> np.ndarray:
    """Weisfeiler–Lehman hashes of the bonds and, where given, the elements. Atoms in any order give the same."""
    sizes = np.array([each.num_nodes for each in molecules])
    starts = sizes.cumsum() - sizes
    ends = [np.empty((2, 0), int) if each.edge_index is None else _array(each.edge_index) for each in molecules]
    elements = list(map(_elements, molecules))
    has_elements = all(isinstance(z, torch.Tensor) and z.shape == (n,) for z, n in zip(elements, sizes, strict=True))
    colours = np.concatenate(list(map(_array, elements))) if has_elements else np.ones(sizes.sum())
    colours = pd.util.hash_array(colours + 1.0)
    # An `edge_index` that is malformed is refused later, with a message that says how.
    if all(each.ndim == 2 and len(each) == 2 for each in ends):
        arcs = np.concatenate(ends, 1).astype(int) + starts.repeat([each.shape[1] for each in ends])
        src, dst = arcs.clip(0, len(colours) - 1)
        for _ in range(_ROUNDS):
            sums = 3 * colours  # an atom's own colour counts differently from a neighbour's
            np.add.at(sums, dst, colours[src])
            colours = pd.util.hash_array(sums)
    return np.add.reduceat(colours, starts)


def _elements(molecule: Data) -> object:
    """The atomic numbers: `z`, or the first of the nine columns of whole numbers that PyG and OGB give an atom."""
    x = molecule.x
    is_pygs = isinstance(x, torch.Tensor) and x.shape[1:] == (9,) and x.dtype == torch.long
    return x[:, 0] if is_pygs else getattr(molecule, "z", None)


def _array(values: object) -> np.ndarray:
    return values.numpy(force=True) if isinstance(values, torch.Tensor) else np.asarray(values)
