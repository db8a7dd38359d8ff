"""What the models in which the attributes flow have in common."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, Self

import numpy as np
from pydantic import Field, model_validator

from dymag_ode.estimators.core.settings import ModelSettings
from dymag_ode.graph.graph import Graph


class WaveformSettings(ModelSettings):
    """Of every model that reads waveforms."""

    flow: bool = Field(default=True, description="Whether the attributes flow; false leaves only t = 0.")
    time_scale: float = Field(default=1.0, ge=0.01, le=100, description="Multiplies the time of every snapshot.")

    @model_validator(mode="after")
    def _inputs_can_flow(self) -> Self:
        if set(self.inputs) - {"attributes"} != {"degree"}:
            raise ValueError(f"{self.name} reads [attributes, degree] or [degree], and not {list(self.inputs)}.")
        return self


def flow_graph(graph: Graph, are_atoms: bool) -> Graph:
    """Atoms flow on D − A, which conserves each attribute, and other nodes on the normalised Laplacian.

    A negative weight counts by its size, since it would make a wave grow without end.
    """
    if graph.negative and graph.weights is not None:
        graph = replace(graph, weights=graph.weights.abs(), negative="")
    return graph.with_laplacian("combinatorial" if are_atoms and not graph.directed else "sym")


def layer_work(graph: Graph) -> np.ndarray:
    """What each graph costs a layer of the network, in nodes. Twenty arcs cost about as much as one node."""
    return np.diff(graph.ptr) + np.diff(graph.pattern.indptr[graph.ptr]) / 20


@contextmanager
def muted_at(part: Any, time: float) -> Iterator[None]:
    """During the block, `part.muted` is this time."""
    part.muted = time
    try:
        yield
    finally:
        part.muted = None
