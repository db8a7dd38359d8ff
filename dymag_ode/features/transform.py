"""A PyG transform that adds node features to each graph of a data set."""

from hashlib import sha256
from typing import Any

import torch
from torch_geometric.data import Data
from torch_geometric.transforms import BaseTransform

from dymag_ode.dynamics.registry import Dynamics, as_fields
from dymag_ode.dynamics.tensors import tensors_in
from dymag_ode.features.api import level_features
from dymag_ode.features.options import FeatureOptions
from dymag_ode.graph.options import Laplacian, Symmetrize
from dymag_ode.integrate.options import CHECK, NodeValues, Route, Times
from dymag_ode.integrate.solver import DEFAULT_SOLVER, Solver
from dymag_ode.settings import given_settings, takes_settings


class AddDymagFeatures(BaseTransform):
    """A PyG transform that adds `node_features`, flattened to `[nodes, R*T*K*M]`.

    They carry no gradient; `DymagEncoder`'s do. The other arguments and the errors are those of `node_features`.

    Args:
        dynamics: A field or its name, or a list of them.
        attr_name: The attribute to add. None appends the features to `x`.

    Examples:
        >>> from torch_geometric.data import Data
        >>> path = Data(edge_index=torch.tensor([[0, 1], [1, 2]]), num_nodes=3)
        >>> dm.AddDymagFeatures("heat", times=2)(path).dymag.shape
        torch.Size([3, 40])
    """

    @takes_settings
    def __init__(
        self,
        dynamics: Dynamics = "heat",
        attr_name: str | None = "dymag",
        *,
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
        self.fields, self.attr_name, self.options = as_fields(dynamics), attr_name, given_settings(FeatureOptions)

    def forward(self, data: Data) -> Data:
        with torch.set_grad_enabled(False):  # quicker to enter than no_grad
            h = level_features(data, self.fields, "node", self.options).flatten(1)
        if self.attr_name is None and data.x is not None:
            h = torch.cat([data.x[:, None] if data.x.ndim == 1 else data.x, h.to(data.x.device)], 1)
        data[self.attr_name or "x"] = h
        return data

    def __repr__(self) -> str:
        """Everything that the result depends on, since PyG tells from it whether processed data are stale."""
        settings = [f"{name}={value!r}" for name, value in self.options if name != "orders"]
        if tensors := tensors_in([self.fields, dict(self.options)]):  # their own repr leaves entries out
            digest = sha256(b"".join(tensor.numpy(force=True).tobytes() for tensor in tensors))
            settings.append(f"tensors={digest.hexdigest()[:16]}")
        return (
            f"{type(self).__name__}({', '.join([*map(repr, self.fields), f'attr_name={self.attr_name!r}', *settings])})"
        )
