import copy
import gc
import os
import pickle
import subprocess
import sys
import weakref

import numpy as np
import pytest
import torch
from torch_geometric import EdgeIndex
from torch_geometric.data import Batch, Data
from torch_geometric.nn import Sequential, global_mean_pool
from torch_geometric.utils import to_torch_csr_tensor

import dymag_ode as dm
from tests.references import KARATE, KINDS, as_data, heat, random_adjacency, wave

EDGES = as_data(KARATE).edge_index
X = torch.randn(34, 6, generator=torch.Generator().manual_seed(0))


def layer(*arguments, out_channels=5, **keywords):
    """With a mix and a bias that are not uniform."""
    torch.manual_seed(0)
    conv = dm.WaveformConv(6, out_channels, *arguments, **keywords)
    torch.nn.init.normal_(conv.mix), torch.nn.init.normal_(conv.bias)
    return conv


def defined(conv, x, graph, dynamics, times, **keywords):
    """The layer's formula, from `dm.waveforms`."""
    h = x @ conv.lin.weight.T
    parts = [dm.waveforms(graph, field, h, times, **keywords) for field in dynamics]
    parts = [torch.cat([z.real, z.imag], 1) if z.is_complex() else z for z in parts]
    return (torch.cat([h[:, None], *parts], 1) * conv.mix).sum(1) + conv.bias


def assert_same_gradients(got, want, inputs):
    direction = torch.randn(got.shape, generator=torch.Generator().manual_seed(1)).to(got)
    torch.testing.assert_close(got, want, atol=2e-3, rtol=0)
    for ours, theirs in zip(*(torch.autograd.grad(each, inputs, direction) for each in (got, want)), strict=True):
        torch.testing.assert_close(ours, theirs, atol=1e-3 * theirs.abs().max(), rtol=0)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("width", [1, 5, 70])
def test_each_channel_mixes_its_own_snapshots(kind, width, device):
    adjacency = random_adjacency(34, 0.1, seed=0, weighted=True)
    graph, conv = as_data(adjacency).to(device), layer(["wave", "heat"], 3, out_channels=width, laplacian=kind)
    kernels = np.concatenate([np.eye(34)[None], wave(adjacency, kind, [1, 2, 3]), heat(adjacency, kind, [1, 2, 3])])
    weight, mix, bias = (each.numpy(force=True) for each in (conv.lin.weight, conv.mix, conv.bias))
    want = np.einsum("tji,ic,tc->jc", kernels, X.numpy() @ weight.T, mix) + bias
    got = conv.to(device)(X.to(device), graph.edge_index, graph.edge_weight)
    np.testing.assert_allclose(got.numpy(force=True), want, atol=1e-4)


@pytest.mark.parametrize("dynamics", [["wave"], ["schrodinger"], ["fisher_kpp"], ["sprott", "heat"]], ids=str)
@pytest.mark.parametrize("weights", ["fixed", "learned"])
def test_values_and_gradients_are_those_of_waveforms(dynamics, weights):
    conv, x = layer(dynamics, [0.4, 1.0], learn=["times"], laplacian="rw"), X.clone().requires_grad_()
    weight = torch.linspace(0.5, 2, EDGES.shape[1]).requires_grad_(weights == "learned")
    graph = Data(edge_index=EDGES, edge_weight=weight, num_nodes=34)
    want = defined(conv, x, graph, dynamics, conv.learned()["times"], laplacian="rw", symmetrize="mean")
    inputs = [each for each in (x, weight, *conv.parameters()) if each.requires_grad]
    assert_same_gradients(conv(x, EDGES, weight), want, inputs)


def test_a_rate_is_recovered_by_training():
    teacher, student = layer(dm.Heat(0.4), 2), layer("heat", 2, learn="diffusivity")
    target, optimiser = teacher(X, EDGES).detach(), torch.optim.Adam(student.logs.parameters(), 0.1, (0.5, 0.9))
    for _ in range(40):
        optimiser.zero_grad()
        (student(X, EDGES) - target).square().mean().backward()
        optimiser.step()
    assert student.learned()["diffusivity"].item() == pytest.approx(0.4, rel=0.05)


