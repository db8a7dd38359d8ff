"""Present a field on a graph as the solvers need it: a function of the time and of one real tensor."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import torch
from torch import Tensor

from dymag_ode.dynamics.base import ODEFunc, is_built_in
from dymag_ode.dynamics.tensors import detached, leaves_of, placed, tensors_in
from dymag_ode.errors import DymagError, FieldError


def call(field: ODEFunc, method: str, *arguments: Any) -> Any:
    """One of a field's methods. A failure in it becomes a `FieldError` that says where."""
    try:
        return getattr(field, method)(*arguments)
    except (DymagError, MemoryError, torch.OutOfMemoryError):
        raise
    except Exception as error:
        given = [f"{each.dtype} {list(each.shape)}" for each in arguments if isinstance(each, Tensor)]
        raise FieldError(
            f"{type(field).__name__}.{method} failed with {error!r}{' on ' * bool(given)}{', '.join(given)}. "
            "A field must take any number of nodes and columns, in float32 and in float64."
        ) from error


@dataclass(eq=False)
class System:
    """A field together with its graph. A complex state is held as its real view, with a last axis of two."""

    field: ODEFunc
    graph: Any  # a `Graph`, or the `Spectrum` that stands in for one
    is_complex: bool = False
    uses_autograd: bool = False  # `rhs` differentiates something, as it does to get a force from an energy

    @classmethod
    def bind(cls, field: ODEFunc, graph: Any) -> Self:
        """Place the field as the graph is placed, and prepare the graph, which must be this system's own view."""
        system = cls(placed(field, graph.device, graph.dtype), graph)
        graph.is_seen_by_plug_in = not is_built_in(field)
        graph.prepared = call(system.field, "prepare", graph)
        if not isinstance(graph.prepared, dict):
            raise FieldError(f"{system.name}.prepare must return a dict of tensors, not {graph.prepared!r:.80}.")
        return system

    @property
    def name(self) -> str:
        return type(self.field).__name__

    def initial_state(self, u0: Tensor, v0: Tensor) -> Tensor:
        state = call(self.field, "initial_state", u0, v0)
        if not isinstance(state, Tensor) or state.shape[-2:] != u0.shape:
            raise FieldError(
                f"{self.name}.initial_state gave {_described(state)} for u0 of shape {list(u0.shape)}. It must be one "
                "tensor, [nodes, columns] or [components, nodes, columns]; join components with torch.stack."
            )
        self.is_complex = state.is_complex()
        state = state.to(self.graph.dtype.to_complex() if self.is_complex else self.graph.dtype)
        if not (is_built_in(self.field) or self.uses_autograd):
            self.uses_autograd = self._needs_autograd(state.detach().clone())
        return _real(state).contiguous()

    def _needs_autograd(self, state: Tensor) -> bool:
        try:
            with torch.no_grad():
                slope = call(self.field, "rhs", self._time(0.0), state, self.graph)
        except FieldError as error:
            if isinstance(error.__cause__, RuntimeError) and "grad" in str(error.__cause__):
                return True
            raise
        return state.requires_grad or getattr(slope, "requires_grad", False)

    def _time(self, t: float | None) -> Tensor | None:
        return None if t is None else torch.full((), t, dtype=self.graph.dtype, device=self.graph.device)

    def derivative(self, t: float | None, y: Tensor) -> Tensor:
        state = self.unpack(y)
        if self.uses_autograd:
            recording = torch.is_grad_enabled()
            state = state if recording and state.requires_grad else state.detach().requires_grad_()
            with torch.enable_grad():
                slope = call(self.field, "rhs", self._time(t), state, self.graph)
            slope = slope if recording else slope.detach()
        else:
            slope = call(self.field, "rhs", self._time(t), state, self.graph)
        if not isinstance(slope, Tensor) or slope.shape != state.shape or slope.is_complex() > self.is_complex:
            raise FieldError(
                f"{self.name}.rhs gave {_described(slope)} for a state that is {_described(state)}. They must match; "
                "a complex field returns a complex tensor from initial_state."
            )
        return _real(slope if slope.dtype == state.dtype else slope.to(state.dtype)).contiguous()

    def unpack(self, y: Tensor) -> Tensor:
        """The state as the field knows it."""
        return torch.view_as_complex(y) if self.is_complex else y

    def observe(self, y: Tensor) -> Tensor:
        state = self.unpack(y)
        u = call(self.field, "observe", state)
        if not isinstance(u, Tensor) or u.shape != state.shape[-2:]:
            raise FieldError(
                f"{self.name}.observe gave {_described(u)}, but a snapshot is {list(state.shape[-2:])}. "
                "A state with components needs an observe that picks one, such as state[0]."
            )
        return u

    def hidden_tensors(self, u0: Tensor, v0: Tensor) -> list[Tensor]:
        """Leaves that need gradients and that the field reaches without holding them, as through a closure.

        This also makes the graph load whatever the field reads from it, so that `detached` finds that too.
        """

        def reached(system: System) -> dict[int, Tensor]:
            y = system.initial_state(u0.detach(), v0.detach())
            return leaves_of(system.derivative(0.0, y), system.observe(y))

        with torch.enable_grad():
            reached(self)
            if is_built_in(self.field):
                return []
            copy, _, leaves = detached(self)
            first, second = reached(copy), reached(copy)  # leaves that `rhs` makes for itself differ each time
        return [first[key] for key in first if key in second and not any(first[key] is leaf for leaf in leaves)]

    def holds_gradients(self) -> bool:
        return any(tensor.requires_grad for tensor in tensors_in(self))


Derivative = Callable[[float, Tensor], Tensor]


def _real(tensor: Tensor) -> Tensor:
    return torch.view_as_real(tensor.resolve_conj()) if tensor.is_complex() else tensor


def _described(value: Any) -> str:
    return f"{value.dtype} {list(value.shape)}" if isinstance(value, Tensor) else f"a {type(value).__name__}"
