"""Renumbering of one labeling to agree with another, by maximum-weight bipartite matching."""

import numpy as np

from covey._utils.arrays import FloatArray, IntArray


def match_labels(labels: IntArray, reference: IntArray) -> IntArray:
    """Renumber the clusters, one to one, so that the most rows have their label in `reference`.

    Negative labels are unchanged. An unmatched cluster gets the lowest number that `reference` does not use.
    """
    values, codes = _encode_labels(labels)
    reference_values, reference_codes = _encode_labels(reference)
    n_clusters = len(values)
    n_reference = len(reference_values)

    # The nonzero entries of the contingency table, by decreasing count.
    is_clustered = (codes | reference_codes) >= 0
    entries, counts = np.unique((codes * n_reference + reference_codes)[is_clustered], return_counts=True)
    order = np.argsort(-counts, kind="stable")
    rows, columns = np.divmod(entries[order], max(n_reference, 1))
    counts = counts[order]

    # The solver is quadratic in the number of clusters, so first match the dominant entries: those that are
    # at least the sum of the two best entries that they exclude.
    is_dominant = counts >= _find_competing_counts(rows, counts) + _find_competing_counts(columns, counts)
    matches = np.full(n_clusters, -1)
    matches[rows[is_dominant]] = columns[is_dominant]
    is_open = (matches[rows] < 0) & ~np.isin(columns, columns[is_dominant])
    if is_open.any():
        open_rows, row_codes = _encode_labels(rows[is_open])
        matches[open_rows] = _solve_assignment(row_codes, columns[is_open], counts[is_open])

    is_unmatched = matches < 0
    unused_values = np.setdiff1d(np.arange(n_clusters + n_reference), reference_values, assume_unique=True)
    new_values = np.append(reference_values, -1)[matches]
    new_values[is_unmatched] = unused_values[: is_unmatched.sum()]
    return np.where(labels < 0, labels, np.append(new_values, -1)[codes])


def _encode_labels(labels: IntArray) -> tuple[IntArray, IntArray]:
    """Return the distinct labels >= 0, and each row's index among them, or -1 for a negative label."""
    if labels.max(initial=0) > 2 * len(labels):  # Too sparse for a lookup table.
        values = np.unique(labels[labels >= 0])
        return values, values.searchsorted(labels, side="right") - 1
    bins = np.maximum(labels.astype(np.intp, copy=False), -1) + 1
    is_used = np.bincount(bins)[1:] > 0
    return np.flatnonzero(is_used), np.append(-1, is_used.cumsum() - 1)[bins]


def _find_competing_counts(clusters: IntArray, counts: IntArray) -> FloatArray:
    """Return a cluster's second largest count at its largest entry, and infinity at its other entries.

    The entries must be sorted by decreasing count.
    """
    n_clusters = clusters.max(initial=0) + 1
    entry_indices = np.arange(len(clusters))
    first_entries = np.full(n_clusters, len(clusters))
    np.minimum.at(first_entries, clusters, entry_indices)
    is_later = first_entries[clusters] < entry_indices
    second_counts = np.zeros(n_clusters, np.intp)
    np.maximum.at(second_counts, clusters[is_later], counts[is_later])
    return np.where(is_later, np.inf, second_counts[clusters])


def _solve_assignment(rows: IntArray, columns: IntArray, counts: IntArray) -> IntArray:
    """Return each row's column in the matching of maximum total count, or -1."""
    from scipy.sparse import csgraph, csr_array

    n_rows = rows.max() + 1
    n_columns = columns.max() + 1
    # Each row also gets a dummy column, so that a full matching exists. SciPy requires nonzero weights.
    weights = np.r_[counts + 1.0, np.ones(n_rows)]
    coordinates = np.r_[rows, :n_rows], np.r_[columns, n_columns : n_columns + n_rows]
    matches = csgraph.min_weight_full_bipartite_matching(csr_array((weights, coordinates)), maximize=True)[1]
    return np.where(matches < n_columns, matches, -1)
