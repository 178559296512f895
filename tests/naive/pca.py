"""A reference PCA, and test data with a known spectrum."""

import numpy as np


def compute_naive_pca(X):
    """Return the variances and the components, from a full SVD of the centered matrix in float64."""
    centered = X.astype(np.float64) - X[0]
    centered -= centered.mean(axis=0)
    _, singular_values, components = np.linalg.svd(centered, full_matrices=False)
    signs = np.sign(components[np.arange(len(components)), abs(components).argmax(axis=1)])
    return singular_values**2 / (len(X) - 1), components * signs[:, None]


def make_data_with_spectrum(n_rows, n_columns, stds, seed=0):
    """Return rows whose components have approximately these standard deviations."""
    rng = np.random.default_rng(seed)
    components = np.linalg.qr(rng.normal(size=(n_columns, len(stds))))[0].T
    return rng.normal(size=(n_rows, len(stds))) * stds @ components


def compute_naive_residual_variances(X, column):
    """Return the PCA variances of X after regressing out `column`: the limit as its scale grows."""
    centered = X.astype(np.float64) - X[0]
    centered -= centered.mean(axis=0)
    direction = centered[:, column] / np.linalg.norm(centered[:, column])
    others = np.delete(centered, column, axis=1)
    return compute_naive_pca(others - np.outer(direction, direction @ others))[0]
