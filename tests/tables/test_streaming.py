"""Streamed tables: a uniform sample, and batches with the same schema."""

import pickle

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy.stats import kstest

from covey import InputError, allow_overwrite
from covey._io.tables.reader import open_table
from covey._io.tables.writer import write_rows

N_ROWS = 10_000
FRAME = pl.DataFrame(
    {"row": np.arange(N_ROWS), "x": np.arange(N_ROWS) / 8, "side": ["left", "right"] * (N_ROWS // 2)}
)

pytestmark = pytest.mark.usefixtures("small_memory_limits")


@pytest.fixture(params=["csv", "parquet", "directory", "frame"])
def streamed_table(request, tmp_path):
    if request.param == "frame":
        return open_table(FRAME)
    path = tmp_path / "large"
    if request.param == "directory":
        path.mkdir()
        FRAME[:100].write_csv(path / "1.csv")
        FRAME[100:].write_csv(path / "2.csv")
    else:
        getattr(FRAME, f"write_{request.param}")(path)
    return open_table(path)


def test_sample_of_sorted_rows_is_uniform(streamed_table):
    rows, frame = streamed_table.sample(N_ROWS)
    assert streamed_table.is_streamed
    assert streamed_table.n_rows == N_ROWS
    assert 200 < len(rows) < N_ROWS / 10
    assert_frame_equal(frame, FRAME[rows])
    assert kstest(rows / N_ROWS, "uniform").pvalue > 0.01
    assert np.isin(streamed_table.sample(50, seed=1).rows, rows).all()


def test_batches_cover_every_row_in_order(streamed_table):
    batches = list(streamed_table.iter_batches())
    assert len(batches) > 5
    assert [batch.rows.start for batch in batches] == [batch.frame["row"][0] for batch in batches]
    assert_frame_equal(streamed_table.read_all(), FRAME)


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_output_is_streamed(streamed_table, tmp_path, suffix):
    write_rows(streamed_table, tmp_path / f"out.{suffix}", lambda batch: {"twice": batch.frame["row"] * 2})
    written = getattr(pl, f"read_{suffix}")(tmp_path / f"out.{suffix}")
    assert_frame_equal(written.cast(dict(FRAME.schema)), FRAME.with_columns(twice=pl.col("row") * 2))


def test_last_batch_keeps_the_schema_and_reports_failures(open_content):
    table = open_content("a,b,c\n" + "1,2,\n" * N_ROWS + "2.5,oops,late\n")
    schema = table.sample(N_ROWS).frame.schema
    assert all(batch.frame.schema == schema for batch in table.iter_batches())
    assert table.read_all().row(-1) == (2.5, None, "late")
    assert "1 cell of text counts as missing (the first is 'oops', in data row 10,001)" in table.notes[0]


def test_ragged_line_number_in_a_later_block(open_content):
    with pytest.raises(InputError, match="line 10,003 has 3 cells"):
        open_content("Title\na,b\n" + "1,2\n" * N_ROWS + "1,2,3\n" + "1,2\n" * N_ROWS)


def test_file_modified_between_passes_is_rejected(open_content, tmp_path):
    table = open_content("a,b\n" + "1,2\n" * N_ROWS)
    (tmp_path / "table.csv").write_text("a,b\n" + "1,2\n" * (2 * N_ROWS))
    with pytest.raises(InputError, match="changed"):
        for batch in table.iter_batches():
            assert batch.rows.start + batch.frame.height <= N_ROWS


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
@pytest.mark.parametrize("failure", [KeyboardInterrupt, OSError])
def test_interrupted_write_keeps_the_existing_file(tmp_path, suffix, failure):
    path = tmp_path / f"out.{suffix}"
    path.write_text("earlier")

    def compute_columns(batch):
        if batch.rows.start > N_ROWS / 2:
            raise failure
        return {"n": batch.frame["row"]}

    with allow_overwrite(), pytest.raises(failure):
        write_rows(open_table(FRAME), path, compute_columns)
    assert [(file, file.read_text()) for file in tmp_path.iterdir()] == [(path, "earlier")]


def test_unpickled_table_reopens_its_source(streamed_table):
    assert_frame_equal(pickle.loads(pickle.dumps(streamed_table)).read_all(), FRAME)


def test_unpickled_table_detects_a_modified_file(tmp_path):
    FRAME.write_csv(tmp_path / "large.csv")
    pickled = pickle.dumps(open_table(tmp_path / "large.csv"))
    FRAME.with_columns(side=pl.lit("up")).write_csv(tmp_path / "large.csv")
    with pytest.raises(InputError, match="changed"):
        pickle.loads(pickled).read_all()
