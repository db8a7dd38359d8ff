"""Workers of a script that has no `if __name__ == "__main__"`, like a notebook's cells."""

import os
import signal
import subprocess
import sys

import pytest

SCRIPT = """
import signal, time
import dymag_ode as dm
from dymag_ode.tuning.workers import workers

signal.signal(signal.SIGINT, signal.default_int_handler)  # a test run in the background ignores it
print("script", flush=True)

@dm.register("my_field")
class MyField(dm.ODEFunc):
    def rhs(self, t, state, graph): return -state

@dm.register_model("my_model")
class MyModel(dm.Estimator):
    def fit(self, data): pass
    def estimate(self, graphs, rows): pass

def job():
    from dymag_ode.dynamics.registry import FIELDS
    from dymag_ode.estimators.core.registry import MODELS
    print(FIELDS["my_field"].__name__, MODELS["my_model"].__name__, flush=True)
    time.sleep(300)

try:
    with workers(1, job):
        time.sleep(300)
except KeyboardInterrupt:
    pass
"""


@pytest.mark.skipif(sys.platform == "win32", reason="sends a terminal's signal to a process group")
@pytest.mark.parametrize("ending", ["ctrl-c", "kill"])
def test_a_worker_knows_the_scripts_classes_and_ends_silently_with_it(tmp_path, ending):
    (tmp_path / "script.py").write_text(SCRIPT)
    command = [sys.executable, "-W", "ignore", str(tmp_path / "script.py")]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, start_new_session=True
    ) as parent:
        lines = [parent.stdout.readline() for _ in range(2)]
        os.killpg(parent.pid, signal.SIGINT) if ending == "ctrl-c" else parent.kill()
        rest, _ = parent.communicate(timeout=60)  # which waits for the worker too, since it holds the pipe
    assert (lines, rest) == (["script\n", "MyField MyModel\n"], "")
