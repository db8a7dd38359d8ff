"""The base class of every field, and helpers that validate the arguments of its constructor."""

from __future__ import annotations  # keeps inspect.signature from evaluating names under TYPE_CHECKING

import math
from numbers import Real
from typing import TYPE_CHECKING, Any, ClassVar

from torch import Tensor, nn

from dymag_ode.errors import FieldError, SettingError
from dymag_ode.graph.derivatives import unwrapped
from dymag_ode.graph.graph import Graph
from dymag_ode.graph.options import GraphOptions, Laplacian, Symmetrize
from dymag_ode.settings import given_settings, takes_settings

if TYPE_CHECKING:
    from dymag_ode.dynamics.bound import BoundField

Number = float | Tensor


class ODEFunc(nn.Module):
    """The base class of a field: an equation d state/dt = rhs(t, state, graph). It holds parameters and no graph.

    Only `rhs` is required. A linear field may also define `closed_form(t, lam)`, its exact solution: for `t` `[T, 1]`
    and eigenvalues `lam` `[Q]` of the Laplacian, the responses `[T, Q]` to `u0` and to `v0`. Solves are checked against
    it. Any field may define `noise(t, state, graph)`, the size of diagonal Itô noise in the state's shape, for `solve`
    with a fixed step. A field that breaks this contract raises a `FieldError` when it is first used.

    Examples:
        >>> class Leaky(dm.ODEFunc):
        ...     linear = True
        ...
        ...     def rhs(self, t, state, graph):
        ...         return -graph.laplacian(state) - 0.1 * state
        >>> dm.node_features(nx.path_graph(4), Leaky(), times=2).shape
        torch.Size([4, 1, 2, 5, 4])
    """

    linear: ClassVar[bool] = False
    """`initial_state`, `rhs` and `observe` are linear and use only `graph.laplacian` and `graph.filter`."""

    mixes_columns: ClassVar[bool] = False
    """Columns are feature channels rather than independent sources. Only `solve` takes such a field."""

    def initial_state(self, u0: Tensor, v0: Tensor) -> Any:
        """From `[nodes, columns]` each, the state: `[nodes, columns]` or `[components, nodes, columns]`.

        In `solve`, it may be a tensor or a tuple of tensors of any shapes.
        """
        return u0

    def rhs(self, t: Tensor, state: Any, graph: Graph) -> Any:
        """The derivative of the state, in its shape."""
        raise FieldError(f"{type(self).__name__} has no rhs. Define rhs(self, t, state, graph) on it.")

    def observe(self, state: Any) -> Tensor:
        """What a snapshot shows of the state: `[nodes, columns]`, real or complex. Of a tuple, the first part."""
        return state[0] if isinstance(state, tuple) else state

    def prepare(self, graph: Graph) -> dict[str, Tensor]:
        """Tensors that are computed once for a solve. `rhs` reads them from `graph.prepared`."""
        return {}

    @takes_settings
    def on(
        self,
        graph: Any,
        laplacian: Laplacian = "sym",
        *,
        weight: str | None = "auto",
        directed: bool | None = None,
        symmetrize: Symmetrize | None = None,
        self_loops: bool = True,
    ) -> BoundField:
        """This field on one graph, as a module `forward(t, y)` for torchdiffeq or TorchDyn that shares its parameters.

        The keywords say how the graph is read, as in `solve`.

        Raises:
            InputError: The graph is malformed.
            SettingError: A keyword is unknown, or its value is not allowed.

        Examples:
            >>> func = dm.Heat().on(nx.path_graph(2))
            >>> func(torch.tensor(0.0), torch.tensor([[1.0], [0.0]])).flatten()
            tensor([-1.,  1.])
        """
        from dymag_ode.dynamics.bound import BoundField

        return BoundField(self, graph, given_settings(GraphOptions, laplacian=laplacian))

    def own_attributes(self) -> dict[str, Any]:
        """The attributes that this field set on itself, other than parameters, buffers and submodules."""
        return {name: value for name, value in vars(self).items() if name not in MODULE_INTERNALS}

    def extra_repr(self) -> str:
        settings = self.own_attributes() | self._parameters
        shown = {name: value for name, value in settings.items() if not name.startswith("_")}
        return ", ".join(
            f"{name}={value.tolist() if isinstance(value, Tensor) else value!r}"
            for name, value in shown.items()
            if isinstance(value, Real | str | tuple | list | None) or (isinstance(value, Tensor) and value.numel() <= 8)
        )


MODULE_INTERNALS = frozenset(vars(nn.Module()))


def is_built_in(field: ODEFunc) -> bool:
    """Whether the field is one of ours, which the tests probe and which depends on its attributes alone."""
    return type(field).__module__.startswith("dymag_ode.dynamics.fields.")


def observes_state(field: ODEFunc) -> bool:
    """Whether the field has no `observe` of its own."""
    return type(field).observe is ODEFunc.observe and "observe" not in vars(field)


def has_noise(field: ODEFunc) -> bool:
    """Whether the field has a method `noise`. An attribute of that name, such as a layer, is its own business."""
    return callable(getattr(type(field), "noise", None))


def layer_size(name: str, value: Any, most: int) -> int:
    """Validate a field's count of units, before its weights are made."""
    if (size := int(number(name, value, least=1))) > most:
        raise SettingError(f"{name} is {size:,}, but the limit is {most:,}. Lower it.")
    return size


def number(name: str, value: Number, least: float = -math.inf) -> Number:
    """Validate a field's setting. A tensor is returned as it is, so that gradients reach it."""
    if isinstance(value, Tensor) and value.numel() == 1 and not value.is_complex():
        size = unwrapped(value).min().item()
    elif isinstance(value, Real) and not isinstance(value, bool):
        size = value = float(value)
    else:
        raise SettingError(f"{name} must be one real number, or a tensor that holds one, not {value!r:.80}.")
    if not (math.isfinite(size) and size >= least):
        raise SettingError(
            f"{name} is {size}, but it must be finite{f' and at least {least:g}' * math.isfinite(least)}."
        )
    return value
