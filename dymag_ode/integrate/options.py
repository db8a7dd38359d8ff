"""The settings that `solve` and the feature functions share."""

from collections.abc import Sequence
from numbers import Integral, Real
from typing import Annotated, Any, Literal

import numpy as np
import torch
from pydantic import Field, PlainSerializer, PlainValidator, ValidationInfo, field_validator, model_validator

from dymag_ode.graph.derivatives import as_array, is_differentiated, is_mapped, is_transformed
from dymag_ode.graph.options import GraphOptions
from dymag_ode.integrate.solver import DEFAULT_SOLVER, Solver

MAX_TIMES = 100_000
CHECK = 1e-3
Route = Literal["auto", "direct", "spectral", "chebyshev"]
Times = int | Sequence[float | torch.Tensor] | np.ndarray | torch.Tensor  # a count, or the times themselves
NodeValues = str | Sequence[Any] | np.ndarray | torch.Tensor  # a node attribute's name, or a row for each node


def checked_times(times: Any, t0: float | None = None) -> int | tuple[float, ...] | torch.Tensor:
    """A count stays a count and a tensor that needs a gradient stays that tensor; the rest become tuples.

    Given `t0`, as `solve` is, the times may begin there and lead away in either direction.
    """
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
    if isinstance(times, list | tuple) and any(issubclass(kind, torch.Tensor) for kind in set(map(type, times))):
        times = torch.stack([torch.as_tensor(time, dtype=torch.float64).cpu() for time in times])
    if isinstance(times, torch.Tensor) and is_transformed() and (is_differentiated(times) or is_mapped(times)):
        raise ValueError("torch.func and forward mode cannot follow the times. Use backward() for their gradient.")
    try:
        values = np.array(as_array(times.double()) if isinstance(times, torch.Tensor) else times, dtype=float)
    except TypeError, ValueError:
        values = np.empty(0)
    if values.ndim != 1 or not len(values):
        raise ValueError(f"{times!r:.80} is neither an int T nor a flat, non-empty sequence of numbers.")
    _require_order(values, t0)
    return times if isinstance(times, torch.Tensor) and times.requires_grad else tuple(values.tolist())


def _require_order(values: np.ndarray, t0: float | None) -> None:
    gaps = values - np.append(t0 or 0.0, values[:-1])
    gaps = -gaps if t0 is not None and values[-1] < t0 else gaps
    good = np.isfinite(values) & (gaps > 0)
    good[0] |= t0 is not None and gaps[0] == 0
    if not good.all():
        rule = "finite, positive and increasing. The start, t = 0, is implied"
        rule = (
            rule
            if t0 is None
            else f"finite, and must lead away from t0 = {t0:g}: increasing, or decreasing to go backwards"
        )
        raise ValueError(f"entry {good.argmin()} is {values[good.argmin()]}, but times must be {rule}.")


def spread_times(count: Any, horizon: Any, t0: float = 0.0) -> Any:
    """t0 + k·(horizon − t0)/count for k = 1..count. A tensor if the horizon is one that needs a gradient."""
    if not isinstance(count, int):
        raise ValueError(
            "it spreads a count of times, as in times=10, horizon=4.5, so it cannot go with a list of them."
        )
    if isinstance(horizon, torch.Tensor) and is_differentiated(horizon) and horizon.numel() == 1:
        return t0 + (horizon.cpu().double().reshape(()) - t0) * torch.arange(1, count + 1, device="cpu") / count
    return (*(t0 + step * (float(horizon) - t0) / count for step in range(1, count)), float(horizon))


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

    times: Annotated[Any, PlainValidator(lambda times: checked_times(times))] = Field(
        default=10, description="An int T for t = 1..T, or increasing positive times."
    )
    horizon: Annotated[float, Field(gt=0, allow_inf_nan=False)] | None = Field(
        default=None, description="The last time, over which an int `times` spreads its snapshots evenly."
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

    @model_validator(mode="before")
    @classmethod
    def _learned_horizon_gives_learned_times(cls, given: Any) -> Any:
        horizon = given.get("horizon") if isinstance(given, dict) else None
        if not (isinstance(horizon, torch.Tensor) and horizon.requires_grad):
            return given
        return given | {"times": spread_times(checked_times(given.get("times", 10)), horizon), "horizon": None}

    @field_validator("horizon")
    @classmethod
    def _horizon_spreads_a_count(cls, horizon: float | None, info: ValidationInfo) -> float | None:
        if horizon is not None:
            spread_times(info.data.get("times", 1), horizon)
        return horizon

    @property
    def num_times(self) -> int:
        return self.times if isinstance(self.times, int) else len(self.times)

    def time_values(self) -> tuple[float, ...]:
        if isinstance(self.times, int):
            return spread_times(self.times, self.horizon or self.times)
        return tuple(self.times.tolist()) if isinstance(self.times, torch.Tensor) else self.times
