"""Find a field's traits by evaluating it a few times, without changing its buffers or the random state."""

import threading
from collections import deque
from collections.abc import Callable, Hashable
from contextlib import suppress
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.modules.lazy import LazyModuleMixin
from torch.utils._python_dispatch import TorchDispatchMode

from dymag_ode.dynamics.base import ODEFunc, observes_state
from dymag_ode.dynamics.clock import FROM_ZERO, Clock
from dymag_ode.dynamics.contents import Contents
from dymag_ode.dynamics.kinks import has_kinks
from dymag_ode.dynamics.side_effects import Saved
from dymag_ode.dynamics.system import System, Traits, times_to_try
from dymag_ode.errors import FieldError
from dymag_ode.graph.derivatives import is_transformed, unwrapped
from dymag_ode.graph.graph import Graph

Begin = Callable[[System], Tensor]  # gives a system its first state


class FieldMemory[Found]:
    """What was found out about the latest fields, by their class, settings and shapes."""

    def __init__(self) -> None:
        self._entries: deque[tuple[Hashable, set[Hashable], Found]] = deque(maxlen=128)
        self._lock = threading.Lock()

    def recall(
        self,
        field: ODEFunc,
        purpose: Hashable,
        find: Callable[[], Found],
        keep: bool = True,
        contents: Contents | None = None,
    ) -> Found:
        """What `find` gave for such a field before, or else gives now."""
        before = (contents or Contents(field)).settings
        with self._lock:
            for kept_purpose, settings, found in self._entries:
                if kept_purpose == (purpose, len(before)) and settings <= before:
                    return found
        found = find()
        if keep:
            # What changed meanwhile, such as a count of evaluations, is no setting.
            after = Contents(field).settings
            with self._lock:
                self._entries.appendleft(((purpose, len(after)), before & after, found))
        return found


def random_like(tensor: Tensor, seed: int) -> Tensor:
    """Values between 0.1 and 0.9, where most equations are defined. torch's generators are left alone."""
    draws = np.random.default_rng(seed).uniform(0.1, 0.9, (1 + tensor.is_complex(), *tensor.shape))
    values = torch.as_tensor(draws[0] + 1j * draws[1] if tensor.is_complex() else draws[0])
    return values.to(tensor.device, tensor.dtype)


def inspect(
    field: ODEFunc,
    graph: Graph,
    device: torch.device,
    dtype: torch.dtype,
    begin: Begin,
    end: float,
    gradients: bool,
    clock: Clock = FROM_ZERO,
    by_columns: bool = False,
) -> Traits:
    """The field's traits up to the elapsed time `end`. Raises a `FieldError` if no solve of it could be right."""

    def bind(dtype: torch.dtype, traits: Traits) -> tuple[System, Tensor]:
        system = System.bind(field, graph.to(device, dtype), clock=clock, traits=traits, by_columns=by_columns)
        return system, begin(system).detach()

    _initialise_lazy_modules(field, lambda dtype: _evaluates(bind, dtype))
    saved, traits = Saved(field, device), Traits()
    watch = _Watch(field, device)
    try:
        with torch.no_grad():
            working, errors = {}, []
            for each in dict.fromkeys([dtype, torch.float64, torch.float32]):
                try:
                    working[each] = _evaluates(bind, each)
                except FieldError as error:
                    errors.append(error)
            if not working:
                raise errors[0]
            first = next(iter(working))
            traits = working[first]._replace(dtypes=tuple(working))
            traits = watch.traits(lambda: bind(first, traits), traits, end)
        if not is_transformed():
            system, y = bind(traits.precision(torch.float64), traits)
            traits = traits._replace(has_kinks=has_kinks(system, y, 0.37 * end))
            if gradients:
                _require_true_derivative(system, y, 0.37 * end)
    finally:
        if not (traits.draws or watch.drew):
            saved.random = []  # whatever was drawn meanwhile, another thread drew
        saved.restore()
    return traits


def _initialise_lazy_modules(field: ODEFunc, evaluate: Callable[[torch.dtype], object]) -> None:
    """They take their shapes from a first call, which must reach the field itself and not a copy in another dtype."""
    lazy = [each for each in field.modules() if isinstance(each, LazyModuleMixin) and each.has_uninitialized_params()]
    if lazy:
        with torch.no_grad():
            evaluate(next(each for each in Contents(lazy[0]).tensors if each.is_floating_point()).dtype)
        for module in lazy:
            getattr(module, "reset_running_stats", lambda: None)()


def _evaluates(bind: Callable[[torch.dtype, Traits], tuple[System, Tensor]], dtype: torch.dtype) -> Traits:
    """Evaluate the field in a precision, and see whether it needs autograd for that."""
    system, y = bind(dtype, Traits())
    _snapshot_shape(system, y.clone())
    try:
        state = y.clone()
        slope = system.derivative(0.0, state)
        return Traits(uses_autograd=state.requires_grad or slope.requires_grad)
    except FieldError as error:
        if not (isinstance(error.__cause__, RuntimeError) and "grad" in str(error.__cause__)):
            raise
    system.traits = Traits(uses_autograd=True)
    system.derivative(0.0, y)
    return system.traits


