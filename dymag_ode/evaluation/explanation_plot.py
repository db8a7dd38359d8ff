"""Explain one prediction of a saved model, and draw the explanation on the graph."""

from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure

from dymag_ode.datasets.new_data import open_for_model
from dymag_ode.errors import SettingError
from dymag_ode.estimators.core.predictor import Predictor, load
from dymag_ode.evaluation.explain import explain
from dymag_ode.graph.convert import as_graph
from dymag_ode.io.output.writers import check_output, output_path
from dymag_ode.plotting.figures import STILL_ENDINGS, save
from dymag_ode.plotting.plots import Plots
from dymag_ode.plotting.subjects import from_file, from_memory
from dymag_ode.progress import Progress, silent


class DrawnExplanation(NamedTuple):
    figure: Figure
    title: str  # names the graph and gives the prediction
    unit: str  # of the effects
    node_effects: dict[str, float]  # by id, for the nodes that were tried
    snapshot_effects: dict[str, float]


def draw_explanation(
    run: Any,
    data: Any,
    output: Path | None,
    graph_id: str | None,
    node_ids: Sequence[str],
    of: int | str | None,
    nodes: str | PathLike[str] | None,
    reading: Mapping[str, Any] | None,
    progress: Progress,
) -> DrawnExplanation:
    """As `plot_explanation`, with the numbers that the command prints."""
    if output:
        check_output(output, endings=STILL_ENDINGS)
    model = run if isinstance(run, Predictor) else load(run)
    if is_file := isinstance(data, str | PathLike):
        reader = open_for_model(model, data, nodes, reading)
        subject, edges = from_file(reader), reader.graph_options
    elif nodes or reading:
        raise SettingError("nodes and reading say how to read a file, but this graph is in memory. Remove them.")
    else:
        subject, edges = from_memory(data, model.edges), model.edges
    plots = Plots(subject, {}, model.features.model_copy(update=dict(edges)), graph_id)
    graph, at = subject.graphs[plots.chosen], [plots.find_node(each) for each in node_ids]
    found = explain(model, as_graph(graph, edges) if is_file else graph, at, of, progress)
    if model.target.task == "regression":
        prediction, unit = f"predicted {found.output} = {found.estimate:.4g}", "in the target's units"
    else:
        prediction, unit = f"P({found.output}) = {found.estimate:.3g}", "in log-odds"
    title = f"{' – '.join(node_ids)}{' in ' * bool(node_ids)}{plots.chosen_id}: {prediction}"
    figure = plots.effects(found.nodes, found.times, unit, title)
    if output:
        save(figure, output)
    effects = {plots.node_ids[node]: found.nodes[node] for node in np.flatnonzero(~np.isnan(found.nodes))}
    return DrawnExplanation(figure, title, unit, effects, {f"t = {time:g}": each for time, each in found.times.items()})


def plot_explanation(
    run: Any,
    data: Any,
    output: str | PathLike[str] | None = None,
    *,
    graph: str | int | None = None,
    node: Any = None,
    of: int | str | None = None,
    nodes: str | PathLike[str] | None = None,
    reading: Mapping[str, Any] | None = None,
    progress: Progress = silent,
) -> Figure:
    """Draw which nodes and times a prediction rests on, as `dymag-ode explain` does. `explain` gives the numbers.

    Args:
        run: What `run` or `load` returns, or a run's folder.
        data: A file or folder of graphs, or graphs in any input form.
        output: A `.png`, `.svg` or `.pdf` file to save the figure to.
        graph: The id of the graph to explain. None is the first. Graphs in memory without ids count from 0.
        node: For a model of nodes, the id of the node to explain. For a model of edges, a list of two ids.
        of: The class or target to explain. None is the predicted class, or the first target.
        nodes: A table with one row for each node of the file.
        reading: The keywords of `read_graphs` that differ from those of training, as for `predict`.
        progress: Called with a stage's name, the work done and the total.

    Returns:
        A Matplotlib figure of the graph, coloured by each node's effect, beside a bar for each snapshot's.

    Raises:
        InputError: The run or the input cannot be read, or it has no such graph or node.
        SettingError: `node` does not suit the model, `of` is no output of it, or `output` cannot be written.
        LimitError: The graph is too large to explain.

    Examples:
        >>> data = {"name": "er_probability", "num_graphs": 20, "num_nodes": 8}
        >>> run = dm.run({"data": data, "features": {"times": 2}, "training": {"folds": 2, "epochs": 2}}, out="density")
        >>> dm.plot_explanation(run, nx.lollipop_graph(4, 4), "lollipop.png").get_suptitle()
        'the graph: predicted ...'
    """
    path, graph_id = None if output is None else output_path(output), None if graph is None else str(graph)
    node_ids = [] if node is None else list(map(str, node if isinstance(node, list) else [node]))
    return draw_explanation(run, data, path, graph_id, node_ids, of, nodes, reading, progress).figure
