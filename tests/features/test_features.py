"""The feature functions against the definitions, and what always holds of them."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import networkx as nx
import numpy as np
import pytest
import scipy.linalg
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch_geometric.data import Batch, Data
from torch_geometric.loader import DataLoader

import dymag_ode as dm
from dymag_ode.features import compiled, engine
from tests import references as ref

A = ref.random_adjacency(20, 0.12, 4, weighted=True)
DATA = ref.as_data(A)
SIGNAL = np.random.default_rng(0).normal(size=(20, 3)) * [1e-6, 1, 50] * (np.arange(20) % 4 > 0)[:, None]
routes = st.sampled_from(["auto", "direct", "spectral", "chebyshev"])


def sprott(adjacency, start, times=ref.TIMES):
    couplings = dm.Sprott().couplings(ref.as_data(adjacency)).to_dense().numpy()
    return ref.integrated(lambda t, u: np.tanh(couplings @ u) - 0.25 * u, start, times)


@given(ref.adjacencies, st.sampled_from(["heat", "wave"]), st.sampled_from(ref.KINDS), routes, st.data())
def test_linear_features_keep_the_promise(device, adjacency, name, kind, route, data):
    times = data.draw(st.sampled_from([[1e-3], [0.5, 3], list(np.arange(1, 20) / 4)]))
    hops, count = data.draw(st.sampled_from([(5, 4), (1, 1), (30, 2), (2, 6)]))
    options = {"times": times, "hops": hops, "moments": count, "laplacian": kind, "route": route, "device": device}
    h = dm.node_features(ref.as_data(adjacency), name, **options)
    assert (h.dtype, h.device.type) == (torch.float32, device)
    ref.assert_promise(h[:, 0], ref.features(adjacency, getattr(ref, name)(adjacency, kind, times), hops, count))


@given(ref.adjacencies.map(lambda adjacency: adjacency[:16, :16]))
def test_sprott_features_keep_the_promise(adjacency):
    exact = sprott(adjacency, np.eye(len(adjacency)), [1, 5])
    ref.assert_promise(
        dm.node_features(ref.as_data(adjacency), "sprott", times=[1, 5])[:, 0], ref.features(adjacency, exact)
    )


@pytest.mark.parametrize("kind", ref.KINDS)
@pytest.mark.parametrize(("name", "times"), [("heat", [1, 1e4]), ("wave", [1, 300])])
def test_long_times_and_uneven_weights(name, times, kind, device):
    scale = np.logspace(-2, 0.5, 20)
    adjacency = A * scale * scale[:, None]
    h = dm.node_features(ref.as_data(adjacency), name, times=times, laplacian=kind, device=device)
    ref.assert_promise(h[:, 0], ref.features(adjacency, getattr(ref, name)(adjacency, kind, times)))


@pytest.mark.parametrize("hops", [2, 5])
@pytest.mark.parametrize("name", ["heat", "wave"])
def test_a_block_on_part_of_a_shuffled_mesh_sees_enough_of_it(name, hops, device, monkeypatch):
    monkeypatch.setattr(engine, "BLOCK_ENTRIES", 2**10)
    order = np.random.default_rng(0).permutation(300)
    adjacency = nx.to_numpy_array(nx.grid_2d_graph(3, 100))[order][:, order]
    values, vectors = np.linalg.eigh(ref.laplacian(adjacency))
    gain = np.exp(-10 * values) if name == "heat" else np.cos(10 * values.clip(0) ** 0.5)
    h = dm.node_features(ref.as_data(adjacency), name, times=[10], hops=hops, device=device, dtype=torch.float64)
    np.testing.assert_allclose(
        h[:, 0].cpu(), ref.features(adjacency, (vectors * gain @ vectors.T)[None], hops), atol=5e-6
    )


def test_threads_chunks_and_a_lack_of_room_change_nothing(monkeypatch):
    graph = nx.barabasi_albert_graph(400, 2, seed=0)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 1)
    plain = dm.node_features(graph)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 3)
    monkeypatch.setattr(compiled, "_WORK_PER_THREAD", 1)
    monkeypatch.setattr(engine, "MAX_CHUNK_VALUES", 1)
    reports = []
    torch.testing.assert_close(dm.node_features(graph, progress=lambda *report: reports.append(report)), plain)
    assert reports == [(384, 400), (400, 400)]
    monkeypatch.setattr(compiled, "ALWAYS_FITS", 0)
    monkeypatch.setattr(compiled, "free_memory", lambda: 10**6)
    torch.testing.assert_close(dm.node_features(graph), plain, rtol=1e-4, atol=1e-6)


def test_direct_blocks_on_several_threads_are_the_same_and_leave_torch_as_it_was(monkeypatch):
    monkeypatch.setattr(engine, "BLOCK_ENTRIES", 2000)
    graphs, before = (
        [nx.barabasi_albert_graph(size, 2, seed=size) for size in (10, 12, 70, 90)],
        torch.get_num_threads(),
    )
    results = []
    for threads in (1, 3):
        torch.set_num_threads(threads)
        with dm.record() as stats:
            results.append((dm.node_features(graphs, "sprott", times=3, check=None), stats.nfe))
        with ThreadPoolExecutor(1) as pool:
            assert pool.submit(torch.get_num_threads).result() == torch.get_num_threads() == threads
    torch.set_num_threads(before)
    torch.testing.assert_close(*results)


@pytest.mark.parametrize("route", ["auto", "direct"])
def test_a_signal_scales_a_linear_source(route, device):
    h = dm.node_features(ref.as_data(A, x=torch.from_numpy(SIGNAL)), signal="x", route=route, device=device)
    ref.assert_promise(h, np.stack([ref.features(A, ref.heat(A) * x) for x in SIGNAL.T], 1), SIGNAL)


def test_a_signal_starts_a_non_linear_source(device):
    h = dm.node_features(DATA, "sprott", signal=SIGNAL, times=4, device=device)
    exact = [sprott(A, np.diag(x), ref.TIMES[:4]) for x in SIGNAL.T]
    ref.assert_promise(h, np.stack([ref.features(A, u) for u in exact], 1), SIGNAL)


def test_a_zero_source_is_solved_if_the_field_moves_it():
    h = dm.node_features(nx.path_graph(2), dm.Kuramoto(frequency=0.5), signal=[0, 1], times=[4], hops=1, moments=1)
    assert h.flatten().tolist() == pytest.approx([4, 5], rel=1e-3)


@pytest.mark.parametrize("route", ["spectral", "direct", "chebyshev"])
def test_signal_and_velocity_broadcast(route, device):
    h = dm.node_features(DATA, "wave", signal=SIGNAL[::-1, 1].copy(), velocity=SIGNAL, route=route, device=device)
    exact = [ref.wave(A) * SIGNAL[::-1, 1] + ref.wave(A, of_velocity=True) * y for y in SIGNAL.T]
    ref.assert_promise(
        h, np.stack([ref.features(A, u) for u in exact], 1), np.maximum(abs(SIGNAL), abs(SIGNAL[::-1, 1:2]))
    )


def test_a_complex_field_is_measured_by_its_modulus(device):
    exact = np.stack([scipy.linalg.expm(-1j * t * ref.laplacian(A)) for t in ref.TIMES])
    ref.assert_promise(dm.node_features(DATA, "schrodinger", device=device)[:, 0], ref.features(A, exact))


def test_hops_ignore_directions():
    directed = np.triu(A)
    exact = ref.integrated(lambda t, u: np.tanh(directed.T @ u) - 0.25 * u, np.eye(20))
    h = dm.node_features(ref.as_data(directed), dm.Sprott(coupling="weights"), directed=True)
    ref.assert_promise(h[:, 0], ref.features(directed, exact))


@given(
    st.lists(ref.adjacencies, min_size=1, max_size=4), st.sampled_from(["heat", "wave", "sprott"]), st.integers(0, 99)
)
def test_numbering_batch_mates_blocks_and_random_state_do_not_matter(monkeypatch, adjacencies, name, seed):
    options = {"times": [0.5, 2], "laplacian": ref.KINDS[seed % 3]}
    alone = [dm.node_features(ref.as_data(each), name, **options) for each in adjacencies]
    orders = [np.random.default_rng(seed).permutation(len(each)) for each in adjacencies]
    monkeypatch.setattr(engine, "BLOCK_ENTRIES", 2 ** (6 + seed % 8))
    state = torch.manual_seed(seed).get_state()
    renumbered = [ref.as_data(each[order][:, order]) for each, order in zip(adjacencies, orders, strict=True)]
    ref.assert_promise(
        dm.node_features(renumbered, name, **options),
        torch.cat([h[order] for h, order in zip(alone, orders, strict=True)]),
    )
    assert torch.equal(torch.get_rng_state(), state)


def test_symmetric_nodes_stay_exactly_equal_under_sprott(device):
    graph = nx.complete_multipartite_graph(1, 5, 7, 9)
    u = dm.solve(graph, "sprott", torch.eye(22)[:, 0], times=[30], check=None, device=device).u.flatten()
    assert len(u.unique()) == 4


@pytest.mark.parametrize("name", ["heat", "sprott"])
def test_nodes_picks_rows_in_order(name):
    graphs = [DATA, nx.path_graph(5)]
    whole = dm.node_features(graphs, name, times=2)
    for nodes in ([22, 3, 3, 0], torch.arange(25) % 2 == 0, []):
        ref.assert_promise(dm.node_features(graphs, name, times=2, nodes=nodes), whole[nodes])


@pytest.mark.parametrize("name", ["heat", "sprott"])
@pytest.mark.parametrize("signal", [None, SIGNAL[:, 1]])
def test_an_edge_is_a_source_at_both_ends(name, signal, device):
    i, j = np.triu(A).nonzero()
    diracs = np.diag(np.ones(20) if signal is None else signal)
    start, far = diracs[:, i] + diracs[:, j], ref.distances(A)
    u = ref.heat(A, times=[1, 2]) @ start if name == "heat" else sprott(A, start, [1, 2])
    exact = ref.moments(u, np.minimum(far[i], far[j]))
    ref.assert_promise(
        dm.edge_features(DATA, name, signal=signal, times=2, device=device)[:, 0], exact, abs(start).max(0)
    )
    pooled = dm.graph_features(DATA, name, signal=signal, times=2, sources="edges", orders=2, device=device)
    np.testing.assert_allclose(pooled[0, 0, ..., 1].cpu(), (exact**2).sum(0), rtol=2e-3)


def test_graphs_pool_in_float64_beyond_the_range_of_float32(device):
    parts = [ref.random_adjacency(n, 0.4, n) for n in (6, 0, 9, 1)]
    batch = Batch.from_data_list([ref.as_data(each, x=torch.linspace(1e3, 1e11, len(each))) for each in parts])
    w = dm.graph_features(batch, signal="x", device=device).cpu()
    assert (w.dtype, w.shape) == (torch.float64, (4, 1, 10, 5, 4, 3))
    assert not w[1].any()
    for place in (0, 2, 3):
        h = ref.features(parts[place], ref.heat(parts[place]) * batch[place].x.double().numpy())
        np.testing.assert_allclose(w[place, 0], (h[..., None] ** np.arange(1, 4)).sum(0), rtol=1e-3)
    with pytest.raises(dm.DymagError, match=r"overflow.*float64"):
        dm.node_features(batch, signal="x", device=device)


@pytest.mark.parametrize("chunk_values", [2**21, 500])
def test_many_signals_pool_to_the_sums_of_their_rows_with_the_same_gradient(chunk_values, device, monkeypatch):
    monkeypatch.setattr("dymag_ode.features.rows.MAX_CHUNK_VALUES", chunk_values)
    signal = torch.from_numpy(np.vstack([SIGNAL, SIGNAL[::-1] / 2]) / [1e-6, 1, 50]).requires_grad_()
    unit = torch.from_numpy(ref.features(A, ref.heat(A))).repeat(2, 1, 1, 1)
    h = unit[:, None] * signal.abs()[:, :, None, None, None] ** torch.arange(1, 5)
    expected = (h[..., None] ** torch.arange(1, 4)).unflatten(0, (2, 20)).sum(1)
    w = dm.graph_features([DATA, DATA], signal=signal, dtype=torch.float64, device=device).cpu()
    torch.testing.assert_close(w, expected, rtol=1e-4, atol=0)
    got, wanted = (torch.autograd.grad(each.log().sum(), signal)[0] for each in (w, expected))
    torch.testing.assert_close(got, wanted, rtol=1e-4, atol=1e-6)


def test_several_fields_are_concatenated():
    fields, options = ["heat", dm.Wave(2), "sprott"], {"times": 2, "signal": SIGNAL[:, 1:]}
    apart = torch.cat([dm.node_features(DATA, field, **options) for field in fields], 1)
    assert torch.equal(dm.node_features(DATA, fields, **options), apart)


@pytest.mark.parametrize("name", ["heat", "wave", "sprott"])
def test_no_edges_one_node_and_no_nodes(name):
    assert (
        dm.node_features(nx.Graph(), name).shape == dm.edge_features(nx.empty_graph(2), name).shape == (0, 1, 10, 5, 4)
    )
    assert dm.graph_features([], name).shape == (0, 1, 10, 5, 4, 3)
    assert dm.solve(nx.Graph(), name, torch.empty(0, 2)).u.shape == (10, 0, 2)
    alone = np.exp(-0.25 * ref.TIMES) if name == "sprott" else np.ones(10)
    for nodes in (1, 3):
        np.testing.assert_allclose(dm.node_features(Data(num_nodes=nodes), name)[-1, 0, :, 0, 0], alone, rtol=1e-3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"signal": torch.ones(19)}, r"shape \[19\]"),
        ({"signal": [1.0] * 19 + [float("inf")]}, "inf at node 19"),
        ({"signal": "x"}, "no attribute 'x'"),
        ({"signal": torch.ones(20, 2), "velocity": torch.ones(20, 3)}, "2 columns.*3"),
        ({"nodes": [20]}, "20.*out of range"),
        ({"nodes": [0.5]}, "indices"),
        ({"hops": 0}, "hops"),
        ({"times": 100_000, "hops": 1000, "moments": 1000}, "GB of memory"),
    ],
)
def test_a_bad_request_is_named(options, message):
    with pytest.raises(dm.DymagError, match=message):
        dm.node_features(DATA, "wave", **options)


@pytest.mark.parametrize("name", ["heat", "sprott"])
def test_autocast_and_inference_mode_change_nothing(name):
    plain = dm.node_features(DATA, name, times=[1.25], route="direct")
    with torch.autocast("cpu"), torch.inference_mode():
        assert torch.equal(dm.node_features(DATA, name, times=[1.25], route="direct"), plain)


@pytest.mark.parametrize("setting", ["matmul precision", "default dtype", "default device"])
def test_torchs_global_settings_change_nothing(device, setting):
    adjacency = ref.random_adjacency(80, 0.05, 0)  # large enough that torch picks its low-precision product
    data, start = ref.as_data(adjacency), torch.from_numpy(adjacency + 1)

    def results():
        options = {"times": [0.25, 0.5, 1, 2], "symmetrize": "sum", "device": device}
        return [
            dm.node_features(data, ["schrodinger", "sprott", "neural"], context=True, **options),
            dm.graph_features(data, "wave", velocity=start[0], **options),
            dm.solve(data, "heat", start, **options).u,
            dm.AddDymagFeatures(**options)(data).dymag,
        ]

    expected = results()
    try:
        torch.set_float32_matmul_precision("medium" if setting == "matmul precision" else "highest")
        torch.set_default_dtype(torch.float64 if setting == "default dtype" else torch.float32)
        with torch.device("meta" if setting == "default device" else "cpu"):
            changed = results()
    finally:
        torch.set_float32_matmul_precision("highest")
        torch.set_default_dtype(torch.float32)
    tolerance = 0 if device == "cpu" else 1e-5  # a GPU sums in any order
    torch.testing.assert_close(changed, expected, rtol=tolerance, atol=tolerance)


def test_the_transform_adds_flat_features_to_a_copy():
    transform = dm.AddDymagFeatures(dm.Wave(torch.nn.Parameter(torch.tensor(2.0))), times=3, hops=2)
    batch = next(iter(DataLoader([transform(DATA), transform(DATA)], batch_size=2)))
    assert "dymag" not in DATA
    assert not batch.dymag.requires_grad
    ref.assert_promise(batch.dymag[20:].view(20, 3, 2, 4), ref.features(A, ref.wave(A, times=[1, 2, 3], speed=2), 2))
    assert dm.AddDymagFeatures(attr_name=None)(ref.as_data(A, x=torch.ones(20))).x.shape == (20, 201)


def test_the_transforms_repr_tells_its_settings_apart():
    settings = [
        {},
        {"dynamics": dm.Heat(2)},
        {"dynamics": dm.NeuralField(hidden=20)},
        {"dynamics": dm.NeuralField(hidden=20).apply(lambda field: field.gain.data.zero_())},
        {"times": 3},
        {"solver": dm.Solver(rtol=1e-3)},
        {"laplacian": "rw"},
    ]
    assert len({repr(dm.AddDymagFeatures(**each)) for each in settings * 2}) == len(settings)


def test_features_load_neither_lightning_nor_optuna():
    script = (
        "import sys, networkx, dymag_ode as dm; assert 'torch' not in sys.modules;"
        "dm.graph_features(networkx.path_graph(3)); dm.AddDymagFeatures();"
        "assert not {'pytorch_lightning', 'lightning', 'optuna'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
