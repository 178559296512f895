import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib.colors import to_hex, to_rgb
from sklearn.cluster import KMeans
from sklearn.linear_model import LinearRegression, LogisticRegression

import covey
from covey import InputError, plot
from covey._reporting.colors import CLUSTER_COLORS

pytestmark = pytest.mark.filterwarnings("error")


def blend_region_color(index, background=1.0):
    return pytest.approx(
        255 * (0.22 * np.array(to_rgb(CLUSTER_COLORS[index])) + 0.78 * np.array(background)), abs=2
    )


def test_region_colors_match_classes(blobs, get_pixel_color):
    X, labels = blobs
    y = np.array(["c", "a", "b"])[labels]
    ax = plot.decision_regions(LogisticRegression().fit(X, y), X, y, extent=(-9, 19, -9, 19), resolution=40)
    for point, index in ((-8, -8), 2), ((18, -8), 0), ((5, 18), 1):
        assert get_pixel_color(ax, point) == blend_region_color(index)
    points = ax.collections[-1]
    assert to_hex(points.get_facecolor()[points.get_offsets()[:, 1].argmax()]) == CLUSTER_COLORS[1]


def test_background_with_inverted_y_axis(blobs, get_pixel_color):
    image = np.full((20, 20, 3), 255, np.uint8)
    image[:10] = 0
    model = LogisticRegression().fit(*blobs)
    ax = plot.decision_regions(model, background=image, extent=(-9, 19, 19, -9), resolution=40)
    assert ax.yaxis_inverted()
    assert get_pixel_color(ax, (-8, -8)) == blend_region_color(0, background=0)
    assert get_pixel_color(ax, (5, 18)) == blend_region_color(2)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_feature_names_select_columns(blobs, frame, get_pixel_color):
    X, y = blobs
    table = frame({"y": y, "b": X[:, 1], "a": X[:, 0]})
    model = LogisticRegression().fit(table[["a", "b"]], y)
    for arguments in (table, "y"), (X,), ():
        ax = plot.decision_regions(model, *arguments, extent=(-9, 19, -9, 19), resolution=20)
        assert (ax.get_xlabel(), ax.get_ylabel()) == ("a", "b")
        assert get_pixel_color(ax, (18, -8)) == blend_region_color(1)


def test_find_features_result_as_model(get_pixel_color):
    table = pl.DataFrame(np.random.default_rng(0).uniform(-2, 2, (400, 2)), schema=["u", "v"])
    table = table.with_columns(inside=pl.col("u") ** 2 + pl.col("v") ** 2 < 1.5)
    ax = plot.decision_regions(covey.find_features(table, "inside"), extent=(-2, 2, -2, 2), resolution=30)
    assert get_pixel_color(ax, (0, 0)) == blend_region_color(1)
    assert get_pixel_color(ax, (1.8, 1.8)) == blend_region_color(0)


def test_negative_class_is_not_noise(blobs):
    X, y = blobs[0], np.where(blobs[1], 1, -1)
    ax = plot.decision_regions(LogisticRegression().fit(X, y), X, y, resolution=10)
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["-1", "1"]


def test_float32_clusterer_colors_rows_by_prediction(blobs):
    X = blobs[0].astype(np.float32)
    ax = plot.decision_regions(KMeans(3, random_state=0).fit(X), X, resolution=10)
    assert len(np.unique(ax.collections[-1].get_facecolor(), axis=0)) == 3


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda X, y: plot.decision_regions(X, y), "predict method"),
        (lambda X, y: plot.decision_regions(LinearRegression().fit(X, y), X), "integers or strings"),
        (lambda X, y: plot.decision_regions(LogisticRegression().fit(X[:, :1], y), X), "2 features, not 1"),
        (lambda X, y: plot.decision_regions(LogisticRegression().fit(X, y)), "pass extent"),
        (
            lambda X, y: plot.decision_regions(LogisticRegression().fit(X, y), extent=(0, 0, 1, 2)),
            "nonzero area",
        ),
    ],
)
def test_invalid_input_raises(blobs, call, message):
    with pytest.raises(InputError, match=message):
        call(*blobs)
