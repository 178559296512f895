"""Currencies, units, magnitudes, limits and flags."""

import numpy as np
import polars as pl
import pytest

from tests.tables.samples import format_csv


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ([" $2,413.39 ", " $-   ", " $ -  ", "($5.00)", " $(7.50)"], [2413.39, 0, 0, -5, -7.5]),
        (["12,50 €", " -   € ", "1.300,00 €"], [12.5, 0, 1300]),
        ([" 12.50 ", " -   ", " (3.00)"], [12.5, 0, -3]),
        (["12.50 ", "-", "3.5"], [12.5, None, 3.5]),
        (["CHF 12.–", "Fr. 1'200.50"], [12, 1200.5]),
        (["Rs. 1,23,456", "Rs.500/-", "₹20"], [123456, 500, 20]),
        (["$5", "6 USD", "US$ 7", "8", "$.50"], [5, 6, 7, 8, 0.5]),
        (["100.50 Cr", "200.50 Dr", "3.00CR"], [100.5, -200.5, 3]),
        (["100.50", "100.50 CR"], [100.5, -100.5]),
        (["100.50+", "100.50-"], [100.5, -100.5]),
        (["€1.5K", "€2.5M", "€0", "€1.2bn", "€3m"], [1500, 2.5e6, 0, 1.2e9, 3e6]),
        (["1.1k", "2M", "900", "1B"], [1100, 2e6, 900, 1e9]),
        (["₹1.2 Cr", "₹85 Lakh", "₹40 L"], [1.2e7, 8.5e6, 4e6]),
        (["3 million", "1.5 billion"], [3e6, 1.5e9]),
        (["1,5 Mio. €", "300 Tsd. €"], [1.5e6, 3e5]),
        (["300 K", "273.15 K"], [300, 273.15]),
        (["5m", "12.5m"], [5, 12.5]),
        (["-3 dB", "40 dB"], [-3, 40]),
        (["1.5 kg", "500 g", "2 kg", "1 lb"], [1.5, 0.5, 2, 0.45359237]),
        (["170 cm", "1.8 m", "165 cm", "175"], [170, 180, 165, 175]),
        (["1 year", "10+ years", "6 months", "2 years"], [1, 10, 0.5, 2]),
        (["5 mg/L", "6 mg/L", "500 µg/L"], [5, 6, 0.5]),
        (["$12/hr", "$15.50/hr"], [12, 15.5]),
        (["21.5 °C", "-3 °C"], [21.5, -3]),
        (["58%", "0.58", "0.07", "12 %"], [58, 58, 7, 12]),
        (["58%", "58", "0.5", "40"], [58, 58, 0.5, 40]),
        (["<0.5", "0.5", ">200", "200", "≤3", ">=7"], [0.45, 0.5, 200.5, 200, 3, 7]),
        (["<2e-16", "0.03"], [1.5e-16, 0.03]),
        (["< 0,05", "1,2"], [0.045, 1.2]),
        (["<5 mg/L", "ND", "BDL", "12 mg/L"], [4.5, 0, 0, 12]),
        (["10,000+", "500+"], [10000, 500]),
        (["51.9 p", ": ", ": c", "49.1 ", "50 bep", "3 d", "4 s"], [51.9, None, None, 49.1, 50, 3, 4]),
        (["51.9 p", "50.1 e"], [51.9, 50.1]),
        (["7.2 H", "3.1 L", "5.0", "5.5"], [7.2, 3.1, 5, 5.5]),
        (["1.5*", "2.5 (p)", "3[1]", "4†"], [1.5, 2.5, 3, 4]),
        (["$4.99", "Free"], [4.99, 0]),
    ],
)
def test_quantity_is_parsed(open_cells, cells, expected):
    table = open_cells(cells)
    assert table.read_all()["x"].to_list() == expected
    assert table.data_loss_notes == []


