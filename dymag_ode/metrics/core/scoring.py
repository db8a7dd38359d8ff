"""Scores, in the target's own units."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from dymag_ode.datasets.target import Target
from dymag_ode.metrics.core.registry import METRICS


def _columns(name: str, target: Target, values: np.ndarray) -> np.ndarray:
    """Values with a column for each thing that is scored on its own: a target, a label or a class."""
    return target.certain(values) if METRICS[name].per_class else values


def scorable(name: str, target: Target, values: np.ndarray) -> np.ndarray:
    """The target's columns, or its classes, on which these rows have a score."""
    counts = [len(np.unique(each[~np.isnan(each)])) for each in _columns(name, target, values).T]
    columns = np.flatnonzero(np.array(counts) > METRICS[name].compares)
    return columns[1:] if METRICS[name].per_class and len(target.classes) == 2 else columns


def score(name: str, target: Target, values: np.ndarray, estimates: np.ndarray) -> float | None:
    """The mean over targets, labels or classes, each scored where it is known.

    None if none of them has a score, as when ROC-AUC meets a single class.
    """
    columns, values = scorable(name, target, values), _columns(name, target, values)
    estimates = estimates if METRICS[name].ranks else _columns(name, target, target.decide(estimates))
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
