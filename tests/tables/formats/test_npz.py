"""NumPy archives."""

import numpy as np
import pytest

import covey
from covey._io.tables.reader import open_table


def test_matrix_and_its_vectors(tmp_path):
    np.savez(tmp_path / "a.npz", kind=["a", "b", "c"], X=np.arange(6).reshape(3, 2), means=np.ones((2, 2)))
    table = open_table(tmp_path / "a.npz")
    assert table.columns == ["column_1", "column_2", "kind"]
    assert table.read_all().row(2) == (4, 5, "c")
    assert "'X', not 'means'" in table.notes[0]
    assert covey.read_table(tmp_path / "a.npz", sheet="means").shape == (2, 2)


def test_vectors_are_columns(tmp_path):
    np.savez_compressed(tmp_path / "a.npz", x=[1.5, 2], y=[3, 4])
    assert covey.read_table(tmp_path / "a.npz").to_dict(as_series=False) == {"x": [1.5, 2], "y": [3, 4]}


@pytest.mark.parametrize(
    ("array", "message"), [(np.array([{}, None]), "plain arrays"), (np.zeros((2, 2, 2)), "2 dimensions")]
)
def test_invalid_array_is_rejected(tmp_path, array, message):
    np.savez(tmp_path / "a.npz", array)
    with pytest.raises(covey.InputError, match=message):
        open_table(tmp_path / "a.npz")
