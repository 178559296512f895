"""Totals and subtotals, which are recognized by their arithmetic."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from covey._io.tables.total_search import find_total_rows
from covey._io.tables.writer import write_rows
from tests.tables.samples import format_csv

HEADER = ["shop", "food", "drink", "other"]


def make_values(n_rows, n_columns=3, mean=100, seed=0):
    return np.random.default_rng(seed).normal(mean, 20, (n_rows, n_columns))


def add_totals(group, is_above):
    """Return the rows of `group`, a matrix or a nested list of them, a mask of the totals, and the sum."""
    if isinstance(group, np.ndarray):
        rows = list(group)
        is_total = [False] * len(group)
        total = np.nansum(group, axis=0)
    else:
        children = [add_totals(child, is_above) for child in group]
        rows = [row for child in children for row in child[0]]
        is_total = [flag for child in children for flag in child[1]]
        total = sum(child[2] for child in children)
    if is_above:
        return [total, *rows], [True, *is_total], total
    return [*rows, total], [*is_total, True], total


def find_rows(X):
    return find_total_rows(np.array(X, float), np.zeros(len(X), bool))


@pytest.mark.parametrize("is_above", [False, True])
@pytest.mark.parametrize("mean", [0, 100])
@pytest.mark.parametrize("decimals", [1, 15])
@pytest.mark.parametrize("n_columns", [2, 8])
def test_nested_totals_of_rounded_values(is_above, mean, decimals, n_columns):
    groups = np.split(make_values(60, n_columns, mean), [7, 8, 20, 22, 35, 41, 50])
    rows, is_total, _ = add_totals([groups[:3], groups[3:6], groups[6:]], is_above)
    assert_array_equal(find_rows(np.round(rows, decimals)), np.flatnonzero(is_total))


@pytest.mark.parametrize("is_above", [False, True])
def test_subtotals_of_one_integer_column(is_above):
    rows, is_total, _ = add_totals(np.split(make_values(60, 1).round(), 6), is_above)
    assert_array_equal(find_rows(rows), np.flatnonzero(is_total))


def test_blank_cells_and_columns_that_are_not_additive():
    values = make_values(40, 5).round(2)
    values[::7, 1] = np.nan
    rows, is_total, _ = add_totals(np.split(values, 4), is_above=False)
    X = np.array(rows)
    X[is_total, 2:4] = [101.37, np.nan]
    X[:, 4] = 2024
    assert_array_equal(find_rows(X), np.flatnonzero(is_total))


@pytest.mark.parametrize("index", [0, 17, 30])
def test_grand_total_at_any_position(index):
    values = make_values(30).round(1)
    assert find_rows(np.insert(values, index, values.sum(axis=0), axis=0)).tolist() == [index]


@pytest.mark.parametrize("step", [1, -1])
def test_mean_and_total(step):
    values = make_values(30, 4).round(2)
    summary = [values.sum(axis=0), values.mean(axis=0)][::step]
    assert find_rows([*values, *summary]).tolist() == [30, 31]


ORDINARY_DATA = {
    "normal": lambda rng, shape: rng.normal(size=shape).round(1),
    "heavy tails": lambda rng, shape: rng.lognormal(3, 2, shape).round(),
    "ratings": lambda rng, shape: rng.integers(1, 6, shape),
    "sparse counts": lambda rng, shape: rng.poisson(0.5, shape),
    "round prices": lambda rng, shape: rng.integers(1, 9, shape) * 250,
    "proportional": lambda rng, shape: rng.integers(1, 9, (shape[0], 1)) * rng.integers(1, 99, shape[1]),
    "correlated": lambda rng, shape: rng.integers(1, 30, (shape[0], 1)) + rng.integers(0, 2, shape),
    "cumulative": lambda rng, shape: rng.integers(0, 20, shape).cumsum(axis=0),
    "duplicates": lambda rng, shape: rng.integers(1, 999, shape).repeat(2, axis=0),
    "doses": lambda rng, shape: np.resize([1, 2, 3], shape[0])[:, None] * rng.integers(1, 99, shape[1]),
}


@pytest.mark.parametrize("kind", ORDINARY_DATA)
def test_ordinary_data_has_no_totals(kind):
    rng = np.random.default_rng(0)
    for n_rows in (4, 8, 20, 60, 500):
        for n_columns in (1, 2, 3, 6, 12):
            assert not len(find_rows(ORDINARY_DATA[kind](rng, (n_rows, n_columns))))


def test_recurrence_has_no_totals():
    rows = [np.array([137.21, 58.03]), np.array([12.77, 301.19])]
    for _ in range(20):
        rows.append(rows[-1] + rows[-2])
    assert not len(find_rows(rows))


def test_isolated_sum_in_a_long_table_is_data():
    values = make_values(100).round(3)
    values[50] = values[48] + values[49]
    assert not len(find_rows(values))


def format_report(rows, is_total, label="Итого по району", format_number="{:.2f}".format, **dialect):
    labels = [label if flag else f"Shop {index}" for index, flag in enumerate(is_total)]
    cells = [[name, *map(format_number, row)] for name, row in zip(labels, rows, strict=True)]
    return format_csv([HEADER, *cells], **dialect)


@pytest.mark.parametrize(
    ("format_number", "delimiter"),
    [("{:.2f}".format, ","), ("${:,.2f}".format, ","), (lambda x: f"{x:.2f}".replace(".", ","), ";")],
)
def test_totals_are_left_out_of_the_values_and_the_output(open_content, tmp_path, format_number, delimiter):
    values = make_values(30).round(2)
    rows, is_total, _ = add_totals(np.split(values, 3), is_above=False)
    text = format_report(rows, is_total, format_number=format_number, delimiter=delimiter)
    table = open_content(text + "\nSource: the ledger\n")
    assert_array_equal(table.read_all()[HEADER[1:]].to_numpy(), values)
    assert "4 rows of totals (the first is data row 11, 'Итого по району')" in table.data_loss_notes[-1]
    write_rows(table, tmp_path / "rows.csv", lambda batch: {"n": np.arange(batch.frame.height)})
    assert "Итого" not in (tmp_path / "rows.csv").read_text(encoding="utf-8")


@pytest.mark.usefixtures("small_memory_limits")
@pytest.mark.parametrize(("n_groups", "is_above"), [(1, False), (1, True), (2, False), (200, True)])
def test_totals_in_a_streamed_file(open_content, n_groups, is_above):
    values = make_values(5000).round(2)
    rows, is_total, _ = add_totals(np.split(values, n_groups) if n_groups > 1 else values, is_above)
    table = open_content(format_report(rows, is_total))
    assert table.is_streamed
    assert_array_equal(table.read_all()[HEADER[1:]].to_numpy(), values)


@pytest.mark.parametrize("label", ["Sum", "Total", "Mean"])
def test_data_row_with_the_name_of_a_total_stays(open_content, label):
    table = open_content(format_report(make_values(20), [False] * 19 + [True], label))
    assert table.read_all()["shop"][-1] == label


def test_labeled_total_may_count_unlisted_rows(open_content):
    values = make_values(20)
    table = open_content(format_report([*values, 1.2 * values.sum(axis=0)], [False] * 20 + [True], "Total"))
    assert table.n_rows == 20
