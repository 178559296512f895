import json
import pickle

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from scipy.spatial.distance import cdist

import covey
from covey import plot
from covey._inspection.component_images import build_image_mosaic
from covey._workflows.components import umap

RNG = np.random.default_rng(0)
GROUPS = np.arange(300) % 3
X = 20 * np.eye(3, 4)[GROUPS] + RNG.normal(size=(300, 4)) * [1, 1, 1, 0.01]
FRAME = pl.DataFrame(X[:, :3] * [1, 1000, 0.01], schema=list("abc")).with_columns(
    kind=pl.Series(np.array(["<i>x", "y", "z"])[GROUPS])
)
PIXELS = (RNG.integers(200, size=(3, 8, 10, 3))[GROUPS[:60]] + RNG.integers(50, size=(60, 8, 10, 3))).astype(
    np.uint8
)


def find_nearest_rows(points, n_neighbors):
    return cdist(points, points).argsort(axis=1)[:, 1 : n_neighbors + 1]


def assert_groups_are_separate(scores):
    groups = GROUPS[: len(scores)]
    assert (groups[find_nearest_rows(scores, 5)] == groups[:, None]).all()


def test_command_writes_a_map_without_variance_claims(covey_command, tmp_path):
    FRAME.write_csv(tmp_path / "rows.csv")
    status, out, _ = covey_command("reduce", "rows.csv", "--method", "umap", "--color", "kind", "--json")
    summary = json.loads(out)
    assert (status, summary["method"], summary["columns_used"]) == (0, "umap", list("abc"))
    assert sorted(path.name for path in (tmp_path / "rows-umap").glob("[!.]*")) == [
        "report.html",
        "scores.csv",
    ]
    scores = pl.read_csv("rows-umap/scores.csv")
    assert scores.columns == ["kind", "UMAP1", "UMAP2"]
    assert_groups_are_separate(scores[:, 1:].to_numpy())
    page = (tmp_path / "rows-umap" / "report.html").read_text(encoding="utf-8")
    body = page[page.index("<body>") : page.rindex("<script>")]
    for text in (body, out, covey_command("reduce", "rows.csv", "--method", "umap").out):
        assert not any(word in text.lower() for word in ("variance", "loading", "<i>x"))


def test_neighbors_kept_matches_naive():
    result = covey.find_components(X, method="umap", scale="none")
    pairs = zip(find_nearest_rows(X, 15), find_nearest_rows(result.scores, 15), strict=True)
    assert result.neighbors_kept == pytest.approx(np.mean([np.isin(*pair) for pair in pairs]))


def test_seed_and_neighbors_determine_the_map():
    def compute_scores(**options):
        return covey.find_components(FRAME, method="umap", **options).scores

    assert_array_equal(compute_scores(n_jobs=1), compute_scores(n_jobs=2))
    assert not np.array_equal(compute_scores(), compute_scores(random_state=1))
    assert not np.array_equal(compute_scores(), compute_scores(n_neighbors=5))


def test_transform_and_pickle_reproduce_the_scores():
    result = pickle.loads(pickle.dumps(covey.find_components(FRAME, method="umap")))
    assert_array_equal(result.transform(FRAME), result.scores)


def test_rows_outside_the_fitted_sample_join_their_groups(monkeypatch):
    monkeypatch.setattr(umap, "_MAX_FITTED_ROWS", 100)
    result = covey.find_components(FRAME, method="umap")
    assert_groups_are_separate(result.scores)
    assert "fitted to 100 random rows" in str(result)


def test_missing_values_and_duplicates():
    rows = X[np.r_[:300, 0, 0]]
    rows[3, 1] = rows[7, :3] = np.nan
    result = covey.find_components(rows, method="umap")
    assert np.flatnonzero(np.isnan(result.scores).any(axis=1)).tolist() == [7]
    assert_array_equal(result.scores[-2:], result.scores[[0, 0]])
    assert "No scores for 1 row" in str(result) and "2 rows are identical" in str(result)


def test_embedding_column_uses_cosine_distance():
    vectors = RNG.normal(size=(3, 64))[GROUPS] + 0.3 * RNG.normal(size=(300, 64))
    result = covey.find_components(pl.DataFrame({"vector": vectors}), method="umap")
    assert "cosine" in str(result)
    assert_groups_are_separate(result.scores)


@pytest.mark.parametrize("n_components", [1, 2, 5])
@pytest.mark.parametrize("data", [FRAME, X[:3], PIXELS, PIXELS[:3, ..., 0] / 7])
def test_any_size_is_saved(data, n_components, tmp_path):
    result = covey.find_components(data, n_components, method="umap")
    assert result.scores.shape == (len(data), n_components)
    assert [path.name for path in result.save_all(tmp_path)] == ["scores.csv", "report.html"]


def test_images_are_grouped_and_duplicates_coincide():
    assert_groups_are_separate(covey.find_components(PIXELS, method="umap").scores)
    scores = covey.find_components(PIXELS[np.r_[:60, 4]], method="umap").scores
    assert_array_equal(scores[4], scores[60])


def test_mosaic_has_the_orientation_of_the_map():
    pixels = np.array([0, 100], np.uint8).reshape(2, 1, 1, 1)
    mosaic = build_image_mosaic(pixels, np.array([[-1.0, -1], [1, 1]]))[..., 0]
    assert (mosaic[-1, 0], mosaic[0, -1], mosaic[0, 0]) == (0, 100, 255)


def test_projection_plot_names_the_axes():
    assert plot.projection(covey.find_components(FRAME, method="umap")).get_xlabel() == "UMAP1"


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (X, {"method": "tsne"}, "'method'"),
        (X, {"n_neighbors": 5}, "needs method='umap'"),
        (X, {"method": "umap", "n_components": 0.9}, "UMAP dimensions"),
        (X, {"method": "umap", "n_components": 10**6}, "UMAP dimensions"),
        (X, {"method": "umap", "n_neighbors": 1}, "'n_neighbors'"),
        (X, {"method": "umap", "random_state": -1}, "'random_state'"),
        (X[[0, 1, 0, 1]], {"method": "umap", "columns": [0, 1]}, "3 distinct rows or more, not 2"),
        (PIXELS[:2], {"method": "umap"}, "3 distinct images"),
        (PIXELS, {"label": "absent"}, "absent"),
    ],
)
def test_invalid_input_raises(data, options, message):
    with pytest.raises(covey.InputError, match=message):
        covey.find_components(data, **options)
