"""The settings that `solve` and the feature functions share."""

from collections.abc import Sequence
from numbers import Integral, Real
from typing import Annotated, Any, Literal

import numpy as np
import torch
from pydantic import Field, PlainSerializer, PlainValidator, field_validator

from dymag_ode.graph.options import GraphOptions
from dymag_ode.integrate.solver import DEFAULT_SOLVER, Solver

MAX_TIMES = 100_000
CHECK = 1e-3
Route = Literal["auto", "direct", "spectral", "chebyshev"]
Times = int | Sequence[float | torch.Tensor] | np.ndarray | torch.Tensor  # a count, or the times themselves
NodeValues = str | Sequence[Any] | np.ndarray | torch.Tensor  # a node attribute's name, or a row for each node


def checked_times(times: Any) -> int | tuple[float, ...] | torch.Tensor:
    """A count stays a count and a tensor that needs a gradient stays that tensor; the rest become tuples."""
    if isinstance(times, Integral) and not isinstance(times, bool):
        if not 1 <= int(times) <= MAX_TIMES:
            raise ValueError(f"{times} snapshots were asked for; ask for 1 to {MAX_TIMES:,}.")
        return int(times)
    if isinstance(times, Real):
        raise ValueError(
            f"the bare number {times!r} is ambiguous. Give an int T for t = 1..T, or a list such as [{times!r}]."
        )
    if hasattr(times, "__len__") and getattr(times, "shape", None) != () and len(times) > MAX_TIMES:
        raise ValueError(f"{len(times):,} snapshots were asked for; ask for 1 to {MAX_TIMES:,}.")
    if isinstance(times, list | tuple) and any(isinstance(time, torch.Tensor) for time in times):
        times = torch.stack([torch.as_tensor(time, dtype=torch.float64) for time in times])
    try:
        values = np.array(times.tolist() if isinstance(times, torch.Tensor) else times, dtype=float)
    except (TypeError, ValueError):
        values = np.empty(0)
    if values.ndim != 1 or not len(values):
        raise ValueError(f"{times!r:.80} is neither an int T nor a flat, non-empty sequence of numbers.")
    if not (good := np.isfinite(values) & (np.diff(values, prepend=0) > 0)).all():
        place = int(good.argmin())
        raise ValueError(
            f"entry {place} is {values[place]}, but times must be finite, positive and increasing. "
            "The start, t = 0, is implied."
        )
    return times if isinstance(times, torch.Tensor) and times.requires_grad else tuple(values.tolist())


def _dtype(value: Any) -> torch.dtype:
    name = str(value).removeprefix("torch.")
    if name not in ("float32", "float64"):
        raise ValueError(f"{value!r} is not supported; use torch.float32 or torch.float64.")
    return getattr(torch, name)


def _device(value: Any) -> str | None:
    if value is None:
        return None
    try:
        return str(torch.empty(0, device=value).device)
    except (RuntimeError, AssertionError, TypeError, ImportError) as error:
        raise ValueError(f"{value!r} cannot be used here ({str(error).splitlines()[0]}). Try 'cpu'.") from error


class SolveOptions(GraphOptions):
    """What to integrate, and how."""

    times: Annotated[Any, PlainValidator(checked_times)] = Field(
        default=10, description="An int T for t = 1..T, or increasing positive times."
    )
    velocity: Any = Field(default=None, description="The initial velocity: a node attribute's name, or a tensor.")
    solver: Solver = DEFAULT_SOLVER
    route: Route = Field(default="auto", description="How the snapshots are computed.")
    check: Annotated[float, Field(gt=0)] | None = Field(
        default=CHECK, description="The largest cross-check error allowed; inf only measures, None skips it."
    )
    dtype: Annotated[
        torch.dtype, PlainValidator(_dtype), PlainSerializer(lambda dtype: str(dtype).removeprefix("torch."))
    ] = Field(default=torch.float32, description="float32 or float64.")
    device: Annotated[str | None, PlainValidator(_device)] = Field(
        default=None, description="Where to compute; None is where the input lies."
    )

    @field_validator("check", mode="before")
    @classmethod
    def _no_switch(cls, check: Any) -> Any:
        if isinstance(check, bool):  # True would otherwise read as the very loose bound 1.0
            raise ValueError(f"give the largest error allowed, such as 1e-3, or None to skip it; not {check}.")
        return check

    @property
    def num_times(self) -> int:
        return self.times if isinstance(self.times, int) else len(self.times)

    def time_values(self) -> tuple[float, ...]:
        if isinstance(self.times, int):
            return tuple(map(float, range(1, self.times + 1)))
        return tuple(self.times.tolist()) if isinstance(self.times, torch.Tensor) else self.times
