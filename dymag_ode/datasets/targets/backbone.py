"""Compute the geometry of a protein's backbone, a row for each residue.

A value is NaN where it would span the end of a chain or a break in it, or where an atom is missing.
"""

from collections.abc import Sequence

import numpy as np
from torch_geometric.data import Data

from dymag_ode.errors import InputError

ANGLES = ("sin_phi", "cos_phi", "sin_psi", "cos_psi")


def dihedrals(graphs: Sequence[Data]) -> np.ndarray:
    """The sine and cosine of φ and of ψ, with IUPAC's sign, `[residues, 4]`. ω is left out: it is nearly constant."""
    before, (n, alpha, c), after = _atoms(graphs)
    return np.column_stack([*_torsion(before[2], n, alpha, c), *_torsion(n, alpha, c, after[0])])


def residue_distance(graphs: Sequence[Data]) -> np.ndarray:
    """Å from each Cα to the next in its chain, `[residues]`: near 3.8, or 2.9 across a cis peptide bond."""
    _, own, after = _atoms(graphs)
    return np.linalg.norm(after[1] - own[1], axis=1)


def _atoms(graphs: Sequence[Data]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """N, Cα and C of the residue before, of each residue and of the one after: `[3, residues, 3]` each."""
    positions, links = [np.empty((0, 3, 3))], [np.empty(0, bool)]
    for item, graph in enumerate(graphs):
        if not (hasattr(graph, "backbone") and hasattr(graph, "linked")):
            raise InputError(
                f"This target describes a protein's backbone, but item {item} has no `backbone` and `linked`. "
                "Give graphs that were read from PDB or mmCIF files."
            )
        positions.append(graph.backbone.numpy(force=True))
        links.append(graph.linked.numpy(force=True))
    # A graph's last residue is never linked to a next one, so rolling joins no two graphs.
    own, linked = np.concatenate(positions).transpose(1, 0, 2), np.concatenate(links)[:, None]
    return np.roll(np.where(linked, own, np.nan), 1, 1), own, np.where(linked, np.roll(own, -1, 1), np.nan)


def _torsion(a: np.ndarray, b: np.ndarray, c: np.ndarray, d: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The sine and cosine of the angle about b–c from a to d. Three atoms in a line have none."""
    first, second = np.cross(b - a, c - b), np.cross(c - b, d - c)
    sine, cosine = np.linalg.norm(c - b, axis=1) * np.vecdot(b - a, second), np.vecdot(first, second)
    size = np.hypot(sine, cosine)
    size[size == 0] = np.nan
    return sine / size, cosine / size
