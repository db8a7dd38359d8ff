"""Draw how much each node and each snapshot matters to a prediction."""

from collections.abc import Mapping
from textwrap import fill

import numpy as np
from matplotlib import rc_context
from matplotlib.collections import LineCollection
from matplotlib.colors import CenteredNorm
from matplotlib.figure import Figure

from dymag_ode.plotting.figures import STYLE, NotebookFigure
from dymag_ode.plotting.layout import NodeLayout


@rc_context(STYLE)
def effects_figure(
    layout: NodeLayout,
    nodes: np.ndarray,
    labels: Mapping[int, str],
    times: Mapping[float, float],
    unit: str,
    title: str,
) -> Figure:
    """The graph, coloured by the nodes' effects and grey where they are NaN, beside the snapshots' effects."""
    figure = NotebookFigure((9.5 if times else 6, 4.5), layout="constrained")
    figure.suptitle(fill(title, 8 * int(figure.get_figwidth())))
    axes, *bars = figure.subplots(1, 1 + bool(times), squeeze=False, width_ratios=[3, 2][: 1 + bool(times)])[0]
    effects, size = nodes[layout.nodes], np.clip(9000 / len(layout.nodes), 4, 330)
    axes.add_collection(
        LineCollection(list(layout.points[layout.edges]), colors="0.7", linewidths=size / 250, zorder=0)
    )
    x, y = layout.points.T
    axes.scatter(x, y, size, "0.6")
    norm = CenteredNorm(halfrange=np.abs(np.nan_to_num(effects)).max() or 1)
    dots = axes.scatter(x, y, size, effects, cmap="RdBu_r", norm=norm, edgecolors="0.4", linewidths=size / 500)
    for node, point, effect in zip(layout.nodes.tolist(), layout.points, effects, strict=True):
        if node in labels:
            colour = "white" if size > 150 and abs(effect) > 0.6 * norm.halfrange else "black"
            axes.annotate(f"{labels[node]:.20}", point, ha="center", va="center", size=8, color=colour)
    axes.set_aspect("equal", "datalim")
    axes.set_axis_off()
    figure.colorbar(dots, ax=axes, shrink=0.7, label=f"A node's effect, {unit}")
    for axes in bars:
        axes.bar(range(len(times)), list(times.values()), color="0.35")
        every = -(-len(times) // 10)
        axes.set_xticks(range(0, len(times), every), [f"{time:g}" for time in times][::every])
        axes.set(xlabel="t", ylabel=f"A snapshot's effect, {unit}")
    return figure
