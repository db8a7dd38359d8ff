"""The public functions that turn a file of graphs into a file of features or predictions."""

from __future__ import annotations  # keeps inspect.signature from evaluating names under TYPE_CHECKING

from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, get_args

import torch

from dymag_ode.datasets.new_data import open_for_model
from dymag_ode.errors import SettingError, suggest
from dymag_ode.export.featurize import write_features
from dymag_ode.export.jobs import FeatureJob
from dymag_ode.export.predictions import write_predictions
from dymag_ode.export.written import WrittenTable
from dymag_ode.features.options import Level, SourceKind
from dymag_ode.graph.options import Laplacian, Symmetrize
from dymag_ode.integrate.options import CHECK, Route, Times
from dymag_ode.integrate.solver import DEFAULT_SOLVER, Solver
from dymag_ode.io.feature_request import FieldSpecs, given_request
from dymag_ode.io.options import Column, Columns
from dymag_ode.io.output.keys import is_one_graph
from dymag_ode.io.output.writers import check_output, output_path
from dymag_ode.progress import Progress, messages, silent
from dymag_ode.settings import takes_settings

if TYPE_CHECKING:
    from dymag_ode.estimators.core.predictor import Predictor


@takes_settings
def featurize(
    path: str | PathLike[str],
    output: str | PathLike[str],
    dynamics: FieldSpecs = "heat",
    *,
    level: Level | None = None,
    times: Times = 10,
    horizon: float | None = None,
    hops: int = 5,
    moments: int = 4,
    orders: int = 3,
    signal: str | None = None,
    velocity: str | None = None,
    context: bool = False,
    sources: SourceKind = "nodes",
    solver: Solver | dict[str, Any] = DEFAULT_SOLVER,
    route: Route = "auto",
    check: float | None = CHECK,
    dtype: torch.dtype | str = torch.float32,
    device: torch.device | str | int | None = None,
    laplacian: Laplacian = "sym",
    format: str | None = None,
    encoding: str = "utf-8-sig",
    separator: str | None = None,
    decimal: Literal[".", ","] | None = None,
    header: bool | None = None,
    ends: Sequence[Column] | None = None,
    bipartite: bool | None = None,
    smiles: Column | None = None,
    id: Column | None = None,
    nodes: str | PathLike[str] | None = None,
    graphs: str | PathLike[str] | None = None,
    columns: Columns | None = (),
    target: Columns | None = (),
    unlabelled: str | int | Sequence[str | int] = (),
    split: Column | None = None,
    cutoff: float = 8.0,
    chains: str | Sequence[str] = (),
    model: int = 1,
    weight: str | None = "auto",
    directed: bool | None = None,
    symmetrize: Symmetrize | None = None,
    self_loops: bool = True,
    ray: str | None = None,
    progress: Progress = silent,
    quiet: bool = False,
) -> WrittenTable:
    """Write the features of a file's graphs to a table, as `dymag-ode featurize` does.

    The features go to disk in blocks, so they need not fit in memory, and a call that was stopped resumes when it is
    made again. The keywords from `times` to `laplacian` are those of `graph_features`, except that a signal is always
    a name. Those from `format` to `self_loops` are those of `read_graphs`.

    Args:
        path: A file or folder of graphs.
        output: A `.npz`, `.parquet` or `.csv` file. It replaces an older one, but never an input.
        dynamics: A field's name, a dict such as `{"name": "wave", "speed": 2}`, a field, or a list of those. With a
            field given as an object, a stopped call starts again, since the object may have changed.
        level: What a row is. None is `"node"` for one network or protein, and `"graph"` for a collection.
        ray: The address of a Ray cluster to compute on, or `"auto"`.
        progress: Called with a stage's name, the work done and the total.
        quiet: Do not print what was read, and what failed, to stderr.

    Returns:
        What was written. A row of the file has its ids, and then the flattened `[R, T, K, M]`, or for a graph
            `[R, T, K, M, S]`.

    Raises:
        InputError: The input is missing, malformed or ambiguous.
        SettingError: A keyword is unknown or not allowed, or `output` cannot be written.
        SolverError: The solve diverged, or a single network failed its cross-check.
        LimitError: The rows are too wide, or would not fit on the disk.

    Examples:
        >>> nx.write_edgelist(nx.path_graph(4), "path.txt", data=False)
        >>> dm.featurize("path.txt", "nodes.npz", ["heat", {"name": "wave", "speed": 2}], times=3, quiet=True)
        WrittenTable('nodes.npz', 4 node rows, 120 columns)
        >>> np.load("nodes.npz")["features"].shape
        (4, 120)
    """
    if level not in (None, *get_args(Level)):
        raise SettingError(f"level cannot be {level!r}. {suggest(level, get_args(Level))}")
    request, output, say = given_request(dynamics), output_path(output), messages(quiet)
    check_output(output)
    reader, features = request.open(path), request.features
    level = level or ("node" if is_one_graph(reader) and features.sources == "nodes" else "graph")
    if features.sources != "nodes" and level != "graph":
        raise SettingError(
            "`sources` says what is pooled into a graph. Use --level graph or --level edge; in Python, set `level`."
        )
    job = FeatureJob(request.fields, level, features, features.sources)
    settings = {"input": reader.path.name, "level": level, **request.plain()}
    written = write_features(reader, job, output, settings, ray, progress, say, resume=not request.has_instances)
    if reader.signals and features.signal is None:
        say("The features describe the graph's shape alone. --signal x, or signal='x', also uses the columns of x.")
    return written


