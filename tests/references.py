"""Slow float64 values from the definitions, by dense linear algebra and SciPy. Nothing here uses the engine."""

import networkx as nx
import numpy as np
import scipy.linalg
import torch
from hypothesis import strategies as st
from scipy.integrate import solve_ivp
from torch_geometric.data import Data

TIMES = np.arange(1.0, 11)
KINDS = ["sym", "rw", "combinatorial"]
KARATE = nx.to_numpy_array(nx.karate_club_graph(), weight=None)


def random_adjacency(nodes, density, seed, weighted=False):
    random = np.random.default_rng(seed)
    upper = np.triu(random.random((nodes, nodes)) < density, 1) * (
        random.uniform(0.2, 2, (nodes, nodes)) if weighted else 1.0
    )
    return upper + upper.T


# Sparse enough to have isolated nodes and several components, and dense enough to be complete.
adjacencies = st.builds(
    random_adjacency, st.integers(1, 40), st.sampled_from([0, 0.04, 0.1, 0.3, 1]), st.integers(0, 10**6), st.booleans()
)


def as_data(adjacency, **attributes):
    src, dst = adjacency.nonzero()
    if not np.isin(adjacency, (0, 1)).all():
        attributes.setdefault("edge_weight", torch.from_numpy(adjacency[src, dst]))
    return Data(edge_index=torch.from_numpy(np.stack([src, dst])), num_nodes=len(adjacency), **attributes)


def laplacian(adjacency, kind="sym"):
    degree = adjacency.sum(1)
    left, right = {"sym": (0.5, 0.5), "rw": (1, 0), "combinatorial": (0, 0)}[kind]
    degree_or_one = np.where(degree > 0, degree, 1)
    return np.diag(degree_or_one**-left) @ (np.diag(degree) - adjacency) @ np.diag(degree_or_one**-right)


def heat(adjacency, kind="sym", times=TIMES, rate=1.0):
    """`[T, node, source]`"""
    return np.stack([scipy.linalg.expm(-rate * t * laplacian(adjacency, kind)) for t in times])


def wave(adjacency, kind="sym", times=TIMES, speed=1.0, damping=0.0, of_velocity=False):
    """`[T, node, source]`, from the exponential of the first-order system."""
    n = len(adjacency)
    system = np.block([[np.zeros((n, n)), np.eye(n)], [-(speed**2) * laplacian(adjacency, kind), -damping * np.eye(n)]])
    return np.stack([scipy.linalg.expm(t * system)[:n, n * of_velocity :][:, :n] for t in times])


def integrated(rhs, start, times=TIMES):
    def flat(t, y):
        return rhs(t, y.reshape(start.shape)).ravel()

    y = solve_ivp(flat, (0, times[-1]), start.ravel(), "DOP853", times, rtol=1e-10, atol=1e-14).y
    return y.T.reshape(-1, *start.shape)


def distances(adjacency):
    """`[source, node]` in hops, whatever the weights and directions."""
    return nx.floyd_warshall_numpy(nx.from_numpy_array((adjacency != 0) | (adjacency.T != 0)), weight=None)


def moments(u, hops_away, hops=5, count=4):
    """`[source, T, K, M]` from `u` `[T, node, source]` and the distances `[source, node]`."""
    near = hops_away[..., None] <= np.arange(1, hops + 1)
    return np.einsum("tjim,ijk->itkm", np.abs(u)[..., None] ** np.arange(1, count + 1), near, optimize=True)


def features(adjacency, u, hops=5, count=4):
    return moments(u, distances(adjacency), hops, count)


def assert_promise(got, exact, size=1.0):
    """Every feature `[..., T, K, M]` is within 2e-3·|exact| + 1e-5·sᵐ, for sources of size s `[...]`."""
    got, exact = (each.numpy(force=True) if torch.is_tensor(each) else each for each in (got, exact))
    assert got.shape == exact.shape
    floor = 1e-5 * np.abs(size)[..., None, None, None] ** np.arange(1, exact.shape[-1] + 1)
    excess = np.abs(got - exact) - 2e-3 * np.abs(exact) - floor
    assert (excess <= 0).all(), f"{(excess > 0).sum()} features miss the promise, the worst by {excess.max():.3g}"
