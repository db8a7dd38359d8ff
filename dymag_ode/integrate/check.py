"""The cross-check: how far a solve is from its reference, and tightening it until it is near enough."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Generic, TypeVar

import torch
from torch import Tensor

from dymag_ode.errors import CheckError
from dymag_ode.integrate.direct import Start
from dymag_ode.integrate.options import CHECK
from dymag_ode.integrate.scheme import Scheme

Result = TypeVar("Result")
Judge = Callable[[list[Tensor], list[Tensor]], float]
"""From a sample's snapshots and their reference, the error of what is derived from them. `CHECK` is allowed."""


@dataclass(frozen=True)
class Attempt(Generic[Result]):
    """What one scheme gave. `error` is None if it was not checked, and `derived_error` asks a `Judge`."""

    result: Result
    error: float | None
    derived_error: Callable[[], float] = lambda: 0.0


def distance(starts: Iterable[Start], got: list[Tensor], want: list[Tensor]) -> float:
    """The largest entry error, relative to the source's size, or to a tenth of its response if that is more."""
    errors = [0.0]
    for start, one, exact in zip(starts, got, want, strict=True):
        size = torch.maximum(torch.as_tensor(start.size).to(exact.device), exact.abs().amax((0, 1)) / 10)
        errors.append(((one - exact).abs() / size).max().nan_to_num(math.inf).item())
    return max(errors)


def tightened(
    scheme: Scheme, attempt: Callable[[Scheme], Attempt[Result]], check: float | None, closed: bool
) -> Attempt[Result]:
    """The first attempt that passes the check. `closed` says whether the reference is a closed form."""
    check, schemes = check or math.inf, scheme.attempts()
    for each in schemes:
        found = attempt(each)
        if each is schemes[-1]:
            passes = found.error is None or found.error <= check
        else:  # other sources than the sampled ones may be worse, so the loosest needs a margin
            allowed = check / 10 if each is schemes[0] else check
            passes = found.error is None or (found.error <= allowed and found.derived_error() <= max(check, CHECK))
        if passes:
            return found
    remedy = "Take a smaller step_size" if scheme.is_fixed else "Tighten rtol and atol"
    if len(schemes) > 1:
        remedy = "Check that closed_form solves rhs" if closed else "The dynamics may be chaotic: ask for earlier times"
    if scheme.detail is not None and not scheme.is_fixed:
        remedy += ", or set a step_size shorter than the field's quickest change in time"
    raise CheckError(
        f"The cross-check failed: {each} has an error of {found.error:.2g} against "
        f"{'the closed form' if closed else 'a tighter solve'}, and check={check:g} is allowed. {remedy}, or raise "
        "check to accept the error."
    )
