"""The memory limit for formats that are loaded whole, and in which a small file can describe a huge table."""

from pathlib import Path

from covey._utils.exceptions import InputError

# A file may take the larger of this size and this multiple of its own size. The ratio trades the memory that
# a hostile file can claim against the rejection of large, very sparse tables.
_MAX_BYTES = 512 << 20
_MAX_EXPANSION_RATIO = 500


def check_memory(n_bytes: float, path: Path, remedy: str = "save it as CSV or Parquet") -> None:
    """Raise InputError if `n_bytes`, the memory needed to load `path`, is out of proportion to its size."""
    max_bytes = max(_MAX_BYTES, _MAX_EXPANSION_RATIO * path.stat().st_size)
    if n_bytes > max_bytes:
        raise InputError(f"would expand past the limit of {max_bytes >> 20:,} MB in memory; {remedy}.")
