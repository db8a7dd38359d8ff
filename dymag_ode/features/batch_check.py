"""Check a non-linear field on every graph of a batch, so that whether one passes does not depend on the others.

Chaos on one graph says nothing about another, so a sample of the batch will not do. Small graphs are solved and checked
side by side, and those that pass with a wide margin are done. Any other graph is solved as if it were the whole input.
"""

from __future__ import annotations  # keeps inspect.signature from evaluating names under TYPE_CHECKING

from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import torch
from torch import Tensor

from dymag_ode.dynamics.base import is_built_in
from dymag_ode.errors import SolverError
from dymag_ode.features.accuracy import feature_errors, is_checked_whole
from dymag_ode.features.threads import in_threads
from dymag_ode.graph.blocks import SourceBlock
from dymag_ode.graph.pattern import Index
from dymag_ode.integrate.check import MARGIN, errors_by_graph
from dymag_ode.integrate.routes import DirectPlan, RoutePlanner

if TYPE_CHECKING:
    from dymag_ode.features.engine import MomentEngine, SourceMoments


class _Solved(NamedTuple):
    """A block under one plan."""

    plan: DirectPlan
    u: Tensor
    moments: Tensor
    nfe: int


class _Passed(NamedTuple):
    """Sources that passed under one plan."""

    plan: DirectPlan
    members: Index
    moments: Tensor
    nfe: int
    error: float


def checked_graph_by_graph(engine: MomentEngine) -> Iterator[SourceMoments]:
    """The moments of all the engine's sources."""
    planner, owners = engine.planner, engine.owners
    plans = _plans(planner)
    is_small = is_checked_whole(np.bincount(owners)[owners], np.diff(engine.graph.ptr)[owners])
    blocks, with_gradients = engine.blocks(np.flatnonzero(is_small)), defaultdict(list)
    jobs = (partial(_side_by_side, engine, plans, block) for block in blocks)
    with closing(in_threads(jobs, engine.threads(blocks, engine.checked_states))) as results:
        for passed, doubtful in results:
            for each in passed:
                planner.recorder.route("direct", each.error)
                if planner.gradients:
                    with_gradients[each.plan].append(each.members)
                else:
                    planner.recorder.forward(each.nfe)
                    yield each.members, each.moments
            yield from _one_by_one(engine, doubtful)
    for plan, members in with_gradients.items():
        yield from engine.direct(plan, np.concatenate(members))
    yield from _one_by_one(engine, np.flatnonzero(~is_small))


def _plans(planner: RoutePlanner) -> list[DirectPlan]:
    """Ever tighter plans. Each is checked against the next."""
    first, *tighter = planner.direct_plans()
    if not is_built_in(planner.field):  # it may lose digits in float32, which a tighter step would not show
        tighter = [replace(plan, dtype=torch.float64) for plan in tighter]
    return [first, *(tighter or [planner.reference_plan(first.control)])]


@torch.no_grad()
def _side_by_side(engine: MomentEngine, plans: list[DirectPlan], block: SourceBlock) -> tuple[list[_Passed], Index]:
    """Tighten the solve of the graphs that have not passed yet. Also returns the sources that never did."""
    check, passed, looser = engine.planner.cross_check, [], None
    # The tighter of two solves that agree has a margin of its own. It is the result, unless the user set the
    # tolerance, or the plan must be run again for gradients.
    keeps_tighter = len(plans[0].control.attempts()) > 1 and not engine.planner.gradients
    engine.reserve_check([block])
    spent = 0
    for plan in plans:
        graph, start = engine.graph.select(block.graphs), engine.start(block)
        try:
            u, _, nfe = plan.solve(plan.bind(graph), start)
        except SolverError:  # alone, the graph that caused it is named
            break
        spent += nfe
        solved = _Solved(plan, u, engine.moments(block, u), nfe)
        if looser is not None:
            errors = errors_by_graph(graph, start.size, looser.u, u).max(1)
            is_good = errors <= (check.limit if keeps_tighter else check.limit / MARGIN)
            place = block.graphs.searchsorted(engine.owners[block.members])
            by_source = feature_errors(engine.sources[block.members], looser.moments, solved.moments)
            is_good[place[by_source > check.feature_limit]] = False
            if (good := is_good[place]).any():
                kept, error = solved if keeps_tighter else looser, errors[is_good].max().item()
                passed.append(_Passed(kept.plan, block.members[good], kept.moments[good], kept.nfe, error))
            if good.all():
                block = replace(block, members=block.members[:0])
                break
            is_left = ~is_good[graph.membership]
            block = SourceBlock(
                block.graphs[~is_good], block.nodes[is_left], block.members[~good], block.columns[~good]
            )
            solved = _Solved(plan, u[:, is_left, : block.width], solved.moments[~good], nfe)
        looser = solved
    # The solves that passed give results, unless they are run again for gradients.
    useful = 0 if engine.planner.gradients else sum(each.nfe for each in passed)
    engine.planner.recorder.check(spent - useful)
    return passed, block.members


def _one_by_one(engine: MomentEngine, members: Index) -> Iterator[SourceMoments]:
    members = members[np.argsort(engine.owners[members], kind="stable")]
    for some in np.split(members, np.flatnonzero(np.diff(engine.owners[members])) + 1) if len(members) else ():
        try:
            for rows, moments in engine.alone(some).moment_chunks():
                yield some[rows], moments
        except SolverError as error:
            if not getattr(error, "graphs", None):
                number = engine.graph.input_numbers[engine.owners[some[0]]]
                error.args = (f"On graph {number} (counted from 0): {error}",)
            raise
