"""Spearman's correlation between the ranks of the true and the predicted values."""

import numpy as np
from scipy.stats import spearmanr

from dymag_ode.metrics.core.registry import register_metric


@register_metric("Spearman's ρ", regression=True, maximise=True, compares=True, ranks=True)
def spearman(truth: np.ndarray, estimate: np.ndarray) -> float:
    """Predictions that are all equal order nothing, and score zero."""
    return spearmanr(truth, estimate).statistic if np.ptp(estimate) else 0.0
