import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from polars.testing import assert_frame_equal

import covey

da = pytest.importorskip("dask.array")
dd = pytest.importorskip("dask.dataframe")

MEANS = np.repeat([[0, 0], [12, 0], [0, 12]], [400, 300, 200], axis=0)
X = np.random.default_rng(0).normal(size=(900, 2)) + MEANS
FRAME = pd.DataFrame(X, columns=["a", "b"]).assign(shop=["north", "south", "east"] * 300)


@pytest.mark.usefixtures("active_client")
@pytest.mark.parametrize(
    ("local_data", "dask_data"),
    [(X, da.from_array(X, chunks=((100, 0, 800), 2))), (FRAME, dd.from_pandas(FRAME, npartitions=4))],
)
def test_find_clusters_matches_in_memory_result(local_data, dask_data):
    result = covey.find_clusters(dask_data)
    assert_array_equal(result.labels, covey.find_clusters(local_data).labels)
    assert_array_equal(result.assign(dask_data).compute(), result.labels)


@pytest.mark.parametrize("filename", ["shops.parquet", "shops.csv"])
def test_cluster_command_with_scheduler(client, covey_command, filename):
    if filename.endswith("parquet"):
        FRAME.to_parquet(filename)
    else:
        FRAME.to_csv(filename, index=False)
    outcome = covey_command("cluster", filename, "--scheduler", client.scheduler.address, "--json")
    assert outcome.status == 0
    assert json.loads(outcome.out)["n_clusters"] == 3
    assert_array_equal(pl.read_csv("shops-clusters/rows.csv")["cluster"], covey.find_clusters(FRAME).labels)


@pytest.mark.parametrize("output_format", ["csv", "parquet"])
@pytest.mark.parametrize("input_name", ["orders[2024].parquet", "orders"])
def test_written_rows_equal_those_of_a_local_run(client, covey_command, input_name, output_format):
    frame = pl.DataFrame(X, schema=["a", "b"]).with_columns(
        id=pl.Series([None, *range(2**60, 2**60 + 899)]),
        address=pl.struct(floor=pl.int_range(900) % 3),
        price=pl.lit("1.10").cast(pl.Decimal(9, 2)),
        day=pl.date(2024, 1, 31),
    )
    frame.write_parquet("orders[2024].parquet")
    frame.with_columns(year=pl.int_range(900) // 500).write_parquet("orders", partition_by="year")
    arguments = ["cluster", input_name, "--format", output_format, "--out"]
    assert covey_command(*arguments, "local").status == 0
    assert covey_command(*arguments, "remote", "--scheduler", client.scheduler.address).status == 0
    local, remote = (
        getattr(pl, f"read_{output_format}")(f"{name}/rows.{output_format}") for name in ("local", "remote")
    )
    assert_frame_equal(remote, local, check_exact=True)
    assert remote["id"].equals(frame["id"])
