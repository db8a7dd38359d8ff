"""A run's config, and reading one."""

import json
from collections.abc import Iterable, Mapping
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import torch
from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from dymag_ode.config.overrides import apply_overrides, parse_yaml
from dymag_ode.datasets.generated import GENERATED
from dymag_ode.datasets.target import Task
from dymag_ode.datasets.targets.catalogue import TARGETS
from dymag_ode.errors import SettingError, suggest
from dymag_ode.estimators.core.settings import ModelSettings
from dymag_ode.features.config import FeatureConfig
from dymag_ode.features.options import Count
from dymag_ode.integrate.options import SolveOptions
from dymag_ode.integrate.solver import Positive
from dymag_ode.io.options import ReadOptions
from dymag_ode.metrics.core.scoring import metric_name
from dymag_ode.settings import Settings

Seed = Annotated[int, Field(ge=0, lt=2**32)]
Share = Annotated[float, Field(gt=0, lt=1)]
Folder = str | PathLike[str] | None


def _device(name: str) -> str:
    if name != "auto":
        try:
            SolveOptions(device=name)
        except SettingError as error:
            raise ValueError(str(error).removeprefix("device: ")) from None
    return name


PATH_KEYS = ("path", "nodes", "graphs")
TARGET_KEYS = ("task", "computed", "edge_target")
_GENERATOR_KEYS = {"num_graphs", "num_nodes", "seed"}


class DataConfig(ReadOptions):
    """What to learn from: a data set by `name`, or a file by `path` with the keywords of `read_graphs`."""

    name: str = Field(default="sbm_blocks", description="A TU or Planetoid data set, sbm_blocks or er_probability.")
    path: Path | None = Field(default=None, description="A file or a folder of your own.")
    task: Task | None = Field(default=None, description="None reads it off the target's values.")
    computed: str | None = Field(default=None, description="A target to compute from the graphs, such as curvature.")
    edge_target: str | None = Field(default=None, description="The edge attribute, or column, that is the target.")
    probability: Share | None = Field(default=None, description="One p for all Erdős–Rényi graphs.")
    num_graphs: Count = Field(default=1000, le=10**6, description="How many graphs a generated task has.")
    num_nodes: Count = Field(default=100, le=20_000, description="How many nodes each generated graph has.")
    seed: Seed = Field(default=0, description="Seeds the generated graphs.")

    @property
    def derived(self) -> bool:
        """Whether the data's own target gives way to another."""
        return bool(self.computed or self.edge_target)

    def relevant(self) -> set[str]:
        """The keys that apply to this kind of data."""
        if self.path:
            return {"path", *TARGET_KEYS, *ReadOptions.model_fields}
        generator = _GENERATOR_KEYS | ({"probability"} if self.name == "er_probability" else set())
        whole_x = {"columns"} if self.columns == ("x",) else set()  # keeps a copy of the target in `graphs=`
        return {"name", *whole_x, *TARGET_KEYS, *(generator if self.name in GENERATED else ())}

    @model_validator(mode="after")
    def _keys_apply(self) -> Self:
        for key in sorted(self.model_fields_set - self.relevant() - {"path"}):
            use = "data.path" if key in ReadOptions.model_fields else " and ".join(GENERATED)
            use = "er_probability" if key == "probability" else use
            cause = "give a name or a path, not both" if key == "name" else f"{key} goes only with {use}"
            raise ValueError(f"{cause}. Remove data.{key}.")
        if self.computed and self.computed not in TARGETS:
            raise ValueError(f"there is no computed target {self.computed!r}. {suggest(self.computed, TARGETS)}")
        if sum(map(bool, (self.target, self.computed, self.edge_target))) > 1:
            raise ValueError("give only one of target, computed and edge_target.")
        if self.probability and not self.computed:
            raise ValueError("with one probability for all graphs, p is no target. Set data.computed.")
        return self

    def reading(self) -> ReadOptions:
        return ReadOptions(**self.keywords(ReadOptions))


