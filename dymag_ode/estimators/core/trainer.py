"""Training one network with Lightning, at the least overhead: a run trains ten, and a study hundreds."""

import math
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from pytorch_lightning import Callback, LightningModule, Trainer
from pytorch_lightning.callbacks import LambdaCallback
from pytorch_lightning.plugins.environments import LightningEnvironment
from pytorch_lightning.utilities.exceptions import SIGTERMException
from torch import Tensor, nn

from dymag_ode.datasets.target import Task
from dymag_ode.errors import SolverError
from dymag_ode.estimators.core.estimator import TrainingData
from dymag_ode.estimators.core.lightning import DymagModule
from dymag_ode.estimators.core.scaled import ScaledEstimator
from dymag_ode.process import quiet
from dymag_ode.seeds import GLOBAL_GENERATOR, Seeded

Watch = Callable[[int, Tensor], None]
"""Called every `WATCH_EVERY` epochs with their count and the best validation outputs so far. It may raise."""
WATCH_EVERY = 10
VISITS = 8
_CHECKS_IN_A_CYCLE = 25


@dataclass(frozen=True)
class Cycle:
    """A training of fixed length, in which the learning rate rises to `peak` and then falls to nothing."""

    epochs: int
    batches: int  # in an epoch
    peak: float

    def share(self, step: int) -> float:
        """Of the peak, at this step."""
        steps = self.epochs * self.batches
        return min((step + 1) / math.ceil(0.1 * steps), (steps - step) / (0.7 * steps), 1)


class _CycleModule(DymagModule):
    cycle: Cycle

    def configure_optimizers(self) -> Any:
        optimizer = super().configure_optimizers()
        for group in optimizer.param_groups:  # a short training cannot wait for the first large gradients to fade
            group["betas"] = 0.9, 0.95
        scheduler = torch.optim.lr_scheduler.LambdaLR(optimizer, self.cycle.share)
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": scheduler, "interval": "step"}}


class _Batches:
    """Shuffled `(rows, targets)`, without a `DataLoader`'s cost for each item.

    Where a row costs a pass over its whole graph, `owners` names each row's graph. Rows of one graph then stay
    together, and no graph is visited more than a few times.
    """

    def __init__(self, data: TrainingData, targets: Tensor, owners: np.ndarray | None, cycle: Cycle | None) -> None:
        self.rows, self.targets = torch.from_numpy(data.split.train), targets
        self.count = math.ceil(len(self.rows) / data.training.batch_size)
        self.permutation = partial(torch.randperm, generator=data.random.generator())
        self.owners = None if owners is None else torch.from_numpy(owners)
        if cycle is not None:
            self.count = cycle.batches
        elif self.owners is not None:
            self.count = min(self.count, max(len(self.owners[self.rows].unique()), VISITS))

    def __len__(self) -> int:
        return self.count

    def __iter__(self) -> Iterator[tuple[Tensor, Tensor]]:
        shuffled = self.rows[self.permutation(len(self.rows))]
        if self.owners is not None:
            turns = self.permutation(int(self.owners.max()) + 1)
            shuffled = shuffled[turns[self.owners[shuffled]].argsort(stable=True)]
        for rows in shuffled.tensor_split(self.count):
            yield rows, self.targets[rows]


def _squared_error(outputs: Tensor, targets: Tensor, task: Task) -> float:
    """Of values, or of probabilities. Cross-entropy would stop at the first few confident mistakes, far too early."""
    if task == "classification":
        outputs, targets = outputs.softmax(1), (targets == torch.arange(outputs.shape[1]).to(targets)).to(outputs)
    errors = (outputs.sigmoid() if task == "multilabel" else outputs) - targets
    return errors[~targets.isnan()].square().mean().item()


