"""A contract's `reader_schemas`: loading them, and what they say about its optional fields."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from gatekeeper.charsets import read_text
from gatekeeper.columns.columns import EACH, ColumnSpec, ReaderSchema
from gatekeeper.contract.diagnostics import Findings, Mistake
from gatekeeper.contract.document import ReaderSection
from gatekeeper.contract.model import Field, ReaderSubject
from gatekeeper.formats.avro.schema import AvroField, Schema, Union, parse_schema
from gatekeeper.formats.avro.shape import entry_for, fields_named
from gatekeeper.formats.avro.values import to_raw
from gatekeeper.limits import MAX_SCHEMA_CHARS
from gatekeeper.wording import show


def load_readers(
    sections: Sequence[ReaderSection], folder: Path, findings: Findings
) -> tuple[tuple[ReaderSchema, ...], tuple[ReaderSubject, ...]]:
    readers, subjects = [], []
    for index, section in enumerate(sections):
        where = ("reader_schemas", index)
        if section.subject and not section.file:
            subjects.append(ReaderSubject(section.subject, section.version))
        elif not section.file or section.model_fields_set != {"file"}:
            findings.add(
                where, "bad_reader", "a reader is a file or a subject", "write a path, or {subject: …, version: …}"
            )
        else:
            try:
                readers.append(
                    ReaderSchema(section.file, parse_schema(read_text(folder / section.file, MAX_SCHEMA_CHARS)))
                )
            except OSError as error:
                message = f"{folder / section.file} cannot be read: {error.strerror}"
                findings.add(where, "bad_reader", message, "paths are relative to the contract's file")
            except ValueError as error:
                message = f"{section.file} is not a usable Avro schema: {error}"
                findings.add(where, "bad_reader", message, "give the whole .avsc that the consumer reads with")
    return tuple(readers), tuple(subjects)


def hidden_defaults(field: Field, readers: Sequence[ReaderSchema]) -> Iterator[Mistake]:
    """Readers that would make up a value for an optional field that the writer left out."""
    spec = field.column
    if not spec.path or spec.optional_steps != len(spec.path) or spec.path[-1] == EACH:
        return
    for reader in readers:
        for read in fields_named(_branch_for(reader.schema, spec.record), spec.path):
            if not read.has_default:
                yield Mistake(
                    f"{field.name} is optional, but {reader.label} has no default to read in its place",
                    'give it `"default": null` in the reader, or remove `optional`',
                )
            elif read.default is not None and not _is_stated_default(read, field):
                yield Mistake(
                    f"{field.name} is optional, and {reader.label} would make up {show(read.default)} for it",
                    "make the reader's default null, or accept it by stating the same `default` here",
                )


def _branch_for(schema: Schema, record: str | None) -> Schema:
    """The part of a reader's schema that an entry of `records` is about."""
    if record is None:
        return schema
    branches = schema.branches if isinstance(schema, Union) else (schema,)
    return Union(tuple(branch for branch in branches if entry_for(branch, [record])))


def _is_stated_default(read: AvroField, field: Field) -> bool:
    if field.default is None or field.default.value is None:
        return False
    branches = read.schema.branches if isinstance(read.schema, Union) else (read.schema,)
    return any(_spells(read.default, branch, field.column, field.default.value) for branch in branches)


def _spells(default: object, schema: Schema, spec: ColumnSpec, value: object) -> bool:
    """A schema gives a default in its type's raw form: days for a date, and a character for each byte of a decimal."""
    if default == value or schema.kind in ("boolean", "enum"):
        return default == value
    try:
        raw = to_raw(schema, spec, value)
    except ValueError:
        return False
    return bool(default == (raw.decode("latin-1") if isinstance(raw, bytes) else raw))