class TrainingConfig(Settings):
    """How models are fitted and scored."""

    folds: Count = Field(default=10, description="Folds of the cross-validation; 1 is a single split.")
    split: Literal["auto", "stratified", "scaffold", "graphs", "given"] = Field(
        default="auto", description="auto is given if data.split is set or `folds` folds are published."
    )
    validation: Share = Field(default=0.1, description="The share of a fold's training part that stops training.")
    seed: Seed = Field(default=0, description="Seeds the folds, the weights, the batches and a study's samples.")
    device: Annotated[str, AfterValidator(_device)] = Field(default="auto", description="auto is CUDA, else the CPU.")
    metric: Annotated[str, AfterValidator(metric_name)] | None = Field(
        default=None, description="accuracy, roc_auc, mse, rmse, mae or r2; None is accuracy or mse."
    )
    epochs: Count = Field(default=200, description="The most passes over the training rows.")
    patience: Count = Field(default=20, description="Stop after this many epochs with no better validation result.")
    batch_size: Count = Field(default=64, description="Items in a step.")
    learning_rate: Positive = Field(default=2e-3, description="AdamW's learning rate.")
    dynamics_learning_rate: Positive = Field(default=2e-2, description="The same for learned rates and times.")
    weight_decay: float = Field(default=1e-2, ge=0, allow_inf_nan=False, description="AdamW's weight decay.")
    trials: Count = Field(default=30, description="Trials in a study, or inside each fold of a run with a search.")
    inner_folds: Count | None = Field(
        default=None, description="Folds that score a trial. None is 3 if stratified; else 1, the validation rows."
    )
    holdout: Share = Field(default=0.2, description="The test share of a single stratified split, as a study makes.")

    def torch_device(self) -> torch.device:
        # Apple's GPU is not taken unasked, because it has no float64.
        return torch.device(self.device if self.device != "auto" else "cuda" if torch.cuda.is_available() else "cpu")


def plain(settings: Mapping[str, Any]) -> dict[str, Any]:
    """The same settings in types that YAML and JSON hold."""
    return json.loads(
        json.dumps(settings, default=lambda each: dict(each) if isinstance(each, Settings) else str(each))
    )


def _section(value: Any) -> Any:
    """A heading with nothing under it is all defaults, and a bare word is a name."""
    return {} if value is None else {"name": value} if isinstance(value, str) else value


class Config(Settings):
    """Everything that decides a run's result."""

    data: Annotated[DataConfig, BeforeValidator(_section)] = DataConfig()
    features: Annotated[FeatureConfig, BeforeValidator(_section)] = Field(default_factory=FeatureConfig)
    model: Annotated[ModelSettings, BeforeValidator(_section)] = ModelSettings()
    training: Annotated[TrainingConfig, BeforeValidator(_section)] = TrainingConfig()
    search: dict[str, Any] | None = Field(default=None, description="Dotted keys with choices or ranges to try.")
    objectives: Any = Field(default=None, description="What a study optimises: score, nfe, seconds, error.")

    def plain(self) -> dict[str, Any]:
        """Every setting, in types that YAML and JSON hold."""
        unused: dict[str, Any] = {key: True for key in ("search", "objectives") if getattr(self, key) is None}
        unused["data"] = DataConfig.model_fields.keys() - self.data.relevant()
        return plain(self.model_dump(exclude=unused) | {"model": self.model.plain()})

    def with_training(self, **settings: Any) -> Self:
        return self.model_copy(update={"training": self.training.model_copy(update=settings)})


ConfigSource = Folder | Mapping[str, Any] | Config


def read_settings(source: ConfigSource, overrides: Iterable[str] = (), data_root: Folder = None) -> dict[str, Any]:
    """The unvalidated contents of a YAML file or a mapping, with `KEY=VALUE` overrides applied."""
    settings: Any = source.plain() if isinstance(source, Config) else source
    homes = [Path(), *([Path(data_root)] if data_root else [])]
    if isinstance(source, str | PathLike):
        homes.append(Path(source).parent)
        try:
            with Path(source).open("rb") as file:
                settings = parse_yaml(file, source)
        except OSError as error:
            raise SettingError(f"The config {source} cannot be read: {error.strerror}. Give a YAML file.") from None
    settings = {} if settings is None else settings
    if not isinstance(settings, Mapping) or not all(isinstance(key, str) for key in settings):
        raise SettingError(f"A config has sections such as `data: {{name: MUTAG}}`, but this one is {settings!r:.80}.")
    settings = apply_overrides(settings, overrides)
    if isinstance(data := settings.get("data"), dict) and data.get("path"):
        data |= {key: _located(key, data[key], homes) for key in PATH_KEYS if isinstance(data.get(key), str | PathLike)}
    return settings


def _located(key: str, path: str | PathLike[str], homes: list[Path]) -> str:
    """A relative path may be from the working folder, the data root or the config's folder."""
    places = list(dict.fromkeys(str((home / Path(path).expanduser()).absolute()) for home in homes))
    found = list({Path(place).resolve(): place for place in places if Path(place).exists()}.values())
    if len(found) > 1:
        raise SettingError(f"data.{key} is {path}, which could be {' or '.join(found)}. Give the full path.")
    if not found:
        raise SettingError(f"data.{key} is {path}, but there is no {' or '.join(places)}. Check it, or --data-root.")
    return found[0]
