"""What `lint` says beyond what stops a contract from loading: weak spots, and disagreements with its readers."""

import re
from collections.abc import Container, Iterator, Sequence
from dataclasses import replace
from datetime import date
from typing import Literal

from gatekeeper.ci.idle_keys import idle_keys, unfitted_segments
from gatekeeper.columns.columns import NUMBERS, TIMES, ColumnSpec, FieldType, path_text
from gatekeeper.contract.diagnostics import Diagnostic, Where
from gatekeeper.contract.fields import allows
from gatekeeper.contract.literals import parse_value
from gatekeeper.contract.model import Contract, Field
from gatekeeper.contract.versions import selects
from gatekeeper.formats.avro.compatibility.hazards import has_realistic_default
from gatekeeper.formats.avro.fit import written_paths
from gatekeeper.formats.avro.resolution import PROMOTIONS
from gatekeeper.formats.avro.schema import (
    AvroField,
    Enum,
    Union,
    describe,
    fields_at,
    fields_named,
    may_be_null,
    only_record,
    root_of,
    types_at,
)
from gatekeeper.formats.avro.values import stands_for
from gatekeeper.formats.interface import ReaderSchema
from gatekeeper.wording import duration, listing, nearest, show, unguessed

AdviceCode = Literal[
    "schema_conflict",  # An error: a reader schema cannot read the field's type, so no value could pass.
    "schema_mismatch",  # A reader has another logical type or cannot read an allowed value, or none has the field.
    "real_default",  # A reader's default, such as 0, passes for a value, and is no sentinel or stated `default`.
    "no_unit",  # A number has no `unit`. Keys, codes and names that end like `id` or `count` need none.
    "no_on_call",  # The owner has no `on_call`.
    "overdue_deprecation",  # A field is still there after its `remove_after`.
    "short_notice",  # A deprecation is shorter than `change_policy` asks.
    "no_effect",  # `by`, `max_hold`, `max_doubt` or `on_fail: mark` stands where it can change nothing.
    "stale_profile",  # A field's `by` is not the one that the profile was fitted with.
    "unlisted_field",  # A consumer of this version reads a field that the contract does not list.
]
_Note = tuple[Where, AdviceCode, str, str]
_NOT_MEASURES = re.compile(
    r"(^|_)(ids?|key|code|count|number|no|index|version|lsn|seq|sequence|offset|year|month|day|weekday|hour)$|^(n|num)_"
)
_ERRORS = {"schema_conflict"}
_WRITTEN_AS = {
    **dict.fromkeys(TIMES, ("int", "long", "float", "double")),
    **dict.fromkeys((FieldType.DECIMAL, FieldType.UUID, FieldType.STRING), ("bytes", "fixed", "string")),
}
"""The plain types with which a reader could read some writer that meets the contract's type."""


def advise(contract: Contract, today: date) -> list[Diagnostic]:
    fields = [field for field in contract.fields if not field.implied]
    notes = [*_people(contract), *_reader_defaults(contract), *idle_keys(contract), *unfitted_segments(contract)]
    keys = {rule.columns for rule in contract.unique_rules}
    notes += _unread(fields, contract)
    for field in fields:
        notes += [*_unit(field, keys), *_deprecation(field, contract, today), *_against_readers(field, contract)]
    file = str(contract.path)
    found = {
        Diagnostic(file, *contract.place_of(where), code, message, hint, "error" if code in _ERRORS else "warning")
        for where, code, message, hint in notes
    }
    return sorted(found)


def _people(contract: Contract) -> Iterator[_Note]:
    if not contract.owner.on_call:
        yield ("owner",), "no_on_call", "alerts will not say whom to call", "add `on_call:` with a channel or a rota"
    known = {name for field in contract.fields for name in field.names}
    for index, consumer in enumerate(contract.consumers):
        if consumer.pins and not selects(consumer.pins, contract.version):
            continue
        unknown = [name for name in consumer.fields or () if name not in known]
        left = unguessed(unknown, len(known))
        for name in unknown:
            message = f"{consumer.team} reads {name}, which the contract promises nothing about"
            close = None if name in left else nearest(name, known)
            hint = f"did you mean {close}?" if close else "list it under `fields`"
            yield ("consumers", index, "fields"), "unlisted_field", message, hint


def _unit(field: Field, keys: Container[tuple[ColumnSpec, ...]]) -> Iterator[_Note]:
    if field.column.type not in NUMBERS or field.unit or field.values:
        return
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|[. -]", "_", field.name.replace("[]", "")).lower()
    if (field.column,) not in keys and not _NOT_MEASURES.search(words):
        message = f"{field.name} is a number without a unit, so `diff` cannot see its unit change"
        yield field.where, "no_unit", message, "add `unit:`, such as celsius, paise or count"


