"""A file's own fields and their likeliest types, for when there is no contract yet."""

import re
from collections import Counter
from collections.abc import Container, Iterator
from dataclasses import replace
from itertools import islice
from typing import Any

import polars as pl

from gatekeeper.columns.columns import (
    EACH,
    INFERRED_DEPTH,
    INFERRED_SCALE,
    ColumnSpec,
    FieldPath,
    FieldType,
    path_text,
)
from gatekeeper.contract.diagnostics import Mistake
from gatekeeper.contract.literals import parse_path
from gatekeeper.errors import UnusableInput
from gatekeeper.files.csv_file import csv_conventions
from gatekeeper.files.csv_layout import column_names, find_layout, loose
from gatekeeper.files.csv_rows import csv_tables
from gatekeeper.files.json_records import json_pieces
from gatekeeper.files.json_values import json_decoder
from gatekeeper.files.options import CHUNK_BYTES
from gatekeeper.files.parquet_file import parquet_frames
from gatekeeper.files.source import InputFile
from gatekeeper.files.text_types import IN_CSV, IN_QUOTES, TextTypes
from gatekeeper.files.text_values import without_nulls
from gatekeeper.files.typed_values import plain
from gatekeeper.findings.finding import Finding
from gatekeeper.formats.interface import ParsedSchema
from gatekeeper.limits import MAX_FIELDS, MAX_NAME_CHARS

MAX_KEYS = 500
"""A nested JSON object with more different keys than this is a map."""

_T = FieldType
_BY_DTYPE = {pl.Boolean: _T.BOOLEAN, pl.Binary: _T.BYTES, pl.Date: _T.DATE, pl.Time: _T.TIME, pl.Datetime: _T.TIMESTAMP}


def csv_fields(source: InputFile) -> list[ColumnSpec]:
    layout = find_layout(source, [])
    # A column that the contract could not name gets a name that still finds it.
    header = set(layout.header)
    named = {name: name if _is_flat_name(name, header) else loose(name) for name in layout.header if name}
    specs = [_spec(parse_path(name), _T.DOUBLE) for name in dict.fromkeys(named.values()) if _is_flat_name(name, ())]
    names = column_names(source, layout, [spec.name for spec in specs])
    conventions = csv_conventions(source, layout, names, specs)
    present = set(names)
    types = {spec: TextTypes(IN_CSV, lambda: conventions.known_mark) for spec in specs if spec.name in present}
    for table in csv_tables(source, layout, names, CHUNK_BYTES):
        for spec, seen in types.items():
            seen.add(without_nulls(table.cells[spec.name], replace(spec, type=_T.LONG), source.options, source.note))
    return [replace(spec, type=seen.likeliest, untyped=seen.is_empty) for spec, seen in types.items()]


def json_fields(source: InputFile) -> list[ColumnSpec]:
    root, empty, too_large = _JsonShape(), True, None
    for piece in json_pieces(source, json_decoder([]), CHUNK_BYTES):
        root.add(piece.values, 0)
        too_large = too_large or next((why for why in piece.broken.values() if isinstance(why, Finding)), None)
        empty = empty and not piece.values
    if empty and too_large:
        raise source.unusable(too_large.detail, "give a file with records that are within the limits")
    return list(root.fields((), 0, source.options.absent_as_null))


def parquet_fields(source: InputFile) -> list[ColumnSpec]:
    specs: dict[FieldPath, ColumnSpec | None] = {}
    texts: dict[FieldPath, TextTypes] = {}
    for frame in parquet_frames(source, CHUNK_BYTES):
        for column in frame:
            for path, values, is_map in _columns(column, tuple(column.name.split("."))):
                specs[path] = _spec(path, _T.MAP) if is_map else _from_dtype(path, values.dtype)
                if values.dtype == pl.String:
                    texts.setdefault(path, TextTypes(IN_QUOTES)).add(values)
        if not texts:
            break
    return [replace(spec, type=texts[p].likeliest) if p in texts else spec for p, spec in specs.items() if spec]


def schema_fields(schema: ParsedSchema) -> list[ColumnSpec]:
    """Of a schema with several kinds of record, the fields that not all of them have are optional."""
    # A schema that uses a named record many times, level after level, has far more paths than fields.
    specs = list(islice(schema.fields(), MAX_FIELDS + 1))
    if len(specs) > MAX_FIELDS:
        raise _too_many_fields("the schema")
    return specs


def _too_many_fields(holder: str) -> UnusableInput:
    problem = f"{holder} has more than the limit of {MAX_FIELDS:,} fields, with those that lie inside others"
    return UnusableInput(problem, "write a contract with the fields that matter, and pass --update")


def can_be_named(spec: ColumnSpec) -> bool:
    try:
        return len(spec.name) <= MAX_NAME_CHARS and parse_path(spec.name) == spec.path
    except Mistake:
        return False


def _spec(path: FieldPath, kind: FieldType, **details: Any) -> ColumnSpec:
    return ColumnSpec(path_text(path), path, kind, **details)


