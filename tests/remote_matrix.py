"""A block matrix with the restrictions of one on a cluster, for tests without Dask."""

import pickle

import numpy as np

from covey._backend.block_matrix import ArrayMatrix, BlockMatrix

MAX_TAKE_ROWS = 100


class RemoteMatrix(BlockMatrix):
    """Has no random access, ignores the requested block size, pickles its arguments, and limits `take`."""

    def __init__(self, X, block_rows=97, weight=None):
        self._matrix = ArrayMatrix(X, weight)
        self.is_weighted = weight is not None
        self._block_rows = block_rows
        self.shape = self._matrix.shape
        self.dtype = self._matrix.dtype

    def fold(self, step, params, combine, states, block_rows=None):
        step, params = pickle.loads(pickle.dumps((step, params)))
        return self._matrix.fold(step, params, combine, states, self._block_rows)

    def map(self, fill, *args, width, dtype=None, block_rows=None):
        fill, args = pickle.loads(pickle.dumps((fill, args)))
        return self._matrix.map(fill, *args, width=width, dtype=dtype, block_rows=self._block_rows)

    def take(self, indices):
        assert np.size(indices) <= MAX_TAKE_ROWS
        return self._matrix.take(indices)
