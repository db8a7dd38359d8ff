"""Compute one field's moments for many sources, a chunk at a time. The fast paths are chosen here, and only here."""

import math
import weakref
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import replace
from functools import cached_property, partial

import numpy as np
import torch
from torch import Tensor

from dymag_ode.dynamics.base import ODEFunc, is_built_in
from dymag_ode.dynamics.probes import uses_pool
from dymag_ode.dynamics.system import System
from dymag_ode.features.accuracy import checked_sources, feature_errors
from dymag_ode.features.batch_check import checked_graph_by_graph
from dymag_ode.features.compiled import CompiledMoments, WorkspaceTooSmall
from dymag_ode.features.options import FeatureOptions
from dymag_ode.features.recompute import recomputed
from dymag_ode.features.shells import MOMENT_COPIES, Shells
from dymag_ode.features.sources import Sources
from dymag_ode.features.threads import in_threads
from dymag_ode.graph.blocks import SourceBlock, ball, components, local_rank, pack
from dymag_ode.graph.graph import Graph
from dymag_ode.graph.memory import free_memory, require_memory
from dymag_ode.graph.pattern import Index
from dymag_ode.graph.product import Operator
from dymag_ode.integrate.direct import InitialCondition, first_state
from dymag_ode.integrate.footprint import check_bytes, solve_bytes
from dymag_ode.integrate.polynomial import Polynomial
from dymag_ode.integrate.routes import DirectPlan, RoutePlanner
from dymag_ode.kernels import switch
from dymag_ode.kernels.simd import BLOCK

# On a CPU, a block of this many nodes × columns keeps a step's stages in the cache.
BLOCK_ENTRIES = 2**17
# A chunk holds about this many numbers at most.
MAX_CHUNK_VALUES = 2**21

SourceMoments = tuple[Index, Tensor]  # some of the sources, and their moments [sources, T, K, M]


