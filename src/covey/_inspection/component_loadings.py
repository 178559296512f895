"""Selects the loadings that describe a table's principal components."""

from collections.abc import Sequence

import numpy as np

from covey._results.components import DominantFeatures, LoadingProfile
from covey._utils.arrays import FloatArray, IntArray

# A feature is dominant if the magnitude of its loading is at least this fraction of the largest.
_DOMINANCE_RATIO = 0.6
# These four trade completeness for the length of the report. loadings.csv has every loading.
_MAX_PROFILED_COMPONENTS = 6
_MAX_TOP_LOADINGS = 8
_MAX_MATRIX_FEATURES = 100
_MAX_MATRIX_COMPONENTS = 12


def find_dominant_features(component: FloatArray, feature_names: Sequence[str]) -> DominantFeatures:
    """Return the features whose loadings are close to the largest in magnitude."""
    magnitudes = abs(component)
    order = _argsort_descending(magnitudes)
    dominant = order[magnitudes[order] >= _DOMINANCE_RATIO * magnitudes.max()]
    return DominantFeatures(
        positive=[feature_names[index] for index in dominant if component[index] > 0],
        negative=[feature_names[index] for index in dominant if component[index] < 0],
    )


def profile_loadings(
    components: FloatArray, variance: FloatArray, feature_names: Sequence[str]
) -> LoadingProfile:
    """Return each leading component's largest loadings, and the loading matrix of the main features."""
    leading = components[:_MAX_MATRIX_COMPONENTS]
    communalities = variance[:_MAX_MATRIX_COMPONENTS] @ leading**2
    feature_indices = np.sort(_argsort_descending(communalities)[:_MAX_MATRIX_FEATURES])
    matrix = leading.T[feature_indices]
    return LoadingProfile(
        top_loadings=[
            _find_top_loadings(component, feature_names)
            for component in components[:_MAX_PROFILED_COMPONENTS]
        ],
        feature_names=[feature_names[index] for index in feature_indices],
        matrix=matrix,
        is_truncated=matrix.size < components.size,
    )


def _find_top_loadings(component: FloatArray, feature_names: Sequence[str]) -> list[tuple[str, float]]:
    """Return the (feature, loading) pairs of largest magnitude, sorted by descending signed value."""
    largest = _argsort_descending(abs(component))[:_MAX_TOP_LOADINGS]
    order = largest[_argsort_descending(component[largest])]
    return [(feature_names[index], float(component[index])) for index in order]


def _argsort_descending(values: FloatArray) -> IntArray:
    """Ties keep their input order."""
    return np.argsort(-values, kind="stable")
