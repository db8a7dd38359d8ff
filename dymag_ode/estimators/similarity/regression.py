"""Ridge regression under several kernels, blended into one linear function of them."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from torch import nn

from dymag_ode.datasets.target import Task, target_scaling
from dymag_ode.estimators.core.arrays import Arrays
from dymag_ode.estimators.similarity import ridge
from dymag_ode.estimators.similarity.measures import Centres, Kernel
from dymag_ode.estimators.similarity.stacking import blend, calibration

_LEAST_SHARE = 0.06  # of the blend; a kernel with less is not worth its time in prediction
_CHEAP_WORK = 3e10  # rows times centres squared
Problem = tuple[np.ndarray, np.ndarray]  # the rows and the columns of the targets that one solve fits


class BlendedRidge(Arrays):
    """Its scores are values for a regression, and otherwise calibrated logits."""

    intercept: np.ndarray  # [outputs]
    weights: np.ndarray  # [kernels], in the mean over the outputs

    def __init__(self, kernels: Sequence[Kernel], task: Task) -> None:
        super().__init__()
        self.task = task
        self.kernels: Any = nn.ModuleList(kernels)
        self.centres: Any = nn.ModuleDict({kernel.description: Centres() for kernel in kernels})

    def descriptions(self) -> list[str]:
        """The names of those that the blend has a use for."""
        return list(dict.fromkeys(kernel.description for kernel in self.kernels if kernel.coefficients.size))

    def fit(self, tables: dict[str, np.ndarray], targets: np.ndarray, groups: np.ndarray, centres: int) -> np.ndarray:
        """The first rows become the centres. Returns each row's scores from a fit without its group."""
        groups, (mean, spread) = usable_groups(groups), target_scaling(targets, self.task)
        scaled, centres = (targets - mean) / spread, min(centres, len(targets))
        for name, kept in self.centres.items():
            kept.keep(tables[name][:centres])

        shape = targets.shape[1], len(self.kernels), len(ridge.RIDGES)
        scores, coefficients = np.zeros((len(targets), *shape), np.float32), np.zeros((centres, *shape))
        intercepts, filled = np.zeros(shape), np.nan_to_num(scaled)
        problems = _problems(~np.isnan(targets), centres)
        for place, kernel in enumerate(self.kernels):
            matrix = kernel.fit(self.centres[kernel.description].rows(), tables[kernel.description][centres:])
            for rows, columns in problems:
                wanted = filled[np.ix_(rows, columns)]
                for strength, found in enumerate(_solutions(matrix, wanted, groups[rows], rows)):
                    coefficients[:, columns, place, strength] = found.coefficients
                    intercepts[columns, place, strength] = found.intercept
                    # A row without these targets took no part, so its plain scores are left-out ones.
                    others = np.delete(np.arange(len(targets)), rows)
                    scores[others[:, None], columns, place, strength] = (
                        matrix[others] @ found.coefficients.astype(matrix.dtype) + found.intercept
                    )
                    scores[rows[:, None], columns, place, strength] = wanted - found.residuals
            del matrix

        shares = self._blend(scores, scaled, groups)[0].sum(2)
        is_dropped = shares < _LEAST_SHARE * shares.sum(1, keepdims=True)
        scores[:, is_dropped] = 0
        weights, blended = self._blend(scores, scaled, groups)
        weights[is_dropped] = 0  # the solver leaves a trace of rounding
        slope, offset = (spread, mean) if self.task == "regression" else self._calibration(blended, targets)
        self.intercept, self.weights = (intercepts * weights).sum((1, 2)) * slope + offset, weights.sum(2).mean(0)
        for place, kernel in enumerate(self.kernels):
            combined = (coefficients[:, :, place] * weights[:, place]).sum(2) * slope
            kernel.coefficients = combined if self.weights[place] else combined[:0]
        for name in self.centres.keys() - self.descriptions():
            self.centres[name].keep(tables[name][:0])
        return blended * slope + offset

    def _blend(self, scores: np.ndarray, targets: np.ndarray, groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each amount has weights of its own. Classes and labels say less, and share theirs."""
        outputs, flat = np.arange(targets.shape[1]), scores.reshape(*targets.shape, -1)
        weights, blended = np.empty(flat.shape[1:]), np.empty(targets.shape)
        for columns in outputs[:, None] if self.task == "regression" else [outputs]:
            weights[columns], blended[:, columns] = blend(flat[:, columns], targets[:, columns], groups)
        return weights.reshape(scores.shape[1:]), blended

    def _calibration(self, scores: np.ndarray, targets: np.ndarray) -> tuple[Any, np.ndarray]:
        if self.task == "classification":
            return calibration(scores, targets)
        slopes, offsets = np.empty((2, targets.shape[1]))
        for column, known in enumerate(~np.isnan(targets).T):
            classes = targets[known, column, None] == [0, 1]
            slopes[column], (absent, present) = calibration(scores[known, column, None] * [0, 1], classes * 1.0)
            offsets[column] = present - absent
        return slopes, offsets

    def forward(self, tables: dict[str, np.ndarray]) -> np.ndarray:
        parts = [
            kernel(tables[kernel.description], self.centres[kernel.description].rows())
            for kernel in self.kernels
            if kernel.coefficients.size
        ]
        return np.sum(parts, 0) + self.intercept


def usable_groups(groups: np.ndarray) -> np.ndarray:
    """Of fewer than three groups too little is left without one, so their rows are left out singly."""
    return groups if len(np.unique(groups)) >= 3 else np.arange(len(groups))


def _problems(known: np.ndarray, centres: int) -> list[Problem]:
    """A solve for each set of targets that are known on the same rows.

    Where that would take several times as long as one solve, there is one, in which a missing target is the mean.
    """
    patterns, places = np.unique(known.T, axis=0, return_inverse=True)
    counts = patterns.sum(1).astype(float)
    if (counts * counts.clip(max=centres) ** 2).sum() > max(3.0 * len(known) * centres**2, _CHEAP_WORK):
        return [(np.arange(len(known)), np.arange(known.shape[1]))]
    return [
        (np.flatnonzero(rows), np.flatnonzero(places == place)) for place, rows in enumerate(patterns) if rows.any()
    ]


def _solutions(
    kernel: np.ndarray, targets: np.ndarray, groups: np.ndarray, rows: np.ndarray
) -> Iterator[ridge.Solution]:
    """With a coefficient for every centre."""
    if len(kernel) > kernel.shape[1]:
        yield from ridge.low_rank(kernel, targets, groups, rows)
        return
    for found in ridge.exact(kernel if len(rows) == len(kernel) else kernel[np.ix_(rows, rows)], targets, groups):
        coefficients = np.zeros((len(kernel), targets.shape[1]))
        coefficients[rows] = found.coefficients
        yield ridge.Solution(coefficients, found.intercept, found.residuals)
