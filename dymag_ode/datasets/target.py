"""Describe what a model predicts, and turn its numbers back into the user's own classes and units."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from dymag_ode.errors import InputError, LimitError
from dymag_ode.settings import Settings

Task = Literal["classification", "multilabel", "regression"]
MAX_CLASSES = 2_000


class Target(Settings):
    """Describes an array of target values, `[items, len(names)]` in float64, where NaN is a missing value.

    A classification has one column, of indices into `classes`; a multi-label task has columns of 0 and 1.
    """

    task: Task
    names: tuple[str, ...]
    classes: tuple[int | str, ...] = ()

    @property
    def width(self) -> int:
        """How many estimates a model makes for an item: probabilities, or values."""
        return len(self.classes or self.names)

    def certain(self, values: np.ndarray) -> np.ndarray:
        """The estimates `[items, width]` that would be exactly right: the values, with a class as one-hot columns."""
        return (values == np.arange(self.width)).astype(float) if self.task == "classification" else values

    def decide(self, estimates: np.ndarray) -> np.ndarray:
        """From estimates `[items, width]` to target values. A row of NaN stays NaN."""
        if self.task == "regression":
            return estimates
        decided = estimates.argmax(1)[:, None] if self.task == "classification" else estimates > 0.5
        return np.where(np.isnan(estimates).any(1, keepdims=True), np.nan, decided)

    def named(self, values: np.ndarray) -> np.ndarray:
        """Target values with each class index replaced by its name, and a missing class by None."""
        if not self.classes:
            return values
        missing = np.isnan(values)
        names = np.array(self.classes)[np.nan_to_num(values).astype(int)]
        return np.where(missing, np.array(None), names) if missing.any() else names

    def columns(self, estimates: np.ndarray) -> dict[str, np.ndarray]:
        """Estimates as the columns of a table: the predictions, then any probabilities."""
        decided = self.named(self.decide(estimates))
        columns = {f"predicted {name}": column for name, column in zip(self.names, decided.T, strict=True)}
        if self.task != "regression":
            names = self.classes or self.names
            columns |= {f"probability {name}": column for name, column in zip(names, estimates.T, strict=True)}
        return columns


def guess_task(raw: np.ndarray) -> Task:
    """Text, integers, and floats that are all 0 or 1, are classes or labels. Other floats are amounts."""
    if raw.dtype.kind not in "biuf":
        return "classification"
    if np.isin(raw[~np.isnan(raw)], (0, 1)).all():
        return "classification" if raw.shape[1] == 1 else "multilabel"
    return "classification" if raw.dtype.kind != "f" and raw.shape[1] == 1 else "regression"


def encode_target(
    raw: np.ndarray, names: Sequence[str], task: Task | None = None, classes: Sequence[str] = ()
) -> tuple[Target, np.ndarray]:
    """Describe and encode `raw` `[items, columns]`: text, numbers, or indices into `classes`."""
    if raw.dtype.kind not in "biuf":
        found, index = np.unique(raw.astype(str), return_inverse=True)
        raw, classes = index.reshape(raw.shape), found.tolist()
    task = task or ("classification" if classes else guess_task(raw))
    if classes and task != "classification":
        raise InputError(f"The target holds classes, such as {classes[0]!r:.40}, so data.task cannot be {task}.")
    values = raw.astype(float)
    known = ~np.isnan(values)
    if (infinite := np.isinf(values).any(1)).any():
        raise InputError(f"The target of item {infinite.argmax()} is infinite. Use NaN if it is unknown.")
    if not known.any(0).all():
        raise InputError(
            f"The target {names[int(known.any(0).argmin())]!r} has no known value, so nothing can be learned."
        )
    if task == "multilabel" and len(other := np.setdiff1d(values[known], (0, 1))):
        raise InputError(f"Labels must be 0 or 1, but the target holds {other[0]:g}. Try data.task: regression.")
    if task != "classification":
        return Target(task=task, names=names), values
    if raw.shape[1] > 1:
        raise InputError(f"A class is one column, but the target has {raw.shape[1]}. Try data.task: multilabel.")
    if (values[known] % 1).any():
        raise InputError("Classes are names or whole numbers, but the target has fractions. Try data.task: regression.")
    present, values[known] = np.unique(raw[known], return_inverse=True)  # floats would merge long integers
    if len(present) > MAX_CLASSES:
        raise LimitError(
            f"The target {names[0]!r} has {len(present):,} classes; the limit is {MAX_CLASSES:,}. Check that it is not "
            "a column of ids. If it holds amounts, set data.task to regression."
        )
    kept = [classes[index] if classes else index for index in map(int, present.tolist())]
    if len(kept) < 2:
        raise InputError(f"Every item is in the class {kept[0]}, so there is nothing to tell apart.")
    return Target(task=task, names=names, classes=kept), values


def target_scaling(targets: np.ndarray, task: Task) -> tuple[np.ndarray, np.ndarray]:
    """The mean and the spread of each column's known values. One-hot classes are compared, so they share a spread."""
    known = np.ma.masked_invalid(targets)
    mean, spread = known.mean(0).filled(0), known.std(0).filled(0)
    if task == "classification":
        spread = np.full_like(spread, np.linalg.norm(spread))
    return mean, np.where(spread > 0, spread, 1)
