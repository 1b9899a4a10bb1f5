"""A polars column of any type as values of a field's type."""

from uuid import UUID

import polars as pl

from gatekeeper.columns.columns import (
    FIRST_INSTANT_US,
    LAST_INSTANT_US,
    ColumnSpec,
    FieldType,
    as_text,
    in_utc,
    instants,
    outline,
)
from gatekeeper.files.cells import INTEGERS, NUMBERS, TEXTS, TIMES, Cells, converted
from gatekeeper.files.conventions import Conventions
from gatekeeper.files.numbers import by_value, where
from gatekeeper.files.text_values import read_texts
from gatekeeper.files.times import as_dates, from_epoch

_UNITS = {"ms": "millis", "us": "micros", "ns": "nanos"}


def plain(values: pl.Series) -> pl.Series:
    """The same values without what only concerns their storage. A map becomes the list of its values."""
    if isinstance(values.dtype, pl.BaseExtension):
        return plain(values.ext.storage())
    if isinstance(values.dtype, pl.Categorical | pl.Enum):
        return values.cast(pl.String)
    if isinstance(values.dtype, pl.Map):
        return values.map.values()
    return values.arr.to_list() if isinstance(values.dtype, pl.Array) else values


def read_typed(rows: pl.Series, raw: pl.Series, spec: ColumnSpec, conventions: Conventions) -> Cells | None:
    """None where no value of the column's type can be one of the field's."""
    if raw.dtype == pl.String and spec.type in (*TEXTS, *TIMES, FieldType.UUID):
        return read_texts(rows, raw, spec, conventions)
    if raw.dtype.is_float() and spec.type not in (FieldType.FLOAT, FieldType.DOUBLE):
        # A dataframe library without nulls turns a column of integers into floats, and its gaps into NaN.
        raw = raw.fill_nan(None) if spec.type in INTEGERS or spec.epoch else raw
    values = _in_type(raw, spec)
    return None if values is None else converted(spec, rows, raw, values)


def _in_type(raw: pl.Series, spec: ColumnSpec) -> pl.Series | None:
    dtype, kind = raw.dtype, spec.type
    if dtype.is_numeric():
        return from_epoch(raw, spec) if spec.epoch else by_value(raw, spec) if kind in NUMBERS else None
    if isinstance(dtype, pl.Datetime | pl.Date) and kind in (FieldType.DATE, FieldType.TIMESTAMP):
        return _moments(raw, spec)
    if isinstance(dtype, pl.List) and kind in (FieldType.ARRAY, FieldType.MAP):
        return outline(raw.list.len())
    if isinstance(dtype, pl.Struct):
        return where(raw.is_not_null(), raw.is_not_null()) if kind is FieldType.RECORD else None
    if dtype == pl.Binary and kind in (FieldType.STRING, FieldType.UUID):
        return pl.Series([None if value is None else _text(value, kind) for value in raw], dtype=pl.String)
    if dtype == pl.Null or (dtype == spec.value_dtype and kind is not FieldType.RECORD):
        return raw.cast(spec.value_dtype)
    return None


def _moments(raw: pl.Series, spec: ColumnSpec) -> pl.Series:
    dtype, ticks = raw.dtype, raw.to_physical().cast(pl.Int64)
    zone = dtype.time_zone if isinstance(dtype, pl.Datetime) else None
    times = instants(ticks, _UNITS[dtype.time_unit]) if isinstance(dtype, pl.Datetime) else None
    times = instants(ticks * 86_400, "seconds") if times is None else times
    if spec.type is FieldType.TIMESTAMP:
        return in_utc(times, "UTC" if zone else spec.timezone)
    times = where(times.to_physical().is_between(FIRST_INSTANT_US, LAST_INSTANT_US), times)
    return as_dates(in_utc(times, "UTC").dt.convert_time_zone(zone).dt.replace_time_zone(None) if zone else times)


def _text(value: bytes, kind: FieldType) -> str | None:
    return str(UUID(bytes=value)) if kind is FieldType.UUID and len(value) == 16 else as_text(value)
