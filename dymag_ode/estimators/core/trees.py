"""scikit-learn's tree ensembles, kept as plain tensors: its own objects can be saved only by pickling."""

from typing import Any

import numpy as np
import torch
from sklearn import ensemble
from torch import Tensor, nn

from dymag_ode.estimators.core.settings import ModelSettings
from dymag_ode.nn.scaling import Resizing

_FORESTS = {"extra_trees": ensemble.ExtraTreesRegressor, "random_forest": ensemble.RandomForestRegressor}
_BOOSTING = {"learning_rate": 0.05, "subsample": 0.8, "max_depth": 4, "init": "zero"}


class Trees(Resizing):
    """A sum of trees. A forest sums to values or probabilities, and boosting to values or logits.

    The trees' nodes are laid end to end, and a leaf is its own child.
    """

    roots: Tensor  # [trees]
    first_output: Tensor  # [trees]: where a tree's values go
    children_of: Tensor  # [nodes, 2]
    column: Tensor
    threshold: Tensor
    value: Tensor  # [nodes, 1 or outputs]

    def __init__(self, config: ModelSettings, outputs: int) -> None:
        super().__init__()
        self.config, self.outputs = config, outputs
        for name in ("roots", "first_output", "children_of", "column", "threshold", "value"):
            self.register_buffer(name, torch.empty(0))

    def fit(self, x: np.ndarray, y: np.ndarray, task: str, seed: int) -> None:
        """`y` is `[rows, outputs]`, with NaN where unknown. Classes are one-hot, whose variance is Gini's impurity."""
        config = self.config
        shared = {"min_samples_leaf": config.leaf, "max_features": config.columns or "sqrt", "random_state": seed}
        together = config.name in _FORESTS and not np.isnan(y).any()
        found: list[tuple[Any, int, float]] = []
        for output in [0] if together else range(self.outputs):
            known = ~np.isnan(y[:, output])
            values = y if together and self.outputs > 1 else y[known, output]
            if config.name in _FORESTS and known.any():
                forest = _FORESTS[config.name](config.trees, n_jobs=torch.get_num_threads(), **shared)
                found += [(tree.tree_, output, 1 / config.trees) for tree in forest.fit(x[known], values).estimators_]
            elif len(np.unique(values)) > 1:
                kind = (
                    ensemble.GradientBoostingRegressor if task == "regression" else ensemble.GradientBoostingClassifier
                )
                boosted = kind(n_estimators=config.trees, **_BOOSTING, **shared).fit(x[known], values)
                found += [(tree.tree_, output, boosted.learning_rate) for tree in boosted.estimators_[:, 0]]
            elif known.any():  # one value only, which a classifier refuses
                stump = ensemble.ExtraTreesRegressor(1, random_state=seed).fit(
                    x[known], values if task == "regression" else 2 * values - 1
                )
                found.append((stump.estimators_[0].tree_, output, 1.0 if task == "regression" else 20.0))
        self._keep(found)

    def _keep(self, found: list[tuple[Any, int, float]]) -> None:
        trees, outputs, weights = zip(*found, strict=True)
        sizes = np.array([tree.node_count for tree in trees])
        roots = sizes.cumsum() - sizes
        children = np.concatenate([np.stack([tree.children_left, tree.children_right], 1) for tree in trees])
        children = np.where(children < 0, np.arange(len(children))[:, None], children + roots.repeat(sizes)[:, None])
        values = np.concatenate([tree.value[:, :, 0] for tree in trees]) * np.repeat(weights, sizes)[:, None]
        self.roots, self.first_output = torch.tensor(roots), torch.tensor(outputs)
        self.children_of, self.value = torch.tensor(children, dtype=torch.int32), torch.tensor(values).float()
        self.column = torch.tensor(np.concatenate([tree.feature.clip(0) for tree in trees]), dtype=torch.int32)
        self.threshold = torch.tensor(np.concatenate([tree.threshold for tree in trees]))

    def forward(self, x: Tensor) -> Tensor:
        """`[rows, outputs]`"""
        places = nn.functional.one_hot(self.first_output, self.outputs).float()
        sums = []
        for rows in x.split(1024):
            node, before = self.roots.expand(len(rows), -1), None
            while before is None or not torch.equal(node, before):
                right = rows.gather(1, self.column[node].long()) > self.threshold[node]
                node, before = self.children_of[node, right.long()].long(), node
            leaves = self.value[node]
            sums.append(leaves.sum(1) if leaves.shape[2] > 1 else leaves[:, :, 0] @ places)
        return torch.cat(sums)
