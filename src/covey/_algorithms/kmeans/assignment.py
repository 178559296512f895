"""The assignment step of k-means: selects Hamerly's or the Yinyang kernel by shape, and holds its state."""

import math
from typing import NamedTuple, Self, cast

import numpy as np

from covey._algorithms.distances import (
    EUCLIDEAN,
    SQEUCLIDEAN,
    compute_pairwise_distances,
    compute_sq_distance,
    normalize_rows,
)
from covey._algorithms.kmeans import hamerly, yinyang
from covey._algorithms.kmeans.centers import N_EXTRA_COLUMNS, LloydOptions
from covey._backend.block_matrix import ArrayMatrix, Block, BlockMatrix, to_c_order
from covey._backend.jit import kernel
from covey._utils.arrays import UNIT_WEIGHTS, FloatArray, IntArray, as_readonly_contiguous
from covey._utils.finite import raise_non_finite

# Passed to a kernel as `totals` when only the labels are needed.
_NO_TOTALS = np.empty((0, 0))

# Within any one of these limits, vectorizing over rows (Hamerly) is faster than over centers (Yinyang).
_HAMERLY_MAX_FEATURES = 8
_HAMERLY_MAX_CLUSTERS = 16
_HAMERLY_MAX_CENTER_VALUES = 4096

# Block sizes trade the overhead of a task, when the bounds skip most of its rows, against load balance.
# Work is in multiply-adds.
_HAMERLY_BLOCK_WORK = 2**25
_HAMERLY_MIN_BLOCK_ROWS = 1024
_YINYANG_BLOCK_WORK = 2**27
_YINYANG_MIN_BLOCK_ROWS = 2048
# A small input to the Yinyang kernel is split into this many blocks, unless they would have too little work.
_SMALL_INPUT_BLOCKS = 16
_SMALL_INPUT_BLOCK_WORK = 2**24
_MIN_BLOCK_ROWS = 256
# These limit the memory of a block that has to be converted or normalized.
_MAX_BLOCK_ROWS = 2**16
_MAX_BLOCK_VALUES = 2**21
_MAX_PREDICT_BLOCK_ROWS = 2**15
# A block of distances to the centers stays in cache, unless it would have too few rows for a matrix product.
_DISTANCE_BLOCK_VALUES = 2**17
_MIN_DISTANCE_BLOCK_WIDTH = 32
_MIN_DISTANCE_BLOCK_ROWS = 512

# Gathering more than this fraction of the rows of a column-major block is slower than transposing it.
_MAX_GATHER_FRACTION = 0.15
# The origin only has to be near the data, so a few rows determine it.
_ORIGIN_SAMPLE_ROWS = 16


def _should_use_hamerly(n_clusters: int, n_features: int) -> bool:
    return (
        n_features <= _HAMERLY_MAX_FEATURES
        or n_clusters <= _HAMERLY_MAX_CLUSTERS
        or n_clusters * n_features <= _HAMERLY_MAX_CENTER_VALUES
    )


