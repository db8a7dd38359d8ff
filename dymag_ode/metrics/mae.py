"""The mean absolute error, in the target's units."""

import numpy as np
from sklearn.metrics import mean_absolute_error

from dymag_ode.metrics.core.registry import register_metric


@register_metric("MAE", regression=True, maximise=False)
def mae(truth: np.ndarray, estimate: np.ndarray) -> float:
    return mean_absolute_error(truth, estimate)
