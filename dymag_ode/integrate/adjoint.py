"""Compute gradients by the adjoint method, a′ = −a·∂f/∂y, along a forward solve that is replayed from checkpoints.

The usual adjoint recovers the state by integrating it backwards, which for diffusion is unstable and silently wrong.
Here the state is only ever integrated forwards, and each replay must arrive at the state that was stored.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from dymag_ode.dynamics.system import System
from dymag_ode.dynamics.tensors import detached
from dymag_ode.errors import FieldError
from dymag_ode.graph.derivatives import first_order_only
from dymag_ode.integrate.modes import plain_modes
from dymag_ode.integrate.stats import StatsRecorder
from dymag_ode.integrate.step_control import StepControl
from dymag_ode.integrate.steppers import AdaptiveStepper, FixedStepper, Step, Stepper, make_stepper
from dymag_ode.integrate.time_loop import CountedDerivative, step_to_times


class Checkpoints:
    """The times of all accepted steps, and the solver as it stood at about √steps of them."""

    def __init__(self, stepper: Stepper) -> None:
        self.times, self.saved, self.stride = [stepper.t], [stepper.fork()], 1
        self.last = stepper.y

    def note(self, stepper: Stepper) -> None:
        self.times.append(stepper.t)
        self.last = stepper.y
        if (len(self.times) - 1) % self.stride == 0:
            self.saved.append(stepper.fork())
            if len(self.saved) > 2 * self.stride:
                self.saved, self.stride = self.saved[::2], 2 * self.stride

    def steps_backwards(self, name: str) -> Iterator[Step]:
        expected = self.last
        for segment, saved in reversed(list(enumerate(self.saved))):
            stepper, starts = saved.fork(), []
            for end in self.times[segment * self.stride + 1 : (segment + 1) * self.stride + 1]:
                starts.append((stepper.fork(), end))
                stepper.take(end)
            if not (stepper.y - expected).abs().max() <= 1e-4 * expected.abs().max():
                raise FieldError(
                    f"The adjoint replayed {name} up to t = {stepper.t:.4g} and missed the state that was stored, so "
                    "its gradient would be wrong. The field is random, or it changed between the two passes."
                )
            expected = saved.y
            while starts:
                stepper, end = starts.pop()
                yield stepper.take(end)


class _AdjointStepper(AdaptiveStepper):
    """Controls the error of the adjoint, its first `count` entries, relative to the adjoint's own size.

    The parameters' gradients are integrals of it along the state. No step is longer than the forward step that
    it lies in, so both factors are resolved.
    """

    count: int

    def first_step(self) -> float:
        return math.inf

    def error_ratio(self, error: Tensor, y1: Tensor) -> Tensor:
        size = torch.maximum(self.y[: self.count].abs(), y1[: self.count].abs())
        floor = (self.control.atol * size.max()).clamp(min=torch.finfo(size.dtype).tiny)
        return (error[: self.count].abs() / (self.control.rtol * size + floor)).max()


@dataclass
class _Solve:
    system: System  # cut from the autograd graph, with `leaves` in place of the tensors that need gradients
    leaves: list[Tensor]
    times: tuple[float, ...]
    control: StepControl
    size: Tensor | float
    func: CountedDerivative
    recorder: StatsRecorder


class _Backward:
    """One backward pass. Its state is flat, the adjoint and then each leaf's gradient, and its time is −t."""

    def __init__(self, solve: _Solve, like: Tensor) -> None:
        self.solve, self.like = solve, like
        self.counts = [like.numel(), *(leaf.numel() * (1 + leaf.is_complex()) for leaf in solve.leaves)]
        self.reached = [False] * len(solve.leaves)
        self.step: Step

    def derivative(self, time: float, flat: Tensor) -> Tensor:
        y = self.step.at(-time).detach().requires_grad_()
        with torch.enable_grad():
            slope = self.solve.func(-time, y)
        if not slope.requires_grad:
            return torch.zeros_like(flat)
        adjoint = flat[: self.counts[0]].view_as(y)
        grads = torch.autograd.grad(slope, [y, *self.solve.leaves], adjoint, retain_graph=True, allow_unused=True)
        self.reached = [was or grad is not None for was, grad in zip(self.reached, grads[1:], strict=True)]
        parts = [
            flat.new_zeros(count)
            if grad is None
            else (torch.view_as_real(grad.resolve_conj()) if grad.is_complex() else grad).reshape(-1).to(flat)
            for grad, count in zip(grads, self.counts, strict=True)
        ]
        return torch.cat(parts)

    def run(self, checkpoints: Checkpoints, grad: Tensor) -> list[Tensor | None]:
        """The gradients of y0 and of the leaves, given those of the snapshots."""
        times, control = list(self.solve.times), self.solve.control.backward()
        kind = FixedStepper if control.is_fixed else _AdjointStepper
        stepper: Any = kind(self.derivative, -times[-1], self.like.new_zeros(sum(self.counts)), control)
        stepper.count = self.counts[0]
        # Steps that land on a snapshot or on the end of a forward step were already paid for in the forward pass.
        stepper.steps = -len(times) - len(checkpoints.times)
        for step in checkpoints.steps_backwards(self.solve.system.name):
            self.step = step
            while -stepper.t > self.step.start:
                if times and -stepper.t <= times[-1]:
                    times.pop()
                    stepper.y, stepper.f = stepper.y.clone(), None
                    stepper.y[: self.counts[0]] += grad[len(times)].reshape(-1)
                stepper.step(-max([self.step.start, *times[-1:]]))
        first, *rest = stepper.y.split(self.counts)
        return [first.view_as(self.like)] + [
            (torch.complex(*part.view(-1, 2).T) if leaf.is_complex() else part).view_as(leaf).to(leaf) if used else None
            for part, leaf, used in zip(rest, self.solve.leaves, self.reached, strict=True)
        ]


class _Adjoint(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, solve: _Solve, y0: Tensor, *tensors: Tensor) -> Tensor:
        stepper = make_stepper(solve.func, 0.0, y0.detach(), solve.control, solve.size)
        ctx.solve, ctx.checkpoints = solve, Checkpoints(stepper)
        ctx.save_for_backward(y0, *tensors)  # so that autograd refuses a parameter that was changed in place
        return step_to_times(stepper, solve.times, after_step=ctx.checkpoints.note)

    @staticmethod
    @first_order_only("the adjoint")
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        solve, y0 = ctx.solve, ctx.saved_tensors[0]
        # At size one, neither atol nor the range of float32 swamps a very small or very large gradient.
        scale, before = grad.abs().max().clamp(min=torch.finfo(grad.dtype).tiny), solve.func.calls
        with plain_modes():
            grads = _Backward(solve, y0).run(ctx.checkpoints, (grad / scale).nan_to_num(0))
        solve.recorder.backward(solve.func.calls - before)
        return None, *(None if each is None else each * scale.to(each.device) for each in grads)


def adjoint_states(
    system: System,
    hidden: list[Tensor],
    y0: Tensor,
    times: tuple[float, ...],
    control: StepControl,
    size: Tensor | float,
    recorder: StatsRecorder,
) -> tuple[Tensor, int]:
    """The states at `times`, with the adjoint as their backward pass, and the number of evaluations."""
    copy, originals, leaves = detached(system)
    solve = _Solve(copy, leaves + hidden, times, control, size, CountedDerivative(copy.derivative), recorder)
    return _Adjoint.apply(solve, y0, *originals, *hidden), solve.func.calls
