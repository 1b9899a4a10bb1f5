"""Describes the fields of an Avro schema in a contract's terms."""

from collections.abc import Iterator
from dataclasses import replace

from gatekeeper.columns.columns import (
    EACH,
    INFERRED_DEPTH,
    INFERRED_SCALE,
    ColumnSpec,
    FieldPath,
    FieldType,
    Replacement,
    path_text,
)
from gatekeeper.formats.avro.schema import (
    Collection,
    Enum,
    Record,
    Scalar,
    Schema,
    Union,
    branches_of,
    describe,
    entry_for,
    fields_at,
    fields_named,
    is_encrypted,
    may_be_null,
    types_at,
)
from gatekeeper.formats.avro.values import field_type, to_raw
from gatekeeper.formats.interface import WrittenField, WrittenType

_WIDEST_FIRST = (FieldType.DOUBLE, FieldType.FLOAT, FieldType.LONG, FieldType.INT)


def written_field(schema: Schema, path: FieldPath) -> WrittenField:
    types = types_at(schema, path)
    declared = [field.schema for field in fields_named(schema, path)] if path and path[-1] != EACH else types
    return WrittenField(
        " or ".join(dict.fromkeys(map(describe, declared))),
        tuple(map(_written_type, types)),
        may_be_null(schema, path),
        tuple(dict.fromkeys(field.name for field in fields_at(schema, path))),
        is_encrypted(schema, path),
    )


def _written_type(schema: Schema) -> WrittenType:
    if isinstance(schema, Enum):
        return WrittenType(FieldType.STRING, symbols=schema.symbols, has_fallback=schema.has_default)
    return WrittenType(field_type(schema), schema.scale if isinstance(schema, Scalar) else 0)


def contract_fields(
    schemas: list[Schema], path: FieldPath = (), optional_steps: int = 0, above: tuple[Schema, ...] = ()
) -> Iterator[ColumnSpec]:
    """The fields at and below a path that can lead to any of `schemas`. One that only some records have is optional."""
    branches = [branch for schema in schemas for branch in branches_of(schema) if branch.kind != "null"]
    kinds = {field_type(branch) for branch in branches}
    if kinds and kinds <= {*_WIDEST_FIRST}:
        kinds = {min(kinds, key=_WIDEST_FIRST.index)}
    # No one type of a contract takes every branch of a union such as string or long.
    if len(kinds) != 1:
        return
    (kind,) = kinds
    if path or kind is not FieldType.RECORD:
        spec = ColumnSpec(path_text(path), path, kind, optional_steps=optional_steps)
        scales = [branch.scale for branch in branches if isinstance(branch, Scalar) and kind is FieldType.DECIMAL]
        yield replace(spec, scale=min(max(scales), INFERRED_SCALE)) if scales else spec
    if len(path) >= INFERRED_DEPTH or any(branch in above for branch in branches):
        return
    if items := [branch.items for branch in branches if isinstance(branch, Collection)]:
        yield from contract_fields(items, (*path, EACH), optional_steps, above)
    records = [branch for branch in branches if isinstance(branch, Record)]
    for name in dict.fromkeys(name for record in records for name in record.fields):
        found = [record.fields[name].schema for record in records if name in record.fields]
        steps = optional_steps if len(found) == len(records) else len(path) + 1
        yield from contract_fields(found, (*path, name), steps, (*above, *records))


def made_up_values(reader: Schema, spec: ColumnSpec, accepted: Replacement | None) -> Iterator[Replacement | None]:
    """The reader's defaults for a field, other than null and `accepted`, and None where it has no default."""
    if spec.record is not None:
        reader = Union(tuple(branch for branch in branches_of(reader) if entry_for(branch, [spec.record])))
    stated = accepted and accepted.value
    for field in fields_named(reader, spec.path):
        if not field.has_default:
            yield None
        elif field.default is not None and not (
            stated is not None and any(_spells(field.default, one, spec, stated) for one in branches_of(field.schema))
        ):
            yield Replacement(field.default)


def _spells(default: object, schema: Schema, spec: ColumnSpec, value: object) -> bool:
    """A schema gives a default in its type's raw form: days for a date, and a character for each byte of a decimal."""
    if default == value or schema.kind in ("boolean", "enum"):
        return default == value
    try:
        raw = to_raw(schema, spec, value)
    except ValueError:
        return False
    return bool(default == (raw.decode("latin-1") if isinstance(raw, bytes) else raw))
