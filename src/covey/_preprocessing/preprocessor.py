"""The fitted preprocessor, which converts any rows of a table to a feature matrix."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from covey._algorithms.sphere import to_unit_sphere
from covey._io.tables.column_names import make_default_names, make_unknown_name_error, normalize_name
from covey._io.tables.vectors import MIN_EMBEDDING_LENGTH, get_vector_name
from covey._preprocessing.encoding import (
    ColumnEncoder,
    as_numbers,
    encode_one_hot,
    mask_sentinels,
    scale_features,
    to_matrix,
)
from covey._preprocessing.imputation import MixtureImputer
from covey._utils.arrays import BoolArray, FloatArray, IntArray
from covey._utils.exceptions import InputError
from covey._utils.formatting import quote_text

_BLOCK_CELLS = 1 << 22  # The size of a transformed block: 32 MB of float64.


@dataclass(frozen=True)
class TablePreprocessor:
    """The selected columns with their encoding, scaling and imputation. `fit_preprocessor` creates one.

    A representation is a feature space for distances. "scaled" standardizes each column, after asinh if it
    is skewed; "raw" keeps the original units; "sphere" maps latitude and longitude to the unit sphere.
    Methods default to the first of `representations`.
    """

    columns: Sequence[ColumnEncoder]
    representations: Sequence[str]
    # Column name -> numbers that denote a missing value.
    sentinels: Mapping[str, Sequence[float]]
    # Column name -> reason for excluding it from the features.
    skipped_columns: Mapping[str, str]
    # Without one, `transform_values` keeps missing values as NaN.
    imputer: MixtureImputer | None = field(default=None, repr=False, compare=False)
    # The skipped columns that are still profiled.
    descriptive_columns: Sequence[str] = ()
    name_column: str | None = None
    # The latitude and longitude columns, whether or not they are features.
    coordinates: Sequence[str] | None = None
    notes: Sequence[str] = ()

    @property
    def used_columns(self) -> list[str]:
        return [column.name for column in self.columns]

    @property
    def is_embedding(self) -> bool:
        """Whether the used columns are the elements of an embedding, which have no individual meaning."""
        return len(self.columns) >= MIN_EMBEDDING_LENGTH and all(map(get_vector_name, self.used_columns))

    @property
    def width(self) -> int:
        """The number of features in the "scaled" and "raw" representations."""
        return sum(column.width for column in self.columns)

    def describe_transforms(self, representation: str | None = None) -> dict[str, str]:
        """Return a short description of the transform of each used column."""
        representation = representation or self.representations[0]
        if representation == "sphere":
            return dict.fromkeys(self.used_columns, "mapped onto the globe")
        return {column.name: column.describe_transform(representation == "scaled") for column in self.columns}

    def get_feature_names(self, representation: str | None = None) -> list[str]:
        if (representation or self.representations[0]) == "sphere":
            return ["x", "y", "z"]
        return [
            name
            for column in self.columns
            for name in [f"{column.name} = {level}" for level in column.levels] or [column.name]
        ]

    def mask_missing(self, column: pl.Series) -> pl.Series:
        """Return `column` with null for sentinels, NaN and infinity."""
        sentinels = self.sentinels.get(column.name, ())
        if not (column.dtype.is_float() or (sentinels and column.dtype.is_numeric())):
            return column
        is_missing = np.isnan(mask_sentinels(as_numbers(column), sentinels))
        if is_missing.sum() == column.null_count():
            return column
        return column.clone().scatter(np.flatnonzero(is_missing), None)

    def extract_values(self, frame: pl.DataFrame) -> FloatArray:
        """Return the used columns in original units, with levels as indices and NaN for missing values."""
        columns = []
        for encoder, name in zip(self.columns, self._match_columns(frame.columns), strict=True):
            values = encoder.extract_values(frame.get_column(name))
            columns.append(mask_sentinels(values, self.sentinels.get(encoder.name, ())))
        return to_matrix(columns)

    def has_enough_values(self, values: FloatArray) -> BoolArray:
        """Return a mask of the rows with at least half of their values, or both coordinates on the sphere."""
        if not np.isnan(values.sum()):
            return np.ones(len(values), bool)
        max_missing = 0 if "sphere" in self.representations else len(self.columns) // 2
        return np.count_nonzero(np.isnan(values), axis=1) <= max_missing

    def transform_values(self, values: FloatArray, representation: str | None = None) -> FloatArray:
        """Impute, encode and scale the output of `extract_values`, row by row. May overwrite `values`."""
        representation = representation or self.representations[0]
        if self.imputer:
            self.imputer.impute(values)
        X = encode_one_hot(self.columns, values)
        if representation == "sphere":
            return to_unit_sphere(np.radians(X))
        return scale_features(self.columns, X) if representation == "scaled" else X

    def transform(self, frame: pl.DataFrame, representation: str | None = None) -> FloatArray:
        """Return the features of all rows, including those without enough values."""
        return self.transform_values(self.extract_values(frame), representation)

    def iter_blocks(
        self, values: FloatArray, representation: str | None = None
    ) -> Iterator[tuple[IntArray | slice, FloatArray]]:
        """Yield `(rows, features)` for the rows with enough values, in blocks that bound one-hot memory."""
        block_rows = _BLOCK_CELLS // self.width + 1
        for start in range(0, len(values), block_rows):
            rows: IntArray | slice = slice(start, start + block_rows)
            is_usable = self.has_enough_values(values[rows])
            rows = rows if is_usable.all() else start + np.flatnonzero(is_usable)
            if is_usable.any():
                yield rows, self.transform_values(values[rows], representation)

    def _match_columns(self, names: list[str]) -> list[str]:
        """Return the entry of `names` that matches each used column, ignoring case and extra whitespace."""
        used_names = self.used_columns
        fitted_names = {*used_names, *self.skipped_columns}
        if set(used_names) <= set(names) <= fitted_names:
            return used_names
        if len(names) > len(fitted_names) and names == make_default_names(len(names)):
            raise InputError(
                f"These rows have {len(names):,} unnamed columns, but the fitted table had "
                f"{len(fitted_names):,}; give the same columns in the same order."
            )
        expected_lengths = Counter(map(get_vector_name, fitted_names))
        actual_lengths = Counter(map(get_vector_name, names))
        for vector_name in dict.fromkeys(filter(None, map(get_vector_name, used_names))):
            if actual_lengths[vector_name] not in (0, expected_lengths[vector_name]):
                raise InputError(
                    f"Column {quote_text(vector_name)} should hold lists of "
                    f"{expected_lengths[vector_name]:,} numbers, not {actual_lengths[vector_name]:,}."
                )
        names_by_key = {normalize_name(name): name for name in names} | {name: name for name in names}
        for name in used_names:
            if name not in names_by_key and normalize_name(name) not in names_by_key:
                new_names = [other for other in names if other not in fitted_names]
                raise make_unknown_name_error("column", get_vector_name(name) or name, new_names or names)
        return [names_by_key.get(name) or names_by_key[normalize_name(name)] for name in used_names]
