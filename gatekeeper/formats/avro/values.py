"""Which Avro types can stand for which contract types, and the conversion of their values in both directions."""

import math
import re
from collections.abc import Callable
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from typing import Any
from uuid import UUID
from zoneinfo import ZoneInfo

import polars as pl

from gatekeeper.columns.columns import (
    EXACT,
    MICROS_PER,
    ColumnSpec,
    FieldType,
    as_text,
    fit_decimal,
    in_utc,
    instants,
    outline,
    widen_floats,
)
from gatekeeper.formats.avro.resolution import PROMOTIONS
from gatekeeper.formats.avro.schema import Enum, Scalar, Schema
from gatekeeper.formats.avro.wire import FALSE, TRUE

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_PLAIN_UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")


ColumnConversion = Callable[[pl.Series], pl.Series]


def field_type(schema: Schema) -> FieldType:
    """The type that a contract would declare for an Avro type other than null or a union."""
    logical = schema.logical if isinstance(schema, Scalar) else None
    if logical:
        return FieldType.TIMESTAMP if "timestamp" in logical else FieldType(logical.partition("-")[0])
    return FieldType({"enum": "string", "fixed": "bytes"}.get(schema.kind, schema.kind))


def stands_for(schema: Schema, spec: ColumnSpec) -> bool:
    """Whether the writer's type is the contract's, or one that Avro would promote to it."""
    logical = schema.logical or "" if isinstance(schema, Scalar) else ""
    match spec.type:
        case FieldType.TIMESTAMP:
            return "timestamp" in logical or (bool(spec.epoch) and not logical and schema.kind in ("int", "long"))
        case FieldType.TIME:
            return logical.startswith("time-")
        case FieldType.DECIMAL if schema == Scalar("bytes", encrypted=True):
            return True
        case FieldType.DATE | FieldType.DECIMAL:
            return logical == spec.type
        case FieldType.UUID:
            return logical == "uuid" or schema.kind == "string"
        case FieldType.STRING if schema.kind == "enum":
            return True
        case FieldType.BYTES if schema.kind == "fixed":
            return True
        case FieldType.FLOAT | FieldType.DOUBLE | FieldType.STRING if logical == "decimal":
            return False
    return schema.kind == spec.type or spec.type in PROMOTIONS.get(schema.kind, ())


def to_series(schema: Schema, spec: ColumnSpec, values: list[Any]) -> pl.Series:
    """Raw values, or nulls, in the contract's type. One that the type cannot hold becomes null."""
    match spec.type:
        case FieldType.RECORD:
            return pl.Series([None if value is None else True for value in values], dtype=pl.Boolean)
        case FieldType.ARRAY | FieldType.MAP:
            return outline(pl.Series([None if value is None else len(value) for value in values], dtype=pl.UInt32))
        case FieldType.BOOLEAN:
            return pl.Series([None if value is None else value == TRUE for value in values], dtype=pl.Boolean)
    if schema.kind in ("enum", "int", "long", "float"):
        return from_numbers(schema, spec)(pl.Series(values, dtype=pl.Float32 if schema.kind == "float" else pl.Int64))
    assert isinstance(schema, Scalar)
    if schema.kind in ("double", "string"):
        return pl.Series(values, dtype=pl.Float64 if schema.kind == "double" else pl.String).cast(spec.value_dtype)
    converted = [None if value is None else _from_bytes(schema, spec, value) for value in values]
    return pl.Series(converted, dtype=spec.value_dtype)


def from_numbers(schema: Schema, spec: ColumnSpec) -> ColumnConversion:
    """How the raw values of an enum, an int, a long or a float become the contract's type."""
    if isinstance(schema, Enum):
        return pl.Series(schema.symbols, dtype=pl.String).gather
    assert isinstance(schema, Scalar)
    if schema.kind == "float":
        return widen_floats
    logical = schema.logical or ""
    unit = logical.rpartition("-")[2] or spec.epoch or ""
    if spec.type is FieldType.TIMESTAMP:
        timezone = "UTC" if logical.startswith("timestamp") else spec.timezone
        return lambda ticks: in_utc(instants(ticks, unit), timezone)
    if spec.type is FieldType.TIME:
        return lambda ticks: (ticks * int(MICROS_PER[unit] * 1000)).cast(pl.Time)
    return lambda numbers: numbers.cast(spec.value_dtype)


def _from_bytes(schema: Scalar, spec: ColumnSpec, value: bytes) -> object:
    match spec.type:
        case FieldType.DECIMAL:
            return fit_decimal(Decimal(int.from_bytes(value, signed=True)).scaleb(-schema.scale, EXACT), spec.scale)
        case FieldType.UUID:
            return str(UUID(bytes=value))
        case FieldType.STRING:
            return as_text(value)
    return value


