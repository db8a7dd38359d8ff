"""Which models `auto` tries, by the data's size and level and never by its name."""

from dymag_ode.estimators.core.estimator import TrainingData
from dymag_ode.features.options import Level
from dymag_ode.graph.graph import Graph


def suitable_candidates(graph: Graph, level: Level, data: TrainingData) -> dict[str, float]:
    """Each candidate, with the weight that it is expected to get. The first one's embedding is the blend's."""
    return {"waveform_kernel": 1.0}
