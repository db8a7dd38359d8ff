"""Take a whole Runge–Kutta step as one function under `torch.compile`, or say why it has to run without."""

import warnings
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from types import FunctionType
from typing import Any

import numpy as np
import torch
from torch import Tensor

from dymag_ode.dynamics.system import System
from dymag_ode.integrate.steppers.base import Step, Stepper
from dymag_ode.integrate.steppers.runge_kutta import RungeKutta, run_stages
from dymag_ode.integrate.steppers.sums import StageSums
from dymag_ode.integrate.steppers.tableaux import Tableau
from dymag_ode.kernels.stages import plain_ratio, plain_sum

_OPTIONS: dict[str, Any] = {"size_asserts": False}  # the guards have already checked each size
_COMPILED: dict[Hashable, Callable[..., Any]] = {}
_FAILURES: dict[Any, str] = {}


def _slope(system: System, t: Tensor, y: Tensor) -> Tensor:
    return system.derivative_at(t, y)


def _step(
    system: System, form: Any, times: Tensor, numbers: Tensor, y0: Tensor, f0: Tensor, atol: Tensor | None
) -> tuple[Tensor, ...]:
    """y1, the last stage, the error's ratio and any bump. What changes from step to step comes in tensors.

    `numbers` are dt, rtol and atol, and `form` is the tableau in Python's own numbers.
    """
    rows, starts, error, ends_at_solution = form
    dt = numbers[0]
    sums = StageSums([[dt * weight for weight in row] for row in rows], starts, y0, is_plain=True)
    y1, stages = run_stages(system.derivative_at, times.unbind(), sums, f0, ends_at_solution)
    if error is None:
        return (y1,)
    ratio = plain_ratio(dt * plain_sum(error, stages), y0, y1, numbers[1], numbers[2] if atol is None else atol)
    return y1, stages[-1], ratio, *([] if starts[-1] else [sums.with_stage(stages[-1])])


@contextmanager
def _compiler_settings() -> Iterator[None]:
    """Let the adjoint keep a step's graph, and let one field have code for many shapes and modes."""
    from torch._dynamo import config as tracing
    from torch._functorch import config as differentiating

    limit = "recompile_limit" if hasattr(tracing, "recompile_limit") else "cache_size_limit"
    with tracing.patch({limit: 32}), differentiating.patch(donated_buffer=False):
        yield


class CompiledRungeKutta(RungeKutta):
    """The same step by compiled code. If the field cannot be compiled, it warns and steps as usual."""

    def __init__(self, tableau: Tableau, system: System) -> None:
        super().__init__(tableau)
        self.system = system
        self.key: Any = type(system.field), tableau, system.graph.device.type
        error = None if tableau.error is None else tuple(tableau.error.tolist())
        rows = tuple(tuple(row[: place + 1]) for place, row in enumerate(tableau.weights.tolist()))
        self.form = rows, tableau.starts, error, tableau.ends_at_solution
        self.works, self.is_prepared, self.has_run = True, False, set[Hashable]()
        if system.frozen is not None or system.traits.uses_autograd:
            self._give_up("it is random, changes its own weights, or calls autograd")
        elif self.key in _FAILURES:
            self._give_up(_FAILURES[self.key])

    def _give_up(self, reason: str) -> None:
        self.works = False
        warnings.warn(
            f"Solver(compile=True) runs {self.system.name} without compiling, because {reason}.", stacklevel=2
        )

    def _run(self, function: Any, *arguments: Any) -> Any:
        """The compiled function's result, or None if it cannot be compiled."""
        if (compiled := _COMPILED.get((self.key, function))) is None:
            # The compiler keeps what it learns, such as which sizes vary, with the code. So each field gets its own.
            name = f"{function.__name__}_{len(_COMPILED)}"
            own = FunctionType(function.__code__.replace(co_name=name), function.__globals__, name)
            compiled = _COMPILED[self.key, function] = torch.compile(own, fullgraph=True, options=_OPTIONS)
        try:
            if (variant := (function, torch.is_grad_enabled())) in self.has_run:
                return compiled(self.system, *arguments)
            self.has_run.add(variant)
            with _compiler_settings():
                return compiled(self.system, *arguments)
        except Exception as error:
            if not type(error).__module__.startswith(("torch._dynamo", "torch._inductor")):
                raise
            _FAILURES[self.key] = _reason(error)
            return self._give_up(_FAILURES[self.key])

    def __call__(self, stepper: Stepper, end: float, with_error: bool) -> Step:
        found = self._attempt(stepper, end) if self.works else None
        return found or super().__call__(stepper, end, with_error)

    def _attempt(self, stepper: Stepper, end: float) -> Step | None:
        system, tableau, dt = self.system, self.tableau, end - stepper.t
        if not self.is_prepared:
            stepper.slope()  # makes the graph load all that the field reads
            system.graph.prepare_for_tracing()
            self.is_prepared = True
        times = [system.clock.time(stepper.seen_time(stepper.t + alpha * dt)) for alpha in (0, *tableau.alpha)]
        if stepper.f is None and tableau.error is None:
            stepper.f = self._run(_slope, _tensor(times[0], system.graph), _recorded(stepper.y))
            stepper.equation.calls += self.works
        if not (tableau.alpha and self.works):  # Euler's method has no further stage
            return None
        atol = stepper.atol if isinstance(stepper.atol, Tensor) else None
        numbers = _tensor([dt, stepper.control.rtol, 0.0 if atol is not None else stepper.atol], stepper.y)
        y0, f0 = _recorded(stepper.y), _recorded(stepper.slope())
        found = self._run(_step, self.form, _tensor(times[1:], system.graph), numbers, y0, f0, atol)
        if found is None:
            return None
        stepper.equation.calls += len(tableau.alpha)
        if tableau.error is None:
            return self.finished(stepper, end, found[0].contiguous(), f0, None, 0.0)
        y1, last, ratio, *bump = (each.contiguous() for each in found)
        return self.finished(stepper, end, y1, last, (lambda: bump[0]) if bump else None, ratio.item())


def _tensor(values: Any, like: Any) -> Tensor:
    return torch.from_numpy(np.array(values, "f" if like.dtype == torch.float32 else "d")).to(like.device)


def _recorded(y: Tensor) -> Tensor:
    """Later states need gradients, and a first one that does not would be compiled for apart."""
    return y.detach().requires_grad_() if torch.is_grad_enabled() and not y.requires_grad else y


def _reason(error: Exception) -> str:
    if "C++ compiler" in str(error):
        return "there is no C++ compiler. Install g++ or clang++, or name one in the environment variable CXX"
    return f"torch.compile failed on it: {str(error).strip().splitlines()[0].rstrip('.')}"