def to_raw(schema: Schema, spec: ColumnSpec, value: object) -> Any:
    """A non-null value of the contract's type as the writer would write it. Raises ValueError where it cannot."""
    try:
        raw = _to_raw(schema, spec, value) if stands_for(schema, spec) else None
    except OverflowError as error:
        raise ValueError(error) from None
    fits = raw is not None and (not isinstance(raw, int) or -(2**63) <= raw < 2**63)
    if not fits or not (is_plainly_exact(schema, spec, value) or reads_back(schema, spec, raw, value)):
        raise ValueError("the writer's type cannot hold the value")
    return raw


def as_default(schema: Schema, spec: ColumnSpec, value: object) -> Any:
    """The value as a schema spells a default: days for a date, a character for each byte. None where it cannot."""
    try:
        raw = to_raw(schema, spec, value)
    except ValueError:
        return None
    return raw.decode("latin-1") if isinstance(raw, bytes) else raw


def reads_back(schema: Schema, spec: ColumnSpec, raw: Any, value: object) -> bool:
    """Whether nothing was lost in writing, such as a fraction in an int, a millisecond or a decimal place."""
    return to_series(schema, spec, [raw]).equals(pl.Series([value], dtype=spec.value_dtype))


def is_plainly_exact(schema: Schema, spec: ColumnSpec, value: object) -> bool:
    """True for ordinary values that are sure to read back, so that the far slower `reads_back` can be skipped."""
    if not isinstance(schema, Scalar):
        return False
    match spec.type, value:
        case (FieldType.BOOLEAN, bool()) | (FieldType.BYTES, bytes()):
            return True
        case FieldType.STRING, str(text):
            return text.isascii()
        case FieldType.UUID, str(text):
            return _PLAIN_UUID.fullmatch(text) is not None
        case FieldType.FLOAT | FieldType.DOUBLE, float(number):
            # A 32-bit float keeps any six digits.
            short = (number == 0 or 1e-30 < abs(number) < 1e30) and float(f"{number:.6g}") == number
            return short if schema.kind == "float" else schema.kind == "double"
        case FieldType.DECIMAL, Decimal() as exact:
            places = -int(exact.as_tuple().exponent) if exact.is_finite() else math.inf
            return places <= min(schema.scale, spec.scale) and exact.adjusted() < 37 - spec.scale
        case FieldType.TIMESTAMP, datetime(microsecond=0) as moment:
            unshifted = spec.timezone == "UTC" or (schema.logical or "").startswith("timestamp")
            return unshifted and moment.tzinfo is UTC
        case FieldType.DATE, date():
            return not isinstance(value, datetime)
        case FieldType.TIME, time(microsecond=0, tzinfo=None):
            return True
    return False


def _to_raw(schema: Schema, spec: ColumnSpec, value: object) -> Any:
    if isinstance(schema, Enum):
        return schema.symbols.index(str(value))
    assert isinstance(schema, Scalar)
    match value:
        case bool():
            return TRUE if value else FALSE
        case datetime() | date() | time():
            return _ticks(schema, spec, value)
        case Decimal():
            unscaled = int(value.scaleb(schema.scale, EXACT))
            return unscaled.to_bytes(
                schema.size if schema.kind == "fixed" else unscaled.bit_length() // 8 + 1, signed=True
            )
        case int() | float() if schema.kind in ("int", "long"):
            return math.floor(value)
        case int() | float():
            return float(value)
        case str() if schema.kind != "string":
            return UUID(value).bytes if spec.type is FieldType.UUID else value.encode()
        case bytes() if schema.kind == "string":
            return value.decode()
        case bytes() if schema.kind == "fixed" and len(value) != schema.size:
            return None
    return value


def _ticks(schema: Scalar, spec: ColumnSpec, value: date | time) -> int:
    logical = schema.logical or ""
    if isinstance(value, datetime):
        if not logical.startswith("timestamp"):
            value = value.astimezone(ZoneInfo(spec.timezone)).replace(tzinfo=UTC)
        micros = (value - _EPOCH) // timedelta(microseconds=1)
    elif isinstance(value, date):
        return (value - _EPOCH.date()).days
    else:
        micros = ((value.hour * 60 + value.minute) * 60 + value.second) * 1_000_000 + value.microsecond
    return micros * 1000 // int(MICROS_PER[logical.rpartition("-")[2] or spec.epoch or ""] * 1000)
