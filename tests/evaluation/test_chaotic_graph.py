"""A graph that fails the cross-check stops a run, which names it."""

import networkx as nx
import pytest
import torch

import dymag_ode as dm
from tests.helpers import from_networkx, quick


class Unstable(dm.ODEFunc):
    """u = w² for ever, but at a node of high degree any error grows fast, as under chaos."""

    def initial_state(self, u0, v0):
        return torch.stack([u0**2, u0])

    def rhs(self, t, state, graph):
        u, w = state
        return torch.stack([(graph.degree - 2) * torch.tanh(u - w**2) - 2 * w**2, -w])

    def observe(self, state):
        return state[0]


@pytest.mark.parametrize("learn", [(), "times"])
def test_a_run_stops_at_a_chaotic_graph_and_gives_its_place_in_the_data(learn, tmp_path, monkeypatch):
    monkeypatch.setitem(dm.dynamics.registry.FIELDS.items, "unstable", Unstable)
    graphs = [from_networkx(nx.path_graph(2 + place % 5), y=torch.tensor([place / 2])) for place in range(20)]
    graphs[17] = from_networkx(nx.complete_graph(11), y=torch.tensor([0.5]))
    features = {"dynamics": "unstable", "times": [1, 4], "learn": learn}
    with pytest.raises(dm.CheckError, match="graph 17 ") as failure:
        dm.run(quick(features=features, training={"epochs": 1}), graphs=graphs, out=tmp_path / "run")
    assert list(failure.value.graphs) == [17]
    assert not (tmp_path / "run" / "metrics.json").exists()
