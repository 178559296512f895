import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

import covey
from covey._io.tables import sampling, table
from covey._workflows.components import fit
from tests.naive.pca import compute_naive_pca, make_data_with_spectrum

RATINGS = "RottenTomatoes,RottenTomatoes_User,Metacritic,Metacritic_User,Fandango_Ratingvalue"


def make_measurements(n_rows=300, n_columns=5):
    return make_data_with_spectrum(n_rows, n_columns, [9, 3, 1, 0.5, 0.2]) * np.logspace(0, 3, n_columns) + 50


def standardize_columns(X):
    return (X - X.mean(axis=0)) / X.std(axis=0)


@pytest.fixture
def films(tmp_path):
    X = make_measurements()
    columns = {
        "film": [f"Film {chr(65 + i % 26)}{i}" for i in range(300)],
        "genre": ["noir", "<i>farce"] * 150,
    }
    pl.DataFrame(columns | dict(zip("abcde", X.T, strict=True))).write_csv(tmp_path / "films.csv")
    return tmp_path / "films.csv"


@pytest.mark.parametrize("shape", [(300, 5), (12, 40)])
@pytest.mark.parametrize("scale", ["auto", "none"])
def test_matches_naive_pca(shape, scale):
    X = make_measurements(*shape)
    result = covey.find_components(X, 3, list(range(shape[1])), scale=scale)
    centered = standardize_columns(X) if scale == "auto" else X - X.mean(axis=0)
    variance, components = compute_naive_pca(centered)
    assert_allclose(result.explained_variance, variance[:3])
    assert_allclose(result.explained_variance_ratio, variance[:3] / variance.sum())
    assert_allclose(result.components, components[:3], atol=1e-9)
    assert_allclose(result.scores, centered @ components[:3].T, atol=1e-7)
    assert_allclose(result.transform(X[:4]), result.scores[:4])


@pytest.mark.parametrize(("n_components", "fraction"), [(None, 0.95), (0.999, 0.999), ("0.3", 0.3)])
def test_fraction_keeps_minimal_components(n_components, fraction):
    result = covey.find_components(make_measurements(), n_components)
    assert result.explained_variance_ratio[:-1].sum() <= fraction < result.variance_kept


def test_fraction_can_exceed_default_maximum():
    X = np.random.default_rng(0).normal(size=(400, 130))
    assert covey.find_components(X).n_components == 100
    assert covey.find_components(X, 0.99).variance_kept > 0.99


def test_movie_ratings_published_variance_ratio(shared_data):
    result = covey.find_components(shared_data / "course" / "movie_ratings.csv", 2, RATINGS)
    assert round(100 * result.variance_kept, 2) == 91.21
    assert result.names[1] == "Cinderella (2015)"


def test_pandas_index_supplies_names(tmp_path):
    names = [f"Film {chr(65 + i % 26)}{i}" for i in range(300)]
    result = covey.find_components(pd.DataFrame(make_measurements(), names))
    result.save_all(tmp_path)
    assert result.names == pl.read_csv(tmp_path / "scores.csv")["name"].to_list() == names
    assert names[-1] not in (tmp_path / "report.html").read_text(encoding="utf-8")
    assert (
        names[-1]
        in covey.find_components(pd.DataFrame(make_measurements(), names), label="index")._repr_html_()
    )


def test_missing_values_are_imputed_and_sparse_rows_get_nan():
    frame = pd.DataFrame(make_measurements(), columns=list("abcde"))
    frame.iloc[3, 1] = frame.iloc[7, :4] = np.nan
    result = covey.find_components(frame, 2)
    assert np.flatnonzero(np.isnan(result.scores).any(axis=1)).tolist() == [7]
    assert_allclose(np.nanvar(result.scores, axis=0, ddof=1), result.explained_variance)
    assert "No scores for 1 row" in str(result)


def test_streamed_sorted_files_match_naive_pca(tmp_path, tmp_path_factory, monkeypatch):
    X = make_measurements(6000)
    X = X[X[:, 0].argsort()]
    for index, part in enumerate(np.split(X, [10, 2500])):
        pl.DataFrame(part).write_parquet(tmp_path / f"part-{index}.parquet")
    monkeypatch.setattr(sampling, "MAX_CACHED_BYTES", 10_000)
    monkeypatch.setattr(table.Table, "read_all", None)
    result = covey.find_components(tmp_path, 2)
    assert result._table.is_streamed
    scores_path = result.save_all(tmp_path_factory.mktemp("out"), "parquet")[0]
    expected = standardize_columns(X) @ compute_naive_pca(standardize_columns(X))[1][:2].T
    assert_allclose(pl.read_parquet(scores_path), expected, atol=1e-9)


