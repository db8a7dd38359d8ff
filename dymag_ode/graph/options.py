"""How an input is read as a graph."""

from typing import Literal

from pydantic import Field

from dymag_ode.settings import Settings

Laplacian = Literal["sym", "combinatorial", "rw"]
READING = ("weight", "directed", "symmetrize")  # the keywords that decide which arcs and weights there are


class GraphOptions(Settings):
    """The keywords that turn a user's graph into an operator."""

    laplacian: Laplacian = Field(default="sym", description="I − D^-½ A D^-½, D − A, or I − D⁻¹A.")
    weight: str | None = Field(default="auto", description="The edge attribute that holds weights; None ignores them.")
    directed: bool = Field(default=False, description="Keep arcs as given, and allow negative weights.")
    symmetrize: Literal["sum", "mean", "max"] | None = Field(
        default=None, description="How to combine an edge that is given in both directions."
    )