def _snapshot_shape(system: System, y: Tensor) -> torch.Size:
    return system.layout.shapes[0] if observes_state(system.field) else system.observe(y).shape


class _RandomOperations(TorchDispatchMode):
    """Sees whether this thread calls an operation that may draw random numbers."""

    seen = False

    def __torch_dispatch__(self, operation: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        self.seen |= torch.Tag.nondeterministic_seeded in operation.tags
        return operation(*args, **kwargs or {})


class _Watch:
    """Watches what evaluations of a field read and change."""

    def __init__(self, field: ODEFunc, device: torch.device) -> None:
        self.name, self.device, self.drew = type(field).__name__, device, False

    def _draws(self, job: Callable[[], object]) -> bool:
        before = Saved(None, self.device).random
        job()
        if all(state.equal(generator.get_state()) for generator, state in before):
            return False
        with _RandomOperations() as operations:
            job()
        self.drew |= operations.seen
        return operations.seen

    def traits(self, bind: Callable[[], tuple[System, Tensor]], traits: Traits, end: float) -> Traits:
        system, start = bind()
        y = start + 0.01 * random_like(start, 0)  # at the start itself, zeros could hide what the field does

        def slopes() -> Tensor:
            state = y.clone()
            found = torch.stack([system.derivative(t, state) for t in times_to_try(end)])
            if not unwrapped(state == y).all():
                raise FieldError(f"{self.name} changes its state in place. Return a new tensor instead.")
            return found

        is_random = self._draws(slopes)
        draws = is_random or self._draws(lambda: (bind(), _snapshot_shape(system, y)))
        saved = Saved(system.field, self.device if is_random else None)
        versions, first = [buffer._version for _, _, buffer, _ in saved.buffers], slopes()
        changed = [
            buffer
            for (module, name, buffer, values), version in zip(saved.buffers, versions, strict=True)
            if getattr(module, name) is not buffer or buffer._version != version or not _same(buffer, values, 0)
        ]
        saved.restore()
        if not _same(first, slopes()):
            raise FieldError(
                f"{self.name} gives two different answers to one input, so it is not deterministic. Draw random "
                "numbers from torch's own generator, as dropout does, or define noise(t, state, graph)."
            )
        saved.restore()
        for buffer in changed:
            if buffer.is_floating_point():
                buffer.data.mul_(0.5).add_(0.1 * random_like(buffer, 0))
        reads_changed = bool(changed) and not _same(first, slopes())
        saved.restore()
        reads_time = True
        with suppress(FieldError):  # sampling times would miss a short pulse, so it is given none
            system.derivative(None, y)
            reads_time = False
        dtypes = (system.dtype,) if draws else traits.dtypes  # another precision would draw other numbers
        shape = system.layout.shapes[0]
        has_parts = system.layout.kind is not None or shape[-2:] != _snapshot_shape(system, y)
        return Traits(
            dtypes, has_parts, traits.uses_autograd, reads_time, draws, is_random, bool(changed), reads_changed
        )


def _same(one: Tensor, other: Tensor, tolerance: float = 1e-5) -> bool:
    """Sums on a GPU are taken in any order, so equal results differ by their rounding."""
    one, other = (each.nan_to_num(0, 0, 0) * 1.0 for each in (one, other))
    return not one.numel() or bool(unwrapped((one - other).abs().max() <= tolerance * one.abs().max()).all())


def _require_true_derivative(system: System, start: Tensor, t: float) -> None:
    """Compare autograd's slope of `rhs` along a random direction with a central difference."""
    y, direction, weight = start + 0.1 * random_like(start, 0), random_like(start, 1) - 0.5, random_like(start, 2) - 0.5
    with torch.enable_grad():
        slope = system.derivative(t, leaf := y.detach().requires_grad_())
        found = (
            torch.autograd.grad(slope, leaf, weight, allow_unused=True, retain_graph=True)[0]
            if slope.requires_grad
            else None
        )
    claimed = 0 if found is None else (found * direction).sum()
    # The coarse step is for a field that computes in float32, which it may do whatever it is given.
    for step, slack, rounding in ((1e-6, 1e-2, 1e-7), (3e-3, 0.1, 2e-4)):
        with torch.no_grad():
            ahead, behind = (system.derivative(t, y + side * step * direction) for side in (1, -1))
        terms = weight * (ahead - behind) / (2 * step)
        if not (terms.sum() - claimed).abs() > slack * terms.norm() + rounding * slope.norm():
            return
    raise FieldError(
        f"Autograd's derivative of {system.name}.rhs is not its true one, so gradients would be wrong. Do not "
        "detach the state or leave torch, and pass create_graph=True to autograd.grad."
    )
