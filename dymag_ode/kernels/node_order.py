"""The kernel that orders nodes so that neighbours in the graph lie close together."""

import numpy as np

from dymag_ode.kernels.jit import kernel
from dymag_ode.kernels.simd import BLOCK


@kernel
def rank_by_locality(
    indptr: np.ndarray, src: np.ndarray, rank: np.ndarray, frontier: np.ndarray, members: np.ndarray, seen: np.ndarray
) -> None:
    """Fill `rank`, which starts at −1, by growing one ball of `BLOCK` nodes after another, each beside earlier ones.

    `frontier`, `members` and `seen` are scratch arrays of one entry for each node.
    """
    taken = head = tail = 0
    for root in range(len(rank)):
        if not seen[root]:
            seen[root], frontier[tail] = True, root
            tail += 1
        while head < tail:
            seed = frontier[head]
            head += 1
            if rank[seed] >= 0:
                continue
            done, full = taken, (taken // BLOCK + 1) * BLOCK
            rank[seed], members[taken] = taken, seed
            taken += 1
            while done < taken:
                node = members[done]
                done += 1
                for other in src[indptr[node] : indptr[node + 1]]:
                    if rank[other] < 0 and taken < full:
                        rank[other], members[taken] = taken, other
                        taken += 1
                    if not seen[other]:
                        seen[other], frontier[tail] = True, other
                        tail += 1
