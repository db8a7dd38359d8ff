"""Scores, in the target's own units."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from sklearn import metrics

from dymag_ode.datasets.target import Target
from dymag_ode.errors import SettingError, suggest


class Metric(NamedTuple):
    label: str
    of_column: Callable[[np.ndarray, np.ndarray], float]
    regression: bool
    maximise: bool
    compares: bool = False  # rows with one another, and so needs two different targets


METRICS = {
    "accuracy": Metric("Accuracy", metrics.accuracy_score, regression=False, maximise=True),
    "roc_auc": Metric("ROC-AUC", metrics.roc_auc_score, regression=False, maximise=True, compares=True),
    "mse": Metric("MSE", metrics.mean_squared_error, regression=True, maximise=False),
    "rmse": Metric("RMSE", metrics.root_mean_squared_error, regression=True, maximise=False),
    "mae": Metric("MAE", metrics.mean_absolute_error, regression=True, maximise=False),
    "r2": Metric("R²", metrics.r2_score, regression=True, maximise=True, compares=True),
}


def metric_name(spelling: str) -> str:
    """The key in `METRICS` of a name as people write it, such as ROC-AUC or R²."""
    name = spelling.lower().replace("-", "_").replace("²", "2")
    if name not in METRICS:
        raise ValueError(f"there is no metric {spelling!r}. {suggest(name, METRICS)}")
    return name


def metric_for(target: Target, name: str | None) -> str:
    """The metric that was asked for, if it suits the task; else the task's default."""
    suitable = [key for key, metric in METRICS.items() if metric.regression == (target.task == "regression")]
    if name not in (None, *suitable):
        raise SettingError(
            f"training.metric is {name}, but the task is {target.task}. "
            f"Choose from {', '.join(suitable)}, or set data.task."
        )
    return name or suitable[0]


def scorable(name: str, target: Target, values: np.ndarray) -> np.ndarray:
    """The target's columns, or for ROC-AUC its classes, on which these rows have a score."""
    columns = (target.certain(values) if name == "roc_auc" else values).T
    return np.flatnonzero([len(np.unique(each[~np.isnan(each)])) > METRICS[name].compares for each in columns])


def score(name: str, target: Target, values: np.ndarray, estimates: np.ndarray) -> float | None:
    """The mean over target columns, each scored where it is known. ROC-AUC takes each class against the rest.

    None if no column has a score, as when ROC-AUC meets a single class.
    """
    columns = scorable(name, target, values)
    values, estimates = (target.certain(values), estimates) if name == "roc_auc" else (values, target.decide(estimates))
    scores = []
    for truth, estimate in zip(values.T[columns], estimates.T[columns], strict=True):
        known = ~np.isnan(truth)
        scores.append(METRICS[name].of_column(truth[known], estimate[known]))
    return float(np.mean(scores)) if scores else None


def needs_pooling(name: str, target: Target, folds: Sequence[np.ndarray]) -> bool:
    """Whether a class or a column that the folds' values can score together has no score in one of them."""
    if not METRICS[name].compares:
        return False
    together = len(scorable(name, target, np.concatenate(folds)))
    return any(len(scorable(name, target, values)) < together for values in folds)


def score_text(metrics: Mapping[str, Any]) -> str:
    """A run's score with its spread, from what `metrics.json` holds."""
    return ("{mean:.4g} pooled over the folds" if metrics["pooled"] else "{mean:.4g} ± {std:.2g}").format(**metrics)


def trivial_estimates(target: Target, values: np.ndarray) -> np.ndarray:
    """`[width]`: the classes' frequencies, or each target's mean."""
    return np.ma.masked_invalid(target.certain(values)).mean(0).filled(0)