def test_wide_table_over_memory_limit_raises(monkeypatch):
    monkeypatch.setattr(fit, "_MAX_IN_MEMORY_VALUES", 100)
    with pytest.raises(covey.InputError, match="select fewer with `columns`"):
        covey.find_components(make_measurements(12, 40))


def test_command_output_files(covey_command, films):
    status, out, _ = covey_command("reduce", films, "--components", 2, "--color", "genre", "--json")
    summary = json.loads(out)
    result = covey.find_components(films, 2)
    assert (status, summary["n_rows"], summary["columns_used"]) == (0, 300, list("abcde"))
    scores = pl.read_csv("films-components/scores.csv")
    assert scores.columns == ["film", "genre", "PC1", "PC2"]
    assert scores["film"].to_list() == result.names
    assert_allclose(scores[:, 2:], result.scores)
    assert_allclose(pl.read_csv("films-components/loadings.csv")[:, 1:], result.components.T)
    assert_allclose(
        pl.read_csv("films-components/variance.csv")["share"], summary["explained_variance_ratio"]
    )


def test_user_text_is_escaped(tmp_path):
    names = ["<script>x</script>", "\x1b[2Jb", "=c()", "*", "PC1"]
    frame = pl.DataFrame(dict(zip(names, make_measurements().T, strict=True)) | {"kind": ["<i>", "b"] * 150})
    result = covey.find_components(frame, color="kind")
    result.save_all(tmp_path)
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "&lt;script&gt;x" in page
    assert "<script>x" not in page and "<bdi><i>" not in page and "\x1b" not in str(result)
    assert "\n'=c()," in (tmp_path / "loadings.csv").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("values", "legend"),
    [
        (np.r_[np.nan, np.arange(299.0)], ["0 to 58", "239 to 298", "missing"]),
        (np.datetime64("2020-01-01") + np.arange(300), ["2020-01-01 to 2020-02-29"]),
        ([f"k{i % 60}" for i in range(300)], ["k39", "other"]),
        ([True, False] * 150, ["True", "False"]),
    ],
)
def test_color_legend_for_each_dtype(values, legend):
    frame = pl.DataFrame(make_measurements()).with_columns(pl.Series("*", values).alias("group"))
    page = covey.find_components(frame, ignore="group", color="group")._repr_html_()
    assert all(f"&gt;{entry}&lt;" in page for entry in legend)


def test_single_column_report(tmp_path):
    result = covey.find_components(make_measurements()[:, :1])
    assert (result.n_components, len(result.save_all(tmp_path))) == (1, 4)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--components", 6], "at most 5"),
        (["--components", 0], "not a number of components"),
        (["--components", "many"], "not a number of components"),
        (["--color", "genr"], "did you mean 'genre'"),
        (["--color", "a,b"], "one column"),
        (["--size", "8x8"], "for images"),
    ],
)
def test_invalid_options_give_one_line_error_and_no_output(covey_command, films, arguments, message):
    status, _, err = covey_command("reduce", films, *arguments)
    assert (status, err.count("\n"), message in err) == (1, 1, True)
    assert not (films.parent / "films-components").exists()


@pytest.mark.parametrize(
    ("X", "message"), [(np.ones((9, 2)), "no variation"), ([[1.5, 2.5]], "2 rows or more")]
)
def test_degenerate_table_raises(X, message):
    with pytest.raises(covey.InputError, match=message):
        covey.find_components(X, columns=[0, 1])


def test_input_is_not_overwritten(covey_command, films):
    source = films.rename(films.with_name("scores.csv"))
    before = source.read_bytes()
    assert "is an input" in covey_command("reduce", source, "--out", ".").err
    assert source.read_bytes() == before


def test_transposed_table_is_written_as_a_workbook(covey_command, tmp_path):
    X = make_measurements(12, 40)
    pl.DataFrame(
        {"gene": [f"G{i}" for i in range(40)]} | {f"S{i}": row for i, row in enumerate(X)}
    ).write_csv("genes.csv")
    assert (
        covey_command("reduce", "genes.csv", "--transpose", "--components", 2, "--format", "xlsx").status == 0
    )
    scores = covey.read_table(tmp_path / "genes-components" / "scores.xlsx")
    assert_allclose(scores["PC1", "PC2"], covey.find_components(X, 2, list(range(40))).scores)


def test_failed_save_preserves_previous_output(films, tmp_path, monkeypatch):
    before = {path: path.read_bytes() for path in covey.find_components(films, 2).save_all(tmp_path / "out")}
    monkeypatch.setattr(covey.TableComponents, "save_report", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        covey.find_components(films, 3).save_all(tmp_path / "out")
    assert {path: path.read_bytes() for path in (tmp_path / "out").iterdir()} == before
