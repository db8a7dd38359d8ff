"""How far to trust a prediction: an interval around a value, and how unlike the training data a row is."""

import math
from dataclasses import dataclass, fields

import numpy as np
import torch
from torch import Tensor

COVERAGE = 0.9
MAX_REFERENCES, MAX_COLUMNS = 4096, 256  # of the training rows that new ones are compared with
_ROWS_AT_ONCE = 2048


def half_widths(values: np.ndarray, estimates: np.ndarray) -> np.ndarray:
    """For each target, the error that a new row stays within with probability `COVERAGE` (split conformal prediction).

    The `estimates` must not have used these `values`. Fewer than nine errors promise nothing, and give infinity.
    """
    widths = []
    for errors in np.abs(values - estimates).T:
        errors = np.append(np.sort(errors[~np.isnan(errors)]), np.inf)
        widths.append(errors[math.ceil(COVERAGE * len(errors) - 1e-9) - 1])
    return np.array(widths)


@dataclass(frozen=True)
class Uncertainty:
    """What a run keeps of its errors and of its training rows."""

    half_widths: Tensor  # [targets]; empty for classes and labels
    signs: Tensor  # [columns of the embedding]
    references: Tensor  # [rows, up to MAX_COLUMNS]: training rows, folded
    usual_distance: Tensor

    @classmethod
    def of(cls, widths: np.ndarray, embedding: np.ndarray) -> Uncertainty:
        """From the intervals' half widths, and the embedding of at most `MAX_REFERENCES` training rows."""
        signs = torch.from_numpy(np.random.default_rng(0).choice(np.array([-1, 1], np.float32), embedding.shape[1]))
        references = _folded(embedding, signs).unique(dim=0) if embedding.size else torch.zeros(1, 0)
        distances = _nearest(references, references, min(len(references), 2))
        distances = distances[distances > 1e-4 * references.norm(dim=1).mean()]  # others are copies, but for rounding
        return cls(torch.tensor(widths), signs, references, distances.median() if len(distances) else torch.ones(()))

    def novelty(self, embedding: np.ndarray) -> np.ndarray:
        """Each row's distance to the nearest training row, over the training rows' median distance to their own."""
        return (_nearest(_folded(embedding, self.signs), self.references, 1) / self.usual_distance).double().numpy()

    def tensors(self) -> dict[str, Tensor]:
        return {each.name: getattr(self, each.name) for each in fields(self)}


def _folded(embedding: np.ndarray, signs: Tensor) -> Tensor:
    """Wide rows are added up, with random signs, into `MAX_COLUMNS` columns. That keeps distances within a tenth."""
    rows, columns = torch.from_numpy(embedding).float() * signs, torch.arange(len(signs)) % MAX_COLUMNS
    return rows.new_zeros(len(rows), min(len(signs), MAX_COLUMNS)).index_add(1, columns, rows)


def _nearest(rows: Tensor, references: Tensor, rank: int) -> Tensor:
    """Each row's distance to its nearest reference, or with a `rank` of 2 to its second nearest."""
    references = references.double()
    distances = (torch.cdist(some.double(), references) for some in rows.split(_ROWS_AT_ONCE))
    return torch.cat([each.topk(rank, largest=False).values[:, -1] for each in distances])
