"""A run's model on disk: settings in JSON and weights in safetensors, so that loading runs none of the file."""

import json
import warnings
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from hashlib import sha256
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch

from dymag_ode import __version__
from dymag_ode.datasets.target import Target
from dymag_ode.errors import DymagError, InputError, SettingError
from dymag_ode.estimators.core.estimator import Estimator, embedding_of, estimates_of, tensors_under
from dymag_ode.estimators.core.graph_store import GraphStore
from dymag_ode.estimators.core.registry import make_model, model_settings
from dymag_ode.estimators.core.uncertainty import Uncertainty
from dymag_ode.features.config import FeatureConfig
from dymag_ode.features.options import Level
from dymag_ode.features.sources import row_owners
from dymag_ode.files import SETTINGS, WEIGHTS, atomic_path
from dymag_ode.graph.convert import as_graph
from dymag_ode.graph.graph import Graph
from dymag_ode.graph.inputs import is_many, read_arcs
from dymag_ode.graph.options import GraphOptions
from dymag_ode.integrate.check import collecting_failures
from dymag_ode.io.columns import all_with_columns, listed
from dymag_ode.io.options import ReadOptions
from dymag_ode.progress import Progress, silent
from dymag_ode.seeds import Seeded

FORMAT = 2
FORMAT1_FEATURES = {"self_loops": False, "directed": False}  # what format 1 meant where it does not say


