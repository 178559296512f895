import numpy as np
import pytest
from PIL import Image
from scipy.ndimage import gaussian_filter


@pytest.fixture(scope="session")
def photo():
    """A smooth random RGB field with noise, 120 × 160, in which nearly every pixel is distinct."""
    rng = np.random.default_rng(0)
    field = gaussian_filter(rng.normal(size=(120, 160, 3)), (12, 12, 0))
    noise = rng.normal(scale=2, size=field.shape)
    pixels = (128 + 45 * field / field.std() + noise).clip(0, 255).astype(np.uint8)
    pixels.flags.writeable = False
    return pixels


@pytest.fixture(scope="session")
def rgba_photo(photo):
    """The photo with an alpha channel: an opaque disk that fades into a transparent background."""
    y, x = np.mgrid[:120, :160]
    alpha = ((58 - np.hypot(y - 60, x - 80)) * 16).clip(0, 255).astype(np.uint8)
    return np.dstack([photo, alpha])


@pytest.fixture
def save_image(tmp_path):
    """A function that saves an array or an image under `tmp_path`, and returns the path."""

    def save(image, name="image.png", **options):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if not isinstance(image, Image.Image):
            image = Image.fromarray(np.asarray(image))
        image.save(path, **options)
        return path

    return save
