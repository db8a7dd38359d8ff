"""Read a protein from a PDB file, through gemmi.

Simulation programs give several chains one name. gemmi would keep only the first, so we cut such a file apart.
"""

import re
from collections import Counter
from itertools import pairwise
from pathlib import Path

from dymag_ode.io.contents import FileContents
from dymag_ode.io.molecules.residues import Residue, import_gemmi, model_residues, read_structure
from dymag_ode.io.registry import (
    Format,
    InputFile,
    register_format,
)
from dymag_ode.io.text import parsing

# The chain and number of a Cα atom's line, unless it is an alternative location, or a calcium ion.
_ALPHA = re.compile(r"\n(?:ATOM..|HETATM).{6}(?: CA |CA  ) (?! CA|CA )...(.{7})")


def _split_repeated_chains(text: str, model: int) -> list[str]:
    """A model's text, cut before each chain that repeats the name and a residue number of an earlier one.

    A chain may start after TER, or where the name or the segment changes, or where the residue numbers fall.
    """
    models = re.split(r"\nENDMDL.*", re.split(r"\nEND *\n", text)[0])
    text = "".join(models[model - 1 : model])
    residues = _ALPHA.findall(f"\n{text}")
    if len(set(residues)) == len(residues):
        return [text]
    lines = text.split("\n")
    cuts, start, previous, has_ended = [0], 0, "", False
    seen: dict[str, int] = {}  # the line of each residue's Cα
    for place, line in enumerate(lines):
        if not line.startswith(("ATOM", "HETATM")):
            has_ended |= line.startswith("TER")
            continue
        if (
            has_ended
            or line[20:22] != previous[20:22]
            or line[72:76] != previous[72:76]
            or line[22:26] < previous[22:26]
        ):
            start = place
        previous, has_ended = line, False
        if alpha := _ALPHA.match(f"\n{line}"):
            if cuts[-1] <= seen.get(alpha[1], -1) < start:
                cuts.append(start)
            seen[alpha[1]] = place
    return ["\n".join(lines[first:last]) for first, last in pairwise([*cuts, len(lines)])]


def _named_apart(parts: list[list[Residue]]) -> list[Residue]:
    """Chains that share a name go by their segments' names, or else are numbered, as A_1 and A_2."""
    segments = [{chain: residue.segment for chain, residue, _ in reversed(part)} for part in parts]
    uses = Counter(name for each in segments for pair in each.items() for name in set(pair))
    counts: Counter[str] = Counter()
    residues = []
    for part, segment_of in zip(parts, segments, strict=True):
        counts.update(segment_of.keys())
        for chain, residue, letter in part:
            names = [name for name in (chain, segment_of[chain]) if name and uses[name] == 1]
            residues.append((names[0] if names else f"{chain}_{counts[chain]}", residue, letter))
    return residues


def _residues(text: str, path: Path, model: int) -> list[Residue]:
    gemmi = import_gemmi()
    with parsing(path, "PDB"):
        structure = gemmi.read_pdb_string(text, max_line_length=78)  # old files number their lines past there
    return model_residues(structure, path, "PDB", model)


def _parse(text: str, path: Path, model: int) -> tuple[list[Residue], list[str]]:
    if not text.isascii():
        text = re.sub(r"[^\x00-\x7f]", " ", text)  # PDB's columns count bytes
    residues = _residues(text, path, model)
    if len(texts := _split_repeated_chains(text, model)) == 1:
        return residues, [chain for chain, _, _ in residues]
    parts = [_residues(each, path, 1) for each in texts]
    return _named_apart(parts), [chain for part in parts for chain, _, _ in part]


@register_format("pdb")
class Pdb(Format):
    title = "a PDB structure"
    endings = (".pdb", ".ent", ".pdb1")
    signature = r"\AHEADER {4}|^(?:ATOM  |HETATM)[ \d]{5} .{18}[ \d-]{4}\.\d{3}"
    skips_tables = True

    def read(self, file: InputFile) -> FileContents:
        return read_structure(file.path, _parse, file.options)