@dataclass(frozen=True)
class Predictor:
    """The models of a run's folds, whose estimates are averaged. A row is a graph, node or edge, as `level` says.

    Get one from `load`, or as a run's `model`.

    Attributes:
        level: `"graph"`, `"node"` or `"edge"`.
        target: The task, and the names of the targets and classes.
        models: One for each fold, or a single one that was fitted to all rows.
        reading: How the run read its file, less its tables.
        signals: The names of the columns of x that it found.

    Examples:
        >>> data = {"name": "er_probability", "num_graphs": 20, "num_nodes": 8}
        >>> model = dm.run({"data": data, "model": "density", "training": {"folds": 2}}).model
        >>> model
        Predictor(density of 2 folds, for regression of ... on graphs)
        >>> model.predict([nx.path_graph(8), nx.complete_graph(8)]).shape
        (2,)
    """

    level: Level
    target: Target
    models: Sequence[Estimator]
    reading: ReadOptions = field(default_factory=ReadOptions)
    signals: tuple[str, ...] = ()
    uncertainty: Uncertainty | None = None  # a run of format 1 has none

    def __repr__(self) -> str:
        kinds = " or ".join(dict.fromkeys(each.settings.name for each in self.models))
        folds = f" of {len(self.models)} folds" * (len(self.models) > 1)
        return (
            f"Predictor({kinds}{folds}, for {self.target.task} of {', '.join(self.target.names):.80} on {self.level}s)"
        )

    @property
    def features(self) -> FeatureConfig:
        """The first model's settings. Those that say how a file is read are the same for all."""
        return self.models[0].features

    @property
    def attributes(self) -> set[str]:
        """The node attributes that the models' settings name."""
        names = {"x" for each in self.models if self.signals and "attributes" in each.settings.inputs}
        solving = [each.features for each in self.models if "dynamics" in each.settings.inputs]
        return names | {name for each in solving for name in (each.signal, each.velocity) if name}

    @property
    def reads_x(self) -> bool:
        return bool(self.signals) and ("x" in self.attributes or any("x" in each.needs for each in self.models))

    @property
    def edges(self) -> GraphOptions:
        """How the edges of new graphs are read. A model that never saw a weight ignores them."""
        reading = self.features.reading()
        return reading.model_copy(update={"weight": None}) if "no weights" in self.models[0].needs else reading

    def require_weights(self, graphs: Any, remedy: str) -> None:
        parts = read_arcs(graphs, self.edges) if any("weights" in each.needs for each in self.models) else []
        if any(part.weight is None and part.edge_index.size for part in parts):
            raise InputError(f"The model was trained on weighted edges, but a graph has no weights. {remedy}")

    def graph(self, graphs: Any) -> Graph:
        """New graphs, validated, with the columns of x that training had. A `Graph` is taken as it is."""
        if isinstance(graphs, Graph):
            return graphs
        if self.reads_x:
            graphs = all_with_columns(graphs, self.signals)
        self.require_weights(graphs, "Read it with weight=COLUMN, or give it an edge_weight, of ones if all are equal.")
        return as_graph(graphs, self.edges)

    def averaged(self, graphs: GraphStore, rows: np.ndarray | None = None) -> np.ndarray:
        return np.mean([estimates_of(model, graphs, rows) for model in self.models], axis=0)

    def columns(self, graph: Graph) -> np.ndarray:
        """For graphs that are already validated: the estimates and then, if the run has it, the novelty."""
        graphs = GraphStore(graph)
        return np.column_stack([self.averaged(graphs), *([self._novelty(graphs)] if self.uncertainty else [])])

    def named_columns(self, columns: np.ndarray) -> dict[str, np.ndarray]:
        """From what `columns` gave to the table that `predict` writes."""
        estimates = columns[:, : self.target.width]
        table = self.target.columns(estimates)
        if self.uncertainty and self.target.task == "regression":
            for name, ends in zip(self.target.names, self._around(estimates).transpose(1, 2, 0), strict=True):
                table[f"low {name}"], table[f"high {name}"] = ends
        return table | ({"novelty": columns[:, -1]} if self.uncertainty else {})

    def _for_rows(self, graphs: Any, compute: Callable[[GraphStore], np.ndarray], progress: Progress) -> np.ndarray:
        """What `compute` gives for new graphs, with NaN in the rows of those that failed."""
        graphs = list(graphs) if is_many(graphs) else graphs
        graph = self.graph(graphs)
        with ExitStack() as scope:
            unchecked = scope.enter_context(collecting_failures()) if graph.num_graphs > 1 else {}
            results = compute(GraphStore(graph, progress))
        if unchecked:
            results[np.isin(row_owners(graph, self.level), list(unchecked))] = np.nan
            count, first = len(unchecked), min(unchecked)
            text = f"{count:,} of the graphs have no prediction. The first is graph {first}. {unchecked[first]}"
            warnings.warn(text, stacklevel=3)
        if self.level == "graph":
            # A Batch holds a list of reasons, and a single graph one.
            failed = np.hstack([np.empty(0, str), *(getattr(each, "failure", "") for each in listed(graphs))]) != ""
            if len(failed) == len(results):
                results[failed] = np.nan
        return results

    def _embedding(self, graphs: GraphStore) -> np.ndarray:
        return embedding_of(self.models[0], graphs, np.arange(graphs.count(self.features, self.level)))

    def _known_uncertainty(self) -> Uncertainty:
        if self.uncertainty is None:
            raise InputError("This run was saved before runs had intervals and novelty. Run its config again.")
        return self.uncertainty

    def _novelty(self, graphs: GraphStore) -> np.ndarray:
        return self._known_uncertainty().novelty(self._embedding(graphs))

    def _around(self, estimates: np.ndarray) -> np.ndarray:
        return estimates[..., None] + self._known_uncertainty().half_widths.numpy()[:, None] * [-1, 1]

    def estimates(self, graphs: Any, progress: Progress = silent) -> np.ndarray:
        """`[rows, outputs]`: the probabilities of `target.classes` or of the labels, or the values.

        A graph that `read_graphs` marked as failed gets NaN. So does one of several that fails its cross-check, with a
        warning that says why.
        """
        return self._for_rows(graphs, self.averaged, progress)

    def intervals(self, graphs: Any) -> np.ndarray:
        """The low and the high end of a 90% interval for each value: `[rows, 2]`, or `[rows, targets, 2]` for many.

        Nine in ten rows that are like the run's own fall inside. Rows of high `novelty` may not.

        Raises:
            SettingError: The task is not a regression.
        """
        if self.target.task != "regression":
            raise SettingError(
                f"Intervals are for regression. For {self.target.task}, `estimates` gives probabilities."
            )
        ends = self._around(self.estimates(graphs))
        return ends[:, 0] if len(self.target.names) == 1 else ends

    def novelty(self, graphs: Any) -> np.ndarray:
        """`[rows]`: how unlike the training data each row is.

        It is the distance to the nearest training row, in `embed`. At 1 that is as far as training rows usually lie
        from each other.
        """
        return self._for_rows(graphs, self._novelty, silent)

    def embed(self, graphs: Any) -> np.ndarray:
        """`[rows, columns]`: coordinates in which rows that the model finds alike lie near each other."""
        return self._for_rows(graphs, self._embedding, silent)

    def predict(self, graphs: Any) -> np.ndarray:
        """Class names, labels of 0 and 1, or values in the target's units: `[rows]`, or `[rows, targets]` for many.

        Args:
            graphs: A graph in any input form, or many. Columns of x that have names are matched by them.

        Raises:
            InputError: The graphs lack a column or the weights that the model was trained on.
        """
        values = self.target.named(self.target.decide(self.estimates(graphs)))
        return values[:, 0] if len(self.target.names) == 1 else values

    def save(self, folder: Path) -> None:
        state = {
            f"{place}.{name}": each for place, model in enumerate(self.models) for name, each in model.save().items()
        }
        state |= (
            {f"uncertainty.{name}": each for name, each in self.uncertainty.tensors().items()}
            if self.uncertainty
            else {}
        )
        weights = safetensors.torch.save({name: value.contiguous().clone() for name, value in state.items()})
        settings: dict[str, Any] = {
            "format": FORMAT,
            "written_by": f"dymag-ode {__version__}",
            "level": self.level,
            "target": self.target.model_dump(),
            "reading": self.reading.model_dump(exclude={"nodes", "graphs"}),
            "signals": self.signals,
            "models": [
                {
                    "features": each.features.portable(exclude={"device"}),
                    "model": each.settings.model_dump(),
                    "needs": each.needs,
                }
                for each in self.models
            ],
        }
        settings["sha256"] = checksum(settings, weights)
        with atomic_path(folder / SETTINGS) as settings_draft, atomic_path(folder / WEIGHTS) as weights_draft:
            weights_draft.write_bytes(weights)
            settings_draft.write_text(json.dumps(settings, indent=1) + "\n", "utf-8")