class _KeepBest(Callback):
    """Early stopping that keeps the best weights in memory. One forward pass replaces Lightning's validation loop."""

    def __init__(
        self, model: nn.Module, rows: Tensor, targets: Tensor, patience: int, watch: Watch, every: int
    ) -> None:
        self.model, self.rows, self.targets, self.patience, self.every = model, rows, targets, patience, every
        self.watch, self.outputs, self.loss, self.epoch = watch, targets, math.inf, 0
        self.weights: dict[str, Tensor] = {}

    def on_train_epoch_end(self, trainer: Trainer, module: LightningModule) -> None:
        assert isinstance(module, DymagModule)
        if (trainer.fit_loop.max_epochs - 1 - trainer.current_epoch) % self.every == 0:  # type: ignore[operator]
            self._validate(module, trainer.current_epoch)
        if self.weights and (trainer.current_epoch + 1) % WATCH_EVERY == 0:
            self.watch(trainer.current_epoch + 1, self.outputs)
        trainer.should_stop = trainer.current_epoch - self.epoch >= self.patience

    @torch.no_grad()
    def _validate(self, module: DymagModule, epoch: int) -> None:
        outputs = module.eval()(self.rows.to(module.device))
        loss = _squared_error(outputs, self.targets.to(module.device), module.train().task)
        if loss < self.loss:
            self.outputs, self.loss, self.epoch = outputs.cpu(), loss, epoch
            self.weights = {name: value.clone() for name, value in self.model.state_dict().items()}


class _SeededNetwork(nn.Module):
    """Only the forward pass draws, so the rest of a step is spared the cost of `Seeded`."""

    def __init__(self, network: nn.Module, random: Seeded) -> None:
        super().__init__()
        self.network, self.random = network, random

    def forward(self, rows: Tensor) -> Tensor:
        with self.random:
            return self.network(rows)


def with_seeded_dropout(head: nn.Module, random: Seeded) -> nn.Module:
    """An MLP's own layers, of which only those that draw pay for `Seeded`."""
    layers = head.children()
    return nn.Sequential(*(_SeededNetwork(each, random) if isinstance(each, nn.Dropout) else each for each in layers))


def train_network(
    model: ScaledEstimator,
    network: nn.Module,
    data: TrainingData,
    targets: Tensor,
    owners: np.ndarray | None = None,
    cycle: Cycle | None = None,
) -> None:
    """Train `network`, from row numbers to outputs, and leave `model`, which owns its weights, at its best epoch."""
    how, task = data.training, model.target.task
    train, validation = torch.from_numpy(data.split.train), torch.from_numpy(data.split.validation)
    if not any(isinstance(part, _SeededNetwork) for part in network.modules()):  # any part may draw
        network = _SeededNetwork(network, data.random)
    if cycle is None:
        module = DymagModule(network, task, how.learning_rate, how.dynamics_learning_rate, how.weight_decay)
        epochs, patience, every = how.epochs, how.patience, 1
    else:
        module = _CycleModule(network, task, cycle.peak, how.dynamics_learning_rate, how.weight_decay)
        module.cycle = cycle
        epochs, patience, every = cycle.epochs, cycle.epochs, math.ceil(cycle.epochs / _CHECKS_IN_A_CYCLE)
    with torch.no_grad(), data.random:
        module.eval()(train[:1])  # gives the lazy layers their shapes

    def watch(epoch: int, outputs: Tensor) -> None:
        data.watch(epoch, model.as_estimates(outputs))

    best, device = _KeepBest(model, validation, targets[validation], patience, watch, every), how.torch_device()
    with quiet("pytorch_lightning"), quiet("lightning_fabric"), ExitStack() as starting:
        starting.enter_context(GLOBAL_GENERATOR)  # Lightning saves and restores it before the first epoch
        trainer = Trainer(
            accelerator=device.type,
            devices=[device.index] if device.type == "cuda" and device.index is not None else 1,
            max_epochs=epochs,
            callbacks=[best, LambdaCallback(on_train_start=lambda *_: starting.close())],
            gradient_clip_val=None if cycle is None else 1.0,
            barebones=True,
            plugins=[LightningEnvironment()],  # inside a SLURM or MPI job, this is still one process's own model
        )
        interrupt = signal.getsignal(signal.SIGINT)
        try:
            trainer.fit(module.train(), _Batches(data, targets, owners, cycle))
        except SIGTERMException:  # Lightning would exit with the status of success
            raise SystemExit(128 + signal.SIGTERM) from None
        except SystemExit as error:
            # It turns Ctrl-C into an exit, which ends a notebook's kernel, and ignores the next.
            if threading.current_thread() is threading.main_thread():  # no other may set a handler
                signal.signal(signal.SIGINT, interrupt)
            raise error.__context__ if isinstance(error.__context__, KeyboardInterrupt) else error from None
    if not best.weights:
        raise SolverError("Training diverged: the validation loss was never finite. Lower training.learning_rate.")
    model.load_state_dict(best.weights)
