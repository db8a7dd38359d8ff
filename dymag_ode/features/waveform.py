"""Waveform convolution: the response to each node's Dirac, used as a convolution kernel."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from dymag_ode.dynamics.base import ODEFunc
from dymag_ode.dynamics.probes import probe
from dymag_ode.dynamics.registry import Dynamics, as_fields
from dymag_ode.errors import FieldError, SolverError
from dymag_ode.features.dirac_convolution import dirac_convolution
from dymag_ode.graph.attributes import place
from dymag_ode.graph.convert import as_graph
from dymag_ode.graph.derivatives import refuse_transforms
from dymag_ode.graph.graph import Graph
from dymag_ode.graph.options import Laplacian, Symmetrize
from dymag_ode.integrate.convolution import Convolution
from dymag_ode.integrate.direct import InitialCondition
from dymag_ode.integrate.evolve import evolve
from dymag_ode.integrate.modes import plain_modes
from dymag_ode.integrate.options import CHECK, NodeValues, Route, SolveOptions, Times
from dymag_ode.integrate.polynomial import Polynomial
from dymag_ode.integrate.routes import RoutePlanner
from dymag_ode.integrate.signals import node_values
from dymag_ode.integrate.solver import DEFAULT_SOLVER, Solver
from dymag_ode.integrate.starts import start_sizes
from dymag_ode.integrate.whole import CHECKED_COLUMNS
from dymag_ode.settings import given_settings, takes_settings

# Stands in for t = 0, since the routes take only positive times. Nothing moves by a rounding error in so short a time.
INSTANT = 1e-24


@takes_settings
@plain_modes()
def waveforms(
    graph: Any,
    dynamics: Dynamics = "wave",
    signal: NodeValues = "x",
    times: Times = 6,
    *,
    horizon: float | None = None,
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
) -> Tensor:
    """Let node attributes flow: z[j, t] = Σᵢ u⁽ⁱ⁾(j, t)·x[i], where u⁽ⁱ⁾ is the response to a unit Dirac at node i.

    The sum runs over the nodes of j's own graph. For a linear field it is one solve of the signal, and for any other it
    takes a solve from every node. Gradients reach the signal, the times, the weights and the field's parameters.
    The keywords that are not described here are those of `node_features`.

    Args:
        graph: A graph in any input form, or many, whose nodes are concatenated.
        dynamics: A field or its name. A list of them is concatenated along C.
        signal: The attributes x: a node attribute's name, or real numbers `[nodes, C]` or `[nodes]`.
        times: An int T for t = 1..T, or increasing times. The first may be 0.

    Returns:
        `[nodes, T, C]`, complex if a field's snapshots are.

    Raises:
        InputError: The graph or the signal is malformed.
        SettingError: A keyword is unknown, or its value is not allowed.
        FieldError: The field mixes columns, or breaks the contract of `ODEFunc`.
        SolverError: A solve diverged or, as a `CheckError`, was not accurate enough.
        LimitError: The result would not fit in memory.

    Examples:
        >>> z = dm.waveforms(nx.path_graph(3), "heat", [3.0, 0.0, 0.0], times=[0, 20], laplacian="combinatorial")
        >>> z[:, :, 0].round(decimals=3)  # a row for each node, and a column for each time
        tensor([[3., 1.],
                [0., 1.],
                [0., 1.]])
    """
    refuse_transforms()
    options = given_settings(SolveOptions, times=_positive(times))
    fields, validated = as_fields(dynamics), as_graph(graph, options)
    x, where = node_values(validated, signal, "The signal"), torch.device(options.device or validated.device)
    parts = [convolve(validated, field, x, options, where) for field in fields]
    return parts[0] if len(parts) == 1 else torch.cat(parts, 2)


def _positive(times: Any) -> Any:
    if isinstance(times, Tensor) and times.ndim == 1 and len(times) and times[0] == 0:
        return torch.cat([times[:1].double() + INSTANT, times[1:].double()])
    is_flat = isinstance(times, list | tuple | range) or (isinstance(times, np.ndarray) and times.ndim == 1)
    return [INSTANT, *times[1:]] if is_flat and len(times) and np.isscalar(times[0]) and times[0] == 0 else times


def require_independent_columns(field: ODEFunc) -> None:
    if field.mixes_columns:
        raise FieldError(
            f"{type(field).__name__} mixes columns, so a Dirac in one column has no response of its own to convolve "
            "with. Evolve the attributes under it with dm.solve."
        )


def convolve(graph: Graph, field: ODEFunc, x: Tensor, options: SolveOptions, device: torch.device) -> Tensor:
    """`waveforms`, for one field and inputs that are already validated."""
    require_independent_columns(field)
    if not graph.num_nodes:
        return place(x, device, options.dtype)[:, None].repeat(1, options.num_times, 1)
    if (polynomial := response_polynomial(graph, field, x, options, device)) is not None:
        convolution, series = Convolution.on(graph, polynomial, device, options.dtype), polynomial.coefficients[:, 0].T
        if series.is_complex():
            z = torch.complex(convolution(series.real[..., None], x), convolution(series.imag[..., None], x))
        else:
            z = convolution(series[..., None], x)
    elif field.linear:
        probe(field, graph, options.time_values()[-1], False)  # one solve serves only if it is linear indeed
        z = evolve(graph, field, x, None, options, device).u.transpose(0, 1).contiguous()
    else:
        z = dirac_convolution(graph, field, x, options, device)
    z = place(z, device, options.dtype)
    # A sum is many times quicker to test than each entry, but it can overflow by itself.
    if not (z.detach().sum().isfinite() or z.isfinite().all()):
        raise SolverError(
            f"The waveforms are not finite in {options.dtype}. Scale the signal down, or pass dtype=torch.float64."
        )
    return z


def response_polynomial(
    graph: Graph, field: ODEFunc, x: Tensor, options: SolveOptions, device: torch.device
) -> Polynomial | None:
    """The field's snapshots as checked polynomials in the Laplacian, or None if it takes the direct route."""

    def sample() -> list[tuple[Graph, InitialCondition]]:
        some = x.detach()[:, :: -(-x.shape[1] // CHECKED_COLUMNS)]
        return [(graph, InitialCondition(some, None, start_sizes(graph, field, some, None)))]

    # The signal's gradient is the same polynomial again, so it needs no finer one.
    planner = RoutePlanner(field, graph, options, device, sample, velocity=False, gradients=False)
    if options.route == "direct" or not planner.is_polynomial:
        return None
    planner.require_possible_route()
    return planner.polynomial()
