"""Differentiable weighted sums of states, whose backward passes read each gradient once, as the forward passes do."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from dymag_ode.graph.derivatives import has_memory, is_transformed, quick_apply
from dymag_ode.kernels.stages import one_sum, plain_sum, sums_of_rows, write_sums


def _is_recorded(terms: Sequence[Tensor]) -> bool:
    return torch.is_grad_enabled() and any(term.requires_grad for term in terms)


def weighted_sum(weights: Sequence[float], terms: Sequence[Tensor]) -> Tensor:
    """Σ weight·term, for contiguous real tensors of one shape and dtype. Put the largest term last."""
    if is_transformed():
        return plain_sum(weights, terms)
    return _Sum.apply(weights, *terms) if _is_recorded(terms) else one_sum(weights, terms)


class _Sum(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, weights: Sequence[float], *terms: Tensor) -> Tensor:
        ctx.weights = weights
        return one_sum(weights, terms)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        wanted = zip(ctx.weights, ctx.needs_input_grad[1:], strict=True)
        return None, *(
            (grad if weight == 1 else grad * weight) if needed and weight else None for weight, needed in wanted
        )


class StageSums:
    """The sums of one Runge–Kutta step, in turn. Sum r is starts[r]·y0 + Σ weights[r][j]·stage j, over j ≤ r.

    A stage enters every later sum, so autograd would scale and add a gradient for each pair of them. Instead the node
    of each sum relays the gradients of the later sums to the one before it, and a stage's gradient is one weighted sum.
    """

    def __init__(self, weights: Any, starts: Sequence[float], y0: Tensor, is_plain: bool) -> None:
        self.weights, self.starts, self.y0, self.is_plain = weights, starts, y0, is_plain
        self.stages: list[Tensor] = []
        self.relays: Sequence[Tensor] = ()

    def with_stage(self, stage: Tensor) -> Tensor:
        """The next sum, which is the first to use this stage."""
        row = len(self.stages)
        self.stages.append(stage)
        if self.is_plain:
            total = plain_sum(self.weights[row], self.stages)
            return total + self.y0 if self.starts[row] else total
        if self.relays or (torch.is_grad_enabled() and (stage.requires_grad or self.y0.requires_grad)):
            total, *self.relays = _recorded_stage_sum(self, stage, *(self.relays or [self.y0]))
            return total
        return self.latest()

    def latest(self) -> Tensor:
        row = len(self.stages) - 1
        return one_sum([*self.weights[row][: row + 1], self.starts[row]], [*self.stages, self.y0])


class _StageSum(torch.autograd.Function):
    """Its further outputs stand for the later sums, and only carry their gradients. The first one takes y0 instead."""

    @staticmethod
    def forward(ctx: Any, sums: StageSums, stage: Tensor, *earlier: Tensor) -> tuple[Tensor, ...]:
        row = len(sums.stages) - 1
        ctx.column = [weights[row] for weights in sums.weights[row:]]
        ctx.starts = None if sums.relays else sums.starts[row:]
        ctx.set_materialize_grads(False)
        return sums.latest(), *[stage.detach() for _ in ctx.column[1:]]

    @staticmethod
    def backward(ctx: Any, grad: Tensor | None, *later: Tensor | None) -> tuple[Tensor | None, ...]:
        grads = None if grad is None else grad.contiguous(), *later
        by_stage = _present_sum(ctx.column, grads) if ctx.needs_input_grad[1] else None
        if ctx.starts is None:
            return None, by_stage, *grads
        return None, by_stage, _present_sum(ctx.starts, grads) if ctx.needs_input_grad[2] else None


_recorded_stage_sum = quick_apply(_StageSum)


def _present_sum(weights: Sequence[float], grads: Sequence[Any]) -> Tensor | None:
    """The weighted sum of those gradients that there are."""
    factors, terms = [], []
    for weight, grad in zip(weights, grads, strict=True):
        if weight and grad is not None:
            factors.append(weight)
            terms.append(grad)
    if factors in ([], [1]):
        return terms[0] if terms else None
    return (one_sum if has_memory(terms[0]) and not torch.is_grad_enabled() else plain_sum)(factors, terms)


class Snapshots:
    """Collects `count` states, each a weighted sum of terms, in one tensor that is written only once."""

    def __init__(self, count: int) -> None:
        self.count, self.filled = count, 0
        self.parts: list[Tensor] = []

    def add(self, weights: np.ndarray, terms: Sequence[Tensor]) -> None:
        """The next states, as `weights` `[states, terms]` times the terms."""
        rows, self.filled = slice(self.filled, self.filled + len(weights)), self.filled + len(weights)
        if self.count == len(terms) == 1:
            self.parts = [terms[0][None]]
        elif is_transformed():
            self.parts.append(torch.stack([plain_sum(row, terms) for row in weights.tolist()]))
        else:
            states = self.parts[0] if self.parts else terms[0].new_empty(self.count, *terms[0].shape)
            if _is_recorded(terms):
                states = _Written.apply(states, rows, weights, *terms)
            else:
                with torch.no_grad():
                    write_sums(weights, terms, states.detach()[rows])
            self.parts = [states]

    def states(self) -> Tensor:
        return self.parts[0] if len(self.parts) == 1 else torch.cat(self.parts)


class _Written(torch.autograd.Function):
    """Fills rows that nothing has filled before, so the gradient passes on to the earlier rows as it is."""

    @staticmethod
    def forward(ctx: Any, states: Tensor, rows: slice, weights: np.ndarray, *terms: Tensor) -> Tensor:
        ctx.rows, ctx.weights = rows, weights
        ctx.mark_dirty(states)
        write_sums(weights, terms, states[rows])
        return states

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        with torch.set_grad_enabled(torch.is_grad_enabled() or not has_memory(grad)):  # which picks plain torch
            by_term = sums_of_rows(ctx.weights, grad[ctx.rows].contiguous())
        return grad if ctx.needs_input_grad[0] else None, None, None, *by_term
