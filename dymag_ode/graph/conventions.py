"""From arcs as users give them to one sorted, validated pattern with its weights."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from dymag_ode.errors import InputError
from dymag_ode.graph.options import GraphOptions
from dymag_ode.graph.pattern import Index, Pattern

MAX_NODES = 2**31 - 1
ASYMMETRY = 1e-5


class Clean(NamedTuple):
    pattern: Pattern
    weights: Tensor | None  # [arcs], float64 on the host; None is all ones
    cleaning: dict[str, int]  # what the rules dropped, merged or added


def _keys(src: Index, dst: Index) -> Index:
    """One integer for each arc, which sorts by `dst` and then by `src`."""
    return dst << 32 | src


def _reversed(keys: Index) -> Index:
    return _keys(keys >> 32, keys & MAX_NODES)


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


def _kept(index: Index, weight: Tensor | None) -> np.ndarray:
    kept = index[0] != index[1]
    return kept if weight is None or weight.requires_grad else kept & (weight.numpy() != 0)


def clean_arcs(
    num_nodes: int,
    index: Index,
    weight: Tensor | None,
    weighted: np.ndarray | None,
    options: GraphOptions,
    describe: Callable[[int, int], str],
) -> Clean:
    """Apply the graph conventions to `index` `[2, arcs]`, whose entries are in range.

    `weighted` marks the arcs whose graph has weights, where only some graphs do. `describe` names an edge.
    """
    if weight is not None:
        values = weight.detach().numpy()
        bad = ~np.isfinite(values) if options.directed else ~(np.isfinite(values) & (values >= 0))
        if bad.any():
            arc = int(bad.argmax())
            remedy = "Negative weights need directed=True" if np.isfinite(values[arc]) else "Weights must be finite"
            raise InputError(
                f"The weight of {describe(*index[:, arc])} is {values[arc]}. {remedy}; weight=None ignores weights."
            )
    kept = _kept(index, weight)
    given = _keys(index[0], index[1])[kept]
    keys = _distinct(given)
    loops = len(kept) - len(given) if weight is None else int(np.count_nonzero(index[0] == index[1]))
    cleaning = {"self_loops": loops, "zero_weights": len(kept) - len(given) - loops, "repeats": len(given) - len(keys)}
    if weight is not None and len(keys):
        slot = _find(keys, given)[0]
        weight = weight.new_zeros(len(keys)).index_add(0, torch.from_numpy(slot), weight[torch.from_numpy(kept)])
        if weighted is not None:
            weight = weight.index_fill(0, torch.from_numpy(slot[~weighted[kept]]), 1.0)
    else:
        weight = weight[:0] if weight is not None else None
    arcs = keys
    if not options.directed and len(keys):
        backward = _reversed(keys)
        if np.count_nonzero(np.sort(backward) != keys):
            arcs = _distinct(np.concatenate([keys, backward]))
        if weight is not None or options.symmetrize == "sum":
            weight = torch.ones(len(keys), dtype=torch.float64) if weight is None else weight
            weight = _symmetric(keys, weight, arcs, options.symmetrize, describe)
    cleaning["mirrored"] = len(arcs) - len(keys)
    return Clean(Pattern.from_sorted(arcs >> 32, arcs & MAX_NODES, num_nodes), weight, cleaning)


def _symmetric(
    keys: Index, weight: Tensor, arcs: Index, symmetrize: str | None, describe: Callable[[int, int], str]
) -> Tensor:
    """The weight of each of `arcs`, from the weights of the `keys` that were given."""
    (own, has_own), (other, has_other) = _find(keys, arcs), _find(keys, _reversed(arcs))
    values = weight.detach().numpy()
    # A zero that is kept for its gradient gives way to a reverse arc, just as a dropped zero does.
    is_live, other_is_live = has_own & (values[own] != 0), has_other & (values[other] != 0)
    has_own, has_other = has_own & (is_live | ~other_is_live), has_other & (other_is_live | ~is_live)
    own, other = np.where(has_own, own, other), np.where(has_other, other, own)
    forth, back = weight[torch.from_numpy(own)], weight[torch.from_numpy(other)]
    if symmetrize == "sum":
        return forth + back * torch.from_numpy(has_own & has_other)
    if symmetrize == "max":
        return torch.maximum(forth, back)
    differs = np.abs(values[own] - values[other]) > ASYMMETRY * np.maximum(values[own], values[other])
    if symmetrize is None and differs.any():
        arc = int(differs.argmax())
        raise InputError(
            f"The weight of {describe(arcs[arc] >> 32, arcs[arc] & MAX_NODES)} is {values[other[arc]]:.7g} one way and "
            f"{values[own[arc]]:.7g} the other. Pass symmetrize='sum', 'mean' or 'max', or directed=True."
        )
    return forth / 2 + back / 2


def origins(pattern: Pattern, index: Index, weight: Tensor | None) -> Index:
    """For each arc of the pattern, the first given arc that it came from, or was mirrored from."""
    kept = np.flatnonzero(_kept(index, weight))
    keys, first = np.unique(_keys(index[0], index[1])[kept], return_index=True)
    arcs = _keys(pattern.src, pattern.dst)
    own, has_own = _find(keys, arcs)
    return kept[first[np.where(has_own, own, _find(keys, _reversed(arcs))[0])]]
