"""Parsed JSON values as the columns that a contract needs, from a topic and from a file alike."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from decimal import Decimal
from functools import lru_cache
from itertools import compress
from operator import itemgetter
from types import NoneType
from typing import Any

import polars as pl

from gatekeeper.columns.cells import Cells, MissingFields, assemble_columns, converted_cells, wrong_value
from gatekeeper.columns.columns import (
    CONTAINERS,
    EACH,
    INTEGERS,
    NUMBERS,
    Columns,
    ColumnSpec,
    Expectation,
    FieldPath,
    FieldType,
    outline,
    path_text,
)
from gatekeeper.columns.layout import layout_faults
from gatekeeper.columns.numbers import convert_numbers
from gatekeeper.columns.texts import Notation, read_texts
from gatekeeper.columns.times import DATED, from_epoch
from gatekeeper.findings.figures import Spelled
from gatekeeper.findings.finding import Finding
from gatekeeper.findings.record_kinds import ReadingKind
from gatekeeper.formats.json.declared import UNKNOWN, Declared, Form
from gatekeeper.formats.json.named_values import named_cells
from gatekeeper.limits import MAX_NAME_CHARS
from gatekeeper.wording import show

_NOT_FINITE = ("NaN", "Infinity", "-Infinity")
"""JSON has no such numbers, so most writers put them in quotes."""
AVRO_BRANCHES: dict[str, tuple[type, ...]] = {
    **dict.fromkeys(("int", "long"), (int,)),
    **dict.fromkeys(("float", "double"), (int, float, Decimal)),
    **dict.fromkeys(("string", "bytes"), (str,)),
    "boolean": (bool,),
    "array": (list,),
    "map": (dict,),
}
"""Avro's JSON form of a union is an object whose one key names the branch, such as {"int": 120}."""
_PYTHON_TYPES: dict[FieldType, tuple[type, ...]] = {
    FieldType.BOOLEAN: (bool,),
    FieldType.ARRAY: (list,),
    **dict.fromkeys((FieldType.MAP, FieldType.RECORD), (dict,)),
    **dict.fromkeys(NUMBERS, (int, float, Decimal)),
    **dict.fromkeys((FieldType.DECIMAL, *DATED), (int, float, Decimal, str)),
}
"""What a parsed value of each type may be. Any other type is text."""
_WITH_SCHEMAS = "as Kafka Connect writes one, the converter needs schemas.enable=true"
_CONNECT_HINTS = {
    FieldType.DATE: (re.compile(r"-?[0-9]{1,6}"), f"if it is a date in days since 1970, {_WITH_SCHEMAS}"),
    FieldType.DECIMAL: (
        re.compile(r"(?:[A-Za-z0-9+/]{4})*[A-Za-z0-9+/]{2}[A-Za-z0-9+/=]{2}"),
        f"if it is a decimal in base64, {_WITH_SCHEMAS} or decimal.format=NUMERIC",
    ),
}
_EXACT_IN_A_DOUBLE = 2**53


@dataclass(frozen=True)
class Leniency:
    """What a file may leave open or spell differently. A topic has none of it."""

    absent_as_null: bool = False
    flattened: bool = False
    """The key `a.b` stands for the field `b` of `a`, even where the contract lists `a` as a record."""
    dates: Notation | None = None


STRICT = Leniency()


def needs_exact_numbers(expectation: Expectation) -> bool:
    """Fractions keep every digit only if a field needs them to, since that is slower."""
    return any(spec.type is FieldType.DECIMAL for spec in expectation.columns)


