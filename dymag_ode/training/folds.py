"""From a config to its splits, and from one split to a scored model."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from dymag_ode.data.dataset import Dataset, Split
from dymag_ode.data.splits import graph_folds, hold_out, scaffold_folds, stratified_folds, usable
from dymag_ode.integrate.modes import plain_modes
from dymag_ode.training.config import Config
from dymag_ode.training.cost import Cost, measured
from dymag_ode.training.items import Items
from dymag_ode.training.kinds import make_model
from dymag_ode.training.metrics import metric_for, score, trivial_estimates
from dymag_ode.training.model import Lesson, Model


def outer_splits(config: Config, dataset: Dataset) -> list[Split]:
    how, labelled = config.training, dataset.labelled
    if how.split == "given":
        return [usable(dataset, split, how.validation, how.seed) for split in dataset.given[: how.folds]]
    if how.split == "scaffold":
        return scaffold_folds(dataset, labelled, how.folds, how.seed)
    if how.split == "graphs":
        return graph_folds(dataset, labelled, how.folds, how.validation, how.seed, how.holdout)
    if how.folds > 1:
        return stratified_folds(dataset, labelled, how.folds, how.validation, how.seed)
    seen, test = hold_out(dataset, labelled, how.holdout, how.seed)
    return [Split(*hold_out(dataset, seen, how.validation, how.seed), test)]


def inner_splits(config: Config, dataset: Dataset, outer: Split) -> list[Split]:
    """The splits that score a trial. None of them holds a test row of `outer`."""
    how = config.training
    folds = how.inner_folds or (3 if how.split == "stratified" else 1)
    if folds == 1:
        # A network that was stopped by the rows that score it would seem better than trees, which are not.
        return [Split(*hold_out(dataset, outer.train, how.validation, how.seed), outer.validation)]
    if how.split == "scaffold":
        return scaffold_folds(dataset, np.sort(outer.seen), max(folds, 3), how.seed)[:folds]
    if how.split == "graphs":
        return graph_folds(dataset, np.sort(outer.seen), folds, how.validation, how.seed, how.holdout)
    return stratified_folds(dataset, np.sort(outer.seen), folds, how.validation, how.seed)


def scored(config: Config, dataset: Dataset, rows: np.ndarray, estimates: np.ndarray) -> float:
    return score(metric_for(dataset.target, config.training.metric), dataset.target, dataset.values[rows], estimates)


def baseline(config: Config, dataset: Dataset, split: Split) -> float:
    """The score of the commonest class, or the mean, of the rows that a model may see."""
    trivial = trivial_estimates(dataset.target, dataset.values[split.seen])
    return scored(config, dataset, split.test, np.tile(trivial, (len(split.test), 1)))


@dataclass(frozen=True)
class Fold:
    """A model with its estimates for the test rows. `seconds` leaves out the solves, which are in `cost`."""

    config: Config
    signals: tuple[str, ...]
    split: Split
    model: Model
    estimates: np.ndarray
    score: float
    cost: Cost
    seconds: float
    validation: float | None = None  # the score by which configs can be compared without the test rows
    chosen: dict[str, Any] | None = None  # by a search


@plain_modes()
def train_fold(
    config: Config,
    dataset: Dataset,
    items: Items,
    split: Split,
    number: int,
    watch: Callable[[int, float], None] | None = None,
) -> Fold:
    """The test rows play no part until the model is finished. `watch` gets an epoch and its validation score."""

    def scoring(epoch: int, outputs: torch.Tensor) -> None:
        if watch:
            watch(epoch, scored(config, dataset, split.validation, model.read(outputs)))

    device = config.training.torch_device()
    with torch.random.fork_rng([device] if device.type == "cuda" else []), torch.enable_grad():
        torch.manual_seed(int(np.random.SeedSequence([config.training.seed, number]).generate_state(1)[0]))
        model = make_model(config.features, config.model, dataset.target, dataset.level)
        targets = model.scale_target(dataset.values, split.train)
        model.start(items, split.train)
        with measured() as fitting:
            model.learn(Lesson(items, targets, split, config.training, scoring))
    estimates = model.estimates(items, split.test)
    model.note_needs(items)
    cost = model.cost(items, fitting)
    seconds = 0 if cost is fitting else fitting.seconds
    return Fold(
        config, dataset.signals, split, model, estimates, scored(config, dataset, split.test, estimates), cost, seconds
    )
