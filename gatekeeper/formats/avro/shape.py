"""What a writer's schema alone says about whether its records can meet a contract."""

from collections.abc import Sequence
from functools import lru_cache

from gatekeeper.columns.columns import EACH, ColumnSpec, Expectation, Fault, FieldPath, FieldType, path_text
from gatekeeper.columns.layout import with_parents
from gatekeeper.findings.finding import Extent
from gatekeeper.findings.reasons import Reason
from gatekeeper.formats.avro.schema import AvroField, Collection, Record, Scalar, Schema, Union, describe, short_name
from gatekeeper.formats.avro.values import stands_for
from gatekeeper.wording import nearest, unguessed


def step_into(schema: Schema, step: str) -> Schema | None:
    if step == EACH:
        return schema.items if isinstance(schema, Collection) else None
    return schema.fields[step].schema if isinstance(schema, Record) and step in schema.fields else None


def types_at(schema: Schema, path: Sequence[str]) -> list[Schema]:
    """Every type other than null that the path can lead to."""
    if isinstance(schema, Union):
        return [found for branch in schema.branches for found in types_at(branch, path)]
    if not path:
        return [] if schema.kind == "null" else [schema]
    inner = step_into(schema, path[0])
    return types_at(inner, path[1:]) if inner else []


def fields_at(schema: Schema, path: Sequence[str]) -> list[AvroField]:
    """The fields of the records that the path leads to."""
    return [field for found in types_at(schema, path) if isinstance(found, Record) for field in found.fields.values()]


def fields_named(schema: Schema, path: Sequence[str]) -> list[AvroField]:
    """The fields that the path ends in."""
    holders = types_at(schema, path[:-1])
    return [found.fields[path[-1]] for found in holders if isinstance(found, Record) and path[-1] in found.fields]


def entry_for(schema: Schema, entries: Sequence[str]) -> str | None:
    """The entry of a contract's `records` that names this record, in full or else without its namespace."""
    names = (schema.name, short_name(schema.name)) if isinstance(schema, Record) else ()
    return next((name for name in names if name in entries), None)


def mismatch(schema: Schema, spec: ColumnSpec, depth: int, expectation: Expectation, extent: Extent) -> Fault | None:
    """Why no value of `schema`, reached after `depth` steps of the field's path, can supply the field."""
    if isinstance(schema, Union):
        found = [mismatch(schema.branches[index], spec, depth, expectation, extent) for index in schema.non_null]
        return found[0] if found and all(found) else None
    if depth == len(spec.path):
        return None if schema.kind == "null" or stands_for(schema, spec) else _wrong_type(schema, spec, extent)
    if inner := step_into(schema, spec.path[depth]):
        return mismatch(inner, spec, depth + 1, expectation, extent)
    if depth and schema.kind == "null":
        return None
    if isinstance(schema, Record) and spec.path[depth] != EACH:
        if depth < spec.optional_steps:
            return None
        new_name = _newcomers(schema, spec.path[:depth], expectation).new_name(spec)
        guess = f"; it may have been renamed to {path_text((*spec.path[:depth], new_name))}" if new_name else ""
        return Fault(Reason.MISSING_FIELD, f"{spec.name} is not in the writer's schema{guess}", spec.name, extent)
    holder = path_text(spec.path[:depth]) if depth else "the whole value"
    detail = f"{spec.name} is not in the writer's schema, where {holder} is {describe(schema)}"
    return Fault(Reason.MISSING_FIELD, detail, spec.name, extent)


def written_paths(schema: Schema, specs: Sequence[ColumnSpec]) -> list[FieldPath]:
    """The writer's fields in its own order, at every level that the contract looks into."""
    levels = dict.fromkeys(path[:-1] for path in with_parents(spec.path for spec in specs))
    return list(dict.fromkeys((*level, field.name) for level in levels for field in fields_at(schema, level)))


def _wrong_type(schema: Schema, spec: ColumnSpec, extent: Extent) -> Fault:
    detail = f"{spec.name} is written as {describe(schema)}, and the contract says {spec.type}"
    if spec.type is FieldType.TIMESTAMP and schema == Scalar("long"):
        detail += "; if the long is a time, give the field its `epoch`"
    return Fault(Reason.WRONG_TYPE, detail, spec.name, extent)


class _Newcomers:
    """The fields of a writer's record that neither the contract nor a reader has."""

    def __init__(self, record: Record, level: FieldPath, expectation: Expectation) -> None:
        self._depth = depth = len(level)
        self._read = {field.name for reader in expectation.readers for field in fields_at(reader.schema, level)}
        known = self._read.union(spec.path[depth] for spec in expectation.below(level))
        self._fresh = [field for field in record.fields.values() if field.name not in known]
        self._by_alias = {alias: field.name for field in reversed(self._fresh) for alias in field.aliases}
        required = (spec for spec in expectation.below(level) if depth >= spec.optional_steps)
        lacking = [spec.name for spec in required if spec.path[depth] not in record.fields]
        self._unguessed = unguessed(lacking, len(self._fresh))

    def new_name(self, spec: ColumnSpec) -> str | None:
        old_name, rest = spec.path[self._depth], spec.path[self._depth + 1 :]
        if old_name in self._by_alias or spec.name in self._unguessed:
            return self._by_alias.get(old_name)
        fitting = [f.name for f in self._fresh if any(stands_for(found, spec) for found in types_at(f.schema, rest))]
        # The readers show what the schema used to hold, so a single newcomer is suspect whatever its name.
        return nearest(old_name, fitting) or (fitting[0] if self._read and len(fitting) == 1 else None)


_newcomers = lru_cache(64)(_Newcomers)
