"""Multiply a sparse matrix by a dense tensor, with gradients. Sums are taken in float64 and rounded once.

Nodes that a symmetry maps to each other have exactly equal values, until sums in different orders round them apart,
and chaos widens that gap. For a float32 state the wider sum prevents that, and for a float64 one `exact=True` does.
"""

import warnings
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from dymag_ode.graph.derivatives import is_transformed
from dymag_ode.graph.exact_sums import exact_product
from dymag_ode.graph.pattern import Index, Pattern
from dymag_ode.kernels import switch
from dymag_ode.kernels.product import csr_dot_products, csr_product


def _pair_sums(pattern: Pattern, left: Tensor, right: Tensor) -> Tensor:
    """For each entry (i, j), the dot product of `left[i]` and `right[j]`."""
    if switch.use_kernels(left.device) and not (torch.is_grad_enabled() or is_transformed()):
        out = left.new_empty(len(pattern.src))
        rows, columns = (each.detach().contiguous().numpy() for each in (left, right))
        csr_dot_products(pattern.indptr, pattern.src, rows, columns, out.numpy())
        return out
    src, dst = pattern.tensor("src", left.device), pattern.tensor("dst", left.device)
    return (left.index_select(0, dst) * right.index_select(0, src)).sum(1)


def _multiply(pattern: Pattern, values: Tensor, u: Tensor, exact: bool) -> Tensor:
    if exact and u.dtype == torch.float64:
        return exact_product(pattern, values, u)
    if switch.use_kernels(u.device):
        out = u.new_empty(pattern.num_rows, u.shape[1])
        csr_product(pattern.indptr, pattern.src, values.contiguous().numpy(), u.contiguous().numpy(), out.numpy())
        return out
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sparse")
        index = pattern.tensor("indptr", u.device), pattern.tensor("src", u.device)
        shape = pattern.num_rows, pattern.num_columns
        matrix = torch.sparse_csr_tensor(
            *index, values.double().contiguous(), shape, device=u.device, check_invariants=False
        )
    return (matrix @ u.double()).to(u.dtype)


class _Product(torch.autograd.Function):
    """Torch's own backward for a sparse matrix's values is dense. This one is sparse, and differentiable again."""

    @staticmethod
    def forward(ctx: Any, pattern: Pattern, values: Tensor, u: Tensor, exact: bool) -> Tensor:
        ctx.pattern, ctx.exact = pattern, exact
        ctx.save_for_backward(values, u if ctx.needs_input_grad[1] else None)
        return _multiply(pattern, values, u, exact)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[None, Tensor | None, Tensor | None, None]:
        values, u = ctx.saved_tensors
        pattern, grad_values, grad_u = ctx.pattern, None, None
        if ctx.needs_input_grad[1]:
            grad_values = _pair_sums(pattern, grad, u)
        if ctx.needs_input_grad[2]:
            by_column = values.index_select(0, pattern.tensor("by_column", grad.device))
            grad_u = product(pattern.transposed, by_column, grad, ctx.exact)
        return None, grad_values, grad_u, None


def product(pattern: Pattern, values: Tensor, u: Tensor, exact: bool = False) -> Tensor:
    """The matrix with real `values` `[entries]` on `pattern`, times `u` `[pattern.num_columns, ...]`."""
    if u.is_complex():
        return torch.view_as_complex(product(pattern, values, torch.view_as_real(u.resolve_conj()), exact))
    if u.ndim != 2:
        flat = product(pattern, values, u.flatten(1) if u.ndim > 1 else u[:, None], exact)
        return flat.view(pattern.num_rows, *u.shape[1:])
    if u.dtype not in (torch.float32, torch.float64):
        u = u.float()
    values = values.to(u.dtype)
    if is_transformed():  # these follow only torch's own operations
        terms = values[:, None] * u.index_select(0, pattern.tensor("src", u.device))
        return terms.new_zeros(pattern.num_rows, u.shape[1]).index_add(0, pattern.tensor("dst", u.device), terms)
    if values.requires_grad or u.requires_grad:
        return _Product.apply(pattern, values, u, exact)
    return _multiply(pattern, values, u, exact)


@dataclass(frozen=True)
class Operator:
    """A square matrix: `values` `[arcs]` on `pattern`, plus `diagonal` `[nodes]`."""

    pattern: Pattern
    values: Tensor
    diagonal: Tensor

    def __call__(self, u: Tensor, exact: bool = False) -> Tensor:
        diagonal = self.diagonal.view(-1, *[1] * (u.ndim - 1))
        return torch.addcmul(product(self.pattern, self.values, u, exact), diagonal, u)

    def to(self, device: torch.device, dtype: torch.dtype) -> "Operator":
        return Operator(self.pattern, self.values.to(device, dtype), self.diagonal.to(device, dtype))

    def restrict(self, nodes: Index) -> "Operator":
        """The rows and columns of these sorted nodes, with the values that they have in the whole."""
        if len(nodes) == self.pattern.num_rows:
            return self
        pattern, entries = self.pattern.restrict(nodes)
        return Operator(pattern, self.values[torch.from_numpy(entries)], self.diagonal[torch.from_numpy(nodes)])
