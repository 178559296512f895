import base64
import io
import itertools
import re

import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib import style
from matplotlib.colors import to_hex, to_rgb
from matplotlib.figure import Figure
from PIL import Image
from sklearn.pipeline import make_pipeline

import covey
from covey import InputError, plot
from covey._reporting.colors import CLUSTER_COLORS, NOISE_COLOR
from covey.cluster import DBSCAN, KMeans
from covey.preprocessing import StandardScaler


def get_marker_colors(ax):
    """Return the marker colors, from left to right."""
    points = ax.collections[0]
    return [to_hex(points.get_facecolor()[i]) for i in np.argsort(points.get_offsets()[:, 0])]


def get_legend_labels(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def make_diagonal(n_rows):
    return np.column_stack([np.arange(n_rows), np.arange(n_rows)])


@pytest.mark.parametrize(
    ("labels", "names", "expected"),
    [
        ([2, 0, -1, -3], ["0", "2"], [2, 0, -1, -1]),
        ([2.0, 0.0, np.nan, -1.0], ["0", "2"], [2, 0, -1, -1]),
        ([2, 0, None, None], ["0", "2"], [2, 0, -1, -1]),
        ([12 * 10**9 + 1, 0, -1, -1], ["0", "12000000001"], [1, 0, -1, -1]),
        (["b", "_a", None, np.nan], ["_a", "b"], [1, 0, -1, -1]),
        (pd.Series(["nan", "NA", pd.NA, pd.NA], dtype="string"), ["NA", "nan"], [1, 0, -1, -1]),
        (pd.Categorical(["b", "a", None, None]), ["a", "b"], [1, 0, -1, -1]),
        (pl.Series([True, False, None, None]), ["False", "True"], [1, 0, -1, -1]),
    ],
)
def test_label_types_map_to_colors(labels, names, expected):
    ax = plot.scatter(make_diagonal(4), labels)
    assert get_marker_colors(ax) == [
        NOISE_COLOR if index < 0 else CLUSTER_COLORS[index] for index in expected
    ]
    assert get_legend_labels(ax) == [*names, "noise"]


def test_reference_sets_colors_but_not_names():
    ax = plot.scatter(make_diagonal(6), [1, 1, 0, 0, 2, -1], reference=["a", "a", "b", "b", "b", "b"])
    assert get_marker_colors(ax) == [
        CLUSTER_COLORS[0],
        CLUSTER_COLORS[0],
        CLUSTER_COLORS[1],
        CLUSTER_COLORS[1],
        CLUSTER_COLORS[2],
        NOISE_COLOR,
    ]
    handles = [handle.get_color() for handle in ax.get_legend().legend_handles]
    assert dict(zip(get_legend_labels(ax), handles, strict=True))["1"] == CLUSTER_COLORS[0]


def test_estimator_supplies_labels_centers_and_columns(blobs):
    frame = pd.DataFrame({"id": range(300), "b": blobs[0][:, 1], "a": blobs[0][:, 0], "note": "x"})
    model = KMeans(3, random_state=0).fit(frame[["a", "b"]])
    ax = plot.scatter(frame, model)
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("a", "b")
    np.testing.assert_allclose(ax.collections[1].get_offsets(), model.cluster_centers_)


def test_pipeline_supplies_labels_but_not_centers(blobs):
    ax = plot.scatter(blobs[0], make_pipeline(StandardScaler(), KMeans(3)).fit(blobs[0]))
    assert len(ax.collections) == 1
    assert len(set(get_marker_colors(ax))) == 3


def test_find_clusters_result_supplies_names(blobs):
    result = covey.find_clusters(blobs[0], 3).rename({0: "first"})
    assert get_legend_labels(plot.scatter(blobs[0], result))[0] == "first"


def test_file_input_with_label_column(tmp_path):
    (tmp_path / "t.csv").write_text("kind,x,y\n7,1,5\n8,2,\n8,3,4\n")
    ax = plot.scatter(tmp_path / "t.csv", "kind")
    assert (ax.get_xlabel(), get_marker_colors(ax)) == ("x", [CLUSTER_COLORS[7], CLUSTER_COLORS[8]])


@pytest.mark.parametrize("as_table", [False, True])
def test_rows_and_centers_share_projection(as_table):
    X = np.random.default_rng(0).normal(size=(50, 4)) * [1, 20, 3, 4] + 100
    ax = plot.scatter(pl.DataFrame(X) if as_table else X, centers=X[:3])
    centered = (X - X.mean(axis=0)) / (X.std(axis=0) if as_table else 1)
    U, singular_values, _ = np.linalg.svd(centered, full_matrices=False)
    np.testing.assert_allclose(abs(ax.collections[1].get_offsets()), abs(U * singular_values)[:3, :2])
    assert ax.get_xlabel() == f"PC1 ({singular_values[0] ** 2 / (singular_values**2).sum():.0%})"


def test_identifier_column_is_excluded(blobs):
    ax = plot.scatter(pl.DataFrame({"id": range(300), "a": blobs[0][:, 0], "b": blobs[0][:, 1]}))
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("a", "b")


def test_centers_use_foreground_color(blobs):
    with style.context("dark_background"):
        assert to_hex(plot.scatter(blobs[0], centers=[[0, 0]]).collections[1].get_facecolor()[0]) == "#ffffff"


def test_equal_aspect_only_for_comparable_ranges(blobs):
    assert plot.scatter(blobs[0]).get_aspect() == 1
    assert plot.scatter(blobs[0] * [1, 1000]).get_aspect() == "auto"


@pytest.mark.parametrize("X", [[1, 2, 5], [[1, 1]], [[1, 1, 1]] * 3, [[0, np.nan], [1, 1], [np.inf, 2]]])
@pytest.mark.filterwarnings("error")
def test_degenerate_input(X):
    ax = plot.scatter(X)
    ax.figure.canvas.draw()
    assert len(ax.collections[0].get_offsets()) == np.isfinite(X).reshape(len(X), -1).all(axis=1).sum()


def test_memory_layout_invariance(layout):
    X = np.random.default_rng(0).integers(50, size=(20, 3)).astype(float)
    actual, expected = (plot.scatter(rows).collections[0].get_offsets() for rows in (layout(X), X))
    np.testing.assert_allclose(actual, expected)


@pytest.fixture
def blob_with_outlier():
    """A dense blob of label 0 at the origin, and one row of label 1 far to the upper right."""
    X = np.random.default_rng(0).normal(size=(50_000, 2))
    X[777] = 30, 25
    return X, (np.arange(len(X)) == 777).astype(int)


def test_rasterized_outlier_is_visible(blob_with_outlier, get_pixel_color):
    ax = plot.scatter(*blob_with_outlier)
    np.testing.assert_allclose(
        get_pixel_color(ax, (0, 0)), np.multiply(to_rgb(CLUSTER_COLORS[0]), 255), atol=12
    )
    np.testing.assert_allclose(
        get_pixel_color(ax, (30, 25)), np.add(to_rgb(CLUSTER_COLORS[1]), 1) * 127.5, atol=2
    )
    assert get_pixel_color(ax, (30, 0)).tolist() == [255] * 3


def test_rasterized_points_follow_view_change(blob_with_outlier, get_pixel_color):
    ax = plot.scatter(*blob_with_outlier)
    ax.figure.canvas.draw()
    ax.set(aspect="auto", xscale="log", xlim=(100, 10), ylim=(24, 25.5))
    assert get_pixel_color(ax, (30, 25))[2] < 150


def test_rasterized_svg_is_small_and_upright(blob_with_outlier):
    plot.scatter(*blob_with_outlier).figure.savefig(file := io.StringIO(), format="svg")
    assert len(file.getvalue()) < 100_000
    image = Image.open(io.BytesIO(base64.b64decode(re.findall(r'base64,([^"]*)', file.getvalue())[0])))
    assert "scale(1 -1)" in re.findall(r"<image[^>]*>", file.getvalue())[0]
    assert np.nonzero(np.asarray(image)[..., 3])[0].mean() < image.height / 3


def test_pair_plot_panels_and_histogram_counts():
    X = np.random.default_rng(0).normal(size=(60, 4))
    X[0, 3] = np.nan
    grid = plot.pair_plot(X, np.arange(60) % 3 - 1, columns=[3, 0, 1], centers=X[1:3])
    assert [panel.get_xlabel() for panel in grid[-1]] == ["x3", "x0", "x1"]
    assert [[panel.axison for panel in row] for row in grid] == np.tri(3, dtype=bool).tolist()
    assert set(map(tuple, grid[2, 1].collections[0].get_offsets())) == set(map(tuple, X[:, :2]))
    np.testing.assert_array_equal(grid[1, 0].collections[1].get_offsets(), X[1:3, [3, 0]])
    assert [sum(bars.get_data().values.sum() for bars in grid[i, i].patches) for i in range(2)] == [59, 60]


@pytest.mark.parametrize("size", [(9, 6), (4, 3)])
def test_annotations_are_disjoint_and_inside_axes(size):
    X = np.random.default_rng(0).standard_t(2, size=(80, 2))
    ax = plot.projection(X, names=[f"Row number {i}" for i in range(80)], named=60)
    ax.figure.set_size_inches(size)
    ax.figure.canvas.draw()
    boxes = [text.get_window_extent() for text in ax.texts if text.get_visible()]
    assert len(boxes) >= 5 * size[0] - 5
    assert not any(a.overlaps(b) for a, b in itertools.combinations(boxes, 2))
    assert all(ax.bbox.contains(*corner) for box in boxes for corner in box.get_points())


def test_named_accepts_names_positions_and_count():
    X = [[0, 0], [0.1, 0], [0, 0.1], [9, 9]]
    names = ["a", "b", "c", "far"]

    def get_annotations(named):
        ax = plot.projection(X, names=names, named=named)
        ax.figure.canvas.draw()
        return {text.get_text(): list(text.xy) for text in ax.texts}

    assert get_annotations(["c", 1, 2]) == {"c": X[2], "b": X[1]}
    assert get_annotations(1) == get_annotations("far") == {"far": X[3]}
    assert get_annotations(0) == get_annotations([]) == {}
    assert len(get_annotations(10)) == 4


def test_find_components_result_supplies_scores_and_names():
    values = np.random.default_rng(0).normal(size=(3, 30))
    frame = pl.DataFrame({"name": [f"Town {c}x" for c in range(30)], **dict(zip("abc", values, strict=True))})
    result = covey.find_components(frame, 3)
    ax = plot.projection(result, named=["Town 4x"], columns=[0, 2])
    assert ax.get_ylabel().startswith("PC3")
    np.testing.assert_allclose(ax.texts[0].xy, result.scores[4, [0, 2]])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: plot.scatter([]), "nonempty 1-D or 2-D"),
        (lambda: plot.scatter([["a", "b"]]), "dense numeric array"),
        (lambda: plot.scatter(pl.DataFrame({"a": ["x"]})), "no numeric column"),
        (lambda: plot.scatter(make_diagonal(3), [0, 1]), "each of 3 rows"),
        (lambda: plot.scatter(make_diagonal(2), [0.5, 1]), "integers or strings, not 0.5"),
        (lambda: plot.scatter(make_diagonal(3), "kind"), "not a table"),
        (lambda: plot.scatter(make_diagonal(3), DBSCAN()), "fit it first"),
        (lambda: plot.scatter(make_diagonal(3), centers=[[1, 2, 3]]), "3 columns"),
        (lambda: plot.scatter(make_diagonal(3), columns=[0, 5]), "no column 5"),
        (lambda: plot.scatter(make_diagonal(3), ax=Figure().subplots(2)), "one matplotlib Axes"),
        (lambda: plot.pair_plot(np.eye(11)), "at most 10 columns"),
        (lambda: plot.pair_plot(make_diagonal(3), ax=Figure().subplots(3)), "2 × 2 axes"),
        (lambda: plot.projection(make_diagonal(2), names=["a"]), "each of 2 rows"),
        (lambda: plot.projection(make_diagonal(2), names=["a", "b"], named=["z"]), "'z'"),
        (lambda: plot.projection(make_diagonal(2), names=["a", "b"], named=1000), "at most 200"),
    ],
)
def test_invalid_input_raises(call, message):
    with pytest.raises(InputError, match=message):
        call()
