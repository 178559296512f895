"""The adjusted Rand index (ARI) between all pairs of partitions."""

import numpy as np

from covey._backend.jit import kernel
from covey._utils.arrays import FloatArray, IntArray


def compute_pairwise_ari(partitions: IntArray) -> FloatArray:
    """Return the ARI matrix, clipped at 0, of nonnegative labels of shape (n_partitions, n_samples)."""
    partitions = np.ascontiguousarray(partitions, np.intp)
    n_partitions, n_samples = partitions.shape
    n_labels = partitions.max() + 1
    common = np.empty((n_partitions, n_partitions))
    _count_common_pairs(partitions, np.zeros((n_labels, n_labels), np.intp), common)
    n_pairs = common.diagonal()
    expected = np.outer(n_pairs, n_pairs) / max(n_samples * (n_samples - 1) / 2, 1)
    max_excess = (n_pairs[:, None] + n_pairs) / 2 - expected
    return np.maximum((common - expected) / np.where(max_excess > 0, max_excess, 1), 0)


@kernel(_nrt=False)
def _count_common_pairs(partitions: IntArray, table: IntArray, out: FloatArray) -> None:
    """Count the pairs of samples that share a label in both partitions. `table` is a zeroed buffer."""
    for a in range(len(partitions)):
        for b in range(a + 1):
            n_pairs = 0
            for i in range(partitions.shape[1]):
                n_pairs += table[partitions[a, i], partitions[b, i]]
                table[partitions[a, i], partitions[b, i]] += 1
            for i in range(partitions.shape[1]):
                table[partitions[a, i], partitions[b, i]] = 0
            out[a, b] = n_pairs
            out[b, a] = n_pairs
