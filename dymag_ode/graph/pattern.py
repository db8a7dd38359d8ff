"""The sparsity pattern of a matrix, which says where it has entries and not what they are."""

from functools import cached_property
from hashlib import sha256
from typing import Any

import numpy as np
import scipy.sparse as sp
import torch

from dymag_ode.graph.derivatives import is_transformed

Index = np.ndarray  # int64, on the host


def ranges(starts: Index, counts: Index) -> Index:
    """The concatenation of `arange(start, start + count)`."""
    return np.repeat(starts - np.cumsum(counts) + counts, counts) + np.arange(counts.sum())


class Pattern:
    """A sparsity pattern in compressed rows (CSR): row i has entries in the columns `src[indptr[i]:indptr[i + 1]]`.

    For a graph, an entry is an arc from the node `src` to the node `dst`, which is its row.
    """

    def __init__(self, indptr: Index, src: Index, num_columns: int | None = None) -> None:
        self.indptr, self.src = indptr, src
        self.num_rows, self.counts = len(indptr) - 1, indptr[1:] - indptr[:-1]
        self.num_columns = self.num_rows if num_columns is None else num_columns
        self._on_device: dict[tuple[str, torch.device], torch.Tensor] = {}
        self.traced: dict[torch.device, Any] = {}  # what `prepare_for_tracing` made

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"traced": {}}  # it refers to this very object

    @classmethod
    def from_sorted(cls, dst: Index, src: Index, num_rows: int, num_columns: int | None = None) -> Pattern:
        """From entries that are sorted by row."""
        pattern = cls(np.bincount(dst + 1, minlength=num_rows + 1).cumsum(), src, num_columns)
        pattern.dst = dst
        return pattern

    @cached_property
    def dst(self) -> Index:
        return np.repeat(np.arange(self.num_rows), self.counts)

    @cached_property
    def upper(self) -> Index:
        """The row and column of each entry above the diagonal, `[entries, 2]`."""
        above = self.dst < self.src
        return np.stack([self.dst[above], self.src[above]], 1)

    @cached_property
    def by_column(self) -> Index:
        """The order of the entries in `transposed`."""
        return self.to_scipy(np.arange(len(self.src))).tocsc().data  # a counting sort

    @cached_property
    def transposed(self) -> Pattern:
        return Pattern.from_sorted(self.src[self.by_column], self.dst[self.by_column], self.num_columns, self.num_rows)

    @cached_property
    def longest_row(self) -> int:
        return int(self.counts.max(initial=0))

    @cached_property
    def digest(self) -> bytes:
        """Equal for equal patterns."""
        return sha256(self.indptr.tobytes() + self.src.tobytes()).digest()

    def tensor(self, name: str, device: torch.device) -> torch.Tensor:
        """One of the index arrays, moved to the device once."""
        if (found := self._on_device.get((name, device))) is None:
            found = torch.from_numpy(getattr(self, name)).to(device)
            if not is_transformed():  # the tracer runs twice, and must see the same steps
                self._on_device[name, device] = found
        return found

    def to_scipy(self, values: np.ndarray | None = None) -> sp.csr_array:
        values = np.ones(len(self.src), bool) if values is None else values
        return sp.csr_array((values, self.src, self.indptr), shape=(self.num_rows, self.num_columns))

    def restrict(self, nodes: Index) -> tuple[Pattern, Index]:
        """The square pattern on these sorted nodes, and which entries it keeps."""
        entries = ranges(self.indptr[nodes], self.counts[nodes])
        src = np.searchsorted(nodes, self.src[entries]).clip(max=len(nodes) - 1)
        inside = nodes[src] == self.src[entries]
        dst = np.repeat(np.arange(len(nodes)), self.counts[nodes])
        return Pattern.from_sorted(dst[inside], src[inside], len(nodes)), entries[inside]
