"""Open a new file so that its graphs, and the columns of x, mean to a saved model what they meant in training."""

from __future__ import annotations  # keeps inspect.signature from evaluating names under TYPE_CHECKING

from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import chain, combinations
from os import PathLike
from typing import TYPE_CHECKING, Any

from dymag_ode.errors import InputError, SettingError, require_known
from dymag_ode.graph.options import GraphOptions
from dymag_ode.io.options import ReadOptions
from dymag_ode.io.reader import Reader

if TYPE_CHECKING:
    from dymag_ode.estimators.core.predictor import Predictor

_EDGE_KEYS = ("weight", "symmetrize")


def _open_like(
    path: str | PathLike[str],
    given: dict[str, Any],
    trained: ReadOptions,
    features: GraphOptions,
    signals: Sequence[str],
) -> Reader:
    """The new file may be saved another way, and may have other names for its columns of ids, SMILES or nodes."""
    kept = trained.model_dump(include={"cutoff", "chains", "model", "target", "split", "bipartite"})
    if signals:
        kept["columns"] = signals
    names = trained.model_dump(include={"ends", "smiles", "id"} - given.keys(), exclude_none=True)
    for some in chain.from_iterable(combinations(names.items(), count) for count in range(len(names), 0, -1)):
        with suppress(InputError):
            return Reader(path, ReadOptions(**(kept | dict(some) | given)), features, labelled=False)
    return Reader(path, ReadOptions(**(kept | given)), features, labelled=False)


def open_for_model(
    model: Predictor,
    path: str | PathLike[str],
    nodes: str | PathLike[str] | None,
    reading: Mapping[str, Any] | None,
) -> Reader:
    """`nodes` is a table of nodes, and `reading` has the reading options that differ from those of training."""
    given: dict[str, Any] = ({} if nodes is None else {"nodes": nodes}) | dict(reading or {})
    require_known(given, {*ReadOptions.model_fields, *_EDGE_KEYS})
    edges = {key: given.pop(key) for key in _EDGE_KEYS if key in given}
    options = GraphOptions(**dict(model.edges) | edges)
    reader = _open_like(path, given, model.reading, options, model.signals if model.reads_x else ())
    if "columns" in given and model.reads_x and tuple(reader.signals) != model.signals:
        raise SettingError(
            f"The model finds its columns by name, as {model.signals!s:.200}. Leave out the option columns."
        )
    if "weight" not in edges:
        model.require_weights(reader.built or [], "Set `weight` to their column, or to null if all edges are equal.")
    reader.require_finite(*model.attributes)
    return reader
