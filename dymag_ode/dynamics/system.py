"""Present a field on a graph as the solvers need it: a function of the elapsed time and of one real tensor."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from operator import itemgetter
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor

from dymag_ode.dynamics.base import ODEFunc, is_built_in
from dymag_ode.dynamics.clock import FROM_ZERO, Clock
from dymag_ode.dynamics.contents import Contents
from dymag_ode.dynamics.layout import Layout, State, described, parts_of
from dymag_ode.dynamics.side_effects import Saved, untouched
from dymag_ode.dynamics.tensors import detached, leaves_of, map_tensors, placed, tensors_in
from dymag_ode.errors import DymagError, FieldError
from dymag_ode.graph.attributes import place

Derivative = Callable[[float, Tensor], Tensor]


def call(field: ODEFunc, method: str, *arguments: Any) -> Any:
    """One of a field's methods. A failure in it becomes a `FieldError` that says where."""
    try:
        return getattr(field, method)(*arguments)
    except DymagError, MemoryError, torch.OutOfMemoryError:
        raise
    except Exception as error:
        given = [described(each) for each in arguments if isinstance(each, Tensor | tuple)]
        raise FieldError(
            f"{type(field).__name__}.{method} failed with {error!r}{' on ' * bool(given)}{', '.join(given)}."
        ) from error


def times_to_try(end: float) -> tuple[float, ...]:
    return 0.0, 0.37 * end, end


class Traits(NamedTuple):
    """How a field behaves, where that changes how it is solved. `inspection.py` finds them out."""

    dtypes: tuple[torch.dtype, ...] = (torch.float32, torch.float64)  # in which it can be evaluated
    has_parts: bool = False  # its state is a tuple, or does not end in [nodes, columns]
    uses_autograd: bool = False  # `rhs` differentiates something, as it does to get a force from an energy
    reads_time: bool = False
    draws: bool = False  # any of its methods draws random numbers
    is_random: bool = False  # `rhs` does, as dropout does
    changes_buffers: bool = False  # as batch normalisation does
    reads_changed_buffers: bool = False  # as spectral normalisation does
    has_kinks: bool = False  # the derivative of `rhs` jumps, as ReLU's does

    def precision(self, wanted: torch.dtype) -> torch.dtype:
        return wanted if wanted in self.dtypes else self.dtypes[0]


