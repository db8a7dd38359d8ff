"""Decide when a solve that is repeated in training is checked again, and keep the tolerance that passed meanwhile."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from typing import Protocol
from weakref import WeakKeyDictionary

from dymag_ode.dynamics.base import ODEFunc
from dymag_ode.integrate.check import Attempt, CrossCheck
from dymag_ode.integrate.step_control import StepControl

# The first check is followed by this many solves, and each later one by twice as many, up to a limit.
FIRST_INTERVAL, LONGEST_INTERVAL = 8, 64
_SHIFT, _LONGER = 1.3, 1.07  # a change by these factors, in the evaluations or in the duration, is checked at once
_SPARE_EVALUATIONS = 7  # but one step more or less is no shift
_MOST_SCHEDULES = 4096  # for one field


class Counted(Protocol):
    @property
    def nfe(self) -> int: ...


@dataclass
class Schedule:
    """The checks of one field on one graph."""

    place: int = 0  # of the tolerance that passed, among those that may be tried
    nfe: int = 0  # of the solve that passed
    end: float = 0.0  # its duration
    interval: int = 0
    left: int = 0  # solves until the next check

    def covers(self, nfe: int, end: float) -> bool:
        """Whether the latest check speaks for a solve that took this many evaluations."""
        fewer, more = sorted((nfe, self.nfe))
        shorter, longer = sorted((end, self.end))
        return self.left > 0 and more <= _SHIFT * fewer + _SPARE_EVALUATIONS and longer <= _LONGER * shorter


_SCHEDULES: WeakKeyDictionary[ODEFunc, dict[Hashable, Schedule]] = WeakKeyDictionary()


def schedule_of(field: ODEFunc, key: Hashable) -> Schedule:
    """`key` stands for the graph, and for all else that decides the accuracy but the values that training changes."""
    schedules = _SCHEDULES.setdefault(field, {})
    if key not in schedules and len(schedules) >= _MOST_SCHEDULES:
        del schedules[next(iter(schedules))]
    return schedules.setdefault(key, Schedule())


def checked[Solved: Counted](
    cross_check: CrossCheck,
    control: StepControl,
    solve: Callable[[StepControl], Solved],
    compare: Callable[[StepControl, Solved], Attempt[Solved]],
    schedule: Schedule | None,
) -> Attempt[Solved]:
    """The first solve that passes its check; or, between the checks of a schedule, one at the tolerance that passed."""
    controls, end = control.attempts(), cross_check.duration
    if schedule is None:
        return cross_check.tightened(control, lambda each: compare(each, solve(each)))
    # Now and then a looser tolerance gets another chance, so that one hard phase does not slow all of training.
    first = max(schedule.place - (schedule.interval == LONGEST_INTERVAL and not schedule.left), 0)
    solved = {first: solve(controls[first])}
    if schedule.covers(solved[first].nfe, end):
        schedule.left -= 1
        return Attempt(solved[first], None)
    was_due, schedule.left, places = not schedule.left, 0, []

    def attempt(each: StepControl) -> Attempt[Solved]:
        places.append(controls.index(each))
        return compare(each, solved.pop(places[-1], None) or solve(each))

    found = replace(cross_check, skipped=first).tightened(control, attempt)
    is_calm = was_due and places[-1] <= schedule.place
    schedule.interval = min(max(schedule.interval * (1 + is_calm), FIRST_INTERVAL), LONGEST_INTERVAL)
    schedule.place, schedule.nfe, schedule.end, schedule.left = places[-1], found.result.nfe, end, schedule.interval
    return found
