"""The sparse product as `torch.compile` sees it.

On a small graph whose rows are all short, it is a gather over rows that are padded to one length, which the compiler
fuses with the arithmetic around it. With hubs that would mostly sum padding. Elsewhere it calls the usual product.
"""

from itertools import count
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

import numpy as np
import torch
from torch import Tensor

from dymag_ode.graph.multiply import multiply
from dymag_ode.graph.pattern import Pattern

_LONGEST_PADDED_ROW = 8
_MOST_GATHERED = 2**15  # values in a state. Beyond that, the usual product gains more than its call costs.
# An operation takes only tensors and numbers, so it finds its pattern by a number. That number is held in a tensor,
# so that another graph needs no new code.
_PATTERNS: WeakValueDictionary[int, Pattern] = WeakValueDictionary()
_numbers = count()


class TracedRows(NamedTuple):
    """A pattern in tensors alone."""

    number: Tensor  # its key in `_PATTERNS`, on the host
    counts: Tensor  # [rows]
    padded_src: Tensor | None  # [longest row, rows]
    padded_entries: Tensor | None  # the same shape; padding is one past the last entry


class TracedPattern(NamedTuple):
    rows: TracedRows
    transposed: TracedRows
    by_column: Tensor
    src: Tensor
    dst: Tensor


def _traced_rows(pattern: Pattern, device: torch.device) -> TracedRows:
    _PATTERNS[number := next(_numbers)] = pattern
    key, counts = torch.tensor(number, device="cpu"), pattern.tensor("counts", device)
    if not 0 < pattern.longest_row <= _LONGEST_PADDED_ROW:
        return TracedRows(key, counts, None, None)
    places = np.arange(pattern.longest_row)[:, None]
    entries = np.where(places < pattern.counts, pattern.indptr[:-1] + places, len(pattern.src))
    # Padding repeats a neighbour, so that a value that is not finite spreads no further than it would.
    src = pattern.src[np.where(places < pattern.counts, entries, pattern.indptr[:-1].clip(max=len(pattern.src) - 1))]
    return TracedRows(key, counts, *(torch.from_numpy(each).to(device) for each in (src, entries)))


def prepare_for_tracing(pattern: Pattern, device: torch.device) -> None:
    """Make the tensors that `traced_product` reads. The compiler cannot follow the NumPy code that does."""
    if device not in pattern.traced:
        rows, transposed = _traced_rows(pattern, device), _traced_rows(pattern.transposed, device)
        indices = (pattern.tensor(name, device) for name in ("by_column", "src", "dst"))
        pattern.traced[device] = TracedPattern(rows, transposed, *indices)


def _opaque_product(number: Tensor, counts: Tensor, values: Tensor, u: Tensor, exact: bool) -> Tensor:
    return multiply(_PATTERNS[int(number)], values.detach(), u.detach(), exact)


_LIBRARY = torch.library.Library("dymag_ode", "FRAGMENT")
_LIBRARY.define("product(Tensor number, Tensor counts, Tensor values, Tensor u, bool exact) -> Tensor")
_LIBRARY.impl("product", _opaque_product, "CompositeExplicitAutograd")
torch.library.register_fake(
    "dymag_ode::product", lambda number, counts, values, u, exact: u.new_empty(counts.shape[0], u.shape[1])
)


def _times(rows: TracedRows, values: Tensor, u: Tensor, exact: bool) -> Tensor:
    if rows.padded_src is None or u.numel() > _MOST_GATHERED or (exact and u.dtype == torch.float64):
        return torch.ops.dymag_ode.product(rows.number, rows.counts, values, u, exact)
    weights = torch.cat([values, values.new_zeros(1)])[rows.padded_entries]
    return (weights[..., None] * u[rows.padded_src]).sum(0)


class _TracedProduct(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, pattern: TracedPattern, values: Tensor, u: Tensor, exact: bool) -> Tensor:
        ctx.pattern, ctx.exact, ctx.is_learned = pattern, exact, values.requires_grad
        ctx.save_for_backward(values, u)
        return _times(pattern.rows, values, u, exact)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[None, Tensor | None, Tensor, None]:
        (values, u), pattern = ctx.saved_tensors, ctx.pattern
        grad_values = (grad[pattern.dst] * u[pattern.src]).sum(1) if ctx.is_learned else None
        return None, grad_values, _times(pattern.transposed, values[pattern.by_column], grad, ctx.exact), None


def traced_product(pattern: Pattern, values: Tensor, u: Tensor, exact: bool) -> Tensor:
    """The matrix with `values` on a pattern that was prepared for tracing, times `u` `[its columns, width]`."""
    return _TracedProduct.apply(pattern.traced[u.device], values, u, exact)
