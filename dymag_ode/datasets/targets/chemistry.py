"""Compute descriptors of molecules, through RDKit.

Each is of the whole record, with any salt or solvent, as the graph is. A record that could not be read has NaN.
"""

from collections.abc import Sequence

import numpy as np
from torch_geometric.data import Data

from dymag_ode.errors import InputError, import_extra
from dymag_ode.io.molecules.atoms import rdkit, without_rdkit_log


def tpsa(graphs: Sequence[Data]) -> np.ndarray:
    """The topological polar surface area in Å², from nitrogen and oxygen only (Ertl et al. 2000), `[graphs]`."""
    return _descriptor(graphs, "CalcTPSA")


def aromatic_rings(graphs: Sequence[Data]) -> np.ndarray:
    """The number of rings whose bonds are all aromatic in RDKit's model, `[graphs]`. Naphthalene has two."""
    return _descriptor(graphs, "CalcNumAromaticRings")


def _descriptor(graphs: Sequence[Data], name: str) -> np.ndarray:
    chem, describe = rdkit(), getattr(import_extra("rdkit.Chem.rdMolDescriptors", "chem"), name)
    values = np.full(len(graphs), np.nan)
    with without_rdkit_log():
        for item, graph in enumerate(graphs):
            if not isinstance(smiles := getattr(graph, "smiles", None), str):
                raise InputError(
                    f"This target describes molecules, but item {item} has no `smiles` string. Give a list of graphs "
                    "that were read from a table of SMILES or from an SDF."
                )
            if graph.num_nodes and (mol := chem.MolFromSmiles(smiles)) is not None:
                values[item] = describe(mol)
    return values
