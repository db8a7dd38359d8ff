"""The plot of a run's out-of-fold predictions."""

from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from sklearn.metrics import confusion_matrix, roc_curve

from dymag_ode.datasets.target import Target
from dymag_ode.metrics.core.registry import METRICS
from dymag_ode.metrics.core.scoring import score_text

_PANELS, _CURVES, _LABELLED_CLASSES = 6, 10, 20


@rc_context({"text.parse_math": False})  # a name such as "$ per kg" is text
def plot_predictions(target: Target, values: np.ndarray, estimates: np.ndarray, metrics: dict[str, Any]) -> Figure:
    """A confusion matrix, ROC curves for labels, or predicted against true values."""
    panels = min(len(target.names), _PANELS) if target.task == "regression" else 1
    columns, rows = min(panels, 3), (panels + 2) // 3
    figure = Figure((1.2 + 4.4 * columns, 0.6 + 4.4 * rows), dpi=120, layout="constrained")
    for panel in range(panels):
        axes = figure.add_subplot(rows, columns, panel + 1)
        if target.task == "regression":
            _scatter(axes, target.names[panel], values[:, panel], estimates[:, panel])
        elif target.task == "classification":
            _confusion(axes, target, values[:, 0], estimates.argmax(1))
        else:
            _curves(axes, target, values, estimates)
    score = f"{score_text(metrics)} (baseline {metrics['baseline']:.4g})"
    figure.suptitle(f"{metrics['data']:.50}, out of fold\n{METRICS[metrics['metric']].label} {score}")
    return figure


def _scatter(axes: Axes, name: str, truth: np.ndarray, estimate: np.ndarray) -> None:
    axes.scatter(truth, estimate, s=10, alpha=float(np.clip(300 / len(truth), 0.1, 0.8)), linewidths=0)
    axes.axline((estimate.mean(),) * 2, slope=1, color="0.4", linewidth=0.8)
    axes.set(title=f"{name:.50}", xlabel="true", ylabel="predicted")


def _confusion(axes: Axes, target: Target, truth: np.ndarray, predicted: np.ndarray) -> None:
    places = np.arange(target.width)
    counts = confusion_matrix(truth.astype(int), predicted, labels=places)
    axes.imshow(counts, cmap="Blues", vmin=0)
    axes.set(xlabel="predicted", ylabel="true")
    if target.width <= _LABELLED_CLASSES:
        names = [f"{name!s:.20}" for name in target.classes]
        axes.set_xticks(places, names, rotation=90 * (sum(map(len, names)) > 40))
        axes.set_yticks(places, names)
        for (row, column), count in np.ndenumerate(counts):
            colour = "white" if count > counts.max() / 2 else "black"
            axes.text(column, row, str(count), ha="center", va="center", color=colour, size=min(11, 110 / target.width))


def _curves(axes: Axes, target: Target, values: np.ndarray, estimates: np.ndarray) -> None:
    axes.plot([0, 1], [0, 1], color="0.6", linewidth=0.8, label="chance")
    for name, truth, estimate in zip(target.names[:_CURVES], values.T, estimates.T, strict=False):
        known = ~np.isnan(truth)
        if len(np.unique(truth[known])) == 2:
            axes.plot(*roc_curve(truth[known], estimate[known])[:2], label=f" {name:.30}")
    axes.set(xlabel="false positive rate", ylabel="true positive rate")
    axes.legend(loc="lower right", fontsize="small")
