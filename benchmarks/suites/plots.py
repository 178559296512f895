"""Plots

Each time runs from the call to a finished PNG in memory, at the default size. The baseline is what one would
write by hand: matplotlib's `scatter` of the same points in the same colors. The aim is a million points in
under 2 s.
"""

import io
import time

import numpy as np

from benchmarks.data import make_blobs
from benchmarks.harness import Case, ResultMismatch, format_table

N = 1_000_000


def render_png(axes):
    import matplotlib.pyplot as plt

    figure = np.ravel(axes)[0].figure
    figure.savefig(file := io.BytesIO(), format="png")
    plt.close(figure)
    return file


def make_labeled_blobs(n_rows, n_columns=2):
    from covey.cluster import KMeans

    X = make_blobs(n_rows, n_columns, 8)
    return X, KMeans(8, random_state=0).fit_predict(X)


def make_runner(draw):
    """Draw on axes that fill the picture and have fixed limits, so that two pictures can be compared."""

    def render_plot(data):
        from matplotlib.figure import Figure

        ax = Figure().add_axes((0, 0, 1, 1))
        draw(*data, ax)
        ax.set(aspect="auto", xlim=(-12, 12), ylim=(-12, 12))
        return render_png(ax)

    return render_plot


def run_covey(X, labels, ax):
    from covey import plot

    plot.scatter(X, labels, legend=False, ax=ax)


def run_matplotlib(X, labels, ax):
    from matplotlib.colors import to_rgba_array

    from covey._reporting.colors import CLUSTER_COLORS

    ax.scatter(*X.T, s=2, c=to_rgba_array(CLUSTER_COLORS)[labels], linewidths=0)


def check_agreement(data, *images):
    from PIL import Image

    actual, expected = (np.asarray(Image.open(image).convert("L")) < 235 for image in images)
    if (fraction := np.mean(actual == expected)) < 0.9:
        raise ResultMismatch(f"foreground masks agree on {fraction:.0%} of the pixels")
    return f"foreground masks agree on {fraction:.0%} of the pixels"


CASES = [
    Case(
        f"scatter, {n:,} points",
        lambda n=n: make_labeled_blobs(n),
        make_runner(run_covey),
        {"matplotlib": make_runner(run_matplotlib)},
        check_agreement,
        single_run=["matplotlib"] if n == N else [],
    )
    for n in (5000, 100_000, N)
]


def build_report():
    from covey import plot
    from covey.cluster import KMeans

    (X, labels), (wide, wide_labels), (huge, huge_labels) = (
        make_labeled_blobs(N),
        make_labeled_blobs(N, 16),
        make_labeled_blobs(10 * N),
    )
    words, names, model = np.array(list("abcdefgh"))[labels], np.arange(N).astype(str), KMeans(8).fit(X)
    iter_calls = {
        "`scatter`": lambda: plot.scatter(X, labels),
        "`scatter`, text labels matched to a reference": lambda: plot.scatter(X, words, reference=labels),
        "`scatter`, 16 columns": lambda: plot.scatter(wide, wide_labels),
        "`scatter`, ten million rows": lambda: plot.scatter(huge, huge_labels),
        "`projection`, 20 names": lambda: plot.projection(X, labels, names=names),
        "`pair_plot`, 4 columns": lambda: plot.pair_plot(wide, wide_labels, columns=range(4)),
        "`silhouette`": lambda: plot.silhouette(X, labels),
        "`decision_regions`": lambda: plot.decision_regions(model, X, labels),
        "`score_by_k`, with its 9 fits": lambda: plot.score_by_k(X),
        "`restarts`, with its 600 fits": lambda: plot.restarts(X),
        "`k_distance`, with its search": lambda: plot.k_distance(X),
    }

    def measure_time(call):
        start = time.perf_counter()
        render_png(call())
        return time.perf_counter() - start

    rows = [
        (name, f"{min(measure_time(call), measure_time(call)):.2f} s") for name, call in iter_calls.items()
    ]
    return format_table(["A million rows", "Best of two"], rows)
