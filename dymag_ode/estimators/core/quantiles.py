"""Columns of any units and shape, on one scale."""

import numpy as np
from scipy.stats import rankdata

from dymag_ode.estimators.core.arrays import Arrays

_KNOTS = 65


class Quantiles(Arrays):
    """Maps each column to 0..1 by its rank among the rows that it was fitted on. A column of 0 and 1 stays as it is.

    A level is the mean of the rank among all values and among the distinct ones, so that rare values stay apart.
    NaN counts as the median.
    """

    knots: np.ndarray  # [columns, knots]
    levels: np.ndarray

    def fit(self, table: np.ndarray) -> None:
        table = table if len(table) else np.zeros((1, table.shape[1]))
        ordered = np.sort(np.where(np.isfinite(table), table, np.nan).T)  # NaN goes last
        last = (np.isfinite(ordered).sum(1, keepdims=True) - 1).clip(0)
        places = (np.linspace(0, 1, _KNOTS) * last).round().astype(int)
        self.knots = np.nan_to_num(np.take_along_axis(ordered, places, 1)).astype(float)
        self.levels = np.zeros(self.knots.shape)
        for method in ("average", "dense"):
            ranks = rankdata(self.knots, method, axis=1)
            self.levels += (ranks - ranks[:, :1]) / (ranks[:, -1:] - ranks[:, :1]).clip(1) / 2

    def forward(self, table: np.ndarray) -> np.ndarray:
        """`[rows, columns]` in float32."""
        scaled = np.empty(table.shape[::-1], np.float32)
        for place, (knots, levels) in enumerate(zip(self.knots, self.levels, strict=True)):
            scaled[place] = np.interp(table[:, place], knots, levels)
        return np.where(np.isnan(table), self.levels[:, _KNOTS // 2].astype(np.float32), scaled.T)
