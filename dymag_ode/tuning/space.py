"""Read a config's `search` and `objectives`, and turn a trial's draws into a config."""

import json
from collections.abc import Callable, Iterator, Mapping
from copy import deepcopy
from functools import reduce
from itertools import product
from typing import Any, Self

from optuna import Trial
from pydantic import Field, model_validator

from dymag_ode.config.overrides import group_of
from dymag_ode.config.sections import Config
from dymag_ode.datasets.config import TARGET_KEYS
from dymag_ode.dynamics.registry import field_settings
from dymag_ode.errors import SettingError, suggest
from dymag_ode.estimators.core.graph_store import AXES
from dymag_ode.estimators.core.registry import MODELS, unknown_setting
from dymag_ode.estimators.core.settings import ModelSettings
from dymag_ode.features.config import DynamicsConfig, is_plain
from dymag_ode.graph.options import READING
from dymag_ode.integrate.solver import FIXED_METHODS, Positive, Solver
from dymag_ode.settings import Settings

OBJECTIVES = ("score", "nfe", "seconds", "error")
_FIELD, _SOLVER = "features.dynamics.", "features.solver."
# The settings that decide whether others apply, in the order in which they are drawn.
_DECIDING_KEYS = (
    *("model", "model.name", "model.inputs"),
    *("features", "features.route", "features.learn", "features.dynamics", "features.dynamics.name"),
    *("features.solver", "features.solver.method", "features.solver.adjoint", "features.solver.adjoint_method"),
)
# Trials can be compared only on the same rows, by the same metric.
_SCORING_KEYS = {
    *("data", "training", "search", "objectives"),
    *(f"data.{key}" for key in ("name", "path", "graphs", "target", "unlabelled", "split", "num_graphs", "seed")),
    *(f"data.{key}" for key in TARGET_KEYS),
    *(
        f"training.{key}"
        for key in ("folds", "split", "validation", "seed", "metric", "trials", "inner_folds", "holdout")
    ),
}


class Range(Settings):
    """The values from `low` to `high`: whole numbers for a setting that takes only those, and otherwise reals."""

    low: float = Field(allow_inf_nan=False)
    high: float = Field(allow_inf_nan=False)
    log: bool = False
    step: Positive | None = None

    @model_validator(mode="after")
    def _can_be_sampled(self) -> Self:
        if self.low > self.high:
            raise ValueError(f"low, {self.low:g}, is above high, {self.high:g}. Swap them.")
        if self.log and (self.low <= 0 or self.step):
            raise ValueError("log: true needs a positive low, and no step.")
        return self

    def example_values(self) -> list[float]:
        ends = [self.low, self.high, *([min(self.low + self.step, self.high)] if self.step else [])]
        return [int(end) if end.is_integer() else end for end in ends]


def _range_or_choices(key: str, given: Any) -> Range | dict[Any, Any]:
    """A range, or choices under labels that Optuna can store: a list or a group is labelled by its JSON."""
    if key in _SCORING_KEYS:
        raise SettingError(f"search: {key} decides how trials are scored, so it cannot vary. Set it outside `search`.")
    if isinstance(given, list | tuple) and given and is_plain(given):
        return {json.dumps(each) if isinstance(each, list | tuple | dict) else each: each for each in given}
    if not isinstance(given, Mapping):
        raise SettingError(f"search: {key} is {given!r:.80}. Give a list of choices, or {{low: ..., high: ...}}.")
    try:
        return Range(**{str(name): value for name, value in given.items()})
    except SettingError as error:
        raise SettingError(f"search: {key}: {error}") from None


def _get(settings: dict[str, Any], key: str, default: Any = None) -> Any:
    group, name = group_of(deepcopy(settings), key)
    return group.get(name, default)


def _field_keys(settings: dict[str, Any]) -> list[str]:
    return list(field_settings(str(_get(settings, f"{_FIELD}name", DynamicsConfig.model_fields["name"].default))))


