"""The cluster model format: which keys and arrays of the archive hold which fields.

Every key is spelled out here, so renaming a field elsewhere cannot change it. Every later release must open
these files: to change their meaning, raise FORMAT_VERSION and keep the old reader. To add a parameter array,
add a row to one of the tables below.

The current format holds no input row. Format 1 does, and is only read, or copied with new cluster names.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from covey._algorithms.model_selection.predictors import (
    ClusterPredictor,
    GaussianPredictor,
    PrototypePredictor,
)
from covey._io.files import PathLike, expand_path
from covey._io.tables.values.schema import TableSchema
from covey._preprocessing.encoding import ColumnEncoder
from covey._preprocessing.hot_deck import CaseSensitiveEncoder, HotDeckPreprocessor
from covey._preprocessing.imputation import MixtureImputer
from covey._preprocessing.preprocessor import TablePreprocessor
from covey._results.archive import ModelArchive, check_arrays, read_archive, write_archive
from covey._results.cluster_pipeline import ClusterPipeline
from covey._results.column_histograms import ColumnHistograms
from covey._utils.arrays import Array
from covey._utils.exceptions import InputError

FORMAT_VERSION = 2
_FORMAT_NAME = "covey cluster model"

# Prediction allocates in proportion to these, beyond the size of the arrays.
_MAX_DIMENSIONS = 512
_MAX_DONORS = 500


class _ArrayField(NamedTuple):
    """The field that an array holds, and what is valid for it.

    Axes: c used columns, e encoded features, f features of the representation, d projected dimensions,
    p prototypes, k mixture components, t tied values, b bin edges, l levels, and 2 for a pair.
    """

    name: str
    axes: str
    dtype: type = np.float64
    allows_infinity: bool = False
    minimum: float = -np.inf


_POSITIVE = np.finfo(np.float64).tiny
_SHARED_ARRAYS = {
    "origin": _ArrayField("origin", "f"),
    "axes": _ArrayField("axes", "df"),
    "clusters": _ArrayField("clusters", "p", np.int32),
    "radii": _ArrayField("radii", "p", allows_infinity=True),
}
_PREDICTOR_TYPES: dict[str, type[ClusterPredictor]] = {
    "gaussian": GaussianPredictor,
    "prototype": PrototypePredictor,
}
_PREDICTOR_ARRAYS = {
    "gaussian": _SHARED_ARRAYS
    | {
        "weights": _ArrayField("weights", "p", minimum=_POSITIVE),
        "means": _ArrayField("means", "pd"),
        "covariances": _ArrayField("covariances", "pdd"),
    },
    "prototype": _SHARED_ARRAYS
    | {"points": _ArrayField("points", "pd"), "confidence": _ArrayField("confidence", "p", minimum=0)},
}
_IMPUTER_ARRAYS = {
    "imputer_weights": _ArrayField("weights", "k", minimum=_POSITIVE),
    "imputer_means": _ArrayField("means", "ke"),
    "imputer_variances": _ArrayField("variances", "ke", minimum=0),
    "imputer_bounds": _ArrayField("bounds", "2e"),
    "imputer_point_mass_probabilities": _ArrayField("point_mass_probabilities", "kc", minimum=0),
    "imputer_point_masses": _ArrayField("point_masses", "c", allows_infinity=True),
    "imputer_tie_counts": _ArrayField("tie_counts", "c", np.int64, minimum=0),
    "imputer_tied_values": _ArrayField("tied_values", "t"),
    "imputer_snap_distances": _ArrayField("snap_distances", "c", allows_infinity=True, minimum=0),
}
_HISTOGRAM_ARRAYS = {
    "histogram_edges": _ArrayField("edges", "bc", allows_infinity=True),
    "histogram_cumulative_counts": _ArrayField("cumulative_counts", "bc", np.int64, minimum=0),
    "histogram_level_counts": _ArrayField("level_counts", "l", np.int64, minimum=0),
}


class ModelRecord(NamedTuple):
    """The contents of a model file."""

    pipeline: ClusterPipeline
    names: tuple[str, ...]
    noun: str
    schema: TableSchema
    histograms: ColumnHistograms | None  # Of the fitted rows. Format 1 has none.
    format_1_archive: ModelArchive | None = None  # The file that was read, if it has that format.


def write_model(record: ModelRecord, path: PathLike) -> None:
    """Write the model file atomically. Equal records give equal bytes."""
    if archive := record.format_1_archive:
        write_archive(archive._replace(header=archive.header | {"names": record.names}), path)
    else:
        write_archive(_serialize_model(record), path)


def read_model(path: PathLike) -> ModelRecord:
    """Read and validate a model file, or raise InputError."""
    with expand_path(path).open("rb") as file:
        try:
            archive = read_archive(file)
            if archive.header["format"] != _FORMAT_NAME:
                raise InputError(f"`format` is not {_FORMAT_NAME!r}")
            version = archive.header["version"]
            if version <= FORMAT_VERSION:
                return {1: _deserialize_format_1, 2: _deserialize_model}[version](archive)
        except Exception as error:  # zipfile, json and NumPy raise many unrelated types.
            cause = f": {str(error).rstrip('.')}" if isinstance(error, InputError) else ""
            raise InputError(f"{path} is damaged or is not a covey model{cause}.") from error
    raise InputError(f"{path} has format {version}, newer than this release reads; upgrade covey.")


def _serialize_model(record: ModelRecord) -> ModelArchive:
    preprocessor = record.pipeline.preprocessor
    predictor = record.pipeline.predictor
    assert record.histograms
    kind = next(key for key, value in _PREDICTOR_TYPES.items() if isinstance(predictor, value))
    header = {
        "format": _FORMAT_NAME,
        "version": FORMAT_VERSION,
        "noun": record.noun,
        "names": record.names,
        "representation": record.pipeline.representation,
        "schema": record.schema.to_dict(),
        "columns": [
            {
                "name": column.name,
                "kind": column.kind,
                "asinh_scale": column.asinh_scale,
                "center": column.center,
                "scale": column.scale,
                "levels": column.levels,
                "has_other_levels": column.has_other_levels,
                "sentinels": preprocessor.sentinels.get(column.name, []),
            }
            for column in preprocessor.columns
        ],
        "other_columns": list(preprocessor.skipped_columns),
        "predictor": {
            "kind": kind,
            "max_norm": predictor.max_norm if np.isfinite(predictor.max_norm) else None,
            "has_noise": predictor.has_noise,
        },
        "n_fitted_rows": record.histograms.n_rows,
    }
    sources = [
        (predictor, _PREDICTOR_ARRAYS[kind]),
        (preprocessor.imputer, _IMPUTER_ARRAYS),
        (record.histograms, _HISTOGRAM_ARRAYS),
    ]
    arrays = {
        key: getattr(source, field.name).astype(field.dtype)
        for source, fields in sources
        for key, field in fields.items()
    }
    return ModelArchive(header, arrays)


def _deserialize_model(archive: ModelArchive) -> ModelRecord:
    header, arrays = archive
    columns = [_deserialize_column(data, ColumnEncoder) for data in header["columns"]]
    preprocessor = TablePreprocessor(
        columns=columns,
        representations=(header["representation"],),
        sentinels={str(data["name"]): list(map(float, data["sentinels"])) for data in header["columns"]},
        skipped_columns=dict.fromkeys(map(str, header["other_columns"]), "not used"),
    )
    axis_sizes = {
        "2": 2,
        "c": len(columns),
        "e": preprocessor.width,
        "t": int(arrays["imputer_tie_counts"].sum()),
        "l": sum(len(column.levels) + 1 for column in columns if column.kind == "category"),
    }
    imputer = MixtureImputer(columns, **_read_fields(arrays, _IMPUTER_ARRAYS, axis_sizes))
    histograms = ColumnHistograms(
        int(header["n_fitted_rows"]), **_read_fields(arrays, _HISTOGRAM_ARRAYS, axis_sizes)
    )
    if histograms.n_rows < max(histograms.cumulative_counts.max(), 1):
        raise InputError("`n_fitted_rows` is less than the counts of the histograms")

    options = header["predictor"]
    max_norm = np.inf if options["max_norm"] is None else float(options["max_norm"])
    if not max_norm > 0:
        raise InputError("`max_norm` is not positive")
    predictor = _build_predictor(
        options["kind"], _read_fields(arrays, _PREDICTOR_ARRAYS[options["kind"]], {})
    )
    pipeline = ClusterPipeline(
        replace(preprocessor, imputer=imputer),
        header["representation"],
        replace(predictor, max_norm=max_norm, has_noise=bool(options["has_noise"])),
    )
    return _make_record(header, pipeline, TableSchema.from_dict(header["schema"]), histograms)


def _deserialize_format_1(archive: ModelArchive) -> ModelRecord:
    """Read a file whose donors, and whose prototypes if it has any, are input rows."""
    data = archive.header["preparation"]
    columns = [
        _deserialize_column(
            column | {"asinh_scale": column["knee"], "center": column["centre"], "scale": column["spread"]},
            CaseSensitiveEncoder,
        )
        for column in data["columns"]
    ]
    donors = np.array(data["donors"], np.float64).reshape(-1, sum(column.width for column in columns))
    if not (0 < len(donors) <= _MAX_DONORS and np.isfinite(donors).all()):
        raise InputError(f"`donors` is empty, not finite or longer than {_MAX_DONORS} rows")
    representation = archive.header["geometry"]
    if representation not in data["geometries"]:
        raise InputError(f"`geometries` is not a list that includes {representation!r}")
    preprocessor = HotDeckPreprocessor(
        columns=columns,
        representations=(representation,),
        sentinels={str(name): list(map(float, values)) for name, values in data["codes"].items()},
        skipped_columns=dict.fromkeys(map(str, data["skipped"]), "not used"),
        donors=donors,
    )

    kind = "gaussian" if "means" in archive.arrays else "prototype"
    fields = {"reach" if key == "radii" else key: field for key, field in _PREDICTOR_ARRAYS[kind].items()}
    if fields.keys() != archive.arrays.keys():
        raise InputError("its arrays match no predictor")
    predictor = _build_predictor(kind, _read_fields(archive.arrays, fields, {}))
    pipeline = ClusterPipeline(preprocessor, representation, predictor)
    schema = TableSchema.from_text_columns(column.name for column in columns if column.kind == "category")
    return _make_record(archive.header, pipeline, schema, None)._replace(format_1_archive=archive)


def _make_record(
    header: Mapping[str, Any],
    pipeline: ClusterPipeline,
    schema: TableSchema,
    histograms: ColumnHistograms | None,
) -> ModelRecord:
    """Check that the parts of a model agree with each other."""
    preprocessor = pipeline.preprocessor
    predictor = pipeline.predictor
    allowed = ["raw", "scaled", "sphere"] if preprocessor.width == 2 else ["raw", "scaled"]
    if pipeline.representation not in allowed:
        raise InputError(f"its representation is not one of {allowed}")
    n_features = len(preprocessor.get_feature_names())
    if n_features != predictor.n_columns:
        raise InputError(
            f"`origin` has {predictor.n_columns} entries; expected {n_features}, one per feature"
        )
    names = tuple(map(str, header["names"]))
    if len(names) != predictor.n_clusters:
        raise InputError(
            f"`names` has {len(names)} entries; expected {predictor.n_clusters}, one per cluster"
        )
    if header["noun"] not in ("cluster", "segment"):
        raise InputError("`noun` is neither 'cluster' nor 'segment'")
    return ModelRecord(pipeline, names, header["noun"], schema, histograms)


def _read_fields(
    arrays: Mapping[str, Array], fields: Mapping[str, _ArrayField], axis_sizes: dict[str, int]
) -> dict[str, Any]:
    """Validate the arrays that `fields` lists, and return them by field name."""
    check_arrays(arrays, {key: field.axes for key, field in fields.items()}, axis_sizes)
    for key, field in fields.items():
        array = arrays[key]
        if array.dtype.kind != np.dtype(field.dtype).kind:
            raise InputError(f"`{key}` has the wrong dtype, {array.dtype}")
        if np.isnan(array).any() or not (field.allows_infinity or np.isfinite(array).all()):
            raise InputError(f"`{key}` contains NaN or infinity")
        if (array < field.minimum).any():
            raise InputError(f"`{key}` is not positive")
    return {field.name: arrays[key].astype(field.dtype, order="C") for key, field in fields.items()}


def _build_predictor(kind: str, fields: Mapping[str, Any]) -> ClusterPredictor:
    if len(fields["axes"]) > _MAX_DIMENSIONS:
        raise InputError(f"`axes` has more than {_MAX_DIMENSIONS} rows")
    labels = np.unique(fields["clusters"])
    if not np.array_equal(labels, np.arange(len(labels))):
        raise InputError("`clusters` is not numbered consecutively from 0")
    if kind == "gaussian" and np.linalg.eigvalsh(fields["covariances"]).min() <= 0:
        raise InputError("`covariances` is not positive definite")
    return _PREDICTOR_TYPES[kind](**fields)


def _deserialize_column(data: Mapping[str, Any], encoder_type: type[ColumnEncoder]) -> ColumnEncoder:
    column = encoder_type(
        name=str(data["name"]),
        kind=data["kind"],
        asinh_scale=None if data["asinh_scale"] is None else float(data["asinh_scale"]),
        center=float(data["center"]),
        scale=float(data["scale"]),
        levels=tuple(map(str, data["levels"])),
        has_other_levels=bool(data.get("has_other_levels")),
    )
    asinh_scale = 1 if column.asinh_scale is None else column.asinh_scale
    is_valid = (
        column.kind in ("number", "date", "category")
        and len(set(column.levels)) == len(column.levels)
        and (column.kind == "category" or not column.levels)
        and min(column.scale, asinh_scale) > 0
        and np.isfinite(column.scale + column.center + asinh_scale)
    )
    if not is_valid:
        raise InputError(f"column {column.name!r} has an invalid kind, levels or scale")
    return column
