import pytest

import dymag_ode as dm


@pytest.fixture
def write(tmp_path):
    def write(name, text):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text.encode() if isinstance(text, str) else text)
        return path

    return write


@pytest.fixture
def read(write):
    """The graphs of a text."""
    return lambda text, name="data.csv", **options: dm.read_graphs(write(name, text), **options)


@pytest.fixture(scope="session")
def edges_of():
    """A graph's weights by pairs of ids."""

    def edges_of(graph):
        weights = graph.edge_weight.tolist() if "edge_weight" in graph else [1] * graph.num_edges
        pairs = ((graph.node_id[a], graph.node_id[b]) for a, b in graph.edge_index.T.tolist())
        return {pair: weight for pair, weight in zip(pairs, weights, strict=True) if pair[0] < pair[1]}

    return edges_of
