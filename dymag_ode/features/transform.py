"""The features as a PyG transform."""

from hashlib import sha256
from typing import Any

import torch
from torch_geometric.data import Data
from torch_geometric.transforms import BaseTransform

from dymag_ode.dynamics.registry import Dynamics, as_fields
from dymag_ode.dynamics.tensors import tensors_in
from dymag_ode.features.api import level_features
from dymag_ode.features.options import FeatureOptions


class AddDymagFeatures(BaseTransform):
    """Adds each node's features, flattened to `[nodes, R*T*K*M]`. They carry no gradient; `DymagEncoder`'s do.

    Args:
        dynamics: A field or its name, or a list of them.
        attr_name: The attribute to add. None appends the features to `x`.
        **options: The keywords of `node_features`.
    """

    def __init__(self, dynamics: Dynamics = "heat", attr_name: str | None = "dymag", **options: Any) -> None:
        self.fields, self.attr_name, self.options = as_fields(dynamics), attr_name, FeatureOptions(**options)

    def forward(self, data: Data) -> Data:
        with torch.no_grad():
            h = level_features(data, self.fields, "node", self.options).flatten(1)
        if self.attr_name is None and data.x is not None:
            h = torch.cat([data.x[:, None] if data.x.ndim == 1 else data.x, h.to(data.x.device)], 1)
        data[self.attr_name or "x"] = h
        return data

    def __repr__(self) -> str:
        """Everything that the result depends on, since PyG judges by it whether processed data are stale."""
        settings = [f"{name}={value!r}" for name, value in self.options if name != "orders"]
        if tensors := tensors_in([self.fields, dict(self.options)]):  # their own repr leaves entries out
            digest = sha256(b"".join(tensor.numpy(force=True).tobytes() for tensor in tensors))
            settings.append(f"tensors={digest.hexdigest()[:16]}")
        return (
            f"{type(self).__name__}({', '.join([*map(repr, self.fields), f'attr_name={self.attr_name!r}', *settings])})"
        )
