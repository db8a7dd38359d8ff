"""Least squares on the table of inputs."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from dymag_ode.estimators.core.one_step import OneStepEstimator
from dymag_ode.nn.scaling import Resizing


class _Affine(Resizing):
    weight: Tensor  # [1 + columns, outputs]: the intercept comes first

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("weight", torch.empty(0))

    def forward(self, x: Tensor) -> Tensor:
        return self.weight[0] + x @ self.weight[1:]


class LeastSquares(OneStepEstimator):
    """With no inputs, it gives the mean, or the classes' frequencies."""

    head: _Affine
    needs_inputs = False

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.head = _Affine()

    def fit_head(self, x: np.ndarray, y: np.ndarray, seed: int) -> None:
        x = np.column_stack([np.ones(len(x)), x])
        weights = [np.linalg.lstsq(x[~np.isnan(each)], each[~np.isnan(each)], rcond=1e-6)[0] for each in y.T]
        self.head.weight = torch.tensor(np.stack(weights, 1), dtype=torch.float32)
