import numpy as np
import pytest
from sklearn import decomposition

import covey
from covey import InputError, plot
from covey.decomposition import PCA

IMAGES = np.random.default_rng(0).integers(256, size=(12, 4, 5, 3), dtype=np.uint8)
X = IMAGES.reshape(12, -1)


def get_image(ax):
    return np.asarray(ax.images[0].get_array())


@pytest.mark.parametrize(
    "fit", [PCA(8).fit, decomposition.PCA(8).fit, lambda _: covey.find_components(IMAGES, 8)]
)
def test_all_model_types_match_sklearn(fit):
    model = fit(X)
    reference = decomposition.PCA(3).fit(X)
    ax = plot.explained_variance(model, keep=reference.explained_variance_ratio_.sum() - 1e-4)
    heights = [bar.get_height() for bar in ax.patches]
    np.testing.assert_allclose(heights[:3], reference.explained_variance_ratio_, rtol=1e-4)
    assert ax.texts[0].get_text().startswith("3 keep ")

    mean, first, _ = plot.component_images(model, (4, 5, 3), n_components=2)
    np.testing.assert_allclose(get_image(mean), IMAGES.mean(axis=0) / 255, atol=1e-5)
    assert abs(np.corrcoef(get_image(first).ravel() - 0.5, reference.components_[0])[0, 1]) > 0.999

    original, from_zero, from_three = plot.reconstructions(model, IMAGES[:2], n_components=[0, 3])[1]
    expected = reference.inverse_transform(reference.transform(X[1:2]))
    np.testing.assert_allclose(get_image(original), IMAGES[1] / 255)
    np.testing.assert_allclose(get_image(from_zero), get_image(mean), atol=1e-5)
    np.testing.assert_allclose(get_image(from_three).ravel(), expected[0].clip(0, 255) / 255, atol=1e-4)


def test_reconstructions_defaults_from_result():
    grid = plot.reconstructions(covey.find_components(IMAGES[..., 0], 11))
    assert grid.shape == (4, 6)
    assert grid[0, -1].get_title() == "11 components"
    np.testing.assert_allclose(get_image(grid[-1, -1]), get_image(grid[-1, 0]), atol=1e-4)


def test_shape_defaults_to_square_grayscale():
    model = PCA(2).fit(X[:, :16])
    assert get_image(plot.component_images(model)[1]).shape == (4, 4)
    assert get_image(plot.reconstructions(model, X[:1, :16])[0, 1]).shape == (4, 4)


def test_unreached_keep_marks_last_component():
    assert plot.explained_variance(PCA(1).fit(X)).texts[0].get_text().startswith("1 keeps ")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda _: plot.explained_variance(PCA()), "fitted PCA"),
        (lambda pca: plot.explained_variance(pca, keep=95), "'keep'"),
        (lambda pca: plot.component_images(pca), "60 values"),
        (lambda _: plot.component_images(covey.find_components(X)), "of a table"),
        (lambda pca: plot.reconstructions(pca), "does not store its images"),
        (lambda pca: plot.reconstructions(pca, IMAGES, n_components=9), "<= 3"),
        (lambda pca: plot.reconstructions(pca, IMAGES.repeat(9, axis=0)), "pass a few"),
    ],
)
def test_invalid_input_raises(call, message):
    with pytest.raises(InputError, match=message):
        call(PCA(3).fit(X))
