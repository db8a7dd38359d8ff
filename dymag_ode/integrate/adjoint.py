"""Compute gradients by the adjoint method, along a forward solve that is replayed from checkpoints.

The usual adjoint recovers the state by integrating it backwards, which for diffusion is unstable and silently wrong.
Here the state is only ever integrated forwards, and each replay must arrive at the state that was stored.

By default each step is differentiated in turn (the discrete adjoint), which gives backpropagation's gradient and does
not mind a kink. Given settings of its own, the backward pass integrates a′ = −a·∂f/∂y (the continuous adjoint).
"""

import math
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from dymag_ode.dynamics.side_effects import untouched
from dymag_ode.dynamics.system import System
from dymag_ode.dynamics.tensors import detached
from dymag_ode.graph.derivatives import first_order_only
from dymag_ode.integrate.checkpoints import Checkpoints, TakenStep
from dymag_ode.integrate.modes import plain_modes
from dymag_ode.integrate.stats import StatsRecorder
from dymag_ode.integrate.step_control import StepControl
from dymag_ode.integrate.steppers.adaptive import AdaptiveStepper
from dymag_ode.integrate.steppers.base import Equation, Step, Stepper
from dymag_ode.integrate.steppers.choice import make_stepper
from dymag_ode.integrate.steppers.fixed import FixedStepper
from dymag_ode.integrate.steppers.runge_kutta import RungeKutta
from dymag_ode.integrate.steppers.sums import Snapshots
from dymag_ode.integrate.steppers.tableaux import tableau_of
from dymag_ode.integrate.time_loop import collect, step_to_times


@dataclass
class _Solve:
    system: System  # cut from the autograd graph, with `leaves` in place of the tensors that need gradients
    leaves: list[Tensor]
    times: tuple[float, ...]
    control: StepControl
    size: Tensor | float
    equation: Equation
    recorder: StatsRecorder


def _pulled_back(pairs: Sequence[tuple[Tensor, Tensor]], inputs: Sequence[Tensor]) -> Sequence[Tensor | None]:
    """The gradients of the inputs, from pairs of a result and its gradient."""
    if not (pairs := [pair for pair in pairs if pair[0].requires_grad]):
        return [None] * len(inputs)
    results, grads = zip(*pairs, strict=True)
    return torch.autograd.grad(results, inputs, grads, retain_graph=True, allow_unused=True)


class _DiscreteBackward:
    """Carries the gradients of the state and of its slope back over one step at a time."""

    def __init__(self, solve: _Solve, grad: Tensor) -> None:
        self.solve, self.grad = solve, grad
        self.by_state: Tensor | None = None
        self.by_slope: Tensor | None = None
        self.by_leaf: list[Tensor | None] = [None] * len(solve.leaves)

    @torch.enable_grad()
    def visit(self, stepper: Stepper, taken: TakenStep) -> None:
        stepper.y = y0 = stepper.y.detach().requires_grad_()
        f0 = (y0 if stepper.f is None else stepper.f).detach().requires_grad_()
        stepper.f = None if stepper.f is None else f0
        step, times = taken.repeat(stepper), self.solve.times
        pairs = [] if self.by_state is None else [(step.y1, self.by_state)]
        pairs += [] if self.by_slope is None else [(stepper.slope(), self.by_slope)]
        rows = slice(bisect_right(times, step.start), bisect_right(times, step.end))
        if times[rows]:
            collect(snapshots := Snapshots(len(times[rows])), step.states(times[rows]))
            pairs.append((snapshots.states(), self.grad[rows]))
        self.by_state, self.by_slope, *shares = _pulled_back(pairs, [y0, f0, *self.solve.leaves])
        self.by_leaf = [_added(total, share) for total, share in zip(self.by_leaf, shares, strict=True)]

    def gradients(self) -> list[Tensor | None]:
        return [self.by_state, *self.by_leaf]


def _added(total: Tensor | None, share: Tensor | None) -> Tensor | None:
    return share if total is None else total if share is None else total + share


class _AdjointStepper(AdaptiveStepper):
    """Controls the error of the adjoint, its first `count` entries, relative to the adjoint's own size.

    The parameters' gradients are integrals of it along the state. No step is longer than the forward step that
    it lies in, so both factors are resolved.
    """

    count: int
    dt = math.inf

    def error_ratio(self, error: Tensor, y1: Tensor) -> float:
        size = torch.maximum(self.y[: self.count].abs(), y1[: self.count].abs())
        floor = (self.control.atol * size.max()).clamp(min=torch.finfo(size.dtype).tiny)
        return (error[: self.count].abs() / (self.control.rtol * size + floor)).max().item()


