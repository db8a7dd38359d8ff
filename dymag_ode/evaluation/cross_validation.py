"""`run`: from a config to a cross-validated model in a folder."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from threading import Lock
from time import perf_counter
from typing import Any

import numpy as np

from dymag_ode.config.loader import Graphs, Loader
from dymag_ode.config.sections import Config, ConfigSource, Folder, plain, read_settings
from dymag_ode.datasets.dataset import Dataset, Split
from dymag_ode.datasets.splits import separated_copies
from dymag_ode.errors import SettingError
from dymag_ode.estimators.core.cost import total
from dymag_ode.estimators.core.predictor import Predictor
from dymag_ode.evaluation.finished_folds import FinishedFolds
from dymag_ode.evaluation.folds import (
    Fold,
    baseline,
    inner_splits,
    is_pooled,
    outer_splits,
    overall_score,
    require_score,
    scored,
    train_fold,
)
from dymag_ode.evaluation.run_folder import run_folder, write_run
from dymag_ode.metrics.core.scoring import score_text
from dymag_ode.process import quiet, usual_thread_count
from dymag_ode.progress import Progress, silent

FORMAT = 2  # of metrics.json
_WRITING = Lock()  # Matplotlib draws in one thread at a time


@dataclass(frozen=True)
class Run:
    """A finished run. `metrics` is what `metrics.json` holds, and `summary` what was understood of a data file."""

    folder: Path
    config: Config
    metrics: dict[str, Any]
    model: Predictor
    summary: str

    def predict(self, graphs: Any) -> np.ndarray:
        return self.model.predict(graphs)

    def __fspath__(self) -> str:
        return str(self.folder)

    def __repr__(self) -> str:
        metrics = self.metrics
        score = f"{metrics['metric']} {score_text(metrics)}, baseline {metrics['baseline']:.4g}"
        if count := metrics["separated_copies"]:
            score += f", too good: the split separates copies of {count:,} of the molecules"
        return f"Run({score}, in {self.folder})"


@usual_thread_count()
def run(
    config: ConfigSource = None,
    *,
    data_root: Folder = None,
    out: Folder = None,
    overrides: Iterable[str] = (),
    overwrite: bool = False,
    graphs: Graphs = None,
    progress: Progress = silent,
) -> Run:
    """Cross-validate what a YAML file or a dict describes. A config with a `search` is tuned inside each fold.

    `out` is by default a new folder in `runs/`. `overrides` are `KEY=VALUE` strings. `graphs`, PyG graphs with their
    targets in `y`, stand in for the config's data.
    """
    start = perf_counter()
    settings, loader = read_settings(config, overrides, data_root), Loader(data_root, graphs, progress)
    trainer = _Tuning(settings, loader) if settings.get("search") else _Plain(settings, loader)
    resolved, dataset = trainer.config, trainer.dataset
    splits = outer_splits(resolved, dataset)
    require_score(resolved, dataset, splits, "are tested", "training.folds")
    for split in splits if settings.get("search") else ():
        inner_splits(resolved, dataset, split)  # a fold that cannot be tuned is refused before any is trained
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


class _Plain:
    def __init__(self, settings: dict[str, Any], loader: Loader) -> None:
        if settings.get("objectives"):
            raise SettingError("`objectives` are what a `search` aims for. Add a search, or remove them.")
        self.config, self.dataset, self.items = loader.load(Config(**settings))
        self.code = [self.config.features.code()]

    def train(self, split: Split, number: int) -> Fold:
        fold = train_fold(self.config, self.dataset, self.items, split, number)
        if self.config.model.family in ("trees", "linear"):  # they learn from the validation rows too
            return fold
        estimates = fold.model.estimates(self.items, split.validation)
        return replace(fold, validation=scored(self.config, self.dataset, split.validation, estimates))

    def settings(self) -> dict[str, Any]:
        return self.config.plain()


class _Tuning:
    """Nested cross-validation: each fold has a study of its own, in memory. Optuna is loaded only for this."""

    def __init__(self, settings: dict[str, Any], loader: Loader) -> None:
        from dymag_ode.tuning.space import Space
        from dymag_ode.tuning.trials import prepare

        self.space, self.loader = Space(settings), loader
        self.code = [probe.features.code() for probe in self.space.probes]
        self.config, self.dataset = prepare(self.space, loader)

    def train(self, split: Split, number: int) -> Fold:
        import optuna

        from dymag_ode.tuning.trials import Search, pruner, winner

        search = Search(self.space, self.loader, self.config, self.dataset, split, number)
        trials = self.config.training.trials
        with quiet("optuna"):
            study = optuna.create_study(directions=search.directions, pruner=pruner())
            for done in range(trials):
                search.run(study, study.ask())
                self.loader.progress("Trials", number * trials + done + 1, self.config.training.folds * trials)
        best = winner(study)
        return replace(search.refit(best), validation=best.user_attrs["score"], chosen=best.params)

    def settings(self) -> dict[str, Any]:
        """The defaults of what is searched depend on the trial, so only the other sections are spelt out."""
        searched = {key.partition(".")[0] for key in self.space.search}
        settings = self.config.plain() | {section: self.space.base.get(section) or {} for section in searched}
        return plain(settings | {"search": dict(self.space.search), "objectives": self.space.objectives})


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
