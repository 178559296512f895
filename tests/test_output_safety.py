"""Every command and save method refuses, before it starts, to replace a file of the user's."""

import os
import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from PIL import Image

import covey
from covey._io.tables.table import Table
from covey._workflows.quantization.quantizer import Quantizer

OUTPUTS_BY_COMMAND = {
    "cluster in/table.csv --clusters 2 --out out": ["rows.csv", "clusters.csv", "model.covey", "report.html"],
    "reduce in/table.csv --out out": ["scores.csv", "variance.csv", "loadings.csv", "report.html"],
    "features in/table.csv --target y --out out": ["rows.csv", "report.html"],
    "assign saved.covey in/table.csv --out out/new.csv": ["new.csv"],
    "quantize in --out out": ["image.png"],
    "quantize in/image.png --out out/small.gif": ["small.gif"],
    "palette in --out out/colors.css": ["colors.css"],
}


@pytest.fixture(scope="module")
def frame():
    x = np.random.default_rng(0).normal(size=40) + np.repeat([0, 9], 20)
    return pl.DataFrame({"x": x, "y": 2 * x + 1, "note": "=1+1"})


@pytest.fixture(scope="module")
def clusters(frame):
    return covey.find_clusters(frame, 2)


@pytest.fixture(autouse=True)
def write_inputs(frame, clusters, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", Image.MAX_IMAGE_PIXELS)
    for name in "in", "out":
        Path(name).mkdir()
    frame.write_csv("in/table.csv")
    Image.fromarray(np.random.default_rng(0).integers(0, 256, (40, 40, 3), np.uint8)).save("in/image.png")
    clusters.save("saved.covey")


@pytest.fixture
def forbid_work(monkeypatch):
    for owner, name in (Table, "__init__"), (Quantizer, "fit"), (Quantizer, "quantize_pixels"):
        monkeypatch.setattr(owner, name, lambda *arguments, **keywords: pytest.fail("the work started"))


def read_outputs():
    return {path.name: path.read_bytes() for path in Path("out").iterdir()}


@pytest.mark.parametrize(
    ("command", "name"),
    [
        *((command, name) for command, names in OUTPUTS_BY_COMMAND.items() for name in names),
        ("demo --out out", "demo-wine.csv"),
        ("demo --out out", "rows.csv"),
    ],
)
def test_command_refuses_foreign_file(covey_command, forbid_work, command, name):
    Path("out", name).write_text("mine")
    status, out, err = covey_command(*command.split())
    assert (status, out, err.count("\n")) == (1, "", 1)
    assert all(text in err for text in (name, "--overwrite", "--out"))
    assert read_outputs() == {name: b"mine"}


@pytest.mark.parametrize("command", OUTPUTS_BY_COMMAND)
def test_command_overwrites_on_request_and_then_replaces_its_outputs(covey_command, command):
    names = OUTPUTS_BY_COMMAND[command]
    Path("out", names[0]).write_text("mine")
    for flags in ["--overwrite"], []:
        assert covey_command(*command.split(), *flags)[::2] == (0, "")
        assert set(read_outputs()) == set(names) and read_outputs()[names[0]] != b"mine"


@pytest.mark.parametrize(
    "command",
    [
        "cluster in --out in",
        "reduce in --out in/deep/out",
        "features in --target y --out link/out",
        "assign saved.covey in --out in/new.csv",
        "quantize in --out in/small",
        "palette in --out in/colors.png",
    ],
)
def test_output_inside_input_directory_is_refused(covey_command, forbid_work, command):
    Path("link").symlink_to("in")
    status, _, err = covey_command(*command.split(), "--overwrite")
    assert status == 1 and "inside the input directory" in err and "--out" in err
    assert len(list(Path("in").iterdir())) == 2


def test_save_methods_refuse_and_name_their_keyword(clusters):
    Path("out/rows.csv").write_text("mine")
    for save in clusters.save, clusters.save_rows, clusters.save_report, clusters.model.save:
        with pytest.raises(covey.InputError, match="another `path`"):
            save("out/rows.csv")
    with pytest.raises(covey.InputError, match="another `folder`"):
        clusters.save_all("out")
    with pytest.raises(covey.InputError, match="another `out`"):
        covey.quantize(np.zeros((2, 2)), out="in/image.png")
    with pytest.raises(covey.InputError, match="inside the input directory"):
        covey.find_clusters("in", 2).save_rows("in/rows.csv")
    assert read_outputs() == {"rows.csv": b"mine"}


@pytest.mark.parametrize("command", list(OUTPUTS_BY_COMMAND)[:5])
def test_outputs_without_record_are_backed_up_if_they_change(covey_command, frame, command):
    covey_command(*command.replace("--out out", "--out first").split())
    shutil.copytree("first", "out", copy_function=shutil.copyfile, dirs_exist_ok=True)
    earlier_contents = set(read_outputs().values())
    frame[1:].write_csv("in/table.csv")
    Image.new("RGB", (40, 40)).save("in/image.png")
    assert covey_command(*command.split()).status == 0
    backups = {path.read_bytes() for path in Path("out/.covey-backup").iterdir()}
    shutil.rmtree("out/.covey-backup")
    assert backups == earlier_contents - set(read_outputs().values())


def test_rerun_into_a_copied_directory_needs_no_backup(covey_command):
    command = ["cluster", "in/table.csv", "--clusters", "2", "--out"]
    covey_command(*command, "first")
    shutil.copytree("first", "out", copy_function=shutil.copyfile, dirs_exist_ok=True)
    assert covey_command(*command, "out")[::2] == (0, "")
    assert not Path("out/.covey-backup").exists()


def test_default_outputs_inside_an_image_directory_are_never_read(covey_command, monkeypatch):
    monkeypatch.chdir("out")
    for index, pixels in enumerate(np.random.default_rng(0).integers(0, 256, (4, 16, 16, 3), np.uint8)):
        Image.fromarray(pixels).save(f"{index}.png")
    commands = [[name, ".", "--json"] for name in ("palette", "reduce", "quantize")]
    outcomes = [covey_command(*command) for command in commands]
    assert [outcome[::2] for outcome in outcomes] == 3 * [(0, "")]
    assert [covey_command(*command) for command in commands] == outcomes
    assert len(list(Path("out-quantized").iterdir())) == 4


def test_default_output_inside_a_table_directory_is_never_read(covey_command, monkeypatch):
    monkeypatch.chdir("in")
    outcome = covey_command("cluster", ".", "--clusters", "2")
    assert outcome.status == 0 and covey_command("cluster", ".", "--clusters", "2") == outcome


def test_rows_without_record_need_a_report_that_is_as_recent(clusters):
    clusters.save_all("first")
    shutil.copyfile("first/rows.csv", "out/rows.csv")
    with pytest.raises(covey.InputError, match="earlier run"):
        clusters.save_all("out")
    shutil.copyfile("first/report.html", "out/report.html")
    os.utime("out/report.html", (0, 0))
    with pytest.raises(covey.InputError, match="earlier run"):
        clusters.save_all("out")


@pytest.mark.parametrize("command", ["cluster --clusters 2", "features --target y"])
def test_output_notes_reach_the_report(covey_command, command):
    Path("out/rows.parquet").write_text("earlier")
    covey_command(*command.split(), "in/table.csv", "--out", "out")
    report = read_outputs()["report.html"]
    assert b"leading apostrophe" in report and b"rows.parquet is from an earlier run" in report
