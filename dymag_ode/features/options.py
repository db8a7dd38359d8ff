"""The settings of the feature functions."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from dymag_ode.integrate.options import SolveOptions


def _no_switch(count: Any) -> Any:
    if isinstance(count, bool):
        raise ValueError(f"give a whole number, not {count}.")
    return count


Level = Literal["graph", "node", "edge"]  # what a row of features is
SourceKind = Literal["nodes", "edges"]  # whose rows a graph pools
Count = Annotated[int, Field(gt=0), BeforeValidator(_no_switch)]


class FeatureOptions(SolveOptions):
    """The solve, and the moments that are taken of it."""

    hops: Count = Field(default=5, le=10_000, description="K: moments are summed within 1..K hops of the source.")
    moments: Count = Field(default=4, le=1000, description="M: the powers 1..M of |u|.")
    orders: Count = Field(default=3, le=1000, description="S: the powers 1..S that pool nodes into a graph.")
    signal: Any = Field(
        default=None, description="What scales the unit placed on each node: a node attribute's name, or a tensor."
    )
    context: bool = Field(
        default=False, description="Also evolve the whole signal; its signed powers are one more entry along K."
    )

    @property
    def num_hops(self) -> int:
        """The length of the K axis."""
        return self.hops + self.context
