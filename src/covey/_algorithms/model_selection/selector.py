"""The learned choice among partitions. `python -m benchmarks.train_selector` writes its weights.

A small network gives each partition a probability of being the closest to the true classes. The choice is
the partition with the highest expected agreement under those probabilities (minimum Bayes risk), which
depends less on the seed than the most probable partition does.
"""

import json
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from covey._utils.arrays import BoolArray, FloatArray

WEIGHTS_PATH = Path(__file__).with_name("selector.json")
_MAX_Z_SCORE = 4  # Limits extrapolation to data unlike the training sets.


class Selector(NamedTuple):
    """A network with one tanh layer and a linear skip connection, over standardized features."""

    feature_names: Sequence[str]
    center: FloatArray
    scale: FloatArray
    linear_weights: FloatArray  # (n_features,)
    hidden_weights: FloatArray  # (n_features, n_hidden)
    hidden_biases: FloatArray  # (n_hidden,)
    output_weights: FloatArray  # (n_hidden,)

    def standardize_features(self, features: Mapping[str, FloatArray]) -> FloatArray:
        X = np.column_stack([features[name] for name in self.feature_names])
        return np.clip((X - self.center) / self.scale, -_MAX_Z_SCORE, _MAX_Z_SCORE)

    def compute_logits(self, Z: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return the logit and the hidden activations of each row of standardized features."""
        hidden = np.tanh(Z @ self.hidden_weights + self.hidden_biases)
        return Z @ self.linear_weights + hidden @ self.output_weights, hidden

    def score_partitions(
        self, features: Mapping[str, FloatArray], agreement: FloatArray, is_allowed: BoolArray
    ) -> FloatArray:
        """Return the expected ARI of each allowed partition with the best one, and -1 for the others."""
        logits = self.compute_logits(self.standardize_features(features))[0][is_allowed]
        probabilities = np.exp(logits - logits.max())
        return np.where(is_allowed, agreement[:, is_allowed] @ probabilities / probabilities.sum(), -1)


@cache
def load_selector() -> Selector:
    fields = json.loads(WEIGHTS_PATH.read_text(encoding="utf-8"))
    feature_names = fields.pop("feature_names")
    return Selector(feature_names, **{name: np.array(values) for name, values in fields.items()})