@dataclass(eq=False)
class System:
    """A field together with its graph. `y` is its state as `layout` packs it, after an axis for any batch of starts."""

    field: ODEFunc
    graph: Any  # a `Graph`, or the `Spectrum` that stands in for one. The field is evaluated in its precision.
    dtype: torch.dtype  # of `y`
    clock: Clock = FROM_ZERO
    traits: Traits = Traits()  # noqa: RUF009
    by_columns: bool = True  # each column is a source, so a state must end in [nodes, columns]
    jumps: tuple[float, ...] = ()  # the times of the field's forcings
    layout: Layout = Layout((), (), None)  # noqa: RUF009
    is_batch: bool = False
    can_vmap: bool = True
    frozen: Saved | None = None  # what is restored before each evaluation, so that all see one function

    @classmethod
    def bind(cls, field: ODEFunc, graph: Any, contents: Contents | None = None, **settings: Any) -> Self:
        """Place the field as the graph is placed, and prepare the graph, which must be this system's own view."""
        contents = contents or Contents(field)
        is_placed = all(place(each, graph.device, graph.dtype) is each for each in contents.tensors)
        jumps = tuple(sorted({time for forcing in contents.forcings for time in forcing.times.tolist()}))
        settings = {"dtype": graph.dtype, "jumps": jumps} | settings
        system = cls(field if is_placed else placed(field, graph.device, graph.dtype), graph, **settings)
        graph.is_seen_by_plug_in = not is_built_in(field)
        graph.prepared = call(system.field, "prepare", graph)
        if not isinstance(graph.prepared, dict):
            raise FieldError(f"{system.name}.prepare must return a dict of tensors, not {graph.prepared!r:.80}.")
        return system

    def in_double_precision(self) -> Self:
        """The same system with a float64 state. The field is evaluated in float64 if it can be."""
        if torch.float64 not in self.traits.dtypes or self.traits.changes_buffers:
            return replace(self, dtype=torch.float64)
        bound = self.bind(self.field, self.graph.to(self.graph.device, torch.float64))
        return replace(self, field=bound.field, graph=bound.graph, dtype=torch.float64)

    @property
    def name(self) -> str:
        return type(self.field).__name__

    def initial_state(self, u0: Tensor, v0: Tensor) -> Tensor:
        """`y` at the start, from `[nodes, columns]` or `[batch, nodes, columns]` each."""

        def packed(u0: Tensor, v0: Tensor) -> Tensor:
            state = call(self.field, "initial_state", u0, v0)
            if self.by_columns and not (isinstance(state, Tensor) and state.shape[-2:] == u0.shape):
                raise FieldError(
                    f"{self.name}.initial_state gave {described(state)} for u0 of shape {list(u0.shape)}. Here it must "
                    "be one tensor, [nodes, columns] or [components, nodes, columns]; join components with torch.stack."
                )
            return self._packed(state)

        self.is_batch = u0.ndim == 3
        return self._begun(self._mapped(packed, u0, v0))

    def resumed(self, state: State, is_batch: bool) -> Tensor:
        """`y` at the start, from a state in the field's own structure."""
        self.is_batch, state = is_batch, map_tensors(state, lambda part: part.to(self.graph.device))
        if not is_batch:
            return self._begun(self._packed(state))
        starts = (map_tensors(state, itemgetter(row)) for row in range(len(parts_of(state)[0])))
        return self._begun(torch.stack([self._packed(start) for start in starts]))

    def _packed(self, state: Any) -> Tensor:
        if not (parts := parts_of(state)) or not all(isinstance(part, Tensor) for part in parts):
            raise FieldError(
                f"{self.name}.initial_state gave {described(state)}. A state is a tensor, or a tuple of them."
            )
        self.layout = Layout.of(state)
        return self.layout.pack(state, self.dtype)

    def _begun(self, y: Tensor) -> Tensor:
        traits = self.traits
        if traits.is_random or traits.reads_changed_buffers:
            field, device = self.field, self.graph.device
            self.frozen = Saved(field if traits.reads_changed_buffers else None, device if traits.is_random else None)
        return y.contiguous()

    def _mapped(self, function: Callable[..., Tensor], *tensors: Tensor) -> Tensor:
        """The function of one start, applied to each of a batch."""
        if not self.is_batch:
            return function(*tensors)
        if self.can_vmap and not (self.traits.uses_autograd or self.traits.changes_buffers):
            try:
                return torch.vmap(function, randomness="different")(*tensors)
            except FieldError, RuntimeError:  # as a branch on the state's values does
                self.can_vmap = False
                if self.frozen is not None:
                    self.frozen.restore()
        return torch.stack([function(*each) for each in zip(*tensors, strict=True)])

    def derivative(self, elapsed: float | None, y: Tensor, method: str = "rhs") -> Tensor:
        """dy/d(elapsed), or the field's `noise`. Only a field that ignores the time can do without it."""
        if elapsed is None:
            return self.derivative_at(None, y, method)
        t = torch.scalar_tensor(self.clock.time(elapsed), dtype=self.graph.dtype, device=self.graph.device)
        return self.derivative_at(t, y, method)

    def derivative_at(self, t: Tensor | None, y: Tensor, method: str = "rhs") -> Tensor:
        """The same at the field's own time."""
        if self.frozen is not None:
            self.frozen.restore()
        slope = self._mapped(partial(self._slope, method, t), y) if self.is_batch else self._slope(method, t, y)
        return (slope if self.clock.direction > 0 else -slope).contiguous()

    def _slope(self, method: str, t: Tensor | None, y: Tensor) -> Tensor:
        if not self.traits.uses_autograd:
            return self._evaluated(method, t, y)
        recording = torch.is_grad_enabled()
        with torch.enable_grad():
            slope = self._evaluated(method, t, y if recording and y.requires_grad else y.detach().requires_grad_())
        return slope if recording else slope.detach()

    def _evaluated(self, method: str, t: Tensor | None, y: Tensor) -> Tensor:
        state = self.layout.unpack(y if y.dtype == self.graph.dtype else y.to(self.graph.dtype))
        slope = call(self.field, method, t, state, self.graph)
        if state is y and isinstance(slope, Tensor) and slope.shape == y.shape and slope.dtype == y.dtype:
            return slope if slope.device == y.device else slope.to(y.device)
        if method == "noise":
            slope = _broadcast(slope, state)
        if not self.layout.fits(slope):
            raise FieldError(
                f"{self.name}.{method} gave {described(slope)} for a state that is {described(state)}. They must "
                "match; a complex field returns a complex tensor from initial_state."
            )
        return self.layout.pack(slope, self.dtype).to(y.device)

    def unpack(self, y: Tensor) -> Any:
        """The state as the field knows it."""
        return self.layout.unpack(y)

    def observe(self, y: Tensor) -> Tensor:
        """The snapshot of a state: `[nodes, columns]`, after the axis of any batch."""
        return self._mapped(self._observed, y)

    def _observed(self, y: Tensor) -> Tensor:
        state = self.layout.unpack(y.to(self.graph.dtype))
        u = call(self.field, "observe", state)
        if not (isinstance(u, Tensor) and self.is_snapshot(u.shape)):
            wanted = list(state.shape[-2:]) if self.by_columns else f"[{self.graph.num_nodes}, columns]"
            raise FieldError(
                f"{self.name}.observe gave {described(u)}, but a snapshot is {wanted}. "
                "A state with components needs an observe that picks one, such as state[0]."
            )
        return u

    def is_snapshot(self, shape: torch.Size) -> bool:
        if self.by_columns:
            return shape == self.layout.shapes[0][-2:]
        return len(shape) == 2 and shape[0] == self.graph.num_nodes

    def hidden_tensors(self, y: Tensor, end: float) -> list[Tensor]:
        """Leaves that need gradients and that the field reaches without holding them, as through a closure.

        This also makes the graph load whatever the field reads from it, so that `detached` finds that too.
        """

        times = times_to_try(end) if self.traits.reads_time else (0.0,)

        def reached(system: System) -> dict[int, Tensor]:
            return leaves_of(*(system.derivative(t, y.detach()) for t in times), system.observe(y.detach()))

        with torch.enable_grad(), untouched(self.field if self.traits.changes_buffers else None):
            reached(self)
            if is_built_in(self.field):
                return []
            copy, _, leaves = detached(self)
            found = reached(copy)
            for leaf in leaves:
                found.pop(id(leaf), None)
            again = reached(copy) if found else {}  # leaves that `rhs` makes for itself differ each time
        return [leaf for key, leaf in found.items() if key in again]

    def needs_gradient(self, y0: Tensor, end: float) -> bool:
        """Whether anything that a solve from `y0` reads needs a gradient."""
        if y0.requires_grad or self._holds_gradients():
            return True
        return bool(self.hidden_tensors(y0, end)) or self._holds_gradients()  # the graph has now loaded its attributes

    def _holds_gradients(self) -> bool:
        return any(tensor.requires_grad for tensor in tensors_in(self))


def _broadcast(noise: Any, state: State) -> Any:
    """A noise's size may be one number, or a tensor that broadcasts against the state."""
    if isinstance(state, tuple):
        is_whole = isinstance(noise, tuple | list) and len(noise) == len(state)
        return tuple(map(_broadcast, noise, state, strict=True)) if is_whole else noise
    try:
        return (noise if isinstance(noise, Tensor) else torch.full_like(state, noise)).expand_as(state)
    except TypeError, RuntimeError:
        return noise
