"""Draw arrays that are already computed, and save the figures. Matplotlib's object interface needs no display."""

from collections.abc import Mapping, Sequence
from io import BytesIO
from pathlib import Path
from textwrap import fill
from typing import Any, NamedTuple

import numpy as np
from matplotlib import colormaps, rc_context
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.cm import ScalarMappable
from matplotlib.collections import LineCollection
from matplotlib.colors import AsinhNorm
from matplotlib.figure import Figure
from PIL import Image

from dymag_ode.files import atomic_path
from dymag_ode.plotting.layout import NodeLayout

STILL_ENDINGS = (".png", ".svg", ".pdf")
# Users' names are drawn as they are, though they may hold dollar signs.
STYLE: Any = {"text.parse_math": False, "axes.spines.top": False, "axes.spines.right": False, "font.size": 10}
# On a linear scale, a hub would be the only node with any colour.
_COLOURS = ScalarMappable(AsinhNorm(0.15, -1, 1), "RdBu_r")
_PANEL = 2.1  # inches


class NotebookFigure(Figure):
    """A notebook shows it even if pyplot was never imported."""

    def _repr_png_(self) -> bytes:
        return _encoded(self, "png")


class Animation(NamedTuple):
    figure: Figure  # at the last time
    frames: list[Image.Image]


def _title(figure: Figure, title: str) -> None:
    figure.suptitle(fill(title, 8 * int(figure.get_figwidth() + 1), break_on_hyphens=False))


def _snapshot(axes: Axes, layout: NodeLayout, u: np.ndarray, inches: float) -> None:
    """Each snapshot has its own scale, or a decaying one would fade to nothing."""
    points, peak = layout.points, np.abs(u).max()
    size = np.clip(2200 * inches**2 / len(points), 1.5, 25 * inches)
    axes.add_collection(
        LineCollection(list(points[layout.edges]), colors="0.8", linewidths=min(size / 25, 0.7), zorder=0)
    )
    order = np.argsort(np.abs(u))
    colours = _COLOURS.to_rgba(u[order] / (peak or 1))
    axes.scatter(
        points[order, 0], points[order, 1], s=size, c=colours, edgecolors="0.55", linewidths=min(size / 80, 0.4)
    )
    axes.scatter(points[0, 0], points[0, 1], s=2 * size + 25, facecolors="none", edgecolors="black", linewidths=0.8)
    axes.set(xticks=[], yticks=[], aspect="equal", frame_on=False)
    axes.set_xlabel(f"peak {peak:.2g}", color="0.4", fontsize=8, labelpad=0)
    axes.margins(0.08)


def _grid(layout: NodeLayout, rows: int, columns: int, inches: float, title: str) -> tuple[Figure, np.ndarray]:
    width, height = np.ptp(layout.points, axis=0) + 1e-12
    tall = inches * np.clip(height / width, 0.4, 1.5)
    figure = NotebookFigure((max(columns * inches + 1, 5.5), rows * (tall + 0.25) + 0.6), layout="constrained")
    grid = figure.subplots(rows, columns, squeeze=False)
    _title(figure, title)
    bar = figure.colorbar(_COLOURS, ax=grid, shrink=0.7, aspect=25, pad=0.01, label="u / peak")
    bar.set_ticks([-1, -0.2, 0, 0.2, 1], labels=["−1", "−0.2", "0", "0.2", "1"])
    bar.minorticks_off()
    return figure, grid


def strip(layout: NodeLayout, snapshots: Mapping[str, np.ndarray], times: Sequence[float], title: str) -> Figure:
    """A row for each field's `[T, drawn nodes]`, and a column for each time."""
    figure, grid = _grid(layout, len(snapshots), len(times), _PANEL, title)
    for row, (name, frames) in zip(grid, snapshots.items(), strict=True):
        for axes, u in zip(row, frames, strict=True):
            _snapshot(axes, layout, u, _PANEL)
        row[0].set_ylabel(name, fontsize=11)
    for axes, time in zip(grid[0], times, strict=True):
        axes.set_title(f"t = {time:g}", fontsize=10)
    return figure


