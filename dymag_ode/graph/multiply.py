"""The arithmetic of a sparse product, outside autograd: by a kernel on a CPU, and by torch elsewhere."""

import warnings

import torch
from torch import Tensor

from dymag_ode.graph.exact_sums import exact_product
from dymag_ode.graph.pattern import Pattern
from dymag_ode.kernels import switch
from dymag_ode.kernels.product import csr_product


def multiply(pattern: Pattern, values: Tensor, u: Tensor, exact: bool) -> Tensor:
    """The matrix with `values` on `pattern`, times `u` `[pattern.num_columns, width]`."""
    if exact and u.dtype == torch.float64:
        return exact_product(pattern, values, u)
    if switch.use_kernels(u.device):
        out, entries = u.new_empty(pattern.num_rows, u.shape[1]), values.contiguous().numpy()
        csr_product(pattern.indptr, pattern.src, entries, entries[:0], u.contiguous().numpy(), out.numpy())
        return out
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sparse")
        index = pattern.tensor("indptr", u.device), pattern.tensor("src", u.device)
        shape = pattern.num_rows, pattern.num_columns
        matrix = torch.sparse_csr_tensor(
            *index, values.double().contiguous(), shape, device=u.device, check_invariants=False
        )
    return (matrix @ u.double()).to(u.dtype)
