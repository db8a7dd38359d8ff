"""Take gradients through many blocks in the memory of one, by computing each again in the backward pass."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from dymag_ode.dynamics.tensors import detached
from dymag_ode.graph.derivatives import first_order_only
from dymag_ode.integrate.modes import plain_modes


class _Recomputed(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, compute: Callable[[], Tensor], leaves: list[Tensor], *tensors: Tensor) -> Tensor:
        ctx.compute, ctx.leaves = compute, leaves
        ctx.save_for_backward(*tensors)  # so that autograd refuses a parameter that was changed in place
        return compute()

    @staticmethod
    @first_order_only("the features")
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        with plain_modes(), torch.enable_grad():
            if not (result := ctx.compute()).requires_grad:
                return None, None, *(None for _ in ctx.saved_tensors)
            assert len(ctx.saved_tensors) == len(ctx.leaves)
            return None, None, *torch.autograd.grad(result, ctx.leaves, grad, retain_graph=True, allow_unused=True)


def recomputed[Holder](compute: Callable[[Holder], Tensor], holder: Holder, hidden: list[Tensor]) -> Tensor:
    """`compute(holder)`, which keeps nothing for the backward pass and runs again there.

    torch's own checkpoint would keep each block's whole autograd graph, and the adjoint's stored states.
    `hidden` are the leaves that `compute` reaches other than through the tensors in `holder`.
    """
    copy, originals, leaves = detached(holder)
    return _Recomputed.apply(lambda: compute(copy), leaves + hidden, *originals, *hidden)
