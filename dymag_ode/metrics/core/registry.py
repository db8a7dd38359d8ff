"""Metrics by name."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from dymag_ode.datasets.target import Target
from dymag_ode.errors import SettingError
from dymag_ode.registry import Registry

ColumnScore = Callable[[np.ndarray, np.ndarray], float]  # from one column's known targets, and their predictions


class Metric(NamedTuple):
    label: str
    of_column: ColumnScore
    regression: bool
    maximise: bool
    compares: bool  # rows with one another, and so needs two different targets
    per_class: bool  # each class is scored against the rest; of two, only the second
    ranks: bool  # by probabilities or values, of which only the order counts


METRICS = Registry[Metric]("metric", "dymag_ode.metrics")


def register_metric(
    label: str,
    *,
    regression: bool,
    maximise: bool,
    compares: bool = False,
    per_class: bool = False,
    ranks: bool = False,
) -> Callable[[ColumnScore], ColumnScore]:
    """Decorate the function that scores one column. Its name becomes the metric's."""

    def add(function: ColumnScore) -> ColumnScore:
        METRICS.add(
            function.__name__, Metric(label, function, regression, maximise, compares, per_class, ranks), function
        )
        return function

    return add


def metric_name(spelling: str) -> str:
    """The key in `METRICS` of a name as people write it, such as ROC-AUC or R²."""
    name = spelling.lower().replace("-", "_").replace(" ", "_").replace("²", "2")
    if name not in METRICS:
        raise METRICS.unknown(spelling)
    return name


def suitable_metrics(target: Target) -> list[str]:
    return [name for name in METRICS.names() if METRICS[name].regression == (target.task == "regression")]


def metric_for(target: Target, name: str | None) -> str:
    """The metric that was asked for, if it suits the task; else the task's default."""
    if name is not None and METRICS[name].regression != (target.task == "regression"):
        raise SettingError(
            f"training.metric is {name}, but the task is {target.task}. "
            f"Choose from {', '.join(suitable_metrics(target))}, or set data.task."
        )
    return name or ("mse" if target.task == "regression" else "accuracy")
