"""A config's `training` section: how models are fitted and scored."""

from typing import Annotated, Literal

import torch
from pydantic import AfterValidator, Field

from dymag_ode.datasets.config import Seed, Share
from dymag_ode.errors import SettingError
from dymag_ode.features.options import Count
from dymag_ode.integrate.options import SolveOptions
from dymag_ode.integrate.solver import Positive
from dymag_ode.metrics.core.registry import metric_name
from dymag_ode.settings import Settings


def _device(name: str) -> str:
    if name != "auto":
        try:
            SolveOptions(device=name)
        except SettingError as error:
            raise ValueError(str(error).removeprefix("device: ")) from None
    return name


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
        default=None, description="A metric's name, such as roc_auc or rmse; None is accuracy or mse."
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
