"""Training and scoring every fold of a run, and gathering what they gave."""

from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path
from threading import Lock
from time import perf_counter
from typing import Any, Protocol

import numpy as np

from dymag_ode.config.loader import Loader
from dymag_ode.config.sections import Config
from dymag_ode.datasets.dataset import Dataset, Split
from dymag_ode.datasets.splits import separated_copies
from dymag_ode.errors import SettingError
from dymag_ode.estimators.core.cost import total
from dymag_ode.estimators.core.estimator import estimates_of
from dymag_ode.estimators.core.predictor import Predictor
from dymag_ode.evaluation.finished_folds import FinishedFolds
from dymag_ode.evaluation.folds import (
    Fold,
    baseline,
    is_pooled,
    outer_splits,
    overall_score,
    require_score,
    scored,
    train_fold,
)
from dymag_ode.evaluation.run_folder import run_folder, write_run
from dymag_ode.files import Folder
from dymag_ode.metrics.core.scoring import score_text
from dymag_ode.progress import Progress

FORMAT = 2  # of metrics.json
_WRITING = Lock()  # Matplotlib draws in one thread at a time


@dataclass(frozen=True)
class Run:
    """A finished run, as `run` returns it. It can stand for its folder wherever a path is taken.

    Attributes:
        folder: Where its files are.
        config: Every setting, with what was left to the data filled in.
        metrics: What `metrics.json` holds, such as `mean`, `std`, `folds` and `baseline`.
        model: What `load` would return.
        summary: What was understood of a data file.

    Examples:
        >>> data = {"name": "er_probability", "num_graphs": 20, "num_nodes": 8}
        >>> dm.run({"data": data, "model": "density", "training": {"folds": 2}}, out="first")
        Run(mse ... ± ..., baseline ..., in first)
    """

    folder: Path
    config: Config
    metrics: dict[str, Any]
    model: Predictor
    summary: str

    def predict(self, graphs: Any) -> np.ndarray:
        """The same as `model.predict`."""
        return self.model.predict(graphs)

    def __fspath__(self) -> str:
        return str(self.folder)

    def __repr__(self) -> str:
        metrics = self.metrics
        score = f"{metrics['metric']} {score_text(metrics)}, baseline {metrics['baseline']:.4g}"
        if count := metrics["separated_copies"]:
            score += f", too good: the split separates copies of {count:,} of the molecules"
        return f"Run({score}, in {self.folder})"


class FoldTrainer(Protocol):
    """How a run gets each fold's model."""

    config: Config
    dataset: Dataset
    code: list[dict[str, str]]  # digests of the plug-ins

    def check(self, split: Split) -> None:
        """Refuse a split that cannot be trained on."""

    def train(self, split: Split, number: int) -> Fold: ...

    def settings(self) -> dict[str, Any]:
        """What `config.yaml` holds."""


def cross_validate(trainer: FoldTrainer, out: Folder, overwrite: bool, progress: Progress, start: float) -> Run:
    """Train the folds that `out` does not hold yet, and write the run. `start` is when its clock began."""
    resolved, dataset = trainer.config, trainer.dataset
    splits = outer_splits(resolved, dataset)
    require_score(resolved, dataset, splits, "are tested", "training.folds")
    for split in splits:
        trainer.check(split)
    with run_folder(out, dataset.name, overwrite) as folder:
        kept, folds = FinishedFolds(folder, dataset, [trainer.settings(), trainer.code]), []
        for number, split in enumerate(splits):
            if (fold := kept.load(number, split)) is None:
                kept.save(number, fold := trainer.train(split, number))
            folds.append(fold)
            progress("Folds", number + 1, len(splits))
        metrics = _metrics(resolved, dataset, folds)
        metrics["seconds"] = perf_counter() - start
        model = _predictor(dataset, folds)
        with _WRITING:
            write_run(folder, trainer.settings(), metrics, model, dataset, folds)
    return Run(folder, resolved, metrics, model, dataset.summary)


class PlainFolds:
    """Trains every fold with the same settings."""

    def __init__(self, settings: dict[str, Any], loader: Loader) -> None:
        if settings.get("objectives"):
            raise SettingError("`objectives` are what a `search` aims for. Add a search, or remove them.")
        self.config, self.dataset, self.graphs = loader.load(Config(**settings))
        self.code = [self.config.code()]

    def check(self, split: Split) -> None:
        pass

    def train(self, split: Split, number: int) -> Fold:
        fold = train_fold(self.config, self.dataset, self.graphs, split, number)
        if not fold.model.trains_by_steps:  # it learns from the validation rows too
            return fold
        estimates = estimates_of(fold.model, self.graphs, split.validation)
        return replace(fold, validation=scored(self.config, self.dataset, split.validation, estimates))

    def settings(self) -> dict[str, Any]:
        return self.config.plain()


def _metrics(config: Config, dataset: Dataset, folds: list[Fold]) -> dict[str, Any]:
    scores, cost = [fold.score for fold in folds], total(fold.cost for fold in folds)
    splits = [fold.split for fold in folds]
    pooled = is_pooled(config, dataset, splits)
    validation: list[Any] = [fold.validation for fold in folds]
    metrics = {
        "format": FORMAT,
        "metric": config.training.metric,
        "folds": scores,
        "mean": overall_score(config, dataset, splits, [fold.estimates for fold in folds], pooled),
        "std": float(np.std([score for score in scores if score is not None] or [0])),
        "pooled": pooled,
        "baseline": baseline(config, dataset, splits),
        "validation": None if None in validation else float(np.mean(validation)),
        "data": dataset.name,
        "task": dataset.target.task,
        "level": dataset.level,
        "items": len(dataset.labelled),
        "split": config.training.split,
        "copied_items": int(dataset.is_copied(dataset.labelled).sum()),
        "separated_copies": separated_copies(dataset, splits),
        "model": " or ".join(dict.fromkeys(fold.config.model.name for fold in folds)),
        "parameters": round(np.mean([sum(each.numel() for each in fold.model.parameters()) for fold in folds])),
        "route": cost.route,
        "nfe": cost.nfe,
        "backward_nfe": cost.backward_nfe,
        "error": cost.error,
    }
    each_fold: dict[str, list] = {
        "learned": [fold.model.learned() for fold in folds],
        "chosen": [fold.chosen for fold in folds],
    }
    return metrics | {name: values for name, values in each_fold.items() if any(values)}


def _predictor(dataset: Dataset, folds: list[Fold]) -> Predictor:
    """New data is read once. If a search chose how to read, the folds that agree with most others are kept."""
    ways = [(fold.config.data.reading(), fold.config.features.reading(), fold.signals) for fold in folds]
    way = Counter(ways).most_common(1)[0][0]
    models = [fold.model for fold, each in zip(folds, ways, strict=True) if each == way]
    reading, first = way[0], dataset.graphs[0]
    if not folds[0].config.data.path and "contact_cutoff" in first:  # structures that the user read
        reading = reading.model_copy(update={"cutoff": float(first.contact_cutoff)})
    return Predictor(dataset.level, dataset.target, models, reading, way[2])
