"""Apply the graph rules of `docs/graphs.md`: merge, drop and mirror the given arcs, and validate their weights."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from dymag_ode.errors import InputError
from dymag_ode.graph.derivatives import as_array, is_differentiated
from dymag_ode.graph.options import GraphOptions, Symmetrize
from dymag_ode.graph.pattern import Index, Pattern

MAX_NODES = 2**31 - 1
ASYMMETRY = 1e-5

Describe = Callable[[int, int], str]  # names the edge between two nodes, for a message


class CleanArcs(NamedTuple):
    pattern: Pattern
    weights: Tensor | None  # [arcs], float64 on the host; None is all ones
    cleaning: dict[str, int]  # what the rules dropped, merged or added
    has_loops: bool
    negative: str  # names the first negative weight between two nodes; empty if there is none


def _keys(src: Index, dst: Index) -> Index:
    """One integer for each arc, which sorts by `dst` and then by `src`."""
    return dst << 32 | src


def _reversed(keys: Index) -> Index:
    return _keys(keys >> 32, keys & MAX_NODES)


def _pattern(keys: Index, num_nodes: int) -> Pattern:
    return Pattern.from_sorted(keys >> 32, keys & MAX_NODES, num_nodes)


def _distinct(keys: Index) -> Index:
    keys = np.sort(keys)  # several times faster than np.unique, which hashes
    repeats = keys[1:] == keys[:-1]
    return keys[np.append(True, ~repeats)] if np.count_nonzero(repeats) else keys


def _find(keys: Index, wanted: Index) -> tuple[Index, np.ndarray]:
    """Where each wanted key is in the sorted `keys`, and whether it is there."""
    order = np.argsort(wanted)  # in order, the searches stay in the cache and are ten times as fast
    place, found, wanted = np.empty_like(order), np.empty(len(order), bool), wanted[order]
    place[order] = nearest = np.searchsorted(keys, wanted).clip(max=len(keys) - 1)
    found[order] = keys[nearest] == wanted
    return place, found


def _kept(is_loop: np.ndarray, weight: Tensor | None, self_loops: bool) -> np.ndarray | slice:
    """The given arcs that stay: all but zero weights and, if they are not wanted, self-loops."""
    if weight is None or is_differentiated(weight):
        return slice(None) if self_loops else ~is_loop
    return (as_array(weight) != 0) & (self_loops | ~is_loop)


def clean_arcs(
    num_nodes: int,
    index: Index,
    weight: Tensor | None,
    weighted: np.ndarray | None,
    one_way: np.ndarray | None,
    options: GraphOptions,
    describe: Describe,
) -> CleanArcs:
    """Apply the graph conventions to `index` `[2, arcs]`, whose entries are in range.

    `weighted` marks the arcs whose graph has weights, where only some graphs do. `one_way` marks the nodes of directed
    graphs, if there are any.
    """
    is_loop, negative = index[0] == index[1], ""
    if weight is not None:
        values = as_array(weight)

        def first(arcs: np.ndarray) -> str:
            return f"The weight of {describe(*index[:, arcs.argmax()])} is {values[arcs.argmax()]}."

        if (bad := ~np.isfinite(values)).any():
            raise InputError(f"{first(bad)} Weights must be finite; weight=None ignores weights.")
        negative = first(bad) if (bad := (values < 0) & ~is_loop).any() else ""
    kept, loops = _kept(is_loop, weight, options.self_loops), int(np.count_nonzero(is_loop))
    given = _keys(index[0], index[1])[kept]
    keys, dropped = _distinct(given), 0 if options.self_loops else loops
    zeros = len(is_loop) - len(given) - dropped
    cleaning = {"self_loops": dropped, "zero_weights": zeros, "repeats": len(given) - len(keys)}
    if weight is not None and len(keys):
        slot = _find(keys, given)[0]
        weight = weight.new_zeros(len(keys)).index_add(0, torch.from_numpy(slot), weight[kept])
        if weighted is not None:
            weight = weight.index_fill(0, torch.from_numpy(slot[~weighted[kept]]), 1.0)
    else:
        weight = weight[:0] if weight is not None else None
    arcs, weight = _mirrored(keys, weight, one_way, options.symmetrize, describe)
    cleaning["mirrored"] = len(arcs) - len(keys)
    return CleanArcs(_pattern(arcs, num_nodes), weight, cleaning, loops > dropped, negative)


def undirected(
    pattern: Pattern, weights: Tensor | None, symmetrize: Symmetrize | None
) -> tuple[Pattern, Tensor | None]:
    """A directed graph, mirrored. A one-way arc keeps its weight, and two directions take their mean by default."""
    combine = symmetrize or (None if weights is None else "mean")
    arcs, weights = _mirrored(_keys(pattern.src, pattern.dst), weights, None, combine, "{} → {}".format)
    return _pattern(arcs, pattern.num_rows), weights


def _mirrored(
    keys: Index, weight: Tensor | None, one_way: np.ndarray | None, symmetrize: Symmetrize | None, describe: Describe
) -> tuple[Index, Tensor | None]:
    """The arcs and their weights, once every arc outside the directed graphs has a reverse of the same weight."""
    two_way = keys if one_way is None else keys[~one_way[keys >> 32]]
    if not len(two_way):
        return keys, weight
    arcs, backward = keys, _reversed(two_way)
    if np.count_nonzero(np.sort(backward) != two_way):
        arcs = _distinct(np.concatenate([keys, backward]))
    if weight is None and symmetrize != "sum":
        return arcs, None
    weight = torch.ones(len(keys), dtype=torch.float64) if weight is None else weight
    (own, has_own), (other, has_other) = _find(keys, arcs), _find(keys, reverse := _reversed(arcs))
    has_other &= (arcs != reverse) & (True if one_way is None else ~one_way[arcs >> 32])
    values = as_array(weight)
    # A zero that is kept for its gradient gives way to a reverse arc, just as a dropped zero does.
    is_live, other_is_live = has_own & (values[own] != 0), has_other & (values[other] != 0)
    has_own, has_other = has_own & (is_live | ~other_is_live), has_other & (other_is_live | ~is_live)
    own, other = np.where(has_own, own, other), np.where(has_other, other, own)
    forth, back = weight[torch.from_numpy(own)], weight[torch.from_numpy(other)]
    if symmetrize == "sum":
        return arcs, forth + back * torch.from_numpy(has_own & has_other)
    if symmetrize == "max":
        return arcs, torch.maximum(forth, back)
    differs = np.abs(values[own] - values[other]) > ASYMMETRY * np.maximum(abs(values[own]), abs(values[other]))
    if symmetrize is None and differs.any():
        arc = int(differs.argmax())
        raise InputError(
            f"The weight of {describe(arcs[arc] >> 32, arcs[arc] & MAX_NODES)} is {values[other[arc]]:.7g} one way and "
            f"{values[own[arc]]:.7g} the other. Pass symmetrize='sum', 'mean' or 'max', or directed=True."
        )
    return arcs, forth / 2 + back / 2


def given_ranks(pattern: Pattern, index: Index, weight: Tensor | None, self_loops: bool) -> Index:
    """For each arc of the pattern, the first given arc that it came from; plus their count, if it was mirrored."""
    kept = np.arange(index.shape[1])[_kept(index[0] == index[1], weight, self_loops)]
    keys, first = np.unique(_keys(index[0], index[1])[kept], return_index=True)
    arcs = _keys(pattern.src, pattern.dst)
    if len(keys) == len(arcs):
        return kept[first]
    own, has_own = _find(keys, arcs)
    return kept[first[np.where(has_own, own, _find(keys, _reversed(arcs))[0])]] + index.shape[1] * ~has_own