@pytest.mark.parametrize("field", ["wave", dm.Kuramoto(frequency=0.3)], ids=str)
def test_a_graphs_rows_do_not_depend_on_its_batch(field):
    graphs = [as_data(random_adjacency(nodes, 0.3, nodes), x=X[:nodes]) for nodes in (9, 1, 0, 20)]
    conv, batch = layer(field, [0.5, 1], laplacian="combinatorial"), Batch.from_data_list(graphs)
    alone = torch.cat([conv(each.x, each.edge_index) for each in graphs])
    torch.testing.assert_close(conv(batch.x, batch.edge_index, batch=batch.batch), alone, atol=1e-3, rtol=0)


@pytest.mark.filterwarnings("ignore:Sparse")
def test_every_form_of_the_edges_gives_the_same():
    conv, weight = layer(), 1.0 + EDGES.sum(0) % 3
    want, once = conv(X, EDGES, weight), EDGES[0] < EDGES[1]
    torch.testing.assert_close(conv(X, to_torch_csr_tensor(EDGES, weight)), want)
    torch.testing.assert_close(conv(X, EDGES[:, once].int(), weight[once]), want)
    for _ in range(2):
        torch.testing.assert_close(conv(X, EdgeIndex(EDGES), weight), want)
    torch.testing.assert_close(conv(torch.stack([2 * X, X]), EDGES, weight)[1], want)


def test_arcs_are_followed_if_asked():
    edges, keywords = EDGES[:, EDGES[0] < EDGES[1]], {"directed": True, "laplacian": "rw"}
    conv = layer("heat", 2, **keywords)
    want = defined(conv, X, Data(edge_index=edges, num_nodes=34), ["heat"], 2, **keywords)
    torch.testing.assert_close(conv(X, edges), want)
    assert not torch.allclose(want, conv(X, EDGES), atol=0.01)


def test_a_graph_that_changed_in_place_is_read_again():
    conv, edges, weight = layer(), EDGES.clone(), torch.ones(EDGES.shape[1])
    results = [conv(X, edges, weight)]
    for tensor in (edges[0], weight):
        tensor.numpy()[:3] = 30  # which torch's version counter does not see
        results.append(conv(X, edges, weight))
        torch.testing.assert_close(results[-1], conv(X, edges.clone(), weight.clone()))
        assert not torch.allclose(results[-1], results[-2], atol=0.01)
    other = layer(laplacian="rw")
    torch.testing.assert_close(other(X, edges, weight), other(X, edges.clone(), weight))


def test_the_layer_keeps_no_graph_alive():
    conv, edges = layer(), EDGES.clone()
    conv(X, edges)
    alive = weakref.ref(edges)
    del edges
    gc.collect()
    assert alive() is None


