"""A writer's schema beside what the contract expects, field by field."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from gatekeeper.columns.columns import EACH, ColumnSpec, Fault, ReaderSchema, path_text
from gatekeeper.contract.model import Contract, Field
from gatekeeper.findings.finding import Extent
from gatekeeper.findings.reasons import Reason
from gatekeeper.formats.avro.resolution import resolve
from gatekeeper.formats.avro.schema import Enum, Schema, Sealed, Union, describe
from gatekeeper.formats.avro.shape import entry_for, fields_at, mismatch, types_at, written_paths
from gatekeeper.formats.framing import SchemaId
from gatekeeper.judge.records.value_rules import value_rules
from gatekeeper.wording import listing

_MAX_UNLISTED = 60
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


def compare(
    schema_id: SchemaId,
    schema: Schema | Fault,
    contract: Contract,
    readers: Sequence[ReaderSchema],
    concerned: Collection[str],
) -> Iterator[SchemaComparison]:
    """One for each kind of record that the schema holds and the contract has fields for."""
    if isinstance(schema, Fault):
        return
    schema = schema.holds if isinstance(schema, Sealed) else schema
    for kind in [schema.branches[index] for index in schema.non_null] if isinstance(schema, Union) else [schema]:
        record = entry_for(kind, contract.records)
        if contract.records and record is None:
            continue
        fields = [field for field in contract.fields if field.column.record in (None, record)]
        specs = [field.column for field in fields]
        listed = {spec.path[:length] for spec in specs for length in range(len(spec.path) + 1)}
        others = [path for path in written_paths(kind, specs) if path not in listed][:_MAX_UNLISTED]
        unlisted = [
            (
                path_text(path),
                _written(kind, path),
                bool(readers) and not any(_written(r.schema, path) for r in readers),
            )
            for path in others
        ]
        obstacles = [(each.label, found.never) for each in readers if (found := resolve(kind, each.schema))]
        yield SchemaComparison(
            schema_id,
            describe(kind),
            [_row(kind, field, contract, readers, field.name in concerned) for field in fields],
            sorted(unlisted, key=lambda each: not each[2]),
            [
                f"{label} cannot read it: {path_text(never.path) if never.path else 'the value'} {never.problem}"
                for label, never in obstacles
                if never
            ],
        )


def _row(
    schema: Schema, field: Field, contract: Contract, readers: Sequence[ReaderSchema], concerned: bool
) -> ComparedField:
    spec = field.column
    found = mismatch(schema, spec, 0, contract.expectation, Extent.SCHEMA)
    fault = found and ("missing" if found.reason is Reason.MISSING_FIELD else "wrong type")
    expected = f"{spec.type}{' or null' * field.nullable}{', optional' * bool(spec.optional_steps)}"
    limits = [rule.expected for rule in value_rules(field) if rule.reason not in _PLAIN_RULES]
    limits = ["sensitive"] if spec.sensitive else limits or ([field.unit] if field.unit else [])
    fault = fault or _new_symbols(schema, spec, readers)
    return ComparedField(spec.name, expected, "; ".join(limits), _written(schema, spec.path), fault, concerned)


def _written(schema: Schema, path: Sequence[str]) -> str:
    if path and path[-1] != EACH:
        types = [field.schema for field in fields_at(schema, path[:-1]) if field.name == path[-1]]
    else:
        types = types_at(schema, path)
    return " or ".join(dict.fromkeys(map(describe, types)))


def _new_symbols(schema: Schema, spec: ColumnSpec, readers: Sequence[ReaderSchema]) -> str | None:
    written = [symbol for each in types_at(schema, spec.path) if isinstance(each, Enum) for symbol in each.symbols]
    for reader in readers:
        for known in (each for each in types_at(reader.schema, spec.path) if isinstance(each, Enum)):
            if not known.has_default and (new := sorted(set(written) - set(known.symbols))):
                return f"{reader.label} lacks {'some of its symbols' if spec.sensitive else listing(new)}"
    return None
