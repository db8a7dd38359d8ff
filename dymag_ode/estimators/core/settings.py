"""A config's `model` section: which model, what it reads, and its size."""

from itertools import pairwise
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from dymag_ode.errors import suggest
from dymag_ode.features.options import Count
from dymag_ode.settings import Settings

Input = Literal["dynamics", "attributes", "degree", "random_walk", "laplacian", "density"]
Pooling = Literal["sum", "mean", "max"]
Update = Literal["edge", "node", "global"]
Family = Literal["mlp", "trees", "linear", "messages"]

MAX_HIDDEN, MAX_WIDTH, MAX_LAYERS, MAX_TREES, MAX_WEIGHTS = 65_536, 8192, 1000, 50_000, 250_000_000


class Kind(NamedTuple):
    family: Family
    inputs: tuple[Input, ...]
    keys: tuple[str, ...]  # the settings that it has, beside `name` and `inputs`


_HEAD, _TREES = ("hidden", "dropout"), ("trees", "leaf", "columns")
_MESSAGES = Kind("messages", ("attributes", "degree"), (*_HEAD, "width", "depth", "pooling"))
KINDS = {
    "mlp": Kind("mlp", ("dynamics",), _HEAD),
    **dict.fromkeys(("extra_trees", "random_forest", "gradient_boosting"), Kind("trees", ("dynamics",), _TREES)),
    **dict.fromkeys(("gcn", "gat", "gin", "grand", "grand_pp"), _MESSAGES),
    "graph_net": _MESSAGES._replace(keys=(*_MESSAGES.keys, "updates")),
    "random_walk": Kind("mlp", ("random_walk", "attributes", "degree"), _HEAD),
    "density": Kind("linear", ("density",), ()),
    "trivial": Kind("linear", (), ()),
}


def _known(name: str) -> str:
    if name not in KINDS:
        raise ValueError(f"there is no model {name!r}. {suggest(name, KINDS)}")
    return name


def _distinct(names: Any) -> Any:
    return (names,) if isinstance(names, str) else tuple(dict.fromkeys(names)) if isinstance(names, list) else names


class ModelSettings(Settings):
    """The model, and the settings that its kind has."""

    name: Annotated[str, AfterValidator(_known)] = Field(default="mlp", description="The kind of model.")
    inputs: Annotated[tuple[Input, ...] | None, BeforeValidator(_distinct)] = Field(
        default=None, description="What it reads of each node. None is the kind's own."
    )
    hidden: tuple[Annotated[Count, Field(le=MAX_HIDDEN)], ...] = Field(
        default=(64, 48, 32), max_length=MAX_LAYERS, description="The MLP's hidden widths; [] is linear."
    )
    dropout: float = Field(default=0.1, ge=0, lt=1, description="The share of hidden units dropped in training.")
    width: Count = Field(default=32, le=MAX_WIDTH, description="Channels of a node's state.")
    depth: Count = Field(default=3, le=MAX_LAYERS, description="Rounds of message passing; for GRAND, the time.")
    pooling: Pooling = Field(default="sum", description="How nodes become a graph, and a Graph Net's messages a node.")
    updates: Annotated[tuple[Update, ...], BeforeValidator(_distinct)] = Field(
        default=("edge", "node", "global"), description="The states that a Graph Net updates."
    )
    trees: Count = Field(default=300, le=MAX_TREES, description="Trees in the ensemble.")
    leaf: Count = Field(default=1, le=10**9, description="The fewest training rows in a leaf.")
    columns: float | None = Field(
        default=None, gt=0, le=1, description="The share of columns that a split looks at; None is their square root."
    )

    @property
    def family(self) -> Family:
        return KINDS[self.name].family

    @property
    def reads(self) -> tuple[Input, ...]:
        return KINDS[self.name].inputs if self.inputs is None else self.inputs

    def plain(self) -> dict[str, Any]:
        """The settings that apply, with the inputs spelt out."""
        return {"name": self.name, "inputs": self.reads} | self.model_dump(include=set(KINDS[self.name].keys))

    @model_validator(mode="after")
    def _keys_apply(self) -> Self:
        for key in sorted(self.model_fields_set - {"name", "inputs", *KINDS[self.name].keys}):
            owners = ", ".join(name for name, kind in KINDS.items() if key in kind.keys)
            raise ValueError(f"{self.name} has no setting {key!r}, which is for {owners}. Remove it.")
        if not self.reads and self.family != "linear":
            raise ValueError(f"{self.name} needs at least one of `inputs`, such as [dynamics].")
        return self

    @model_validator(mode="after")
    def _weights_are_limited(self) -> Self:
        sizes = {
            f"hidden={list(self.hidden)!s:.80}": sum(before * after for before, after in pairwise(self.hidden)),
            f"width={self.width} with depth={self.depth}": self.depth * self.width**2,
        }
        for cause, weights in sizes.items():
            if weights > MAX_WEIGHTS:
                raise ValueError(
                    f"{cause} makes {weights:,} weights; the limit is {MAX_WEIGHTS:,}. Use fewer or narrower layers."
                )
        return self
