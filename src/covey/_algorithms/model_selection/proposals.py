"""The base methods that partition a sample into subclusters: mixtures, k-means, linkage, communities."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Literal, NamedTuple

import numpy as np

from covey._algorithms.graph.louvain import detect_communities
from covey._algorithms.microaggregation import compute_group_means, drop_small_groups
from covey._algorithms.mixture.em import CovarianceType, MixtureFit, fit_mixture
from covey._algorithms.model_selection.agglomeration import Dendrogram, build_dendrogram
from covey._algorithms.model_selection.graph import NeighborGraph, compress_labels, link_subclusters
from covey._algorithms.model_selection.search_sample import SearchSample, compute_kmeans_labels
from covey._backend.thread_pool import map_tasks
from covey._utils.arrays import FloatArray, IntArray

EdgeWeightFunction = Callable[[NeighborGraph], FloatArray]
MethodFamily = Literal["mixture", "k-means", "linkage", "umap", "louvain"]

KMEANS_METHOD = "k-means"
_MIXTURE_METHODS: dict[CovarianceType, str] = {
    "tied_spherical": "Gaussian mixture, round and equal",
    "spherical": "Gaussian mixture, round",
    "tied": "Gaussian mixture, one shape",
    "full": "Gaussian mixture, any shapes",
}
_SEARCHED_COVARIANCE_TYPES: tuple[CovarianceType, ...] = ("tied_spherical", "tied", "full")
_COMPONENT_GRID = (*range(1, 9), 10, 12, 15, 18, 22, 27, 33, 40, 50, 62, 78, 100, 125, 160, 200, 250)
_N_ITER_NO_CHANGE = 3  # The search stops after this many grid values without a lower BIC.
_MIN_SAMPLES_PER_COMPONENT = 8
_COARSE_TOL = 2e-3  # For fits that are only compared with each other.
# Many small blobs look uniform, so BIC does not improve until each can have its own component. In few
# features, the cheapest covariance type therefore continues until components are this small.
_MAX_BLOB_SIZE = 70
_MAX_BLOB_FEATURES = 3
_LOUVAIN_RESOLUTIONS = (0.03, 0.06, 0.12, 0.25, 0.5, 1, 2, 4, 8, 16)
_TIE_BREAK_WEIGHT = 0.3  # Of the edge length, in the mutual reachability distance.


class Proposal(NamedTuple):
    """The subclusters from one base method."""

    method: str
    family: MethodFamily
    subcluster_labels: IntArray
    partition_sample: Callable[[SearchSample], IntArray]  # Applies the same method to another sample.
    mixture_fit: MixtureFit | None = None
    compute_merge_weights: EdgeWeightFunction | None = None  # None merges by the boundaries' log odds.

    def merge_subclusters(self, sample: SearchSample, subcluster_labels: IntArray) -> Dendrogram:
        """Build a dendrogram in this method's merge order."""
        weights = self.compute_merge_weights(sample.graph) if self.compute_merge_weights else None
        return build_dendrogram(sample, subcluster_labels, weights)


