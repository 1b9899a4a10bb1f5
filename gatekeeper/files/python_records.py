"""Python's own records, mappings of plain values, as the columns that a contract needs."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, is_dataclass
from datetime import date, time
from decimal import Decimal
from enum import Enum
from typing import Any

import polars as pl

from gatekeeper.columns.columns import TOO_MANY_VALUES, Columns, ColumnSpec, Expectation, FieldType
from gatekeeper.files.cells import Cells, assemble_columns, keys_fault, record_entry, with_unreadable, wrong_value
from gatekeeper.files.json_file import JsonField, KeyLayout, ReachedValues
from gatekeeper.files.text_values import FixedConventions
from gatekeeper.findings.figures import Spelled
from gatekeeper.findings.finding import Finding
from gatekeeper.limits import MAX_RECORD_VALUES

_PLAIN = (str, int, float, bool, Decimal, type(None))


def record_columns(records: Sequence[Any], expectation: Expectation, record: str | None = None) -> Columns:
    """A row for each record, not yet `placed`. As in JSON, a key that a record lacks is a missing field."""
    name = record_entry(expectation, record)
    specs = expectation.columns_of(name)
    values = list(map(_as_json, records))
    too_large = {row: fault for row, value in enumerate(values) if (fault := _size_fault(value))}
    values = [value for row, value in enumerate(values) if row not in too_large]
    start = ReachedValues.of(values)
    found = {spec: _cells(start, spec, JsonField(spec, expectation, absent_as_null=False)) for spec in specs}
    columns = assemble_columns(len(values), found, KeyLayout(specs, expectation).faults(values), name, expectation)
    return with_unreadable(columns, too_large, expectation)


def _cells(start: ReachedValues, spec: ColumnSpec, field: JsonField) -> Cells:
    if spec.type is not FieldType.BYTES:
        return field.cells(start, 0, FixedConventions())
    # JSON has no bytes that are not text, so they are taken back out of the text that stood for them.
    found = field.reach(start, 0)
    pairs = list(zip(found.rows, found.values, strict=True))
    usable = [(row, value) for row, value in pairs if isinstance(value, str | None)]
    wrong = [
        (row, wrong_value(spec, Spelled("not bytes"))) for row, value in pairs if not isinstance(value, str | None)
    ]
    values = [value if value is None else _bytes(value) for _, value in usable]
    rows = pl.Series([row for row, _ in usable], dtype=pl.Int64)
    return Cells(rows, pl.Series(values, dtype=pl.Binary), [*found.faults, *wrong])


def _bytes(text: str) -> bytes:
    try:
        return text.encode(errors="surrogateescape")
    except UnicodeEncodeError:
        return text.encode(errors="surrogatepass")


def _as_json(value: Any) -> Any:
    if type(value) in _PLAIN:
        return value
    match value:
        case Mapping():
            return {str(key): _as_json(inner) for key, inner in value.items()}
        case Enum():
            return _as_json(value.value)
        case tuple() if hasattr(value, "_asdict"):
            return _as_json(value._asdict())
        case list() | tuple() | set() | frozenset():
            return list(map(_as_json, value))
        case date() | time():
            return value.isoformat()
        case bytes() | bytearray():
            return value.decode(errors="surrogateescape")
    if is_dataclass(value) and not isinstance(value, type):
        return _as_json(asdict(value))
    # NumPy's numbers and arrays, and pydantic's models.
    unpack = getattr(value, "tolist", None) or getattr(value, "model_dump", None)
    return _as_json(unpack()) if unpack else str(value)


def _size_fault(record: Any) -> Finding | None:
    """Which limit a record of dicts and lists passes, if any."""
    values, unseen = 1, [record]
    while unseen and values <= MAX_RECORD_VALUES:
        holder = unseen.pop()
        inside = holder.values() if type(holder) is dict else holder if type(holder) is list else ()
        values += len(inside)
        unseen += [item for item in inside if type(item) in (dict, list)]
    return TOO_MANY_VALUES if values > MAX_RECORD_VALUES else keys_fault(record)
