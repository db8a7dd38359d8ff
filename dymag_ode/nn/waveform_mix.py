"""A layer in which each channel learns its own mix of its waveforms."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from dymag_ode.dynamics.base import ODEFunc, is_built_in
from dymag_ode.dynamics.registry import Dynamics, as_fields
from dymag_ode.dynamics.system import call
from dymag_ode.features.waveform import convolve, require_independent_columns, response_polynomial
from dymag_ode.graph.derivatives import refuse_transforms
from dymag_ode.graph.graph import Graph
from dymag_ode.integrate.convolution import Convolution
from dymag_ode.integrate.modes import plain_modes
from dymag_ode.integrate.options import SolveOptions
from dymag_ode.integrate.polynomial import Polynomial
from dymag_ode.integrate.spectral import has_closed_form
from dymag_ode.nn.dynamics_layer import DynamicsLayer


class WaveformMix(DynamicsLayer[SolveOptions]):
    """out[j, c] = mix[0, c]·x[j, c] + Σₜ mix[t, c]·z[j, t, c], where z are the waveforms of x.

    After the row for x, `mix` has T rows for each field, and T more for the imaginary parts of a complex one.
    """

    def __init__(
        self, channels: int, dynamics: Dynamics, options: SolveOptions, learn: str | Sequence[str] = ()
    ) -> None:
        super().__init__(dynamics, options, learn)
        for field in as_fields(self.fields):
            require_independent_columns(field)
        self.row_counts = [options.num_times * (1 + _is_complex(field)) for field in as_fields(self.fields)]
        rows = 1 + sum(self.row_counts)
        self.mix = nn.Parameter(torch.full((rows, channels), 1 / rows))

    @plain_modes()
    def mixed(self, x: Tensor, graph: Graph, mix: Tensor) -> Tensor:
        """`[nodes, C]`, from x `[nodes, C]` and `mix` `[rows, C]`, in at least single precision."""
        refuse_transforms()
        fields, options = self.present(mix.dtype)
        x, mix = x.to(options.dtype), mix.to(options.dtype)
        own, *shares = mix.split([1, *self.row_counts])
        if not len(x):
            return own * x
        parts = []
        for field, share in zip(fields, shares, strict=True):
            polynomial = response_polynomial(graph, field, x, _quickest(field, graph, options), x.device)
            if polynomial is None:
                parts.append((_as_real(convolve(graph, field, x, options, x.device), 1, len(share)) * share).sum(1))
                parts[-1] = parts[-1] if len(parts) > 1 else parts[-1].addcmul(own, x)
            else:
                parts.append(_by_one_recurrence(polynomial, graph, x, share, None if parts else own))
        return sum(parts[1:], parts[0])

    def forward(self, x: Tensor, graph: Graph) -> Tensor:
        return self.mixed(x, graph, self.mix)


def _by_one_recurrence(polynomial: Polynomial, graph: Graph, x: Tensor, share: Tensor, own: Tensor | None) -> Tensor:
    """A mix of polynomials is one polynomial, so no snapshot is ever formed. x itself is the term of order zero."""
    series = _as_real(polynomial.coefficients[:, 0], 0, len(share)).T.to(x.device) @ share.double()
    if own is not None:
        series = series + functional.pad(own, (0, 0, 0, polynomial.degree))
    return Convolution.on(graph, polynomial, x.device, x.dtype)(series[:, None], x).squeeze(1).to(x.dtype)


def _quickest(field: ODEFunc, graph: Graph, options: SolveOptions) -> SolveOptions:
    """A built-in closed form is known to be right, so training need not solve the equation again at each step."""
    is_free = options.route == "auto" and options.solver.is_default
    is_known = is_built_in(field) and has_closed_form(field) and graph.has_known_spectrum
    return options.model_copy(update={"route": "chebyshev"}) if is_free and is_known else options


def _as_real(snapshots: Tensor, axis: int, count: int) -> Tensor:
    """The real parts, and then the imaginary parts if there is room for them among `count` along the axis of time."""
    if snapshots.shape[axis] == count:
        return snapshots.real
    return torch.cat([snapshots.real, snapshots.imag if snapshots.is_complex() else 0 * snapshots], axis)


@torch.no_grad()
def _is_complex(field: ODEFunc) -> bool:
    u0 = torch.ones(1, 1, device=next(field.parameters(), torch.empty(0)).device)
    return bool(call(field, "observe", call(field, "initial_state", u0, 0 * u0)).is_complex())
