"""Log densities and moments from each sample's difference to each mean, accurate at any offset."""

import numpy as np

from covey._algorithms.distances import SQEUCLIDEAN, compute_pairwise_distances
from covey._algorithms.mixture.gaussians import Gaussians, Moments
from covey._utils.arrays import FloatArray, as_readonly_contiguous

# Columns of a precision factor per matrix product. Fewer skip more of its zeros, in less efficient products.
_PANEL_COLUMNS = 32
# A component skips samples below this fraction of its largest responsibility: most, in many dimensions.
_NEGLIGIBLE_FRACTION = 1e-24


def compute_log_densities(columns: FloatArray, gaussians: Gaussians) -> FloatArray:
    """Return the table of log(weight × density). `columns` is the float64 transpose of the samples."""
    _, means, factors = gaussians
    if gaussians.is_tied:
        # One transformation whitens all components.
        origin = gaussians.weights @ means
        whitened_means = as_readonly_contiguous((means - origin) @ factors[0])
        whitened = as_readonly_contiguous((columns.T - origin) @ factors[0])
        table = np.ascontiguousarray(compute_pairwise_distances(whitened_means, whitened, SQEUCLIDEAN))
    else:
        table = np.empty((len(means), columns.shape[1]))
        differences = np.empty_like(columns)
        whitened = np.empty_like(columns)
        for mean, factor, sq_distances in zip(means, factors, table, strict=True):
            np.subtract(columns, mean[:, None], out=differences)
            _whiten_columns(differences, factor, whitened)
            np.einsum("ij,ij->j", whitened, whitened, out=sq_distances)
    table *= -0.5
    table += gaussians.compute_log_peaks()[:, None]
    return table


def _whiten_columns(differences: FloatArray, factor: FloatArray, out: FloatArray) -> None:
    if factor.ndim == 1:
        np.multiply(differences, factor[:, None], out=out)
        return
    for start in range(0, len(factor), _PANEL_COLUMNS):
        stop = start + _PANEL_COLUMNS
        np.matmul(factor[:stop, start:stop].T, differences[:stop], out=out[start:stop])


def compute_moments(X: FloatArray, responsibilities: FloatArray, scatter_shape: tuple[int, ...]) -> Moments:
    """Return the moments of the rows of X, in two passes: the means, and then the deviations from them."""
    n_components = len(responsibilities)
    moments = Moments(np.zeros(n_components), np.zeros((n_components, X.shape[1])), np.zeros(scatter_shape))
    for component, all_weights in enumerate(responsibilities):
        rows = np.flatnonzero(all_weights > _NEGLIGIBLE_FRACTION * all_weights.max())
        if len(rows) == 0:
            continue
        weights = all_weights[rows]
        count = moments.counts[component] = weights.sum()
        deviations = X.take(rows, axis=0).astype(np.float64, copy=False)
        mean = moments.means[component] = weights @ deviations / count
        deviations -= mean
        if len(scatter_shape) == 2:
            moments.scatters[component] = weights @ np.square(deviations, out=deviations)
        else:
            deviations *= np.sqrt(weights)[:, None]  # BLAS does half the work for a matrix with itself.
            moments.scatters[component % scatter_shape[0]] += deviations.T @ deviations
    return moments
