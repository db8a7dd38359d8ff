"""The one interface of a model: fit, estimate, save and load."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from dymag_ode.datasets.dataset import Split
from dymag_ode.datasets.target import Target
from dymag_ode.errors import SettingError
from dymag_ode.estimators.core.cost import Cost
from dymag_ode.estimators.core.graph_store import GraphStore
from dymag_ode.estimators.core.input_table import InputTable, RowNumbers
from dymag_ode.estimators.core.settings import Input, ModelSettings
from dymag_ode.estimators.core.training import TrainingConfig
from dymag_ode.features.config import FeatureConfig
from dymag_ode.features.options import Level
from dymag_ode.integrate.modes import plain_modes
from dymag_ode.nn.scaling import Resizing
from dymag_ode.seeds import Seeded

_SURE = 1e-12  # the least probability whose log-odds are taken


@dataclass(frozen=True)
class TrainingData:
    """What a model is fitted to. A row is a graph, a node or an edge.

    Attributes:
        graphs: All the graphs, with what has been computed from them.
        values: The targets, `[rows, targets]`, in their own units, and a class as its index. They are NaN where they
            are unknown, and on every row that the model may not learn from.
        split: The rows in `train` and in `validation`; `seen` is both.
        groups: A number for each row. The rows of copies of one molecule, or of one graph among many, share it.
        training: The config's `training` section.
        random: The model's own random numbers: draw inside `with random:`, or from `random.generator()`.
        watch: Takes an epoch and the estimates of the validation rows. It may raise, to end a hopeless training.
    """

    graphs: GraphStore
    values: np.ndarray
    split: Split
    groups: np.ndarray
    training: TrainingConfig
    random: Seeded
    watch: Callable[[int, np.ndarray], None]


class Estimator(Resizing, ABC):
    """A kind of model. Write `fit` and `estimate`, and register the class with `register_model`.

    Parameters and buffers are saved and loaded for you, including buffers that `fit` registers.

    Args:
        features: The config's `features` section.
        settings: The config's `model` section, as an instance of this class's `Settings`.
        target: The task, and the names of the targets and classes.
        level: Whether a row is a `"graph"`, a `"node"` or an `"edge"`.

    Attributes:
        inputs: The table of what `settings.inputs` names. `inputs.fit(graphs, rows)` learns its scaling, and
            `inputs.table(graphs, rows)` is `[rows, columns]`.

    Raises:
        SettingError: The model cannot be built from these settings.

    Examples:
        >>> @dm.register_model("median")
        ... class Median(dm.Estimator):
        ...     def fit(self, data):
        ...         self.register_buffer("median", torch.tensor(np.nanmedian(data.values, 0)))
        ...     def estimate(self, graphs, rows):
        ...         return np.tile(self.median, (len(rows), 1))
        >>> data = {"name": "er_probability", "num_graphs": 20, "num_nodes": 8}
        >>> dm.run({"data": data, "model": "median", "training": {"folds": 2}}).metrics["model"]
        'median'
    """

    Settings: ClassVar[type[ModelSettings]] = ModelSettings
    default_inputs: ClassVar[tuple[Input, ...]] = ()
    needs_inputs: ClassVar[bool] = True
    """A config may not empty `inputs`, if there are default ones."""
    trains_by_steps: ClassVar[bool] = False
    """It reads `training.epochs` and its kin, and keeps the validation rows to stop by."""
    reads_weights: ClassVar[bool] = False
    """It reads the edges' weights even without the input `dynamics`."""

    default_signal: ClassVar[str | None] = "x"
    """What scales the Diracs where a file names its node columns and the config says nothing."""
    is_refitted: ClassVar[bool] = False
    """After a cross-validation, one model of all rows is saved in place of the folds' own."""

    needs: tuple[str, ...] = ()  # of new graphs, beyond what the settings say: "x", "weights" or "no weights"

    def __init__(self, features: FeatureConfig, settings: Any, target: Target, level: Level) -> None:
        super().__init__()
        self.features, self.settings, self.target, self.level = features, settings, target, level
        self.inputs = self.make_inputs()

    @classmethod
    def build(cls, features: FeatureConfig, settings: Any, target: Target, level: Level) -> Estimator:
        """An unfitted model."""
        if features.learn:
            raise SettingError("features.learn needs the model mlp, with the dynamics as its only input.")
        return cls(features, settings, target, level)

    def make_inputs(self) -> InputTable:
        return InputTable(self.features, self.settings.inputs, self.level)

    @abstractmethod
    def fit(self, data: TrainingData) -> None:
        """Learn from `data.values` on the rows of `data.split`."""

    @abstractmethod
    def estimate(self, graphs: GraphStore, rows: np.ndarray) -> np.ndarray:
        """`[rows, target.width]`: the probability of each class or label, or the values in the target's units."""

    def save(self) -> dict[str, Tensor]:
        """All that `fit` learned."""
        return self.state_dict()

    def load(self, tensors: dict[str, Tensor]) -> None:
        """Take back what `save` gave, in a model that was built from the same settings."""
        for name, tensor in tensors.items():
            if "." not in name and not hasattr(self, name):
                self.register_buffer(name, tensor)
        self.load_state_dict(tensors)

    def held_out(self, data: TrainingData) -> tuple[np.ndarray, np.ndarray]:
        """Right after `fit`: some of the rows that it was given, and estimates for them that did not use their targets.

        Blends, calibration and intervals rest on these. By default they are the validation rows, unless the model
        learned from those too.
        """
        rows = data.split.validation[: None if self.trains_by_steps else 0]
        return rows, estimates_of(self, data.graphs, rows) if len(rows) else np.empty((0, self.target.width))

    def embed(self, graphs: GraphStore, rows: np.ndarray) -> np.ndarray:
        """`[rows, columns]`: rows that the model finds alike lie near each other."""
        return torch.cat([*self.inputs.blocks(graphs, rows)]).numpy()

    def log_odds_or_values(self, graphs: GraphStore, rows: np.ndarray) -> np.ndarray:
        """What `explain` compares. Probabilities would round to one, and hide every effect."""
        estimates = self.estimate(graphs, rows)
        return estimates if self.target.task == "regression" else torch.as_tensor(estimates).logit(_SURE).numpy()

    def snapshot_times(self) -> tuple[float, ...]:
        """The times of the dynamics that the model reads, each of which `muting` can hide."""
        return ()

    def muting(self, time: float) -> AbstractContextManager[Any]:
        """During the block, the snapshot at this time, if there is one, says nothing about the graph."""
        return nullcontext()

    def cost(self, graphs: GraphStore, fitting: Cost) -> Cost:
        """What the solves behind this model took, given what was measured during `fit`."""
        return self.inputs.cost(graphs) if "dynamics" in self.inputs.scale else fitting

    def learned(self) -> dict[str, Any]:
        """The rates and times that training chose, for the run's report."""
        return {}

    def blend(self) -> dict[str, float]:
        """The weight of each model that this one blends, for the run's report."""
        return {}

    def note_needs(self, graphs: GraphStore) -> None:
        """After training: whether a plug-in asked for x, and whether every graph had weights, or none had."""
        graph, solves = graphs.graph(self.features), "dynamics" in self.settings.inputs
        needs = {
            "x": solves and self.features.plug_ins() and "x" in graph.node.loaded,
            "weights": (solves or self.reads_weights) and graph.is_weighted_throughout,
            "no weights": graph.weights is None,
        }
        self.needs = tuple(name for name, is_needed in needs.items() if is_needed)


def estimates_of(model: Estimator, graphs: GraphStore, rows: RowNumbers = None) -> np.ndarray:
    """A fitted model's `estimate`, for some rows or all, whatever modes the caller has switched on in torch."""
    rows = np.arange(graphs.count(model.features, model.level)) if rows is None else rows
    with plain_modes(), torch.no_grad():
        estimates = np.asarray(model.eval().estimate(graphs, rows), float)
    if estimates.shape != (len(rows), model.target.width):
        raise SettingError(
            f"The model {model.settings.name} gave estimates of shape {list(estimates.shape)}, but they must be "
            f"[{len(rows)}, {model.target.width}]: a row for each row, and a column for each class or target."
        )
    return estimates


def embedding_of(model: Estimator, graphs: GraphStore, rows: np.ndarray) -> np.ndarray:
    """A fitted model's `embed`, likewise."""
    with plain_modes(), torch.no_grad():
        return np.asarray(model.eval().embed(graphs, rows), np.float32)


def tensors_under(prefix: str, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    """Those whose names start with `prefix` and a dot, under the rest of their names."""
    return {name.removeprefix(f"{prefix}."): each for name, each in tensors.items() if name.startswith(f"{prefix}.")}
