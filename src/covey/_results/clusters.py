"""The records behind the terminal summary, the JSON and the cluster table of a clustering."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from covey._algorithms.model_selection.solutions import Verdict
from covey._results.cluster_pipeline import LabelCounts
from covey._utils.arrays import FloatArray


class DistinguishingFeature(NamedTuple):
    """How one cluster differs from the other clusters in one column."""

    column: str
    kind: str  # "high", "mid" or "low"; for a date, "late", "mid" or "early"; for a category, "level".
    value: str  # The cluster's rounded median or mean, or its level.
    cluster_statistic: str  # The median, mean or level frequency in the cluster, formatted.
    overall_statistic: str  # The same statistic over all rows.
    # From 0 to 1: the fraction of the cluster's rows with this feature, minus that of the other rows.
    strength: float

    def __str__(self) -> str:
        subject = f"{self.column} is {self.value}" if self.kind == "level" else f"{self.kind} {self.column}"
        return f"{subject} ({self.cluster_statistic} against {self.overall_statistic} overall)"


class Rule(NamedTuple):
    """A conjunction of conditions, scored as a binary classifier for one cluster."""

    text: str
    precision: float
    recall: float


class ClusterDescription(NamedTuple):
    """What characterizes one cluster. Features are in decreasing order of strength."""

    features: Sequence[DistinguishingFeature]  # In the columns that were clustered.
    descriptive_features: Sequence[DistinguishingFeature]  # In the other columns.
    rule: Rule | None
    typical_rows: Sequence[str]  # The names of the rows nearest the cluster's median.


class SolutionSummary(NamedTuple):
    """One solution that the search kept, without its predictor."""

    is_selected: bool
    n_clusters: int
    verdict: Verdict
    score: float
    method: str
    representation: str
    reason: str


@dataclass(frozen=True, eq=False)
class ClusteringSummary:
    """The outcome of a clustering. Sequences by cluster are in label order."""

    noun: str  # "cluster" or "segment".
    verdict: Verdict
    search_verdict: Verdict  # The verdict on the data, regardless of `n_clusters` and `choose`.
    evidence: str
    method: str
    n_clusters: int  # 1 if `noun` is "segment".
    counts: LabelCounts
    n_searched: int  # The sample size of the search.
    n_described: int  # The sample size of the descriptions.
    stability: FloatArray
    null_stability: float
    names: Sequence[str]
    descriptions: Sequence[ClusterDescription]
    solutions: Sequence[SolutionSummary]
    columns_used: Sequence[str]
    columns_skipped: Mapping[str, str]
    notes: Sequence[str]
