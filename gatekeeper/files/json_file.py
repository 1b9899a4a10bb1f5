"""A JSON file's records as the columns that a contract needs."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from decimal import Decimal
from functools import lru_cache
from typing import Any

import polars as pl

from gatekeeper.columns.columns import (
    CONTAINERS,
    EACH,
    INTEGERS,
    NUMBERS,
    TIMES,
    Columns,
    ColumnSpec,
    Expectation,
    FieldPath,
    FieldType,
    outline,
    path_text,
)
from gatekeeper.columns.layout import layout_faults
from gatekeeper.files.cells import (
    Cells,
    MissingFields,
    assemble_columns,
    converted_cells,
    record_entry,
    with_unreadable,
    wrong_value,
)
from gatekeeper.files.json_text import json_chunks
from gatekeeper.files.options import CHUNK_BYTES
from gatekeeper.files.source import InputFile
from gatekeeper.files.text_values import AmbiguousValue, Conventions, FixedConventions, convert_numbers, read_texts
from gatekeeper.findings.figures import Spelled
from gatekeeper.findings.finding import Finding
from gatekeeper.findings.record_kinds import ReadingKind
from gatekeeper.limits import MAX_NAME_CHARS
from gatekeeper.wording import show

_NOT_FINITE = {"NaN", "Infinity", "-Infinity"}
"""JSON has no such numbers, so most writers put them in quotes."""
_PYTHON_TYPES = {FieldType.BOOLEAN: bool, FieldType.ARRAY: list, FieldType.MAP: dict, FieldType.RECORD: dict}


@dataclass
class ReachedValues:
    """The JSON values that lie some steps along a field's path, each with its row."""

    rows: list[int]
    values: list[Any]
    faults: list[tuple[int, Finding]] = field(default_factory=list)
    _by_object: dict[int, MissingFields] = field(default_factory=dict)
    _by_keys: dict[tuple[FieldPath, tuple[str, ...]], MissingFields] = field(default_factory=dict)

    @classmethod
    def of(cls, records: list[Any]) -> "ReachedValues":
        return cls(list(range(len(records))), records)

    def missing_fields(self, holder: dict[str, Any], level: FieldPath, expectation: Expectation) -> MissingFields:
        """What an object inside `values` lacks. Its keys are read once, however many fields that is."""
        if id(holder) not in self._by_object:
            key = level, tuple(holder)
            if key not in self._by_keys:
                self._by_keys[key] = MissingFields(*key, expectation, "the record")
            self._by_object[id(holder)] = self._by_keys[key]
        return self._by_object[id(holder)]


def read_json(source: InputFile, expectation: Expectation) -> Iterator[Columns]:
    options = source.options
    record = record_entry(expectation, options.record)
    specs = expectation.columns_of(record)
    fields = {spec: JsonField(spec, expectation, options.absent_as_null) for spec in specs}
    dated = {spec: field for spec, field in fields.items() if spec.type in (FieldType.DATE, FieldType.TIMESTAMP)}
    decoder = json_decoder(specs)

    def survey() -> Iterator[dict[ColumnSpec, pl.Series]]:
        for chunk in json_chunks(source, decoder, CHUNK_BYTES):
            start = ReachedValues.of(chunk.values)
            yield {spec: _ascii_texts(field.reach(start, 0).values) for spec, field in dated.items()}

    surveyed, fixed = Conventions(options, survey, source.note), FixedConventions()
    layout = KeyLayout(specs, expectation)
    for chunk in json_chunks(source, decoder, options.chunk_bytes_for(len(specs))):
        start = ReachedValues.of(chunk.values)
        try:
            found = {
                spec: field.cells(start, 0, surveyed if spec in dated else fixed) for spec, field in fields.items()
            }
        except AmbiguousValue as ambiguous:
            raise source.unusable(ambiguous.problem, ambiguous.hint, chunk.lines[ambiguous.row]) from None
        columns = assemble_columns(len(chunk.values), found, layout.faults(chunk.values), record, expectation)
        yield with_unreadable(columns, chunk.broken, expectation)


