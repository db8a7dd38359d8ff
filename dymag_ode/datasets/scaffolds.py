"""Split molecules so that a test molecule's ring system is new to the model."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from torch_geometric.data import Data

from dymag_ode.errors import InputError, SettingError, import_extra
from dymag_ode.io.molecules.atoms import rdkit, without_rdkit_log


def scaffolds(graphs: Sequence[Data]) -> list[str | None]:
    """Each molecule's Bemis–Murcko scaffold as SMILES: empty if it has no ring, and None if it could not be read."""
    if not all("smiles" in graph for graph in graphs):
        raise InputError("Only molecules have scaffolds, and these graphs have no `smiles`. Choose another split.")
    murcko = import_extra("rdkit.Chem.Scaffolds.MurckoScaffold", "chem")
    with without_rdkit_log():
        mols = (rdkit().MolFromSmiles(graph.smiles) if graph.num_nodes else None for graph in graphs)
        return [None if mol is None else murcko.MurckoScaffoldSmiles(mol=mol) for mol in mols]


def scaffold_split(
    graphs: Sequence[Data], fractions: Sequence[float] = (0.8, 0.1, 0.1), seed: int | None = None
) -> list[np.ndarray]:
    """For each fraction, the sorted rows of a part. No scaffold is in two parts, and failed molecules are in none.

    Each scaffold goes to the first part with room for it, the commonest first, as in MoleculeNet. With a seed, those
    that would fill half of the smallest part still go first, and the rest in a random order.
    """
    if len(fractions) < 2 or min(fractions) <= 0 or not np.isclose(sum(fractions), 1):
        raise SettingError(f"The fractions {fractions} must be two or more positive numbers that add up to 1.")
    members = defaultdict(list)
    for row, scaffold in enumerate(scaffolds(graphs)):
        if scaffold is not None:
            members[scaffold].append(row)
    groups = sorted(members.values(), key=lambda rows: (len(rows), rows[0]), reverse=True)
    room = np.array(fractions) * sum(map(len, groups))
    if seed is not None:
        large = sum(len(rows) > room.min() / 2 for rows in groups)
        groups[large:] = [groups[large + each] for each in np.random.default_rng(seed).permutation(len(groups) - large)]
    parts: list[list[int]] = [[] for _ in fractions]
    for rows in groups:
        fits = room >= len(rows) - 1e-9
        part = int(fits.argmax() if fits.any() else room.argmax())
        parts[part] += rows
        room[part] -= len(rows)
    if not all(parts):
        raise InputError(f"The molecules have {len(groups)} scaffolds, too few to fill every part. Split at random.")
    return [np.sort(rows) for rows in parts]
