"""The public `Forcing`: an input that is known at some times, and whose jumps the solver steps onto."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor, nn

from dymag_ode.errors import InputError, SettingError, suggest
from dymag_ode.graph.attributes import as_tensor, place
from dymag_ode.graph.derivatives import as_array, is_differentiated, unwrapped

KINDS = ("hold", "linear")


class Forcing(nn.Module):
    """An input that changes with time. Call it as `drive(t)` in a field's `rhs`.

    Keep it as an attribute of the field. The solver then ends a step at each of its times, so a jump costs no accuracy.
    Before the first time it gives the first value, and after the last time the last.

    Args:
        times: Increasing times, `[K]`.
        values: The value at each, `[K, ...]`: numbers, or tensors such as a weight for each arc. Gradients reach them.
        kind: `"hold"` gives `values[i]` from `times[i]` until just before the next time. `"linear"` interpolates.

    Raises:
        InputError: The times are not finite and increasing, or there is not one finite value for each.
        SettingError: The kind is unknown.

    Examples:
        >>> class Heated(dm.ODEFunc):
        ...     def __init__(self):
        ...         super().__init__()
        ...         self.drive = dm.Forcing([0, 1, 3], [0.0, 2.0, 0.0], "hold")
        ...
        ...     def rhs(self, t, state, graph):
        ...         return self.drive(t) - graph.laplacian(state)
        >>> dm.solve(nx.cycle_graph(3), Heated(), [0.0, 0.0, 0.0], times=4).u[:, 0, 0].round(decimals=3)
        tensor([0., 2., 4., 4.])
    """

    values: Tensor

    def __init__(
        self,
        times: Sequence[float] | np.ndarray | Tensor,
        values: Sequence[Any] | np.ndarray | Tensor,
        kind: Literal["hold", "linear"] = "hold",
    ) -> None:
        super().__init__()
        if kind not in KINDS:
            raise SettingError(f"A Forcing has no kind {kind!r}. {suggest(kind, KINDS)}")
        self.kind, self.times = kind, _checked_times(times)
        values = _checked_values(values, len(self.times))
        if isinstance(values, nn.Parameter):
            self.values = values
        else:
            self.register_buffer("values", values, persistent=False)

    def forward(self, t: Tensor | float) -> Tensor:
        """The value at `t`, in the precision of `t` if that is a tensor."""
        values = self.values
        if isinstance(t, Tensor) and t.is_floating_point():
            dtype = t.dtype
        else:
            dtype, t = values.dtype.to_real(), torch.as_tensor(t, dtype=torch.float64, device=values.device)
        times, flat = torch.as_tensor(self.times, dtype=t.dtype, device=t.device), t.reshape(-1)
        before = (torch.searchsorted(times, flat.detach(), right=True) - 1).clamp(min=0)
        value = place(values.index_select(0, before.to(values.device)), t.device, dtype)
        if self.kind == "linear":
            after = (before + 1).clamp(max=len(times) - 1)
            gap = times[after] - times[before]
            share = ((flat - times[before]) / torch.where(gap > 0, gap, 1)).clamp(0, 1).to(dtype)
            change = place(values.index_select(0, after.to(values.device)), t.device, dtype) - value
            value = value + share.view(-1, *[1] * (values.ndim - 1)) * change
        return value.reshape(t.shape + values.shape[1:])

    def extra_repr(self) -> str:
        return f"{len(self.times)} times from {self.times[0]:g} to {self.times[-1]:g}, kind={self.kind!r}"


def _checked_times(given: Any) -> np.ndarray:
    tensor = as_tensor(given, "A Forcing's times")
    if is_differentiated(tensor):
        raise InputError("A Forcing's times get no gradient. Detach them; its values may need one.")
    times = np.array(as_array(tensor), dtype=float)
    if times.ndim != 1 or not len(times) or not np.isfinite(times).all() or (np.diff(times) <= 0).any():
        raise InputError(f"A Forcing needs a flat list of finite, increasing times, not {times.tolist()!r:.80}.")
    return times


def _checked_values(given: Any, count: int) -> Tensor:
    if isinstance(given, list | tuple) and any(isinstance(each, Tensor) for each in given):
        parts = [as_tensor(each, "A Forcing's value") for each in given]
        if len(shapes := {tuple(part.shape) for part in parts}) > 1:
            raise InputError(f"A Forcing's values must have one shape, but they have {sorted(shapes)}.")
        given = torch.stack(parts)
    values = as_tensor(given, "A Forcing's values")
    if values.shape[:1] != (count,):
        raise InputError(
            f"A Forcing with {count} times needs values of shape [{count}, ...], not {list(values.shape)}."
        )
    if not unwrapped(values).isfinite().all():
        raise InputError("A Forcing's values must be finite. Leave out the times at which they are missing.")
    return values if values.is_floating_point() or values.is_complex() else values.double()
