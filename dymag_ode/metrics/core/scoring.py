"""Scores, in the target's own units."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from dymag_ode.datasets.target import Target
from dymag_ode.metrics.core.registry import METRICS


def scorable(name: str, target: Target, values: np.ndarray) -> np.ndarray:
    """The target's columns, or for ROC-AUC its classes, on which these rows have a score."""
    columns = (target.certain(values) if METRICS[name].ranks else values).T
    return np.flatnonzero([len(np.unique(each[~np.isnan(each)])) > METRICS[name].compares for each in columns])


def score(name: str, target: Target, values: np.ndarray, estimates: np.ndarray) -> float | None:
    """The mean over target columns, each scored where it is known. ROC-AUC takes each class against the rest.

    None if no column has a score, as when ROC-AUC meets a single class.
    """
    columns = scorable(name, target, values)
    values, estimates = (
        (target.certain(values), estimates) if METRICS[name].ranks else (values, target.decide(estimates))
    )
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
