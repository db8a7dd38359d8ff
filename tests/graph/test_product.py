import numpy as np
import pytest
import scipy.sparse as sp
import torch

from dymag_ode.dynamics.fields.sprott import damped_tanh
from dymag_ode.graph.pattern import Pattern
from dymag_ode.graph.product import Matrix

MATRIX = sp.random_array((7, 9), density=0.4, format="csr", random_state=0)
PATTERN = Pattern(MATRIX.indptr.astype(np.int64), MATRIX.indices.astype(np.int64), 9)


@pytest.mark.parametrize("columns", [1, 4, 7, 15, 16, 17, 32, 50])
def test_a_float32_product_is_the_exact_one_rounded_once(columns, device):
    values, u = (
        torch.from_numpy(MATRIX.data).float(),
        torch.randn(9, columns, generator=torch.Generator().manual_seed(0)),
    )
    exact = PATTERN.to_scipy(values.double().numpy()) @ u.double().numpy()
    np.testing.assert_array_equal(Matrix(PATTERN, values.to(device))(u.to(device)).cpu(), exact.astype(np.float32))


def test_it_is_twice_differentiable(device):
    values = torch.tensor(MATRIX.data, device=device, requires_grad=True)
    u = torch.linspace(-1, 1, 18, dtype=torch.float64, device=device).view(9, 2).requires_grad_()
    for check in (torch.autograd.gradcheck, torch.autograd.gradgradcheck):
        assert check(lambda values, u: Matrix(PATTERN, values)(u), (values, u), nondet_tol=1e-12)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_the_fast_tanh_is_exact_to_rounding(dtype):
    sizes = torch.cat([torch.logspace(-30, 3, 500), torch.linspace(0, 25, 501), torch.tensor([torch.inf, torch.nan])])
    x = torch.stack([sizes, -sizes]).to(dtype).T
    torch.testing.assert_close(
        damped_tanh(x, 0.0, torch.ones_like(x)),
        x.double().tanh().to(dtype),
        rtol=6 * torch.finfo(dtype).eps,
        atol=0,
        equal_nan=True,
    )
