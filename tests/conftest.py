import os

import pytest
import torch
from hypothesis import HealthCheck, settings

from dymag_ode.dynamics.registry import FIELDS
from dymag_ode.estimators.core.registry import MODELS
from dymag_ode.io.registry import FORMATS
from dymag_ode.kernels import switch
from dymag_ode.metrics.core.registry import METRICS

settings.register_profile(
    "quick", max_examples=25, deadline=None, derandomize=True, database=None, suppress_health_check=list(HealthCheck)
)
settings.register_profile("long", settings.get_profile("quick"), max_examples=500, derandomize=False)
settings.load_profile("quick")

if "PYTEST_XDIST_WORKER" in os.environ:  # the workers already fill the cores
    os.environ["OMP_NUM_THREADS"] = "1"
    torch.set_num_threads(1)

NO_CUDA = pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device here")


@pytest.fixture(params=["cpu", "torch-twins", pytest.param("cuda", marks=NO_CUDA)])
def device(request, monkeypatch):
    """Each device; and the CPU once more, running the plain torch code that other devices get."""
    if request.param == "torch-twins":
        monkeypatch.setattr(switch, "use_kernels", lambda device: False)
        return "cpu"
    return request.param


@pytest.fixture(autouse=True, scope="session")
def _private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def own_registries(monkeypatch):
    """Forget the fields, models, metrics and formats that a test registers."""
    for registry in (FIELDS, MODELS, METRICS, FORMATS):
        monkeypatch.setattr(registry, "items", {name: registry[name] for name in (*registry.built_in, *registry.items)})
