"""A config's `model` section: the settings that every model has, and groups that several kinds share."""

from itertools import pairwise
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from dymag_ode.features.options import Count
from dymag_ode.settings import Settings

Input = Literal["dynamics", "attributes", "degree", "random_walk", "laplacian", "density"]

MAX_HIDDEN, MAX_WIDTH, MAX_LAYERS, MAX_TREES, MAX_WEIGHTS = 65_536, 8192, 1000, 50_000, 250_000_000
HiddenWidths = Annotated[tuple[Annotated[Count, Field(le=MAX_HIDDEN)], ...], Field(max_length=MAX_LAYERS)]


def distinct(names: Any) -> Any:
    """One name, or a list of them, as a tuple without repeats."""
    return (names,) if isinstance(names, str) else tuple(dict.fromkeys(names)) if isinstance(names, list) else names


def limit_weights(count: int, cause: str) -> None:
    if count > MAX_WEIGHTS:
        raise ValueError(
            f"{cause} makes {count:,} weights; the limit is {MAX_WEIGHTS:,}. Use fewer or narrower layers."
        )


class ModelSettings(Settings):
    """A model's keys in a config. Subclass it as the `Settings` of an `Estimator`, and add typed fields with defaults.

    Attributes:
        name: The model's name in the registry.
        inputs: What it reads of each node. A config that leaves it out gets the model's `default_inputs`.

    Raises:
        SettingError: A key is unknown, or its value is not allowed.

    Examples:
        >>> class Settings(dm.ModelSettings):
        ...     neighbours: int = 5
        >>> Settings(neighbours=3).neighbours
        3
    """

    name: str = Field(default="mlp", description="The kind of model.")
    inputs: Annotated[tuple[Input, ...], BeforeValidator(distinct)] = Field(
        default=(), description="What it reads of each node."
    )


class MlpSettings(ModelSettings):
    """Of an MLP, which is also the head of message passing."""

    hidden: HiddenWidths = Field(default=(64, 48, 32), description="The MLP's hidden widths; [] is linear.")
    dropout: float = Field(default=0.1, ge=0, lt=1, description="The share of hidden units dropped in training.")

    @model_validator(mode="after")
    def _head_is_limited(self) -> Self:
        limit_weights(
            sum(before * after for before, after in pairwise(self.hidden)), f"hidden={list(self.hidden)!s:.80}"
        )
        return self


class MessagePassingSettings(MlpSettings):
    """Of layers that pass messages between nodes."""

    width: Count = Field(default=32, le=MAX_WIDTH, description="Channels of a node's state.")
    depth: Count = Field(default=3, le=MAX_LAYERS, description="Rounds of message passing; for GRAND, the time.")
    pooling: Literal["sum", "mean", "max"] = Field(
        default="sum", description="How nodes become a graph, and a Graph Net's messages a node."
    )

    @model_validator(mode="after")
    def _layers_are_limited(self) -> Self:
        limit_weights(self.depth * self.width**2, f"width={self.width} with depth={self.depth}")
        return self


class TreeSettings(ModelSettings):
    """Of an ensemble of trees."""

    trees: Count = Field(default=300, le=MAX_TREES, description="Trees in the ensemble.")
    leaf: Count = Field(default=1, le=10**9, description="The fewest training rows in a leaf.")
    columns: float | None = Field(
        default=None, gt=0, le=1, description="The share of columns that a split looks at; None is their square root."
    )