class KeyLayout:
    """`unknown_fields` and `field_order`, decided once for each set of keys."""

    def __init__(self, specs: Sequence[ColumnSpec], expectation: Expectation) -> None:
        self._wanted = expectation.report_unknown_fields or expectation.exact_order
        self._levels = {spec.path[:length] for spec in specs for length in range(len(spec.path))}
        self._collections = {spec.path[:at] for spec in specs for at, step in enumerate(spec.path) if step == EACH}
        self._faults = lru_cache(1024)(lambda written: layout_faults(written, specs, expectation))

    def faults(self, records: list[Any]) -> dict[int, list[Finding]]:
        if not self._wanted:
            return {}
        found = (self._faults(tuple(dict.fromkeys(self._paths(record, ())))) for record in records)
        return {row: faults for row, faults in enumerate(found) if faults}

    def _paths(self, value: Any, path: FieldPath) -> Iterator[FieldPath]:
        if path not in self._levels:
            return
        if path in self._collections and isinstance(value, list | dict):
            for item in value.values() if isinstance(value, dict) else value:
                yield from self._paths(item, (*path, EACH))
        elif isinstance(value, dict):
            for key, inner in value.items():
                # No contract lists a name that is past the limit, so its start is enough to report it.
                steps = key[: MAX_NAME_CHARS + 1].split(".")
                yield from ((*path, *steps[:length]) for length in range(1, len(steps) + 1))
                yield from self._paths(inner, (*path, *steps))


def _ascii_texts(values: list[Any]) -> pl.Series:
    return pl.Series([value for value in values if type(value) is str and value.isascii()], dtype=pl.String)


def json_decoder(specs: Sequence[ColumnSpec]) -> json.JSONDecoder:
    """Fractions keep every digit if a field needs them to, which is slower."""
    exact = any(spec.type is FieldType.DECIMAL for spec in specs)
    return json.JSONDecoder(parse_float=_exact_number if exact else None)


class JsonField:
    """Reads one field from parsed records. JSON has no schema, so a key that an object lacks is a missing field."""

    def __init__(self, spec: ColumnSpec, expectation: Expectation, absent_as_null: bool) -> None:
        self._spec = spec
        self._absent_as_null = absent_as_null
        self._expectation = expectation

    def cells(self, start: ReachedValues, depth: int, conventions: Conventions) -> Cells:
        """The field's values below `start`, which lies `depth` steps along its path."""
        spec = self._spec
        rows, values, faults = _of_right_type(self.reach(start, depth), spec)
        places = pl.Series(rows, dtype=pl.Int64)
        if spec.type in CONTAINERS:
            lengths = pl.Series([None if value is None else len(value) for value in values], dtype=pl.UInt32)
            return Cells(places, lengths >= 0 if spec.type is FieldType.RECORD else outline(lengths), faults)
        if spec.type is FieldType.BOOLEAN:
            return Cells(places, pl.Series(values, dtype=pl.Boolean), faults)
        if (
            spec.type in NUMBERS
            and spec.type is not FieldType.DECIMAL
            and (raw := _plain_numbers(values, spec)) is not None
        ):
            cells = converted_cells(spec, places, raw, convert_numbers(raw, spec))
        else:
            texts = pl.Series([None if value is None else str(value) for value in values], dtype=pl.String)
            cells = read_texts(places, texts, spec, conventions)
        return replace(cells, faults=[*faults, *cells.faults])

    def reach(self, start: ReachedValues, depth: int) -> ReachedValues:
        path = self._spec.path
        # Nearly always every record has the key, and one comprehension reads them all.
        if depth == len(path) - 1 and path[depth] != EACH:
            try:
                return ReachedValues(start.rows, [holder[path[depth]] for holder in start.values], start.faults)
            except (KeyError, TypeError):
                pass
        found = ReachedValues([], [], list(start.faults))
        for row, value in zip(start.rows, start.values, strict=True):
            for end in self._below(value, depth, start):
                if type(end) is Finding:
                    found.faults.append((row, end))
                else:
                    found.rows.append(row)
                    found.values.append(end)
        return found

    def _below(self, value: Any, depth: int, start: ReachedValues) -> Iterator[Any]:
        spec, path = self._spec, self._spec.path
        if depth == len(path):
            yield value
        elif value is None and depth:
            return
        elif path[depth] == EACH and isinstance(value, list | dict):
            for item in value.values() if isinstance(value, dict) else value:
                yield from self._below(item, depth + 1, start)
        elif isinstance(value, dict):
            for end in range(depth + 1, len(path) + 1):
                if (key := ".".join(path[depth:end])) in value:
                    yield from self._below(value[key], end, start)
                    return
            if depth >= spec.optional_steps and self._absent_as_null:
                yield from self._below(None, depth + 1, start)
            elif depth >= spec.optional_steps:
                yield start.missing_fields(value, path[:depth], self._expectation).fault(spec)
        else:
            parent, kind = path_text(path[:depth]) if depth else "the whole value", _kind_in_words(value)
            yield ReadingKind.MISSING_FIELD.finding(spec.name, holder="the record", parent=parent, written=kind)


