"""The public function that draws dynamics on the graphs of a file, or on graphs in memory."""

from collections.abc import Sequence
from os import PathLike
from typing import Any, Literal, get_args

import torch
from matplotlib.figure import Figure

from dymag_ode.errors import SettingError, suggest
from dymag_ode.features.names import distinct_names
from dymag_ode.features.options import SourceKind
from dymag_ode.graph.options import Laplacian, Symmetrize
from dymag_ode.integrate.options import CHECK, Route, Times
from dymag_ode.integrate.solver import DEFAULT_SOLVER, Solver
from dymag_ode.io.feature_request import FeatureRequest, FieldSpecs, given_request
from dymag_ode.io.options import Column, Columns
from dymag_ode.io.output.writers import check_output, output_path
from dymag_ode.plotting.figures import STILL_ENDINGS, Animation, save
from dymag_ode.plotting.plots import Plots
from dymag_ode.plotting.subjects import Subject, from_file, from_memory
from dymag_ode.progress import Say, messages
from dymag_ode.settings import takes_settings

PlotKind = Literal["spread", "energy", "pca", "lyapunov"]


@takes_settings
def plot(
    data: Any,
    output: str | PathLike[str] | None = None,
    dynamics: FieldSpecs = "heat",
    *,
    kind: PlotKind = "spread",
    graph: str | int | None = None,
    node: Any = None,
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
    quiet: bool = False,
) -> Figure:
    """Draw dynamics on a graph, as `dymag-ode plot` does.

    The keywords from `times` to `laplacian` are those of `graph_features`, and those from `format` to `self_loops`
    are those of `read_graphs`. Only `"pca"` uses a signal.

    Args:
        data: A file or folder of graphs; or a graph in any input form, or many.
        output: A `.png`, `.svg` or `.pdf` file to save the figure to. For `"spread"`, a `.gif` saves an animation.
        dynamics: A field's name, a dict such as `{"name": "wave", "speed": 2}`, a field, or a list to compare.
        kind: `"spread"` puts a unit on one node and shows snapshots of it spreading, and `"energy"` shows ‖u(t)‖² for
            such starts. `"pca"` shows the features' first two principal components. `"lyapunov"` shows how the
            estimate of the largest Lyapunov exponent settles.
        graph: The id of the graph to draw. None is the first. Graphs in memory without ids count from 0.
        node: The id of the node to start from. None is, for `"spread"`, the node with the most neighbours.
        times: The last time, or the times to show. If it is not given, `"lyapunov"` runs to t = 200.
        target: The column whose labels colour `"energy"` and `"pca"`. For graphs in memory it is an attribute of the
            graphs or their nodes, and by default PyG's `y`.
        quiet: Do not print what was read, or the Lyapunov exponents.

    Returns:
        A Matplotlib figure, which needs no display. For an animation, it shows the last frame.

    Raises:
        InputError: The input cannot be read, or has no such graph or node.
        SettingError: A keyword is unknown or not allowed, or `output` cannot be written.
        SolverError: The solve diverged, or failed its cross-check.
        LimitError: More times were listed than the picture holds.

    Examples:
        >>> figure = dm.plot(nx.cycle_graph(12), "ring.png", ["heat", "wave"], node=3, times=[1, 2, 4])
        >>> figure.get_suptitle()
        'From node 3 of the graph'
    """
    if kind not in get_args(PlotKind):
        raise SettingError(f"There is no kind of plot {kind!r}. {suggest(kind, get_args(PlotKind))}")
    if file := None if output is None else output_path(output):
        check_output(file, endings=[*STILL_ENDINGS, *[".gif"] * (kind == "spread")])
    request = given_request(dynamics)
    fields = dict(zip(distinct_names(request.field_names), request.fields, strict=True))
    graph_id, node_id = (None if each is None else str(each) for each in (graph, node))
    plots = Plots(_subject(data, request, kind == "pca", messages(quiet)), fields, request.features, graph_id, node_id)
    picture: Figure | Animation
    if kind == "spread":
        picture = plots.spread(moving=file is not None and file.suffix.lower() == ".gif")
    elif kind == "energy":
        picture = plots.energy()
    elif kind == "pca":
        picture = plots.pca(request.features.sources)
    else:
        picture, exponents = plots.lyapunov()
        if not quiet:
            for name, exponent in exponents.items():
                print(f"The largest Lyapunov exponent of {name} is {exponent:+z.3f}.")
            print(f"A value below {2 / plots.duration:+.2g} is no sign of chaos over this duration.")
    if file:
        save(picture, file)
    return picture.figure if isinstance(picture, Animation) else picture


def _subject(data: Any, request: FeatureRequest, uses_signal: bool, say: Say) -> Subject:
    if not isinstance(data, str | PathLike):
        if given := request.reading.model_dump(exclude_defaults=True, exclude={"target"}):
            raise SettingError(
                f"{next(iter(given))} says how to read a file, but these graphs are in memory. Remove it."
            )
        return from_memory(data, request.features, next(iter(request.reading.target), None))
    reader = request.open(data, labelled=True)
    subject = from_file(reader)
    say(str(reader.summary))
    if uses_signal:
        reader.require_finite(request.features.signal, request.features.velocity)
    return subject