def _is_flat_name(name: str, others: Container[str]) -> bool:
    steps = tuple(name.split("."))
    clashes = any(".".join(steps[:length]) in others for length in range(1, len(steps)))
    tidy = all(step == step.strip() and step != EACH for step in steps)
    return tidy and not clashes and can_be_named(_spec(steps, _T.STRING))


class _JsonShape:
    """What has been seen at one path of the records."""

    def __init__(self) -> None:
        self._count = 0
        self._kinds: Counter[type] = Counter()
        self._texts = TextTypes(IN_QUOTES)
        self._widest = 0
        self._keys: dict[str, _JsonShape] = {}
        self._items: _JsonShape | None = None
        self._is_map = False
        self._inside = 0
        """How many paths lie below this one."""

    def add(self, values: list[Any], depth: int, room: int = MAX_FIELDS) -> None:
        """`room` is how many paths may lie below this one."""
        self._count += len(values)
        by_kind: dict[type, list[Any]] = {}
        for value in values:
            by_kind.setdefault(type(value), []).append(value)
        self._kinds.update({kind: len(found) for kind, found in by_kind.items() if found[0] is not None})
        self._widest = max(self._widest, *map(abs, by_kind.get(int, [0])))
        self._texts.add(pl.Series([text if text.isascii() else "?" for text in by_kind.get(str, [])], dtype=pl.String))
        if depth >= INFERRED_DEPTH:
            return
        if list in by_kind:
            self._items = self._grown(self._items, [item for items in by_kind[list] for item in items], depth, room)
        by_key: dict[str, list[Any]] = {}
        for holder in () if self._is_map else by_kind.get(dict, ()):
            for key, value in holder.items():
                by_key.setdefault(key, []).append(value)
        if depth and len(by_key.keys() | self._keys.keys()) > MAX_KEYS:
            self._inside -= sum(1 + shape._inside for shape in self._keys.values())
            self._is_map, self._keys, by_key = True, {}, {}
        if len(by_key) > room:
            raise _too_many_fields("the file")
        for key, found in by_key.items():
            self._keys[key] = self._grown(self._keys.get(key), found, depth, room)

    def _grown(self, shape: "_JsonShape | None", values: list[Any], depth: int, room: int) -> "_JsonShape":
        others = self._inside - (1 + shape._inside if shape else 0)
        if others >= room:
            raise _too_many_fields("the file")
        shape = shape or _JsonShape()
        shape.add(values, depth + 1, room - others - 1)
        self._inside = others + 1 + shape._inside
        return shape

    def fields(self, path: FieldPath, optional_steps: int, absent_as_null: bool) -> Iterator[ColumnSpec]:
        kind = self._type()
        if path or (self._kinds and kind is not _T.RECORD):
            yield _spec(path, kind, optional_steps=optional_steps, untyped=not self._kinds)
        if kind is _T.ARRAY and self._items and self._items._kinds:
            yield from self._items.fields((*path, EACH), optional_steps, absent_as_null)
        for key, shape in self._keys.items() if kind is _T.RECORD else ():
            below = (*path, *key.split("."))
            optional = shape._count < self._kinds[dict] and not absent_as_null
            yield from shape.fields(below, len(below) if optional else optional_steps, absent_as_null)

    def _type(self) -> FieldType:
        whole = _T.INT if self._widest < 2**31 else _T.LONG if self._widest < 2**63 else _T.DOUBLE
        counts = {
            self._texts.likeliest: self._kinds[str],
            _T.DOUBLE if self._kinds[float] else whole: self._kinds[int] + self._kinds[float],
            _T.BOOLEAN: self._kinds[bool],
            _T.ARRAY: self._kinds[list],
            _T.MAP if self._is_map else _T.RECORD: self._kinds[dict],
        }
        return max(counts, key=counts.__getitem__)


def _columns(column: pl.Series, path: FieldPath) -> Iterator[tuple[FieldPath, pl.Series, bool]]:
    values = plain(column)
    yield path, values, isinstance(column.dtype, pl.Map)
    if isinstance(values.dtype, pl.List):
        yield from _columns(values.explode(), (*path, EACH))
    elif isinstance(values.dtype, pl.Struct):
        for inner in values.struct.unnest():
            yield from _columns(inner, (*path, inner.name))


def _from_dtype(path: FieldPath, dtype: pl.DataType) -> ColumnSpec | None:
    if isinstance(dtype, pl.Decimal):
        return _spec(path, _T.DECIMAL, scale=min(dtype.scale, INFERRED_SCALE))
    if dtype.is_integer():
        return _spec(path, _T.INT if re.fullmatch(r"U?Int(8|16)|Int32", str(dtype)) else _T.LONG)
    if dtype.is_float():
        return _spec(path, _T.DOUBLE if dtype == pl.Float64 else _T.FLOAT)
    kinds: dict[object, FieldType] = {pl.String: _T.STRING, pl.Null: _T.STRING, pl.List: _T.ARRAY, pl.Struct: _T.RECORD}
    kind = kinds.get(dtype.base_type()) or _BY_DTYPE.get(dtype.base_type())
    return _spec(path, kind, untyped=dtype == pl.Null) if kind else None