def _of_right_type(found: ReachedValues, spec: ColumnSpec) -> tuple[list[int], list[Any], list[tuple[int, Finding]]]:
    """Set aside the values of the wrong JSON type. A number in quotes is a string, to the gate as well."""
    kinds = _kinds_for(spec)
    present = set(map(type, found.values))
    if present <= kinds and (str not in present or _is_unicode("".join(v for v in found.values if type(v) is str))):
        return found.rows, found.values, found.faults
    rows, values, faults = [], [], list(found.faults)
    floating = spec.type in (FieldType.FLOAT, FieldType.DOUBLE)
    for row, value in zip(found.rows, found.values, strict=True):
        text = type(value) is str
        if (type(value) in kinds and (not text or _is_unicode(value))) or (text and floating and value in _NOT_FINITE):
            rows.append(row)
            values.append(value)
        else:
            # What stands in for a container may hold a sensitive field.
            opaque = spec.type in CONTAINERS or isinstance(value, list | dict)
            shown = _kind_in_words(value) if opaque else f"the text {show(value)}" if text else show(value)[:60]
            faults.append((row, wrong_value(spec, Spelled(shown))))
    return rows, values, faults


def _kinds_for(spec: ColumnSpec) -> set[type]:
    numbers = {int, float, Decimal}
    if spec.type in _PYTHON_TYPES:
        kinds: set[type] = {_PYTHON_TYPES[spec.type]}
    elif spec.type is FieldType.DECIMAL or (spec.type in TIMES and spec.type is not FieldType.TIME):
        kinds = {str, *numbers}
    else:
        kinds = set(numbers) if spec.type in NUMBERS else {str}
    return kinds | {type(None)}


def _plain_numbers(values: list[Any], spec: ColumnSpec) -> pl.Series | None:
    """None unless all the values have the Python type that needs no further look."""
    kinds, dtype = ({int}, pl.Int64) if spec.type in INTEGERS else ({int, float}, pl.Float64)
    if not set(map(type, values)) <= {*kinds, type(None)}:
        return None
    try:
        return pl.Series(values, dtype=dtype)
    except (OverflowError, TypeError):
        return None


def _exact_number(text: str) -> Decimal | float:
    return Decimal(text) if len(text) < 100 and "e" not in text.lower() else float(text)


def _is_unicode(text: str) -> bool:
    """JSON can spell half of a surrogate pair, which no UTF-8 string can hold."""
    try:
        text.encode()
    except UnicodeEncodeError:
        return False
    return True


def _kind_in_words(value: Any) -> str:
    kinds = {type(None): "null", bool: "a boolean", str: "text", list: "an array", dict: "an object"}
    return kinds.get(type(value), "a number")
