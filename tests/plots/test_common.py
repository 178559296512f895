"""Checks that apply to every plotting function."""

import doctest
import io

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from sklearn.linear_model import LogisticRegression

from covey import plot
from covey.cluster import KMeans
from covey.decomposition import PCA

MATHTEXT_NAMES = ["$z_$", r"\$1 & <b>$^$</b>"]
X = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 2)), columns=MATHTEXT_NAMES)
Y = np.array(MATHTEXT_NAMES * 15)
IMAGES = np.random.default_rng(0).random((6, 2, 2))
MODEL = PCA(1).fit(IMAGES.reshape(6, 4))

# Function name -> (shape of `ax`, call, whether the plot displays user-supplied text).
CALLS = {
    "scatter": ((), lambda ax: plot.scatter(X, Y, ax=ax), True),
    "projection": ((), lambda ax: plot.projection(X.to_numpy(), names=Y, named=[0, 1], ax=ax), True),
    "pair_plot": ((2, 2), lambda ax: plot.pair_plot(X, Y, ax=ax), True),
    "compare": (
        (),
        lambda ax: plot.compare(
            {MATHTEXT_NAMES[0]: X}, {MATHTEXT_NAMES[1]: KMeans(2, random_state=0)}, ax=ax
        ),
        True,
    ),
    "silhouette": ((), lambda ax: plot.silhouette(X, Y, ax=ax), True),
    "decision_regions": (
        (),
        lambda ax: plot.decision_regions(LogisticRegression().fit(X, Y), X, Y, ax=ax),
        True,
    ),
    "score_by_k": ((), lambda ax: plot.score_by_k(X, [2, 3], ax=ax), False),
    "restarts": ((2,), lambda ax: plot.restarts(X, [1, 2], n_restarts=2, ax=ax), False),
    "k_distance": ((), lambda ax: plot.k_distance(X, ax=ax), False),
    "explained_variance": ((), lambda ax: plot.explained_variance(MODEL, ax=ax), False),
    "component_images": ((2,), lambda ax: plot.component_images(MODEL, ax=ax), False),
    "reconstructions": ((2,), lambda ax: plot.reconstructions(MODEL, IMAGES[:1], ax=ax), False),
}


@pytest.mark.parametrize("name", CALLS)
@pytest.mark.filterwarnings("error")
def test_plot_has_no_side_effects_and_renders_text_literally(name):
    shape, call, shows_text = CALLS[name]
    original_rc_params = dict(plt.rcParams)
    original_X = X.copy()
    figure = Figure()
    ax = figure.subplots(*shape)
    returned = call(ax)
    assert np.ravel(returned).tolist() == np.ravel(ax).tolist() == figure.axes
    assert not plt.get_fignums()
    assert dict(plt.rcParams) == original_rc_params
    assert X.equals(original_X)

    with plt.rc_context({"svg.fonttype": "none"}):
        figure.savefig(file := io.StringIO(), format="svg")
    literal = [">$z_$<", r">\$1 &amp; &lt;b&gt;$^$&lt;/b&gt;<"]
    assert all(text in file.getvalue() for text in literal) == shows_text


@pytest.mark.parametrize("name", [*CALLS, "kmeans_animation"])
def test_docstring_example(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (example,) = doctest.DocTestFinder().find(getattr(plot, name), globs={})
    results = doctest.DocTestRunner().run(example)
    assert results.attempted and not results.failed
