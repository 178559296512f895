"""Recognizes an output that has no recorded checksum: one from release 0.2.0, or from another machine.

A signature shows that covey created the file, but not that nobody has edited it since.
"""

import re
import zipfile
from pathlib import Path

# Enough for the header of the widest table.
_MAX_HEADER_BYTES = 2**24
_PREFIX_BYTES = 2**12
_PREFIX_PATTERN = re.compile(
    r"<!doctype html>\n.* · covey</title>\n<style>\n"  # A report.
    r'|\{\n  "colors": \[\n    \{\n      "hex"'  # The palettes.
    r"|:root \{\n  --color-1: #"
    r"|GIMP Palette\nName: covey\n",
    re.DOTALL,
)
# The patterns allow for the suffix that a column gets if the input has one of the same name.
_HEADER_PATTERN = re.compile(
    r",(cluster|segment)[^,]*,confidence[^,]*,\1_name[^,]*(,outlier[^,]*)?$"  # Labeled rows.
    r"|^(cluster|segment),name,rows,share,stability,"
    r"|^component,variance,share,cumulative_share$"
    r"|^alcohol,malic_acid,.*,proline,grape$"  # The table of `covey demo`.
)
# Other programs write these too, so they are evidence only beside covey's report.
_GENERIC_HEADER_PATTERN = re.compile(
    r"(^|,)(PC|UMAP)1[^,]*(,\2\d+[^,]*)*$"  # Scores and loadings.
    r"|,\"?predicted [^,]*$"
)
# A run writes its report last. Copying a directory may stamp the other files a little later.
_MAX_SECONDS_AFTER_REPORT = 2
_WORKBOOK_PROPERTIES = "docProps/core.xml"
_REPORT_NAME = "report.html"
_PREVIEW_NAMES = ("mean.png", "components.png", "reconstructions.png")


def has_output_signature(path: Path) -> bool:
    """Return whether the file has the structure of one of covey's outputs."""
    try:
        return _match_signature(path)
    except Exception:  # The parsers raise many unrelated exception types on a damaged file.
        return False


def is_from_report_run(path: Path) -> bool:
    """Return whether covey's report lies beside the file, and the file was not modified after it."""
    report_path = path.with_name(_REPORT_NAME)
    return (
        has_output_signature(report_path)
        and path.stat().st_mtime <= report_path.stat().st_mtime + _MAX_SECONDS_AFTER_REPORT
    )


def _match_signature(path: Path) -> bool:
    if path.name in _PREVIEW_NAMES and is_from_report_run(path):
        return True
    with path.open("rb") as file:
        prefix = file.read(_PREFIX_BYTES)
        file.seek(0)
        first_line = file.readline(_MAX_HEADER_BYTES)
    if prefix.startswith(b"PK\3\4"):
        with zipfile.ZipFile(path) as archive:
            if _WORKBOOK_PROPERTIES in archive.namelist():
                with archive.open(_WORKBOOK_PROPERTIES) as member:
                    return b"<cp:lastModifiedBy>covey<" in member.read(_PREFIX_BYTES)
            return path.suffix != ".zip" and archive.namelist()[0] == "model.json"
    if prefix.startswith(b"\x89PNG"):
        return _is_reproduced_by_encoder(path)
    if prefix.startswith((b"GIF8", b"RIFF")):  # Pillow encodes these, so only a default name is evidence.
        return any(name.endswith("-quantized") for name in (path.stem, *path.parent.parts))
    if prefix.startswith(b"PAR1"):
        import polars as pl

        with path.open("rb") as file:
            return _match_header(",".join(pl.read_parquet_schema(file)), path)
    text = prefix.decode(errors="replace").replace("\r\n", "\n").lstrip()
    header = first_line.decode(errors="replace").rstrip().replace("\t", ",")
    return bool(_PREFIX_PATTERN.match(text)) or _match_header(header, path)


def _match_header(header: str, path: Path) -> bool:
    if _HEADER_PATTERN.search(header):
        return True
    is_generic = path.name != _REPORT_NAME and _GENERIC_HEADER_PATTERN.search(header) is not None
    return is_generic and is_from_report_run(path)


def _is_reproduced_by_encoder(path: Path) -> bool:
    from PIL import Image

    from covey._io.images.writer import encode_image

    with Image.open(path) as image:
        return image.mode == "P" and encode_image(image, "png") == path.read_bytes()