def predict(
    run: str | PathLike[str] | Predictor,
    path: str | PathLike[str],
    output: str | PathLike[str],
    *,
    nodes: str | PathLike[str] | None = None,
    reading: Mapping[str, Any] | None = None,
    progress: Progress = silent,
    quiet: bool = False,
) -> WrittenTable:
    """Write a saved model's predictions for a file's graphs to a table, as `dymag-ode predict` does.

    The file is read as the training data was, and its columns are matched by name. For graphs in memory, use
    `dm.load(run).predict(graphs)`.

    Args:
        run: What `run` or `load` returns, or a run's folder.
        path: A file or folder of graphs. It needs no target.
        output: A `.npz`, `.parquet` or `.csv` file. It replaces an older one, but never an input.
        nodes: A table with one row for each node, joined by id.
        reading: The keywords of `read_graphs` that differ from those of training, such as `{"weight": None}`.
        progress: Called with a stage's name, the work done and the total.
        quiet: Do not print what was read, and what failed, to stderr.

    Returns:
        What was written: a row for each graph, node or edge, with `predicted NAME` for each target,
            `probability CLASS` for each class or `low NAME` and `high NAME` for each value, and `novelty`.

    Raises:
        InputError: The run or the input cannot be read, or the input lacks something that the model needs.
        SettingError: A key of `reading` is unknown or not allowed, or `output` cannot be written.

    Examples:
        >>> data = {"name": "er_probability", "num_graphs": 20, "num_nodes": 8}
        >>> _ = dm.run({"data": data, "features": {"times": 2}, "training": {"folds": 2, "epochs": 2}}, out="density")
        >>> nx.write_edgelist(nx.cycle_graph(8), "ring.txt", data=False)
        >>> dm.predict("density", "ring.txt", "ring.csv", quiet=True)
        WrittenTable('ring.csv', 1 graph row, 4 columns)
    """
    from dymag_ode.estimators.core.predictor import Predictor, load  # `featurize` need not wait for the models' imports

    check_output(output := output_path(output))
    model = run if isinstance(run, Predictor) else load(run)
    reader = open_for_model(model, path, nodes, reading)
    name = None if isinstance(run, Predictor) else Path(run).resolve().name
    settings = {"input": reader.path.name, "run": name, "target": model.target.model_dump()}
    return write_predictions(reader, model, output, settings, progress, messages(quiet))
