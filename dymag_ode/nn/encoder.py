"""A torch layer that computes the features, and can learn the dynamics behind them."""

from collections.abc import Sequence
from typing import Any, get_args

import torch
from torch import Tensor

from dymag_ode.dynamics.registry import Dynamics
from dymag_ode.errors import SettingError, suggest
from dymag_ode.features.api import level_features
from dymag_ode.features.options import FeatureOptions, Level, SourceKind
from dymag_ode.graph.options import Laplacian, Symmetrize
from dymag_ode.integrate.options import CHECK, NodeValues, Route, Times
from dymag_ode.integrate.solver import DEFAULT_SOLVER, Solver
from dymag_ode.nn.dynamics_layer import DynamicsLayer
from dymag_ode.nn.scaling import Standardise, compress
from dymag_ode.settings import given_settings, takes_settings

# While the dynamics move, the statistics cover about this many of the latest rows.
WINDOW = 64


class DymagEncoder(DynamicsLayer[FeatureOptions]):
    """A layer that maps a `Batch` to features `[graphs, nodes or edges, out_channels]`, scaled for an MLP.

    As in batch normalisation, training mode updates the statistics of the scaling, and in evaluation mode a row depends
    on its own graph alone. The other arguments, and the errors of a call, are those of `node_features`.

    Args:
        dynamics: A field or its name, or a list of them. A field's own parameters are trained as any layer's are.
        level: What a row describes: `"graph"`, `"node"` or `"edge"`.
        learn: What else to train: rates of the field by name, such as `"diffusivity"`, and `"times"`. They are trained
            as logarithms, so rates stay positive and times increasing. Of several fields, each learns its own rate.
        signal_channels: The width of a signal that is given by name. None takes it from the first batch.
        sources: At graph level, whether the features of `"nodes"` or of `"edges"` are summed.

    Raises:
        SettingError: A keyword is unknown, its value is not allowed, or `learn` names no positive rate of the field.

    Examples:
        >>> encoder = dm.DymagEncoder("heat", times=2, learn="diffusivity")
        >>> encoder([nx.path_graph(4), nx.cycle_graph(5)]).shape
        torch.Size([2, 120])
        >>> list(encoder.learned())
        ['diffusivity']
    """

    @takes_settings
    def __init__(
        self,
        dynamics: Dynamics = "heat",
        level: Level = "graph",
        *,
        learn: str | Sequence[str] = (),
        signal_channels: int | None = None,
        sources: SourceKind = "nodes",
        times: Times = 10,
        horizon: float | None = None,
        hops: int = 5,
        moments: int = 4,
        orders: int = 3,
        signal: NodeValues | None = None,
        velocity: NodeValues | None = None,
        context: bool = False,
        solver: Solver | dict[str, Any] = DEFAULT_SOLVER,
        route: Route = "auto",
        check: float | None = CHECK,
        dtype: torch.dtype | str = torch.float32,
        device: torch.device | str | int | None = None,
        laplacian: Laplacian = "sym",
        weight: str | None = "auto",
        directed: bool | None = None,
        symmetrize: Symmetrize | None = None,
        self_loops: bool = True,
    ) -> None:
        super().__init__(dynamics, given_settings(FeatureOptions), learn)
        if level not in get_args(Level):
            raise SettingError(f"level cannot be {level!r}. {suggest(level, get_args(Level))}")
        if sources != "nodes" and level != "graph":
            raise SettingError("`sources` says what a graph pools. For a row an edge, pass level='edge'.")
        self.level: Level = level
        self.sources: SourceKind = sources
        inputs = [each for each in (self.options.signal, self.options.velocity) if each is not None]
        if signal_channels is None and not any(isinstance(each, str) for each in inputs):
            signal_channels = max((torch.as_tensor(each).shape[1:].numel() for each in inputs), default=1)
        per_signal = len(self.fields) * self.options.num_times * self.options.num_hops * self.options.moments
        per_signal *= self.options.orders if level == "graph" else 1
        self.scale = Standardise(signal_channels and signal_channels * per_signal).to(self.options.dtype)

    @property
    def out_channels(self) -> int:
        if not len(self.scale.mean):
            raise SettingError(
                "The width of a signal that is given by name is unknown before the first batch. "
                "Pass signal_channels=..., such as dataset.num_node_features, or call the layer once."
            )
        return len(self.scale.mean)

    def forward(self, graph: Any, nodes: Tensor | None = None, edges: Tensor | None = None) -> Tensor:
        """At node or edge level, `nodes` or `edges` picks the rows to compute."""
        picked = {name: rows for name, rows in (("nodes", nodes), ("edges", edges)) if rows is not None}
        for name in picked.keys() - {f"{self.level}s"}:
            raise SettingError(
                f"`{name}` picks rows of {name[:-1]} features. Build the encoder with level={name[:-1]!r}."
            )
        like = self.scale.mean
        with torch.autocast(like.device.type, enabled=False):
            fields, options = self.present(like.dtype)
            rows = picked.get(f"{self.level}s")
            features = level_features(graph, fields, self.level, options, rows, self.sources)
            x = compress(features).flatten(1).to(like.device)
            if not self.training:
                return self.scale(x).to(like.dtype)
            moving = x.requires_grad or any(each.requires_grad for each in self.parameters())
            return self.scale.update(x, WINDOW if moving else None).to(like.dtype)

    def extra_repr(self) -> str:
        given = (f"{key}={value!r}" for key, value in self.options if key in self.options.model_fields_set)
        return ", ".join([f"level={self.level!r}", *given])
