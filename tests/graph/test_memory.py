import json
import os
import platform
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="measured through Linux and glibc")
def test_the_guards_allow_for_the_measured_peak_and_not_far_more():
    # Freed arrays go straight back to the system, as those of a job near the machine's limit do.
    environment = os.environ | {"MALLOC_MMAP_THRESHOLD_": "65536", "OMP_NUM_THREADS": "1"}
    command, root = [sys.executable, "-m", "tests.graph.peaks"], Path(__file__).parents[2]
    found = json.loads(subprocess.check_output(command, env=environment, cwd=root))
    for job, (peak, allowed) in found.items():
        # Features come in many pieces of middling size, whose freed memory the allocator usually keeps.
        slack = 8 if job.startswith("features") else 4
        assert peak <= allowed <= slack * peak, job
