"""Draw, train and score a study's trials, none of which sees a test row."""

import math
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import optuna
import torch
from optuna.samplers import PartialFixedSampler, RandomSampler, TPESampler
from optuna.trial import FrozenTrial, TrialState, create_trial

from dymag_ode.config.loader import Loader
from dymag_ode.config.sections import Config
from dymag_ode.datasets.dataset import Dataset, Split
from dymag_ode.errors import LimitError, SettingError, SolverError
from dymag_ode.estimators.core.cost import Cost, measured, total
from dymag_ode.estimators.core.input_table import InputTable
from dymag_ode.estimators.core.registry import make_model
from dymag_ode.evaluation.folds import Fold, inner_splits, is_pooled, is_scorable, overall_score, train_fold
from dymag_ode.features.api import level_features
from dymag_ode.metrics.core.registry import METRICS
from dymag_ode.process import ignoring
from dymag_ode.seeds import Seeded
from dymag_ode.tuning.space import Space

INTERRUPTED = "Interrupted."
_MAX_DRAWS = 50
_RESULTS = ("score", "nfe", "seconds", "error", "route", "reason")


def was_interrupted(trial: FrozenTrial) -> bool:
    return trial.user_attrs.get("reason") == INTERRUPTED


def is_done(trial: FrozenTrial) -> bool:
    """Whether a trial counts towards the total. One that was cut off does not."""
    return trial.state.is_finished() and not was_interrupted(trial)


def loss(study: optuna.Study, objective: int, trial: FrozenTrial) -> float:
    """A trial's value of an objective, signed so that lower is better."""
    return trial.values[objective] * (-1 if study.directions[objective].name == "MAXIMIZE" else 1)


def ranked(study: optuna.Study) -> list[FrozenTrial]:
    """The complete trials, the best on the first objective first. Later objectives break ties."""
    trials = study.get_trials(False, [TrialState.COMPLETE])
    return sorted(trials, key=lambda trial: [loss(study, place, trial) for place in range(len(trial.values))])


def winner(study: optuna.Study) -> FrozenTrial:
    if not (trials := ranked(study)):
        reasons = [trial.user_attrs.get("reason") for trial in study.get_trials(False) if is_done(trial)]
        raise SolverError(f"None of the {len(reasons)} trials finished. Change the search. The last: {reasons[-1]}")
    return trials[0]


def pruner() -> optuna.pruners.BasePruner:
    return optuna.pruners.MedianPruner(n_startup_trials=5, n_min_trials=3)


def load_and_check(space: Space, loader: Loader) -> tuple[Config, Dataset]:
    """Load the data, and raise the mistakes that only data reveals, by a short solve for each kind of trial."""
    loader.sharing.largest_sizes = space.largest_sizes()
    first, dataset, _ = loader.load(space.example_configs[0])
    seen = set()
    for example in space.example_configs:
        config, other, graphs = loader.load(example)
        if list(other.ids) != list(dataset.ids) or not np.array_equal(other.values, dataset.values, equal_nan=True):
            raise SettingError("The searched data settings change the rows or targets, so trials cannot be compared.")
        with Seeded(0):
            make_model(config.features, config.model, dataset.target, dataset.level)
        if config.model.inputs == ("attributes",):
            InputTable(config.features, config.model.inputs, "node").fit(graphs, np.arange(1))
        short = config.features.model_copy(update={"times": (1e-3,), "hops": 1, "moments": 1, "check": None})
        if "dynamics" in config.model.inputs and (key := (config.data.model_dump_json(), short.key())) not in seen:
            seen.add(key)
            graph = min(other.graphs, key=lambda graph: graph.num_nodes or math.inf)
            try:
                with torch.no_grad():
                    level_features([graph], short.dynamics.build().eval(), "node", short, picked=[0])
            except SolverError, LimitError:
                continue  # these are a trial's own result
    return first, dataset