@dataclass
class ReachedValues:
    """The JSON values that lie some steps along a field's path, each with its row."""

    rows: list[int]
    values: list[Any]
    faults: list[tuple[int, Finding]] = field(default_factory=list)
    _by_object: dict[int, MissingFields] = field(default_factory=dict)
    _by_keys: dict[tuple[FieldPath, tuple[str, ...]], MissingFields] = field(default_factory=dict)
    _inside: dict[str, "ReachedValues | None"] = field(default_factory=dict, init=False)
    _filled: "ReachedValues | None" = field(default=None, init=False)
    _series: list[pl.Series] = field(default_factory=list, init=False)

    @classmethod
    def of(cls, records: list[Any]) -> "ReachedValues":
        return cls(list(range(len(records))), records)

    @property
    def row_series(self) -> pl.Series:
        if not self._series:
            self._series.append(pl.Series(self.rows, dtype=pl.Int64))
        return self._series[0]

    def inside(self, step: str) -> "ReachedValues | None":
        """The values one step further, if all of these have that step. Nearly always they do."""
        if step not in self._inside:
            self._inside[step] = self._elements() if step == EACH else self._under(step)
        return self._inside[step]

    def filled(self) -> "ReachedValues":
        """Without the nulls."""
        if None not in self.values:
            return self
        if self._filled is None:
            kept = [value is not None for value in self.values]
            self._filled = ReachedValues([*compress(self.rows, kept)], [*compress(self.values, kept)], self.faults)
        return self._filled

    def missing_fields(self, holder: dict[str, Any], level: FieldPath, expectation: Expectation) -> MissingFields:
        """What an object inside `values` lacks. Its keys are read once, however many fields that is."""
        if id(holder) not in self._by_object:
            key = level, tuple(holder)
            if key not in self._by_keys:
                self._by_keys[key] = MissingFields(*key, expectation, "the record")
            self._by_object[id(holder)] = self._by_keys[key]
        return self._by_object[id(holder)]

    def _under(self, key: str) -> "ReachedValues | None":
        try:
            found = ReachedValues(self.rows, [*map(itemgetter(key), self.values)], self.faults)
        except (KeyError, TypeError):
            return None
        found._series = self._series
        return found

    def _elements(self) -> "ReachedValues | None":
        if not {*map(type, self.values)} <= {list}:
            return None
        rows = [row for row, items in zip(self.rows, self.values, strict=True) for _ in items]
        return ReachedValues(rows, [item for items in self.values for item in items], self.faults)


