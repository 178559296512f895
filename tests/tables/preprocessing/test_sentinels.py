"""The evidence that makes a number a missing-value code."""

import numpy as np
import pytest

from covey._io.tables.reader import open_table
from covey._preprocessing.fit import fit_preprocessor
from covey._preprocessing.sentinels import detect_sentinels


def detect_in(columns):
    sorted_columns = {name: np.sort(values).astype(float) for name, values in columns.items()}
    return {name: codes for name, codes in detect_sentinels(sorted_columns).items() if codes}


@pytest.mark.parametrize(
    ("name", "value", "count", "expected"),
    [
        ("price", 499, 100, {}),
        ("x", 999, 100, {}),
        ("price", 999, 20, {}),
        ("age", 999, 20, {"age": [999]}),
        ("price", -1, 100, {"price": [-1]}),
        ("profit", -100, 100, {}),
    ],
)
def test_frequent_value_is_data_without_evidence(rng, name, value, count, expected):
    assert detect_in({name: [*rng.integers(20, 80, 200), *[value] * count]}) == expected


def test_several_codes_on_one_side(rng):
    assert detect_in({"age": [*rng.integers(20, 80, 200), 998, 998, 999, 999]}) == {"age": [998, 999]}


def test_unconventional_code_needs_several_columns(rng):
    columns = {name: [*rng.uniform(-5, 40, 200), *[-200] * 9] for name in "abc"}
    assert detect_in(columns) == {name: [-200] for name in "abc"}
    assert detect_in({"a": columns["a"]}) == {}


@pytest.mark.parametrize("codes", [[9], [8, 9], [-1], [-9, 99]])
def test_codes_off_a_shared_scale(rng, codes):
    items = {name: [*rng.integers(1, 6, 100), *codes * 2] for name in "abcd"}
    others = {"age": [9, 9, 9, *range(10, 80)], "children": [*rng.integers(0, 5, 100), 9]}
    assert detect_in(items | others) == dict.fromkeys(items, codes)


def test_tails_of_counts_and_sparse_scales_are_data(rng):
    assert detect_in({f"n{index}": rng.geometric(0.5, 300) - 1 for index in range(200)}) == {}
    assert detect_in({name: rng.choice([0, 1, 3, 9], 100) for name in "abcd"}) == {}
    assert detect_in({"stars": [*rng.integers(1, 6, 100), 9, 9, 9]}) == {}


def test_real_items_with_nines(shared_data):
    frame = open_table(shared_data / "tables" / "personality_missing_as_9.csv.gz").read_all()
    expected = {name: [9] for name in frame.columns[:25] if frame[name].max() == 9}
    assert fit_preprocessor(frame).sentinels == expected
