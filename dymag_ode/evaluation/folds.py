"""From a config to its splits, and from one split to a scored model."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from dymag_ode.config.sections import Config
from dymag_ode.datasets.dataset import Dataset, Split
from dymag_ode.datasets.splits import graph_folds, hold_out, scaffold_folds, stratified_folds, usable
from dymag_ode.errors import InputError
from dymag_ode.estimators.core.cost import Cost, measured
from dymag_ode.estimators.core.estimator import Estimator, TrainingData, estimates_of
from dymag_ode.estimators.core.graph_store import GraphStore
from dymag_ode.estimators.core.registry import make_model
from dymag_ode.estimators.core.uncertainty import half_widths
from dymag_ode.integrate.modes import plain_modes
from dymag_ode.metrics.core.registry import METRICS, metric_for, suitable_metrics
from dymag_ode.metrics.core.scoring import needs_pooling, scorable, score, trivial_estimates
from dymag_ode.seeds import Seeded

_ROWS_FOR_INTERVALS = 50  # a network fits fewer validation rows by chance, so the test rows then tell its errors better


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
    is_enough = how.split != "stratified" and is_scorable(config, dataset, outer.validation)
    splits = _inner_splits(config, dataset, outer, how.inner_folds or (1 if is_enough else 3))
    require_score(config, dataset, splits, "score a trial", "training.inner_folds")
    return splits


def _inner_splits(config: Config, dataset: Dataset, outer: Split, folds: int) -> list[Split]:
    how = config.training
    if folds == 1:
        # A network that was stopped by the rows that score it would seem better than trees, which are not.
        return [Split(*hold_out(dataset, outer.train, how.validation, how.seed), outer.validation)]
    if how.split == "scaffold":
        return scaffold_folds(dataset, np.sort(outer.seen), max(folds, 3), how.seed)[:folds]
    if how.split == "graphs":
        return graph_folds(dataset, np.sort(outer.seen), folds, how.validation, how.seed, how.holdout)
    return stratified_folds(dataset, np.sort(outer.seen), folds, how.validation, how.seed)


def _metric(config: Config, dataset: Dataset) -> str:
    return metric_for(dataset.target, config.training.metric)


def is_scorable(config: Config, dataset: Dataset, rows: np.ndarray) -> bool:
    return len(scorable(_metric(config, dataset), dataset.target, dataset.values[rows])) > 0


def require_score(config: Config, dataset: Dataset, splits: Sequence[Split], use: str, setting: str) -> None:
    """Refuse, before anything is trained, test rows that have no score even together."""
    if not is_scorable(config, dataset, rows := np.concatenate([split.test for split in splits])):
        raise InputError(
            f"{METRICS[_metric(config, dataset)].label} is undefined on the {len(rows):,} rows that {use}, whose "
            f"targets are all the same. Use another training.metric{f', or more {setting}' * (len(splits) == 1)}."
        )


def scored(config: Config, dataset: Dataset, rows: np.ndarray, estimates: np.ndarray) -> float | None:
    return score(_metric(config, dataset), dataset.target, dataset.values[rows], estimates)


def is_pooled(config: Config, dataset: Dataset, splits: Sequence[Split]) -> bool:
    """Whether the splits' test rows are scored together, because one alone lacks a class or has a single value."""
    return needs_pooling(_metric(config, dataset), dataset.target, [dataset.values[split.test] for split in splits])


def overall_score(
    config: Config, dataset: Dataset, splits: Sequence[Split], estimates: Sequence[np.ndarray], pooled: bool
) -> float | None:
    """The mean of the splits' scores or, if they are pooled, the score of all their test rows."""
    tests = [split.test for split in splits]
    if pooled:
        return scored(config, dataset, np.concatenate(tests), np.concatenate(estimates))
    scores: list[Any] = [scored(config, dataset, *each) for each in zip(tests, estimates, strict=True)]
    return None if None in scores else float(np.mean(scores))


