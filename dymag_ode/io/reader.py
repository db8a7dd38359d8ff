"""Open a file or a folder, join its tables, and hand out its graphs at once or in chunks."""

import gc
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from itertools import islice
from os import PathLike
from pathlib import Path
from textwrap import shorten
from typing import Any, Literal

import numpy as np
import pandas as pd
import torch
from torch_geometric.data import Data

from dymag_ode.errors import InputError, SettingError, suggest
from dymag_ode.graph.convert import as_graph
from dymag_ode.graph.graph import Graph
from dymag_ode.graph.options import GraphOptions
from dymag_ode.io.cleaned import cleaned, with_same_attributes
from dymag_ode.io.contents import Build, node_ids
from dymag_ode.io.folders import input_files, read_contents
from dymag_ode.io.options import ReadOptions
from dymag_ode.io.summary import Summary
from dymag_ode.io.tables import joins
from dymag_ode.io.tables.labels import Labels, read_labels
from dymag_ode.io.tables.table import Table
from dymag_ode.io.tables.withheld import leaking_columns, left_out_note, withhold


def _some(names: Sequence[str]) -> str:
    return shorten(", ".join(names), 160, placeholder=" …")


@contextmanager
def _no_collection() -> Iterator[None]:
    """Python's cycle collector would walk every graph made so far, again and again, and double the time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@dataclass(frozen=True)
class Chunk:
    """A run of graphs that need not have been parsed yet. It can be sent to another process."""

    start: int
    ids: list[str]
    records: list[Any]
    build: Build

    def graphs(self) -> list[Data]:
        with _no_collection():
            graphs = self.build(self.records)
            for graph, graph_id in zip(graphs, self.ids, strict=True):
                graph["graph_id"] = graph_id
        return graphs


def failures(graphs: Sequence[Data]) -> list[str]:
    """Why each graph could not be read; empty for one that could."""
    return [graph._store.get("failure", "") for graph in graphs]


def tally(graph: Graph) -> Counter[str]:
    """The counts of a `Summary`."""
    loops = np.count_nonzero(graph.pattern.src == graph.pattern.dst) if graph.has_loops else 0
    sizes = {"graphs": graph.num_graphs, "nodes": graph.num_nodes, "arcs": graph.num_arcs}
    return Counter(graph.cleaning | sizes | {"kept_loops": int(loops)})


def facts_of(graphs: Sequence[Data], valid: Graph) -> dict[str, Any]:
    """What a chunk adds to the summary, in types that JSON holds."""
    return {"counts": {name: int(count) for name, count in tally(valid).items()}, "failures": failures(graphs)}


class Reader:
    """An opened file or folder: all of its graphs at once, or chunk after chunk.

    With `labelled=False`, as for new data, the target and the split are not looked for, but still stay out of x.
    Unless `columns` names them, so do row numbers, a drawing's columns and copies of the target: `withheld` lists
    those. With `every_column` they stay in x.
    """

    def __init__(
        self,
        path: str | PathLike[str],
        options: ReadOptions | None = None,
        graph_options: GraphOptions | None = None,
        labelled: bool = True,
        every_column: bool = False,
    ) -> None:
        if not isinstance(path, str | PathLike):
            raise SettingError(f"The path must be a file or a folder, not {path!r:.80}.")
        self.path, self.options = Path(path).expanduser(), options or ReadOptions()
        self.graph_options = graph_options or GraphOptions()
        with _no_collection():
            self.contents = contents = read_contents(self.path, self.options, self.graph_options)
        self.ids, self.signals = contents.ids, contents.signals
        self.built: list[Data] | None = None
        self.summary = Summary(str(path), bool(self.graph_options.directed), contents.weight, contents.notes)
        tables: dict[Literal["graph", "node"], list[Table]] = {"graph": [], "node": self._join_nodes()}
        if labelled and self.options.graphs:
            tables["graph"].append(joins.graph_table(self.ids, self.options.graphs, self.options, contents.notes))
        tables["graph"] += filter(None, [contents.graph_table])
        options = self.options.model_copy(update={"target": self.options.target or contents.target})
        are_classes = bool(contents.target) and options.target == ("label",) and not options.graphs
        self.labels = read_labels(tables, options, are_classes) if labelled else None
        self.withheld: tuple[str, ...] = ()
        if self.signals and self._has_own_columns(tables["node"]) and not (every_column or options.columns):
            labels = self.labels
            if not labelled:
                with suppress(InputError):  # new data need not have its target
                    labels = read_labels(tables, options.model_copy(update={"split": None}), are_classes)
            self._withhold(next(iter(tables["node"]), None), labels)
        if self.signals:
            contents.notes.append(
                f"x has {len(self.signals):,} column{'s' * (len(self.signals) > 1)}: {_some(self.signals)}."
            )
        if self.labels and self.labels.names:
            kind = (
                f"{len(self.labels.classes):,} classes ({_some(self.labels.classes)})"
                if self.labels.classes
                else "numbers"
            )
            missing = np.count_nonzero(np.isnan(self.labels.values))
            contents.notes.append(
                f"y is {', '.join(self.labels.names)}, for each {self.labels.level}: {kind}, {missing:,} missing."
            )

    def _join_nodes(self) -> list[Table]:
        """Build the graphs if they are networks or have a table of nodes, and give them their signals."""
        contents, options = self.contents, self.options
        if contents.kind != "network" and not options.nodes:
            return []
        self.built = graphs = contents.build(list(contents.records()))
        for graph in graphs if self.graph_options.directed is not None else ():
            del graph.directed  # the keyword overrules the file
        if options.nodes:
            table = joins.node_table(
                graphs, self.ids, options.nodes, options, contents.notes, contents.kind == "network"
            )
        elif contents.node_tables:
            cells = pd.concat([each.cells for each in contents.node_tables]).fillna("").astype("string[pyarrow]")
            table = replace(contents.node_tables[0], cells=cells, path=self.path)
        elif options.columns and not self.signals:
            raise InputError(
                f"{self.path} has no node column {options.columns[0]!r}. Give a table of nodes as `nodes`."
            )
        else:
            return []
        self.signals = joins.add_signals(graphs, table, options, contents.notes, bool(options.nodes)) or self.signals
        return [table]

    def _has_own_columns(self, node_tables: list[Table]) -> bool:
        """Whether x holds the user's columns, and not those that we make for atoms and residues."""
        return self.contents.kind == "network" or bool(node_tables and self.signals is not self.contents.signals)

    def _withhold(self, table: Table | None, labels: Labels | None) -> None:
        assert self.built is not None
        if reasons := leaking_columns(self.built, self.signals, table, labels, not self.options.nodes):
            self.withheld = tuple(reasons)
            self.signals = withhold(self.built, self.signals, self.withheld)
            self.contents.notes.append(left_out_note(reasons))

    def files(self) -> list[Path]:
        """Every file that is read."""
        return [*input_files(self.path, self.options), *filter(None, (self.options.nodes, self.options.graphs))]

    def span(self, start: int, count: int) -> str:
        """Where some graphs came from."""
        return self.contents.place(start) + f" and the {count - 1:,} graphs after it" * (count > 1)

    def width(self, attribute: str) -> int:
        """How many columns a node attribute has."""
        graph = next(self.chunks([1])).graphs()[0]
        found = {name: value for name, value in graph.items() if torch.is_tensor(value) and "edge" not in name}
        if attribute not in found:
            remedy = suggest(attribute, found) if found else "Give a table of nodes as `nodes`."
            raise InputError(f"{self.path} has no node attribute {attribute!r}. {remedy}")
        return found[attribute].shape[1:].numel()

    def require_finite(self, *attributes: str | None) -> None:
        """Name a node that has no value for a signal, by its id."""
        for place, graph in enumerate(self.built or ()):
            for name in filter(graph.__contains__, filter(None, attributes)):
                if torch.is_tensor(graph[name]) and len(gaps := graph[name].isnan().nonzero()):
                    node, *column = gaps[0].tolist()
                    raise InputError(
                        f"{self.contents.place(place)}: the node {node_ids(graph)[node]!r} has no value for "
                        f"{self.signals[column[0]] if name == 'x' else name!r}. Fill it in, or list other `columns`."
                    )

    def chunks(self, sizes: Iterable[int]) -> Iterator[Chunk]:
        """The graphs in order, so many at a time, with their arcs as the file gives them and without labels."""
        records = iter(self.contents.records() if self.built is None else self.built)
        build, start = self.contents.build if self.built is None else list, 0
        for size in sizes:
            yield Chunk(start, self.ids[start : start + size], list(islice(records, size)), build)
            start += size

    def summarise(self, chunks: Iterable[dict[str, Any]]) -> None:
        """Fill in `summary` from the `facts_of` each chunk, in order."""
        self.summary.counts, self.summary.failures = Counter(), []
        for facts in chunks:
            self._report(self.summary.counts["graphs"], facts["failures"])
            self.summary.counts.update(facts["counts"])

    def _report(self, start: int, reasons: Sequence[str]) -> None:
        """Add to the summary why the graphs from `start` on failed."""
        for graph, reason in enumerate(reasons, start):
            if reason and self.contents.kind == "structure" and len(self.ids) == 1:
                raise InputError(reason)
            if reason:
                self.summary.failures.append(f"{self.contents.place(graph)}: {reason}")

    def validate(self, graphs: Sequence[Data], where: object = None, follow_direction: bool = False) -> Graph:
        try:
            return as_graph(graphs, self.graph_options, follow_direction)
        except InputError as error:
            raise InputError(f"{where or self.path}: {error}") from None

    def graphs(self, clean: bool = False) -> list[Data]:
        """Every graph, with its labels. This fills in `summary`.

        Unless `clean`, arcs stay as the file gives them, for a function that takes the same graph keywords.
        """
        graphs = next(self.chunks([len(self.ids)])).graphs()
        self.summarise([{"counts": {}, "failures": failures(graphs)}])
        if self.contents.is_clean:
            nodes, arcs = (sum(map(size, graphs)) for size in (_num_nodes, _num_arcs))
            self.summary.counts.update(graphs=len(graphs), nodes=nodes, arcs=arcs)
        for place, graph in enumerate(() if self.contents.is_clean else graphs):
            valid = self.validate([graph], self.contents.place(place), clean and not self.graph_options.symmetrize)
            counts = tally(valid)
            self.summary.counts.update(counts, directed_arcs=valid.directed * (counts["arcs"] - counts["kept_loops"]))
            graphs[place] = cleaned(graph, valid, self.graph_options.weight) if clean else graph
        if self.labels:
            sizes = [graph.num_nodes if self.labels.level == "node" else 1 for graph in graphs]
            with _no_collection():
                for graph, end, size in zip(graphs, np.cumsum(sizes).tolist(), sizes, strict=True):
                    graph._store.update(self.labels.attributes(slice(end - size, end)))
        return with_same_attributes(graphs) if "edge_names" in graphs[0] else graphs


def _num_nodes(graph: Data) -> int:
    return graph._store["num_nodes"]


def _num_arcs(graph: Data) -> int:
    return graph._store["edge_index"].shape[1]
