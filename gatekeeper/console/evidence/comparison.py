"""A writer's schema beside what the contract expects, field by field."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from gatekeeper.columns.columns import ColumnSpec, FieldPath, path_text
from gatekeeper.columns.layout import with_parents
from gatekeeper.contract.model import Contract, Field
from gatekeeper.errors import UnusableInput
from gatekeeper.findings.finding import Finding
from gatekeeper.findings.reasons import Reason
from gatekeeper.formats.framing import SchemaId
from gatekeeper.formats.interface import ParsedSchema, ReaderSchema, WrittenField
from gatekeeper.judge.records.value_rules import value_rules
from gatekeeper.kafka.registry.client import Registry
from gatekeeper.quarantine.inspect.masking import doubtful_fields
from gatekeeper.wording import listing

_MAX_UNLISTED = 60
_UNMET = {Reason.MISSING_FIELD: "missing", Reason.WRONG_TYPE: "wrong type"}
_PLAIN_RULES = (Reason.NULL_VALUE, Reason.NOT_FINITE)


@dataclass(frozen=True)
class ComparedField:
    field: str
    expected: str
    limits: str
    written: str
    fault: str | None
    concerned: bool
    """The problem is about this field."""


@dataclass(frozen=True)
class SchemaComparison:
    schema_id: SchemaId
    name: str
    rows: Sequence[ComparedField]
    unlisted: Sequence[tuple[str, str, bool]]
    """The names and types of the writer's other fields, and whether each is new to every reader."""
    unreadable: Sequence[str]
    """Why a consumer's schema could read none of its records."""

    @property
    def fits(self) -> bool:
        return not self.unreadable and not any(row.fault for row in self.rows)


def readers_of(contract: Contract, registry: Registry) -> list[ReaderSchema]:
    """A consumer's subject that the registry lacks is left out."""
    readers = list(contract.readers)
    for subject in contract.reader_subjects:
        with suppress(UnusableInput):
            readers.append(registry.reader(subject))
    return readers


def compare_schemas(
    schema_ids: Sequence[SchemaId],
    contract: Contract,
    registry: Registry,
    readers: Sequence[ReaderSchema],
    concerned: Collection[str],
) -> list[SchemaComparison]:
    """`concerned` are the fields to point out."""
    return [one for each in schema_ids for one in _compare(each, registry.lookup(each), contract, readers, concerned)]


def _compare(
    schema_id: SchemaId,
    schema: ParsedSchema | Finding,
    contract: Contract,
    readers: Sequence[ReaderSchema],
    concerned: Collection[str],
) -> Iterator[SchemaComparison]:
    """One for each kind of record that the schema holds and the contract has fields for."""
    if isinstance(schema, Finding):
        return
    expectation = replace(contract.expectation, readers=tuple(readers))
    for kind in schema.decrypted.kinds:
        record, whole = kind.entry_in(expectation), kind.field(())
        if record is None or not whole.types:
            continue
        fields = [field for field in contract.fields if field.column.record in (None, record)]
        listed = with_parents(field.column.path for field in fields)
        levels = dict.fromkeys(path[:-1] for path in listed)
        written = ((*level, name) for level in levels for name in kind.field(level).children)
        unlisted = [
            (path_text(path), kind.field(path).description, _is_new_to(readers, path))
            for path in [path for path in written if path not in listed][:_MAX_UNLISTED]
        ]
        faults = kind.faults(expectation)
        unmet = {fault.field: _UNMET[fault.reason] for fault in faults if fault.reason in _UNMET}
        yield SchemaComparison(
            schema_id,
            whole.description,
            [_row(kind, field, readers, unmet.get(field.name), field.name in concerned) for field in fields],
            sorted(unlisted, key=lambda each: not each[2]),
            [
                fault.hiding(doubtful_fields([fault], contract)).detail
                for fault in faults
                if fault.reason is Reason.UNREADABLE
            ],
        )


def _is_new_to(readers: Sequence[ReaderSchema], path: FieldPath) -> bool:
    return bool(readers) and not any(reader.schema.field(path).description for reader in readers)


def _row(
    schema: ParsedSchema, field: Field, readers: Sequence[ReaderSchema], unmet: str | None, concerned: bool
) -> ComparedField:
    spec = field.column
    written = schema.field(spec.path)
    expected = f"{field.type_name}{' or null' * field.nullable}{', optional' * bool(spec.optional_steps)}"
    limits = [rule.expected for rule in value_rules(field) if rule.reason not in _PLAIN_RULES]
    limits = ["sensitive"] if spec.sensitive else limits or ([field.unit] if field.unit else [])
    fault = unmet or _new_symbols(written, spec, readers)
    return ComparedField(spec.name, expected, "; ".join(limits), written.description, fault, concerned)


def _new_symbols(written: WrittenField, spec: ColumnSpec, readers: Sequence[ReaderSchema]) -> str | None:
    symbols = {symbol for each in written.types for symbol in each.symbols or ()}
    for reader in readers:
        for known in reader.schema.field(spec.path).types:
            if known.symbols is not None and not known.has_fallback and (new := sorted(symbols - {*known.symbols})):
                return f"{reader.label} lacks {'some of its symbols' if spec.sensitive else listing(new)}"
    return None
