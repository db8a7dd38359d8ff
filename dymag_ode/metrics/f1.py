"""The harmonic mean of precision and recall."""

import numpy as np
from sklearn.metrics import f1_score

from dymag_ode.metrics.core.registry import register_metric


@register_metric("F1", regression=False, maximise=True, compares=True, per_class=True)
def f1(truth: np.ndarray, estimate: np.ndarray) -> float:
    return f1_score(truth, estimate)
