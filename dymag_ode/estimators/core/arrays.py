"""Fitted parts that compute in NumPy, and are saved with their model."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn


class Arrays(nn.Module):
    """A module whose state is its NumPy attributes. They stay on the host, and keep their own precision."""

    def _save_to_state_dict(self, destination: dict[str, Tensor], prefix: str, keep_vars: bool) -> None:
        for name, value in vars(self).items():
            if isinstance(value, np.ndarray):
                destination[prefix + name] = torch.from_numpy(value)

    def _load_from_state_dict(self, state_dict: dict[str, Tensor], prefix: str, *args: Any) -> None:
        for name, tensor in state_dict.items():
            if name.startswith(prefix) and "." not in name.removeprefix(prefix):
                setattr(self, name.removeprefix(prefix), tensor.numpy())
