"""What a model reads: the dynamics' features and other encodings, side by side and standardised."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from dymag_ode.errors import InputError, SettingError
from dymag_ode.estimators.core.cost import Cost
from dymag_ode.estimators.core.graph_store import GraphStore
from dymag_ode.features.config import FeatureConfig
from dymag_ode.features.options import Level
from dymag_ode.nn.scaling import Standardise

RowNumbers = np.ndarray | None  # None is all
_BLOCK_VALUES = 2**20


class InputTable(nn.Module):
    """A table with a row for each item of `level`."""

    def __init__(self, features: FeatureConfig, names: Sequence[str], level: Level) -> None:
        super().__init__()
        self.features, self.level = features, level
        self.field = features.dynamics.build().eval() if "dynamics" in names else None
        self.scale: Any = nn.ModuleDict({name: Standardise() for name in names})

    def _parts(self, graphs: GraphStore) -> dict[str, Tensor]:
        parts = {
            name: graphs.features(self.features, self.field, self.level)[0]
            if name == "dynamics"
            else graphs.encoding(name, self.features, self.level)
            for name in self.scale
        }
        for name, scale in self.scale.items():
            width, known = parts[name].shape[1:].numel(), len(scale.mean)
            if scale.seen and not (known and len(parts[name])):  # training had no x, or there are no rows
                parts[name] = torch.zeros(len(parts[name]), known)
            elif scale.seen and width != known:
                raise InputError(
                    f"The input {name!r} has {width:,} columns for these graphs, but had {known:,} in training. "
                    "Give graphs whose node attributes are those that the model was trained on."
                )
        if parts and not any(part.shape[1] for part in parts.values()):
            raise SettingError("model.inputs is only `attributes`, but the graphs have no x. Add degree or dynamics.")
        return parts

    def _numbers(self, graphs: GraphStore, rows: RowNumbers) -> np.ndarray:
        return np.arange(graphs.count(self.features, self.level)) if rows is None else rows

    def _blocks(self, graphs: GraphStore, rows: RowNumbers) -> Iterator[tuple[int, dict[str, Tensor]]]:
        """A few rows at a time, so that scaling them needs no further copies of the whole."""
        parts = self._parts(graphs)
        index = torch.from_numpy(self._numbers(graphs, rows))
        size = max(_BLOCK_VALUES // (1 + sum(part.shape[1:].numel() for part in parts.values())), 1)
        for some in index.split(size):
            yield len(some), {name: part[some].flatten(1) for name, part in parts.items()}

    def fit(self, graphs: GraphStore, rows: np.ndarray) -> None:
        for _, block in self._blocks(graphs, rows):
            for name, part in block.items():
                self.scale[name].update(part)

    def blocks(self, graphs: GraphStore, rows: RowNumbers) -> Iterator[Tensor]:
        for count, block in self._blocks(graphs, rows):  # the trivial model's rows have no columns
            yield torch.cat([torch.empty(count, 0), *(self.scale[name](part) for name, part in block.items())], 1)

    def table(self, graphs: GraphStore, rows: RowNumbers = None) -> Tensor:
        count = len(self._numbers(graphs, rows))
        table, done = torch.empty(count, sum(len(scale.mean) for scale in self.scale.values())), 0
        for block in self.blocks(graphs, rows):
            table[done : done + len(block)] = block
            done += len(block)
        return table

    def mask(self, name: str) -> Tensor:
        """Which columns of the table are this input's."""
        return torch.tensor([each == name for each, scale in self.scale.items() for _ in scale.mean], dtype=torch.bool)

    def cost(self, graphs: GraphStore) -> Cost:
        return Cost() if self.field is None else graphs.features(self.features, self.field, self.level)[1]
