import errno
import json
import shlex
import subprocess
import sys
from contextlib import contextmanager
from html import unescape
from pathlib import Path

import polars as pl
import pytest
from numpy.testing import assert_array_equal

import covey
from covey._io.tables import sampling
from covey._utils import progress

FILES = ["clusters.csv", "model.covey", "report.html", "rows.csv"]


def read_directory(directory="shoppers-clusters"):
    return {path.name: path.read_bytes() for path in sorted(Path(directory).iterdir())}


def test_cluster_writes_four_files_and_prints_summary(covey_command, shoppers_csv, shoppers, result):
    status, out, err = covey_command("cluster", shoppers_csv)
    assert (status, err) == (0, "")
    assert out.startswith("3 distinct clusters in 300 rows\n")
    assert max(map(len, out.splitlines())) <= 110
    assert list(read_directory()) == FILES
    rows = pl.read_csv("shoppers-clusters/rows.csv")
    assert rows.columns == [*shoppers.columns, "cluster", "confidence", "cluster_name", "outlier"]
    assert rows[:, :6].equals(shoppers)
    assert_array_equal(rows["cluster"], result.labels)
    assert rows["cluster_name"].to_list() == [result.names[label] for label in result.labels]
    expected = read_directory()
    covey_command("cluster", shoppers_csv)
    assert read_directory() == expected


def test_json_flag_prints_only_json(covey_command, shoppers_csv):
    output = json.loads(
        covey_command("cluster", shoppers_csv, "--json", "--ignore", "visits", "--out", "o").out
    )
    assert (output["n_rows"], output["n_clusters"], output["verdict"]) == (300, 3, "distinct")
    assert output["columns_used"] == ["age", "spend"] and output["columns_skipped"]["visits"]
    assert sorted(Path(file).name for file in output["files"]) == list(read_directory("o"))


def test_assign_matches_cluster_output_and_applies_names(covey_command, shoppers_csv):
    covey_command("cluster", shoppers_csv, "--name", "2==SUM(A1)")
    status, out, _ = covey_command("assign", "shoppers-clusters/model.covey", shoppers_csv)
    assert status == 0 and "150" in out
    assert Path("shoppers-assigned.csv").read_bytes() == read_directory()["rows.csv"]
    assert b",'=SUM(A1)" in read_directory()["rows.csv"] and b",'=SUM(A1)" in read_directory()["clusters.csv"]
    args = ("assign", "shoppers-clusters/model.covey", shoppers_csv, "--name", "0=Young", "--out")
    assert json.loads(covey_command(*args, "new.parquet", "--json").out)["sizes"] == [150, 100, 50]
    assert (pl.read_parquet("new.parquet")["cluster_name"] == "Young").sum() == 150
    assert len(covey_command(*args, "-").out.splitlines()) == 301


def test_report_command_and_script_reproduce_output(covey_command, shoppers_csv):
    options = [
        "--clusters",
        "2-4",
        "--columns",
        "age,spend",
        "--seed",
        "3",
        "--choose",
        "1",
        "--name",
        "0=It's",
    ]
    assert (
        covey_command("cluster", shoppers_csv, *options, "--missing", "-9", "--scale", "standard").status == 0
    )
    expected = read_directory()
    command, python = (
        unescape(block.split("</code>")[0])
        for block in expected["report.html"].decode().split("<pre><code>")[1:]
    )
    covey_command(*shlex.split(command.splitlines()[0])[1:], "--out", "again")
    exec(python)
    assert read_directory("again") == read_directory("clusters") == expected


def test_streamed_sorted_table_gets_correct_labels(covey_command, shoppers, true_labels, monkeypatch):
    rows = pl.concat([shoppers] * 8).sort("plan", descending=True)
    Path("parts").mkdir()
    for index, part in enumerate(rows.iter_slices(500)):
        part.write_parquet(f"parts/{index}.parquet")
    monkeypatch.setattr(sampling, "MAX_CACHED_BYTES", 100_000)
    args = ("cluster", "parts", "--format", "parquet", "--clusters", "3", "--json")
    assert json.loads(covey_command(*args).out)["n_rows_described"] < 2400
    covey_command("assign", "parts-clusters/model.covey", "parts", "--out", "assigned.parquet")
    written = pl.read_parquet("parts-clusters/rows.parquet")
    assert written[:, :6].equals(rows) and written.equals(pl.read_parquet("assigned.parquet"))
    assert_array_equal(written["cluster"], true_labels(rows))


