import numpy as np
import pytest
import torch
from sklearn import ensemble

from dymag_ode.config.sections import Config
from dymag_ode.datasets.target import Target
from dymag_ode.estimators.core.registry import make_model
from dymag_ode.estimators.core.trees import Trees

X = np.random.default_rng(0).normal(size=(200, 9)).astype(np.float32)
Y = np.stack([X[:, 0] * X[:, 1], np.sin(X[:, 2])], 1).astype(float)
SETTINGS = {"n_estimators": 20, "max_features": "sqrt", "random_state": 7}
BOOSTING = SETTINGS | {"learning_rate": 0.05, "subsample": 0.8, "max_depth": 4, "init": "zero"}


@pytest.mark.parametrize(
    ("name", "task", "y", "stock"),
    [
        ("extra_trees", "regression", Y, ensemble.ExtraTreesRegressor(**SETTINGS)),
        ("random_forest", "regression", Y[:, 0], ensemble.RandomForestRegressor(**SETTINGS)),
        ("gradient_boosting", "regression", Y[:, 0], ensemble.GradientBoostingRegressor(**BOOSTING)),
        ("gradient_boosting", "multilabel", 1.0 * (Y[:, 0] > 0), ensemble.GradientBoostingClassifier(**BOOSTING)),
    ],
)
def test_the_stored_trees_predict_as_scikit_learn_does(name, task, y, stock):
    table, config = y.reshape(len(y), -1), Config(model={"name": name, "trees": 20})
    target = Target(task=task, names=list("ab"[: table.shape[1]]))
    fitted, loaded = make_model(config.features, config.model, target, "graph"), Trees(table.shape[1])
    fitted.fit_head(X[:120], table[:120], 7)
    loaded.load_state_dict(fitted.head.state_dict())
    stock.fit(X[:120], y[:120])
    expected = getattr(stock, "decision_function", stock.predict)(X)
    np.testing.assert_allclose(loaded(torch.from_numpy(X)).reshape(y.shape), expected, atol=1e-5)
