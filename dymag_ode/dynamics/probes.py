"""Test a user's field on random states, to confirm what the features and the spectral route rely on."""

import math

import numpy as np
import torch
from torch import Tensor, nn

from dymag_ode.dynamics.base import ODEFunc, has_noise, is_built_in
from dymag_ode.dynamics.inspection import FieldMemory, inspect, random_like
from dymag_ode.dynamics.layout import parts_of
from dymag_ode.dynamics.side_effects import untouched
from dymag_ode.dynamics.spectrum import Spectrum
from dymag_ode.dynamics.system import System, Traits, call, times_to_try
from dymag_ode.dynamics.tensors import map_tensors, placed
from dymag_ode.errors import FieldError
from dymag_ode.graph.graph import Graph
from dymag_ode.graph.inputs import CPU
from dymag_ode.graph.pattern import Index, Pattern

COLUMNS = 3
_MATES, _ALONE = 64, 6
_FLOAT32 = 1e-5  # a field may compute a part in float32, whose rounding changes with a tensor's shape
_passed: FieldMemory[Traits] = FieldMemory()


def probe(field: ODEFunc, graph: Graph, end: float, gradients: bool) -> Traits:
    """The traits of a field whose sources are to be packed into columns, and whose graphs are to be joined.

    Raises a `FieldError` unless the field allows that on one graph of the input, up to the time `end`. Its parameters
    are perturbed, so that a pass speaks for all their values, and is remembered for its class, settings and shapes.
    """
    if is_built_in(field) or not graph.num_nodes:
        return Traits()
    purpose = field.linear, field.mixes_columns, round(4 * math.log2(end or 1)), gradients  # a learned time drifts
    return _passed.recall(
        field, purpose, lambda: _probed(field, graph.representative(), end, gradients), graph.num_arcs > 0
    )


def _probed(field: ODEFunc, graph: Graph, end: float, gradients: bool) -> Traits:
    name, ones = type(field).__name__, torch.ones(graph.num_nodes, COLUMNS)
    if has_noise(field):
        raise FieldError(f"{name} has noise, so it has no one solution. Only dm.solve takes it, on the direct route.")
    traits = inspect(
        field, graph, graph.device, torch.float64, lambda system: _begin(system, ones), end, gradients, by_columns=True
    )
    if traits.draws:
        raise FieldError(
            f"{name} gives two different answers to one input, as dropout or other random noise does, so it "
            "is not deterministic. Call field.eval(), or use dm.solve with a fixed step."
        )
    if traits.reads_changed_buffers:
        raise FieldError(f"{name} changes as it is evaluated, as spectral normalisation does. Call field.eval() first.")
    if torch.float64 not in traits.dtypes:
        raise FieldError(
            f"{name} fails in float64, as it does with a float32 tensor in a closure or with a scripted module. Hold "
            "such tensors as attributes of the field, or use dm.solve on the direct route."
        )
    with torch.no_grad(), untouched(field):
        moved = _perturbed(field)
        for t in times_to_try(end):
            trial = _Trial(moved, graph, t, traits)
            if field.linear:
                _Trial(moved, Spectrum(torch.linspace(0, 2, 7, dtype=torch.float64)), t, traits).linearity()
            trial.separate_columns()
        trial.separate_components()
    return traits


def _begin(system: System, like: Tensor) -> Tensor:
    u0, v0 = random_like(like.expand(2, -1, -1).to(system.graph.device, system.graph.dtype), 0)
    return system.initial_state(u0, v0)


def _perturbed(field: ODEFunc) -> ODEFunc:
    """A copy with other values for all that is learned. A parameter that starts at zero can hide what a field does."""
    seeds = iter(range(1, 2**31))

    def moved(tensor: Tensor) -> Tensor:
        is_learned = tensor.requires_grad or isinstance(tensor, nn.Parameter)
        if not (is_learned and (tensor.is_floating_point() or tensor.is_complex())):
            return tensor
        return tensor.detach() + 0.1 * random_like(tensor, next(seeds))

    return map_tensors(field, moved)


