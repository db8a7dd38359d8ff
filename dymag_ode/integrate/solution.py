"""The public `Solution`, which `solve` returns."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from torch import Tensor


@dataclass(frozen=True, repr=False)
class Solution:
    """What `solve` returns. Its repr shows the shapes of `u` and `state`.

    Attributes:
        u: The snapshots, `[T, nodes, columns]`, or `[T, batch, nodes, columns]` for a batch of starts.
        times: Their times, `[T]`.
        state: The whole state on the direct route, with T and then any batch as its first axes; None on the others. It
            is a tuple if the field's state is.

    Examples:
        >>> dm.solve(nx.path_graph(3), "wave", [1.0, 0.0, 0.0], route="direct")
        Solution(u=[10, 3, 1], times=[1, 2, ..., 10], state=[10, 2, 3, 1], dtype=torch.float32)
    """

    u: Tensor
    times: Tensor
    state: Any = None
    _find_last: Callable[[], Any] | None = field(default=None, compare=False)

    @cached_property
    def last(self) -> Any:
        """The final state in the field's own structure, on every route. Pass it as `state0` to go on.

        For a list of fields it is a tuple, with the state of each.
        """
        return self.u[-1] if self._find_last is None else self._find_last()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"last": self.last, "_find_last": None}

    def __repr__(self) -> str:
        times = [f"{time:g}" for time in self.times.tolist()]
        shown = ", ".join(times if len(times) <= 4 else [*times[:2], "...", times[-1]])
        return f"Solution(u={list(self.u.shape)}, times=[{shown}], state={_shapes(self.state)}, dtype={self.u.dtype})"


def _shapes(state: Any) -> Any:
    return tuple(map(_shapes, state)) if isinstance(state, tuple) else None if state is None else list(state.shape)