@dataclass
class Search:
    """Runs the trials of a space on the training and validation rows of the split `outer`.

    `config` and `dataset` are from `load_and_check`, and `number` is the fold's in a nested cross-validation.
    """

    space: Space
    loader: Loader
    config: Config
    dataset: Dataset
    outer: Split
    number: int = 0

    def __post_init__(self) -> None:
        self.splits = inner_splits(self.config, self.dataset, self.outer)
        self.is_pooled = is_pooled(self.config, self.dataset, self.splits)
        if self.loader.format == 1:  # its trials left a class out of the folds that lack it, wherever others remain
            self.is_pooled = not all(is_scorable(self.config, self.dataset, split.test) for split in self.splits)

    @property
    def directions(self) -> list[Literal["minimize", "maximize"]]:
        higher = METRICS[str(self.config.training.metric)].maximise
        return ["maximize" if name == "score" and higher else "minimize" for name in self.space.objectives]

    def run(self, study: optuna.Study, trial: optuna.Trial) -> None:
        """Sample, evaluate and finish a trial that was asked of the study."""
        with ignoring(optuna.exceptions.ExperimentalWarning):
            study.sampler = PartialFixedSampler(self._untried_params(study, trial.number), RandomSampler())
        config = self.space.sample(trial)
        spent = self.loader.sharing.seconds
        if same := next(
            (each for each in study.get_trials(False) if is_done(each) and each.params == trial.params), None
        ):
            state, results = same.state, {key: same.user_attrs[key] for key in _RESULTS if key in same.user_attrs}
            results["repeats"] = same.number
        else:
            state, results = self._evaluate(config, trial)
        for key, value in (results | {"feature_seconds": self.loader.sharing.seconds - spent}).items():
            trial.set_user_attr(key, value)
        values = [results[name] or 0 for name in self.space.objectives] if state == TrialState.COMPLETE else None
        study.tell(trial, values, state)

    def _untried_params(self, study: optuna.Study, number: int) -> dict[str, Any]:
        """TPE's proposal, or if that was tried already, a random one that was not. A small space may have none left."""
        # Seeded by the trial's number, so that a resumed study, or a second worker, replays no sample.
        seed = int(np.random.SeedSequence([self.config.training.seed, self.number, number]).generate_state(1)[0])
        trials = [each for each in study.get_trials(False) if not was_interrupted(each)]
        scratch_study = optuna.create_study(directions=self.directions, sampler=TPESampler(seed=seed))
        for each in trials:
            if each.state == TrialState.FAIL:  # TPE ignores a failure, and would return to its place again and again
                each = create_trial(state=TrialState.PRUNED, params=each.params, distributions=each.distributions)
            if each.state.is_finished():
                scratch_study.add_trial(each)
        random = RandomSampler(seed)
        for _ in range(_MAX_DRAWS):
            self.space.sample(proposal := scratch_study.ask())
            if proposal.params not in (each.params for each in trials):
                break
            scratch_study.sampler = random
        return proposal.params

    def _evaluate(self, config: Config, trial: optuna.Trial) -> tuple[TrialState, dict[str, Any]]:
        def report(step: int, value: float) -> None:
            trial.report(value, step)
            if trial.should_prune():
                raise optuna.TrialPruned

        objectives, folds = self.space.objectives, list[Fold]()
        watch = report if objectives == ["score"] and len(self.splits) == 1 else None
        config, dataset, graphs = self.loader.load(config)
        graphs.last_cost = None
        try:
            with measured() as spent:
                for number, split in enumerate(self.splits):
                    if folds and len(objectives) == 1:
                        report(number, self._results(folds)[objectives[0]] or 0)
                    folds.append(train_fold(config, dataset, graphs, split, number, watch))
        except optuna.TrialPruned:
            results = self._results(folds) if folds else _costs(graphs.last_cost or spent, spent.seconds)
            return TrialState.PRUNED, results
        except (SolverError, LimitError) as error:
            # A solve that fails reports no count.
            return TrialState.FAIL, _costs(spent, spent.seconds) | {"nfe": spent.nfe or None, "reason": str(error)}
        return TrialState.COMPLETE, self._results(folds)

    def score(self, folds: list[Fold]) -> float | None:
        """A trial's score on its folds so far."""
        splits, estimates = [fold.split for fold in folds], [fold.estimates for fold in folds]
        return overall_score(self.config, self.dataset, splits, estimates, self.is_pooled)

    def _results(self, folds: list[Fold]) -> dict[str, Any]:
        """Features that were shared count at what they cost when they were computed."""
        cost = total(fold.cost for fold in folds)
        seconds = cost.seconds + sum(fold.seconds for fold in folds)
        return {"score": self.score(folds), **_costs(cost, seconds)}

    def refit(self, trial: FrozenTrial) -> Fold:
        """Train a trial's config on the whole outer split, and score it on the test rows."""
        return train_fold(*self.loader.load(self.space.config(trial.params)), self.outer, self.number)


def _costs(cost: Cost, seconds: float) -> dict[str, Any]:
    error = cost.error if cost.error is None else min(cost.error, np.finfo(float).max)  # JSON has no infinity
    return {"nfe": cost.nfe + cost.backward_nfe, "seconds": seconds, "error": error, "route": cost.route}
