"""Tune each fold of a run with a study of its own, in memory (nested cross-validation)."""

from dataclasses import replace
from typing import Any

import optuna

from dymag_ode.config.loader import Loader
from dymag_ode.config.resolving import with_model_name
from dymag_ode.config.sections import plain
from dymag_ode.datasets.dataset import Split
from dymag_ode.evaluation.folds import Fold, inner_splits
from dymag_ode.process import quiet
from dymag_ode.tuning.space import Space
from dymag_ode.tuning.trials import Search, load_and_check, pruner, winner


class TunedFolds:
    """Trains each fold with the settings that a search on its own training part chose."""

    def __init__(self, settings: dict[str, Any], loader: Loader) -> None:
        self.space, self.loader = Space(with_model_name(settings)), loader
        self.code = [example.code() for example in self.space.example_configs]
        self.config, self.dataset = load_and_check(self.space, loader)

    def check(self, split: Split) -> None:
        inner_splits(self.config, self.dataset, split)

    def train(self, split: Split, number: int) -> Fold:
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
