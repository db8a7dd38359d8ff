"""Chains of a PDB file that share a name, as simulation programs write them. gemmi would keep only the first."""

import re
from itertools import pairwise


def split_repeated_chains(text: str, model: int) -> list[str]:
    """A model's text, cut before each chain that repeats the name and a residue number of an earlier one.

    A chain may start after TER, or where the name or the segment changes, or where the residue numbers fall.
    """
    lines = re.split(r"(?m)^ENDMDL.*", re.split(r"(?m)^END *$", text)[0])[model - 1 : model]
    lines = "".join(lines).split("\n")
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
        # Alternative locations repeat a residue, and a calcium ion is also named CA.
        if line[12:16].strip() == "CA" and line[16:17] == " " and line[17:20].strip() != "CA":
            if cuts[-1] <= seen.get(line[20:27], -1) < start:
                cuts.append(start)
            seen[line[20:27]] = place
    return ["\n".join(lines[first:last]) for first, last in pairwise([*cuts, len(lines)])]
