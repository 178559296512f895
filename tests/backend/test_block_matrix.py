import operator

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from covey._backend.block_matrix import ArrayMatrix, to_c_order
from tests.remote_matrix import RemoteMatrix


def collect_blocks(matrix):
    return matrix.reduce(lambda block: [block.X], combine=operator.iadd)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("shape", [(8192, 8), (8, 8193), (3001, 29), (70_000, 7), (7, 10_000), (50, 50)])
def test_to_c_order_preserves_values(shape, dtype):
    X = np.asfortranarray(np.random.default_rng(0).random((shape[0] + 3, shape[1] * 2), dtype))
    for view in (X[3:, : shape[1]], X[:-3, ::2], X[1:-2, ::-2], X[::-1]):
        assert np.array_equal(to_c_order(view), view)


def test_blocks_are_readonly_and_contiguous(layout):
    X = np.random.default_rng(0).integers(100, size=(30_000, 20)).astype(float)
    blocks = collect_blocks(ArrayMatrix(layout(X)))
    assert len(blocks) > 1
    assert all(block.flags.c_contiguous and not block.flags.writeable for block in blocks)
    assert np.array_equal(np.concatenate(blocks), X)


def test_stored_layout_does_not_copy_large_input():
    X = np.zeros((30_000, 20), np.int16, order="F")
    matrix = ArrayMatrix(X)
    assert matrix.is_column_major
    assert np.shares_memory(matrix.read(columns=slice(2, 4)), X)
    assert all(np.shares_memory(block, X) for block in collect_blocks(matrix.with_stored_layout()))


def test_sample_rows_excludes_zero_weights():
    X = np.arange(12.0)[:, None]
    matrix = ArrayMatrix(X, weight=np.arange(12.0) % 2)
    assert_array_equal(np.sort(matrix.sample_rows(6, np.random.RandomState(0)), axis=0), X[1::2])


def test_weighted_sample_without_random_access():
    X = np.arange(300.0)[:, None]
    weight = np.zeros(300)
    weight[[5, 150, 299]] = 1, 3, 1e-320
    matrix = RemoteMatrix(X, weight=weight)
    random_state = np.random.RandomState(0)
    assert sorted(matrix.sample_rows(3, random_state).ravel()) == [5, 150, 299]
    draws = [matrix.sample_rows(1, random_state).item() for _ in range(400)]
    assert draws.count(150) / 400 == pytest.approx(0.75, abs=0.06)
    with pytest.raises(ValueError, match="only 3 have a sample_weight above 0"):
        matrix.sample_rows(4, random_state)