def select_mixtures(
    sample: SearchSample, component_grid: Sequence[int] = _COMPONENT_GRID
) -> dict[CovarianceType, MixtureFit]:
    """For each covariance type, increase the number of components until BIC stops improving."""
    max_components = max(sample.n_samples // _MIN_SAMPLES_PER_COMPONENT, 2)
    best_fits = {}
    for covariance_type in _SEARCHED_COVARIANCE_TYPES:
        min_components = 0
        if covariance_type == "tied_spherical" and sample.n_features <= _MAX_BLOB_FEATURES:
            min_components = sample.n_samples // _MAX_BLOB_SIZE
        fits: list[MixtureFit] = []
        for n_components in component_grid:
            fits.append(_fit_coarse_mixture(sample, n_components, covariance_type))
            best_index = int(np.argmin([fit.bic for fit in fits]))
            has_stalled = len(fits) - best_index > _N_ITER_NO_CHANGE
            if (has_stalled and n_components >= min_components) or n_components >= max_components:
                break
        labels = compress_labels(fits[best_index].labels)
        best_fits[covariance_type] = fit_mixture(sample.monomials, labels, covariance_type)
    return best_fits


def refit_mixture(sample: SearchSample, labels: IntArray) -> MixtureFit:
    """Fit one component per label, with the covariance type that has the lowest BIC."""
    fits = (fit_mixture(sample.monomials, labels, covariance_type) for covariance_type in _MIXTURE_METHODS)
    return min(fits, key=lambda fit: fit.bic)


def make_mixture_proposal(fit: MixtureFit) -> Proposal:
    labels = compress_labels(fit.labels)
    covariance_type = fit.mixture.covariance_type

    def partition_sample(sample: SearchSample) -> IntArray:
        return compress_labels(_fit_coarse_mixture(sample, labels.max() + 1, covariance_type).labels)

    return Proposal(_MIXTURE_METHODS[covariance_type], "mixture", labels, partition_sample, fit)


def make_kmeans_proposal(sample: SearchSample, n_clusters: int) -> Proposal:
    # With tol=1, EM stops at its first convergence check, so the mixture describes the k-means clusters.
    fit = fit_mixture(sample.monomials, sample.get_kmeans_labels(n_clusters), "tied_spherical", tol=1)
    labels = compress_labels(fit.labels)
    return Proposal(KMEANS_METHOD, "k-means", labels, lambda other: other.get_kmeans_labels(n_clusters), fit)


def select_kmeans_proposal(sample: SearchSample, cluster_counts: Sequence[int] | None = None) -> Proposal:
    """Select by silhouette among `cluster_counts`, by default the counts that initialized the mixtures."""
    n_clusters = max(
        cluster_counts or sample.cached_cluster_counts,
        key=lambda count: sample.compute_silhouette(sample.get_kmeans_labels(count)),
    )
    return make_kmeans_proposal(sample, n_clusters)


def make_linkage_proposals(sample: SearchSample) -> list[Proposal]:
    """Link neighbors into subclusters of a minimum size, which keeps them balanced, as in Genie."""

    def make_proposal(
        method: str, compute_weights: EdgeWeightFunction, max_subclusters: int, min_size_factor: int = 1
    ) -> Proposal:
        def partition_sample(other: SearchSample) -> IntArray:
            min_size = max(min_size_factor * other.min_cluster_size, other.n_samples // max_subclusters)
            return link_subclusters(other.graph, compute_weights(other.graph), min_size)

        return Proposal(method, "linkage", partition_sample(sample), partition_sample)

    single = make_proposal("single-linkage tree", _get_edge_lengths, max_subclusters=150)
    density = make_proposal("density linkage", _compute_mutual_reachability, max_subclusters=400)
    scaled = make_proposal(
        "locally scaled linkage", _compute_scaled_lengths, max_subclusters=60, min_size_factor=2
    )
    return [
        single._replace(compute_merge_weights=_get_edge_lengths),
        density._replace(method="density tree", compute_merge_weights=_compute_mutual_reachability),
        density,
        scaled,
    ]


def make_manifold_proposals(sample: SearchSample, extra_counts: Sequence[int] = ()) -> list[Proposal]:
    """Return k-means partitions of the UMAP embedding, and Louvain communities of its graph."""
    umap = sample.manifold.umap
    max_clusters = max(len(umap.distinct_rows) // _MIN_SAMPLES_PER_COMPONENT, 2)
    counts = sorted({*extra_counts, *(count for count in _COMPONENT_GRID if 2 <= count <= max_clusters)})

    def make_proposal(method: str, family: MethodFamily, labels: IntArray) -> Proposal:
        labels = _absorb_small_clusters(sample.manifold.embedding, labels)
        # Louvain's cluster count depends on the sample size, so k-means reproduces both families.
        return Proposal(method, family, labels, partial(_partition_embedding, n_clusters=labels.max() + 1))

    def make_embedding_proposal(count: int) -> Proposal:
        return make_proposal("k-means on a UMAP embedding", "umap", _partition_embedding(sample, count))

    def make_graph_proposal(resolution: float) -> Proposal:
        communities = detect_communities(umap.graph, resolution)
        return make_proposal("Louvain communities", "louvain", communities[umap.inverse])

    proposals = map_tasks(make_embedding_proposal, counts) + map_tasks(
        make_graph_proposal, _LOUVAIN_RESOLUTIONS
    )
    return [proposal for proposal in proposals if 0 < proposal.subcluster_labels.max() < counts[-1]]


def _partition_embedding(sample: SearchSample, n_clusters: int) -> IntArray:
    return compute_kmeans_labels(sample.manifold.embedding, n_clusters, sample.seed)


def _absorb_small_clusters(points: FloatArray, labels: IntArray) -> IntArray:
    """Move the rows of clusters too small to have a prototype to the nearest other cluster's mean."""
    groups = drop_small_groups(labels)
    is_small = groups < 0
    if is_small.all():
        return np.zeros_like(labels)
    means = compute_group_means(points, groups)
    groups[is_small] = np.square(points[is_small, None] - means).sum(axis=2).argmin(axis=1)
    return groups


def _fit_coarse_mixture(
    sample: SearchSample, n_components: int, covariance_type: CovarianceType
) -> MixtureFit:
    return fit_mixture(sample.monomials, sample.get_kmeans_labels(n_components), covariance_type, _COARSE_TOL)


def _get_edge_lengths(graph: NeighborGraph) -> FloatArray:
    return graph.lengths


def _compute_mutual_reachability(graph: NeighborGraph) -> FloatArray:
    """Return HDBSCAN's distance, which links dense regions first. The edge length breaks its many ties."""
    core_distances = np.maximum(graph.core_distances[graph.sources], graph.core_distances[graph.targets])
    return np.maximum(graph.lengths, core_distances) + _TIE_BREAK_WEIGHT * graph.lengths


def _compute_scaled_lengths(graph: NeighborGraph) -> FloatArray:
    """Return edge lengths relative to the geometric mean of the core distances at both ends."""
    return graph.lengths / np.sqrt(graph.core_distances[graph.sources] * graph.core_distances[graph.targets])
