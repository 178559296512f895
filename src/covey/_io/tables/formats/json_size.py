"""Validation of JSON, and estimation of its size as a table, before polars parses it.

polars recurses on the native stack, and allocates a cell for every combination of a record and a key.
"""

import json
from collections.abc import Iterable
from typing import Any, NamedTuple

from covey._io.tables.column_names import MAX_COLUMNS
from covey._utils.exceptions import InputError

MAX_DEPTH = 32  # Far beyond the nesting of a table. polars' time grows faster than the depth.


class JsonSize(NamedTuple):
    n_cells: int
    has_constants: bool  # NaN or Infinity, which Python writes and polars rejects.


class _Shape:
    """The keys of an object, and the values that are objects or arrays. Equal shapes share one instance."""

    def __init__(self, keys: tuple[str, ...], children: tuple[tuple[str, "_Shape"], ...]) -> None:
        self.keys = keys
        self.children = children
        self.depth: int = 1 + max((child.depth for _, child in children), default=0)
        if self.depth > MAX_DEPTH:
            raise RecursionError


_CONTAINER_TYPES = frozenset({_Shape, list})


class _ShapeCollector:
    """Reduces each parsed object to its shape, so that memory does not grow with the values."""

    def __init__(self) -> None:
        self.shapes: dict[Any, _Shape] = {}
        self.n_records = 0  # Objects other than the fields of an object.
        self.has_constants = False

    def reduce_object(self, fields: dict[str, Any]) -> _Shape:
        self.n_records += 1
        if _CONTAINER_TYPES.isdisjoint(map(type, fields.values())):
            return self._get_shape(tuple(fields), ())
        containers = [(key, value) for key, value in fields.items() if type(value) in _CONTAINER_TYPES]
        self.n_records -= sum(type(value) is _Shape for _, value in containers)
        return self._get_shape(
            tuple(fields), tuple((key, self.reduce_value(value)) for key, value in containers)
        )

    def reduce_value(self, value: Any) -> _Shape:
        if type(value) is _Shape:
            return value
        if type(value) is not list or _CONTAINER_TYPES.isdisjoint(map(type, value)):
            return self._get_shape((), ())
        return self._get_shape(
            (), tuple(("", shape) for shape in dict.fromkeys(map(self.reduce_value, value)))
        )

    def record_constant(self, name: str) -> None:
        self.has_constants = True

    def _get_shape(self, keys: tuple[str, ...], children: tuple[tuple[str, _Shape], ...]) -> _Shape:
        shape = self.shapes.get((keys, children))
        return shape or self.shapes.setdefault((keys, children), _Shape(keys, children))


def measure_json(documents: Iterable[bytes]) -> JsonSize:
    """Measure one document, or one per line. Raises InputError if they are invalid, too deep or too wide."""
    collector = _ShapeCollector()
    # Numbers are not needed, and `len` is the cheapest conversion.
    decoder = json.JSONDecoder(
        object_hook=collector.reduce_object,
        parse_float=len,
        parse_int=len,
        parse_constant=collector.record_constant,
    )
    roots = set()
    for line_offset, document in enumerate(documents):
        try:
            if document.strip():
                roots.add(collector.reduce_value(decoder.decode(document.decode().rstrip())))
        except json.JSONDecodeError as error:
            raise InputError(f"line {line_offset + error.lineno:,} is not valid JSON: {error.msg}.") from None
        except RecursionError:
            raise InputError(f"the JSON is nested deeper than the limit of {MAX_DEPTH} levels.") from None
    n_fields = _count_fields(roots)
    if n_fields > MAX_COLUMNS:
        raise InputError(
            f"the JSON has {n_fields:,} distinct keys, each a column; the limit is {MAX_COLUMNS:,}."
        )
    return JsonSize(collector.n_records * n_fields, collector.has_constants)


def _count_fields(shapes: set[_Shape]) -> int:
    """Count the distinct key paths in the union of `shapes`."""
    children: dict[str, set[_Shape]] = {}
    for shape in shapes:
        for key, child in shape.children:
            children.setdefault(key, set()).add(child)
    return len({key for shape in shapes for key in shape.keys}) + sum(map(_count_fields, children.values()))
