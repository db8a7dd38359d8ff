"""Find what an edge list's columns and comments say about its graph: times, two kinds of node, and directions."""

import re

import numpy as np
import pandas as pd

from dymag_ode.errors import InputError
from dymag_ode.io.networks.edge_header import is_edge_header
from dymag_ode.io.tables.table import Table, plain

_DATE = r"(?:19|20)\d\d(?:0[1-9]|1[0-2])(?:0[1-9]|[12]\d|3[01])(?:\d{4}|\d{6})?"
# From 1989 to 2039, in seconds or in thousandths, millionths or billionths of one
_UNIX_TIME = r"(?:[6-9]\d{8}|1\d{9}|2[01]\d{8})(?:\d{3}){0,3}(?:\.\d+)?"
_YEAR = r"19\d\d|20[0-3]\d"
# The things that tables number from 1, each on its own. Words on one line may stand for the same nodes.
_KINDS = (
    "user|customer|client|person|member|author|actor|student|patient|reviewer|reader|viewer|voter|player|employee|uid",
    "item|product|movie|film|book|song|track|album|game|video|anime|recipe|ad|iid|isbn|asin",
    "paper|article|document|doc|publication|patent|post|page|question|thread|bill",
    "group|club|team|company|business|organi[sz]ation|board|project|course|event|venue|restaurant|store|artist",
    "tag|word|term|keyword|topic|genre|category|skill|ingredient",
    "drug|compound|chemical|metabolite",
    "gene|protein",
    "disease|phenotype|symptom|side ?effect|pathway|reaction",
    "plant",
    "pollinator",
    "order|basket|transaction|session",
)
# Words for a node's part in an edge, which say that both ends are of one kind
_ROLES = r".*(friend|follow|cit(ed|ing)|neighbo|regulat|source|target|from|node|vertex|manager).*|to|tf|.|v\d|x\d"


def _sample(table: Table, name: str) -> pd.Series:
    return table.cells[name].iloc[:: len(table.cells) // 1000 + 1]


def holds_times(table: Table, name: str) -> bool:
    """Whether a column holds Unix times, or dates such as 20240131. Round numbers, as bandwidths are, do not count."""
    cells = _sample(table, name)
    is_round = cells.str.fullmatch(r"\d{1,4}0{6,}(?:\.0*)?").all()
    return bool(cells.str.fullmatch(f"{_UNIX_TIME}|{_DATE}").mean() >= 0.9 and not is_round)


def refuse_years(table: Table, name: str) -> None:
    cells = _sample(table, name)
    if cells.nunique() > 2 and cells.str.fullmatch(_YEAR).all():
        raise InputError(
            f"{table.place(0)}: column {name} holds numbers such as {cells.iloc[0]}, which may be years or weights. "
            f"Set `weight` to null to ignore them, or to {name!r}."
        )


def _stem(name: str) -> str:
    return re.sub(r" ?(id|idx|index|name|no|number)$", "", plain(name)) or plain(name)


def _kind(name: str) -> str | None:
    return next(
        (kind for kind in _KINDS for word in (_stem(name), plain(name)) if re.fullmatch(f"({kind})s?", word)), None
    )


def two_kinds(names: list[str]) -> list[str]:
    """The columns that are named for two kinds of thing, such as user and item, if there are just two."""
    named = [name for name in names if _kind(name)]
    return named if len(named) == len(set(map(_kind, named))) == 2 else []


def side_prefixes(text: str, table: Table, ends: list[str], bipartite: bool | None) -> tuple[str, str] | None:
    """What to put before the ids of each end, if one id stands for different nodes in the two columns."""
    if bipartite is False:
        return None
    stems = [_stem(name) for name in ends]
    prefixes = (f"{stems[0]}:", f"{stems[1]}:") if table.has_header and stems[0] != stems[1] else ("left:", "right:")
    if re.match(r"%\s*bip\b", text):  # KONECT numbers each side from 1
        return "left:", "right:"
    if bipartite:
        return prefixes
    if not table.has_header or is_edge_header(ends):
        return None
    sources, targets = (table.cells[name] for name in ends)
    if two_kinds(ends):
        return (
            prefixes if pd.concat([sources.drop_duplicates(), targets.drop_duplicates()]).duplicated().any() else None
        )
    if not (all(map(_kind, ends)) or stems[0][:3] == stems[1][:3] or any(re.fullmatch(_ROLES, each) for each in stems)):
        table.require(
            ~(sources.eq(targets) & sources.str.isdecimal()).to_numpy(bool),
            ends[0],
            f"as is column {ends[1]!r}. That may be a self-loop, or two kinds of node that are numbered apart. "
            "Set `bipartite` to false or true.",
        )
    return None


def one_way_rows(text: str, table: Table) -> np.ndarray:
    """Which rows the file declares to be arcs: by Gephi's column Type, or by KONECT's or SNAP's opening comment."""
    for name in table.named("type"):
        types = table.cells[name].str.lower()
        if types.isin(("directed", "undirected", "mutual", "")).all():
            return types.eq("directed").to_numpy(bool)
    declared = re.match(r"(?i)\s*(?:%\s*asym\b|(?:#.*\n)*?#\s*directed (?:\w+ )?(?:graph|network)\b)", text[:10_000])
    return np.full(len(table.cells), bool(declared))
