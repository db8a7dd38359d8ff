"""Scores, in the target's own units."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from sklearn import metrics

from dymag_ode.data.target import Target
from dymag_ode.errors import InputError, SettingError, suggest


class Metric(NamedTuple):
    label: str
    of_column: Callable[[np.ndarray, np.ndarray], float]
    regression: bool
    maximise: bool


METRICS = {
    "accuracy": Metric("Accuracy", metrics.accuracy_score, regression=False, maximise=True),
    "roc_auc": Metric("ROC-AUC", metrics.roc_auc_score, regression=False, maximise=True),
    "mse": Metric("MSE", metrics.mean_squared_error, regression=True, maximise=False),
    "rmse": Metric("RMSE", metrics.root_mean_squared_error, regression=True, maximise=False),
    "mae": Metric("MAE", metrics.mean_absolute_error, regression=True, maximise=False),
    "r2": Metric("R²", metrics.r2_score, regression=True, maximise=True),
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


def score(name: str, target: Target, values: np.ndarray, estimates: np.ndarray) -> float:
    """The mean over target columns, each scored where it is known. ROC-AUC takes each class against the rest."""
    values, estimates = (target.certain(values), estimates) if name == "roc_auc" else (values, target.decide(estimates))
    scores = []
    for truth, estimate in zip(values.T, estimates.T, strict=True):
        known = ~np.isnan(truth)
        if len(np.unique(truth[known])) > (name in ("roc_auc", "r2")):
            scores.append(METRICS[name].of_column(truth[known], estimate[known]))
    if not scores:
        raise InputError(
            f"{METRICS[name].label} is undefined on a fold of {len(values)} items whose targets are all the same. "
            "Use fewer folds, or another training.metric."
        )
    return float(np.mean(scores))


def trivial_estimates(target: Target, values: np.ndarray) -> np.ndarray:
    """`[width]`: the classes' frequencies, or each target's mean."""
    return np.ma.masked_invalid(target.certain(values)).mean(0).filled(0)
