"""The per-column affine map of the linear scalers."""

import numpy as np

from covey._algorithms.scaling import kernels
from covey._algorithms.scaling.tiles import allocate_scratch, raise_if_infinite
from covey._backend.block_matrix import BlockMatrix
from covey._utils.arrays import FloatArray, as_readonly_contiguous


class AffineMap:
    """The map (x - offset) / scale if `divide`, else x · scale + offset, optionally clipped to `clip`.

    It is computed in the widest dtype among `rows`, `offset` and `scale`. None omits a term.
    """

    def __init__(
        self,
        rows: BlockMatrix,
        offset: FloatArray | None,
        scale: FloatArray | None,
        *,
        divide: bool,
        clip: tuple[float, float] | None = None,
    ) -> None:
        terms = [np.asarray(term) for term in (offset, scale) if term is not None]
        dtype = np.result_type(rows.dtype, *terms)
        self.coefficients = np.empty((rows.shape[1], 2), dtype)
        self.coefficients[:, 0] = 0 if offset is None else offset
        self.coefficients[:, 1] = 1 if scale is None else scale
        self.limits = np.array(clip or (-np.inf, np.inf), dtype)
        self.divide = divide

    def transform_tile(self, tile: FloatArray, columns: slice, out: FloatArray) -> None:
        coefficients = as_readonly_contiguous(self.coefficients[columns])
        limits = as_readonly_contiguous(self.limits)
        scratch = allocate_scratch(tile, 2, coefficients.dtype)
        shape = (len(tile), -1)
        has_infinity = kernels.apply_affine(
            tile.reshape(shape), coefficients, limits, self.divide, scratch, out.reshape(shape)
        )
        raise_if_infinite(has_infinity)
