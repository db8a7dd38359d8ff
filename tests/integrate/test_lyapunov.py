import networkx as nx
import numpy as np
import pytest
import torch

import dymag_ode as dm


class Coupled(dm.ODEFunc):
    def rhs(self, t, state, graph):
        return 0.2 * graph.adjacency(state) - state


class Lorenz(dm.ODEFunc):
    def initial_state(self, u0, v0):
        return torch.stack([u0, u0 + 1, u0 + 20])

    def rhs(self, t, state, graph):
        x, y, z = state
        return torch.stack([10 * (y - x), x * (28 - z) - y, x * y - 8 / 3 * z])


def test_a_linear_field_gives_its_largest_eigenvalue():
    graph = nx.lollipop_graph(4, 3)
    expected = 0.2 * np.linalg.eigvalsh(nx.to_numpy_array(graph))[-1] - 1
    assert dm.lyapunov_exponent(graph, Coupled()) == pytest.approx(expected, abs=1e-4)


def test_lorenzs_system_gives_its_known_exponent():
    assert dm.lyapunov_exponent(nx.empty_graph(1), Lorenz(), duration=60) == pytest.approx(0.906, abs=0.15)


@pytest.mark.parametrize("name", ["heat", "wave", "schrodinger"])
def test_fields_without_chaos_stay_near_zero(name):
    assert abs(dm.lyapunov_exponent(nx.cycle_graph(5), name, duration=100)) < 2 / 100


def test_bad_requests_are_refused():
    with pytest.raises(dm.SettingError, match="duration"):
        dm.lyapunov_exponent(nx.path_graph(2), "heat", duration=0)
    with pytest.raises(dm.InputError, match="no nodes"):
        dm.lyapunov_exponent(nx.Graph(), "heat")
