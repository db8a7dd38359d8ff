"""A small graph, and ways to write a field and to compare its solve with SciPy's, values and gradients."""

import numpy as np
import pytest
import torch
from scipy.integrate import solve_ivp

import dymag_ode as dm
from tests import references as ref

A = ref.random_adjacency(9, 0.4, 3, weighted=True)
L, DATA = ref.laplacian(A), ref.as_data(A)
U0, WEIGHTS = np.random.default_rng(0).uniform(-1, 1, (2, 9, 2))
TIMES = [0.3, 1.5]
both_passes = pytest.mark.parametrize("adjoint", [False, True], ids=["backprop", "adjoint"])


def field(rhs, held=None, **methods):
    """`rhs(self, t, state, graph)` as a field, with the attributes `held`."""
    made = type("Mine", (dm.ODEFunc,), {"rhs": rhs, **methods})()
    for name, value in (held or {}).items():
        setattr(made, name, value)
    return made


def leaf(value, dtype=torch.float32):
    return torch.tensor(value, dtype=dtype, requires_grad=True)


def numbers(tensor):
    return tensor.detach().cpu().double().numpy()


def by_scipy(rhs, y0=U0, times=TIMES, t0=0.0, method="DOP853", tolerance=1e-10):
    def flat(t, y):
        return np.ravel(rhs(t, y.reshape(np.shape(y0))))

    found = solve_ivp(flat, (t0, times[-1]), np.ravel(y0), method, times, rtol=tolerance, atol=tolerance / 100)
    assert found.success
    return found.y.T.reshape(len(times), *np.shape(y0))


def assert_solved(u, exact, rate=None, atol=1e-3, weights=WEIGHTS):
    """`exact(value)` are the snapshots when `rate` has that value. Its gradient is compared with their difference."""
    at = None if rate is None else numbers(rate)
    np.testing.assert_allclose(numbers(u), exact(at), rtol=0, atol=atol)
    if rate is not None:
        (gradient,) = torch.autograd.grad((u.cpu() * torch.as_tensor(weights)).sum(), rate)
        direction = np.random.default_rng(1).uniform(0.5, 1, at.shape) * (abs(at).max() or 1)
        slope = ((exact(at + 1e-4 * direction) - exact(at - 1e-4 * direction)) * weights).sum() / 2e-4
        assert (numbers(gradient) * direction).sum() == pytest.approx(slope, rel=1e-3, abs=1e-5)
