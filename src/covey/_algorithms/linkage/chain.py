"""The nearest-neighbor chain (Müllner, 2011, arXiv:1109.2378).

Follow nearest neighbors from any cluster until two are each other's nearest, and merge those. Under Ward,
average and complete linkage, a merge brings no third cluster nearer, so the rest of the chain stays valid.
All n - 1 merges take fewer than 3n searches, on any input.

A kernel calls `get_tip`, searches for its nearest cluster, and passes that to `extend_chain`. If the chain
does not extend, it calls `pop_pair`, updates its own structure, and calls `record_merge`.
"""

from typing import NamedTuple

import numpy as np

from covey._backend.jit import inline_kernel
from covey._utils.arrays import BoolArray, FloatArray, IntArray

# The elements of `Chain.counters`.
N_MERGES, _LENGTH, _FIRST_ACTIVE = range(3)


class Chain(NamedTuple):
    """A chain and its merges so far. A merged cluster takes the index of one of its two parts."""

    sizes: FloatArray  # By cluster: its number of rows, or 0 once another has absorbed it.
    is_in_chain: BoolArray  # By cluster.
    stack: IntArray  # The clusters in the chain.
    link_costs: FloatArray  # By element of `stack`: the cost of merging it with the previous one.
    edges: IntArray  # By merge: the absorbed cluster and the remaining one.
    edge_sizes: FloatArray  # By merge: the sizes of those two.
    edge_costs: FloatArray  # By merge.
    counters: IntArray

    @property
    def n_merges(self) -> int:
        return int(self.counters[N_MERGES])


def start_chain(sizes: FloatArray) -> Chain:
    """Return an empty chain among clusters of the given sizes."""
    n_clusters = len(sizes)
    return Chain(
        sizes=sizes.astype(np.float64),
        is_in_chain=np.zeros(n_clusters, bool),
        stack=np.empty(n_clusters, np.intp),
        link_costs=np.empty(n_clusters),
        edges=np.empty((n_clusters - 1, 2), np.intp),
        edge_sizes=np.empty((n_clusters - 1, 2)),
        edge_costs=np.empty(n_clusters - 1),
        counters=np.zeros(3, np.intp),
    )


@inline_kernel
def get_tip(chain: Chain) -> tuple[int, float]:
    """Return the last cluster and the cost of its link. An empty chain restarts at the lowest cluster."""
    counters = chain.counters
    if counters[_LENGTH] == 0:
        while chain.sizes[counters[_FIRST_ACTIVE]] == 0:
            counters[_FIRST_ACTIVE] += 1
        _push_cluster(chain, counters[_FIRST_ACTIVE], np.inf)
    return chain.stack[counters[_LENGTH] - 1], chain.link_costs[counters[_LENGTH] - 1]


@inline_kernel
def extend_chain(chain: Chain, nearest: int, cost: float) -> bool:
    """Append `nearest`, which is -1 if no cluster costs less than the tip's link. Return whether it did."""
    # A cluster in the chain can cost less only by rounding, where cost(a, b) differs from cost(b, a).
    if nearest < 0 or chain.is_in_chain[nearest]:
        return False
    _push_cluster(chain, nearest, cost)
    return True


@inline_kernel
def pop_pair(chain: Chain) -> tuple[int, int]:
    """Remove the last two clusters from the chain, and return them, the lower index first."""
    chain.counters[_LENGTH] -= 2
    a = chain.stack[chain.counters[_LENGTH]]
    b = chain.stack[chain.counters[_LENGTH] + 1]
    chain.is_in_chain[a] = chain.is_in_chain[b] = False
    return (a, b) if a < b else (b, a)


@inline_kernel
def record_merge(chain: Chain, absorbed: int, remaining: int, cost: float) -> None:
    merge = chain.counters[N_MERGES]
    chain.edges[merge, 0] = absorbed
    chain.edges[merge, 1] = remaining
    chain.edge_sizes[merge, 0] = chain.sizes[absorbed]
    chain.edge_sizes[merge, 1] = chain.sizes[remaining]
    chain.edge_costs[merge] = cost
    chain.counters[N_MERGES] = merge + 1
    chain.sizes[remaining] += chain.sizes[absorbed]
    chain.sizes[absorbed] = 0


@inline_kernel
def _push_cluster(chain: Chain, cluster: int, cost: float) -> None:
    length = chain.counters[_LENGTH]
    chain.stack[length] = cluster
    chain.link_costs[length] = cost
    chain.is_in_chain[cluster] = True
    chain.counters[_LENGTH] = length + 1
