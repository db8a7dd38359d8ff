"""The attributes of atoms that the waveform models read, worked out from a molecule's graph as the readers give it."""

import numpy as np
import scipy.sparse as sp

from dymag_ode.errors import InputError
from dymag_ode.graph.graph import Graph
from dymag_ode.graph.pattern import Pattern
from dymag_ode.io.molecules.atoms import ATOM_COLUMNS, BOND_COLUMNS, ELEMENTS

RING_SIZES = range(3, 8)
_SAME_AS_X = tuple(name for name in ATOM_COLUMNS if name != "hydrogens")


def are_atoms(graph: Graph, x: np.ndarray) -> bool:
    """Whether these are molecules with their bond types and all of a reader's own columns in x.

    If a column was left out or replaced, by the user or because it is the target, then what is derived here could
    restate it. Such molecules are graphs like any other.
    """
    if x.shape[1] != len(ATOM_COLUMNS) or "z" not in graph.node or _bond_types(graph) is None:
        return False
    elements = graph.node["z"].numpy(force=True).reshape(len(x), -1)[:, :1] == list(ELEMENTS.values())
    return np.array_equal(x[:, : len(ELEMENTS)], elements) and np.array_equal(x, np.abs(x).round())


def atom_attributes(graph: Graph, x: np.ndarray) -> dict[str, np.ndarray]:
    """Flags by name, each `[atoms]`. A saved model holds places in this order, so a new one goes last."""
    given, degree = dict(zip(ATOM_COLUMNS, x.T, strict=True)), graph.hops.counts
    hydrogens, is_polar = given["hydrogens"], given["N"] + given["O"] > 0
    chirality = graph.node["cip_label"].numpy(force=True) if "cip_label" in graph.node else np.zeros(len(x))
    return {
        **{name: given[name] for name in _SAME_AS_X},
        **{f"degree {count}": degree.clip(max=4) == count for count in range(5)},
        **{f"hydrogens {count}": hydrogens.clip(max=3) == count for count in range(4)},
        **_ring_sizes(graph.hops, given["in_ring"] > 0),
        **_from_bonds(graph, is_polar),
        "R centre": chirality > 0,
        "S centre": chirality < 0,
        "NH": given["N"] * (hydrogens > 0),
        "OH": given["O"] * (hydrogens > 0),
        "aromatic N": given["N"] * given["aromatic"],
        "N or O": is_polar,
        "halogen": given["F"] + given["Cl"] + given["Br"] + given["I"],
    }


def _bond_types(graph: Graph) -> np.ndarray | None:
    """`[arcs, BOND_COLUMNS]`, if the molecules have them."""
    if not graph.num_arcs:
        return np.empty((0, len(BOND_COLUMNS)))
    if "edge_attr" not in graph.arc_attributes:
        return None
    bonds = graph.arc_attributes["edge_attr"]
    return bonds.detach().cpu().double().numpy() if bonds.shape[1:] == (len(BOND_COLUMNS),) else None


def _from_bonds(graph: Graph, has_lone_pair: np.ndarray) -> dict[str, np.ndarray]:
    """Whether an atom has a double bond, and the hybridisation that its own and its neighbours' bonds imply."""
    if (bonds := _bond_types(graph)) is None:
        raise InputError(
            "The model was trained on the types of bonds, but these molecules have none. Read them with "
            "dm.read_graphs, and keep their edge_attr."
        )
    double, triple, aromatic = (
        np.bincount(graph.pattern.dst, bonds[:, BOND_COLUMNS.index(kind)], graph.num_nodes)
        for kind in ("double", "triple", "aromatic")
    )
    degree, is_unsaturated = graph.hops.counts, double + triple + aromatic > 0
    is_beside_one = graph.hops.to_scipy() @ (is_unsaturated & (degree <= 3)).astype(float) > 0
    is_conjugated = is_unsaturated | (has_lone_pair & is_beside_one)
    is_linear = (double + 2 * triple >= 2) & (degree <= 2)
    is_planar = is_conjugated & ~is_linear & (degree <= 3)
    return {"double bond": double > 0, "sp": is_linear, "sp2": is_planar, "sp3": ~(is_linear | is_planar)}


def _ring_sizes(bonds: Pattern, in_ring: np.ndarray) -> dict[str, np.ndarray]:
    """Whether one of an atom's bonds has a smallest ring of each size.

    That ring is the shortest walk that returns to the bond without ever turning back. Unlike a chosen set of smallest
    rings, it does not depend on the order of the atoms.
    """
    kept = in_ring[bonds.src] & in_ring[bonds.dst]
    src, dst, arcs = bonds.src[kept], bonds.dst[kept], np.arange(np.count_nonzero(kept))
    leaving, entering = (
        sp.csr_array((np.ones(len(arcs)), (arcs, end)), (len(arcs), len(in_ring))) for end in (src, dst)
    )
    follows = (entering @ leaving.T).tocoo()
    onward = dst[follows.col] != src[follows.row]
    step = sp.csr_array((follows.data[onward], (follows.row[onward], follows.col[onward])), follows.shape)
    walks = {1: step, 2: step @ step}
    walks |= {3: walks[2] @ step, 4: walks[2] @ walks[2]}
    found, is_open = {}, np.ones(len(arcs), bool)
    for size in RING_SIZES:
        closes = is_open & (walks[size // 2].multiply(walks[size - size // 2].T).sum(1) > 0)
        found[f"ring of {size}"] = np.bincount(dst[closes], minlength=len(in_ring)) > 0
        is_open &= ~closes
    return found
