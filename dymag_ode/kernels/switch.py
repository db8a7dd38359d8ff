"""Choose between the Numba kernels and the plain torch code that computes the same."""

import os

import torch

from dymag_ode.kernels.jit import JIT_ENABLED

_CPU = torch.device("cpu")

# A forked process has none of its parent's OpenMP threads, and torch's first parallel operation would wait for them
# for ever. So it gets one thread, as the workers of torch's DataLoader do.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: torch.set_num_threads(1))


def use_kernels(device: torch.device) -> bool:
    """Whether to run the kernels: on a CPU, unless Numba is switched off. Call it as `switch.use_kernels`."""
    return JIT_ENABLED and (device == _CPU or device.type == "cpu")  # the first test is five times quicker
