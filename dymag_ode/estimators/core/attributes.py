"""What the waveform models read of each node, for any kind of graph."""

from typing import Any

import numpy as np
import scipy.sparse as sp
import torch
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import randomized_svd
from torch import Tensor

from dymag_ode.errors import InputError
from dymag_ode.estimators.core.arrays import Arrays
from dymag_ode.estimators.core.atom_attributes import are_atoms, atom_attributes
from dymag_ode.estimators.core.graph_store import GraphStore
from dymag_ode.estimators.core.quantiles import Quantiles
from dymag_ode.features.config import FeatureConfig
from dymag_ode.features.options import Level
from dymag_ode.features.sources import row_owners
from dymag_ode.graph.graph import Graph

_WORD_DENSITY = 0.2  # wide columns with fewer entries than this, and none negative, are counts of words
_QUANTILE_SPREAD = 0.3  # about the standard deviation of a quantile


class NodeAttributes(Arrays):
    """A table with a row for each node, whose columns are of about unit size. Fit it, then call it on any `Graph`.

    - Atoms get the flags of `atom_attributes` that varied in training.
    - Other nodes get x and then their degree, as quantiles. One-hot labels stay as they are.
    - An x of more than `width` columns gives way to that many leading components. Words are weighted by their rarity.

    With `reads_x=False` the table holds only the degree. `columns` is its width, once it is fitted.
    """

    x_width: np.ndarray
    atom_flags: np.ndarray  # places among `atom_attributes`; empty unless the nodes are atoms
    rarity: np.ndarray  # of each word; empty unless x holds words
    components: np.ndarray  # [columns of x, width]; empty unless x is wide

    def __init__(self, width: int = 256, reads_x: bool = True) -> None:
        super().__init__()
        self.width, self.reads_x = width, reads_x
        self.x_quantiles, self.degree_quantiles = Quantiles(), Quantiles()

    @property
    def are_atoms(self) -> bool:
        return bool(self.atom_flags.size)

    @property
    def columns(self) -> int:
        if self.are_atoms:
            return len(self.atom_flags)
        return (self.components.shape[1] or int(self.x_width)) + len(self.degree_quantiles.knots)

    def fit(self, graphs: GraphStore, features: FeatureConfig, level: Level, rows: np.ndarray) -> None:
        """On every node of the graphs that hold these rows. Folds that train on the same graphs share the fit."""
        graph = graphs.graph(features)
        owners = np.unique(row_owners(graph, level)[rows])

        def fitted() -> dict[str, Tensor]:
            fresh = NodeAttributes(self.width, self.reads_x)
            fresh._fit(graph.select(owners))
            return fresh.state_dict()

        key = "attributes", self.width, self.reads_x, features.reading(), owners.tobytes()
        self.load_state_dict(graphs.remember(key, fitted))

    def _fit(self, graph: Graph) -> None:
        x = _x(graph) if self.reads_x else np.empty((graph.num_nodes, 0))
        self.x_width, self.rarity, self.components = np.array(x.shape[1]), np.empty(0), np.empty((0, 0))
        self.atom_flags = np.empty(0, np.int64)
        if self.reads_x and holds_atoms(graph):
            varies = np.array([flag.min() != flag.max() for flag in atom_attributes(graph, x).values()])
            self.atom_flags = np.flatnonzero(varies | ~varies.any())
            return
        self.degree_quantiles.fit(_degrees(graph)[:, : 1 + (graph.weights is not None)])
        is_wide = x.shape[1] > self.width
        if is_wide and x.min() >= 0 and x.max() < np.inf and np.count_nonzero(x) < _WORD_DENSITY * x.size:
            self.rarity = 1 + np.log((1 + len(x)) / (1 + np.count_nonzero(x, 0)))
        else:
            self.x_quantiles.fit(x)
        if is_wide:
            scaled = self._scaled(x)
            centred = scaled if self.rarity.size else scaled - scaled.mean(0)
            axes = randomized_svd(centred, self.width, n_iter=3, transpose=False, random_state=0)[2].T
            spread = (scaled @ axes).std(0).max()
            self.components = (axes * _QUANTILE_SPREAD / max(spread, 1e-3)).astype(np.float32)

    def _scaled(self, x: np.ndarray) -> Any:
        """In float64, where the order of a sum does not show."""
        if self.rarity.size:
            return normalize(sp.csr_array(np.nan_to_num(x, posinf=0, neginf=0)).multiply(self.rarity).tocsr())
        return self.x_quantiles(x).astype(float)

    def forward(self, graph: Graph) -> Tensor:
        """`[nodes, columns]` in float32, on the host. A node's row depends on its own graph alone."""
        if not graph.num_nodes:
            return torch.empty(0, self.columns)
        x = _x(graph) if self.x_width else np.empty((graph.num_nodes, 0))
        if x.shape[1] != self.x_width:
            raise InputError(
                f"x has {x.shape[1]:,} columns for these graphs, but had {self.x_width:,} in training. "
                "Give graphs whose node attributes are those that the model was trained on."
            )
        if self.are_atoms:
            flags = list(atom_attributes(graph, x).values())
            parts = [flags[place] for place in self.atom_flags]
        else:
            degrees = _degrees(graph)[:, : len(self.degree_quantiles.knots)]
            scaled = self._scaled(x) @ self.components if self.components.size else self._scaled(x)
            parts = [scaled, self.degree_quantiles(degrees)]
        return torch.from_numpy(np.column_stack(parts).astype(np.float32, order="C"))


def holds_atoms(graph: Graph) -> bool:
    """Whether these are molecules as the readers give them."""
    return bool((x := _x(graph)).size) and are_atoms(graph, x)


def _x(graph: Graph) -> np.ndarray:
    if "x" not in graph.node or not graph.num_nodes:
        return np.empty((graph.num_nodes, 0))
    x = graph.node["x"].detach().cpu()
    x = torch.view_as_real(x.resolve_conj()) if x.is_complex() else x
    return x.reshape(len(x), -1).to(torch.float32 if x.dtype == torch.float32 else torch.float64).numpy()


def _degrees(graph: Graph) -> np.ndarray:
    """`[nodes, 2]`: the number of neighbours, and the summed weight from them."""
    src, dst = graph.pattern.src, graph.pattern.dst
    weights = (src != dst) * (1.0 if graph.weights is None else graph.weights.numpy(force=True))
    mantissa, exponent = np.frexp(np.bincount(dst, weights, graph.num_nodes))
    # Rounded, so that equal sums tie in whatever order they were added.
    return np.column_stack([graph.hops.counts, np.ldexp(mantissa.astype(np.float32).astype(float), exponent)])
