"""Extremely randomised trees over attributes that have flowed through their graph."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import numpy as np
import torch
from pydantic import Field
from sklearn.tree import ExtraTreeRegressor
from torch import Tensor

from dymag_ode.datasets.target import target_scaling
from dymag_ode.estimators.core.estimator import TrainingData
from dymag_ode.estimators.core.flowing import WaveformSettings
from dymag_ode.estimators.core.graph_store import GraphStore
from dymag_ode.estimators.core.registry import register_model
from dymag_ode.estimators.core.settings import TreeSettings
from dymag_ode.estimators.core.trees import Tree, Trees
from dymag_ode.estimators.similarity.described import DescribedEstimator, labelled_rows, numpy_generator
from dymag_ode.estimators.similarity.describers import GraphDescriber, LeadingDescriber
from dymag_ode.estimators.similarity.descriptions import Statistics
from dymag_ode.estimators.similarity.regression import usable_groups

_PARTS = 5  # of the groups of rows. Each tree does without one, and estimates its rows.
_MAX_ROWS = 30_000
_MAX_LEAVES = 1500  # so that a saved model stops growing
_FAINT = 1e-3  # a column of this size rides along in the leaves, and decides no split


@register_model("waveform_trees")
class WaveformTrees(DescribedEstimator):
    """Trees pick the few columns that matter, where a kernel weighs all alike."""

    class Settings(WaveformSettings, TreeSettings):
        columns: float | None = Field(
            default=0.25, gt=0, le=1, description=TreeSettings.model_fields["columns"].description
        )

    scaling: Tensor  # [2, outputs]: the targets' mean and spread

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.describer = (
            GraphDescriber(self.features, self.settings, {"statistics": Statistics((0, 1, 2, 4))})
            if self.level == "graph"
            else LeadingDescriber(self.features, self.settings, self.level)
        )
        self.forest = Trees(self.target.width)

    def fit(self, data: TrainingData) -> None:
        random, name, count = numpy_generator(data), self.describer.embedding, self.settings.trees
        rows = np.sort(random.permutation(labelled_rows(data))[:_MAX_ROWS])
        self.describer.fit(data.graphs, rows, random)
        x, targets = self.describer(data.graphs, rows, [name])[name], self.target.certain(data.values[rows])
        mean, spread = target_scaling(targets, self.target.task)
        self.register_buffer("scaling", torch.from_numpy(np.stack([mean, spread])))
        y, is_known = np.nan_to_num((targets - mean) / spread), ~np.isnan(targets)
        if not is_known.all():  # a leaf then holds a sum, and beside it the share of its rows that are in that sum
            y = np.hstack([y, _FAINT * is_known])
        groups = np.unique(usable_groups(data.groups[rows]), return_inverse=True)[1]
        grow = partial(self._grown, x, y, groups, int(random.integers(2**31)))
        sums, counts, trees = np.zeros(y.shape), np.zeros(len(y)), []
        with ThreadPoolExecutor(torch.get_num_threads()) as pool:
            for tree, unseen in pool.map(grow, range(count)):
                trees.append(Tree(tree, 0, 1 / count))
                sums[unseen] += tree.value[tree.apply(x[unseen]), :, 0]
                counts[unseen] += 1
        self.forest.keep(trees)
        self._held_out = rows[counts > 0], self._estimates(sums[counts > 0] / counts[counts > 0, None])

    def _grown(
        self, x: np.ndarray, y: np.ndarray, groups: np.ndarray, seed: int, number: int
    ) -> tuple[Any, np.ndarray]:
        """A tree, and which rows it did not see."""
        parts = np.random.default_rng([seed, number // _PARTS]).permutation(groups.max() + 1) % _PARTS
        unseen = (parts[groups] == number % _PARTS) & (len(x) > 1)
        leaf = max(self.settings.leaf, len(x) // _MAX_LEAVES)
        tree = ExtraTreeRegressor(
            min_samples_leaf=leaf, max_features=self.settings.columns or "sqrt", random_state=seed + number
        )
        return tree.fit(x, y, sample_weight=1.0 * ~unseen, check_input=False).tree_, unseen

    def _estimates(self, leaves: np.ndarray) -> np.ndarray:
        """From the mean of the leaves that each row falls in."""
        (mean, spread), (sums, shares) = self.scaling.numpy(), np.split(leaves, [self.target.width], 1)
        values = (sums / (shares / _FAINT).clip(0.05) if shares.size else sums) * spread + mean
        return values if self.target.task == "regression" else values.clip(0, 1)

    def held_out(self, data: TrainingData) -> tuple[np.ndarray, np.ndarray]:
        return self._held_out

    def estimate(self, graphs: GraphStore, rows: np.ndarray) -> np.ndarray:
        estimates, name = np.empty((len(rows), self.target.width)), self.describer.embedding
        for places, tables in self.described(graphs, rows, [name]):
            estimates[places] = self._estimates(self.forest(torch.from_numpy(tables[name])).numpy())
        return estimates