def _why_unused(key: str, settings: dict[str, Any]) -> str | None:
    """Why a setting would have no effect beside these others, if so."""
    name = key.rpartition(".")[2]
    if key.startswith(_FIELD) and name != "name" and (name := key.split(".")[2]) not in _field_keys(settings):
        return f"The field has no setting {name!r}. {suggest(name, _field_keys(settings))}"
    if (model := str(_get(settings, "model.name", ModelSettings().name))) in MODELS:
        kind = MODELS[model]
        if key.startswith("model.") and key.split(".")[1] not in kind.Settings.model_fields:
            return unknown_setting(model, key.split(".")[1])
        if key.startswith("training.") and name != "device" and not kind.trains_by_steps:
            return f"The model {model} has no use for {name!r}."
        shapes_dynamics = key.startswith("features.") and name not in READING
        if shapes_dynamics and "dynamics" not in (_get(settings, "model.inputs") or kind.default_inputs):
            return f"The model {model} reads no dynamics. Add them to model.inputs."
    if key.startswith(_SOLVER) and _get(settings, "features.route") == "chebyshev":
        return "The chebyshev route uses no solver."
    if key.startswith((f"{_SOLVER}adjoint", "training.dynamics_learning_rate")):
        if not _get(settings, "features.learn"):
            return "It needs features.learn."
        if name.startswith("adjoint_") and not _get(settings, f"{_SOLVER}adjoint"):
            return f"It needs {_SOLVER}adjoint: true."
    if key.startswith(_SOLVER):
        forward = _get(settings, f"{_SOLVER}method", Solver().method)
        backward = _get(settings, f"{_SOLVER}adjoint_method") or forward
        if name == "step_size" and forward not in FIXED_METHODS and backward not in FIXED_METHODS:
            return "It is searched only for fixed-step methods, such as rk4."
        if name.endswith(("rtol", "atol")) and (backward if name.startswith("adjoint") else forward) in FIXED_METHODS:
            return "Only adaptive methods, such as dopri5, have tolerances."
    return None