class MomentEngine:
    """Computes the moments of `sources` under one field.

    `dtype` is the least precision that they must have. `is_part` says that other engines add to the same result.
    """

    def __init__(
        self,
        graph: Graph,
        field: ODEFunc,
        sources: Sources,
        options: FeatureOptions,
        device: torch.device,
        dtype: torch.dtype,
        is_part: bool = False,
    ) -> None:
        self.graph, self.sources, self.options, self.device, self.dtype = graph, sources, options, device, dtype
        velocity = sources.velocity is not None
        engine = weakref.proxy(self)  # in a cycle with its planner, all that it holds would outlive the call
        sample, errors = partial(MomentEngine._sample, engine), partial(MomentEngine._largest_feature_error, engine)
        self.planner = RoutePlanner(
            field, graph, options, device, sample, velocity, sources.needs_gradient, feature_error_fn=errors
        )
        self.field, self.is_part = field, is_part

    def moment_chunks(self) -> Iterator[SourceMoments]:
        """The moments of all the sources, by the fastest path that suits the field. They come in any order."""
        may_be_chaotic = not self.field.linear and self.options.route in ("auto", "direct")
        if may_be_chaotic and self.options.check not in (None, math.inf) and np.ptp(self.owners):
            return checked_graph_by_graph(self)
        if isinstance(plan := self.planner.plan(), DirectPlan):
            return self.direct(plan, np.arange(len(self.sources)))
        return self._compiled(plan) if self._compiles(plan) else self._recurrence(plan, self._local_order())

    @cached_property
    def owners(self) -> Index:
        """Each source's graph."""
        return self.graph.membership[self.sources.nodes[:, 0]]

    def alone(self, members: Index) -> MomentEngine:
        """An engine for some sources of one graph, which knows nothing of the other graphs."""
        owner, sources = self.owners[members[:1]], self.sources[members]
        sources = replace(sources, nodes=sources.nodes - self.graph.ptr[owner])
        return type(self)(
            self.graph.select(owner), self.field, sources, self.options, self.device, self.dtype, is_part=True
        )

    def _compiles(self, polynomial: Polynomial) -> bool:
        """Whether the Chebyshev kernels can do the job. Otherwise `_recurrence` does it in plain torch."""
        graph, sources = self.graph, self.sources
        learned = sources.needs_gradient or (graph.needs_gradient and torch.is_grad_enabled())
        plain = sources.velocity is None and not polynomial.coefficients.is_complex()
        return switch.use_kernels(self.device) and plain and graph.hops is graph.operator.pattern and not learned

    def _local_order(self) -> Index:
        """The sources, with neighbours next to each other. Within small graphs any order will do."""
        roots = self.sources.nodes[:, 0]
        if len(roots) <= BLOCK or self.graph.num_nodes <= 2 * BLOCK:
            return np.arange(len(roots))
        small = np.diff(self.graph.ptr).max() <= 8 * BLOCK
        return np.argsort(roots if small else local_rank(self.graph)[roots], kind="stable")

    def _compiled(self, polynomial: Polynomial) -> Iterator[SourceMoments]:
        options, order = self.options, self._local_order()
        compiled = CompiledMoments(self.graph, polynomial, options, self.dtype)
        # A chunk is also short enough, in products with an arc, that progress shows and Ctrl-C is heard.
        arcs = 1 + self.graph.num_arcs // self.graph.num_graphs
        count = min(MAX_CHUNK_VALUES // (options.num_times * options.hops * options.moments), 2**32 // arcs)
        count = max(count // BLOCK, 4 * torch.get_num_threads() if options.num_times < 1000 else 1) * BLOCK
        for first in range(0, len(order), count):
            members = order[first : first + count]
            try:
                is_all = len(order) <= BLOCK  # and so they are in their own order
                h = compiled.moments(self.sources if is_all else self.sources[members])
            except WorkspaceTooSmall:
                compiled.workspaces.clear()
                yield from self._recurrence(polynomial, order[first:])
                return
            yield members, h

    @cached_property
    def _entries(self) -> int:
        """How many nodes × columns a block may have. Each needs room for its snapshots and a step's stages."""
        each = 8 * (4 * self.options.num_times + 32)
        if self.device.type == "cuda":
            return min(free_memory(self.device) // (4 * each) // (32 if self.planner.gradients else 1), 2**26)
        return min(BLOCK_ENTRIES, 2**29 // each)

    @cached_property
    def _parts(self) -> Index:
        """A label for each node. Nodes with different labels never act on each other, so they can share a column."""
        is_pooled = uses_pool(self.field, self.graph, self.options.time_values()[-1])
        return self.graph.membership if is_pooled else components(self.graph)

    def blocks(self, members: Index) -> list[SourceBlock]:
        blocks = pack(self.graph, self._parts, self.sources.nodes[members, 0], self._entries)
        return [replace(block, members=members[block.members]) for block in blocks]

    def start(self, block: SourceBlock) -> InitialCondition:
        return self.sources.start(self._parts, block, self.device)

    @property
    def checked_states(self) -> int:
        """How many states of a block its check holds."""
        return 4 * self.options.num_times + 16

    def _reserve(self, block: SourceBlock, solving: int, pairs: int) -> None:
        """Raise a `LimitError` unless there is room for `solving` bytes, and for the moments of `pairs` entries."""
        options = self.options
        powers = pairs * (4 + options.moments * self.planner.gradients)
        moments = MOMENT_COPIES * len(block.members) * options.hops * options.moments
        what = f"{options.num_times:,} snapshots of {len(block.nodes):,} nodes"
        size = solving + 8 * options.num_times * (powers + moments)
        require_memory(size, what, "Ask for fewer times, hops or moments.", self.device)

    def _reserve_solve(self, block: SourceBlock, plan: Polynomial | DirectPlan, shells: Shells) -> None:
        entries, pairs = len(block.nodes) * block.width, len(shells.entries)
        kept = entries if isinstance(plan, DirectPlan) else pairs
        self._reserve(block, solve_bytes(self.planner, plan, entries, kept, entries), pairs)

    def reserve_check(self, blocks: list[SourceBlock]) -> None:
        """Raise a `LimitError` unless there is room to check these blocks together."""
        checking = check_bytes(self.planner, sum(len(block.nodes) * block.width for block in blocks))
        for block in blocks:
            self._reserve(block, checking, 0)

    @cached_property
    def _sampled(self) -> Index:
        """The sources that the check solves."""
        return checked_sources(self.graph, self.sources, self.owners)

    def _sample(self) -> list[tuple[Graph, InitialCondition]]:
        blocks = self.blocks(self._sampled)
        self.reserve_check(blocks)
        return [(self.graph.select(block.graphs), self.start(block)) for block in blocks]

    def _largest_feature_error(self, got: list[Tensor], want: list[Tensor]) -> float:
        return max(
            feature_errors(self.sources[block.members], self.moments(block, u), self.moments(block, exact)).max()
            for block, u, exact in zip(self.blocks(self._sampled), got, want, strict=True)
        )

    def moments(self, block: SourceBlock, u: Tensor) -> Tensor:
        """`[sources, T, K, M]`, from the block's snapshots."""
        return self._shells(block).snapshot_moments(u, self.options.moments)

    def _shells(self, block: SourceBlock) -> Shells:
        return Shells.find(self.graph.hops, block, self.sources.nodes[block.members], self.options.hops, self.device)

    def _recurrence(self, polynomial: Polynomial, members: Index) -> Iterator[SourceMoments]:
        blocks = self.blocks(members)
        precision = polynomial.precision(self.graph, self.options.dtype)
        whole = polynomial.doubled(self.graph.operator).to(self.device, precision)

        def moments(block: SourceBlock, holder: tuple[Polynomial, Operator, Sources]) -> Tensor:
            polynomial, operator, sources = holder
            if len(block.graphs) == 1 and switch.use_kernels(self.device):  # a GPU is faster than this search
                radius = max(self.options.hops, (self.options.hops + polynomial.degree) // 2)
                reached = ball(operator.pattern, sources.nodes[block.members], radius, len(block.nodes) // 2)
                block = block if reached is None else replace(block, nodes=reached)
            shells, start = self._shells(block), sources.start(self._parts, block, self.device)
            self._reserve_solve(block, polynomial, shells)
            u = polynomial.apply(operator.restrict(block.nodes), start, shells.entries)
            return shells.moments(u, self.options.moments)

        holder = polynomial, whole, self.sources
        for block in blocks:
            again = self.planner.gradients and len(blocks) > 1
            yield block.members, recomputed(partial(moments, block), holder, []) if again else moments(block, holder)

    def _reduction(self, block: SourceBlock, plan: DirectPlan, sources: Sources) -> Callable[[Tensor], Tensor]:
        """What turns a block's snapshots into its result, once there is room to solve it."""
        shells = self._shells(block)
        self._reserve_solve(block, plan, shells)
        return lambda u: shells.snapshot_moments(u, self.options.moments)

    def direct(self, direct: DirectPlan, members: Index) -> Iterator[SourceMoments]:
        """The moments of some sources, under a plan that has passed its check."""
        blocks, states = self.blocks(members), 2 * self.options.num_times + 16
        checked = direct.checked if direct.checked and len(self._sampled) == len(self.sources) else None
        is_all = len(blocks) == 1 and len(members) == len(self.sources) and not self.is_part
        again, counts = self.planner.gradients and not is_all, dict[int, int]()
        direct.recorder.check(-checked.nfe if checked else 0)  # the check's solve is the result, and counts as that

        def moments(block: SourceBlock, holder: tuple[System, Sources, Tensor]) -> Tensor:
            system, sources, times = holder
            reduce, start = self._reduction(block, direct, sources), sources.start(self._parts, block, self.device)
            u, _, counts[id(block)] = checked or replace(direct, times=times).solve(system, start)
            return reduce(u)

        def jobs() -> Iterator[Callable[[], Tensor]]:
            graphs, hidden = None, []
            for block in blocks:
                if graphs is None or not np.array_equal(graphs, block.graphs):
                    graphs, system = block.graphs, direct.bind(self.graph.select(block.graphs))
                    if again:
                        y = first_state(system, InitialCondition(torch.ones(len(block.nodes), 1)))
                        hidden = system.hidden_tensors(y, self.planner.end)
                job, holder = partial(moments, block), (system, self.sources, direct.times)
                yield partial(recomputed, job, holder, hidden) if again else partial(job, holder)

        with closing(in_threads(jobs(), 1 if self.planner.gradients else self.threads(blocks, states))) as results:
            for block, h in zip(blocks, results, strict=True):
                direct.recorder.forward(counts[id(block)])
                yield block.members, h

    def threads(self, blocks: list[SourceBlock], states: int) -> int:
        """How many blocks to solve at once. A user's field may not be thread-safe, and all threads get a gigabyte."""
        if not (blocks and is_built_in(self.field) and self.device.type == "cpu"):
            return 1
        largest = 8 * states * max(len(block.nodes) * block.width for block in blocks)
        return min(torch.get_num_threads(), len(blocks), 2**30 // largest)
