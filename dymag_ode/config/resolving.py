"""Filling in what a config leaves open: first what decides how the data is read, and then what the data decides."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from dymag_ode.config.sections import Config
from dymag_ode.datasets.config import TARGET_KEYS, DataConfig
from dymag_ode.datasets.dataset import Dataset
from dymag_ode.datasets.derived import takes_the_weights
from dymag_ode.errors import SettingError
from dymag_ode.estimators.core.registry import MODELS
from dymag_ode.io.columns import are_place_names
from dymag_ode.metrics.core.registry import metric_for


def with_model_name(settings: dict[str, Any]) -> dict[str, Any]:
    """Unvalidated settings, with the model that they mean if they name none.

    That is `auto`, unless they set or search any key of `features` or `model`, or have no `data`.
    """
    search = settings.get("search")
    searched = {str(key).partition(".")[0] for key in search} if isinstance(search, Mapping) else set()
    means_mlp = any(settings.get(section) or section in searched for section in ("features", "model"))
    return settings if means_mlp or not settings.get("data") else settings | {"model": {"name": "auto"}}


def before_reading(config: Config, has_graphs: bool) -> Config:
    """`has_graphs` says that the caller's graphs stand in for the config's data."""
    data, features = config.data, config.features
    if has_graphs:
        columns = () if data.path else ("columns",)  # a file's columns go with the file
        kept = data.model_dump(include={"name", *columns, *TARGET_KEYS} & data.model_fields_set)
        data = DataConfig(**{"name": "graphs"} | kept)
    if features.weight == "auto" and takes_the_weights(data.computed, data.edge_target):
        features = features.model_copy(update={"weight": None})
    if not data.derived and {features.signal, features.velocity} & {"y", *data.target}:
        raise SettingError("The target is also an input, as features.signal or features.velocity. Name another.")
    return config.model_copy(update={"data": data, "features": features})


def after_reading(config: Config, dataset: Dataset, has_graphs: bool) -> Config:
    """With the task, the split, the folds, the metric and the signal."""
    data, how, features = config.data, config.training, config.features
    split, folds = how.split, how.folds
    if split == "auto":
        many = dataset.owners is not None and len(np.unique(dataset.originals(dataset.labelled))) >= max(folds, 10)
        split = "given" if data.split or len(dataset.given) == folds else "graphs" if many else "stratified"
    if split == "given" and has_graphs:
        raise SettingError("`graphs=` brings no given split. Name the file as data.path, and its column as data.split.")
    if split == "given" and not dataset.given:
        raise SettingError(
            f"training.split is given, but {dataset.name} has none. Set data.split to a file's column, or put "
            f"published folds in splits/{dataset.name}.json under --data-root, or set training.split: stratified."
        )
    if split == "given":
        folds = min(folds, len(dataset.given)) if "folds" in how.model_fields_set else len(dataset.given)
    has_names = dataset.signals and not are_place_names(dataset.signals)
    if has_names and "signal" not in features.model_fields_set:
        features = features.model_copy(update={"signal": MODELS[config.model.name].default_signal})
    data = data.model_copy(update={"task": dataset.target.task})
    config = config.model_copy(update={"data": data, "features": features})
    metric = metric_for(dataset.target, how.metric)
    return config.with_training(split=split, folds=folds, metric=metric)