class ValueReader:
    """Reads the records of one entry of a contract's `records`. A key that an object lacks is a missing field."""

    def __init__(
        self,
        expectation: Expectation,
        record: str | None,
        leniency: Leniency = STRICT,
        declared: Declared = UNKNOWN,
        encrypted: Collection[ColumnSpec] = (),
    ) -> None:
        """Of `declared` it needs only the types that a value does not show. `encrypted` fields get no value."""
        self._expectation = expectation
        self._leniency = leniency
        self._record = record
        self._encrypted = encrypted
        self._special_form = lru_cache(None)(declared.special_form)
        self.specs = specs = expectation.columns_of(record)
        self._levels = {spec.path[:length] for spec in specs for length in range(len(spec.path))}
        self._collections = {spec.path[:at] for spec in specs for at, step in enumerate(spec.path) if step == EACH}
        self._objects = () if leniency.flattened else {spec.path for spec in specs if spec.type in CONTAINERS}
        """The contract says that these are objects, so it cannot mean a key with a dot that leads past one."""
        self._layout_faults = lru_cache(1024)(lambda written: layout_faults(written, specs, expectation))
        """`unknown_fields` and `field_order`, decided once for each set of keys."""

    def columns(self, records: list[Any]) -> Columns:
        expectation, start = self._expectation, ReachedValues.of(records)
        found = {spec: self.cells(start, spec) for spec in self.specs}
        faults = {}
        if expectation.report_unknown_fields or expectation.exact_order:
            faults = {row: own for row, own in enumerate(map(self._layout_faults, self._layouts(records))) if own}
        return assemble_columns(len(records), found, faults, self._record, expectation)

    def cells(self, start: ReachedValues, spec: ColumnSpec, depth: int = 0) -> Cells:
        """The field's values below `start`, which lies `depth` steps along its path."""
        found = self.reach(start, spec, depth)
        form: Form | None = self._special_form(spec.path)
        if spec in self._encrypted:
            return Cells(pl.Series(dtype=pl.Int64), pl.Series(dtype=spec.value_dtype), found.faults)
        cells = named_cells(found.row_series, found.values, spec, form) if form else None
        if cells is None:
            cells = _of_one_type(found, spec, self._leniency.dates)
        if cells is None:
            found = _of_right_type(found, spec)
            cells = _of_any_type(found, spec, self._leniency.dates)
        if not (found.faults or cells.faults):
            return cells
        return replace(cells, faults=[*found.faults, *((row, _with_hint(fault, spec)) for row, fault in cells.faults)])

    def reach(self, start: ReachedValues, spec: ColumnSpec, depth: int = 0) -> ReachedValues:
        at = start
        while depth < len(spec.path):
            step = spec.path[depth]
            inner = at.inside(step) or (at.filled().inside(step) if depth else None)
            if inner is None:
                return self._reach_singly(at, spec, depth, start)
            at, depth = inner, depth + 1
        return at

    def _reach_singly(self, at: ReachedValues, spec: ColumnSpec, depth: int, start: ReachedValues) -> ReachedValues:
        found, key = ReachedValues([], [], list(at.faults)), spec.path[depth]
        is_last = depth == len(spec.path) - 1 and key != EACH
        for row, value in zip(at.rows, at.values, strict=True):
            plainly_there = is_last and type(value) is dict and key in value
            for end in (value[key],) if plainly_there else self._below(value, spec, depth, start):
                if type(end) is Finding:
                    found.faults.append((row, end))
                else:
                    found.rows.append(row)
                    found.values.append(end)
        return found

    def _below(self, value: Any, spec: ColumnSpec, depth: int, start: ReachedValues) -> Iterator[Any]:
        path = spec.path
        if depth == len(path):
            yield value
        elif value is None and depth:
            return
        elif path[depth] == EACH and isinstance(value, list | dict):
            for item in value.values() if isinstance(value, dict) else value:
                yield from self._below(item, spec, depth + 1, start)
        elif isinstance(value, dict):
            for end in range(depth + 1, len(path) + 1):
                if (key := ".".join(path[depth:end])) in value:
                    yield from self._below(value[key], spec, end, start)
                    return
                if path[:end] in self._objects:
                    break
            if depth >= spec.optional_steps and self._leniency.absent_as_null:
                yield from self._below(None, spec, depth + 1, start)
            elif depth >= spec.optional_steps:
                yield start.missing_fields(value, path[:depth], self._expectation).fault(spec)
        else:
            parent, kind = path_text(path[:depth]) if depth else "the whole value", kind_in_words(value)
            yield ReadingKind.MISSING_FIELD.finding(spec.name, holder="the record", parent=parent, written=kind)

    def _layouts(self, records: list[Any]) -> Iterator[tuple[FieldPath, ...]]:
        is_flat = self._levels == {()} and not self._collections
        by_keys: dict[tuple[str, ...], tuple[FieldPath, ...]] = {}
        for record in records:
            keys = tuple(record) if is_flat and type(record) is dict else None
            if keys is None or (layout := by_keys.get(keys)) is None:
                layout = tuple(dict.fromkeys(self._paths(record, ())))
                if keys is not None:
                    by_keys[keys] = layout
            yield layout

    def _paths(self, value: Any, path: FieldPath) -> Iterator[FieldPath]:
        """The path of each key in the value, as deep as the contract goes."""
        if path not in self._levels:
            return
        if path in self._collections and isinstance(value, list | dict):
            for item in value.values() if isinstance(value, dict) else value:
                yield from self._paths(item, (*path, EACH))
        elif isinstance(value, dict):
            for key, inner in value.items():
                # No contract lists a name that is past the limit, so its start is enough to report it.
                name = key[: MAX_NAME_CHARS + 1]
                steps = name.split(".")
                if len(steps) > 1 and any((*path, *steps[:end]) in self._objects for end in range(1, len(steps))):
                    steps = [name]
                yield from ((*path, *steps[:length]) for length in range(1, len(steps) + 1))
                yield from self._paths(inner, (*path, *steps))


def _of_one_type(found: ReachedValues, spec: ColumnSpec, dates: Notation | None) -> Cells | None:
    """The quick way, for values that polars can take as they were parsed. None unless they all are such."""
    present, rows, values = {*map(type, found.values)} - {NoneType}, found.row_series, found.values
    is_float = spec.type in (FieldType.FLOAT, FieldType.DOUBLE)
    try:
        if present <= {int} and (spec.type in INTEGERS or (spec.type is FieldType.TIMESTAMP and _is_counted(spec))):
            raw = pl.Series(values, dtype=pl.Int64)
            return converted_cells(spec, rows, raw, from_epoch(raw, spec) if spec.epoch else convert_numbers(raw, spec))
        if is_float and present <= {int, float, Decimal}:
            floats = [None if value is None else float(value) for value in values] if Decimal in present else values
            return Cells(rows, pl.Series(floats, dtype=pl.Float64))
        if not (present <= {str} and str in _PYTHON_TYPES.get(spec.type, (str,))):
            return None
        texts = pl.Series(values, dtype=pl.String)
    except (OverflowError, TypeError, UnicodeError):
        return None
    if texts.null_count() and texts.null_count() != values.count(None):
        return None
    return read_texts(rows, texts, spec, dates if spec.type in DATED else None)


