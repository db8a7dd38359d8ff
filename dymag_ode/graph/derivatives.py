"""Refuse the derivatives that would be wrong. The kernels work outside torch, which cannot see what they do."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch._C import _functorch
from torch.autograd import forward_ad

from dymag_ode.errors import DymagError

Backward = Callable[[Any, Tensor], tuple[Tensor | None, ...]]


def is_transformed() -> bool:
    """Whether forward mode, a `torch.func` transform or the tracer is following the operations on tensors."""
    return forward_ad._current_level >= 0 or torch._C._are_functorch_transforms_active() or torch._C._is_tracing()


def is_wrapped(tensor: Tensor) -> bool:
    """Whether a `torch.func` transform follows this tensor."""
    return _functorch.is_functorch_wrapped_tensor(tensor)


def is_mapped(tensor: Tensor) -> bool:
    """Whether the innermost transform that follows this tensor is `vmap`, outside forward mode."""
    return _functorch.is_batchedtensor(tensor) and forward_ad._current_level < 0


def has_memory(tensor: Tensor) -> bool:
    """A gradient that is batched, as under `is_grads_batched`, has none that a kernel could read."""
    return torch._C._has_storage(tensor)


def unwrapped(tensor: Tensor) -> Tensor:
    """The values beneath `torch.func`'s transforms, with an axis for each `vmap`. It is for decisions, not results."""
    while is_wrapped(tensor):
        tensor = _functorch.get_unwrapped(tensor)
    return tensor


def as_array(tensor: Tensor) -> np.ndarray:
    """A tensor's values, for decisions about a graph's arcs, even under a transform."""
    if not is_transformed():
        return tensor.numpy(force=tensor.requires_grad or not tensor.is_cpu or tensor.is_conj() or tensor.is_neg())
    if (values := unwrapped(tensor)).shape != tensor.shape:
        raise DymagError("vmap cannot map over a graph's own weights. Pass them to graph.adjacency(u, weight) instead.")
    with torch._C._DisableFuncTorch():
        return values.numpy(force=True)


def is_differentiated(tensor: Tensor) -> bool:
    """Whether a derivative by this tensor may be asked for, backwards or forwards."""
    return tensor.requires_grad or forward_ad.unpack_dual(tensor).tangent is not None


def refuse_transforms(what: str = "The features") -> None:
    """A solve that chooses its steps from the values has no trace, and no tangent that could be trusted."""
    if is_transformed():
        raise DymagError(
            f"{what} cannot be used under forward-mode differentiation, torch.func or torch.jit.trace. Use backward() "
            "or torch.autograd.grad. dm.solve with a fixed step, such as Solver('rk4', step_size=0.1), works under the "
            "first two, and field.on(graph) under all three."
        )


def quick_apply(function: type[torch.autograd.Function]) -> Callable[..., Any]:
    """`function.apply` for use outside all transforms, without the checks for them, which cost a small op's time."""
    return super(torch.autograd.Function, function).apply  # type: ignore[misc]


class _NoFurtherDerivative(torch.autograd.Function):
    """Passes a gradient on. It is linked to all that the gradient depends on, so that autograd cannot skip it."""

    @staticmethod
    def forward(ctx: Any, what: str, gradient: Tensor, *dependencies: Tensor) -> Tensor:
        ctx.what = what
        return gradient.detach()

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> None:
        raise DymagError(
            f"Second derivatives, as in a Hessian or a gradient penalty, are not offered through {ctx.what}. "
            "dm.solve gives them by backpropagation, for anything but the times."
        )


def first_order_only(what: str) -> Callable[[Backward], Backward]:
    """Decorate the `backward` of a function that saves its inputs, so that a second derivative raises.

    torch's `once_differentiable` raises only sometimes, and otherwise leaves the term out.
    """

    def decorate(backward: Backward) -> Backward:
        @wraps(backward)
        def guarded(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
            if not torch.is_grad_enabled():
                return backward(ctx, grad)
            with torch.no_grad():
                gradients = backward(ctx, grad.detach())
            return tuple(
                None if each is None else _NoFurtherDerivative.apply(what, each, grad, *ctx.saved_tensors)
                for each in gradients
            )

        return guarded

    return decorate


class _FirstOrder(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, what: str, value: Tensor) -> Tensor:
        ctx.what = what
        ctx.save_for_backward(value)
        return value.detach()

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        if torch.is_grad_enabled():
            grad = _NoFurtherDerivative.apply(ctx.what, grad, grad, *ctx.saved_tensors)
        return None, grad


def with_first_derivatives(what: str, value: Tensor) -> Tensor:
    """`value`, through which a gradient passes that cannot be differentiated again."""
    return _FirstOrder.apply(what, value) if value.requires_grad else value
