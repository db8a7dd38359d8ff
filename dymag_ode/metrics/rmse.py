"""The root of the mean squared error, in the target's units."""

import numpy as np
from sklearn.metrics import root_mean_squared_error

from dymag_ode.metrics.core.registry import register_metric


@register_metric("RMSE", regression=True, maximise=False)
def rmse(truth: np.ndarray, estimate: np.ndarray) -> float:
    return root_mean_squared_error(truth, estimate)
