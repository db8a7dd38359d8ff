import copy
import io
import os
import subprocess
import sys

import pytest
import torch
from pytorch_lightning import Trainer
from torch import nn
from torch_geometric.data import Batch
from torch_geometric.loader import DataLoader

import dymag_ode as dm
from tests.helpers import rings_and_stars

SMALL = {"times": 3, "hops": 2, "moments": 2, "orders": 2}


@pytest.fixture
def batch():
    batch = Batch.from_data_list(rings_and_stars(12))
    batch.x = torch.rand(batch.num_nodes, 2, generator=torch.Generator().manual_seed(0))
    return batch


def learner(**options):
    return dm.DymagEncoder("heat", learn=["diffusivity", "times"], **SMALL | options)


@pytest.mark.parametrize(("level", "rows", "columns"), [("graph", "num_graphs", 48), ("node", "num_nodes", 24)])
def test_the_output_is_standardised_and_as_wide_as_promised(batch, level, rows, columns):
    layer = dm.DymagEncoder("wave", level, signal="x", signal_channels=2, **SMALL)
    assert layer.out_channels == columns
    x = layer(batch)
    assert x.shape == (getattr(batch, rows), columns) and x.dtype == torch.float32
    assert x.mean(0).abs().max() < 0.05 and (x.std(0, correction=0) - 1).abs().max() < 0.1


def test_in_evaluation_a_row_ignores_its_batch_mates(batch):
    layer = learner()
    layer(batch)
    torch.testing.assert_close(layer.eval()(batch[3]), layer(batch)[3:4], atol=1e-3, rtol=0)


def test_copies_and_state_dicts_give_the_same_rows_and_are_independent(batch):
    layer = learner(signal="x")
    layer(batch).square()[:, 0].sum().backward()
    layer.logs["diffusivity"].data += 0.5
    expected, twin, fresh, file = layer.eval()(batch), copy.deepcopy(layer), learner(signal="x").eval(), io.BytesIO()
    torch.save(layer.state_dict(), file)
    fresh.load_state_dict(torch.load(io.BytesIO(file.getvalue()), weights_only=True))
    layer.logs["diffusivity"].data += 0.5
    assert torch.equal(twin(batch), expected) and torch.equal(fresh(batch), expected)
    assert not torch.allclose(layer(batch), expected)


def test_a_fields_own_parameter_is_trained_and_follows_to(batch):
    layer = dm.DymagEncoder(dm.Wave(nn.Parameter(torch.tensor(0.7))), **SMALL).to(torch.float64)
    (x := layer(batch))[0].sum().backward()
    (speed,) = layer.parameters()
    assert x.dtype == speed.grad.dtype == torch.float64 and speed.grad != 0


@pytest.mark.parametrize("dynamics", ["heat", "sprott"])
def test_autocast_changes_neither_rows_nor_gradients(batch, dynamics):
    results = []
    for enabled in (False, True):
        layer = dm.DymagEncoder(dynamics, learn="times", **SMALL)
        with torch.autocast("cpu", torch.bfloat16, enabled):
            x = layer(batch)
        x[0].sum().backward()
        results.append((x, layer.logs["times"].grad))
    torch.testing.assert_close(*results)


@pytest.mark.parametrize("adjoint", [False, True])
def test_gradients_match_finite_differences(batch, adjoint):
    layer = learner(dtype=torch.float64, solver=dm.Solver(adjoint=adjoint))
    layer(batch)
    layer.eval()(batch)[0].sum().backward()
    for log in layer.logs.values():
        sums = []
        for step in (1e-3, -2e-3, 1e-3):
            log.data += step
            sums.append(layer(batch)[0].sum().item())
        assert log.grad.sum().item() == pytest.approx((sums[0] - sums[1]) / 2e-3, rel=2e-3)


def test_the_scaling_keeps_up_with_moving_dynamics(batch):
    layer = learner()
    for _ in range(40):
        layer(batch)
    layer.logs["diffusivity"].data -= 2
    stale = layer.eval()(batch).mean(0).abs().max()
    for _ in range(30):
        layer.train()(batch)
    assert layer.eval()(batch).mean(0).abs().max() < 0.15 < 1 < stale


def test_the_lightning_module_trains_a_pyg_loader_in_mixed_precision():
    torch.manual_seed(0)
    layer, loader = learner(), DataLoader(rings_and_stars(16), 8)
    module = dm.DymagModule(nn.Sequential(layer, nn.Linear(layer.out_channels, 2)), learning_rate=0.05)
    quiet = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
    trainer = Trainer(accelerator="cpu", max_epochs=5, precision="bf16-mixed", gradient_clip_val=1, **quiet)
    trainer.fit(module, loader, loader)
    assert trainer.callback_metrics["val_loss"] < 0.2 and layer.learned()["diffusivity"] != 1


DDP = """
import pytorch_lightning as pl, torch, dymag_ode as dm
from torch_geometric.loader import DataLoader
from tests.helpers import rings_and_stars

layer = dm.DymagEncoder("heat", learn=["diffusivity"], times=2, signal="x", solver={"adjoint": True})
graphs = [graph.update({"x": torch.ones(graph.num_nodes, 1)}) for graph in rings_and_stars(16)]

class Save(pl.Callback):
    def on_train_end(self, trainer, module):
        torch.save(dict(module.named_parameters()), f"{trainer.global_rank}.pt")

module = dm.DymagModule(torch.nn.Sequential(layer, torch.nn.Linear(120, 2)))
trainer = pl.Trainer(accelerator="cpu", devices=2, strategy="ddp_fork", max_epochs=2, callbacks=Save(), barebones=True)
trainer.fit(module, DataLoader(graphs, 4))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="forks its two processes, to import torch only once")
def test_two_ddp_processes_learn_the_same_diffusivity(tmp_path, pytestconfig):
    environment = os.environ | {
        "PYTHONPATH": str(pytestconfig.rootpath),
        "OMP_NUM_THREADS": "1",
        "GLOO_SOCKET_IFNAME": "lo",
    }
    subprocess.run([sys.executable, "-c", DDP], cwd=tmp_path, env=environment, check=True, timeout=300)
    first, second = (torch.load(tmp_path / f"{rank}.pt") for rank in (0, 1))
    torch.testing.assert_close(first, second, rtol=0, atol=0)
    assert first["network.0.logs.diffusivity"] != 0
