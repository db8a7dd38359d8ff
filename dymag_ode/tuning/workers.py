"""Start worker processes that know the fields and models of their parent, and end when it does."""

import os
import pickle
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from threading import Thread
from typing import Any

import cloudpickle
import torch

from dymag_ode.dynamics.registry import FIELDS
from dymag_ode.errors import DymagError
from dymag_ode.estimators.core.registry import MODELS
from dymag_ode.features.threads import torch_threads
from dymag_ode.registry import PLUG_IN_PREFIX, Registry

_REGISTRIES: tuple[Registry[Any], ...] = FIELDS, MODELS

# multiprocessing would fork torch's threads, or else run the user's script again and miss a notebook's fields.
# loky (3.7), which joblib also uses, does neither. But its workers share the terminal, and print a traceback if Ctrl-C
# comes while they start, before any code of ours can ignore it. Its pool also warns of leaked semaphores when the
# parent is killed. A plain subprocess is silent in both cases, and loky would replace only the launch below.
_START = """
import pickle, sys
sys.path[:], job = pickle.load(sys.stdin.buffer)
serve, *arguments = pickle.loads(job)
serve(*arguments)
"""


def _end_with_parent() -> None:
    """The parent holds the other end of stdin, which the system closes however the parent ends."""
    os.read(sys.stdin.fileno(), 1)
    os._exit(0)


def _serve(job: Callable[[], None], plug_ins: list[dict[str, Any]], threads: int) -> None:
    Thread(target=_end_with_parent, daemon=True).start()
    torch.set_num_threads(threads)
    for registry, classes in zip(_REGISTRIES, plug_ins, strict=True):
        for name, cls in classes.items():
            registry.add(name, cls)
    try:
        job()
    except DymagError as error:
        sys.exit(f"A worker stopped: {error}")


@contextmanager
def workers(count: int, job: Callable[[], None]) -> Iterator[None]:
    """Run `job` in `count` other processes during the block. They share this process's threads with it."""
    if not count:
        yield
        return
    share = max(1, torch.get_num_threads() // (count + 1))
    for name, module in list(sys.modules.items()):
        if name.startswith(PLUG_IN_PREFIX):  # a --plugin file cannot be imported by name
            cloudpickle.register_pickle_by_value(module)
    message = pickle.dumps(
        (sys.path, cloudpickle.dumps((_serve, job, [each.plug_ins() for each in _REGISTRIES], share)))
    )
    quiet = [] if "PYTHONWARNINGS" in os.environ else ["-W", "ignore"]
    with torch_threads(share), ExitStack() as stack:
        for _ in range(count):
            # In a session of its own, a worker does not get the terminal's Ctrl-C, and prints no traceback for it.
            command = [sys.executable, "-P", *quiet, "-c", _START]
            worker = stack.enter_context(subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True))
            stack.callback(worker.kill)
            assert worker.stdin is not None
            worker.stdin.write(message)
            worker.stdin.flush()
        yield
