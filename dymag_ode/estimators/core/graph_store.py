"""Hand models their graphs and features, and compute each set of features once for all folds and trials."""

import json
from collections.abc import Callable, Hashable
from contextlib import ExitStack, suppress
from copy import copy
from dataclasses import asdict, dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock
from safetensors import safe_open
from safetensors.torch import save
from torch import Tensor

from dymag_ode.cache import cache_key, read_or_compute
from dymag_ode.errors import DymagError, LimitError, SolverError
from dymag_ode.estimators.core.cost import Cost, measured
from dymag_ode.features.api import level_features
from dymag_ode.features.config import FeatureConfig
from dymag_ode.features.encodings import encoding
from dymag_ode.features.options import Level
from dymag_ode.features.sources import edge_ends
from dymag_ode.graph.convert import as_graph
from dymag_ode.graph.graph import Graph
from dymag_ode.graph.options import GraphOptions
from dymag_ode.nn.scaling import compress
from dymag_ode.progress import Progress, silent

KEPT_BYTES = 2**31


@dataclass
class Sharing:
    """How the trials of a study share their features.

    Attributes:
        largest_sizes: The times, hops, moments and orders to compute once. A trial that asks for fewer gets a slice.
        folder: Where features are cached for other workers, and for a restart.
        seconds: The time spent on computing features so far.
    """

    largest_sizes: dict[str, int] = field(default_factory=dict)
    folder: Path | None = None
    seconds: float = 0.0


AXES = {"times": 2, "hops": 3, "moments": 4, "orders": 5}  # in features of shape [rows, R, T, K, M, S]


class GraphStore:
    """Graphs, with what is computed from them. Features use no target, so every fold may share them."""

    def __init__(
        self, graphs: Any, progress: Progress = silent, sharing: Sharing | None = None, name: str = ""
    ) -> None:
        self.graphs, self.progress, self.name = graphs, progress, name
        self._valid: dict[GraphOptions, Graph] = {}
        self._remembered_results: dict[Hashable, Any] = {}
        self.sharing = sharing or Sharing()
        self._kept: dict[str, tuple[Tensor, Cost]] = {}
        self.last_cost: Cost | None = None  # of the features that were last handed out
        self._failed: dict[str, DymagError] = {}

    def graph(self, config: FeatureConfig) -> Graph:
        """The validated union of the graphs."""
        if (reading := config.reading()) not in self._valid:
            self._valid[reading] = as_graph(self.graphs, reading)
        return self._valid[reading]

    def count(self, config: FeatureConfig, level: Level) -> int:
        graph = self.graph(config)
        return len(edge_ends(graph)) if level == "edge" else graph.num_nodes if level == "node" else graph.num_graphs

    def remember[Result](self, key: Hashable, compute: Callable[[], Result]) -> Result:
        """What `compute` returns, computed once for all folds and trials. So it must not depend on any target."""
        if key not in self._remembered_results:
            self._remembered_results[key] = compute()
        return self._remembered_results[key]

    def encoding(self, name: str, config: FeatureConfig, level: Level) -> Tensor:
        return self.remember((name, config.reading(), level), lambda: encoding(name, self.graph(config), level))

    def features(self, config: FeatureConfig, dynamics: Any, level: Level) -> tuple[Tensor, Cost]:
        """Compressed features `[rows, R, T, ...]` in float32 on the host. `dynamics` is what `config` names."""
        sizes = {key: size for key in self.sharing.largest_sizes if isinstance(size := getattr(config, key), int)}
        if config.context:  # it lies after the last hop
            sizes.pop("hops", None)
        if config.horizon is not None:  # more times are then other times
            sizes.pop("times", None)
        larger = {key: max(size, self.sharing.largest_sizes[key]) for key, size in sizes.items()}
        # A solve that diverges or does not fit at the largest size may still do at a smaller one.
        with suppress(SolverError, LimitError):
            features, cost = self._from_memory(config.model_copy(update=larger), dynamics, level)
            for key, size in sizes.items():
                features = features.narrow(AXES[key], 0, size) if AXES[key] < features.dim() else features
            return features, cost
        return self._from_memory(config, dynamics, level)

    def _from_memory(self, config: FeatureConfig, dynamics: Any, level: Level) -> tuple[Tensor, Cost]:
        key = level + config.key()
        if key in self._failed:
            raise self._failed[key]
        try:
            found = self._kept.pop(key, None) or self._from_disk(key, partial(self._compute, config, dynamics, level))
        except (SolverError, LimitError) as error:
            self._failed[key] = copy(error)  # without the traceback, which holds the solve's tensors
            raise
        while self._kept and sum(x.nbytes for x, _ in [found, *self._kept.values()]) > KEPT_BYTES:
            del self._kept[next(iter(self._kept))]
        self._kept[key], self.last_cost = found, found[1]
        return found

    def _from_disk(self, key: str, compute: Callable[[], tuple[Tensor, Cost]]) -> tuple[Tensor, Cost]:
        if self.sharing.folder is None:
            return compute()
        path = self.sharing.folder / f"{cache_key(self.name, key)}.safetensors"
        with ExitStack() as held:
            with suppress(OSError):  # a full disk costs only the sharing
                path.parent.mkdir(parents=True, exist_ok=True)
                held.enter_context(FileLock(path.with_suffix(".lock")))  # one worker computes, and the others wait
            return read_or_compute(path, compute, _read_features, _write_features)

    def _compute(self, config: FeatureConfig, dynamics: Any, level: Level) -> tuple[Tensor, Cost]:
        try:
            with measured() as cost, torch.no_grad():
                progress = partial(self.progress, "Features")
                features = level_features(self.graph(config), dynamics, level, config, None, config.sources, progress)
                for block in features.split(1024):
                    block.copy_(compress(block))
        finally:
            self.sharing.seconds += cost.seconds
        cost.token = cache_key(self.name, level, config.key())
        return features.to("cpu", torch.float32), cost


def _read_features(path: Path) -> tuple[Tensor, Cost]:
    with safe_open(path, "pt") as file:
        return file.get_tensor("features"), Cost(**json.loads(file.metadata()["cost"]))


def _write_features(path: Path, computed: tuple[Tensor, Cost]) -> None:
    features, cost = computed
    path.write_bytes(save({"features": features}, {"cost": json.dumps(asdict(cost))}))