class Space:
    """The configs that a study may try.

    Building one validates every choice and both ends of every range, so no trial meets a mistake. The configs that
    this takes are kept in `example_configs`.
    """

    def __init__(self, settings: Mapping[str, Any]) -> None:
        self.base = {key: deepcopy(value) for key, value in settings.items() if key not in ("search", "objectives")}
        self.search: Mapping[str, Any] = settings.get("search") or {}
        objectives = settings.get("objectives") or "score"
        if not isinstance(self.search, Mapping) or not self.search:
            Config(**self.base)  # a misspelt `search` is the likelier mistake
            raise SettingError("A study needs a `search`, such as `search: {features.times: {low: 2, high: 40}}`.")
        self.objectives = list(objectives) if isinstance(objectives, list | tuple) else [objectives]
        for place, name in enumerate(self.objectives):
            if name not in OBJECTIVES or name in self.objectives[:place]:
                raise SettingError(f"objectives: {name!r} is unknown or repeated. {suggest(name, OBJECTIVES)}")
        order = sorted(self.search, key=lambda key: (*_DECIDING_KEYS, key).index(key))
        self.dimensions = {str(key): _range_or_choices(str(key), self.search[key]) for key in order}
        self.searches_solver = any(f"{key}.".startswith(_SOLVER) for key in self.dimensions)

        self._conditional_keys: set[str] = set()
        self._integer_keys = {key for key, each in self.dimensions.items() if isinstance(each, Range)}
        self._conditional_keys = self._find_conditional_keys()
        self.example_configs = list(self._validated_examples())
        if "error" in self.objectives and any(config.features.check is None for config in self.example_configs):
            raise SettingError("The objective `error` is the cross-check's. Remove features.check: null.")

    def _example_values(self, key: str) -> list[Any]:
        each = self.dimensions[key]
        return each.example_values() if isinstance(each, Range) else list(each)

    def _combinations(self) -> Iterator[dict[str, Any]]:
        """Each combination of the deciding keys' values, with every other setting at its first value."""
        values = [self._example_values(key)[: None if key in _DECIDING_KEYS else 1] for key in self.dimensions]
        return (dict(zip(self.dimensions, combination, strict=True)) for combination in product(*values))

    def _find_conditional_keys(self) -> set[str]:
        """The keys of the base that suit only some of the searched fields, methods or models."""
        keys = [
            f"{group}{name}"
            for group, deciding in ((_FIELD, "name"), (_SOLVER, "method"), ("model.", "name"))
            if f"{group}{deciding}" in self.dimensions
            for name in group_of(deepcopy(self.base), group)[0]
            if group != _SOLVER or name == "step_size"
        ]
        combinations = [self._trial_settings(combination.__getitem__)[0] for combination in self._combinations()]
        return {key for key in keys if any(_why_unused(key, settings) is None for settings in combinations)}

    def _validated_examples(self) -> Iterator[Config]:
        unused = dict.fromkeys(self.dimensions, "")
        for combination in self._combinations():
            settings, drawn = self._trial_settings(combination.__getitem__)
            unused = {key: _why_unused(key, settings) or "" for key in unused if key not in drawn}
            others = [{key: value} for key in drawn if key not in _DECIDING_KEYS for value in self._example_values(key)]
            for change in others or [{}]:
                config = self.config(combination | change)
                for key in self._integer_keys & drawn.keys():
                    if not isinstance(reduce(dict.get, key.split("."), config.plain()), int):  # type: ignore[arg-type]
                        self._integer_keys.remove(key)
                yield config
        for key, reason in unused.items():
            raise SettingError(f"search: {key} applies to no trial. {reason}")

    def _trial_settings(self, draw: Callable[[str], Any]) -> tuple[dict[str, Any], dict[str, Any]]:
        """A trial's settings, and the values that were drawn for them."""
        settings, drawn = deepcopy(self.base), {}
        for key, each in self.dimensions.items():
            if _why_unused(key, settings) is None:
                drawn[key] = draw(key)
                group, name = group_of(settings, key)
                group[name] = drawn[key] if isinstance(each, Range) else deepcopy(each[drawn[key]])
        for key in self._conditional_keys:
            if _why_unused(key, settings):
                group, name = group_of(settings, key)
                group.pop(name, None)
        if self.searches_solver:
            group_of(settings, "features.")[0].setdefault("route", "direct")
        if self.searches_solver or "error" in self.objectives:
            group_of(settings, "features.")[0].setdefault("check", float("inf"))
        return settings, drawn

    def config(self, params: Mapping[str, Any]) -> Config:
        """The config of a trial with these parameters."""
        return Config(**self._trial_settings(params.__getitem__)[0])

    def sample(self, trial: Trial) -> Config:
        def draw(key: str) -> Any:
            each = self.dimensions[key]
            if not isinstance(each, Range):
                return trial.suggest_categorical(key, list(each))
            if key in self._integer_keys:
                return trial.suggest_int(key, int(each.low), int(each.high), step=int(each.step or 1), log=each.log)
            return trial.suggest_float(key, each.low, each.high, step=each.step, log=each.log)

        return Config(**self._trial_settings(draw)[0])

    @property
    def repeats_features(self) -> bool:
        """Whether two trials are likely to ask for the same features, or for slices of them."""
        reals = [
            key for key, each in self.dimensions.items() if isinstance(each, Range) and key not in self._integer_keys
        ]
        return not any(key.startswith(("features.", "data.")) for key in reals)

    def largest_sizes(self) -> dict[str, int]:
        """The largest T, K, M and S that are searched, unless a slice would misstate a cost or serve no other trial."""
        if self.objectives != ["score"] or self.searches_solver or not self.repeats_features:
            return {}
        sizes = {key: [getattr(config.features, key) for config in self.example_configs] for key in AXES}
        counts = {key: {size for size in found if isinstance(size, int)} for key, found in sizes.items()}
        return {key: max(found) for key, found in counts.items() if len(found) > 1}
