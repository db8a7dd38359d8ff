"""Read edge lists: CSV, TSV, SNAP, KONECT, and what NetworkX writes."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
from torch_geometric.data import Data

from dymag_ode.errors import InputError
from dymag_ode.io.contents import FileContents, network
from dymag_ode.io.networks.edge_columns import GRAPH_COLUMN, WEIGHT_COLUMN, edge_attributes, numbered_nodes
from dymag_ode.io.networks.edge_header import is_edge_header, named_ends, row_names, with_header
from dymag_ode.io.networks.edge_meaning import holds_times, one_way_rows, refuse_years, side_prefixes, two_kinds
from dymag_ode.io.networks.from_networkx import from_networkx
from dymag_ode.io.networks.matrices import refuse_adjacency_list, refuse_matrix
from dymag_ode.io.options import ReadOptions
from dymag_ode.io.registry import (
    Format,
    InputFile,
    register_format,
)
from dymag_ode.io.tables.delimited import read_table
from dymag_ode.io.tables.table import (
    SPREADSHEET_ERROR,
    Table,
    id_columns,
    loosely,
    plain,
)
from dymag_ode.io.text import parsing


def _end_columns(table: Table, own: list[str], options: ReadOptions) -> list[str]:
    if options.ends:
        return [table.column(name, "ends") for name in options.ends]
    if named := named_ends(table.names):
        return named
    names = [name for name in own if not re.fullmatch(f"{WEIGHT_COLUMN}|{GRAPH_COLUMN}", plain(name))]
    if not table.has_header and len(names) <= 4:
        first = table.cells[names[0]]
        if len(names) > 2 and holds_times(table, names[0]) and not holds_times(table, names[1]):
            raise InputError(
                f"{table.place(0)}: the first column holds numbers such as {first.iloc[0]}, which may be times or ids. "
                f"Set `ends` to {names[1:3]} or {names[:2]}, and `weight` to a column or null."
            )
        return names[:2]
    if table.has_header:
        if len(id_columns(names)) == 1 and table.named("labels?|class|target|y|split|value|group|type"):
            raise InputError(
                f"{table.path} has the columns {table.names}, so it looks like a table of nodes or graphs. Read the "
                "edge list, and give this file as `nodes` or `graphs`; or set `ends` if it does hold edges."
            )
        paired = [[a, b] for a in names for b in names if re.fullmatch(r"(.*)(1\0\1 ?2|a\0\1b)|u\0v|i\0j", _pair(a, b))]
        text = [name for name in names if table.numeric_share(name) < 0.5]
        for choice in (paired[0] if len(paired) == 1 else [], names, text, two_kinds(names)):
            if len(choice) == 2:
                return choice
    raise InputError(
        f"{table.path} has {len(table.names)} columns, {table.names!s:.200}, and does not say which two hold an edge's "
        "ends. If each row is one edge, set `ends`, or name them source and target. For molecules, set `smiles`. "
        "A matrix must be saved as .mtx."
    )


def _pair(first: str, second: str) -> str:
    return f"{plain(first)}\0{plain(second)}"


def _doubtful_ids(node_ids: list[str]) -> list[str]:
    """A note on the first two ids that may be one, spelt in two ways, or else on a stray word among numbers."""
    ids = pd.Series(node_ids, dtype="string[pyarrow]")
    whole = ids.str.fullmatch("0|[1-9][0-9]*").to_numpy(bool)
    if whole.all():
        return []
    bare = loosely(ids).str.replace(r"\.0*$", "", regex=True).str.lstrip("0")
    if (repeats := bare.duplicated()).any():
        first, second = ids[bare == bare[repeats].iloc[0]].iloc[:2]
        return [f"Ids are text, so {first!r} and {second!r} are two nodes."]
    return [f"Ids are text, so {ids[~whole].iloc[0]!r} is a node, among whole numbers."] * int(whole.mean() > 0.5)


def _edge_table(text: str, path: Path, options: ReadOptions) -> Table:
    wanted = {plain(name) for name in options.ends or () if not name.isdecimal()}

    def is_header(names: list[str]) -> bool:
        return options.header is not False and (wanted <= set(map(plain, names)) if wanted else is_edge_header(names))

    table = read_table(text, path, options, is_header)
    if len(table.names) < 2:
        raise InputError(f"{path} has one column, but an edge needs two. Set `separator`; for molecules, `smiles`.")
    refuse_matrix(table, options)
    if not (table.has_header or options.header or options.ends):
        refuse_adjacency_list(table)
    table = with_header(table, options.header)
    if not len(table.cells):
        raise InputError(f"{path} has a header but no edges. Export it again.")
    return table


def _attributes(
    table: Table, others: list[str], weight: str | None, notes: list[str]
) -> tuple[dict[str, np.ndarray], str | None]:
    """As `edge_attributes`. With no header, the column after the ends holds the weights, unless it holds times."""
    third = others[0] if others and not table.has_header and table.numeric_share(others[0]) > 0 else None
    if third and weight == "auto":
        refuse_years(table, third)
        if holds_times(table, third):
            notes.append(f"Column {third} holds times.")
            weight = None
    edge, column = edge_attributes(table, others, weight, third)
    if unused := [name for name in others if name != column]:
        notes.append(f"Not used as weights: {', '.join(unused)}. `weight` picks a column.")
    return edge, column


def _graph(sources: pd.Series, targets: pd.Series, edge: dict[str, np.ndarray], one_way: np.ndarray | None) -> Data:
    """In a directed graph, `one_way` says which rows are arcs. Each other row is two arcs."""
    ids, index = numbered_nodes(sources, targets)
    if one_way is None:
        return network(ids, index, edge)
    back = ~one_way & (index[0] != index[1])
    edge = {name: np.concatenate([values, values[back]]) for name, values in edge.items()}
    graph = network(ids, np.concatenate([index, index[::-1, back]], 1), edge)
    graph.directed = True
    return graph


def _read_rows(text: str, path: Path, options: ReadOptions, weight: str | None) -> FileContents:
    """One graph, or one for each value of a column named `graph`."""
    table = _edge_table(text, path, options)
    skipped = row_names(table)
    own = [name for name in table.names if name not in skipped]
    ends, grouping = _end_columns(table, own, options), table.named(GRAPH_COLUMN)[:1]
    for name in ends + grouping:
        table.require(table.cells[name].ne("").to_numpy(bool), name, "but every edge needs it. Fix or remove the row.")
        if "#" in text:
            broken = table.cells[name].str.fullmatch(SPREADSHEET_ERROR).to_numpy(bool)
            table.require(~broken, name, "which is a spreadsheet's error and not an id. Fix or remove the row.")
    notes = [f"Edges run from column {ends[0]!r} to column {ends[1]!r}.", *table.notes]
    edge, column = _attributes(table, [name for name in own if name not in ends + grouping], weight, notes)
    sources, targets = (table.cells[name] for name in ends)
    if prefixes := side_prefixes(text, table, ends, options.bipartite):
        sources, targets = prefixes[0] + sources, prefixes[1] + targets
        notes.append(f"The graph is bipartite, so its ids start with {prefixes[0]} and {prefixes[1]}.")
    one_way = one_way_rows(text, table)
    is_directed = one_way.any()
    groups = table.cells.groupby(grouping[0], sort=False).indices if grouping else {path.name: slice(None)}
    graphs = [
        _graph(
            sources.iloc[rows],
            targets.iloc[rows],
            {name: edge[name][rows] for name in edge},
            one_way[rows] if is_directed else None,
        )
        for rows in groups.values()
    ]
    notes += _doubtful_ids(graphs[0].node_id)
    return FileContents(path, "network", list(groups), graphs.copy, weight=column, notes=notes)


def _has_attribute_dicts(text: str) -> bool:
    """Whether it is what `networkx.write_edgelist` writes by default: `a b {'weight': 2}`."""
    return bool(re.search(r"(?m)^\S+ \S+ \{('.*)?\}$", text[:10_000]))


@register_format("edges")
class EdgeList(Format):
    title = "an edge list"
    endings = (".edges", ".edgelist", ".el", ".ncol")
    name_prefixes = ("out.",)  # KONECT
    is_table = is_fallback = True
    priority = 1

    def read(self, file: InputFile) -> FileContents:
        if not _has_attribute_dicts(file.text):
            return _read_rows(file.text, file.path, file.options, file.graph_options.weight)
        import networkx as nx

        with parsing(file.path, "as a NetworkX edge list"):
            graph = nx.parse_edgelist(file.text.splitlines(), create_using=nx.MultiDiGraph)
        return from_networkx([graph], file.path, file.graph_options, declares=False)

    def recognises(self, file: InputFile) -> bool:
        return _has_attribute_dicts(file.text)
