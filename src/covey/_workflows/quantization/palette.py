"""The `Palette` result and its file formats."""

import colorsys
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from covey._backend.block_matrix import ArrayMatrix
from covey._io.files import PathLike, write_atomically
from covey._io.images.writer import encode_image, make_indexed_image
from covey._utils.arrays import Array, FloatArray
from covey._utils.exceptions import InputError
from covey._utils.parameters import check_choice

_SORT_KEYS = ("share", "red", "green", "blue", "hue", "saturation", "value", "norm", "pc1")
_SWATCH_SIZE = 64  # In pixels.


@dataclass(frozen=True, eq=False)
class Palette:
    """The dominant colors of one or more images, as returned by `find_palette`.

    Attributes
    ----------
    rgba : uint8 array of shape (n_colors, 4)
        The sRGB colors, with alpha.
    shares : array of shape (n_colors,)
        The fraction of the visible pixels that is nearest to each color.
    """

    rgba: Array
    shares: FloatArray

    @property
    def colors(self) -> Array:
        """The colors without alpha, as a uint8 array of shape (n_colors, 3)."""
        return self.rgba[:, :3]

    @property
    def hex(self) -> list[str]:
        """The colors as "#rrggbb", or as "#rrggbbaa" if they are not opaque."""
        return ["#" + (color[:3] if color[3] == 255 else color).tobytes().hex() for color in self.rgba]

    def __len__(self) -> int:
        return len(self.rgba)

    def sorted(self, by: str = "share", *, reverse: bool = False) -> "Palette":
        """Return a sorted copy.

        Parameters
        ----------
        by : {"share", "red", "green", "blue", "hue", "saturation", "value", "norm", "pc1"}, default "share"
            "share" sorts in descending order, and the others in ascending order. "norm" is the distance
            from black. "pc1" is the first principal component of the colors, from its darker end.
        reverse : bool, default False
            Whether to sort in the opposite direction.
        """
        check_choice("by", by, _SORT_KEYS)
        rgb = self.colors / 255
        if by == "pc1":
            keys = _project_on_first_component(rgb)
        else:
            hsv = np.array([colorsys.rgb_to_hsv(*color) for color in rgb])
            all_keys = np.column_stack([-self.shares, rgb, hsv, np.linalg.norm(rgb, axis=1)])
            keys = all_keys[:, _SORT_KEYS.index(by)]
        order = np.argsort(-keys if reverse else keys, kind="stable")
        return Palette(self.rgba[order], self.shares[order])

    def to_dict(self) -> dict[str, Any]:
        """Return the JSON-serializable form that `save` writes and `covey palette --json` prints."""
        entries = zip(self.hex, self.rgba.tolist(), self.shares.tolist(), strict=True)
        colors = [
            {"hex": code, "rgb": rgba[:3], "alpha": rgba[3], "share": share} for code, rgba, share in entries
        ]
        return {"colors": colors}

    def save(self, path: PathLike) -> None:
        """Write a .json file, .css variables, a .gpl palette for GIMP, or a .png strip of equal swatches."""
        content = _ENCODERS[check_palette_path(path)](self)
        with write_atomically(path) as temporary_path:
            temporary_path.write_bytes(content)

    def __repr__(self) -> str:
        entries = (f"{code} {share:.1%}" for code, share in zip(self.hex, self.shares, strict=True))
        return f"Palette({', '.join(entries)})"

    def _repr_html_(self) -> str:
        swatches = "".join(
            f'<div title="{code}, {share:.1%}" style="flex:{share:.5f} 0 2px;background:{code}"></div>'
            for code, share in zip(self.hex, self.shares, strict=True)
        )
        return f'<div style="display:flex;height:3em">{swatches}</div>'


def check_palette_path(path: PathLike) -> str:
    """Return the lowercase suffix of `path`. Raise unless `Palette.save` supports it."""
    suffix = Path(path).suffix.lower()
    if suffix not in _ENCODERS:
        raise InputError(f"{path} has an unsupported suffix for a palette; use {', '.join(_ENCODERS)}.")
    return suffix


def _project_on_first_component(rgb: FloatArray) -> FloatArray:
    from covey._algorithms.pca.fit import fit_pca  # Imported on demand, to keep start-up short.

    axis = fit_pca(ArrayMatrix(rgb), 1).components[0] if len(rgb) > 1 else np.ones(3)
    return rgb @ (-axis if axis.sum() < 0 else axis)


def _encode_json(palette: Palette) -> bytes:
    return json.dumps(palette.to_dict(), indent=2).encode() + b"\n"


def _encode_css(palette: Palette) -> bytes:
    lines = [
        f"  --color-{i + 1}: {code}; /* {palette.shares[i]:.1%} */" for i, code in enumerate(palette.hex)
    ]
    return "\n".join([":root {", *lines, "}\n"]).encode()


def _encode_gpl(palette: Palette) -> bytes:
    entries = zip(palette.colors, palette.hex, strict=True)
    lines = [f"{red:3} {green:3} {blue:3}\t{code}" for (red, green, blue), code in entries]
    return "\n".join(["GIMP Palette", "Name: covey", "#", *lines, ""]).encode()


def _encode_png(palette: Palette) -> bytes:
    row = np.arange(len(palette)).astype(np.uint8).repeat(_SWATCH_SIZE)
    return encode_image(make_indexed_image(np.tile(row, (_SWATCH_SIZE, 1)), palette.rgba), "png")


_ENCODERS = {".json": _encode_json, ".css": _encode_css, ".gpl": _encode_gpl, ".png": _encode_png}
