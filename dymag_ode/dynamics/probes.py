"""Test a user's field on random states, to confirm what it claims, such as linearity, before a solve relies on it."""

from collections.abc import Hashable

import numpy as np
import torch
from torch import Tensor

from dymag_ode.dynamics.base import ODEFunc, is_built_in
from dymag_ode.dynamics.spectrum import Spectrum
from dymag_ode.dynamics.system import System, call
from dymag_ode.dynamics.tensors import placed, values_key
from dymag_ode.errors import FieldError
from dymag_ode.graph.graph import Graph
from dymag_ode.graph.inputs import CPU
from dymag_ode.graph.pattern import Index, Pattern

COLUMNS = 3
_MATES, _ALONE = 64, 6
_FLOAT32 = 1e-5  # a field may compute a part in float32, whose rounding changes with a tensor's shape
_REMEMBERED = 256
_passed: dict[Hashable, None] = {}


def probe(field: ODEFunc, graph: Graph, end: float, columns: int, gradients: bool) -> None:
    """Raise a `FieldError` unless the field keeps its contract on one graph of the input, up to the time `end`.

    `columns` is the width to try if the field mixes columns. A pass is remembered for the field's present values.
    """
    if is_built_in(field) or not graph.num_nodes:
        return
    try:
        key = values_key(field), field.linear, field.mixes_columns, end, columns, gradients
    except TypeError:
        key = None
    if key in _passed:
        return
    one = graph.representative()
    with torch.no_grad():
        for t in _times_to_try(end):
            trial = _Trial(field, one, t, columns)
            trial.same_answer_twice()
            if field.linear:
                _Trial(field, Spectrum(torch.linspace(0, 2, 7, dtype=torch.float64)), t, columns).linearity()
            if not field.mixes_columns:
                trial.separate_columns()
        trial.separate_components()
    if gradients:
        trial.differentiability()
    if key is not None and one.num_arcs:  # without edges, most of the trials prove nothing
        if len(_passed) >= _REMEMBERED:
            _passed.clear()
        _passed[key] = None


@torch.no_grad()
def probe_batch(field: ODEFunc, graph: Graph, end: float, columns: int) -> None:
    """Raise a `FieldError` if some graphs of the input get another derivative alone than beside the others.

    A pass says nothing of other graphs, so it is not remembered. A linear field sees only the Laplacian.
    """
    if is_built_in(field) or field.linear or len(filled := np.flatnonzero(np.diff(graph.ptr))) < 2:
        return

    def spread(keys: np.ndarray, count: int) -> Index:
        return np.argsort(keys, kind="stable")[np.linspace(0, len(keys) - 1, count).astype(int)]

    sizes, hubs = np.diff(graph.ptr)[filled], np.maximum.reduceat(graph.pattern.counts, graph.ptr[filled])
    alone = np.union1d(spread(sizes, _ALONE), spread(np.where(hubs, hubs, hubs.max()), 2))
    mates = np.union1d(alone, spread(sizes, _MATES))
    trial = _Trial(field, graph.select(filled[mates]), 0.37 * end, columns)
    trial.same_alone(np.searchsorted(mates, alone[hubs[alone] > 0]))


@torch.no_grad()
def reads_time(field: ODEFunc, graph: Graph, columns: int) -> bool:
    """Whether `rhs` uses `t`, which it does if it fails without one. Sampling times would miss a short pulse."""
    if is_built_in(field):
        return False
    trial = _Trial(field, graph.representative(), None, columns)
    try:
        trial.outputs(trial.inputs)
    except FieldError:
        return True
    return False


@torch.no_grad()
def uses_pool(field: ODEFunc, graph: Graph, end: float) -> bool:
    """Whether the field calls `graph.pool`, through which the components of one graph act on each other."""
    if is_built_in(field) or field.linear:
        return False
    trial = _Trial(field, graph.representative(), 0.0, 1)
    for trial.t in _times_to_try(end):
        trial.outputs(trial.inputs)
    return trial.system.graph.was_pooled


def _times_to_try(end: float) -> tuple[float, ...]:
    return 0.0, 0.37 * end, end


