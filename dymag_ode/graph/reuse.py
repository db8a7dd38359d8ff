"""Keep the last few converted graphs, so that a training loop converts its graph once.

A graph is recognised by the contents of its arcs and weights, so one that was changed in place is converted again.
"""

import threading
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from dymag_ode.graph.derivatives import is_differentiated, is_transformed
from dymag_ode.graph.graph import Graph
from dymag_ode.graph.inputs import Arcs
from dymag_ode.graph.options import GraphOptions

# What is kept takes a few hundred bytes for each arc or node. The latest graph is kept whatever its size.
_MOST_GRAPHS, _MOST_ARCS = 16, 2**20


@dataclass(eq=False)
class _Converted:
    settings: object
    arrays: list[np.ndarray]  # copies of the arcs and weights as they were given
    graph: Graph


_kept: list[_Converted] = []
_lock = threading.Lock()


def reused(parts: list[Arcs], options: GraphOptions, convert: Callable[[], Graph]) -> Graph:
    """What `convert` gave for equal arcs and options before, or else gives now. Its attributes may be out of date."""
    weights = [part.weight for part in parts if part.weight is not None]
    if is_transformed() or any(map(is_differentiated, weights)):
        return convert()
    settings = (
        (options.laplacian, options.directed, options.symmetrize, options.self_loops),
        [(part.sizes, part.declared_directions(), part.device, part.weight is None) for part in parts],
    )
    arrays = [part.edge_index for part in parts] + [weight.double().numpy(force=True) for weight in weights]
    with _lock:
        for each in reversed(_kept):
            if each.settings == settings and all(map(np.array_equal, each.arrays, arrays, strict=True)):
                _kept.remove(each)
                _kept.append(each)
                return each.graph
    graph = convert()
    with _lock:
        _kept.append(_Converted(settings, [array.copy() for array in arrays], graph))
        while len(_kept) > _MOST_GRAPHS or sum(_size(each.graph) for each in _kept[:-1]) > _MOST_ARCS:
            del _kept[0]
    return graph


def _size(graph: Graph) -> int:
    return graph.num_arcs + graph.num_nodes
