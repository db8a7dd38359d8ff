"""The area under the precision–recall curve, as the average precision."""

import numpy as np
from sklearn.metrics import average_precision_score

from dymag_ode.metrics.core.registry import register_metric


@register_metric("PR-AUC", regression=False, maximise=True, compares=True, per_class=True, ranks=True)
def pr_auc(truth: np.ndarray, estimate: np.ndarray) -> float:
    return average_precision_score(truth, estimate)
