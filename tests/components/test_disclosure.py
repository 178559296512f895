import numpy as np
import polars as pl
import pytest
from PIL import Image

import covey

pytestmark = pytest.mark.parametrize("method", ["pca", "umap"])

RNG = np.random.default_rng(0)
FRAME = pl.DataFrame(RNG.normal(size=(200, 3)), schema=list("abc")).with_columns(
    patient=pl.Series([f"Person {chr(65 + i % 26)}{i}" for i in range(200)]),
    income=pl.Series(["Confidential", *map(str, RNG.normal(size=199))]),
)
PIXELS = RNG.integers(256, size=(12, 6, 6), dtype=np.uint8)


def read_report(directory):
    return (directory / "report.html").read_text(encoding="utf-8")


def test_report_has_names_only_with_label(covey_command, tmp_path, method):
    FRAME.write_csv(tmp_path / "clinic.csv")
    arguments = ["reduce", tmp_path / "clinic.csv", "--method", method]
    assert covey_command(*arguments, "--out", "anonymous").status == 0
    page = read_report(tmp_path / "anonymous")
    assert "Person " not in page and str(tmp_path) not in page and '"row 200"' in page
    assert covey_command(*arguments, "--out", "named", "--label", "patient").status == 0
    assert all(name in read_report(tmp_path / "named") for name in FRAME["patient"])


def test_ignored_columns_are_only_in_the_written_rows(tmp_path, method):
    FRAME.write_csv(tmp_path / "clinic.csv")
    result = covey.find_components(tmp_path / "clinic.csv", ignore="patient,income", method=method)
    result.save_all(tmp_path / "out")
    for text in (read_report(tmp_path / "out"), str(result), str(result.to_dict()), str(result.names)):
        assert "Confidential" not in text and "Person " not in text
    scores = pl.read_csv(tmp_path / "out" / "scores.csv", infer_schema=False)
    assert scores["patient", "income"].equals(FRAME["patient", "income"])


def test_used_label_column_supplies_names_and_is_written(tmp_path, method):
    result = covey.find_components(FRAME, 2, "a,b,c", label="a", method=method)
    result.save_scores(tmp_path / "scores.parquet")
    assert result.names == pl.read_parquet(tmp_path / "scores.parquet")["a"].to_list() == FRAME["a"].to_list()


def test_report_has_file_names_only_with_label(tmp_path, method):
    for index, pixels in enumerate(PIXELS):
        Image.fromarray(pixels).save(tmp_path / f"scan-of-{index}.png")
    assert "scan-of" not in covey.find_components(tmp_path, method=method)._repr_html_()
    assert "scan-of-11.png" in covey.find_components(tmp_path, method=method, label="image")._repr_html_()