@pytest.mark.parametrize(
    ("cells", "names"),
    [
        (["100 USD", "100 JPY", "5 EUR"], "EUR, JPY and USD"),
        (["$5", "$6 CAD"], "$ and CAD"),
        (["90 mg/dL", "5 mmol/L"], "mg/dL and mmol/L"),
        (["20 °C", "68 °F"], "°C and °F"),
        (["5%", "$5"], "$ and %"),
        (["1.5 km", "2 km", "800", "900"], "km and numbers"),
        (["$1.50"] * 3001 + ["¥150"] + ["$2.50"] * 3000, "$ and ¥"),
    ],
)
def test_different_quantities_stay_text(open_cells, cells, names):
    table = open_cells(cells)
    assert table.read_all()["x"].to_list() == cells
    assert names in table.notes[-1]


@pytest.mark.parametrize(
    "cells",
    [
        ["12A", "14B", "3C", "7F"],
        ["1st", "2nd", "3rd", "4th"],
        ["18-24", "25-34", "35-44", "65+"],
        ["12 Main St", "5 Oak Ave", "7 High Rd"],
        ["ABC 123", "ABC 124"],
        ["5'11\"", "6'2\""],
        ["9:30 AM", "1:15 PM"],
        [*map(str, range(5000, 5200)), *(f"C{number}" for number in range(5200, 5206))],
    ],
)
def test_codes_stay_text(open_cells, cells):
    assert open_cells(cells).read_all()["x"].to_list() == cells


def test_lists_of_choices_are_not_decimals(open_content):
    rows = [["height", "channels"], [8.6, "4"], [19.4, "2,5"], [10.9, "1"], [20.6, "3,4"]]
    assert open_content(format_csv(rows)).read_all()["channels"].to_list() == ["4", "2,5", "1", "3,4"]
    stars = "n;stars\n1;4\n2;2,5\n3;5\n4;3,5\n"
    assert open_content(stars).read_all()["stars"].to_list() == [4, 2.5, 5, 3.5]


def test_listed_token_is_missing_although_it_parses(open_cells):
    assert open_cells(["3", "3+", "2"], missing="3+").read_all()["x"].to_list() == [3, None, 2]


@pytest.mark.usefixtures("small_memory_limits")
def test_streamed_chunks_share_the_conventions(open_cells):
    percentages = np.random.default_rng(0).integers(1, 100, 6000)
    cells = [f"{value}%" if index > 3000 else f"{value / 100}" for index, value in enumerate(percentages)]
    table = open_cells(cells)
    assert table.is_streamed
    assert table.read_all()["x"].equals(pl.Series(percentages))


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1.200,50 S", "30,25 H"], [-1200.5, 30.25]),
        (["12.50 D", "3.25 C"], [-12.5, 3.25]),
        (["2,500-", "41,000", "2,500-", "250,000+"], [2500, 41_000, 2500, 250_000]),
        (["2,500-", "1,000", "2,500-"], [-2500, 1000, -2500]),
        (["2.4 J", "3.5", "4.1", "0.5 U"], [2.4, 3.5, 4.1, 0.5]),
        (["7.5/10", "3.1/10", "9.0/10"], [7.5, 3.1, 9]),
    ],
)
def test_suffix_keeps_the_value_and_its_sign(open_cells, cells, expected):
    assert open_cells(cells).read_all()["x"].to_list() == expected


def test_frequent_other_quantity_does_not_become_missing(open_cells):
    cells = [f"{minutes} min" for minutes in range(60, 100)] + ["1 Season", "2 Seasons"] * 8
    assert open_cells(cells).read_all()["x"].to_list() == cells


@pytest.mark.parametrize("cells", [["$25/hr", "$52000/yr", "$30/hr"], ["500G", "2T", "40G", "1T"]])
def test_units_without_a_fixed_factor_stay_text(open_cells, cells):
    assert open_cells(cells).read_all()["x"].to_list() == cells
