"""The cross-check: compare a solve with a reference solution, and tighten its tolerances until the two agree."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from dymag_ode.errors import CheckError, SolverError
from dymag_ode.graph.derivatives import is_transformed, unwrapped
from dymag_ode.graph.graph import Graph
from dymag_ode.integrate.options import CHECK
from dymag_ode.integrate.step_control import StepControl

FeatureErrorFn = Callable[[list[Tensor], list[Tensor]], float]
"""From a sample's snapshots and their reference, the largest error of their features. Up to `CHECK` is allowed."""

# A solve passes at once only with an error this many times below the limit, as unchecked sources may be worse.
MARGIN = 10
_NAMED_GRAPHS = 5
_GROSS = 300  # times the limit
_FAILURES: ContextVar[dict[int, str] | None] = ContextVar("failures", default=None)


@contextmanager
def collecting_failures() -> Iterator[dict[int, str]]:
    """Inside, a graph on which a non-linear field misses its check raises nothing.

    Its number and the reason go into the dict. Its results are wrong, and the caller must discard them.
    """
    failures: dict[int, str] = {}
    token = _FAILURES.set(failures)
    try:
        yield failures
    finally:
        _FAILURES.reset(token)


@dataclass(frozen=True)
class Attempt[Result]:
    """The result of solving at one tolerance. `error` is None if it was not checked.

    `feature_error` computes the error of the features that follow from it, which is needed only if it passes otherwise.
    """

    result: Result
    error: float | None
    by_graph: dict[int, np.ndarray] = field(default_factory=dict)  # each checked graph's error at each time
    feature_error: Callable[[], float] = lambda: 0.0


def errors_by_graph(graph: Graph, size: Tensor | float, got: Tensor, exact: Tensor) -> np.ndarray:
    """`[graphs, T]`: the largest entry error, relative to the source's size.

    Where the response has grown past ten times that size, it is relative to a tenth of the response so far.
    """
    size = torch.as_tensor(size).to(exact.device)

    def largest(values: Tensor) -> Tensor:
        if graph.num_graphs == 1:
            return (
                (values.amax(1) / size.reshape(-1))[None]
                if size.ndim < 2 or len(size) == 1
                else (values / size).amax(1)[None]
            )
        offsets = torch.from_numpy(graph.ptr).to(exact.device)
        return torch.segment_reduce((values / size).transpose(0, 1).contiguous(), "max", offsets=offsets, initial=0)

    growth = (largest(exact.abs()) / 10).cummax(1).values.clamp(min=1)
    errors = (largest((got - exact).abs()) / growth).nan_to_num(math.inf).amax(2)
    if is_transformed():  # the worst of all that is mapped over
        return np.array([[unwrapped(each).max().item() for each in row] for row in errors])
    return errors.numpy(force=True)


@contextmanager
def as_the_check(reference: StepControl) -> Iterator[None]:
    """Inside, a solve that fails says that it was the check's, and not the one that was asked for."""
    try:
        yield
    except SolverError as error:
        raise CheckError(
            f"The cross-check failed: the solve finished, but the tighter one that checks it ({reference}) did not. "
            f"{error} Or pass check=None to take the result unchecked."
        ) from error


@dataclass(frozen=True)
class CrossCheck:
    """Decides whether a solve is accurate enough, and words the error if none is. `limit` is the `check` keyword."""

    limit: float
    times: Sequence[float]
    closed: bool  # the reference is a closed form, and not a tighter solve
    linear: bool
    names_graphs: bool  # the input is several graphs
    duration: float
    skipped: int = 0  # how many of the loosest tolerances failed before, and are not tried
    gives_up: bool = False  # once a tighter tolerance has not helped with a gross error

    def tightened[Result](
        self, control: StepControl, attempt: Callable[[StepControl], Attempt[Result]]
    ) -> Attempt[Result]:
        """Call `attempt` with ever tighter tolerances, and return the first result that passes."""
        controls, before = control.attempts(), math.inf
        for each in controls[self.skipped :]:
            found, is_last = attempt(each), each is controls[-1]
            allowed = self.limit / MARGIN if each is controls[0] and not is_last else self.limit
            if found.error is None or (
                found.error <= allowed and (is_last or found.feature_error() <= self.feature_limit)
            ):
                return found
            if self.gives_up and found.error > max(_GROSS * self.limit, before / 2):
                break
            before = found.error
        assert found.error is not None
        failed = {number: errors for number, errors in found.by_graph.items() if errors.max() > self.limit}
        reasons = {number: self._reason(each, errors.max(), errors) for number, errors in failed.items()}
        if reasons and not self.linear and (failures := _FAILURES.get()) is not None:
            failures.update({number: f"The cross-check failed: {reason}" for number, reason in reasons.items()})
            return found
        error = CheckError(self._message(reasons) if reasons else self._message({-1: self._reason(each, found.error)}))
        error.graphs = reasons
        raise error

    @property
    def feature_limit(self) -> float:
        return max(self.limit, CHECK)

    def _message(self, reasons: dict[int, str]) -> str:
        (first, reason), *others = sorted(reasons.items())
        where = f" on graph {first} (counted from 0)" if self.names_graphs and first >= 0 else ""
        also = ", ".join(str(number) for number, _ in others[:_NAMED_GRAPHS]) + ", …" * (len(others) > _NAMED_GRAPHS)
        return f"The cross-check failed{where}: {reason}" + f" These graphs failed too: {also}." * bool(others)

    def _reason(self, control: StepControl, error: float, by_time: np.ndarray | None = None) -> str:
        remedy = "Take a smaller step_size" if control.is_fixed else "Tighten rtol and atol"
        if len(control.attempts()) > 1:
            remedy = "The dynamics may be chaotic: ask for earlier times"
            remedy = "Check that closed_form solves rhs" if self.closed else remedy
        if control.time_resolution is not None and not control.is_fixed:
            remedy += ", or set a step_size shorter than the field's quickest change in time"
        reference, passing = "the closed form" if self.closed else "a tighter solve", ""
        if by_time is not None:
            count = int((by_time > self.limit).argmax())
            passing = f" The last time that passes is t = {self.times[count - 1]:g}." if count else " No time passes."
        return (
            f"{control} has an error of {error:.2g} against {reference}, and check={self.limit:g} is allowed."
            f"{passing} {remedy}, or raise check to accept the error."
        )
