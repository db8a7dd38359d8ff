"""A real Ray with two workers, which talks to nothing but the loopback address."""

import os
import socket
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

pytest.importorskip("ray")

OFFLINE = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on any system: use loopback, and look for no outward address
    "RAY_USAGE_STATS_ENABLED": "0",
    "OMP_NUM_THREADS": "1",
}
HEAD = """
import sys, ray
from ray._private.node import Node

# Even with the dashboard and usage statistics off, this server asks cloud metadata services where it runs.
assert callable(Node.start_api_server)
Node.start_api_server = lambda *_, **__: None
plain = {"num_gpus": 0, "resources": {"TPU": 0}, "include_dashboard": False}
head = ray.init("local", num_cpus=2, object_store_memory=10**8, **plain)
print("address", head["gcs_address"], flush=True)
sys.stdin.read()
ray.shutdown()
"""
PLUGIN = """
import os, pathlib, signal
import dymag_ode as dm

@dm.register("{name}")
class Mortal(dm.ODEFunc):
    def rhs(self, t, state, graph):
        if os.getpid() != {driver}:
            pathlib.Path({folder!r}, f"worker-{{os.getpid()}}").touch()
            try:
                pathlib.Path({folder!r}, "poison").unlink()
                os.kill(os.getpid(), signal.SIGKILL)
            except FileNotFoundError:
                pass
        return -graph.laplacian(state) - state**3
"""


@pytest.fixture(scope="module")
def address():
    from ray._private import ray_constants

    with pytest.MonkeyPatch.context() as patch:
        for name, value in OFFLINE.items():
            patch.setenv(name, value)
        patch.setattr(ray_constants, "ENABLE_RAY_CLUSTER", False)  # read from the environment on import
        with subprocess.Popen(
            [sys.executable, "-c", HEAD], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        ) as head:
            found = next(line.split()[1] for line in head.stdout if line.startswith("address"))
            assert found.startswith("127.0.0.1:")
            yield found


def test_the_output_is_the_same_though_a_worker_dies(command, mesh, small_blocks, address, tmp_path):
    Path("mortal.py").write_text(PLUGIN.format(name=tmp_path.name, driver=os.getpid(), folder=str(tmp_path)))
    job = f"featurize mesh.csv --plugin mortal.py --dynamics heat --dynamics {tmp_path.name}"
    command(f"{job} -o here.parquet")
    Path("poison").touch()
    command(f"{job} -o there.parquet --ray {address}")
    assert not Path("poison").exists()
    assert len(list(Path().glob("worker-*"))) >= 2
    pd.testing.assert_frame_equal(pd.read_parquet("there.parquet"), pd.read_parquet("here.parquet"), check_exact=True)


def test_an_address_where_nothing_listens_is_one_message(command, mesh):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        report = command(f"featurize mesh.csv -o out.npz --ray 127.0.0.1:{closed.getsockname()[1]}", status=1)
    assert "No Ray cluster answers" in report


def test_molecules_are_parsed_on_the_cluster_and_failures_come_back(command, small_blocks, address):
    pytest.importorskip("rdkit")
    Path("m.smi").write_text("CCO a\nC1CC b\nc1ccccc1 c\n" * 4)
    here, there = command("featurize m.smi -o out.csv"), Path("out.csv").read_bytes()
    assert command(f"featurize m.smi -o out.csv --ray {address}").endswith(here)  # a slow start logs progress
    assert Path("out.csv").read_bytes() == there
