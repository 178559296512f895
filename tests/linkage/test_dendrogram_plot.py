import io

import numpy as np
import pytest
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from scipy.cluster import hierarchy
from sklearn import cluster

from covey import InputError, plot
from covey._reporting.colors import get_cluster_color
from covey.cluster import AgglomerativeClustering

X = np.random.default_rng(0).normal(size=(200, 2))


def draw_dendrogram(model, **options):
    return plot.dendrogram(model, ax=Figure().subplots(), **options)


def get_leaf_labels(ax):
    return [
        label.get_text() for label in sorted(ax.get_yticklabels(), key=lambda text: text.get_position()[1])
    ]


@pytest.mark.parametrize("library_class", [AgglomerativeClustering, cluster.AgglomerativeClustering])
def test_leaves_are_in_scipy_order_and_colored_by_cluster(library_class):
    model = library_class(4, compute_distances=True).fit(X[:30])
    ax = draw_dendrogram(model)
    rows = hierarchy.leaves_list(hierarchy.ward(X[:30]))
    assert get_leaf_labels(ax) == [str(row) for row in rows]
    (branches,) = ax.collections
    starts = np.array(branches.get_segments())[:, 0]
    leaf_colors = branches.get_colors()[starts[:, 0] == 0][starts[starts[:, 0] == 0, 1].argsort()]
    assert list(map(to_hex, leaf_colors)) == list(map(get_cluster_color, model.labels_[rows]))
    assert np.sum(model.distances_ > ax.lines[0].get_xdata()[0]) == 3


@pytest.mark.parametrize("n_clusters", [1, 3, 50, 200])
def test_truncated_leaves_count_every_row(n_clusters):
    labels = get_leaf_labels(draw_dendrogram(AgglomerativeClustering(n_clusters).fit(X), max_leaves=6))
    assert len(labels) == 6
    assert sum(int(label.removesuffix(" rows")) for label in labels) == len(X)


def test_deep_tree_is_drawn_whole_without_labels():
    model = AgglomerativeClustering(linkage="single").fit(np.arange(2000.0)[:, None] ** 2)
    ax = draw_dendrogram(model, max_leaves=None)
    assert len(ax.collections[0].get_segments()) == 2 * 1999
    assert not get_leaf_labels(ax)


@pytest.mark.filterwarnings("error")
def test_names_are_literal_text_and_identical_rows_draw():
    ax = draw_dendrogram(AgglomerativeClustering().fit(np.ones((2, 1))), names=["$z_$", "<b>"])
    ax.figure.savefig(io.BytesIO(), format="png")
    assert get_leaf_labels(ax) == ["$z_$", "<b>"]


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (lambda: X, {}, "model must be a fitted AgglomerativeClustering"),
        (lambda: cluster.AgglomerativeClustering().fit(X), {}, "compute_distances=True"),
        (lambda: AgglomerativeClustering().fit(X), {"names": ["a"]}, "each of 200 rows"),
        (lambda: AgglomerativeClustering().fit(X), {"max_leaves": 1}, "'max_leaves'.*1"),
    ],
)
def test_invalid_input_is_named(model, options, message):
    with pytest.raises(InputError, match=message):
        draw_dendrogram(model(), **options)
