"""scikit-learn's gradient boosting, with one ensemble for each output."""

from collections.abc import Iterator

import numpy as np
from sklearn.ensemble import ExtraTreesRegressor, GradientBoostingClassifier, GradientBoostingRegressor
from torch import Tensor

from dymag_ode.estimators.core.registry import register_model
from dymag_ode.estimators.core.trees import Tree, TreeEnsemble


@register_model("gradient_boosting")
class GradientBoosting(TreeEnsemble):
    """Its trees sum to values or to logits."""

    def grow(self, x: np.ndarray, y: np.ndarray, seed: int) -> Iterator[Tree]:
        is_regression = self.target.task == "regression"
        kind = GradientBoostingRegressor if is_regression else GradientBoostingClassifier
        settings = {"learning_rate": 0.05, "subsample": 0.8, "max_depth": 4, "init": "zero", **self.keywords(seed)}
        for output, column in enumerate(y.T):
            rows, values = x[~np.isnan(column)], column[~np.isnan(column)]
            if len(np.unique(values)) > 1:
                boosted = kind(**settings).fit(rows, values)
                yield from (Tree(tree.tree_, output, boosted.learning_rate) for tree in boosted.estimators_[:, 0])
            elif len(values):  # one value only, which a classifier refuses
                stump = ExtraTreesRegressor(1, random_state=seed).fit(rows, values if is_regression else 2 * values - 1)
                yield Tree(stump.estimators_[0].tree_, output, 1.0 if is_regression else 20.0)

    def probabilities(self, sums: Tensor) -> Tensor:
        return sums.sigmoid()
