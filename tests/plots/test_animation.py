import matplotlib.pyplot as plt
import numpy as np
import pytest
from matplotlib.animation import writers
from matplotlib.figure import Figure
from PIL import Image

from covey import InputError, plot
from covey.cluster import KMeans

INITIAL_CENTERS = [[-1, 0], [1, 0], [4, 3]]


def make_small_axes():
    return Figure((2, 2), dpi=50).subplots()


def test_gif_has_two_frames_per_iteration_and_ends_at_fit(blobs, tmp_path):
    model = KMeans(3, init=INITIAL_CENTERS).fit(blobs[0])
    ax = make_small_axes()
    plot.kmeans_animation(blobs[0], 3, init=INITIAL_CENTERS, out=tmp_path / "run.GIF", ax=ax)
    with Image.open(tmp_path / "run.GIF") as gif:
        assert gif.n_frames in (2 * model.n_iter_ + 1, 2 * model.n_iter_ + 2)
    points, trajectories, centers = ax.collections
    np.testing.assert_allclose(centers.get_offsets(), model.cluster_centers_)
    np.testing.assert_array_equal(points.get_facecolor()[:, :3], centers.get_facecolor()[model.labels_, :3])
    assert [trajectory[0].tolist() for trajectory in trajectories.get_segments()] == INITIAL_CENTERS
    assert ax.get_title() == f"Converged after {model.n_iter_} iterations"
    assert ax.get_xlabel() == f"inertia {model.inertia_:.0f}"
    assert [path.name for path in tmp_path.iterdir()] == ["run.GIF"]


def test_html_repr_embeds_frames_and_closes_figure():
    X = np.random.default_rng(0).normal(size=(40, 5)).astype(np.float32)
    animation = plot.kmeans_animation(X, 2, max_iter=1)
    ax = plt.gca()
    assert "data:image/png" in animation._repr_html_()
    assert ax.get_title() == "Stopped after 1 iteration"
    assert not plt.get_fignums()


@pytest.mark.skipif(not writers.is_available("ffmpeg"), reason="ffmpeg is not installed")
def test_mp4_output(blobs, tmp_path):
    plot.kmeans_animation(blobs[0], 3, out=tmp_path / "run.mp4", ax=make_small_axes())
    assert (tmp_path / "run.mp4").read_bytes()[4:8] == b"ftyp"


@pytest.mark.parametrize(("name", "message"), [("run.mp4", "needs ffmpeg"), ("run.png", "use .gif or .mp4")])
def test_unsupported_output_raises_before_creating_figure(blobs, tmp_path, name, message):
    with (
        plt.rc_context({"animation.ffmpeg_path": str(tmp_path / "absent")}),
        pytest.raises(InputError, match=message),
    ):
        plot.kmeans_animation(blobs[0], 3, out=tmp_path / name)
    assert not plt.get_fignums()
