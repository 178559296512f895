"""Semantic types and column selection."""

import numpy as np
import polars as pl
import pytest

from covey import InputError
from covey._io.tables.reader import open_table
from covey._preprocessing.fit import fit_preprocessor
from tests.tables.samples import N_ROWS


@pytest.mark.parametrize(
    ("name", "values", "reason"),
    [
        ("customer_id", np.arange(N_ROWS) * 37 % 1009, "identifier"),
        ("Calling Code", np.arange(N_ROWS) * 37 % 211, "identifier"),
        ("userid", np.arange(N_ROWS) * 37 % 1009, "identifier"),
        ("InvoiceNo", 536_000 + np.arange(N_ROWS) * 37 % 211 * 3, "identifier"),
        ("account", 4_000_000_000 + np.arange(N_ROWS) * 7919 % 100_003, "identifier"),
        ("ref", [f"X{n}" for n in range(N_ROWS)], "identifier"),
        ("n", np.arange(N_ROWS) * 7 % N_ROWS, "row number"),
        ("n", np.cumsum(np.arange(N_ROWS) % 5 + 1), "row number"),
        ("who", [f"Ann {chr(65 + n % 26)}{chr(97 + n // 26)}" for n in range(N_ROWS)], "name"),
        ("remark", [f"{'quite a long remark ' * 4}{n}" for n in range(N_ROWS)], "free text"),
        ("same", [3.5] * N_ROWS, "constant"),
        ("rare", [float(n) if n % 10 == 0 else None for n in range(N_ROWS)], "90% missing"),
        ("none", [None] * N_ROWS, "empty"),
        ("list", [[n] for n in range(N_ROWS)], "neither numbers nor text"),
        ("year", 2007 + np.arange(N_ROWS) % 3, "only 3 different values; describes only"),
        ("stars", 1 + np.arange(N_ROWS) % 5, "only 5 different values; describes only"),
        ("sex", ["f", "m"] * (N_ROWS // 2), "a category; describes only"),
        ("when", 20240101 + np.arange(N_ROWS) % 28 + np.arange(N_ROWS) % 12 * 100, "a date; describes only"),
    ],
)
def test_skipped_column_has_a_reason(measurements, name, values, reason):
    frame = measurements.with_columns(pl.Series(name, values))
    preprocessor = fit_preprocessor(frame)
    assert (preprocessor.used_columns, preprocessor.skipped_columns) == (["height", "weight"], {name: reason})
    assert (name in preprocessor.descriptive_columns) == reason.endswith("describes only")


@pytest.mark.parametrize("name", ["population", "Number of visits", "GDP paid"])
def test_sorted_integer_measurements_are_used(measurements, rng, name):
    values = np.unique(rng.lognormal(14, 1, 2 * N_ROWS).astype(int))[::2][:N_ROWS]
    assert (
        name
        in fit_preprocessor(measurements[: len(values)].with_columns(pl.Series(name, values))).used_columns
    )


def test_large_floats_are_measurements(measurements, rng):
    assert (
        "mass"
        in fit_preprocessor(measurements.with_columns(mass=rng.uniform(1, 5, N_ROWS) * 1e22)).used_columns
    )


def test_identifier_names_the_rows_of_a_single_measurement(rng):
    preprocessor = fit_preprocessor(
        pl.DataFrame({"customer_id": range(1, 101), "x": np.arange(100) % 2 * 10 + rng.random(100)})
    )
    assert (preprocessor.used_columns, preprocessor.name_column) == (["x"], "customer_id")


def test_columns_and_ignore_options(mixed_frame):
    assert fit_preprocessor(mixed_frame, columns="Town, day,height").used_columns == ["town", "day", "height"]
    assert fit_preprocessor(mixed_frame, columns=[0, -1]).used_columns == ["height", "level"]
    assert fit_preprocessor(mixed_frame, ignore=["spend,level"]).skipped_columns["spend"] == "ignored"
    with pytest.raises(InputError, match="'wieght'; did you mean 'weight'"):
        fit_preprocessor(mixed_frame, ignore="wieght")
    with pytest.raises(InputError, match="No column is left"):
        fit_preprocessor(mixed_frame, columns="height", ignore="height")


def test_single_row_and_level_limit_are_reported(measurements):
    with pytest.raises(InputError, match="has 1 row"):
        fit_preprocessor(measurements[:1])
    frame = measurements.with_columns(kind=pl.Series([f"k{n % 90}" for n in range(N_ROWS)]))
    assert "fewer than 5 rows" in fit_preprocessor(frame, columns="kind").notes[0]
    assert "50 most frequent" in fit_preprocessor(pl.concat([frame] * 2), columns="kind").notes[0]


def test_survey_uses_ratings_and_categories(rng):
    ratings = {f"q{n}": rng.integers(1, 6, N_ROWS) for n in range(5)}
    answers = {f"a{n}": rng.choice(["yes", "no", "maybe"], N_ROWS) for n in range(3)}
    assert fit_preprocessor(
        pl.DataFrame({**ratings, **answers, "age": rng.integers(18, 80, N_ROWS)})
    ).used_columns == [
        *ratings,
        "age",
    ]
    preprocessor = fit_preprocessor(frame := pl.DataFrame(answers))
    assert (
        preprocessor.transform(frame).shape == (N_ROWS, 9) == (N_ROWS, len(preprocessor.get_feature_names()))
    )
    unseen = preprocessor.transform(pl.DataFrame({"a0": ["never"], "a1": ["yes"], "a2": ["no"]}))
    assert (unseen[0, :3] == 0).all()


def test_coordinates(rng, measurements):
    frame = measurements.with_columns(
        Lon=rng.uniform(-180, 180, N_ROWS), latitude=rng.uniform(-60, 60, N_ROWS)
    )
    preprocessor = fit_preprocessor(frame)
    assert (preprocessor.representations, preprocessor.used_columns, preprocessor.descriptive_columns) == (
        ("sphere",),
        ["latitude", "Lon"],
        measurements.columns,
    )
    antimeridian_rows = pl.DataFrame({"latitude": [0.0, 0.0, 5.0], "Lon": [179.99, -179.99, None]})
    assert np.linalg.norm(
        np.subtract(*preprocessor.transform(antimeridian_rows)[:2])
    ) * 6371 == pytest.approx(2.224, abs=1e-3)
    assert preprocessor.has_enough_values(preprocessor.extract_values(antimeridian_rows)).tolist() == [
        True,
        True,
        False,
    ]
    with_depth = fit_preprocessor(frame.with_columns(depth=rng.random(N_ROWS)))
    assert (with_depth.used_columns, with_depth.descriptive_columns) == (
        ["height", "weight", "depth"],
        ["Lon", "latitude"],
    )


def test_ignored_column_does_not_name_the_rows(measurements):
    frame = measurements.with_columns(email=pl.Series([f"person{row}@example.org" for row in range(N_ROWS)]))
    assert fit_preprocessor(frame).name_column == "email"
    assert fit_preprocessor(frame, ignore="email").name_column is None


@pytest.mark.parametrize(
    ("name", "n_rows", "n_used", "expected_skipped"),
    [
        ("AirQualityUCI.csv", 9357, 12, ["Date", "Time", "NMHC(GT)"]),
        ("EastWestAirlines.xlsx", 3999, 7, ["ID#", "Award?"]),
        ("Mall_Customers.csv", 200, 3, ["CustomerID", "Genre"]),
        ("earthquakes-23k.csv", 23412, 2, ["Date", "Magnitude"]),
        ("marketing_campaign.csv", 2240, 14, ["ID", "Kidhome", "Z_Revenue"]),
        ("marketing_campaign_bom.csv", 2240, 14, ["ID", "Kidhome", "Z_Revenue"]),
        ("old_faithful.csv", 272, 2, []),
        ("penguins.csv", 344, 4, ["year", "species"]),
        ("penguins_raw.csv", 344, 6, ["Sample Number", "Comments"]),
        ("seeds_dataset.txt", 210, 7, ["column_8"]),
        ("spotify_top50.csv", 50, 9, ["column_1", "Track.Name"]),
        ("wholesale_customers.csv", 440, 6, ["Channel", "Region"]),
        ("world-data-2023.csv", 195, 26, ["Calling Code", "Latitude", "Country"]),
    ],
)
def test_real_tables(shared_data, name, n_rows, n_used, expected_skipped):
    table = open_table(shared_data / "tables" / name)
    preprocessor = fit_preprocessor(table.read_all())
    assert (table.n_rows, len(preprocessor.used_columns), table.data_loss_notes) == (n_rows, n_used, [])
    assert set(expected_skipped) <= set(preprocessor.skipped_columns)
    assert bool(preprocessor.sentinels) == name.startswith("Air")


def test_ignored_column_is_not_profiled_but_a_described_one_is(mixed_frame):
    ignored = fit_preprocessor(mixed_frame, ignore="level")
    assert "level" not in [*ignored.descriptive_columns, *ignored.used_columns]
    assert (ignored.sentinels, ignored.notes) == ({}, [])
    described = fit_preprocessor(mixed_frame, describe="level")
    assert described.skipped_columns["level"] == "describes only"
    assert "level" in described.descriptive_columns
    assert described.sentinels == {"level": [-999]}


def test_name_alone_does_not_drop_or_promote_a_column(rng):
    frame = pl.DataFrame(
        {
            "lat_force": rng.normal(8, 3, N_ROWS),
            "long_force": rng.normal(0, 20, N_ROWS),
            "accel_lat": rng.normal(0, 1, N_ROWS),
            "accel_lon": rng.normal(0, 1, N_ROWS),
            "lines_of_code": rng.choice(5000, N_ROWS, replace=False),
            "uric_acid": 150 + rng.choice(2 * N_ROWS, N_ROWS, replace=False),
            "dead_code": rng.geometric(0.05, N_ROWS),
        }
    )
    preprocessor = fit_preprocessor(frame)
    assert (preprocessor.used_columns, preprocessor.coordinates) == (frame.columns, None)


@pytest.mark.parametrize("n_points", [3, 5])
def test_items_override_the_location_of_respondents(rng, n_points):
    items = {f"q{index}": rng.integers(1, n_points + 1, N_ROWS) for index in range(4)}
    location = {"resp_lat": rng.uniform(30, 45, N_ROWS), "resp_lon": rng.uniform(-120, -80, N_ROWS)}
    preprocessor = fit_preprocessor(pl.DataFrame(location | items))
    assert (preprocessor.used_columns, preprocessor.coordinates) == (list(items), tuple(location))


def test_durations_are_used_but_times_of_day_describe(measurements, rng):
    frame = measurements.with_columns(
        net=pl.Series(rng.integers(3 * 3600, 6 * 3600, N_ROWS) * 1000).cast(pl.Duration("ms")),
        time=pl.Series(rng.integers(24 * 3600, size=N_ROWS) * 1000).cast(pl.Duration("ms")),
    )
    assert fit_preprocessor(frame).skipped_columns == {"time": "a time of day; describes only"}


def test_ranks_and_bib_numbers_are_left_out(rng):
    divisions = pl.Series(rng.integers(8, size=2000)).to_frame("division")
    frame = divisions.select(
        start=rng.permutation(5000)[:2000],
        in_division=pl.int_range(1, pl.len() + 1).over("division"),
        seconds=rng.normal(14_000, 2000, 2000).round(),
        visits=rng.geometric(0.03, 2000),
    )
    assert fit_preprocessor(frame).used_columns == ["seconds", "visits"]


@pytest.mark.parametrize("name", ["co2_id", "id_ratio", "mass_zip", "error_code", "width_label"])
def test_name_alone_does_not_drop_a_measurement(measurements, rng, name):
    frame = measurements.with_columns(pl.Series(name, rng.normal(200, 12, N_ROWS).astype(int)))
    assert name in fit_preprocessor(frame).used_columns


def test_skewed_foreign_key_is_an_identifier(measurements, rng):
    frame = measurements.with_columns(store_id=rng.geometric(0.05, N_ROWS))
    assert fit_preprocessor(frame).skipped_columns == {"store_id": "identifier"}
