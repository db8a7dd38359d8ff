"""The area under the ROC curve, of each class against the rest."""

import numpy as np
from sklearn.metrics import roc_auc_score

from dymag_ode.metrics.core.registry import register_metric


@register_metric("ROC-AUC", regression=False, maximise=True, compares=True, per_class=True, ranks=True)
def roc_auc(truth: np.ndarray, estimate: np.ndarray) -> float:
    return roc_auc_score(truth, estimate)
