"""Remember a solve in about √steps states, and go through its steps again from the last to the first."""

from collections.abc import Callable
from typing import Any, NamedTuple

from dymag_ode.errors import FieldError
from dymag_ode.integrate.steppers.base import Step, Stepper, Window

_ALWAYS_KEPT = 16  # a solve this short is never replayed


class TakenStep(NamedTuple):
    """What it takes to repeat a step."""

    end: float
    method: Any
    window: Window

    def repeat(self, stepper: Stepper) -> Step:
        stepper.enter(self.window)
        return stepper.take(self.end, self.method)


class Checkpoints:
    """All accepted steps, and the stepper as it stood before every `stride`-th of them."""

    def __init__(self, stepper: Stepper) -> None:
        self.steps: list[TakenStep] = []
        self.saved, self.stride, self.last = [stepper.fork()], 1, stepper.y

    def note(self, stepper: Stepper) -> None:
        self.steps.append(TakenStep(stepper.t, stepper.method, stepper.window))
        self.last = stepper.y
        if len(self.steps) % self.stride == 0:
            self.saved.append(stepper.fork())
            if len(self.saved) > max(2 * self.stride, _ALWAYS_KEPT):
                self.saved, self.stride = self.saved[::2], 2 * self.stride

    def go_backwards(self, name: str, visit: Callable[[Stepper, TakenStep], None]) -> None:
        """Call `visit` for each step, the last first, with a stepper at its start. `visit` must repeat the step."""
        expected = self.last
        for segment, saved in reversed(list(enumerate(self.saved))):
            steps, starts = self.steps[segment * self.stride : (segment + 1) * self.stride], [saved.fork()]
            for taken in steps[:-1]:
                starts.append(starts[-1].fork())
                taken.repeat(starts[-1])
            for taken in reversed(steps):
                visit(stepper := starts.pop(), taken)
                if taken is steps[-1] and not _arrived(stepper, expected):
                    raise FieldError(
                        f"The adjoint replayed {name} up to t = {stepper.control.clock.time(stepper.t):.4g} and missed "
                        "the state that was stored, so its gradient would be wrong. The field is random, or it changed "
                        "between the two passes."
                    )
            expected = saved.y


def _arrived(stepper: Stepper, expected: Any) -> bool:
    y = stepper.y.detach()
    return y.equal(expected) or bool((y - expected).abs().max() <= 1e-4 * expected.abs().max())
