"""The options that say how to read a file, where the file itself does not."""

from collections.abc import Sequence
from encodings import search_function
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, field_validator

from dymag_ode.io.registry import FORMATS
from dymag_ode.settings import Settings


def _name(value: Any) -> Any:
    """YAML reads the column 2 and the chain 1 as numbers."""
    return str(value) if type(value) is int else value


def _names(value: Any) -> Any:
    return (value,) if isinstance(value, str | int) else value or ()


Column = str | int  # a name, or a number from 1
Columns = Column | Sequence[Column]
Name = Annotated[str, BeforeValidator(_name)]
Names = Annotated[tuple[Name, ...], BeforeValidator(_names)]


class ReadOptions(Settings):
    """The keywords of `read_graphs`. A column is given by its name, in any letter case, or by its number from 1."""

    format: str | None = Field(default=None, description="The format; None goes by the file's ending and header.")
    encoding: str = Field(default="utf-8-sig", description="The encoding of text files.")
    separator: str | None = Field(
        default=None, min_length=1, max_length=1, description="What separates columns; a space is any white space."
    )
    decimal: Literal[".", ","] | None = Field(default=None, description="The decimal mark, where 1,234 leaves it open.")
    header: bool | None = Field(default=None, description="Whether an edge list's first row names its columns.")
    ends: tuple[Name, Name] | None = Field(default=None, description="The columns that hold an edge's two nodes.")
    bipartite: bool | None = Field(default=None, description="Whether those columns hold different kinds of node.")
    smiles: Name | None = Field(default=None, description="The column that holds SMILES.")
    id: Name | None = Field(default=None, description="The column of ids in a table of nodes, graphs or molecules.")
    nodes: Path | None = Field(default=None, description="A table with one row for each node, joined by id.")
    graphs: Path | None = Field(default=None, description="A table with one row for each graph, joined by id.")
    columns: Names = Field(default=(), description="The node or atom attributes that make up x; by default all.")
    target: Names = Field(default=(), description="The column, or columns, that make up y.")
    unlabelled: Names = Field(default=(), description="Values that stand for a missing target, such as -1.")
    split: Name | None = Field(default=None, description="The column that puts each row in a split or fold.")
    cutoff: float = Field(default=8.0, gt=0, le=30, description="Residues touch if their Cα are this near, in Å.")
    chains: Names = Field(default=(), description="The chains of a structure to read; by default all.")
    model: int = Field(default=1, gt=0, description="Which model of a structure to read, from 1.")

    @field_validator("format")
    @classmethod
    def _known_format(cls, name: str | None) -> str | None:
        if name is not None and name not in FORMATS:
            raise FORMATS.unknown(name)
        return name

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, encoding: str) -> str:
        if search_function(encoding.lower()) is None:
            raise ValueError(f"Python has no encoding {encoding!r}. Try utf-8, cp1252 or utf-16.")
        return encoding
