"""Renumbering of one labeling to agree with another."""

import numpy as np
from numpy.typing import ArrayLike

from covey._algorithms import matching
from covey._utils.arrays import IntArray
from covey._utils.exceptions import InputError


def match_labels(labels: ArrayLike, reference: ArrayLike) -> IntArray:
    """Renumber clusters so that as many rows as possible have the same label as in `reference`.

    The clusters themselves do not change, so two plots of the same rows get the same colors.

    Parameters
    ----------
    labels, reference : integer arrays of shape (n_samples,)
        Negative labels are noise, and are unchanged.

    Returns
    -------
    ndarray of shape (n_samples,)
        The new labels. An unmatched cluster gets the lowest number that `reference` does not use.

    Examples
    --------
    >>> from covey.metrics import match_labels
    >>> match_labels([1, 1, 0, 0, 2, -1], reference=[0, 0, 1, 1, 1, 1]).tolist()
    [0, 0, 1, 1, 2, -1]
    """
    labels = _validate_labels("labels", labels)
    reference = _validate_labels("reference", reference)
    if len(labels) != len(reference):
        raise InputError(
            f"labels has {len(labels)} entries, but reference has {len(reference)}; label the same rows."
        )
    return matching.match_labels(labels, reference)


def _validate_labels(name: str, labels: ArrayLike) -> IntArray:
    array = np.asarray(labels)
    is_integral = array.dtype.kind in "biu" or (
        array.dtype.kind == "f" and (np.isfinite(array) & (array == array.round())).all()
    )
    if array.ndim != 1 or not is_integral:
        raise InputError(f"{name} must be a 1-D array of integers, not {array.dtype} of shape {array.shape}.")
    return array.astype(np.intp, copy=False)
