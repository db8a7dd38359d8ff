"""The share of rows whose class, or label, is predicted right."""

import numpy as np
from sklearn.metrics import accuracy_score

from dymag_ode.metrics.core.registry import register_metric


@register_metric("Accuracy", regression=False, maximise=True)
def accuracy(truth: np.ndarray, estimate: np.ndarray) -> float:
    return accuracy_score(truth, estimate)