def animation(layout: NodeLayout, snapshots: Mapping[str, np.ndarray], times: Sequence[float], title: str) -> Animation:
    """An image for each time, with the fields side by side."""
    figure, (row,) = _grid(layout, 1, len(snapshots), 2 * _PANEL, title)
    canvas, images = FigureCanvasAgg(figure), []
    for frame, time in enumerate(times):
        for axes, (name, frames) in zip(row, snapshots.items(), strict=True):
            axes.clear()
            _snapshot(axes, layout, frames[frame], 2 * _PANEL)
            axes.set_title(f"{name}, t = {time:.2f}", fontsize=10)
        if not frame:
            canvas.draw()  # the layout takes two passes to settle around panels of a fixed aspect
        canvas.draw()
        figure.set_layout_engine("none")  # or the panels would jitter
        images.append(Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB"))
    return Animation(figure, images)


def _legend(axes: Axes, handles: Sequence[Any], names: Sequence[str], title: str) -> None:
    """Names are passed by hand, since Matplotlib would drop one that starts with an underscore."""
    names = [fill(name, 22) for name in names]
    axes.legend(handles, names, title=fill(title, 22) or None, frameon=False, loc="upper left", bbox_to_anchor=(1, 1))


def energy_curves(
    times: np.ndarray, energies: Mapping[str, np.ndarray], groups: Mapping[str, np.ndarray], label: str, title: str
) -> Figure:
    """A panel for each field's `[sources, T]`: each group's mean, and the band of its middle half."""
    figure = NotebookFigure((4.4 * len(energies) + 1.6, 3.8), layout="constrained")
    row = figure.subplots(1, len(energies), squeeze=False)[0]
    for axes, (name, energy) in zip(row, energies.items(), strict=True):
        lines = []
        for members in groups.values():
            lines += axes.plot(times, energy[members].mean(0))
            band = np.quantile(energy[members], [0.25, 0.75], axis=0)
            axes.fill_between(times, *band, color=lines[-1].get_color(), alpha=0.15, linewidth=0)
        axes.set(title=name, xlabel="t", ylabel="energy ‖u(t)‖²", xlim=(0, times[-1]))
        axes.set_ylim(bottom=0)
    if len(groups) > 1:
        _legend(row[-1], lines, list(groups), label)
    _title(figure, title)
    return figure


def scatter(
    points: np.ndarray, shares: np.ndarray, colour: Mapping[str, np.ndarray] | np.ndarray, label: str, title: str
) -> Figure:
    """Principal components, coloured by groups of rows or by a value for each row."""
    figure = NotebookFigure((7, 5), layout="constrained")
    axes, (x, y) = figure.subplots(), points.T
    style: Any = {"s": np.clip(9000 / len(points), 7, 40), "linewidths": 0, "alpha": 0.8}
    if isinstance(colour, np.ndarray):
        shades = colormaps["viridis"].with_extremes(bad="0.8")
        figure.colorbar(axes.scatter(x, y, c=colour, cmap=shades, plotnonfinite=True, **style), label=label)
    else:
        palette = np.array(colormaps["tab20"](np.r_[0:20:2, 1:20:2]))
        colours = np.empty((len(points), 4))
        for rows, shade in zip(colour.values(), palette, strict=False):
            colours[rows] = shade
        order = np.random.default_rng(0).permutation(len(points))  # so that no group hides the others
        axes.scatter(x[order], y[order], c=colours[order], **style)
        if len(colour) > 1:
            _legend(axes, [axes.scatter([], [], color=shade) for shade in palette[: len(colour)]], list(colour), label)
    axes.set(xlabel=f"PC 1 ({shares[0]:.0%} of the variance)", ylabel=f"PC 2 ({shares[1]:.0%})")
    _title(figure, title)
    return figure


def exponent_curves(curves: Mapping[str, tuple[np.ndarray, np.ndarray]], title: str) -> Figure:
    figure = NotebookFigure((7, 3.8), layout="constrained")
    axes = figure.subplots()
    axes.axhline(0, color="0.6", linewidth=0.8)
    lines = [axes.plot(*curve)[0] for curve in curves.values()]
    _legend(axes, lines, [f"{name}: {estimates[-1]:+z.3f}" for name, (_, estimates) in curves.items()], "")
    axes.set(xlabel="t", ylabel="estimate up to t")
    _title(figure, title)
    return figure


@rc_context(STYLE)
def _encoded(picture: Figure | Animation, kind: str) -> bytes:
    content = BytesIO()
    if isinstance(picture, Figure):
        picture.savefig(content, format=kind, dpi=110)
    else:
        picture.frames[0].save(content, "GIF", save_all=True, append_images=picture.frames[1:], duration=100, loop=0)
    return content.getvalue()


def save(picture: Figure | Animation, path: Path) -> None:
    """Drawing is the slow part, so it is done in memory, where a killed command leaves no draft."""
    content = _encoded(picture, path.suffix[1:].lower())
    with atomic_path(path) as draft:
        draft.write_bytes(content)
