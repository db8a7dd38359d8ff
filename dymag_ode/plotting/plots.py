"""Compute what each kind of plot shows, and choose the graphs and nodes that it is computed on."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import torch
from matplotlib import rc_context
from matplotlib.figure import Figure
from sklearn.decomposition import PCA

from dymag_ode.dynamics.base import ODEFunc
from dymag_ode.errors import InputError, LimitError
from dymag_ode.features.api import level_features
from dymag_ode.features.options import FeatureOptions, SourceKind
from dymag_ode.graph.convert import as_graph
from dymag_ode.graph.graph import Graph
from dymag_ode.integrate.lyapunov import DURATION, running_exponent
from dymag_ode.integrate.options import SolveOptions
from dymag_ode.integrate.solve import solve
from dymag_ode.io.molecules.atoms import rdkit
from dymag_ode.nn.scaling import Standardise, compress
from dymag_ode.plotting import figures
from dymag_ode.plotting.effects import effects_figure
from dymag_ode.plotting.energy import energies
from dymag_ode.plotting.layout import lay_out
from dymag_ode.plotting.subjects import Subject

MAX_POINTS, MAX_SOURCES, MAX_GROUPS, MAX_PANELS, MAX_FRAMES = 5000, 256, 10, 12, 500
_STRIP_FRACTIONS = np.array([0.05, 0.1, 0.2, 0.5, 1.0])  # of the last time, at which a strip has its snapshots


def _find(wanted: str, ids: list[str], what: str, where: str) -> int:
    if wanted.strip() not in ids:
        near = [each for each in ids if wanted.strip().casefold() in each.casefold()] or ids
        raise InputError(f"{where} has no {what} {wanted!r}. Its ids are such as {', '.join(near[:5]):.200}.")
    return ids.index(wanted.strip())


def _sample(rows: np.ndarray, count: int) -> np.ndarray:
    return np.sort(np.random.default_rng(0).permutation(rows)[:count])


@dataclass
class Plots:
    """`graph_id` and `node_id` pick one graph and one source. `fields` are keyed by the names to show."""

    subject: Subject
    fields: Mapping[str, ODEFunc]
    options: FeatureOptions
    graph_id: str | None = None
    node_id: str | None = None

    def __post_init__(self) -> None:
        self.graphs, self.readable = self.subject.graphs, np.flatnonzero(self.subject.sizes)
        if not len(self.readable):
            raise InputError(f"{self.subject.where} has no graph with a node. {self.subject.failure(0)}")
        self.solving = {
            name: value
            for name, value in self.options.keywords(SolveOptions).items()
            if name not in ("times", "horizon")
        }

    @cached_property
    def chosen(self) -> int:
        """The number of the graph that was picked, by default the first that has a node."""
        if self.graph_id is None:
            return int(self.readable[0])
        number = _find(self.graph_id, self.subject.ids, "graph", self.subject.where)
        if number not in self.readable:
            raise InputError(f"{self.subject.place(number)} has no nodes. {self.subject.failure(number)}")
        return number

    @property
    def chosen_id(self) -> str:
        return self.subject.ids[self.chosen]

    @cached_property
    def node_ids(self) -> list[str]:
        return self.subject.node_ids(self.chosen)

    def find_node(self, node_id: str) -> int:
        return _find(node_id, self.node_ids, "node", self.subject.place(self.chosen))

    def _graph_and_source(self) -> tuple[Graph, int]:
        """The chosen graph, and its source, which by default has the most neighbours."""
        graph = as_graph(self.graphs[self.chosen], self.options)
        return graph, int(graph.hops.counts.argmax()) if self.node_id is None else self.find_node(self.node_id)

    def _times(self, fractions: np.ndarray, most: int) -> np.ndarray:
        """Times that were listed are kept. A count only says when the picture ends."""
        if isinstance(self.options.times, int):
            return fractions * self.options.time_values()[-1]
        if self.options.num_times > most:
            raise LimitError(f"This picture holds at most {most} times, not {self.options.num_times:,}. List fewer.")
        return np.array(self.options.time_values())

    def effects(self, nodes: np.ndarray, times: Mapping[float, float], unit: str, title: str) -> Figure:
        """An explanation of the chosen graph, drawn around its most telling node."""
        strongest = np.argsort(-np.abs(np.nan_to_num(nodes)), kind="stable").tolist()
        layout = lay_out(
            as_graph(self.graphs[self.chosen], self.options),
            strongest[0],
            self.subject.positions(self.chosen),
            whole=True,
        )
        if atoms := self.subject.atomic_numbers(self.chosen):
            symbol = rdkit().GetPeriodicTable().GetElementSymbol
            labels = {node: symbol(z) for node, z in enumerate(atoms) if z != 6}
        else:
            labels = {node: self.node_ids[node] for node in strongest[: None if len(nodes) <= 50 else 8]}
        return effects_figure(layout, nodes, labels, times, unit, title)

    @torch.no_grad()
    @rc_context(figures.STYLE)
    def spread(self, moving: bool = False) -> Figure | figures.Animation:
        """A Dirac's response on the graph: a strip of snapshots, or the frames of an animation."""
        graph, source = self._graph_and_source()
        times = self._times(np.arange(1, 41) / 40, MAX_FRAMES) if moving else self._times(_STRIP_FRACTIONS, MAX_PANELS)
        layout, snapshots = lay_out(graph, source, self.subject.positions(self.chosen)), {}
        for name, field in self.fields.items():
            u = solve(graph, field, torch.arange(graph.num_nodes) == source, times=times, **self.solving).u.cpu()
            snapshots[name] = (u.abs() if u.is_complex() else u).numpy()[:, layout.nodes, 0]
        title = f"From node {self.node_ids[source]:.40} of {self.chosen_id:.60}"
        if len(layout.nodes) < graph.num_nodes:
            title += f" (the nearest {len(layout.nodes):,} of {graph.num_nodes:,} nodes)"
        return (figures.animation if moving else figures.strip)(layout, snapshots, times.tolist(), title)

    def _groups(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        """Which of the rows have each label. Many values are cut into quarters, and rare classes are merged."""
        labels = self.subject.labels
        if labels is None:
            return {"": np.arange(len(rows))}
        values = pd.Series(labels.values[rows, 0])
        if not labels.classes and values.nunique() > MAX_GROUPS:
            quarter = pd.qcut(values, 4, duplicates="drop", labels=False)
            name = {key: f"{part.min():.3g} to {part.max():.3g}" for key, part in values.groupby(quarter)}
            values = quarter
        else:
            common = sorted(values.value_counts().index[:MAX_GROUPS])
            name = {key: labels.classes[int(key)] if labels.classes else f"{key:g}" for key in common}
        groups = defaultdict(list)
        for row, value in values.sort_values(kind="stable").items():
            groups["(unlabelled)" if np.isnan(value) else name.get(value, "(others)")].append(row)
        return {key: np.array(members) for key, members in groups.items()}

    @property
    def _label(self) -> str:
        return "".join(self.subject.labels.names[:1]) if self.subject.labels else ""

    @property
    def _on_nodes(self) -> bool:
        return self.subject.labels.level == "node" if self.subject.labels else self.subject.is_one_graph

    @rc_context(figures.STYLE)
    def energy(self) -> Figure:
        """The mean energy over random sources, for each label; or that of the one source that was picked."""
        if self.node_id is not None or self.graph_id is not None:
            graph, source = self._graph_and_source()
            sources = np.array([source]) if self.node_id else _sample(np.arange(graph.num_nodes), MAX_SOURCES)
            groups, name = {"": np.arange(len(sources))}, self.chosen_id
        elif self._on_nodes:
            graph, name = as_graph(self.graphs, self.options), self.subject.name
            groups = self._groups(sources := _sample(np.arange(graph.num_nodes), MAX_SOURCES))
        else:
            rows, name = _sample(self.readable, MAX_POINTS), self.subject.name
            graph, groups = as_graph([self.graphs[row] for row in rows], self.options), self._groups(rows)
            sources = np.random.default_rng(0).integers(graph.ptr[:-1], graph.ptr[1:])
        times = self._times(np.arange(1, 101) / 100, MAX_FRAMES)
        curves = {
            label: np.insert(energies(graph, field, sources, times, **self.solving), 0, 1, axis=1)
            for label, field in self.fields.items()
        }
        start = f"node {self.node_id}" if self.node_id else f"each of {len(sources):,} random nodes"
        return figures.energy_curves(
            np.append(0, times), curves, groups, self._label, f"A Dirac at {start} of {name:.60}"
        )

    @torch.no_grad()
    @rc_context(figures.STYLE)
    def pca(self, sources: SourceKind = "nodes") -> Figure:
        """The features, scaled as a model sees them, on their first two principal components."""
        fields = list(self.fields.values())
        if self._on_nodes:
            rows = _sample(np.arange(self.subject.sizes.sum()), MAX_POINTS)
            features = level_features(self.graphs, fields, "node", self.options, rows)
        else:
            rows = _sample(self.readable, MAX_POINTS)
            features = level_features([self.graphs[row] for row in rows], fields, "graph", self.options, None, sources)
        x = Standardise().update(compress(features).flatten(1).cpu().double()).numpy()
        what = f"{len(rows):,} {'nodes' if self._on_nodes else 'graphs'} of {self.subject.name}"
        if min(x.shape) < 2 or not x.std(0).max() > 0.1:
            raise InputError(f"The features of the {what} do not vary in two directions, so there is no PCA to draw.")
        pca, labels = PCA(2, random_state=0).fit(x), self.subject.labels
        colour: Any = self._groups(rows)
        if labels and not labels.classes and len(np.unique(labels.values[rows, 0])) > MAX_GROUPS:
            colour = labels.values[rows, 0]
        title = f"Features from {', '.join(self.fields)}: {what}"
        return figures.scatter(pca.transform(x), pca.explained_variance_ratio_, colour, self._label, title)

    @property
    def duration(self) -> float:
        return self.options.time_values()[-1] if {"times", "horizon"} & self.options.model_fields_set else DURATION

    @rc_context(figures.STYLE)
    def lyapunov(self) -> tuple[Figure, dict[str, float]]:
        """How each field's estimate of its largest exponent settles, and the last estimates."""
        graph, source = self._graph_and_source()
        u0 = None if self.node_id is None else torch.arange(graph.num_nodes) == source
        keywords: Any = {"duration": self.duration, "solver": self.options.solver, "laplacian": self.options.laplacian}
        curves = {name: running_exponent(graph, field, u0, **keywords) for name, field in self.fields.items()}
        figure = figures.exponent_curves(curves, f"The largest Lyapunov exponent on {self.chosen_id:.60}")
        return figure, {name: float(estimates[-1]) for name, (_, estimates) in curves.items()}
