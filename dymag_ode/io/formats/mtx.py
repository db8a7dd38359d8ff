"""Read a Matrix Market file as an adjacency matrix, through SciPy."""

import io
import re

import numpy as np
import scipy.sparse as sp

from dymag_ode.errors import InputError
from dymag_ode.graph.conventions import ASYMMETRY
from dymag_ode.graph.memory import require_memory
from dymag_ode.io.contents import FileContents, network
from dymag_ode.io.networks.edge_columns import UNNAMED
from dymag_ode.io.registry import (
    Format,
    InputFile,
    register_format,
)
from dymag_ode.io.text import check_declared_nodes, parsing


def _standard_mtx(text: str) -> bytes:
    """With Fortran's exponents, as in `1.5D+02` and `1.5-102`, written with an E.

    SciPy reads a number up to the first character that it does not expect, and drops the rest without a word.
    """
    banner, _, body = text.strip().partition("\n")
    entries = re.sub(rb"%.*", b"", body.encode()) + b"\n"
    if entries.translate(None, b"0123456789 \t\n.eE+-"):
        entries = re.sub(rb"(?<=[0-9.])[dD](?=[-+]?[0-9])", b"E", entries)
        if odd := re.search(rb"[^\s0-9.eE+-]", re.sub(rb"(?i)inf(inity)?|nan", b"0", entries)):
            line = odd.string.count(b"\n", 0, odd.start())
            raise ValueError(f"line {line + 2}, {body.splitlines()[line]!r:.60}, holds more than plain numbers")
    for sign in (b"-", b"+"):
        entries = re.sub(b"\\" + sign + rb"(?<=[0-9.].)", b"E" + sign, entries)
    # A file that declares whole numbers need not keep to them.
    return re.sub(r"(?i)\binteger\b", "real", banner).encode() + b"\n" + entries.lstrip()


def _is_symmetric(matrix: sp.csr_array) -> bool:
    matrix = matrix.astype(float)
    return not (abs(matrix - matrix.T) > ASYMMETRY * abs(matrix)).nnz


@register_format("mtx")
class MatrixMarket(Format):
    title = "Matrix Market"
    endings = (".mtx", ".mm")
    banner = "%%MatrixMarket"
    signature = r"\A(?i:%+ ?MatrixMarket)"

    def read(self, file: InputFile) -> FileContents:
        """Entry `[i, j]` is the arc i → j, and ids count from 1 as the file does."""
        import scipy.io

        text, path, options = file.text, file.path, file.graph_options
        with parsing(path, self.title):
            content = _standard_mtx(text)
            rows, columns, entries, _, kind, symmetry = scipy.io.mminfo(io.BytesIO(content))
            if rows != columns or kind == "complex":
                raise InputError(f"{path} is a {kind} {rows}×{columns} matrix, but a graph needs a real, square one.")
            check_declared_nodes(rows, 2 * min(entries, content.count(b"\n")), path)
            require_memory(32 * entries, f"The {entries:,} entries of {path}", "Check its size line.")
            matrix = sp.coo_array(scipy.io.mmread(io.BytesIO(content), spmatrix=False))
        weighted = kind != "pattern" and options.weight is not None
        if not weighted:
            matrix.eliminate_zeros()
        ids = [str(node + 1) for node in range(rows)]
        edge = {} if kind == "pattern" else {"edge_weight" if weighted else UNNAMED: matrix.data}
        graph = network(ids, np.stack([matrix.row, matrix.col]), edge)
        if symmetry != "symmetric" and not _is_symmetric(matrix.tocsr() if weighted else matrix.astype(bool).tocsr()):
            graph.directed = True
        return FileContents(path, "network", [path.name], [graph].copy, weight="matrix entries" if weighted else None)
