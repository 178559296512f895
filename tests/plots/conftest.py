import matplotlib.pyplot as plt
import numpy as np
import pytest


@pytest.fixture(autouse=True)
def headless_backend():
    plt.switch_backend("agg")
    yield
    plt.close("all")


@pytest.fixture
def blobs():
    """300 rows in three well-separated clusters, and their labels."""
    labels = np.arange(300) % 3
    centers = np.array([[0, 0], [10, 0], [5, 9]])
    return centers[labels] + np.random.default_rng(0).normal(size=(300, 2)), labels


@pytest.fixture
def get_pixel_color():
    """A function that renders a figure and returns the RGB value at a point in data coordinates."""

    def read_pixel(ax, point):
        ax.figure.canvas.draw()
        pixels = np.asarray(ax.figure.canvas.buffer_rgba())[::-1]
        x, y = ax.transData.transform(point).astype(int)
        return pixels[y, x, :3].astype(int)

    return read_pixel
