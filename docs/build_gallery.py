"""Run the examples, and write gallery.md and its images from them.

python docs/build_gallery.py DATA_DIRECTORY [NAME ...]
"""

import ast
import runpy
import shutil
import sys
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import matplotlib.pyplot as plt

import covey

DOCS = Path(__file__).resolve().parent
EXAMPLES = DOCS.parent / "examples"
IMAGES = DOCS / "images" / "gallery"

SECTIONS = {
    "Clusters": [
        "iris_pairs",
        "how_many_blobs",
        "kmeans_converging",
        "stable_centers",
        "kmeans_failing",
        "which_scaler",
        "kmeans_and_dbscan",
        "choosing_eps",
        "silhouette_misleads",
        "million_points",
    ],
    "Colors": ["flower_palette"],
    "Features": ["standardize_first", "basketball_shots", "mystery_transform"],
    "Components": ["pca_digits", "film_map", "pca_faces", "pca_paintings"],
}
# The external data that a script requires, relative to DATA_DIRECTORY.
REQUIRED_DATA = {
    "basketball_shots": "course/NBA_xy_features.csv",
    "film_map": "course/movie_ratings.csv",
    "pca_faces": "faces/olivetti.npz",
    "pca_paintings": "paintings",
}
# The output of these scripts reproduces images that the project has no license to publish.
UNPUBLISHED_IMAGES = {"pca_faces", "pca_paintings"}

INTRODUCTION = """# Gallery

Each script in [examples/](../examples) is self-contained, and saves its image in the current directory:

```sh
python examples/iris_pairs.py
```

The plotting functions are documented in [Plots](plots.md).
`docs/build_gallery.py` writes this page from the scripts."""


def run_example(name: str, arguments: list[Path], directory: Path) -> Path:
    """Run a script as `__main__` in `directory`, and return the path of the image that it saved."""
    script = str(EXAMPLES / f"{name}.py")
    plt.switch_backend("agg")
    with chdir(directory), patch.object(sys, "argv", [script, *map(str, arguments)]):
        runpy.run_path(script, run_name="__main__")
    plt.close("all")
    (image,) = directory.glob(f"{name}.*")
    return image


def render_entry(name: str) -> str:
    """Return the Markdown for one script. Its docstring is a title, a description, and optional notes."""
    docstring = ast.get_docstring(ast.parse((EXAMPLES / f"{name}.py").read_text("utf-8")))
    title, description, *notes = docstring.split("\n\n")
    title = title.removesuffix(".")
    images = [f"![{title}](images/gallery/{path.name})" for path in IMAGES.glob(f"{name}.*")]
    if not images:
        images = ["The output is not shown, because the project has no license to publish its source images."]
    return "\n\n".join([f"### {title}", description, *images, f"[{name}.py](../examples/{name}.py)", *notes])


def render_page() -> str:
    parts = [INTRODUCTION]
    for section, names in SECTIONS.items():
        parts += [f"## {section}", *map(render_entry, names)]
    return "\n\n".join(parts) + "\n"


def build_image(name: str, data_directory: Path) -> None:
    """Run a script, and store its image in the gallery, quantized to save space."""
    arguments = [(data_directory / REQUIRED_DATA[name]).resolve()] if name in REQUIRED_DATA else []
    with TemporaryDirectory() as directory, plt.rc_context({"savefig.dpi": 130}):
        image = run_example(name, arguments, Path(directory))
        # flower_palette compares a photo with quantized copies, so it must not be quantized itself.
        if image.suffix == ".png" and name != "flower_palette":
            with covey.allow_overwrite():
                covey.quantize(image, dither=0, keep="white", out=IMAGES / image.name)
        else:
            shutil.copyfile(image, IMAGES / image.name)


def main(data_directory: str, *selected_names: str) -> None:
    published = [name for names in SECTIONS.values() for name in names if name not in UNPUBLISHED_IMAGES]
    for name in selected_names or published:
        build_image(name, Path(data_directory))
    (DOCS / "gallery.md").write_text(render_page(), "utf-8")


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    main(*sys.argv[1:])
