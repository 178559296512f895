import pytest

from covey._io.tables import sampling
from covey._io.tables.formats import decoding, frames
from covey._io.tables.options import ReadOptions
from covey._io.tables.reader import open_table


@pytest.fixture
def open_content(tmp_path):
    """A function that writes text or bytes to table.csv and opens it as a Table."""

    def open_file(content, **read_options):
        path = tmp_path / "table.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return open_table(path, ReadOptions(**read_options))

    return open_file


@pytest.fixture
def small_memory_limits(monkeypatch):
    """Make a table of a few thousand rows stream in many chunks."""
    monkeypatch.setattr(sampling, "MAX_CACHED_BYTES", 40_000)
    monkeypatch.setattr(frames, "_CHUNK_BYTES", 16_000)
    monkeypatch.setattr(decoding, "BLOCK_BYTES", 8_000)
