"""Multiply a sparse matrix by a dense tensor, with gradients. Sums are taken in float64 and rounded once.

Nodes that a symmetry maps to each other have exactly equal values, until sums in different orders round them apart,
and chaos widens that gap. For a float32 state the wider sum prevents that, and for a float64 one `exact=True` does.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from dymag_ode.graph.derivatives import has_memory, is_mapped, is_transformed, is_wrapped, quick_apply
from dymag_ode.graph.multiply import multiply
from dymag_ode.graph.pattern import Index, Pattern
from dymag_ode.graph.traced_product import traced_product
from dymag_ode.kernels import switch
from dymag_ode.kernels.product import csr_dot_products, csr_product


@dataclass(frozen=True, eq=False)
class Matrix:
    """A sparse matrix: real `values` `[entries]` on `pattern`, plus a `diagonal` `[rows]` if it has one."""

    pattern: Pattern
    values: Tensor
    diagonal: Tensor | None = None

    def __call__(self, u: Tensor, exact: bool = False) -> Tensor:
        """The matrix times `u` `[pattern.num_columns, ...]`."""
        if u.dtype != self.values.dtype:
            if u.is_complex():
                return torch.view_as_complex(self(torch.view_as_real(u.resolve_conj()), exact))
            u = u if u.dtype == torch.float64 else u.float()
            return self.to(self.values.device, u.dtype)(u, exact)
        if u.ndim != 2:
            return self(u.flatten(1) if u.ndim > 1 else u[:, None], exact).view(self.pattern.num_rows, *u.shape[1:])
        if torch.compiler.is_dynamo_compiling():
            return self._plus_diagonal(traced_product(self.pattern, self.values, u, exact), u)
        if is_transformed():
            return _MappedProduct.apply(self, u, exact) if is_mapped(u) and not self._is_wrapped else self._plain(u)
        if not has_memory(u):
            return self._plain(u)
        if self.values.requires_grad or (self.diagonal is not None and self.diagonal.requires_grad):
            return self._plus_diagonal(_LearnedProduct.apply(self.pattern, self.values, u, exact), u)
        if u.requires_grad and torch.is_grad_enabled():
            return _recorded_product(self, u, exact)
        return self.multiply(u, exact)

    def multiply(self, u: Tensor, exact: bool) -> Tensor:
        """The product with `u` `[pattern.num_columns, width]`, outside autograd."""
        if not switch.use_kernels(u.device) or (exact and u.dtype == torch.float64):
            return self._plus_diagonal(multiply(self.pattern, self.values, u, exact), u)
        out = u.new_empty(self.pattern.num_rows, u.shape[1])
        csr_product(*self._arrays, u.contiguous().numpy(), out.numpy())
        return out

    def _plain(self, u: Tensor) -> Tensor:
        """In torch's own operations, which forward mode, `torch.func` and the tracer can follow to any order."""
        src, dst = self.pattern.tensor("src", u.device), self.pattern.tensor("dst", u.device)
        terms = self.values.double()[:, None] * u.double().index_select(0, src)
        total = terms.new_zeros(self.pattern.num_rows, u.shape[1]).index_add(0, dst, terms)
        return self._plus_diagonal(total.to(u.dtype), u)

    def _plus_diagonal(self, total: Tensor, u: Tensor) -> Tensor:
        return total if self.diagonal is None else torch.addcmul(total, self.diagonal[:, None], u)

    @property
    def _is_wrapped(self) -> bool:
        return is_wrapped(self.values) or (self.diagonal is not None and is_wrapped(self.diagonal))

    @cached_property
    def _arrays(self) -> tuple[np.ndarray, ...]:
        diagonal = self.values[:0] if self.diagonal is None else self.diagonal
        return self.pattern.indptr, self.pattern.src, self.values.contiguous().numpy(), diagonal.contiguous().numpy()

    @cached_property
    def transposed(self) -> Matrix:
        by_column = self.values.index_select(0, self.pattern.tensor("by_column", self.values.device))
        return Matrix(self.pattern.transposed, by_column, self.diagonal)

    def to(self, device: torch.device, dtype: torch.dtype) -> Matrix:
        diagonal = None if self.diagonal is None else self.diagonal.to(device, dtype)
        return Matrix(self.pattern, self.values.to(device, dtype), diagonal)


@dataclass(frozen=True, eq=False)
class Operator(Matrix):
    """A square matrix on a graph's nodes, such as a Laplacian."""

    diagonal: Tensor

    def to(self, device: torch.device, dtype: torch.dtype) -> Operator:
        return Operator(self.pattern, self.values.to(device, dtype), self.diagonal.to(device, dtype))

    def restrict(self, nodes: Index) -> Operator:
        """The rows and columns of these sorted nodes, with the values that they have in the whole."""
        if len(nodes) == self.pattern.num_rows:
            return self
        pattern, entries = self.pattern.restrict(nodes)
        return Operator(pattern, self.values[torch.from_numpy(entries)], self.diagonal[torch.from_numpy(nodes)])


class _Product(torch.autograd.Function):
    """The product with a matrix that needs no gradient."""

    @staticmethod
    def forward(ctx: Any, matrix: Matrix, u: Tensor, exact: bool) -> Tensor:
        ctx.matrix, ctx.exact = matrix, exact
        return matrix.multiply(u, exact)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[None, Tensor, None]:
        return None, ctx.matrix.transposed(grad, ctx.exact), None


_recorded_product = quick_apply(_Product)


class _LearnedProduct(torch.autograd.Function):
    """Torch's own backward for a sparse matrix's values is dense. This one is sparse, and differentiable again."""

    @staticmethod
    def forward(ctx: Any, pattern: Pattern, values: Tensor, u: Tensor, exact: bool) -> Tensor:
        ctx.pattern, ctx.exact = pattern, exact
        ctx.save_for_backward(values, u)
        return multiply(pattern, values, u, exact)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[None, Tensor | None, Tensor | None, None]:
        values, u = ctx.saved_tensors
        grad_values = _pair_sums(ctx.pattern, grad, u) if ctx.needs_input_grad[1] else None
        grad_u = Matrix(ctx.pattern, values).transposed(grad, ctx.exact) if ctx.needs_input_grad[2] else None
        return None, grad_values, grad_u, None


class _MappedProduct(torch.autograd.Function):
    """Under `vmap`, the batch becomes more columns of one product."""

    @staticmethod
    def forward(matrix: Matrix, u: Tensor, exact: bool) -> Tensor:
        return matrix(u, exact)

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Tensor) -> None:
        """Nothing is kept: the product that `vmap` calls has its own derivatives."""

    @staticmethod
    def vmap(info: Any, axes: tuple[None, int, None], matrix: Matrix, u: Tensor, exact: bool) -> tuple[Tensor, int]:
        return matrix(u.movedim(axes[1], 1), exact), 1


def _pair_sums(pattern: Pattern, left: Tensor, right: Tensor) -> Tensor:
    """For each entry (i, j), the dot product of `left[i]` and `right[j]`."""
    if switch.use_kernels(left.device) and has_memory(left) and not (torch.is_grad_enabled() or is_transformed()):
        out = left.new_empty(len(pattern.src))
        rows, columns = (each.detach().contiguous().numpy() for each in (left, right))
        csr_dot_products(pattern.indptr, pattern.src, rows, columns, out.numpy())
        return out
    src, dst = pattern.tensor("src", left.device), pattern.tensor("dst", left.device)
    return (left.index_select(0, dst) * right.index_select(0, src)).sum(1)