def choose_block_rows(n_rows: int, n_clusters: int, n_features: int) -> int:
    """Return the number of rows per block for the assignment step. The blocks are of nearly equal size."""
    if _should_use_hamerly(n_clusters, n_features):
        # Tracking the two nearest centers counts as two more features.
        max_rows = max(_HAMERLY_BLOCK_WORK // (n_clusters * (n_features + 2)), _HAMERLY_MIN_BLOCK_ROWS)
    else:
        row_work = n_clusters * n_features
        max_rows = min(
            max(_YINYANG_BLOCK_WORK // row_work, _YINYANG_MIN_BLOCK_ROWS),
            max(n_rows // _SMALL_INPUT_BLOCKS, _SMALL_INPUT_BLOCK_WORK // row_work, _MIN_BLOCK_ROWS),
        )
    max_rows = min(max_rows, _MAX_BLOCK_ROWS, max(_MAX_BLOCK_VALUES // n_features, _MIN_BLOCK_ROWS))
    n_blocks = math.ceil(n_rows / max_rows)
    return math.ceil(n_rows / n_blocks)


def compute_origin(matrix: BlockMatrix) -> FloatArray:
    """Return a float64 point near the rows that is robust to outliers: the median of a few of them."""
    n_rows = matrix.shape[0]
    sample = matrix.take(np.arange(0, n_rows, n_rows // _ORIGIN_SAMPLE_ROWS + 1)).X
    return np.sort(sample, axis=0)[len(sample) // 2].astype(np.float64)


class HamerlyState(NamedTuple):
    """The labels of a block, and the bounds of Hamerly's kernel."""

    labels: IntArray
    margins: FloatArray

    def compute_margins(self) -> FloatArray:
        """Return each row's distance to its second-nearest center minus that to its nearest.

        This is a lower bound, which is tight directly after `Assigner.assign_rows`.
        """
        return np.fmax(self.margins, 0)


class YinyangState(NamedTuple):
    """The labels of a block, and the bounds of the Yinyang kernel."""

    labels: IntArray
    upper_bounds: FloatArray
    lower_bounds: FloatArray

    def compute_margins(self) -> FloatArray:
        """See `HamerlyState.compute_margins`."""
        return np.fmax(self.lower_bounds.min(axis=1) - self.upper_bounds, 0)


AssignmentState = HamerlyState | YinyangState


class Assigner(NamedTuple):
    """Assigns blocks of rows to the centers of one iteration."""

    centers: FloatArray  # float64
    shifts: FloatArray  # The distance that each center has moved since the previous iteration.
    origin: FloatArray  # Subtracted from rows and centers before they are converted to float32.
    options: LloydOptions
    groups: yinyang.CenterGroups | None  # None selects Hamerly's kernel.

    @classmethod
    def from_centers(
        cls, centers: FloatArray, options: LloydOptions, origin: FloatArray | None = None, max_groups: int = 1
    ) -> Self:
        """Create the assigner of the first iteration, with a copy of `centers`."""
        centers = np.array(centers, np.float64, order="C")
        shifts = np.zeros(len(centers))
        if origin is None:
            origin = compute_origin(ArrayMatrix(centers))
        if _should_use_hamerly(*centers.shape):
            return cls(centers, shifts, origin, options, None)
        center_indices = yinyang.group_centers(centers, max_groups)
        groups = yinyang.CenterGroups.from_centers(centers, shifts, origin, center_indices)
        return cls(centers, shifts, origin, options, groups)

    def with_centers(self, centers: FloatArray, shifts: FloatArray) -> "Assigner":
        """Return the assigner for updated centers, with the same origin and grouping."""
        groups = None
        if self.groups is not None:
            center_indices = self.groups.panels.center_indices
            groups = yinyang.CenterGroups.from_centers(centers, shifts, self.origin, center_indices)
        return Assigner(centers, shifts, self.origin, self.options, groups)

    def prepare_block(self, block: Block) -> tuple[FloatArray, FloatArray]:
        """Return the rows and weights of a block in the form that the other methods take."""
        X = normalize_rows(block.X) if self.options.cosine else block.X
        return X, UNIT_WEIGHTS if block.weight is None else block.weight

    def create_state(self, n_rows: int) -> AssignmentState:
        """Return the state of `n_rows` unassigned rows."""
        labels = np.full(n_rows, len(self.centers), np.int32)
        if self.groups is None:
            return HamerlyState(labels, np.zeros(n_rows, np.float32))
        n_groups = len(self.groups.panels.center_indices)
        upper_bounds = np.full(n_rows, np.inf, np.float32)
        return YinyangState(labels, upper_bounds, np.zeros((n_rows, n_groups), np.float32))

    def create_totals(self) -> FloatArray:
        """Return the totals of empty clusters, in the layout that `kmeans.centers` describes."""
        n_clusters, n_features = self.centers.shape
        return np.zeros((n_clusters, n_features + N_EXTRA_COLUMNS))

    def update_state(
        self, X: FloatArray, weight: FloatArray, state: AssignmentState, totals: FloatArray
    ) -> None:
        """Update the previous iteration's `state` in place, and add the changes to `totals` unless empty."""
        centers, shifts, origin, options, groups = self
        if groups is None:
            labels, margins = cast(HamerlyState, state)
            hamerly.update_assignment(X, weight, labels, margins, centers, shifts, origin, totals, options, 0)
            return
        labels, upper_bounds, lower_bounds = cast(YinyangState, state)
        panels, group_indices, active_panels, decays = groups
        n_panels, read_fraction = yinyang.choose_active_panel_count(
            upper_bounds, lower_bounds, decays, panels.center_indices.shape[1], X.shape[1]
        )
        if read_fraction > _MAX_GATHER_FRACTION:
            X = to_c_order(X)
        if n_panels:
            yinyang.bound_active_centers(
                X, labels, lower_bounds, origin, active_panels, n_panels, group_indices
            )
        yinyang.update_assignment(
            X,
            weight,
            labels,
            upper_bounds,
            lower_bounds,
            centers,
            shifts,
            origin,
            totals,
            panels,
            group_indices,
            decays[n_panels],
        )

    def assign_rows(self, X: FloatArray) -> AssignmentState:
        """Assign rows that have no previous state. Raises InputError if a row is not finite."""
        state = self.create_state(len(X))
        self.update_state(X, UNIT_WEIGHTS, state, _NO_TOTALS)
        if len(X) and state.labels.max() == len(self.centers):
            raise_non_finite(X)
        return state

    def compute_sq_distances(self, X: FloatArray, labels: IntArray) -> FloatArray:
        """Return the squared distance from each row to its center."""
        out = np.empty(len(X))
        _fill_sq_distances(X, labels, self.centers, out)
        return out


@kernel
def _fill_sq_distances(X: FloatArray, labels: IntArray, centers: FloatArray, out: FloatArray) -> None:
    for i in range(len(X)):
        out[i] = compute_sq_distance(X, i, centers, labels[i])


def assign_labels(matrix: BlockMatrix, centers: FloatArray, cosine: bool = False) -> IntArray:
    """Return the index of each row's nearest center. Ties go to the lowest index."""
    assigner = Assigner.from_centers(centers, LloydOptions(cosine=cosine))
    block_rows = min(choose_block_rows(max(matrix.shape[0], 1), *centers.shape), _MAX_PREDICT_BLOCK_ROWS)
    return matrix.map(_fill_labels, assigner, width=None, dtype=np.int32, block_rows=block_rows)


def _fill_labels(X: FloatArray, assigner: Assigner, out: IntArray) -> None:
    X, _ = assigner.prepare_block(Block(X, None, 0))
    out[:] = assigner.assign_rows(X).labels


def compute_center_distances(matrix: BlockMatrix, centers: FloatArray, cosine: bool = False) -> FloatArray:
    """Return the Euclidean or cosine distance from each row to each center."""
    block_width = max(*centers.shape, _MIN_DISTANCE_BLOCK_WIDTH)
    block_rows = max(_DISTANCE_BLOCK_VALUES // block_width, _MIN_DISTANCE_BLOCK_ROWS)
    centers = as_readonly_contiguous(centers, matrix.dtype)
    return matrix.map(_fill_center_distances, centers, cosine, width=len(centers), block_rows=block_rows)


def _fill_center_distances(X: FloatArray, centers: FloatArray, cosine: bool, out: FloatArray) -> None:
    with np.errstate(all="ignore"):
        if cosine:
            out[:] = compute_pairwise_distances(normalize_rows(X), centers, SQEUCLIDEAN) / 2
        else:
            out[:] = compute_pairwise_distances(X, centers, EUCLIDEAN)
            _recompute_extreme_distances(X, centers, out)
    if not np.isfinite(out[:, 0]).all():
        raise_non_finite(X)


def _recompute_extreme_distances(X: FloatArray, centers: FloatArray, distances: FloatArray) -> None:
    """Recompute the Euclidean distances whose squares underflowed or overflowed, in place."""
    info = np.finfo(distances.dtype)
    min_accurate = np.sqrt(info.tiny / info.eps)
    if distances.min(initial=np.inf) >= min_accurate and distances.max(initial=0) < np.inf:
        return
    is_extreme = ~((distances >= min_accurate) & (distances < np.inf))
    for j in np.flatnonzero(is_extreme.any(axis=0)):
        rows = np.flatnonzero(is_extreme[:, j])
        differences = np.subtract(X[rows], centers[j], dtype=np.float64)
        distances[rows, j] = np.hypot.reduce(differences, axis=1)
