"""A contract's `reader_schemas`: loading them, and what they say about its optional fields."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from gatekeeper.avro.columns import EACH, ReaderSchema
from gatekeeper.avro.schema import MAX_SCHEMA_CHARS, parse_schema
from gatekeeper.avro.shape import fields_at
from gatekeeper.contract.diagnostics import Findings, Mistake
from gatekeeper.contract.document import ReaderSection
from gatekeeper.contract.literals import parse_value
from gatekeeper.contract.model import Field, ReaderSubject
from gatekeeper.contract.yaml_text import read_text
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
        for read in fields_at(reader.schema, spec.path[:-1]):
            if read.name != spec.path[-1]:
                continue
            if not read.has_default:
                yield Mistake(
                    f"{field.name} is optional, but {reader.label} has no default to read in its place",
                    'give it `"default": null` in the reader, or remove `optional`',
                )
            elif read.default is not None and not _is_stated_default(read.default, field):
                yield Mistake(
                    f"{field.name} is optional, and {reader.label} would make up {show(read.default)} for it",
                    "make the reader's default null, or accept it by stating the same `default` here",
                )


def _is_stated_default(default: object, field: Field) -> bool:
    try:
        return field.default is not None and bool(parse_value(str(default), field.column) == field.default.value)
    except Mistake:
        return False
