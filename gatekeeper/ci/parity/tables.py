"""The two tables of a parity check, each as one flat column for each feature."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import polars as pl

from gatekeeper.columns.columns import (
    CONTAINERS,
    EACH,
    NUMBERS,
    ColumnSpec,
    Expectation,
    FieldPath,
    FieldType,
    in_utc,
    path_text,
    widen_floats,
)
from gatekeeper.contract.model import Contract, Field
from gatekeeper.files.csv_file import loose_name
from gatekeeper.files.frames import frame_columns, unwrapped
from gatekeeper.files.options import FileFormat, FileOptions
from gatekeeper.files.reading import file_format, infer_columns, read_columns
from gatekeeper.judge.records.value_rules import cleaned

_WIDER = {FieldType.INT: FieldType.LONG, FieldType.UUID: FieldType.STRING}


@dataclass(frozen=True)
class ParityTable:
    label: str
    frame: pl.DataFrame
    unreadable: int = 0
    """The rows with a fault, which are not in the frame."""
    first_fault: str = ""
    notes: frozenset[str] = frozenset()
    sensitive: frozenset[str] = frozenset()


def read_tables(
    training: Path | pl.DataFrame, serving: Path | pl.DataFrame, options: FileOptions, contract: Contract | None
) -> tuple[ParityTable, ParityTable]:
    """A contract gives its fields their types, zones and sentinels, and says which are sensitive."""
    listed = {one.column.path: one for one in contract.fields} if contract else {}
    options = options.for_contract(contract) if contract else options
    sources = {"training": training, "serving": serving}
    own = {role: _leaf_specs(source, options) for role, source in sources.items()}
    in_csv = [r for r, one in sources.items() if isinstance(one, Path) and file_format(one, options) is FileFormat.CSV]
    for role in reversed(in_csv):
        own[role] = _respelt(own[role], [*own["serving" if role == "training" else "training"], *listed])
    sides = []
    for (role, source), other in zip(sources.items(), reversed(own.values()), strict=True):
        guessed = role in in_csv
        fields = [
            _field_to_read(spec, other.get(path) if guessed else None, listed) for path, spec in own[role].items()
        ]
        side = _from_file(source, fields, options) if isinstance(source, Path) else _from_frame(source, fields, listed)
        sensitive = frozenset(one.name for one in fields if one.column.sensitive)
        maps = [one.name for one in fields if one.column.type is FieldType.MAP]
        notes = side.notes | {f"{name} is a map, so only its size was compared." for name in maps}
        sides.append(replace(side, label=side.label or role, sensitive=sensitive, notes=notes))
    return sides[0], sides[1]


def _leaf_specs(source: Path | pl.DataFrame, options: FileOptions) -> dict[FieldPath, ColumnSpec]:
    """Every field that is not a container. A map counts as one field, since its values have no order."""
    if isinstance(source, Path):
        specs = infer_columns(source, options)
    else:
        specs = [ColumnSpec(path_text(path), path, _type_of(values.dtype)) for path, values in _flat(source)]
    maps = [spec.path for spec in specs if spec.type is FieldType.MAP]
    kept = (spec for spec in specs if spec.type not in CONTAINERS or spec.path in maps)
    return {spec.path: spec for spec in kept if not any(spec.path[: len(up)] == up != spec.path for up in maps)}


def _respelt(specs: dict[FieldPath, ColumnSpec], known: list[FieldPath]) -> dict[FieldPath, ColumnSpec]:
    """A CSV header may spell a name in another case, or with other punctuation. The last known spelling is taken."""
    spellings = {loose_name(path_text(path)): path for path in known if EACH not in path}
    renamed: dict[FieldPath, ColumnSpec] = {}
    for path, spec in specs.items():
        other = spellings.get(loose_name(spec.name), path)
        other = path if other in specs or other in renamed else other
        renamed[other] = replace(spec, name=path_text(other), path=other)
    return renamed


def _field_to_read(spec: ColumnSpec, other: ColumnSpec | None, listed: Mapping[FieldPath, Field]) -> Field:
    """With the contract's type, or else its own. A CSV column that a stray cell made text gets the other side's."""
    sensitive = any(one.column.sensitive and spec.path[: len(path)] == path for path, one in listed.items())
    if known := listed.get(spec.path):
        # The point is to compare a value that the contract would refuse, such as 2.5 for an int.
        fractional = known.column.type in NUMBERS and spec.type in (FieldType.FLOAT, FieldType.DOUBLE)
        kind = FieldType.DOUBLE if fractional and known.column.type is not FieldType.DECIMAL else known.column.type
        column = replace(known.column, name=spec.name, type=kind, record=None, optional_steps=len(spec.path))
        return Field(replace(column, replacement=None), sentinels=known.sentinels)
    kind = other.type if other and spec.type is FieldType.STRING else spec.type
    return Field(replace(spec, type=_WIDER.get(kind, kind), sensitive=sensitive, optional_steps=len(spec.path)))


def _from_file(path: Path, fields: list[Field], options: FileOptions) -> ParityTable:
    expectation = Expectation(tuple(one.column for one in fields))
    parts = [pl.DataFrame(schema={one.name: one.column.dtype for one in fields})]
    notes, unreadable, first = set[str](), 0, ""
    row = 0
    for columns in read_columns(path, expectation, replace(options, record=None), None, notes.add):
        if columns.faults and not first:
            first = f"row {row + min(columns.faults)}: {columns.faults[min(columns.faults)][0].detail}"
        sound = ~pl.int_range(pl.len()).is_in(list(columns.faults))
        parts.append(columns.frame.filter(sound).select(map(cleaned, fields)))
        row, unreadable = row + len(columns), unreadable + len(columns.faults)
    return ParityTable(str(path), pl.concat(parts), unreadable, first, frozenset(notes))


def _from_frame(frame: pl.DataFrame, fields: list[Field], listed: Mapping[FieldPath, Field]) -> ParityTable:
    known = [one for one in fields if one.column.path in listed]
    flat = pl.DataFrame([_comparable(values).alias(path_text(path)) for path, values in _flat(frame)])
    if not known:
        return ParityTable("", flat)
    columns = frame_columns(frame, Expectation(tuple(one.column for one in known)))
    flat = flat.with_columns(columns.frame.select(map(cleaned, known)))
    first = f"row {min(columns.faults)}: {columns.faults[min(columns.faults)][0].detail}" if columns.faults else ""
    sound = flat.filter(~pl.int_range(pl.len()).is_in(list(columns.faults)))
    return ParityTable("", sound, len(columns.faults), first)


def _flat(frame: pl.DataFrame) -> Iterator[tuple[FieldPath, pl.Series]]:
    for column in frame:
        yield from _leaves(tuple(column.name.split(".")), column)


def _leaves(path: FieldPath, values: pl.Series) -> Iterator[tuple[FieldPath, pl.Series]]:
    """The plain values inside a column, shaped like a contract's columns: below a list, one flat list a row."""
    if isinstance(values.dtype, pl.Map):
        yield path, values
        return
    values = unwrapped(values)
    inner = values.dtype.inner if EACH in path and isinstance(values.dtype, pl.List) else values.dtype
    if isinstance(inner, pl.Struct):
        for one in inner.fields:
            part = values.list.eval(pl.element().struct.field(one.name)) if EACH in path else values.struct[one.name]
            yield from _leaves((*path, one.name), part)
    elif isinstance(inner, pl.List | pl.Array):
        yield from _leaves((*path, EACH), values.list.eval(pl.element().explode()) if EACH in path else values)
    else:
        yield path, values


def _comparable(values: pl.Series) -> pl.Series:
    if isinstance(values.dtype, pl.Map):
        return unwrapped(values).list.eval(pl.element().is_null() | True)
    if isinstance(values.dtype, pl.Datetime):
        micros = values.dt.cast_time_unit("us")
        return micros.dt.convert_time_zone("UTC") if values.dtype.time_zone else in_utc(micros, "UTC")
    return widen_floats(values) if values.dtype == pl.Float32 else values


def _type_of(dtype: pl.DataType) -> FieldType:
    inner = dtype.inner if isinstance(dtype, pl.List) else dtype
    if inner.is_numeric():
        return FieldType.LONG if inner.is_integer() else FieldType.DOUBLE
    kinds: dict[object, FieldType] = {
        pl.Boolean: FieldType.BOOLEAN,
        pl.Date: FieldType.DATE,
        pl.Time: FieldType.TIME,
        pl.Datetime: FieldType.TIMESTAMP,
        pl.Map: FieldType.MAP,
    }
    return kinds.get(inner.base_type(), FieldType.STRING)
