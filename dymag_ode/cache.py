"""Keep results on disk that could be computed again, and treat a damaged one as missing.

A cached file appears whole or not at all, and has its checksum in a small file beside it. Caches are not stored
formats: a release may change what is in them.
"""

import json
from collections.abc import Callable
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import Any
from zlib import crc32

from dymag_ode.files import atomic_path

_READ_BYTES = 2**20  # at a time, so that checking a file takes no memory


def cache_key(*inputs: Any) -> str:
    """A file name that changes with any of `inputs`, which are bytes or what JSON can hold."""
    digest = sha256()
    for each in inputs:
        digest.update(sha256(each if isinstance(each, bytes) else json.dumps(each, sort_keys=True).encode()).digest())
    return digest.hexdigest()[:24]


def _checksum(path: Path) -> bytes:
    checksum = 0
    with path.open("rb") as file:
        while block := file.read(_READ_BYTES):
            checksum = crc32(block, checksum)
    return b"%08x" % checksum


def _checksum_file(path: Path) -> Path:
    return path.with_name(f"{path.name}.crc")


def is_cached(path: Path) -> bool:
    """Whether the file is there, and is as `write_cached` left it."""
    try:
        return _checksum_file(path).read_bytes() == _checksum(path)
    except OSError:
        return False


def write_cached(path: Path, write: Callable[[Path], object]) -> None:
    """Make the file by `write`, which is given the path of a draft. A full disk raises `OSError`."""
    with atomic_path(path) as draft:
        write(draft)
        _checksum_file(path).write_bytes(_checksum(draft))


def read_or_compute[Result](
    path: Path, compute: Callable[[], Result], read: Callable[[Path], Result], write: Callable[[Path, Result], object]
) -> Result:
    """The cached result, or else a new one, which is then cached. A full or read-only disk only costs time."""
    if is_cached(path):
        with suppress(OSError):  # a cache may be deleted at any moment
            return read(path)
    result = compute()
    with suppress(OSError):
        write_cached(path, lambda draft: write(draft, result))
    return result
