"""The records that a search returns."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from covey._algorithms.model_selection.predictors import ClusterPredictor
from covey._utils.arrays import FloatArray

Verdict = Literal["distinct", "overlapping", "none"]


@dataclass(frozen=True)
class ClusteringSolution:
    """One partition of the rows, with its evidence and its predictor."""

    representation: str  # The name of the input matrix that `predictor` takes.
    method: str  # Such as "Gaussian mixture, one shape".
    verdict: Verdict  # For this partition. With "none", its parts are segments rather than clusters.
    score: float  # From 0 to 1. Comparable only within one search.
    reason: str  # One sentence for the report.
    stability: FloatArray  # (n_clusters,). The mean Jaccard similarity under subsampling.
    null_stability: float  # The mean stability on null data with the same marginals and correlations.
    predictor: ClusterPredictor

    @property
    def n_clusters(self) -> int:
        return self.predictor.n_clusters


class SearchResult(NamedTuple):
    """The verdict on the data, and the selected solution followed by the runners-up.

    With the verdict "none", the solutions are k-means segmentations.
    """

    verdict: Verdict
    evidence: str  # One sentence for the report.
    solutions: list[ClusteringSolution]
    n_searched: int  # The number of rows in the search sample.
