"""Cut the work of `featurize` into blocks of rows, each of which fits in memory and can be computed anywhere."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import torch
from torch_geometric.data import Data

from dymag_ode.dynamics.base import ODEFunc
from dymag_ode.errors import DymagError
from dymag_ode.export.failed_checks import failed_checks, mark_failed
from dymag_ode.export.parts import Part
from dymag_ode.features.api import level_features
from dymag_ode.features.options import FeatureOptions, Level, SourceKind
from dymag_ode.features.rows import ProgressFn
from dymag_ode.features.sources import edge_ends
from dymag_ode.graph.blocks import local_rank
from dymag_ode.graph.convert import as_graph
from dymag_ode.graph.graph import Graph
from dymag_ode.io.output.keys import row_keys
from dymag_ode.io.output.writers import Records
from dymag_ode.io.reader import Chunk, Reader, facts_of

BLOCK_VALUES = 2**23  # features in a block
CHUNK_NODES = 2**18  # the most in a chunk of several graphs
_USUAL_SIZE = {"molecule": (32, 32), "structure": (512, 2560)}  # nodes and edges, before the file is parsed


@dataclass(frozen=True)
class FeatureJob:
    """What to compute for every row."""

    fields: list[ODEFunc]
    level: Level
    options: FeatureOptions
    sources: SourceKind = "nodes"

    @torch.no_grad()
    def features(self, graph: Graph, rows: np.ndarray | None, progress: ProgressFn | None) -> np.ndarray:
        """Flat features `[rows, columns]`."""
        found = level_features(graph, self.fields, self.level, self.options, rows, self.sources, progress)
        return found.flatten(1).cpu().numpy()


@dataclass(eq=False)
class JobChunk:
    """A chunk of a job's graphs. It is parsed once in each process that works on it, and travels unparsed."""

    job: FeatureJob
    chunk: Chunk
    key_names: list[str]
    where: str

    def __getstate__(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__dataclass_fields__}

    @cached_property
    def graphs(self) -> list[Data]:
        return self.chunk.graphs()

    @cached_property
    def graph(self) -> Graph:
        return as_graph(self.graphs, self.job.options)

    @cached_property
    def keys(self) -> tuple[pa.Table, np.ndarray, np.ndarray]:
        keys, real, owners = row_keys(self.graphs, self.graph, self.job.level)
        return keys.select(self.key_names), real, owners

    @cached_property
    def failed(self) -> dict[int, str]:
        """The graphs that have failed their check. A solve that serves several blocks fails only in the first."""
        return {}

    def compute(self, rows: np.ndarray | None, progress: ProgressFn | None = None) -> Part:
        """All rows, or some of one large graph's."""
        try:
            with failed_checks(self.key_names) as failed:
                features = self.job.features(self.graph, rows, progress)
        except DymagError as error:
            raise type(error)(f"{self.where}: {error}") from None
        self.failed.update(failed)
        keys, real, owners = self.keys
        facts: dict[str, Any] = {"failed_checks": list(self.failed.items())}
        if rows is not None:
            return Part(
                Records(mark_failed(keys.take(rows), features, owners[rows], self.failed), features), rows, facts
            )
        if not real.all():
            computed, features = features, np.full((len(real), features.shape[1]), np.nan, features.dtype)
            features[real] = computed[real] if self.job.level == "graph" else computed
        records = Records(mark_failed(keys, features, owners, self.failed), features)
        return Part(records, np.arange(len(real)), facts | facts_of(self.graphs, self.graph))


@dataclass(frozen=True)
class RowBlock:
    """Rows that are computed together, and saved as one part."""

    name: str
    job_chunk: JobChunk
    rows: np.ndarray | None  # None is all
    work: float  # its fraction of the whole job


def block_rows(width: int) -> int:
    return max(BLOCK_VALUES // width, 1)


def row_counts(reader: Reader, level: Level) -> tuple[np.ndarray, np.ndarray]:
    """Each graph's nodes and rows, or an estimate where that takes parsing or cleaning."""
    if reader.built is None:
        nodes, edges = (np.full(len(reader.ids), size) for size in _USUAL_SIZE[reader.contents.kind])
    else:
        nodes, edges = np.array([(graph.num_nodes, graph.edge_index.shape[1]) for graph in reader.built]).T
    return nodes, {"node": nodes, "edge": edges, "graph": np.ones_like(nodes)}[level]


def chunk_sizes(nodes: np.ndarray, rows: np.ndarray, width: int) -> Iterator[int]:
    """How many graphs each chunk takes: as many as fit in a block, or one that does not."""
    load, start = np.cumsum(np.maximum(rows / block_rows(width), nodes / CHUNK_NODES)), 0
    while start < len(load):
        stop = max(int(np.searchsorted(load, 1 + (start and load[start - 1]), "right")), start + 1)
        yield stop - start
        start = stop


def plan(reader: Reader, job: FeatureJob, key_names: list[str], width: int) -> Iterator[RowBlock]:
    """The same blocks, in the same order, whoever computes them and however often the job is stopped."""
    nodes, rows = row_counts(reader, job.level)
    work = (nodes + 1) / (nodes + 1).sum()
    for chunk in reader.chunks(chunk_sizes(nodes, rows, width)):
        start, count = chunk.start, len(chunk.ids)
        where = reader.span(start, count)
        job_chunk, weight = JobChunk(job, chunk, key_names, where), float(work[start : start + count].sum())
        if count > 1 or rows[start] <= block_rows(width) or reader.built is None:
            yield RowBlock(str(start), job_chunk, None, weight)
            continue
        # Neighbouring sources reach the same small part of a mesh, however the file numbers them.
        rank = local_rank(job_chunk.graph)
        order = np.argsort(rank[edge_ends(job_chunk.graph)[:, 0]] if job.level == "edge" else rank, kind="stable")
        for first in range(0, max(len(order), 1), block_rows(width)):
            some = np.sort(order[first : first + block_rows(width)])
            yield RowBlock(f"{start}+{first}", job_chunk, some, weight * len(some) / max(len(order), 1))