def checksum(settings: Any, weights: bytes = b"") -> str:
    return sha256(json.dumps(settings, sort_keys=True).encode() + weights).hexdigest()


def load(run: str | PathLike[str]) -> Predictor:
    """The model that a run saved. Nothing in its files is unpickled or imported.

    Args:
        run: A `Run`, or its folder. A field or a model of your own must be registered first.

    Raises:
        InputError: The folder holds no run, a damaged one, or one of a later release.

    Examples:
        >>> data = {"name": "er_probability", "num_graphs": 20, "num_nodes": 8}
        >>> _ = dm.run({"data": data, "model": "density", "training": {"folds": 2}}, out="first")
        >>> dm.load("first").predict([nx.path_graph(8)]).shape
        (1,)
    """
    if not isinstance(run, str | PathLike):
        raise InputError(f"Give a run, or the folder that it wrote, and not a {type(run).__name__}.")
    folder = Path(run)
    if not (folder / SETTINGS).is_file():
        raise InputError(f"{folder} has no {SETTINGS}. Give the folder that `dymag-ode run` wrote.")
    try:
        settings = json.loads((folder / SETTINGS).read_bytes())
        if settings["format"] not in (1, FORMAT):
            raise InputError(
                f"{folder} is in format {settings['format']}, and this release reads up to {FORMAT}. Upgrade dymag-ode."
            )
        weights = (folder / WEIGHTS).read_bytes()
        if settings.pop("sha256") != checksum(settings, weights):
            raise InputError(f"{SETTINGS} or {WEIGHTS} in {folder} is damaged, or was edited. Copy the folder again.")
        level, target = settings["level"], Target(**settings["target"])
        defaults: dict[str, Any] = FORMAT1_FEATURES if settings["format"] == 1 else {}
        with Seeded(0):  # the first weights, which are replaced, are not drawn from the caller's generator
            models = [
                make_model(FeatureConfig(**defaults | each["features"]), model_settings(each["model"]), target, level)
                for each in settings["models"]
            ]
            tensors = safetensors.torch.load(weights)
            for place, (model, each) in enumerate(zip(models, settings["models"], strict=True)):
                model.needs = tuple(each["needs"])
                model.load(tensors_under(str(place), tensors))
        uncertainty = Uncertainty(**kept) if (kept := tensors_under("uncertainty", tensors)) else None
        reading, signals = ReadOptions(**settings["reading"]), tuple(settings["signals"])
        return Predictor(level, target, models, reading, signals, uncertainty)
    except DymagError:
        raise
    except (OSError, ValueError, LookupError, TypeError, RuntimeError) as error:
        raise InputError(
            f"The model in {folder} cannot be read ({error!r:.300}). Copy it, or run it, again."
        ) from error
