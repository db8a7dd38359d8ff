"""Read a folder of the TU collection of graph data sets.

PyG's reader renumbers labels for each folder, so its x and y would not carry over to new data.
"""

import io
from pathlib import Path

import numpy as np
import pandas as pd

from dymag_ode.errors import InputError, suggest
from dymag_ode.graph.options import GraphOptions
from dymag_ode.io.contents import FileContents, floats, network
from dymag_ode.io.options import ReadOptions
from dymag_ode.io.registry import (
    FolderFormat,
    InputFile,
    register_format,
)
from dymag_ode.io.tables.table import (
    Table,
)
from dymag_ode.io.text import parsing, read_text

_MARK = "_graph_indicator.txt"
_PARTS = (
    "A",
    "graph_indicator",
    *(f"{of}_{part}" for of in ("node", "edge", "graph") for part in ("labels", "attributes")),
)


def _files_by_part(folder: Path) -> dict[str, Path]:
    """The files of a TU data set by part, which may lie in `raw`. Empty for any other folder."""
    found = [file for place in (folder, folder / "raw") for file in sorted(place.glob(f"[!.]*{_MARK}*"))]
    prefixes = sorted({file.name.partition(_MARK)[0] for file in found})
    if len(prefixes) > 1:
        raise InputError(f"{folder} holds the TU data sets {prefixes}. Give each a folder of its own.")
    names = [(part, f"{prefix}_{part}.txt{end}") for prefix in prefixes for end in (".gz", "") for part in _PARTS]
    return {part: file for part, name in names if (file := found[0].with_name(name)).is_file()}


def _load(path: Path, encoding: str, dtype: type) -> np.ndarray:
    with parsing(path, "as part of a TU data set"):
        text = read_text(path, encoding).replace(",", " ").replace(";", " ")
        values = np.loadtxt(io.StringIO(text), quotechar='"', ndmin=2)  # numpy.savetxt writes 1 as 1.000e+00
        if dtype is int and len(broken := values[values % 1 != 0]):
            raise ValueError(f"{broken[0]} is not a whole number")
        return values.astype(dtype)


def _columns(parts: dict[str, np.ndarray], of: str, wanted: tuple[str, ...] = ()) -> dict[str, np.ndarray]:
    """Attributes, then one-hot labels. A wanted label that this folder lacks is all zeros."""
    columns = {
        f"attribute{place}": values for place, values in enumerate(parts.get(f"{of}_attributes", np.empty(0)).T, 1)
    }
    for place, labels in enumerate(parts.get(f"{of}_labels", np.empty(0)).T, 1):
        prefix = f"label{place if place > 1 else ''}="
        asked = [name.removeprefix(prefix) for name in wanted if name.startswith(prefix)]
        values = {*np.unique(labels).tolist(), *(int(value) for value in asked if value.lstrip("-").isdecimal())}
        columns |= {f"{prefix}{value}": labels == value for value in sorted(values)}
    if unknown := [name for name in wanted if name not in columns]:
        raise InputError(f"The TU data set has no node column {unknown[0]!r}. {suggest(unknown[0], columns)}")
    return {name: columns[name] for name in wanted} or columns


def _read_folder(folder: Path, options: ReadOptions, graph_options: GraphOptions) -> FileContents:
    """Graphs and nodes have the ids of the files, which count from 1 across the data set."""
    files = _files_by_part(folder)
    if "A" not in files:
        raise InputError(f"{folder} is not a TU folder: it needs NAME_A.txt and NAME{_MARK}.")
    parts = {
        part: _load(file, options.encoding, float if "attributes" in part else int) for part, file in files.items()
    }
    index, owner = parts["A"].T - 1, parts["graph_indicator"][:, 0] - 1
    if len(index) != 2 or index.min() < 0 or index.max() >= len(owner) or (owner[index[0]] != owner[index[1]]).any():
        raise InputError(f"Each row of {files['A']} must hold two nodes of one graph, from 1 to {len(owner)}.")
    if not 0 <= owner.min() <= owner.max() < 2 * len(owner):
        raise InputError(f"{files['graph_indicator']} must number the graphs 1, 2, 3 and so on.")
    counts = {"node": len(owner), "edge": index.shape[1], "graph": int(owner.max()) + 1}
    for part in parts.keys() - _PARTS[:2]:
        if len(parts[part]) != counts[of := part.partition("_")[0]]:
            raise InputError(f"{files[part]} has {len(parts[part])} rows, but there are {counts[of]} {of}s.")
    node, edge = _columns(parts, "node", () if options.nodes else options.columns), _columns(parts, "edge")
    weighted = list(edge) == ["attribute1"] and graph_options.weight is not None
    x = floats(np.stack(list(node.values()), 1)) if node else None
    edge_attr = edge["attribute1"] if weighted else np.stack(list(edge.values()), 1) * 1.0 if len(edge) > 1 else None
    members, arcs = (pd.Series(each).groupby(each).indices for each in (owner, owner[index[0]]))
    graphs, nothing = [], np.empty(0, int)
    for place in range(counts["graph"]):
        nodes, rows = members.get(place, nothing), arcs.get(place, nothing)
        along = {} if edge_attr is None else {"edge_weight" if weighted else "edge_attr": edge_attr[rows]}
        graph = network([str(each + 1) for each in nodes.tolist()], np.searchsorted(nodes, index[:, rows]), along)
        graph.x = None if x is None else x[nodes]
        graphs.append(graph)
    targets = {
        f"{name}{place if name == 'attribute' or place > 1 else ''}": values.astype(str)
        for name in ("label", "attribute")
        for place, values in enumerate(parts.get(f"graph_{name}s", np.empty(0)).T, 1)
    }
    ids = [str(place + 1) for place in range(len(graphs))]
    contents = FileContents(
        folder, "network", ids, graphs.copy, signals=list(node), weight="attribute1" if weighted else None
    )
    if targets:
        contents.graph_table = Table(pd.DataFrame(targets, ids, dtype="string[pyarrow]"), folder, unit="graph")
        contents.target = tuple(name for name in targets if name.startswith("attribute")) or ("label",)
    return contents


@register_format("tu")
class TuFolder(FolderFormat):
    title = "TU data sets"

    def read(self, file: InputFile) -> FileContents:
        return _read_folder(file.path, file.options, file.graph_options)

    def files_in(self, folder: Path) -> list[Path]:
        return list(_files_by_part(folder).values())

    def marks_data_set(self, file: Path) -> bool:
        return "_graph_indicator." in file.name
