"""A saved model holds no input row, raw or transformed."""

import json

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import covey
from covey._algorithms.microaggregation import MIN_GROUP_SIZE, compute_group_means, group_similar_rows
from covey._algorithms.model_selection.predictors import PrototypePredictor


def read_numbers(path):
    """Return every finite number in the file, from its arrays and its JSON."""
    with np.load(path) as archive:
        members = dict(archive)
    numbers = []
    json.loads(members.pop("model.json"), parse_float=lambda text: numbers.append(float(text)))
    numbers = np.concatenate([numbers, *(array.ravel() for array in members.values())])
    return np.sort(numbers[np.isfinite(numbers)])


def assert_holds_no_cell(result, frame, path):
    result.save(path)
    pipeline = covey.load(path)._record.pipeline
    features = pipeline.preprocessor.transform(frame)
    points = (features - pipeline.predictor.origin) @ pipeline.predictor.axes.T
    numbers = read_numbers(path)
    for cells in frame.to_numpy(), pipeline.preprocessor.transform(frame, "scaled"), features, points:
        margins = 1e-11 * np.abs(cells)
        assert (np.searchsorted(numbers, cells - margins) == np.searchsorted(numbers, cells + margins)).all()


def make_skewed_clusters(rng):
    return np.exp(rng.normal(3 * (np.arange(300) % 2), 0.4, (3, 300)).T)


def make_spirals(rng):
    angles = rng.uniform(2, 8, 400)
    arms = np.array([np.cos(angles), np.sin(angles)]) * angles * np.tile([1, -1], 200)
    return rng.normal(arms, 0.1).T


@pytest.mark.parametrize("n_copies", [1, 6])
def test_gaussian_model_holds_no_cell(n_copies, tmp_path):
    frame = pl.DataFrame(make_skewed_clusters(np.random.default_rng(0)))
    result = covey.find_clusters(pl.concat([frame] * n_copies), log=frame.columns)
    assert_holds_no_cell(result, frame, tmp_path / "model.covey")


def test_prototype_model_holds_no_cell(tmp_path):
    frame = pl.DataFrame(make_spirals(np.random.default_rng(0)))
    result = covey.find_clusters(frame)
    predictor = result.model._record.pipeline.predictor
    assert isinstance(predictor, PrototypePredictor)
    assert len(predictor.points) <= frame.height / MIN_GROUP_SIZE
    assert result.sizes.tolist() == [200, 200]
    assert_holds_no_cell(result, frame, tmp_path / "model.covey")


@pytest.mark.parametrize(("n_rows", "n_clusters"), [(4, 4), (6, 3), (12, 6), (40, 15)])
def test_clusters_of_a_few_rows_are_not_disclosed(n_rows, n_clusters, tmp_path):
    frame = pl.DataFrame(np.random.default_rng(n_rows).normal(size=(n_rows, 3)))
    result = covey.find_clusters(frame, n_clusters)
    assert result.n_clusters == n_clusters
    assert 0 < result.sizes.min() < MIN_GROUP_SIZE
    assert_holds_no_cell(result, frame, tmp_path / "model.covey")


def test_rare_levels_and_notes_are_not_saved(shoppers, tmp_path):
    frame = shoppers.with_columns(
        plan=shoppers["plan"].clone().scatter([0, 1], "ann@example.com"),
        age=shoppers["age"].cast(pl.String).scatter(2, "ask Bob"),
    )
    result = covey.find_clusters(frame, columns=["age", "spend", "plan"])
    result.save(tmp_path / "model.covey")
    content = (tmp_path / "model.covey").read_bytes()
    assert b"family" in content
    assert b"example.com" not in content
    assert b"ask Bob" not in content
    assert any("fewer than 5 rows" in note for note in result.notes)


@pytest.mark.parametrize("n_rows", [5, 9, 10, 333])
def test_groups_have_the_minimum_size(n_rows):
    X = np.random.default_rng(n_rows).standard_cauchy((n_rows, 3))
    groups = group_similar_rows(X, max_groups=50)
    assert np.bincount(groups[groups >= 0]).min() >= MIN_GROUP_SIZE
    expected = [X[groups == group].mean(axis=0) for group in range(groups.max() + 1)]
    assert_allclose(compute_group_means(X, groups), expected)
