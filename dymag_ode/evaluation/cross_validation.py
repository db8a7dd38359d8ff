"""Training and scoring every fold of a run, and gathering what they gave."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from threading import Lock
from time import perf_counter
from typing import Any, Protocol

import numpy as np

from dymag_ode.config.loader import Loader
from dymag_ode.config.resolving import with_model_name
from dymag_ode.config.sections import Config
from dymag_ode.datasets.dataset import Dataset, Split
from dymag_ode.datasets.splits import separated_copies
from dymag_ode.errors import SettingError
from dymag_ode.estimators.core.cost import total
from dymag_ode.estimators.core.predictor import Predictor
from dymag_ode.evaluation.final_model import final_predictor
from dymag_ode.evaluation.finished_folds import FinishedFolds
from dymag_ode.evaluation.folds import (
    Fold,
    all_scores,
    baseline,
    is_pooled,
    outer_splits,
    overall_score,
    require_score,
    train_fold,
)
from dymag_ode.evaluation.run_folder import run_folder, write_run
from dymag_ode.files import Folder
from dymag_ode.metrics.core.registry import METRICS
from dymag_ode.metrics.core.scoring import score_text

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
    loader: Loader
    code: list[dict[str, str]]  # digests of the plug-ins

    def check(self, split: Split) -> None:
        """Refuse a split that cannot be trained on."""

    def train(self, split: Split, number: int) -> Fold: ...

    def settings(self) -> dict[str, Any]:
        """What `config.yaml` holds."""


def cross_validate(trainer: FoldTrainer, out: Folder, overwrite: bool, say: Callable[[str], None], start: float) -> Run:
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
            if fold.score is not None and len(splits) > 1:
                label = METRICS[str(resolved.training.metric)].label
                say(f"Fold {number + 1} of {len(splits)}: {label} {fold.score:.4g}")
            trainer.loader.progress("Folds", number + 1, len(splits))
        metrics = _metrics(resolved, dataset, folds)
        model = final_predictor(trainer.loader, dataset, folds)
        if blends := [each.blend() for each in model.models if each.blend()]:
            metrics["blend"] = {name: fmean(each.get(name, 0) for each in blends) for name in blends[0]}
        metrics["seconds"] = perf_counter() - start
        with _WRITING:
            write_run(folder, trainer.settings(), metrics, model, dataset, folds)
    return Run(folder, resolved, metrics, model, dataset.summary)


class PlainFolds:
    """Trains every fold with the same settings."""

    def __init__(self, settings: dict[str, Any], loader: Loader) -> None:
        if settings.get("objectives"):
            raise SettingError("`objectives` are what a `search` aims for. Add a search, or remove them.")
        self.config, self.dataset, self.graphs = loader.load(Config(**with_model_name(settings)))
        self.loader, self.code = loader, [self.config.code()]

    def check(self, split: Split) -> None:
        pass

    def train(self, split: Split, number: int) -> Fold:
        return train_fold(self.config, self.dataset, self.graphs, split, number)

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
        "scores": all_scores(dataset, splits, [fold.estimates for fold in folds]),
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