@pytest.mark.parametrize("format", ["csv", "parquet"])
def test_full_disk_preserves_previous_output(covey_command, shoppers_csv, format):
    resource = pytest.importorskip("resource")
    covey_command("cluster", shoppers_csv, "--clusters", "2")
    before = read_directory()
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    for max_bytes in (2000, 40_000):  # The rows fail expected, then the report.
        resource.setrlimit(resource.RLIMIT_FSIZE, (max_bytes, limits[1]))
        try:
            status, _, err = covey_command(
                "cluster", shoppers_csv, "--clusters", "2", "--name", "0=New", "--format", format
            )
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        assert (status, err.count("\n")) == (1, 1)
        assert read_directory() == before


def test_failure_on_later_file_preserves_previous_output(covey_command, shoppers_csv, monkeypatch):
    covey_command("cluster", shoppers_csv, "--clusters", "2")
    before = read_directory()

    def raise_disk_full(*args):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(covey.Clusters, "save", raise_disk_full)
    assert "No space left" in covey_command("cluster", shoppers_csv).err
    assert read_directory() == before


def test_interrupt_during_write_preserves_previous_output(covey_command, shoppers_csv):
    covey_command("cluster", shoppers_csv, "--clusters", "2")
    before = read_directory()
    stages = []

    @contextmanager
    def show_stage(title, total):
        def advance_stage(steps):
            if title == "Writing rows":
                raise KeyboardInterrupt

        stages.append((title, total))
        yield advance_stage

    with progress.set_progress_display(show_stage):
        assert covey_command("cluster", shoppers_csv).status == 130
    assert {("Labeling rows", 300), ("Writing rows", 300)} <= set(stages)
    assert read_directory() == before


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ("cluster absent.csv", "absent.csv"),
        ("cluster header.csv", "no rows"),
        ("cluster shoppers.csv --columns agee", "did you mean 'age'"),
        ("cluster shoppers.csv --clusters lots", "not a number of clusters"),
        ("cluster shoppers.csv --clusters 301", "301"),
        ("cluster shoppers.csv --choose 50", "no runner-up 50"),
        ("cluster shoppers.csv --name Young", "as in 0="),
        ("cluster shoppers.csv --name 9=Young", "no cluster 9"),
        ("cluster shoppers.csv --out header.csv", "header.csv"),
        ("cluster rows.csv --out .", "is an input"),
        ("assign shoppers.csv model.covey", "not a covey model"),
        ("assign absent.covey shoppers.csv", "No such file"),
        ("assign model.covey shoppers.csv --out model.covey", "is an input"),
        ("assign model.covey shoppers.csv --out shoppers.csv", "is an input"),
        ("assign model.covey other.csv", "no column 'age'"),
    ],
)
def test_invalid_input_prints_one_line_and_writes_nothing(covey_command, shoppers_csv, result, args, message):
    Path("header.csv").write_text("a,b\n")
    Path("other.csv").write_text("a,b\n1,2\n")
    Path("rows.csv").write_bytes(shoppers_csv.read_bytes())
    result.save("model.covey")
    before = read_directory(".")
    status, out, err = covey_command(*args.split())
    assert (status, out, err.count("\n")) == (1, "", 1)
    assert message in err
    assert read_directory(".") == before


def test_control_characters_are_not_printed(covey_command, shoppers):
    shoppers.rename({"age": "age\x1b[2J", "plan": "plan\x07"}).write_parquet("control.parquet")
    status, out, _ = covey_command("cluster", "control.parquet", "--name", "0=\x1b]0;title")
    assert status == 0 and out.replace("\n", "").isprintable()


def test_demo_clusters_wine_data(covey_command):
    status, out, _ = covey_command("demo")
    assert status == 0 and "178 rows" in out
    assert set(FILES) < set(read_directory("demo-clusters"))


def test_cluster_command_avoids_slow_imports(shoppers_csv, tmp_path):
    slow_modules = "{'sklearn', 'matplotlib', 'pandas', 'pyarrow', 'scipy.stats', 'rich'}"
    script = (
        f"import atexit, sys; atexit.register(lambda: print({slow_modules} & set(sys.modules)));"
        "from covey._cli.main import main; main()"
    )
    run = subprocess.run(
        [sys.executable, "-c", script, "cluster", shoppers_csv], cwd=tmp_path, capture_output=True, text=True
    )
    assert (run.returncode, run.stdout.splitlines()[-1]) == (0, "set()")


def test_penguin_clusters_are_described_by_species(shared_data):
    result = covey.find_clusters(shared_data / "tables" / "penguins.csv")
    assert (result.n_rows, result.n_unassigned) == (344, 2)
    assert any("species is Gentoo" in text for text in result.describe()["also"])
