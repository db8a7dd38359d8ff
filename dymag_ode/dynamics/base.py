"""The contract of a field."""

import math
from numbers import Real
from typing import TYPE_CHECKING, Any, ClassVar

from torch import Tensor, nn

from dymag_ode.errors import FieldError, SettingError
from dymag_ode.graph.graph import Graph

if TYPE_CHECKING:
    from dymag_ode.dynamics.bound import BoundField

Number = float | Tensor


class ODEFunc(nn.Module):
    """A vector field on graphs, d state/dt = rhs(t, state, graph). It holds parameters and no graph.

    Only `rhs` is required. A linear field may also define `closed_form(t, lam)`: for `t` `[T, 1]` and eigenvalues
    `lam` `[Q]`, the pair of responses to `u0` and to `v0`. It becomes the cross-check.
    """

    linear: ClassVar[bool] = False
    """`initial_state`, `rhs` and `observe` are linear and use only `graph.laplacian`."""

    mixes_columns: ClassVar[bool] = False
    """Columns are feature channels rather than independent sources. Only `solve` takes such a field."""

    def initial_state(self, u0: Tensor, v0: Tensor) -> Tensor:
        """From `[nodes, columns]` each, the state: `[nodes, columns]` or `[components, nodes, columns]`."""
        return u0

    def rhs(self, t: Tensor, state: Tensor, graph: Graph) -> Tensor:
        """The derivative of the state, in its shape."""
        raise FieldError(f"{type(self).__name__} has no rhs. Define rhs(self, t, state, graph) on it.")

    def observe(self, state: Tensor) -> Tensor:
        """What a snapshot shows of the state: `[nodes, columns]`, real or complex."""
        return state

    def prepare(self, graph: Graph) -> dict[str, Tensor]:
        """Tensors that are computed once for a solve. `rhs` reads them from `graph.prepared`."""
        return {}

    def on(self, graph: Any, laplacian: str = "sym", **options: Any) -> "BoundField":
        """This field on one graph, as a new module for torchdiffeq or TorchDyn that shares its parameters.

        Takes the graph keywords: `laplacian`, `weight`, `directed`, `symmetrize` and `self_loops`.
        """
        from dymag_ode.dynamics.bound import BoundField

        return BoundField(self, graph, laplacian=laplacian, **options)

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


def layer_size(name: str, value: Any, most: int) -> int:
    """Validate a field's count of units, before its weights are made."""
    if (size := int(number(name, value, least=1))) > most:
        raise SettingError(f"{name} is {size:,}, but the limit is {most:,}. Lower it.")
    return size


def number(name: str, value: Number, least: float = -math.inf) -> Number:
    """Validate a field's setting. A tensor is returned as it is, so that gradients reach it."""
    if isinstance(value, Tensor) and value.numel() == 1 and not value.is_complex():
        size = value.item()
    elif isinstance(value, Real) and not isinstance(value, bool):
        size = value = float(value)
    else:
        raise SettingError(f"{name} must be one real number, or a tensor that holds one, not {value!r:.80}.")
    if not (math.isfinite(size) and size >= least):
        raise SettingError(
            f"{name} is {size}, but it must be finite{f' and at least {least:g}' * math.isfinite(least)}."
        )
    return value
