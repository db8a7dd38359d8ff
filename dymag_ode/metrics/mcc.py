"""Matthews' correlation between the true and the predicted classes."""

import numpy as np
from sklearn.metrics import matthews_corrcoef

from dymag_ode.metrics.core.registry import register_metric


@register_metric("MCC", regression=False, maximise=True, compares=True)
def mcc(truth: np.ndarray, estimate: np.ndarray) -> float:
    return matthews_corrcoef(truth, estimate)
