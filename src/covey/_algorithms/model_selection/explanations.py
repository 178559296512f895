"""The sentences that explain a search's outcome in reports and terminal summaries."""

from covey._algorithms.model_selection.candidates import Candidate
from covey._algorithms.model_selection.ranking import RankedCandidate

NO_STRUCTURE = (
    "The rows form a single group: no gap runs through it, and it divides no better than random data "
    "with the same values and correlations."
)
SINGLE_CLUSTER = "All the rows are in one group."
IDENTICAL_ROWS = "The rows are all identical, so there is nothing to divide."

_DEFICIT_BY_CRITERION = {
    "boundary_score": "fewer gaps support it",
    "consensus": "fewer of the other methods agree with it, or one of its boundaries is weaker",
    "nonconvexity": "it does not follow the curved shapes of the clusters",
    "gaussian_fit": "a Gaussian mixture fits it less well",
    "compactness": "its clusters are less compact",
    "min_consensus": "the other methods reproduce it less well",
    "umap_silhouette": "its clusters are less well separated",
    "modularity": "it follows the links between similar rows less well",
    "inherited_score": "fewer gaps support it",
    "mean_agreement": "it differs more from what the other methods find",
}


def describe_evidence(candidate: Candidate) -> str:
    """Describe the evidence for a partition of data that has cluster structure."""
    is_significant = [boundary.is_significant for boundary in candidate.boundaries]
    if candidate.verdict == "distinct":
        clusters = "the clusters" if all(is_significant) else "most of the clusters"
        return f"The rows thin out between {clusters}, far more than chance would explain."
    if any(is_significant):
        gaps = "Clear gaps set only some of the clusters apart"
    else:
        gaps = "No clear gap sets the clusters apart"
    return f"{gaps}, but the rows fall into groups better than random data of the same size and spread does."


def describe_runner_up(runner_up: RankedCandidate, best: RankedCandidate) -> str:
    """Describe the criterion in which `runner_up` is furthest below `best`."""
    if runner_up.candidate.n_clusters > best.candidate.n_clusters:
        subject = "A finer clustering"
    elif runner_up.candidate.n_clusters < best.candidate.n_clusters:
        subject = "A coarser clustering"
    else:
        subject = "Another clustering"
    criterion = max(best.criteria, key=lambda name: best.criteria[name] - runner_up.criteria[name])
    return f"{subject}, but {_DEFICIT_BY_CRITERION[criterion]}."


def describe_segmentation(n_segments: int, silhouette: float) -> str:
    """Describe a k-means partition that no cluster structure supports."""
    return (
        f"The most compact split into {n_segments} segments (silhouette {silhouette:.2f}); "
        "no gaps separate them."
    )
