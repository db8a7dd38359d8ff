"""Bounds, margins and cache keys that the broad comparisons are too forgiving to see."""

import math

import networkx as nx
import numpy as np
import pytest
import scipy.sparse as sp
import torch

import dymag_ode as dm
from dymag_ode.graph.convert import as_graph
from dymag_ode.graph.options import GraphOptions
from tests import references as ref

A = ref.random_adjacency(12, 0.3, 0)


def test_sprotts_colours_see_two_rounds_of_neighbours():
    """On a path they tell 0, 1, 2 and more hops from an end, and seven ordered pairs of those are adjacent."""
    assert len(dm.Sprott().couplings(nx.path_graph(12)).values().unique()) == 7


def test_the_torch_path_keeps_every_node_from_which_a_wave_returns():
    path, signal = nx.to_numpy_array(nx.path_graph(120)), torch.ones(120, requires_grad=True)
    h = dm.node_features(sp.csr_array(path), "wave", signal=signal, velocity=torch.zeros(120), nodes=[60], hops=1)
    np.testing.assert_allclose(h.detach()[0, 0], ref.features(path, ref.wave(path))[60, :, :1], rtol=2e-3, atol=1e-5)


def test_a_solve_without_a_velocity_is_not_reused_for_one_with():
    still, pushed = (
        dm.solve(sp.csr_array(A), dm.Wave(0.77), np.zeros(12), velocity=v).u for v in (None, np.eye(12)[0])
    )
    assert not still.any()
    assert pushed[0, 0] > 0.5


def test_the_series_is_cut_at_a_millionth():
    u = dm.solve(sp.csr_array(A), "heat", np.eye(12), route="chebyshev").u
    np.testing.assert_allclose(u, ref.heat(A), rtol=0, atol=1.5e-6)


def test_the_loosest_tolerances_must_pass_the_check_tenfold():
    def error(check):
        with dm.record() as stats:
            dm.node_features(sp.csr_array(A), "sprott", check=check)
        return stats.error

    loosest = error(math.inf)
    assert error(11 * loosest) == loosest > error(9 * loosest)


def test_a_small_moment_keeps_the_promise_though_every_entry_passed_the_check():
    adjacency, size = ref.random_adjacency(12, 0.25, 348, weighted=True), 2e-3
    couplings = dm.Sprott().couplings(sp.csr_array(adjacency)).to_dense().numpy()
    u = ref.integrated(lambda t, u: np.tanh(couplings @ u * size) / size - 0.25 * u, np.eye(12)) * size
    h = dm.node_features(sp.csr_array(adjacency), "sprott", signal=np.full(12, size), hops=1, moments=6)
    ref.assert_promise(h[:, 0], ref.features(adjacency, u, 1, 6), size)


def test_directions_may_differ_by_rounding_and_no_more():
    dm.node_features(sp.csr_array([[0, 1], [1 + 5e-6, 0]]))
    with pytest.raises(dm.InputError, match="one way"):
        dm.node_features(sp.csr_array([[0, 1], [1 + 2e-5, 0]]))


@torch.no_grad()
def test_one_graph_gets_each_signals_own_context():
    graph, field, signal = as_graph(sp.csr_array(A), GraphOptions()), dm.Heat(), torch.arange(12.0)
    first, second = (
        dm.node_features(graph, field, signal=each, context=True)[..., -1, 0] for each in (signal, -signal)
    )
    torch.testing.assert_close(second, -first)
