import numpy as np
import pytest
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from sklearn import cluster as sk_cluster
from sklearn import metrics as sk_metrics
from sklearn.neighbors import NearestNeighbors

from covey import InputError, plot
from covey._reporting.colors import CLUSTER_COLORS
from covey.cluster import DBSCAN, KMeans
from covey.preprocessing import MinMaxScaler


def get_texts(ax):
    return [text.get_text() for text in ax.texts]


def test_silhouette_matches_sklearn_and_excludes_noise(blobs):
    X, labels = blobs
    labels[:30] = -1
    expected = sk_metrics.silhouette_samples(X[30:], labels[30:])
    ax = plot.silhouette(X, labels)
    for label, band in enumerate(ax.collections[0].get_paths()):
        widths = np.unique(band.vertices[:, 0])
        np.testing.assert_allclose(widths[widths != 0], np.sort(expected[labels[30:] == label]))
    assert get_texts(ax) == [f"mean {expected.mean():.2f}"]
    assert ax.get_xlabel() == "silhouette (10% noise left out)"


def test_incomplete_rows_are_dropped(blobs):
    X, labels = blobs
    X[0, 1] = np.nan
    assert get_texts(plot.silhouette(X, labels)) == [
        f"mean {sk_metrics.silhouette_score(X[1:], labels[1:]):.2f}"
    ]
    assert get_texts(plot.score_by_k(X, [2, 3])) == ["k = 3"]
    assert len(plot.k_distance(X).lines[0].get_xdata()) == 299
    assert len(plot.restarts(X, [3], n_restarts=1)[0].collections[0].get_offsets()) == 299


def test_silhouette_label_reports_sampling():
    X = np.random.default_rng(0).normal(size=(30_000, 2))
    assert "sample" in plot.silhouette(X, X[:, 0] > 0).get_xlabel()


@pytest.mark.parametrize("score", ["silhouette", "density"])
def test_score_by_k_marks_maximum_and_is_nan_for_one_cluster(blobs, score):
    ax = plot.score_by_k(blobs[0], range(1, 6), score=score)
    assert get_texts(ax) == ["k = 3"]
    assert np.isnan(ax.lines[0].get_ydata()).tolist() == [True, False, False, False, False]


def test_score_by_k_inertia_matches_kmeans(blobs):
    ax = plot.score_by_k(blobs[0], [3, 1], score="inertia")
    expected = [KMeans(k, random_state=0).fit(blobs[0]).inertia_ for k in (1, 3)]
    np.testing.assert_allclose(ax.lines[0].get_xydata(), np.column_stack([(1, 3), expected]))


def test_score_by_k_custom_model_and_score(blobs):
    model = sk_cluster.AgglomerativeClustering()
    score = sk_metrics.davies_bouldin_score
    ax = plot.score_by_k(blobs[0], [3], model=model, score=score)
    assert ax.lines[0].get_ydata() == pytest.approx([score(*blobs)])
    assert ax.get_ylabel() == "davies bouldin score"
    assert not hasattr(model, "labels_")


def test_restarts_agree_only_at_true_k(blobs):
    panels = plot.restarts(blobs[0], [2, 3, 4, 5], n_restarts=20, init="k-means++")
    n_agreeing = [int(panel.get_xlabel().split()[0]) for panel in panels]
    assert n_agreeing[1] == 20 > max(n_agreeing[0], *n_agreeing[2:])
    n_centers = [sum(len(markers.get_offsets()) for markers in panel.collections[1:]) for panel in panels]
    assert n_centers == [40, 60, 80, 100]
    assert sum(panel.axison for panel in panels[0].figure.axes) == 4


def test_k_distance_matches_nearest_neighbors(blobs):
    X = blobs[0]
    model = DBSCAN("auto", min_samples=7).fit(X)
    expected = np.sort(NearestNeighbors(n_neighbors=7).fit(X).kneighbors(X)[0][:, -1])
    for ax in plot.k_distance(model), plot.k_distance(X, min_samples=7):
        np.testing.assert_allclose(ax.lines[0].get_ydata(), expected)
        assert ax.texts[0].xy == (len(model.core_sample_indices_) / len(X), model.eps_)
    assert get_texts(plot.k_distance(X, eps=50)) == ["eps = 50: 100% are core rows"]


def test_compare_method_types_and_color_matching(blobs):
    X, y = blobs
    model = KMeans(3, random_state=0)
    methods = {"truth": None, "k": model, "f": lambda X: 2 - y, "scaled": MinMaxScaler()}
    grid = plot.compare({"known": (X, y), "unknown": X}, methods)
    for panel in grid[0]:
        points = panel.collections[0]
        assert to_hex(points.get_facecolor()[points.get_offsets()[:, 1].argmax()]) == CLUSTER_COLORS[2]
    np.testing.assert_array_equal(*(panel.collections[0].get_facecolor() for panel in grid[1, 1:3]))
    assert [panel.get_xlabel() for panel in grid[:, 1]] == ["3 clusters, ARI 1.00", "3 clusters"]
    assert grid[0, 3].collections[0].get_offsets().max() == pytest.approx(1)
    assert not hasattr(model, "labels_")


def test_compare_all_noise(blobs):
    grid = plot.compare({"a": blobs}, {"tight": DBSCAN(1e-6)}, score="silhouette")
    assert grid[0, 0].get_xlabel() == "0 clusters, 100% noise\nsilhouette –"


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda X: plot.silhouette(X, np.full(len(X), -1)), "at least 2 clusters"),
        (lambda X: plot.score_by_k(X * [1, np.nan]), "Every row"),
        (lambda X: plot.score_by_k(X, 5), "such as range"),
        (lambda X: plot.score_by_k(X, [0, 1]), "'ks'"),
        (lambda X: plot.score_by_k(X, score="gap"), "'score'"),
        (lambda X: plot.restarts(X, n_restarts=0), "'n_restarts'"),
        (lambda X: plot.restarts(X, n_restarts=1, ax=Figure().subplots(2)), "needs 6 axes"),
        (lambda X: plot.k_distance(DBSCAN(1).fit(X)), "eps='auto'"),
        (lambda X: plot.compare([X], {"a": None}), "datasets must be a dict"),
        (lambda X: plot.compare({"a": X}, {"b": "kmeans"}), r"methods\['b'\] must be a clusterer"),
    ],
)
def test_invalid_input_raises(blobs, call, message):
    with pytest.raises(InputError, match=message):
        call(blobs[0])