def uses_velocity(field: ODEFunc, u0: Tensor) -> bool:
    """Whether the initial state, for a `u0` of this shape, depends on `v0`."""
    field, zero = placed(field, CPU, torch.float64), torch.zeros(u0.shape, dtype=torch.float64)
    with torch.no_grad():
        return not torch.equal(call(field, "initial_state", zero, zero), call(field, "initial_state", zero, zero + 1))


def _agree(first: list[Tensor], second: list[Tensor], tolerance: float = 1e-9) -> bool:
    """Whether the tensors match, wherever they are finite, relative to their largest entry."""
    for one, other in zip(first, second, strict=True):
        if one.shape != other.shape:
            return False
        size = one.abs().nan_to_num(0, 0).max()
        if (one - other).abs().nan_to_num(0, 0).max() > tolerance * size or (one.isnan() != other.isnan()).any():
            return False
    return True


class _Trial:
    def __init__(self, field: ODEFunc, graph: Graph | Spectrum, t: float | None, columns: int) -> None:
        self.field, self.graph, self.t, self.name = field, graph, t, type(field).__name__
        self.system = self._bind(graph)
        self.random = torch.Generator().manual_seed(0)
        nodes = len(graph.lam) if isinstance(graph, Spectrum) else graph.num_nodes
        columns = columns if field.mixes_columns else COLUMNS
        # u0, v0 and a state, each [..., nodes, columns]. Most equations are defined between 0 and 1.
        u0, v0 = self._like(torch.empty(2, nodes, columns, dtype=torch.float64, device=graph.device))
        self.inputs = [u0, v0, self._like(self.system.unpack(self.system.initial_state(u0, v0)))]

    def _bind(self, graph: Graph | Spectrum) -> System:
        return System.bind(self.field, graph if isinstance(graph, Spectrum) else graph.to(graph.device, torch.float64))

    def _like(self, tensor: Tensor) -> Tensor:
        return (0.1 + 0.8 * torch.rand(tensor.shape, dtype=tensor.dtype, generator=self.random)).to(tensor.device)

    def outputs(self, inputs: list[Tensor], system: System | None = None) -> list[Tensor]:
        """What `initial_state`, `rhs` and `observe` make of the inputs."""
        system = system or self.system
        u0, v0, state = (each.clone() for each in inputs)
        start = system.unpack(system.initial_state(u0, v0))
        y = torch.view_as_real(state) if state.is_complex() else state
        results = [start, system.unpack(system.derivative(self.t, y)), system.observe(y)]
        if not torch.equal(state, inputs[2]):
            raise FieldError(f"{self.name} changes its state in place. Return a new tensor instead.")
        return results

    def same_answer_twice(self) -> None:
        if not _agree(self.outputs(self.inputs), self.outputs(self.inputs, self._bind(self.graph))):
            raise FieldError(
                f"{self.name} gives two different answers to one input, as dropout or other random noise does, so it "
                "is not deterministic and has no solution. Move the noise out of the field, or call field.eval()."
            )

    def linearity(self) -> None:
        assert isinstance(self.graph, Spectrum)
        other = [self._like(each) for each in self.inputs]
        base, more = self.outputs(self.inputs), self.outputs(other)
        for a, b in ((1.0, 1.0), (1e-3, -3e-3), (-700.0, 450.0)):
            mixed = self.outputs([a * one + b * two for one, two in zip(self.inputs, other, strict=True)])
            for method, got, one, two in zip(("initial_state", "rhs", "observe"), mixed, base, more, strict=True):
                if not _agree([a * one + b * two], [got]):
                    raise FieldError(
                        f"{self.name} says linear = True, but its {method} is not linear. Remove the claim."
                    )
        rolled = self.outputs([each.roll(1, -2) for each in self.inputs], self._bind(Spectrum(self.graph.lam.roll(1))))
        moved = self.outputs([torch.cat([each[..., :1, :], 2 * each[..., 1:, :]], -2) for each in self.inputs])
        if not _agree([each.roll(1, -2) for each in base], rolled) or not _agree(_first(base, -2), _first(moved, -2)):
            raise FieldError(
                f"{self.name} says linear = True, but it tells nodes apart, or mixes unconnected nodes, other than "
                "through graph.laplacian. Remove the claim."
            )

    def separate_columns(self) -> None:
        together = self.outputs(self.inputs)
        alone = self.outputs([each[..., -1:] for each in self.inputs])
        if not _agree([each[..., -1:] for each in together], alone):
            raise FieldError(
                f"{self.name} mixes columns, or treats them differently, but each column is an independent source. "
                "If its columns are feature channels, set mixes_columns = True and use dm.solve."
            )

    def separate_components(self) -> None:
        assert isinstance(self.graph, Graph)
        nodes = self.graph.num_nodes
        twice = [torch.cat([each, each], -2) for each in self.inputs]
        changed = [torch.cat([each, self._like(each)], -2) for each in self.inputs]
        try:
            union = self._bind(_doubled(self.graph, as_two_graphs=self.system.graph.was_pooled))
            before, after = self.outputs(twice, union), self.outputs(changed, union)
        except FieldError:
            return  # its parameters fit this one graph, so the cross-check is all that can be asked of it
        if not _agree(_first(before, -2, nodes), _first(after, -2, nodes)):
            raise FieldError(
                f"{self.name} mixes unconnected nodes, as a mean or a norm over all nodes does. Graphs are solved side "
                "by side, so reach other nodes only through graph.laplacian, adjacency, aggregate, softmax or pool."
            )

    def same_alone(self, graphs: Index) -> None:
        assert isinstance(self.graph, Graph)
        together = self.outputs(self.inputs)
        for place in graphs.tolist():
            nodes = slice(*self.graph.ptr[place : place + 2].tolist())
            system = self._bind(self.graph.select(np.array([place])))
            alone = self.outputs([each[..., nodes, :] for each in self.inputs], system)
            if not _agree(alone, [each[..., nodes, :] for each in together], _FLOAT32):
                raise FieldError(
                    f"{self.name} gives a graph another result beside other graphs. graph.num_nodes, or a maximum or "
                    "mean over all nodes or arcs, covers a whole batch. Take it for each graph, by graph.batch: a "
                    "graph's own size is graph.batch.bincount()[graph.batch]."
                )

    def differentiability(self) -> None:
        """Autograd's slope of `rhs` along a random direction, against a central difference."""
        state = self.inputs[2]
        y = torch.view_as_real(state) if state.is_complex() else state
        direction, weight, step = self._like(y) - 0.5, self._like(y) - 0.5, 1e-6
        with torch.enable_grad():
            slope = self.system.derivative(self.t, leaf := y.detach().requires_grad_())
            grad = torch.autograd.grad(slope, leaf, weight, allow_unused=True)[0] if slope.requires_grad else None
        with torch.no_grad():
            ahead, behind = (self.system.derivative(self.t, y + side * step * direction) for side in (1, -1))
        terms = weight * (ahead - behind) / (2 * step)
        claimed = 0 if grad is None else (grad * direction).sum()
        if (terms.sum() - claimed).abs() > 1e-2 * terms.norm() + 1e-7 * slope.norm():
            raise FieldError(
                f"Autograd's derivative of {self.name}.rhs is not its true one, so gradients would be wrong. Do not "
                "detach the state or leave torch, and pass create_graph=True to autograd.grad."
            )


def _first(tensors: list[Tensor], axis: int, count: int = 1) -> list[Tensor]:
    return [each.narrow(axis, 0, count) for each in tensors]


def _doubled(graph: Graph, as_two_graphs: bool) -> Graph:
    """Two copies of one graph, as a batch or as the components of one."""
    pattern, nodes, arcs = graph.pattern, graph.num_nodes, graph.num_arcs
    both = Pattern(np.append(pattern.indptr, pattern.indptr[1:] + arcs), np.append(pattern.src, pattern.src + nodes))
    ptr = np.array([0, nodes, 2 * nodes] if as_two_graphs else [0, 2 * nodes])
    return graph.rebuilt(both, ptr, np.tile(np.arange(nodes), 2), np.tile(np.arange(arcs), 2))
