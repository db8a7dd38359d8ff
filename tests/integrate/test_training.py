"""What a training loop repeats: converting the graph, inspecting the field, and the check."""

import gc
import weakref

import networkx as nx
import numpy as np
import pytest
import torch
from torch import nn

import dymag_ode as dm
from dymag_ode.graph import convert
from tests import references as ref
from tests.integrate.problems import DATA, U0, A, assert_solved, field, leaf


def learner(**claims):
    rhs = (
        (lambda self, t, u, g: -self.c * g.laplacian(u))
        if claims
        else lambda self, t, u, g: -self.c * g.laplacian(u.tanh())
    )
    return field(rhs, {"c": nn.Parameter(torch.tensor(1.0))}, **claims)


def is_checked(mine, graph=DATA, **options):
    with dm.record() as stats:
        dm.solve(graph, mine, U0, **{"times": [2]} | options)
    assert (stats.check_nfe > 0) == (stats.error is not None)
    return stats.error is not None


def test_training_is_checked_at_growing_intervals():
    mine = learner()
    assert [step for step in range(30) if is_checked(mine)] == [0, 9, 26]
    mine = learner(linear=True)
    assert [step for step in range(12) if is_checked(mine)] == [0, 9]


def test_anything_else_is_checked_at_once():
    mine = learner()
    assert is_checked(mine) and not is_checked(mine)
    assert is_checked(mine, ref.as_data(A > 0))
    assert is_checked(mine, times=[3])
    assert is_checked(mine, solver=dm.Solver("rk4", step_size=0.1))
    mine.c.data *= 10  # which shifts the number of steps
    assert is_checked(mine, times=[3])
    with torch.no_grad():
        assert is_checked(mine) and is_checked(mine)
    mine.eval()
    assert is_checked(mine) and is_checked(mine)


def test_the_tolerance_that_passed_is_kept():
    mine, counts = learner(), []
    for check in (1e-3, 3e-8, 3e-8):
        with dm.record() as stats:
            dm.solve(DATA, mine, U0, times=[2], check=check, dtype=torch.float32)
        counts.append(stats.nfe)
    assert counts[0] < counts[1] == counts[2]
    assert stats.check_nfe == 0


@pytest.mark.parametrize(
    ("term", "is_kinked"),
    [(lambda c, u: (c * u).relu(), True), (lambda c, u: c * u.abs(), True), (lambda c, u: c.abs() * u.tanh(), False)],
    ids=["relu", "abs", "only in a parameter"],
)
def test_only_gradients_across_a_kink_take_short_steps(term, is_kinked):
    c = leaf(0.5)
    mine = field(lambda self, t, u, graph: term(c, u) - graph.laplacian(u))
    for gradients in (True, False):
        with dm.record() as stats, torch.set_grad_enabled(gradients):
            dm.solve(DATA, mine, U0, times=[1])
        assert (stats.nfe > 600) == (is_kinked and gradients)


def test_a_solve_leaves_nothing_for_the_garbage_collector():
    mine = learner()
    assert is_checked(mine)
    gc.disable()
    try:
        u0 = leaf(U0)
        solution = dm.solve(DATA, mine, u0, times=[2])
        held = [weakref.ref(each) for each in (u0, solution.u, solution.state)]
        del u0, solution
        assert [each() for each in held] == [None] * 3
    finally:
        gc.enable()


def test_a_solve_that_failed_its_check_fails_again():
    mine = learner()
    for _ in range(2):
        with pytest.raises(dm.CheckError):
            is_checked(mine, solver=dm.Solver("euler", step_size=0.5))


def test_a_reference_that_fails_says_that_it_was_the_check():
    mine = field(lambda self, t, u, graph: u * u)
    with pytest.raises(dm.CheckError, match=r"tighter one that checks it.*diverged"):
        dm.solve(DATA, mine, np.ones(9), times=[2], solver=dm.Solver("euler", step_size=0.5))


def test_a_reference_that_chatters_fails_soon():
    calls = []
    mine = field(lambda self, t, u, graph: calls.append(t) or -u.sign())
    with pytest.raises(dm.CheckError, match=r"tighter one that checks it.*step limit"):
        dm.solve(DATA, mine, U0, times=[1], solver=dm.Solver(rtol=1e-2, atol=1e-2))
    assert len(calls) < 20_000


def test_a_graph_is_converted_once_unless_it_changed_in_place(monkeypatch):
    conversions, clean = [], convert.clean_arcs
    monkeypatch.setattr(convert, "clean_arcs", lambda *given: conversions.append(1) or clean(*given))
    adjacency = np.triu(ref.random_adjacency(9, 0.3, 11, weighted=True))
    data = ref.as_data(adjacency, source=torch.zeros(9, 1))
    mine = field(lambda self, t, u, graph: graph.node["source"] - graph.laplacian(u))

    def assert_right(count):
        dense = np.zeros((9, 9))
        dense[tuple(data.edge_index)] = data.edge_weight
        u = dm.solve(data, mine, U0, times=[1], laplacian="combinatorial").u
        assert_solved(u, lambda _: ref.heat(dense + dense.T, "combinatorial", [1]) @ U0 + data.source.numpy())
        assert len(conversions) == count

    assert_right(1)
    data.source += 1
    assert_right(1)
    data.edge_weight.numpy()[0] *= 3  # which torch does not count as a change
    assert_right(2)
    data.edge_index.numpy()[:] = 8 - data.edge_index.numpy()
    assert_right(3)


def test_a_field_that_changes_the_degrees_in_place_leaves_the_next_solve_alone():
    prepare = {"prepare": lambda self, graph: {"rates": graph.degree.pow_(-0.5)}}
    mine = field(lambda self, t, u, graph: -graph.prepared["rates"] * u, **prepare)
    for _ in range(2):
        assert_solved(dm.solve(DATA, mine, U0, times=1).u, lambda _: [np.exp(-(A.sum(1)[:, None] ** -0.5)) * U0])


def test_a_networkx_graph_and_learned_weights_are_followed():
    graph = nx.path_graph(9)
    for _ in range(2):
        assert_solved(
            dm.solve(graph, "heat", U0, times=1).u, lambda _: ref.heat(nx.to_numpy_array(graph), times=[1]) @ U0
        )
        graph.add_edge(0, 8)
    upper = np.triu(A) > 0
    data = ref.as_data(upper, edge_weight=leaf(A[upper], torch.float64))

    def exact(weights):
        dense = np.zeros((9, 9))
        dense[upper] = weights
        return ref.heat(dense + dense.T, times=[1]) @ U0

    for _ in range(2):
        assert_solved(dm.solve(data, "heat", U0, times=1, route="direct").u, exact, data.edge_weight)


def test_a_field_that_counts_its_calls_is_inspected_once():
    def rhs(self, t, u, graph):
        self.calls += 1
        return -u

    mine = field(rhs, {"calls": 0})
    for _ in range(2):
        before = mine.calls
        with dm.record() as stats, torch.no_grad():
            dm.solve(DATA, mine, U0, check=None)
    assert mine.calls - before == stats.nfe
