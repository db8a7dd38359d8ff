"""A float64 sparse product whose sums do not depend on the order of their terms.

Equivalent nodes sum the same terms in different orders. Rounding would set them apart, and chaos widens any gap.
Adding and subtracting a number far above a row's largest term rounds each term to one grid, on which every partial sum
is exact. A second, finer grid takes what the first left over (Demmel and Nguyen 2013).
"""

import torch
from torch import Tensor

from dymag_ode.graph.pattern import Pattern
from dymag_ode.kernels import switch
from dymag_ode.kernels.exact_sums import EPSILON, exact_csr_product

_TERMS_AT_ONCE = 2**22


def _plain(pattern: Pattern, values: Tensor, u: Tensor, headroom: float) -> Tensor:
    src, dst = pattern.tensor("src", u.device), pattern.tensor("dst", u.device)
    terms, zero = u.index_select(0, src) * values[:, None], u.new_zeros(pattern.num_rows, u.shape[1])
    coarse = headroom * zero.scatter_reduce(0, dst[:, None].expand_as(terms), terms.abs(), "amax").index_select(0, dst)
    fine, rounded = coarse * (headroom * EPSILON), (terms + coarse) - coarse
    return zero.index_add(0, dst, rounded) + zero.index_add(0, dst, (terms - rounded + fine) - fine)


def exact_product(pattern: Pattern, values: Tensor, u: Tensor) -> Tensor:
    """The matrix with `values` `[entries]` on `pattern`, times `u` `[columns of the pattern, width]`."""
    headroom = 4.0 * 2 ** pattern.longest_row.bit_length()
    if not switch.use_kernels(u.device):
        width = max(_TERMS_AT_ONCE // max(len(values), 1), 1)
        return torch.cat([_plain(pattern, values, part, headroom) for part in u.split(width, 1)], 1)
    out = u.new_empty(pattern.num_rows, u.shape[1])
    exact_csr_product(
        pattern.indptr, pattern.src, values.contiguous().numpy(), u.contiguous().numpy(), headroom, out.numpy()
    )
    return out
