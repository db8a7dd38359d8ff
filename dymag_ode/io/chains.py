"""Chains of a PDB file that share a name, as simulation programs write them. gemmi would keep only the first."""

import re
from itertools import pairwise

# The chain and number of a Cα atom's line, unless it is an alternative location, or a calcium ion.
_ALPHA = re.compile(r"\n(?:ATOM..|HETATM).{6}(?: CA |CA  ) (?! CA|CA )...(.{7})")


def split_repeated_chains(text: str, model: int) -> list[str]:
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
