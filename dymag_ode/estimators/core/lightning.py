"""The Lightning module that runs train with, for anyone's network."""

from typing import Any, get_args

import torch
from pytorch_lightning import LightningModule
from torch import Tensor, nn
from torch.nn import functional

from dymag_ode.datasets.target import Task
from dymag_ode.errors import InputError, SettingError, suggest
from dymag_ode.estimators.core.training import TrainingConfig
from dymag_ode.nn.dynamics_layer import DynamicsLayer

_DEFAULTS = TrainingConfig()


class DymagModule(LightningModule):
    """Trains `network`, which maps a batch to logits or values `[items, outputs]`, with AdamW.

    A batch is a PyG `Batch` with its targets in `y`, or a pair `(inputs, targets)`. A NaN target is left out of the
    loss. The rates and times that a layer learns take `dynamics_learning_rate`, and no weight decay.

    Args:
        network: Any module.
        task: `"classification"`, `"multilabel"` or `"regression"`, which picks the loss.
        learning_rate: AdamW's, for the network's weights.
        dynamics_learning_rate: The same for learned rates and times.
        weight_decay: AdamW's.

    Raises:
        SettingError: The task is unknown.
        InputError: In a step, the outputs and the targets differ in shape.

    Examples:
        >>> module = dm.DymagModule(torch.nn.Linear(4, 3), "classification")
        >>> module.loss(module(torch.ones(2, 4)), torch.tensor([0, 2])).shape
        torch.Size([])
    """

    def __init__(
        self,
        network: nn.Module,
        task: Task = "classification",
        learning_rate: float = _DEFAULTS.learning_rate,
        dynamics_learning_rate: float = _DEFAULTS.dynamics_learning_rate,
        weight_decay: float = _DEFAULTS.weight_decay,
    ) -> None:
        super().__init__()
        if task not in get_args(Task):
            raise SettingError(f"task cannot be {task!r}. {suggest(task, get_args(Task))}")
        self.network, self.task = network, task
        self.learning_rate, self.dynamics_learning_rate = learning_rate, dynamics_learning_rate
        self.weight_decay = weight_decay

    def forward(self, inputs: Any) -> Tensor:
        return self.network(inputs)

    def loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        """Cross-entropy, binary cross-entropy or squared error, averaged over the known targets."""
        if targets.numel() != (len(outputs) if self.task == "classification" else outputs.numel()):
            raise InputError(
                f"Outputs of shape {list(outputs.shape)} do not fit {self.task} targets of shape "
                f"{list(targets.shape)}. Check the task, the encoder's level and the last layer's width."
            )
        if self.task == "classification":
            classes = targets.flatten().nan_to_num(-1).long()
            loss = functional.cross_entropy(outputs, classes, ignore_index=-1, reduction="sum")
            return loss / (classes >= 0).sum().clamp(min=1)
        targets = targets.reshape(outputs.shape).to(torch.promote_types(outputs.dtype, torch.float32))
        known = ~targets.isnan()
        each = functional.mse_loss if self.task == "regression" else functional.binary_cross_entropy_with_logits
        losses = each(outputs.to(targets), targets.nan_to_num(), reduction="none")
        return (losses * known).sum() / known.sum().clamp(min=1)

    def _step(self, batch: Any, name: str | None) -> Tensor:
        inputs, targets = batch if isinstance(batch, tuple | list) else (batch, batch.y)
        outputs = self(inputs)
        loss = self.loss(outputs, targets)
        if name:
            self.log(name, loss, batch_size=len(outputs), sync_dist=not self.training)
        return loss

    def training_step(self, batch: Any, batch_idx: int) -> Tensor:
        # A barebones trainer keeps no logs, and logging would double a small model's step.
        return self._step(batch, None if self.trainer.barebones else "train_loss")

    def validation_step(self, batch: Any, batch_idx: int) -> Tensor:
        return self._step(batch, "val_loss")

    def test_step(self, batch: Any, batch_idx: int) -> Tensor:
        return self._step(batch, "test_loss")

    def predict_step(self, batch: Any, batch_idx: int) -> Tensor:
        return self(batch[0] if isinstance(batch, tuple | list) else batch)

    def configure_optimizers(self) -> torch.optim.Optimizer:
        logs = {
            log: None for layer in self.modules() if isinstance(layer, DynamicsLayer) for log in layer.logs.values()
        }
        groups: list[dict[str, Any]] = [
            {"params": [each for each in self.parameters() if each.requires_grad and each not in logs]},
            {"params": list(logs), "lr": self.dynamics_learning_rate, "weight_decay": 0},
        ]
        # The fused step is a third of the cost, but Lightning cannot clip gradients with it under mixed precision.
        fused = self.trainer.barebones or None
        return torch.optim.AdamW(groups, self.learning_rate, weight_decay=self.weight_decay, fused=fused)