class _ContinuousBackward:
    """Its state is flat, the adjoint and then each leaf's gradient, and its time is −t."""

    def __init__(self, solve: _Solve, grad: Tensor, forward_steps: int) -> None:
        self.solve, self.grad, self.times = solve, grad, list(solve.times)
        self.counts = [grad[0].numel(), *(leaf.numel() * (1 + leaf.is_complex()) for leaf in solve.leaves)]
        self.reached = [False] * len(solve.leaves)
        control = solve.control.backward()
        kind: Any = FixedStepper if control.is_fixed else _AdjointStepper
        self.stepper: Any = kind(Equation(self.derivative), -self.times[-1], grad.new_zeros(sum(self.counts)), control)
        self.stepper.method, self.stepper.count = RungeKutta(tableau_of(control.solver.method)), self.counts[0]
        # Steps that land on a snapshot or on the end of a forward step were already paid for in the forward pass.
        self.stepper.steps = -len(self.times) - forward_steps
        self.step: Step
        self.forward: Stepper | None = None

    def derivative(self, time: float, flat: Tensor) -> Tensor:
        assert self.forward is not None
        y = self.step.at(-time).detach().requires_grad_()
        with torch.enable_grad():
            slope = self.forward.evaluate(-time, y)
        grads = _pulled_back([(slope, flat[: self.counts[0]].view_as(y))], [y, *self.solve.leaves])
        self.reached = [was or grad is not None for was, grad in zip(self.reached, grads[1:], strict=True)]
        parts = [
            flat.new_zeros(count)
            if grad is None
            else (torch.view_as_real(grad.resolve_conj()) if grad.is_complex() else grad).reshape(-1).to(flat)
            for grad, count in zip(grads, self.counts, strict=True)
        ]
        return torch.cat(parts)

    def visit(self, forward: Stepper, taken: TakenStep) -> None:
        stepper, times = self.stepper, self.times
        if self.forward is not None and self.forward.window != taken.window:
            stepper.f = None
        self.forward, self.step = forward, taken.repeat(forward)
        while -stepper.t > self.step.start:
            if times and -stepper.t <= times[-1]:
                times.pop()
                stepper.y, stepper.f = stepper.y.clone(), None
                stepper.y[: self.counts[0]] += self.grad[len(times)].reshape(-1)
            stepper.step(-max([self.step.start, *times[-1:]]))

    def gradients(self) -> list[Tensor | None]:
        first, *rest = self.stepper.y.split(self.counts)
        return [first.view_as(self.grad[0])] + [
            (torch.complex(*part.view(-1, 2).T) if leaf.is_complex() else part).view_as(leaf).to(leaf) if used else None
            for part, leaf, used in zip(rest, self.solve.leaves, self.reached, strict=True)
        ]


class _Adjoint(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, solve: _Solve, y0: Tensor, *tensors: Tensor) -> Tensor:
        span = 0.0, solve.times[-1]
        stepper = make_stepper(solve.equation, span, y0.detach(), solve.control, solve.size, gradients=True)
        ctx.solve, ctx.checkpoints = solve, Checkpoints(stepper)
        ctx.save_for_backward(y0, *tensors)  # so that autograd refuses a parameter that was changed in place
        states = step_to_times(stepper, solve.times, after_step=ctx.checkpoints.note)
        return states.clone() if len(states) == 1 else states  # one state is a view of the last checkpoint

    @staticmethod
    @first_order_only("the adjoint")
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        solve, _ = ctx.solve, ctx.saved_tensors
        system, before, scale = solve.system, solve.equation.calls, None
        walk: _DiscreteBackward | _ContinuousBackward
        if solve.control.solver.has_continuous_adjoint:
            # At size one, neither atol nor the range of float32 swamps a very small or very large gradient.
            scale = grad.abs().max().clamp(min=torch.finfo(grad.dtype).tiny)
            walk = _ContinuousBackward(solve, (grad / scale).nan_to_num(0), len(ctx.checkpoints.steps))
        else:
            walk = _DiscreteBackward(solve, grad)
        with plain_modes(), untouched(system.field if system.traits.changes_buffers else None):
            ctx.checkpoints.go_backwards(system.name, walk.visit)
        solve.recorder.backward(solve.equation.calls - before)
        first, *rest = (
            each if each is None or scale is None else each * scale.to(each.device) for each in walk.gradients()
        )
        return None, _added(first, None if solve.times[0] else grad[0]), *rest


def adjoint_states(
    system: System,
    y0: Tensor,
    times: tuple[float, ...],
    control: StepControl,
    size: Tensor | float,
    recorder: StatsRecorder,
) -> tuple[Tensor, int]:
    """The states at `times`, with the adjoint as their backward pass, and the number of evaluations."""
    hidden = system.hidden_tensors(y0, times[-1])
    copy, originals, leaves = detached(system)
    solve = _Solve(copy, leaves + hidden, times, control, size, Equation.of(copy), recorder)
    return _Adjoint.apply(solve, y0, *originals, *hidden), solve.equation.calls
