"""Pack a field's state, which may be complex or a tuple of tensors, into the one real tensor that a solver steps."""

from dataclasses import dataclass
from typing import Any, Self

import torch
from torch import Tensor

State = Tensor | tuple[Tensor, ...]


def parts_of(state: Any) -> tuple[Any, ...]:
    return tuple(state) if isinstance(state, tuple | list) else (state,)


def described(value: Any) -> str:
    if isinstance(value, tuple | list):
        return f"({', '.join(map(described, value))})"
    return f"{value.dtype} {list(value.shape)}" if isinstance(value, Tensor) else f"a {type(value).__name__}"


def _real(tensor: Tensor, is_complex: bool, dtype: torch.dtype) -> Tensor:
    return torch.view_as_real(tensor.to(dtype.to_complex()).resolve_conj()) if is_complex else tensor.to(dtype)


def _flat(part: Tensor, is_complex: bool, dtype: torch.dtype) -> Tensor:
    """A complex part is copied, since the gradient of a real view must begin at an even place."""
    part = part.to(dtype.to_complex() if is_complex else dtype)
    return (torch.stack([part.real, part.imag], -1) if is_complex else part).reshape(-1)


@dataclass(frozen=True)
class Layout:
    """A complex tensor is packed as its real view, with a last axis of two. A tuple is packed flat."""

    shapes: tuple[torch.Size, ...]
    complex_parts: tuple[bool, ...]
    kind: Any  # the tuple's class, or None for one tensor

    @classmethod
    def of(cls, state: State) -> Self:
        parts = parts_of(state)
        kind = None if isinstance(state, Tensor) else type(state) if hasattr(state, "_make") else tuple
        return cls(tuple(part.shape for part in parts), tuple(part.is_complex() for part in parts), kind)

    @property
    def is_plain(self) -> bool:
        """Whether the state is one real tensor, which needs no packing."""
        return self.kind is None and not self.complex_parts[0]

    def fits(self, value: Any) -> bool:
        """Whether a value, such as a derivative, has the state's structure."""
        parts = parts_of(value)
        if isinstance(value, Tensor) != (self.kind is None) or len(parts) != len(self.shapes):
            return False
        return all(
            isinstance(part, Tensor) and part.shape == shape and (is_complex or not part.is_complex())
            for part, shape, is_complex in zip(parts, self.shapes, self.complex_parts, strict=True)
        )

    def pack(self, state: State, dtype: torch.dtype) -> Tensor:
        if isinstance(state, Tensor):
            return _real(state, self.complex_parts[0], dtype)
        pairs = zip(state, self.complex_parts, strict=True)
        return torch.cat([_flat(part, is_complex, dtype) for part, is_complex in pairs])

    def unpack(self, y: Tensor) -> Any:
        """The state as the field knows it. Any leading axes of `y`, such as time, lead each of its parts."""
        if self.kind is None:
            return torch.view_as_complex(y) if self.complex_parts[0] else y
        counts = [shape.numel() * (1 + each) for shape, each in zip(self.shapes, self.complex_parts, strict=True)]
        parts = [
            (torch.complex(flat[..., ::2], flat[..., 1::2]) if is_complex else flat).reshape(y.shape[:-1] + shape)
            for flat, shape, is_complex in zip(y.split(counts, -1), self.shapes, self.complex_parts, strict=True)
        ]
        return tuple(parts) if self.kind is tuple else self.kind._make(parts)
