"""Computed targets by name."""

from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from torch_geometric.data import Data

from dymag_ode.datasets.targets import backbone, chemistry, curvature, persistence
from dymag_ode.errors import InputError
from dymag_ode.features.options import Level
from dymag_ode.graph.convert import as_graph
from dymag_ode.graph.graph import Graph
from dymag_ode.graph.options import GraphOptions
from dymag_ode.io.columns import with_columns

Compute = Callable[[Any, GraphOptions], np.ndarray]


@dataclass(frozen=True)
class ComputedTarget:
    """A regression target, and the inputs that would give it away."""

    level: Level
    names: tuple[str, ...]
    compute: Compute
    leaky_columns: tuple[str, ...] = ()  # of x, by the readers' names
    leaky_attributes: tuple[str, ...] = ()

    def values(self, graphs: Any, options: GraphOptions | None = None) -> np.ndarray:
        """`[items, len(names)]` in float64, NaN where undefined, for one graph or many.

        Rows are in the order of the features of this level under the same `options`, which decide only which edges
        exist: no target depends on weights or directions.
        """
        return self.compute(graphs, options or GraphOptions()).reshape(-1, len(self.names))

    def without_leaks(self, graphs: Sequence[Data], columns: Sequence[str] = ()) -> tuple[list[Data], list[str]]:
        """Shallow copies that are safe as inputs, and the names that are left of `columns`, which are those of x."""
        kept = [place for place, name in enumerate(columns) if name not in self.leaky_columns]
        if self.leaky_columns and not columns and graphs[0].x is not None:
            raise InputError(
                f"The columns of x have no names, so {self.leaky_columns[0]!r} cannot be taken out, and would give the "
                "target away. Read the molecules with dm.read_graphs, or delete x."
            )
        copies = [copy(with_columns(graph, columns) if len(kept) < len(columns) else graph) for graph in graphs]
        for graph in copies:
            for name in self.leaky_attributes:
                del graph[name]
            if len(kept) < len(columns):
                graph.x = graph.x[:, kept]
                del graph.x_columns
        return copies, [columns[place] for place in kept]


def _of_edges(function: Callable[[Graph], np.ndarray]) -> Compute:
    return lambda graphs, options: function(as_graph(graphs, options))


def _of_attributes(function: Callable[[Sequence[Data]], np.ndarray]) -> Compute:
    return lambda graphs, options: function([graphs] if isinstance(graphs, Data) else graphs)


def _image(filtration: persistence.Filtration) -> ComputedTarget:
    return ComputedTarget("node", persistence.PIXELS, _of_edges(partial(persistence.images, filtration=filtration)))


# On a residue graph, an edge's weight or attribute is likely to be its length.
_GEOMETRY = ("pos", "backbone", "edge_attr", "edge_weight", "weight")

TARGETS = {
    "curvature": ComputedTarget("node", ("curvature",), _of_edges(curvature.node_curvature)),
    "edge_curvature": ComputedTarget("edge", ("curvature",), _of_edges(curvature.edge_curvature)),
    "persistence_degree": _image("degree"),
    "persistence_clustering": _image("clustering"),
    "tpsa": ComputedTarget("graph", ("tpsa",), _of_attributes(chemistry.tpsa)),
    # All of edge_attr, not only its aromatic column: a bond that is not single, double or triple is aromatic.
    "aromatic_rings": ComputedTarget(
        "graph", ("aromatic_rings",), _of_attributes(chemistry.aromatic_rings), ("aromatic",), ("edge_attr",)
    ),
    "dihedrals": ComputedTarget("node", backbone.ANGLES, _of_attributes(backbone.dihedrals), (), _GEOMETRY),
    "residue_distance": ComputedTarget(
        "node", ("residue_distance",), _of_attributes(backbone.residue_distance), (), _GEOMETRY
    ),
}
