import numpy as np
import pytest
from PIL import Image

from docs.build_gallery import (
    DOCS,
    EXAMPLES,
    REQUIRED_DATA,
    SECTIONS,
    UNPUBLISHED_IMAGES,
    render_page,
    run_example,
)

EXAMPLE_NAMES = sorted(script.stem for script in EXAMPLES.glob("*.py"))
CASES = [(name, [REQUIRED_DATA[name]] if name in REQUIRED_DATA else []) for name in EXAMPLE_NAMES] + [
    ("basketball_shots", [REQUIRED_DATA["basketball_shots"], "course/nba_court.jpg"]),
    ("mystery_transform", ["course/mystery_data.npy"]),
]


@pytest.mark.parametrize(("name", "files"), CASES, ids=["+".join([name, *files]) for name, files in CASES])
@pytest.mark.filterwarnings("error")
def test_example_saves_nonblank_image(name, files, tmp_path, request):
    paths = [request.getfixturevalue("shared_data") / file for file in files]
    with Image.open(run_example(name, paths, tmp_path)) as image:
        assert np.mean(np.asarray(image.convert("L")) < 250) > 0.02


@pytest.mark.parametrize("name", REQUIRED_DATA)
def test_example_prints_usage_without_data(name, tmp_path):
    with pytest.raises(SystemExit, match=f"python {name}.py"):
        run_example(name, [], tmp_path)


def test_gallery_is_current_and_within_size_limit():
    images = list(DOCS.glob("images/gallery/*"))
    assert sorted(name for names in SECTIONS.values() for name in names) == EXAMPLE_NAMES
    assert {image.stem for image in images} == set(EXAMPLE_NAMES) - UNPUBLISHED_IMAGES
    assert sum(image.stat().st_size for image in images) < 3_000_000
    assert (DOCS / "gallery.md").read_text("utf-8") == render_page()
