"""The default model: a blend of the few candidates that suit the data."""

import json
from contextlib import AbstractContextManager, ExitStack
from dataclasses import replace
from functools import reduce
from typing import Annotated, Any

import numpy as np
import torch
from pydantic import BeforeValidator, Field, field_validator
from torch import Tensor, nn

from dymag_ode.errors import SettingError
from dymag_ode.estimators.core.blending import blend_weights, calibrated, fit_calibration
from dymag_ode.estimators.core.candidates import suitable_candidates
from dymag_ode.estimators.core.estimator import Estimator, TrainingData, tensors_under
from dymag_ode.estimators.core.graph_store import GraphStore
from dymag_ode.estimators.core.input_table import InputTable
from dymag_ode.estimators.core.registry import MODELS, make_model, model_settings, register_model
from dymag_ode.estimators.core.settings import ModelSettings, distinct

HeldOut = tuple[np.ndarray, np.ndarray]  # rows, and their estimates


@register_model("auto")
class Auto(Estimator):
    """Candidates are weighed by their errors on training rows that each did not see, and the blend is calibrated."""

    class Settings(ModelSettings):
        candidates: Annotated[tuple[str, ...] | None, BeforeValidator(distinct)] = Field(
            default=None, description="The models to blend; None picks them by the data's size and level."
        )
        flow: bool = Field(default=True, description="False keeps only t = 0, to show what the dynamics add.")

        @field_validator("candidates")
        @classmethod
        def _are_models(cls, names: tuple[str, ...] | None) -> tuple[str, ...] | None:
            if names is not None and (not names or Auto in [MODELS[name] for name in names]):
                raise ValueError("name at least one model, other than auto itself.")
            return names

    default_inputs = ("attributes", "degree", "dynamics")
    default_signal = None  # the attributes reach the blend through the waveforms
    trains_by_steps = is_refitted = True
    weights: Tensor  # [members]
    calibration: Tensor  # [2, outputs]

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.members: Any = nn.ModuleList()  # the candidates that got a weight
        self.shares: dict[str, float] = {}  # of every candidate that was tried

    def make_inputs(self) -> InputTable:
        return InputTable(self.features, (), self.level)

    def _candidate(self, name: str) -> Estimator | None:
        """None if `inputs` or `flow` leave it nothing to read."""
        kind, settings = MODELS[name], dict[str, Any](name=name)
        hidden = {*self.default_inputs} - {*self.settings.inputs} | (set() if self.settings.flow else {"dynamics"})
        settings["inputs"] = [each for each in kind.default_inputs if each not in hidden]
        if "flow" in kind.Settings.model_fields:
            settings["flow"] = self.settings.flow
        if kind.default_inputs and not settings["inputs"]:
            return None
        return make_model(self.features, model_settings(settings), self.target, self.level)

    def fit(self, data: TrainingData) -> None:
        if self.settings.candidates:
            priors = dict.fromkeys(self.settings.candidates, 1.0)
        else:
            priors = suitable_candidates(data.graphs.graph(self.features), self.level, data.split)
        data, models, held = replace(data, watch=lambda epoch, estimates: None), [], []
        for name in priors:
            with data.random:
                model = self._candidate(name)
            if model is not None:
                model.fit(data)
                models.append(model)
                held.append(model.held_out(data))
        if not models:
            raise SettingError(f"model.inputs leaves none of {', '.join(priors)} anything to read. Add attributes.")
        names = [model.settings.name for model in models]
        weights = self._weights(data, names, held, np.array([priors[name] for name in names]))
        self.shares, kept = dict(zip(names, weights.tolist(), strict=True)), np.flatnonzero(weights)
        self.members.extend(models[place] for place in kept)
        rows, estimates = _on_common_rows([held[place] for place in kept])
        blend = np.tensordot(weights[kept], estimates, 1)
        self.register_buffer("weights", torch.from_numpy(weights[kept]))
        self.register_buffer("calibration", torch.from_numpy(fit_calibration(self.target, data.values[rows], blend)))
        self._held_out = rows, calibrated(self.target, blend, self.calibration.numpy())

    def _weights(self, data: TrainingData, names: list[str], held: list[HeldOut], prior: np.ndarray) -> np.ndarray:
        """Candidates with estimates for many rows are first weighed among themselves, on those rows."""
        counts = np.array([len(rows) for rows, _ in held])
        if len(held) > 1 and not counts.all():
            raise SettingError(
                f"auto cannot weigh {names[counts.argmin()]}, which has no estimates for rows that it did not learn "
                "from. Remove it from model.candidates."
            )

        def weighed(some: list[HeldOut], prior: np.ndarray) -> tuple[np.ndarray, HeldOut]:
            rows, estimates = _on_common_rows(some)
            weights = blend_weights(self.target, data.values[rows], estimates, prior / prior.sum())
            return weights, (rows, np.tensordot(weights, estimates, 1))

        has_many = counts > 2 * counts.min()
        if has_many.sum() < 2:
            return weighed(held, prior)[0]
        inner, together = weighed([held[place] for place in np.flatnonzero(has_many)], prior[has_many])
        others = [held[place] for place in np.flatnonzero(~has_many)]
        outer, weights = weighed([together, *others], np.append(prior[has_many].sum(), prior[~has_many]))[0], 0 * prior
        weights[has_many], weights[~has_many] = outer[0] * inner, outer[1:]
        return weights

    def estimate(self, graphs: GraphStore, rows: np.ndarray) -> np.ndarray:
        blend = np.tensordot(self.weights.numpy(), [member.estimate(graphs, rows) for member in self.members], 1)
        return calibrated(self.target, blend, self.calibration.numpy())

    def held_out(self, data: TrainingData) -> HeldOut:
        return self._held_out

    def embed(self, graphs: GraphStore, rows: np.ndarray) -> np.ndarray:
        return self.members[0].embed(graphs, rows)

    def save(self) -> dict[str, Tensor]:
        """The members' settings are kept too, so that a saved run outlives a change to their defaults."""
        text = json.dumps({"members": [each.settings.model_dump() for each in self.members], "shares": self.shares})
        tensors = {
            f"{place}.{name}": each for place, model in enumerate(self.members) for name, each in model.save().items()
        }
        own = {"weights": self.weights, "calibration": self.calibration}
        return tensors | own | {"json": torch.tensor(list(text.encode()), dtype=torch.uint8)}

    def load(self, tensors: dict[str, Tensor]) -> None:
        stored = json.loads(tensors["json"].numpy().tobytes())
        for place, settings in enumerate(stored["members"]):
            self.members.append(make_model(self.features, model_settings(settings), self.target, self.level))
            self.members[-1].load(tensors_under(str(place), tensors))
        self.shares = stored["shares"]
        for name in ("weights", "calibration"):
            self.register_buffer(name, tensors[name])

    def snapshot_times(self) -> tuple[float, ...]:
        return tuple(sorted({time for member in self.members for time in member.snapshot_times()}))

    def muting(self, time: float) -> AbstractContextManager[Any]:
        with ExitStack() as muted:
            for member in self.members:
                muted.enter_context(member.muting(time))
            return muted.pop_all()

    def blend(self) -> dict[str, float]:
        return self.shares

    def note_needs(self, graphs: GraphStore) -> None:
        for member in self.members:
            member.note_needs(graphs)
        self.needs = tuple(dict.fromkeys(need for member in self.members for need in member.needs))


def _on_common_rows(held: list[HeldOut]) -> HeldOut:
    """The rows that all have an estimate for, and those estimates, `[models, rows, width]`."""
    common = np.unique(reduce(np.intersect1d, [rows for rows, _ in held]))
    picked = [estimates[np.intersect1d(rows, common, return_indices=True)[1]] for rows, estimates in held]
    return common, np.stack(picked)