@torch.no_grad()
def probe_batch(field: ODEFunc, graph: Graph, end: float, traits: Traits) -> None:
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
    with untouched(field):
        trial = _Trial(field, graph.select(filled[mates]), 0.37 * end, traits)
        trial.same_alone(np.searchsorted(mates, alone[hubs[alone] > 0]))


@torch.no_grad()
def uses_pool(field: ODEFunc, graph: Graph, end: float) -> bool:
    """Whether the field calls `graph.pool`, through which the components of one graph act on each other."""
    if is_built_in(field) or field.linear:
        return False
    with untouched(field):
        trial = _Trial(field, graph.representative(), 0.0, probe(field, graph, end, False))
        for trial.t in times_to_try(end):
            trial.outputs(trial.inputs)
    return trial.system.graph.was_pooled


@torch.no_grad()
def uses_velocity(field: ODEFunc, shape: torch.Size) -> bool:
    """Whether the initial state, for a `u0` of this shape, depends on `v0`."""
    shape = torch.Size([shape[0], 1]) if is_built_in(field) and not field.mixes_columns else shape
    field, zero = placed(field, CPU, torch.float64), torch.zeros(shape, dtype=torch.float64)
    with untouched(field):
        try:
            states = [parts_of(call(field, "initial_state", zero, v0)) for v0 in (zero, zero + 1)]
        except FieldError:  # it may work only as the solve will place it
            return True
    return not all(map(torch.equal, *states, strict=False))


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
    def __init__(self, field: ODEFunc, graph: Graph | Spectrum, t: float, traits: Traits) -> None:
        self.field, self.graph, self.t, self.traits, self.name = field, graph, t, traits, type(field).__name__
        self.system, self.seeds = self._bind(graph), iter(range(2**31))
        nodes = len(graph.lam) if isinstance(graph, Spectrum) else graph.num_nodes
        # u0, v0 and a state, each [..., nodes, columns]
        u0, v0 = self._like(torch.empty(2, nodes, COLUMNS, dtype=torch.float64, device=graph.device))
        self.inputs = [u0, v0, self._like(self.system.unpack(self.system.initial_state(u0, v0)))]

    def _bind(self, graph: Graph | Spectrum) -> System:
        view = graph if isinstance(graph, Spectrum) else graph.to(graph.device, torch.float64)
        return System.bind(self.field, view, traits=self.traits)

    def _like(self, tensor: Tensor) -> Tensor:
        return random_like(tensor, next(self.seeds))

    def outputs(self, inputs: list[Tensor], system: System | None = None) -> list[Tensor]:
        """What `initial_state`, `rhs` and `observe` make of the inputs."""
        system = system or self.system
        u0, v0, state = (each.clone() for each in inputs)
        with untouched(system.field):
            start = system.unpack(system.initial_state(u0, v0))
            y = torch.view_as_real(state) if state.is_complex() else state
            return [start, system.unpack(system.derivative(self.t, y)), system.observe(y)]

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


def _first(tensors: list[Tensor], axis: int, count: int = 1) -> list[Tensor]:
    return [each.narrow(axis, 0, count) for each in tensors]


def _doubled(graph: Graph, as_two_graphs: bool) -> Graph:
    """Two copies of one graph, as a batch or as the components of one."""
    pattern, nodes, arcs = graph.pattern, graph.num_nodes, graph.num_arcs
    both = Pattern(np.append(pattern.indptr, pattern.indptr[1:] + arcs), np.append(pattern.src, pattern.src + nodes))
    ptr = np.array([0, nodes, 2 * nodes] if as_two_graphs else [0, 2 * nodes])
    return graph.rebuilt(both, ptr, np.tile(np.arange(nodes), 2), np.tile(np.arange(arcs), 2))
