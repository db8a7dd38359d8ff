"""Read a text file that may be gzipped, and refuse one that is past the limits on size."""

import gzip
import io
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from dymag_ode.errors import InputError, LimitError
from dymag_ode.graph.memory import require_memory

MAX_BYTES = 4 * 10**9
MAX_LINE = 100_000_000  # characters
MAX_NODES = 100_000_000
MAX_ISOLATED = 2_000_000  # nodes that a file declares, beyond those that its edges could mention
_PIECE = 2**22
_PARSED_SIZE = 8  # bytes of memory for each byte of text, at the least


@contextmanager
def open_text(path: Path, encoding: str) -> Iterator[io.TextIOBase]:
    """The file as text, with every kind of line end read as a newline."""
    try:
        with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rt", encoding=encoding) as file:
            yield file
    except UnicodeError as error:
        raise InputError(
            f"{path} is not {encoding.removesuffix('-sig')} text ({error}). Save it as UTF-8 text, or set `encoding`, "
            "such as cp1252 or utf-16."
        ) from None
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{path} is not a whole gzip file ({error}). Download or compress it again.") from None


def text_pieces(path: Path, encoding: str) -> Iterator[str]:
    """A file's text, a few megabytes at a time, so that an endless line is refused before it fills the memory."""
    line = 0  # the length so far of the last line
    with open_text(path, encoding) as file:
        while piece := file.read(_PIECE):
            end = piece.find("\n")
            if line + (len(piece) if end < 0 else end) > MAX_LINE:
                raise LimitError(
                    f"{path} has a line of more than {MAX_LINE:,} characters, which is the limit. Check that it is the "
                    "right file, and that it has line breaks."
                )
            line = line + len(piece) if end < 0 else len(piece) - piece.rfind("\n") - 1
            yield piece


def read_text(path: Path, encoding: str) -> str:
    """All of a file that is parsed in one go."""
    pieces: list[str] = []
    _check_size(path, path.stat().st_size)
    for piece in text_pieces(path, encoding):
        pieces.append(piece)
        _check_size(path, (len(pieces) - 1) * _PIECE + len(piece))
    if all(piece.isspace() for piece in pieces):
        raise InputError(f"{path} is empty. Export or download it again.")
    return "".join(pieces)


def _check_size(path: Path, size: int) -> None:
    if size > MAX_BYTES:
        raise LimitError(f"{path} holds more than {MAX_BYTES / 1e9:g} GB of text, which is the limit. Split it.")
    require_memory(_PARSED_SIZE * size, f"Reading {path}", "Split the file.")


def check_declared_nodes(nodes: int, mentioned: int, path: Path) -> None:
    """Refuse a declared size before anything is built: a few bytes can declare more nodes than fit in memory."""
    if nodes - mentioned > MAX_ISOLATED:
        raise LimitError(
            f"{path} declares {nodes:,} nodes, but has edges for {mentioned:,} at most. The limit is "
            f"{MAX_ISOLATED:,} nodes without an edge. Check the declared size, or save the edges as an edge list."
        )
    if nodes > MAX_NODES:
        raise LimitError(f"{path} declares {nodes:,} nodes; the limit is {MAX_NODES:,}. Check its size line.")
    require_memory(100 * nodes, f"The {nodes:,} nodes of {path}", "Check its size line.")


@contextmanager
def parsing(path: Path, name: str) -> Iterator[None]:
    """Report a parser's failure as the file's. Parsers raise many kinds of error on a malformed file."""
    try:
        yield
    except InputError, LimitError, MemoryError:
        raise
    except Exception as error:
        raise InputError(f"{path} is not valid {name}: {error}. Fix the file, or set `format`.") from error
