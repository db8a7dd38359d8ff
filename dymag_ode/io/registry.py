"""The interface of a file format, and the registry that finds each format by its name or its endings."""

from __future__ import annotations  # keeps inspect.signature from evaluating names under TYPE_CHECKING

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from dymag_ode.io.text import read_text
from dymag_ode.registry import Registry

if TYPE_CHECKING:
    from dymag_ode.graph.options import GraphOptions
    from dymag_ode.io.contents import FileContents
    from dymag_ode.io.options import ReadOptions

TABLE_ENDINGS = (".csv", ".tsv", ".txt", ".tab", ".dat")  # these name no format, so the file's text decides


def ending_of(path: Path) -> str:
    """`.pdb` for `a/B.PDB.gz`."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


@dataclass(frozen=True)
class InputFile:
    """A file or folder to read, with the user's options."""

    path: Path
    options: ReadOptions
    graph_options: GraphOptions

    @property
    def ending(self) -> str:
        return ending_of(self.path)

    @cached_property
    def text(self) -> str:
        """The whole file, unzipped and decoded. It is read on first use, so a format may stream the file instead."""
        return read_text(self.path, self.options.encoding)


class Format(ABC):
    """How one kind of file is recognised and read. Most formats need only `title`, `endings` and `read`.

    Every format is imported to learn its endings, so import a large library inside `read`.
    """

    title: str
    """What messages call it, as in "data.txt looks like {title}"."""
    endings: tuple[str, ...] = ()
    """In lower case, with the dot. `.gz` may follow any of them."""
    name_prefixes: tuple[str, ...] = ()
    """In a folder, files whose names start so are read too, whatever their endings."""
    signature: str | None = None
    """A regular expression that finds it in a file that is named as a table. The user is told to set `format`."""
    banner: str | None = None
    """First characters that prove the format, even in a file that is named as a table."""
    is_table: bool = False
    """Whether it is plain rows of text, so that another format's `banner` overrules its name."""
    is_fallback: bool = False
    """Whether it takes the tables that no format recognises. Other formats may claim files with its endings."""
    priority: int = 0
    """Where several formats recognise a table, the highest reads it."""
    skips_tables: bool = False
    """Whether tables in a folder of such files hold labels and not graphs, and so are left out."""

    @abstractmethod
    def read(self, file: InputFile) -> FileContents:
        """The file's graphs. Raise an `InputError` that names the place, the cause and the way out."""

    def recognises(self, file: InputFile) -> bool:
        """Whether a text file whose ending does not settle its format is in this one."""
        return False


class FolderFormat(Format):
    """A format that spreads one data set over the files of a folder. `read` is given the folder."""

    @abstractmethod
    def files_in(self, folder: Path) -> list[Path]:
        """The data set's files; none if the folder is not in this format."""

    @abstractmethod
    def marks_data_set(self, file: Path) -> bool:
        """Whether this file shows that its folder holds such a data set."""


FORMATS: Registry[Format] = Registry("format", "dymag_ode.io.formats")


def register_format[FormatClass: type[Format]](name: str) -> Callable[[FormatClass], FormatClass]:
    """A class decorator that makes `name` a choice of the `format` option."""

    def register(cls: FormatClass) -> FormatClass:
        FORMATS.add(name, cls(), cls)
        return cls

    return register


def all_formats() -> dict[str, Format]:
    return {name: FORMATS[name] for name in FORMATS.names()}


def formats_by_ending() -> dict[str, Format]:
    return {ending: each for each in all_formats().values() for ending in each.endings}
