"""The kernel that finds the nodes at each number of hops from a source, which are its shells."""

import numpy as np

from dymag_ode.kernels.jit import kernel


@kernel
def find_shells(
    indptr: np.ndarray,
    src: np.ndarray,
    source_nodes: np.ndarray,
    hops: int,
    seen: np.ndarray,
    found: np.ndarray,
    bounds: np.ndarray,
) -> None:
    """A breadth-first search from each source. Its shell k is `found[bounds[i]:bounds[i + 1]]`, i = source·K + k."""
    count = 0
    for source in range(len(source_nodes)):
        done = count
        for node in source_nodes[source]:
            seen[node], found[count] = source + 1, node
            count += 1
        for hop in range(hops):
            frontier, done = range(done, count), count
            for place in frontier:
                for arc in range(indptr[found[place]], indptr[found[place] + 1]):
                    if seen[src[arc]] != source + 1:
                        seen[src[arc]], found[count] = source + 1, src[arc]
                        count += 1
            bounds[source * hops + hop + 1] = count
