"""From moments, which span dozens of orders of magnitude, to numbers that an MLP can take."""

from typing import Any

import torch
from torch import Tensor, nn

from dymag_ode.errors import InputError

CLIP = 5.0
# Features are accurate to about this share of their size, so a smaller spread is rounding and must not be magnified.
NOISE = 1e-3


def compress(features: Tensor) -> Tensor:
    """Undo the powers m and s of `[items, R, T, K, M]` or `[items, R, T, K, M, S]`, then a signed log(1 + ·)."""
    degree = torch.arange(1, features.shape[4] + 1).to(features)
    if features.dim() == 6:
        degree = degree[:, None] * torch.arange(1, features.shape[5] + 1).to(features)
    # The root has no derivative at zero, and overflows beside it.
    size = features.abs()
    present = size > torch.finfo(features.dtype).tiny
    return size.where(present, 1).pow(1 / degree).log1p() * (features.sign() * present)


class Resizing(nn.Module):
    """A module whose buffers start empty, and take their shapes from fitting or from a state dict."""

    def _load_from_state_dict(self, state_dict: dict[str, Tensor], prefix: str, *args: Any, **kwargs: Any) -> None:
        for name, buffer in self.named_buffers(recurse=False):
            if not buffer.numel() and prefix + name in state_dict:
                setattr(self, name, torch.empty_like(state_dict[prefix + name], device=buffer.device))
        super()._load_from_state_dict(state_dict, prefix, *args, **kwargs)


class Standardise(Resizing):
    """Centres and scales each column by the rows it was shown, and clips the result.

    A column that hardly varied in training would otherwise explode on a rare item. Until it is shown a row it changes
    nothing. With `columns=None` it takes its width from the first rows, or from a state dict.
    """

    mean: Tensor
    std: Tensor
    seen: Tensor

    def __init__(self, columns: int | None = None) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(columns or 0))
        self.register_buffer("std", torch.zeros(columns or 0))
        self.register_buffer("seen", torch.tensor(0))

    def resize(self, columns: int) -> None:
        if not len(self.mean) and not self.seen:
            with torch.inference_mode(False):  # Lightning's sanity check must not leave tensors that cannot be trained
                self.mean, self.std = self.mean.new_zeros(columns), self.std.new_zeros(columns)
        elif columns != len(self.mean):
            raise InputError(
                f"These graphs give {columns:,} features, but the model takes {len(self.mean):,}. "
                "Their signal must have as many columns as the one that the model was built for."
            )

    def update(self, x: Tensor, window: int | None = None) -> Tensor:
        """Add `x` `[rows, columns]` to the statistics, which cover all rows or about the last `window`, and scale it.

        The gradient passes through the batch's share of the statistics, as in batch normalisation, so that training
        does not chase a shift which the statistics will undo. Unlike there, a batch may be a single row.
        """
        self.resize(x.shape[1])
        if not len(x):
            return x
        past = min(int(self.seen), window) if window else int(self.seen)
        share = len(x) / (len(x) + past)
        old_mean, old_std = self.mean.to(x, copy=True), self.std.to(x, copy=True)
        mean = (1 - share) * old_mean + share * x.mean(0)
        variance = (1 - share) * (old_std**2 + (old_mean - mean) ** 2) + share * (x - mean).square().mean(0)
        with torch.no_grad():
            self.mean.copy_(mean)
            self.std.copy_(variance.sqrt())
            self.seen += len(x)
        return _scale(x, mean, variance)

    def forward(self, x: Tensor) -> Tensor:
        self.resize(x.shape[1])
        return _scale(x, self.mean.to(x), self.std.to(x) ** 2) if self.seen else x


def _scale(x: Tensor, mean: Tensor, variance: Tensor) -> Tensor:
    spread = variance + (NOISE * mean) ** 2
    return ((x - mean) * spread.where(spread > 0, 1).rsqrt()).clamp(-CLIP, CLIP)
