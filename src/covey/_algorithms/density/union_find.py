"""A lock-free disjoint-set forest, stored as an array of parents that threads may share."""

from covey._backend.atomics import compare_and_swap
from covey._backend.jit import inline_kernel
from covey._utils.arrays import IntArray


@inline_kernel
def find_root(parent: IntArray, i: int) -> int:
    """Return the root of i, with path splitting."""
    ancestor = parent[i]
    while parent[ancestor] != ancestor:
        parent[i] = parent[ancestor]
        i = ancestor
        ancestor = parent[ancestor]
    return ancestor


@inline_kernel
def merge_sets(parent: IntArray, i: int, j: int) -> int:
    """Merge the sets of i and j, and return the new root: the lower one, whatever the order of threads."""
    while True:
        i = find_root(parent, i)
        j = find_root(parent, j)
        low, high = (i, j) if i < j else (j, i)
        if low == high or compare_and_swap(parent, high, high, low):
            return low
