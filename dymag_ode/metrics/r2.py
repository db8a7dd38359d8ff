"""The share of the target's variance that the predictions explain."""

import numpy as np
from sklearn.metrics import r2_score

from dymag_ode.metrics.core.registry import register_metric


@register_metric("R²", regression=True, maximise=True, compares=True)
def r2(truth: np.ndarray, estimate: np.ndarray) -> float:
    return r2_score(truth, estimate)
