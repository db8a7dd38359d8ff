"""The mean, over the classes, of the share of their rows that is predicted right."""

import numpy as np
from sklearn.metrics import recall_score

from dymag_ode.metrics.core.registry import register_metric


@register_metric("Balanced accuracy", regression=False, maximise=True, compares=True)
def balanced_accuracy(truth: np.ndarray, estimate: np.ndarray) -> float:
    return recall_score(truth, estimate, labels=np.unique(truth), average="macro")
