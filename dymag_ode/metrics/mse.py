"""The mean squared error, in the square of the target's units."""

import numpy as np
from sklearn.metrics import mean_squared_error

from dymag_ode.metrics.core.registry import register_metric


@register_metric("MSE", regression=True, maximise=False)
def mse(truth: np.ndarray, estimate: np.ndarray) -> float:
    return mean_squared_error(truth, estimate)
