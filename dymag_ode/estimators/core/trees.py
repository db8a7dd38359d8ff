"""scikit-learn's tree ensembles, kept as plain tensors: its own objects can be saved only by pickling."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from dymag_ode.estimators.core.one_step import OneStepEstimator
from dymag_ode.estimators.core.settings import TreeSettings
from dymag_ode.nn.scaling import Resizing


class Tree(NamedTuple):
    structure: Any  # scikit-learn's `tree_`
    output: int  # the first of the outputs that its values go to
    weight: float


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

    def __init__(self, outputs: int) -> None:
        super().__init__()
        self.outputs = outputs
        for name in ("roots", "first_output", "children_of", "column", "threshold", "value"):
            self.register_buffer(name, torch.empty(0))

    def keep(self, grown: Iterable[Tree]) -> None:
        trees, outputs, weights = zip(*grown, strict=True)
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


class TreeEnsemble(OneStepEstimator):
    """The base of the models that are a sum of trees."""

    Settings = TreeSettings
    default_inputs = ("dynamics",)
    head: Trees

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.head = Trees(self.target.width)

    @abstractmethod
    def grow(self, x: np.ndarray, y: np.ndarray, seed: int) -> Iterator[Tree]:
        """The fitted trees."""

    def keywords(self, seed: int) -> dict[str, Any]:
        """The settings, as scikit-learn names them."""
        settings = self.settings
        sizes = {"n_estimators": settings.trees, "min_samples_leaf": settings.leaf}
        return sizes | {"max_features": settings.columns or "sqrt", "random_state": seed}

    def fit_head(self, x: np.ndarray, y: np.ndarray, seed: int) -> None:
        self.head.keep(self.grow(x, y, seed))


class Forest(TreeEnsemble):
    """Regression trees, also for classes: the variance of one-hot columns is Gini's impurity."""

    ensemble: ClassVar[Any]

    def grow(self, x: np.ndarray, y: np.ndarray, seed: int) -> Iterator[Tree]:
        # One forest serves all outputs, unless some of their values are missing.
        for output, values in [(0, y)] if y.shape[1] > 1 and not np.isnan(y).any() else enumerate(y.T):
            if (known := ~np.isnan(y[:, output])).any():
                forest = self.ensemble(n_jobs=torch.get_num_threads(), **self.keywords(seed)).fit(
                    x[known], values[known]
                )
                yield from (Tree(tree.tree_, output, 1 / self.settings.trees) for tree in forest.estimators_)
