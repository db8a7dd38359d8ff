"""The features as an ordinary layer, with dynamics that can be learned."""

import copy
from collections.abc import Sequence
from numbers import Real
from typing import Any, get_args

import torch
from torch import Tensor, nn

from dymag_ode.dynamics.base import ODEFunc
from dymag_ode.dynamics.registry import Dynamics, as_fields
from dymag_ode.errors import SettingError, suggest
from dymag_ode.features.api import level_features
from dymag_ode.features.options import FeatureOptions, Level, SourceKind
from dymag_ode.nn.scaling import Standardise, compress

# While the dynamics move, the statistics cover about this many of the latest rows.
WINDOW = 64


class DymagEncoder(nn.Module):
    """Maps a `Batch` to `[graphs, nodes or edges, out_channels]`, compressed and standardised for an MLP.

    `options` are the keywords of the feature functions. `learn` names rates of the field, such as "diffusivity", and
    "times"; they are trained as logarithms, so rates stay positive and times increasing. Of several fields, each
    that has the rate learns its own. A field's own parameters are trained as any layer's are. `signal_channels` is the
    width of a signal that is given by name; left out, it is taken from the first batch.

    As in batch normalisation, training mode updates the statistics, and in evaluation mode a row depends on its own
    graph alone.
    """

    def __init__(
        self,
        dynamics: Dynamics = "heat",
        level: Level = "graph",
        *,
        learn: str | Sequence[str] = (),
        signal_channels: int | None = None,
        sources: SourceKind = "nodes",
        **options: Any,
    ) -> None:
        super().__init__()
        if level not in get_args(Level):
            raise SettingError(f"level cannot be {level!r}. {suggest(level, get_args(Level))}")
        if sources != "nodes" and level != "graph":
            raise SettingError("`sources` says what a graph pools. For a row an edge, pass level='edge'.")
        self.level: Level = level
        self.sources: SourceKind = sources
        self.options = FeatureOptions(**options)
        self.fields = nn.ModuleList(as_fields(dynamics))
        # Parameters passed as times or signals must reach the optimiser.
        self.given = nn.ParameterDict({key: value for key, value in self.options if isinstance(value, nn.Parameter)})
        self.logs = nn.ParameterDict()
        self.rates: list[dict[str, str]] = [{} for _ in self.fields]  # for each field, its rates' keys in `logs`
        for name in dict.fromkeys([learn] if isinstance(learn, str) else learn):
            for key, start in self._starts(name).items():
                self.logs[key] = nn.Parameter(start.log().to(self.options.dtype))

        inputs = [each for each in (self.options.signal, self.options.velocity) if each is not None]
        if signal_channels is None and not any(isinstance(each, str) for each in inputs):
            signal_channels = max((torch.as_tensor(each).shape[1:].numel() for each in inputs), default=1)
        per_signal = len(self.fields) * self.options.num_times * self.options.num_hops * self.options.moments
        per_signal *= self.options.orders if level == "graph" else 1
        self.scale = Standardise(signal_channels and signal_channels * per_signal).to(self.options.dtype)

    def _starts(self, name: str) -> dict[str, Tensor]:
        """The positive numbers behind something to learn: the gaps between the times, or each field's rate."""
        if name == "times":
            return {name: torch.tensor((0, *self.options.time_values()), dtype=torch.float64).diff()}
        numbers, starts = [_numbers(field) for field in as_fields(self.fields)], {}
        if not (holders := [place for place, each in enumerate(numbers) if name in each]):
            names = " or ".join(type(field).__name__ for field in self.fields)
            raise SettingError(f"{names} keeps no number {name!r} to learn. {suggest(name, {'times'}.union(*numbers))}")
        for place in holders:
            if not (rate := numbers[place][name]) > 0:
                raise SettingError(f"A learned rate stays positive, so {name} cannot start at {rate}.")
            self.rates[place][name] = key = name if len(holders) == 1 else f"{name}_{place}"
            self.fields[place] = _with_attributes(self.fields[place], {name: rate})
            starts[key] = torch.tensor(rate, dtype=torch.float64)
        return starts

    @property
    def out_channels(self) -> int:
        if not len(self.scale.mean):
            raise SettingError(
                "The width of a signal that is given by name is unknown before the first batch. "
                "Pass signal_channels=..., such as dataset.num_node_features, or call the layer once."
            )
        return len(self.scale.mean)

    def learned(self) -> dict[str, Tensor]:
        """The present value of everything in `learn`."""
        return {name: log.double().exp().cumsum(0) if name == "times" else log.exp() for name, log in self.logs.items()}

    def forward(self, graph: Any, nodes: Tensor | None = None, edges: Tensor | None = None) -> Tensor:
        """At node or edge level, `nodes` or `edges` picks the rows to compute."""
        picked = {name: rows for name, rows in (("nodes", nodes), ("edges", edges)) if rows is not None}
        for name in picked.keys() - {f"{self.level}s"}:
            raise SettingError(
                f"`{name}` picks rows of {name[:-1]} features. Build the encoder with level={name[:-1]!r}."
            )
        like = self.scale.mean
        with torch.autocast(like.device.type, enabled=False):
            values = self.learned()
            options = {**dict(self.options), **self.given}
            options["times"] = values.get("times", options["times"])
            options["dtype"] = torch.promote_types(like.dtype, torch.float32)
            fields: list[Any] = [
                _with_attributes(field, {name: values[key] for name, key in rates.items()}) if rates else field
                for field, rates in zip(self.fields, self.rates, strict=True)
            ]
            rows = picked.get(f"{self.level}s")
            features = level_features(graph, fields, self.level, FeatureOptions(**options), rows, self.sources)
            x = compress(features).flatten(1).to(like.device)
            if not self.training:
                return self.scale(x).to(like.dtype)
            moving = x.requires_grad or any(each.requires_grad for each in self.parameters())
            return self.scale.update(x, WINDOW if moving else None).to(like.dtype)

    def extra_repr(self) -> str:
        given = (f"{key}={value!r}" for key, value in self.options if key in self.options.model_fields_set)
        return ", ".join([f"level={self.level!r}", *given])


def _numbers(field: ODEFunc) -> dict[str, Any]:
    held = {**field.own_attributes(), **field._buffers, **field._parameters}
    return {
        key: value.item() if isinstance(value, Tensor) else value
        for key, value in held.items()
        if (value.dim() == 0 if isinstance(value, Tensor) else isinstance(value, Real) and type(value) is not bool)
    }


def _with_attributes(field: nn.Module, values: dict[str, Any]) -> nn.Module:
    """A view of the field with some attributes replaced. The original is untouched, as the adjoint needs it to be."""
    view = copy.copy(field)
    view._parameters = {key: value for key, value in field._parameters.items() if key not in values}
    view._buffers = {key: value for key, value in field._buffers.items() if key not in values}
    vars(view).update(values)
    return view
