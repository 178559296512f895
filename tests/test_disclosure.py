"""Marker strings and values are planted in the input, and searched for in every output but the rows."""

import json
import re

import numpy as np
import pandas as pd
import polars as pl
import pytest

import covey
from covey._reporting.charts import Axis, Series, View, layout_chart, layout_scatter

N_ROWS = 200


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(0)
    group = np.arange(N_ROWS) % 2
    x = rng.integers(100_000, 200_000, N_ROWS) + 300_000 * group
    return pl.DataFrame(
        {
            "email": [f"MARKER{row}@example.org" for row in range(N_ROWS)],
            "ticket": [f"the MARKER printer {row} is out of paper again" for row in range(N_ROWS)],
            "x": x,
            "y": 2 * x + rng.integers(0, 50_000, N_ROWS),
            "diagnosis": np.array(["SECRET_A", "SECRET_B"])[group],
            "salary": ["SECRET_CELL", "987654321", *map(str, 7000 + 1000 * group[2:])],
        }
    )


def read_shared_outputs(result, directory):
    """Return the text of each output that does not hold the rows, by name."""
    paths = [path for path in result.save_all(directory) if path.stem != "rows"]
    texts = {path.name: path.read_text("utf-8", "replace") for path in paths}
    return texts | {"json": json.dumps(result.to_dict()), "text": str(result), "html": result._repr_html_()}


def find_markers(texts, markers):
    return [(name, marker) for name, text in texts.items() for marker in markers if marker in text]


@pytest.mark.parametrize("find", [covey.find_clusters, covey.find_features])
def test_outputs_hold_no_cell_path_or_ignored_column(frame, tmp_path, find):
    path = tmp_path / "PRIVATE_DIRECTORY" / "table.csv"
    path.parent.mkdir()
    frame.write_csv(path)
    result = find(path, "y" if find is covey.find_features else None, ignore=["diagnosis", "salary"])
    texts = read_shared_outputs(result, path.parent / "out")
    assert find_markers(texts, ["MARKER", "SECRET", "PRIVATE", "987654321", "987,654,321", "988M"]) == []
    numbers = set(re.findall(r"(?<![\d.])\d{6}(?![\d.])", texts["report.html"].replace(",", "")))
    numbers |= set(re.findall(r"(?<![\d.])\d{6}(?![\d.])", texts["report.html"]))
    assert not numbers & {str(value) for value in [*frame["x"], *frame["y"]] if value % 1000}
    assert "SECRET_CELL" in (path.parent / "out" / "rows.csv").read_text()


def test_pandas_index_is_not_embedded(frame, tmp_path):
    data = pd.DataFrame(frame.select("email", "x", "y").to_dict(as_series=False)).set_index("email")
    assert find_markers(read_shared_outputs(covey.find_clusters(data), tmp_path), ["MARKER"]) == []


def test_label_embeds_only_its_column(frame, tmp_path, covey_command):
    frame.write_csv("table.csv")
    assert covey_command("cluster", "table.csv", "--label", "Email", "--out", ".").status == 0
    report = (tmp_path / "report.html").read_text("utf-8")
    assert "MARKER7@example.org (row 8)" in report and "--label Email" in report and "printer" not in report
    assert b"MARKER" not in (tmp_path / "model.covey").read_bytes()
    assert "'email'" in covey_command("cluster", "table.csv", "--label", "emial").err


def test_describe_profiles_a_column_but_names_no_rare_level(frame, tmp_path):
    result = covey.find_clusters(frame.drop("salary"), describe=["y", "diagnosis", "email"])
    assert result.columns_used == ["x"]
    assert {"y: median", "diagnosis: share that is SECRET_A"} <= set(result.describe().columns)
    assert find_markers(read_shared_outputs(result, tmp_path), ["MARKER"]) == []


def test_point_positions_do_not_resolve_values():
    rng = np.random.default_rng(0)
    xy = rng.integers(0, 200, (500, 2)) * 5.0
    axis = Axis(limits=(0, 1000))
    pages = []
    for points in xy, xy + rng.uniform(-2, 2, xy.shape):
        chart = layout_chart([Series(*rng.permutation(points).T, "dots")], axis, axis)
        pages.append((chart["paths"][0][1], layout_scatter([View(points, axis, axis)])))
    assert pages[0] == pages[1]