def test_it_is_lazy_in_pygs_sequential_and_a_state_dict_fills_it():
    def network():
        convolution = dm.WaveformConv(-1, 4, learn="times", bias=False), "x, edge_index -> x"
        return Sequential("x, edge_index, batch", [convolution, torch.nn.ReLU(), (global_mean_pool, "x, batch -> x")])

    first, second, inputs = network(), network(), (X, EDGES, torch.arange(34) // 17)
    first(*inputs).sum().backward()
    torch.optim.SGD(first.parameters(), 0.1).step()
    second.load_state_dict(first.state_dict())
    assert list(first.state_dict()) == ["module_0.mix", "module_0.logs.times", "module_0.lin.weight"]
    torch.testing.assert_close(second(*inputs), first(*inputs))


def test_copies_are_independent_and_resetting_undoes_training():
    conv = layer("wave", 3, learn=["times", "speed"])
    before = conv(X, EDGES)
    copies = copy.deepcopy(conv), pickle.loads(pickle.dumps(conv))
    before.sum().backward()
    torch.optim.SGD(conv.parameters(), 0.01).step()
    for each in copies:
        torch.testing.assert_close(each(X, EDGES), before)
    torch.manual_seed(1)
    fresh = dm.WaveformConv(6, 5, "wave", 3, learn=["times", "speed"])
    torch.manual_seed(1)
    conv.reset_parameters()
    torch.testing.assert_close(conv.state_dict(), fresh.state_dict())


def test_it_runs_in_other_precisions_and_modes():
    conv, edges = layer(learn="times"), EDGES.clone()
    with torch.inference_mode():
        want = conv(X, edges)
    with torch.autocast("cpu", torch.bfloat16):
        got = conv(X, edges)
    got.sum().backward()
    assert conv.logs["times"].grad.abs().min() > 0
    torch.testing.assert_close(got, want, atol=0.05, rtol=0)
    for dtype, tolerance in ((torch.float64, 1e-4), (torch.bfloat16, 0.2)):
        torch.testing.assert_close(conv.to(dtype)(X.to(dtype), edges), want.to(dtype), atol=tolerance, rtol=0)


def test_a_compiled_model_gives_the_same_on_each_new_graph():
    conv = layer(learn="times")
    compiled = torch.compile(conv, backend="aot_eager", dynamic=True)
    for nodes in (34, 20):
        inputs = X[:nodes], as_data(KARATE[:nodes, :nodes]).edge_index
        assert_same_gradients(compiled(*inputs), conv(*inputs), list(conv.parameters()))


DDP = """
import os, torch, dymag_ode as dm
from torch.nn.parallel import DistributedDataParallel

def loss(conv, rank):
    nodes = torch.arange(5 + rank)
    return conv(nodes[:, None].float().cos(), torch.stack([nodes[1:], nodes[:-1]])).square().mean()

conv = dm.WaveformConv(1, 4, learn=["times", "speed"])
want = torch.autograd.grad((loss(conv, 0) + loss(conv, 1)) / 2, list(conv.parameters()))
rank = int(os.fork() == 0)
torch.distributed.init_process_group("gloo", store=torch.distributed.FileStore("store", 2), rank=rank, world_size=2)
shared = DistributedDataParallel(conv)
for _ in range(2):  # a parameter without a gradient would show in the second step
    shared.zero_grad()
    loss(shared, rank).backward()
torch.testing.assert_close([each.grad for each in conv.parameters()], list(want))
torch.distributed.barrier()
os._exit(0 if rank else os.wait()[1] != 0)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="forks its second process, to import torch only once")
def test_two_ddp_processes_average_every_gradient(tmp_path, pytestconfig):
    settings = {"PYTHONPATH": str(pytestconfig.rootpath), "OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": "lo"}
    subprocess.run([sys.executable, "-c", DDP], cwd=tmp_path, env=os.environ | settings, check=True, timeout=300)


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: dm.WaveformConv(6, 0), dm.SettingError, "out_channels cannot be 0"),
        (lambda: dm.WaveformConv(6, 4, learn="rate"), dm.SettingError, "no number 'rate'"),
        (lambda: dm.WaveformConv(6, 4, time=3), dm.SettingError, "Did you mean 'times'"),
        (lambda: dm.WaveformConv(6, 4, "grand"), dm.FieldError, "mixes columns"),
        (lambda: layer()(X[:, :4], EDGES), dm.InputError, r"shape \[34, 4\]"),
        (lambda: layer()((X, X), EDGES), dm.InputError, "x is a tuple"),
        (lambda: layer()(X, None), dm.InputError, "edge_index is None"),
        (lambda: layer()(X[:9], EDGES), dm.InputError, "out of range"),
        (lambda: layer()(X[:9], torch.eye(4).to_sparse()), dm.InputError, "adj_t has 4 nodes"),
        (lambda: layer()(X, EDGES, torch.ones(3)), dm.InputError, "156 arcs"),
    ],
)
def test_bad_input_is_refused_with_its_cause(call, error, words):
    with pytest.raises(error, match=words):
        call()
