"""Build a protein's contact graph: a node for each residue, and an edge between residues that are close in space."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch_geometric.data import Data

from dymag_ode.errors import InputError, LimitError, import_extra, suggest
from dymag_ode.io.contents import FileContents, network
from dymag_ode.io.options import ReadOptions
from dymag_ode.io.text import parsing, read_text

RESIDUE_COLUMNS = (*"ACDEFGHIKLMNPQRSTVWY", "X")
_BACKBONE = ("N", "CA", "C")
_PEPTIDE_BOND = 2.0  # Å from C to the next N, at most
_CA_STEP = 4.3  # the same between Cα atoms, where the file has no others
# Amber's and CHARMM's names for protonation states and disulfides.
_RENAMED = {
    **dict.fromkeys(("HID", "HIE", "HIP", "HSD", "HSE", "HSP"), "HIS"),
    **{"CYX": "CYS", "CYM": "CYS", "ASH": "ASP", "GLH": "GLU", "LYN": "LYS", "ARN": "ARG"},
}

Residue = tuple[str, Any, str]
"""The name of its chain, gemmi's residue, and its one-letter code."""
ParseResidues = Callable[[str, Path, int], tuple[list[Residue], list[str]]]
"""From a file's text, its path and a model's number to the residues, and the chain that the file gives for each."""


def import_gemmi() -> Any:
    return import_extra("gemmi", "protein")


def _amino_acids(model: Any) -> list[Residue]:
    """The chain, the residue and its letter, for every amino acid of a polymer that has a Cα."""
    gemmi, found = import_gemmi(), []
    for chain in model:
        for residue in chain:
            # As HETATM, some of those names stand for other compounds.
            name = residue.name if residue.het_flag == "H" else _RENAMED.get(residue.name, residue.name)
            info = gemmi.find_tabulated_residue(name)
            alpha = residue.find_atom("CA", "*")
            known = info is not None and info.is_amino_acid()
            # Force fields have names of their own, and some leave the element out, so that CA reads as calcium.
            is_amino = alpha and (known or all(residue.find_atom(atom, "*") for atom in _BACKBONE))
            if is_amino and (residue.entity_type == gemmi.EntityType.Polymer or residue.het_flag != "H"):
                letter = info.one_letter_code.upper() if known else "X"
                found.append((chain.name, residue, letter if letter in RESIDUE_COLUMNS else "X"))
    return found


def model_residues(structure: Any, path: Path, title: str, model: int) -> list[Residue]:
    """The amino acids of one model of gemmi's structure, counted from 1. `title` names the format."""
    with parsing(path, title):
        structure.setup_entities()
        structure.remove_alternative_conformations()
    if len(structure) and model > len(structure):
        raise InputError(f"`model` is {model}, but {path} has {len(structure)}.")
    return _amino_acids(structure[model - 1]) if len(structure) else []


def _wanted_residues(path: Path, parse: ParseResidues, options: ReadOptions) -> list[Residue]:
    residues, in_file = parse(read_text(path, options.encoding), path, options.model)
    if not residues:
        raise InputError(f"{path} has no amino acid with a Cα atom.")
    chains = {*in_file, *(chain for chain, _, _ in residues)}
    if absent := [chain for chain in options.chains if chain not in chains]:
        raise InputError(f"{path} has no protein chain {absent[0]!r}. {suggest(absent[0], chains)}")
    wanted = set(options.chains) or chains
    return [each for each, chain in zip(residues, in_file, strict=True) if each[0] in wanted or chain in wanted]


def _contact_graph(residues: list[Residue], cutoff: float, columns: Sequence[str]) -> Data:
    from scipy.spatial import KDTree

    atoms = [residue.find_atom(name, "*") for _, residue, _ in residues for name in _BACKBONE]
    backbone = np.array([atom.pos.tolist() if atom else [np.nan] * 3 for atom in atoms]).reshape(-1, 3, 3)
    alpha, chains = backbone[:, 1], np.array([chain for chain, _, _ in residues])
    if not np.isfinite(alpha).all() or len(np.unique(alpha, axis=0)) < len(alpha) / 2:
        raise InputError("Its Cα coordinates are missing, or mostly the same.")
    pairs = KDTree(alpha).query_pairs(cutoff, output_type="ndarray").T
    ids = [f"{chain}:{residue.seqid.num}{residue.seqid.icode.strip()}" for chain, residue, _ in residues]
    graph = network(ids, np.concatenate([pairs, pairs[::-1]], 1), {})
    graph.sequence = "".join(letter for _, _, letter in residues)
    graph.x = torch.from_numpy(np.array(list(graph.sequence), "U1")[:, None] == np.array(columns, "U1")).float()
    graph.backbone = torch.from_numpy(backbone).float()
    graph.pos = graph.backbone[:, 1].clone()
    bond = np.linalg.norm(backbone[1:, 0] - backbone[:-1, 2], axis=1)
    near = np.where(np.isnan(bond), np.linalg.norm(np.diff(alpha, axis=0), axis=1) < _CA_STEP, bond < _PEPTIDE_BOND)
    graph.linked = torch.from_numpy(np.append(near & (chains[1:] == chains[:-1]), False)[: len(ids)])
    graph.contact_cutoff, graph.failure = cutoff, ""
    return graph


def structure_graphs(
    files: Sequence[tuple[Path, ParseResidues]], options: ReadOptions, columns: Sequence[str]
) -> list[Data]:
    """A graph for each file. One that cannot be read has no nodes, and says why."""
    graphs = []
    for path, parse in files:
        try:
            residues = _wanted_residues(path, parse, options)
            graphs.append(_contact_graph(residues, options.cutoff, columns))
        except (InputError, LimitError) as error:
            graphs.append(_contact_graph([], options.cutoff, columns).update({"failure": str(error)}))
    return graphs


def read_structure(path: Path, parse: ParseResidues, options: ReadOptions) -> FileContents:
    """One graph, which is parsed only when it is needed. `parse` goes to other processes, so it is no lambda."""
    columns = list((() if options.nodes else options.columns) or RESIDUE_COLUMNS)
    if unknown := [name for name in columns if name not in RESIDUE_COLUMNS]:
        raise InputError(f"Residues have no column {unknown[0]!r}. {suggest(unknown[0], RESIDUE_COLUMNS)}")
    build = partial(structure_graphs, options=options, columns=columns)
    notes = [f"Residues of model {options.model} are joined if their Cα atoms are within {options.cutoff:g} Å."]
    records = [(path.resolve(), parse)].copy
    return FileContents(path, "structure", [path.name], records, build, signals=columns, is_clean=True, notes=notes)