def all_scores(dataset: Dataset, splits: Sequence[Split], estimates: Sequence[np.ndarray]) -> dict[str, float | None]:
    """The overall score by every metric that suits the task."""
    scores = {}
    for name in suitable_metrics(dataset.target):
        config = Config().with_training(metric=name)
        scores[name] = overall_score(config, dataset, splits, estimates, is_pooled(config, dataset, splits))
    return scores


def baseline(config: Config, dataset: Dataset, splits: Sequence[Split]) -> float | None:
    """The score of the commonest class, or the mean, of the rows that each model may see."""
    guesses = [trivial_estimates(dataset.target, dataset.values[split.seen]) for split in splits]
    if METRICS[_metric(config, dataset)].ranks:
        # A class is rarest in training where it is tested, so pooled frequencies would rank it below chance.
        guesses = guesses[:1] * len(splits)
    estimates = [np.tile(guess, (len(split.test), 1)) for guess, split in zip(guesses, splits, strict=True)]
    return overall_score(config, dataset, splits, estimates, is_pooled(config, dataset, splits))


@dataclass(frozen=True)
class Fold:
    """A model with its estimates for the test rows. `seconds` leaves out the solves, which are in `cost`."""

    config: Config
    signals: tuple[str, ...]
    split: Split
    model: Estimator
    estimates: np.ndarray
    score: float | None  # None where the test rows alone have none
    cost: Cost
    seconds: float
    validation: float | None = None  # the score by which configs can be compared without the test rows
    chosen: dict[str, Any] | None = None  # by a search
    half_widths: list[float] | None = None  # of intervals, from the model's errors on its own held-out rows


@plain_modes()
def train_fold(
    config: Config,
    dataset: Dataset,
    graphs: GraphStore,
    split: Split,
    number: int,
    watch: Callable[[int, float], None] | None = None,
) -> Fold:
    """The test rows play no part until the model is finished. `watch` gets an epoch and its validation score."""

    def scoring(epoch: int, estimates: np.ndarray) -> None:
        if watch and (value := scored(config, dataset, split.validation, estimates)) is not None:
            watch(epoch, value)

    before = graphs.sharing.seconds
    with measured() as fitting:
        model, data = fitted_model(config, dataset, graphs, split, number, scoring)
    cost = model.cost(graphs, fitting)
    seconds = 0 if cost is fitting else fitting.seconds - (graphs.sharing.seconds - before)
    estimates = estimates_of(model, graphs, split.test)
    score = scored(config, dataset, split.test, estimates)
    fold = Fold(config, dataset.signals, split, model, estimates, score, cost, seconds)
    rows, held_out = model.held_out(data)
    if len(rows) >= max(min(_ROWS_FOR_INTERVALS, len(split.test)), 1) and dataset.target.task == "regression":
        fold = replace(fold, half_widths=half_widths(dataset.values[rows], held_out).tolist())
    if (is_validation := np.isin(rows, split.validation)).any():
        fold = replace(fold, validation=scored(config, dataset, rows[is_validation], held_out[is_validation]))
    return fold


@plain_modes()
@torch.enable_grad()
def fitted_model(
    config: Config,
    dataset: Dataset,
    graphs: GraphStore,
    split: Split,
    number: int,
    watch: Callable[[int, np.ndarray], None] = lambda epoch, estimates: None,
) -> tuple[Estimator, TrainingData]:
    """A model that was shown only the targets of the split's training and validation rows."""
    random = Seeded(int(np.random.SeedSequence([config.training.seed, number]).generate_state(1)[0]))
    with random:
        model = make_model(config.features, config.model, dataset.target, dataset.level)
    values, rows = np.full_like(dataset.values, np.nan), np.arange(len(dataset.values))
    values[split.seen] = dataset.values[split.seen]
    is_by_graph = dataset.level == "graph" or config.training.split in ("graphs", "scaffold")
    groups = dataset.originals(rows) if is_by_graph else rows
    data = TrainingData(graphs, values, split._replace(test=rows[:0]), groups, config.training, random, watch)
    model.fit(data)
    model.note_needs(graphs)
    return model, data
