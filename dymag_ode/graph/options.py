"""The settings that say how an input is read as a graph."""

from typing import Literal

from pydantic import Field

from dymag_ode.settings import Settings

Laplacian = Literal["sym", "combinatorial", "rw"]
Symmetrize = Literal["sum", "mean", "max"]
# The keywords that decide which arcs and weights there are.
READING = ("weight", "directed", "symmetrize", "self_loops")


class GraphOptions(Settings):
    """The keywords that turn a user's graph into an operator."""

    laplacian: Laplacian = Field(default="sym", description="I − D^-½ A D^-½, D − A, or I − D⁻¹A.")
    weight: str | None = Field(default="auto", description="The edge attribute that holds weights; None ignores them.")
    directed: bool | None = Field(
        default=None,
        description="True keeps arcs as given and False mirrors them. None mirrors too, except that a solve follows "
        "a direction that the graph declares.",
    )
    symmetrize: Symmetrize | None = Field(
        default=None, description="How to combine an edge that is given in both directions."
    )
    self_loops: bool = Field(default=True, description="False drops every arc from a node to itself.")
