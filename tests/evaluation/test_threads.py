"""A run gives in a thread what it gives alone, and leaves the process as it found it."""

import logging
import warnings
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from threading import Event

import pytest
import torch

import dymag_ode as dm
from dymag_ode.dynamics import registry
from dymag_ode.features.config import DynamicsConfig
from dymag_ode.features.threads import torch_threads
from dymag_ode.process import quiet, usual_thread_count
from dymag_ode.seeds import Seeded
from tests.helpers import quick, rings_and_stars, tiny_study

pytestmark = pytest.mark.usefixtures("empty_folder")
SMALL = {"hidden": [8], "dropout": 0.3}
MODELS = [
    {"model": SMALL},
    {"model": SMALL, "features": {"learn": "times"}},
    {"model": SMALL | {"name": "gin", "width": 4, "inputs": ["laplacian"]}},
    *({"model": SMALL | {"name": name, "width": 4, "depth": 2}} for name in ("gat", "graph_net", "grand")),
]


def estimates(sections):
    graphs = rings_and_stars(16)
    run = dm.run(quick(**sections, training={"epochs": 3, "batch_size": 4}), graphs=graphs)
    return dm.load(run).estimates(graphs).tolist()


@contextmanager
def another_thread_drawing():
    def draw():
        while not done.wait(1e-3):
            torch.rand(1)

    done = Event()
    with ThreadPoolExecutor(1) as pool:
        pool.submit(draw)
        try:
            yield
        finally:
            done.set()


def test_runs_in_threads_give_what_they_give_alone_whoever_else_draws():
    alone = list(map(estimates, MODELS))
    with another_thread_drawing(), ThreadPoolExecutor(len(MODELS)) as pool:
        assert list(pool.map(estimates, MODELS)) == alone


def test_studies_in_threads_give_what_they_give_alone_and_leave_the_random_state():
    def scores(seed, out):
        study = dm.tune(tiny_study(model=SMALL | {"name": "gcn"}, training={"seed": seed}), trials=2, out=out)
        return [trial.value for trial in study.trials]

    state = torch.get_rng_state()
    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(scores, (0, 1), "ab")) == list(map(scores, (0, 1), "cd", strict=True))
    assert torch.equal(torch.get_rng_state(), state)


def test_running_and_loading_leave_the_callers_random_state():
    state = torch.get_rng_state()
    estimates(MODELS[2])
    assert torch.equal(torch.get_rng_state(), state)


def test_seeded_layers_draw_what_the_global_generator_would():
    def outputs():
        layers = torch.nn.Sequential(torch.nn.LazyLinear(5), torch.nn.Dropout(0.4), torch.nn.Linear(5, 2))
        return layers(torch.rand(7, 3))

    with torch.random.fork_rng([]):
        torch.manual_seed(3)
        expected = outputs()
    with Seeded(3):
        assert torch.equal(outputs(), expected)


@pytest.mark.parametrize("seed", [None, 5])
def test_a_plug_in_draws_the_same_weights_however_it_draws_them(seed, monkeypatch):
    class Drawn(dm.Heat):
        def __init__(self):
            super().__init__()
            if seed:
                torch.manual_seed(seed)
            self.draws = torch.cat([torch.rand(2), torch.randn_like(torch.empty(2))])

    monkeypatch.setitem(registry.FIELDS.items, "drawn", Drawn)
    random, state = torch.Generator().manual_seed(seed or 0), torch.get_rng_state()
    expected = torch.cat([torch.rand(2, generator=random), torch.randn(2, generator=random)])
    with Seeded(1):  # as while a model is made
        assert torch.equal(DynamicsConfig(name="drawn").build().draws, expected)
    assert torch.equal(torch.get_rng_state(), state)


def test_quiet_blocks_that_overlap_put_everything_back():
    logger, filters = logging.getLogger("noisy"), list(warnings.filters)
    first, second = quiet("noisy"), quiet("noisy")
    first.__enter__(), second.__enter__(), first.__exit__(None, None, None)
    assert logger.level == logging.ERROR and len(warnings.filters) == len(filters) + 1
    second.__exit__(None, None, None)
    assert logger.level == logging.NOTSET and warnings.filters == filters


def test_a_run_does_not_inherit_the_single_thread_of_another_runs_step():
    with torch_threads(3), usual_thread_count(), torch_threads(1), ThreadPoolExecutor(1) as pool:
        assert pool.submit(usual_thread_count()(torch.get_num_threads)).result() == 3