def _is_counted(spec: ColumnSpec) -> bool:
    return bool(spec.epoch) and not spec.date_format


def _of_any_type(found: ReachedValues, spec: ColumnSpec, dates: Notation | None) -> Cells:
    rows, values = found.row_series, found.values
    if spec.type in CONTAINERS:
        lengths = pl.Series([None if value is None else len(value) for value in values], dtype=pl.UInt32)
        return Cells(rows, lengths >= 0 if spec.type is FieldType.RECORD else outline(lengths))
    if spec.type is FieldType.BOOLEAN:
        return Cells(rows, pl.Series(values, dtype=pl.Boolean))
    spell = _whole_text if spec.type in INTEGERS else as_written
    texts = pl.Series([None if value is None else spell(value) for value in values], dtype=pl.String)
    return read_texts(rows, texts, spec, dates if spec.type in DATED else None)


def as_written(value: object) -> str:
    """A number far from 1 keeps its exponent, since a few bytes can stand for a great many digits."""
    return f"{value:f}" if type(value) is Decimal and abs(value.adjusted()) < 100 else str(value)


def _whole_text(number: int | float | Decimal) -> str:
    """1.0 and 1e3 are whole numbers, as far as a double holds them exactly. Most consumers parse them as one."""
    if type(number) is int:
        return str(number)
    if abs(float(number)) < _EXACT_IN_A_DOUBLE:
        return str(int(number)) if number == int(number) else as_written(number)
    return f"{float(number):.17e}"


def _of_right_type(found: ReachedValues, spec: ColumnSpec) -> ReachedValues:
    """Set aside the values of the wrong JSON type. A number in quotes is a string."""
    kinds = {NoneType, *_PYTHON_TYPES.get(spec.type, (str,))}
    present = set(map(type, found.values))
    if present <= kinds and (str not in present or _is_unicode("".join(v for v in found.values if type(v) is str))):
        return found
    kept = ReachedValues([], [], list(found.faults))
    floating = spec.type in (FieldType.FLOAT, FieldType.DOUBLE)
    for row, value in zip(found.rows, found.values, strict=True):
        text = type(value) is str
        if (type(value) in kinds and (not text or _is_unicode(value))) or (text and floating and value in _NOT_FINITE):
            kept.rows.append(row)
            kept.values.append(value)
        else:
            # What stands in for a container may hold a sensitive field.
            opaque = spec.type in CONTAINERS or isinstance(value, list | dict)
            shown = kind_in_words(value) if opaque else f"the text {show(value)}" if text else _brief(value)
            kept.faults.append((row, wrong_value(spec, Spelled(shown), _union_hint(value))))
    return kept


def _brief(value: object) -> str:
    return (as_written(value) if type(value) is Decimal and abs(value.adjusted()) >= 100 else show(value))[:60]


def _union_hint(value: Any) -> str | None:
    if type(value) is dict and len(value) == 1:
        ((branch, inner),) = value.items()
        if type(inner) in AVRO_BRANCHES.get(branch, ()):
            return f'{{"{branch}": …}} is Avro\'s JSON form of a union, so write the plain value'
    return None


def _with_hint(fault: Finding, spec: ColumnSpec) -> Finding:
    if spec.type not in _CONNECT_HINTS or fault.kind is not ReadingKind.WRONG_VALUE:
        return fault
    (looks, hint), value = _CONNECT_HINTS[spec.type], fault.figures.get("value")
    return fault.with_figures(hint=hint) if isinstance(value, str) and looks.fullmatch(value) else fault


def _is_unicode(text: str) -> bool:
    """JSON can spell half of a surrogate pair, which no UTF-8 string can hold."""
    try:
        text.encode()
    except UnicodeEncodeError:
        return False
    return True


def kind_in_words(value: Any) -> str:
    kinds = {NoneType: "null", bool: "a boolean", str: "text", list: "an array", dict: "an object"}
    return kinds.get(type(value), "a number")