def _deprecation(field: Field, contract: Contract, today: date) -> Iterator[_Note]:
    plan, notice = field.deprecated, contract.change_policy.notice
    if plan is None or plan.remove_after is None:
        return
    where = (*field.where, "deprecated", "remove_after")
    if today > plan.remove_after:
        message = f"{field.name} was due to go after {plan.remove_after}"
        yield where, "overdue_deprecation", message, "remove it in a major version, or move the date"
    if notice and plan.remove_after - plan.since < notice:
        message = f"{field.name} gets {(plan.remove_after - plan.since).days}d of notice, not {duration(notice)}"
        yield where, "short_notice", message, "move `remove_after`, as `change_policy` asks"


def _against_readers(field: Field, contract: Contract) -> Iterator[_Note]:
    spec = field.column
    for reader, view in _views(field, contract):
        types = types_at(view, spec.path)
        if not types:
            continue
        if not any(stands_for(kind, spec) or kind.kind in PROMOTIONS.get(spec.type, ()) for kind in types):
            message = f"{field.name} is {spec.type}, but {reader.label} reads it as {describe(Union(tuple(types)))}"
            hint = "give the field its `epoch`" if spec.type == "timestamp" else "correct one of them"
            # Java's readers ignore a logical type that they do not share, so such a pair can still meet.
            certain = not any(kind.kind in _WRITTEN_AS.get(spec.type, ()) for kind in types)
            yield (*field.where, "type"), "schema_conflict" if certain else "schema_mismatch", message, hint
        if field.nullable and not field.sentinels and not may_be_null(view, spec.path):
            message = f"{field.name} is nullable, but {reader.label} cannot read a null, so one is quarantined"
            yield (*field.where, "nullable"), "schema_mismatch", message, "add null to its type in the reader"
        enums = [kind for kind in types if isinstance(kind, Enum)]
        symbols = {symbol for kind in enums for symbol in kind.symbols}
        if len(enums) == len(types) and (lacking := [str(each) for each in field.values or () if each not in symbols]):
            fate = "reads as its default" if enums[0].has_default else "cannot read"
            message = f"{field.name} allows {listing(lacking)}, which {reader.label} {fate}"
            yield (*field.where, "values"), "schema_mismatch", message, "add it to the reader's enum, or remove it here"


def _unread(fields: Sequence[Field], contract: Contract) -> Iterator[_Note]:
    def is_unread(field: Field) -> bool:
        views = _views(field, contract)
        return bool(views) and not any(types_at(view, field.column.path) for _, view in views)

    unread = [field for field in fields if not field.column.optional_steps and is_unread(field)]
    left = unguessed([field.name for field in unread], len(fields))
    for field in unread:
        path = field.column.path
        names = (each.name for _, view in _views(field, contract) for each in fields_at(view, path[:-1]))
        close = None if field.name in left else nearest(path[-1], names)
        hint = f"did you mean {close}?" if close else "check its name, or list a schema that has it in `reader_schemas`"
        yield field.where, "schema_mismatch", f"{field.name} is in none of the reader schemas", hint


def _views(field: Field, contract: Contract) -> list[tuple[ReaderSchema, Union]]:
    """Each reader that reads the field's kind of record, with the part of its schema that does."""
    views = [(reader, only_record(root_of(reader.schema), field.column.record)) for reader in contract.readers]
    return [(reader, view) for reader, view in views if view.branches]


def _reader_defaults(contract: Contract) -> Iterator[_Note]:
    hint = 'remove the default from the reader, or make it a union with null and `"default": null`'
    indexes = {section.file: index for index, section in enumerate(contract.document.reader_schemas)}
    for reader in contract.readers:
        for record in contract.records or (None,):
            view = only_record(root_of(reader.schema), record)
            listed = {field.column.path: field for field in contract.fields if field.column.record in (None, record)}
            for path in written_paths(view, [field.column for field in listed.values()]):
                field = listed.get(path)
                for read in fields_named(view, path):
                    if not has_realistic_default(read) or (field and not _mistakable(read, field)):
                        continue
                    message = (
                        f"{reader.label} defaults {path_text(path)} to {show(read.default)}, which passes for real"
                    )
                    if field:
                        yield field.where, "real_default", f"{message}, so a registry lets the field be dropped", hint
                    else:
                        where = ("reader_schemas", indexes.get(reader.label, 0))
                        yield where, "real_default", f"{message}, and the contract does not require the field", hint


def _mistakable(read: AvroField, field: Field) -> bool:
    """A default that the contract states is meant, and one that it forbids or takes for null stands out."""
    if field.default:
        return False
    try:
        return allows(replace(field, nullable=False), parse_value(str(read.default), field.column))
    except ValueError:
        return True
