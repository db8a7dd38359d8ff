"""Give a data set another target: one that is computed from its graphs, or an attribute of its edges."""

import re
from collections.abc import Sequence
from copy import copy
from dataclasses import replace

import numpy as np

from dymag_ode.datasets.dataset import Dataset, item_ids
from dymag_ode.datasets.own import require_task
from dymag_ode.datasets.target import Task, encode_target
from dymag_ode.datasets.targets.catalogue import TARGETS
from dymag_ode.errors import InputError, SettingError
from dymag_ode.features.options import Level
from dymag_ode.features.sources import edge_ends, edge_rows
from dymag_ode.graph.convert import as_graph, given_arcs
from dymag_ode.graph.graph import Graph
from dymag_ode.graph.options import GraphOptions
from dymag_ode.io.networks.edge_columns import IGNORED, WEIGHT_COLUMN
from dymag_ode.io.tables.table import plain


def with_computed_target(dataset: Dataset, name: str, options: GraphOptions, task: Task | None) -> Dataset:
    """Inputs that would give the target away are taken out."""
    computed = TARGETS[name]
    target, values = encode_target(computed.values(dataset.graphs, options), computed.names, task or "regression")
    graphs, signals = computed.without_leaks(dataset.graphs, dataset.signals)
    dataset = replace(dataset, graphs=graphs, signals=tuple(signals), target=target, values=values)
    return _at_level(dataset, computed.level, as_graph(graphs, options) if computed.level == "edge" else None)


def takes_the_weights(computed: str | None, edge_target: str | None) -> bool:
    """Whether the weights are the target, or would give it away. A model then ignores them, in new data too."""
    if computed:
        return "edge_weight" in TARGETS[computed].leaky_attributes
    return bool(re.fullmatch(f"{WEIGHT_COLUMN}|edge attr", plain(edge_target or "")))


def with_edge_target(dataset: Dataset, name: str, options: GraphOptions, task: Task | None) -> Dataset:
    """The attribute is taken out of the graphs. NaN is a missing value."""
    if plain(name) == plain(options.weight or ""):
        raise SettingError(f"The target {name!r} is also the edges' weight. Set features.weight: null.")
    graphs, keys = [copy(each) for each in dataset.graphs], max(dataset.graphs, key=lambda each: each.num_edges).keys()
    spellings = {plain(key.removeprefix(IGNORED)): key for key in keys}
    if re.fullmatch(WEIGHT_COLUMN, plain(name)):  # either spelling of the weights finds the other
        spellings = {plain(name): key for bare, key in spellings.items() if re.fullmatch(WEIGHT_COLUMN, bare)}
    key = name if name in keys else spellings.get(plain(name), name)
    pairs, given = given_arcs(graphs, key)
    for each in graphs:
        # A reader also stores the column that it was told holds the weights as `edge_weight`.
        if key in each and "edge_weight" in each and np.array_equal(each[key], each.edge_weight):
            del each.edge_weight
        del each[key]
    graph = as_graph(graphs, options)
    rows, raw = edge_rows(graph, pairs), np.full((len(edge_ends(graph)), given.shape[1]), np.nan)
    pairs, given, rows = pairs[rows >= 0], given[rows >= 0], rows[rows >= 0]
    raw[rows] = given
    if (differs := ~np.isclose(raw[rows], given, equal_nan=True).all(1)).any():
        first, second = (item_ids(graphs, _graph_ids(dataset))[end] for end in pairs[differs.argmax()])
        raise InputError(f"The edge ({first}, {second}) is given twice, with different values of {name!r}. Keep one.")
    names = [name] if raw.shape[1] == 1 else [f"{name}{column}" for column in range(raw.shape[1])]
    require_task(raw, names, task)
    target, values = encode_target(raw, names, task)
    return _at_level(replace(dataset, graphs=graphs, target=target, values=values), "edge", graph)


def _graph_ids(dataset: Dataset) -> Sequence[str]:
    return dataset.ids if dataset.level == "graph" else [str(place) for place in range(len(dataset.graphs))]


def _at_level(dataset: Dataset, level: Level, graph: Graph | None) -> Dataset:
    """`graph` is the validated union, which only edges need.

    A published split of nodes is dropped: it was made for their own labels, and trains on a few of each.
    """
    if level == dataset.level == "graph":
        return dataset
    graph_ids = _graph_ids(dataset)
    ids, owners = graph_ids if level == "graph" else item_ids(dataset.graphs, graph_ids), None
    if graph is not None:
        ends = edge_ends(graph)
        ids, owners = [f"{ids[first]} {ids[second]}" for first, second in ends.tolist()], graph.membership[ends[:, 0]]
    changed = replace(dataset, level=level, ids=ids, edge_owners=owners, given=(), failures=())
    if dataset.level != "graph" or changed.owners is None:
        return changed
    owners = changed.owners  # a split of the graphs is one of their nodes or edges
    given = [type(split)(*(np.flatnonzero(np.isin(owners, part)) for part in split)) for split in dataset.given]
    return replace(changed, given=given)
