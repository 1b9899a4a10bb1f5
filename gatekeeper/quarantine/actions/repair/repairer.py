"""Applies the SQL of `--where` and `--fix` to records of any mix of writer schemas.

The SQL may read any field of a record's own writer, whether or not the contract has it. `--where` may also read
its headers, as `header('NAME')`.
"""

from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from gatekeeper.columns.columns import ColumnSpec
from gatekeeper.contract.diagnostics import Mistake
from gatekeeper.contract.model import Contract
from gatekeeper.contract.sql import check_syntax
from gatekeeper.errors import UnusableInput
from gatekeeper.findings.finding import Finding
from gatekeeper.findings.record_kinds import HandlingKind
from gatekeeper.formats.decoder import writer_of
from gatekeeper.formats.framing import Framed, Grouped, SchemaId
from gatekeeper.formats.interface import Assignment, Bodies, MessageChoice, OpenRecords, ParsedSchema, Unwritable
from gatekeeper.limits import MAX_WRITERS
from gatekeeper.quarantine.actions.repair.fixes import (
    FieldChange,
    Fix,
    Unevaluable,
    check_targets,
)
from gatekeeper.quarantine.actions.repair.kind_plan import GivenColumns, KindPlan
from gatekeeper.quarantine.actions.repair.sql_names import WhereCondition
from gatekeeper.quarantine.actions.repair.target_schemas import RepairRegistry


class Repair(NamedTuple):
    changes: Sequence[FieldChange] = ()
    schema_id: SchemaId | None = None
    body: bytes = b""
    fault: Finding | None = None
    """Why there is no repaired record."""
    choice: MessageChoice | None = None


class _Target(NamedTuple):
    """A schema that a repaired record can be written in."""

    schema_id: SchemaId | None
    schema: ParsedSchema


class Repairer:
    def __init__(
        self,
        contract: Contract,
        registry: RepairRegistry,
        where: str | None,
        fixes: Sequence[Fix],
        given: Collection[ColumnSpec] = (),
    ) -> None:
        """`contract` has all its readers, those from the registry too. The SQL may read the `given` columns."""
        check_targets(fixes, contract)
        self._contract, self._registry, self._fixes = contract, registry, fixes
        self.where = WhereCondition(where)
        """`run` has to be given its `header_columns` too."""
        self._given = [*given, *self.where.headers]
        self._plan = lru_cache(MAX_WRITERS)(self._new_plan)
        self._other_targets: dict[KindPlan, _Target | None] = {}

    def check(self, schema_ids: Collection[SchemaId]) -> None:
        """SQL that suits none of the selected records' writers is a mistake in the command."""
        writers = [found for found in map(self._registry.lookup, schema_ids) if isinstance(found, ParsedSchema)]
        # Where records have fields of their own, as in plain JSON, only the syntax is known before they are read.
        declaring = writers if all(writer.fixes_fields for writer in writers) else []
        kinds = [self._plan(kind, writer) for writer in declaring for kind in writer.kinds]
        for flag, mistakes in (
            ("--where", [kind.where_mistake for kind in kinds]),
            ("--fix", [kind.fix_mistake for kind in kinds if kind.fixes or kind.fix_mistake]),
        ):
            if mistakes and all(mistakes) and (first := mistakes[0]):
                raise UnusableInput(f"{flag}: {first.message}", first.hint)
        for flag, sql in (("--where", self.where.sql), *(("--fix", fix.sql) for fix in self._fixes)):
            try:
                if sql is not None:
                    check_syntax(sql)
            except Mistake as mistake:
                raise UnusableInput(f"{flag}: {mistake.message}", mistake.hint) from None

    def run(
        self, frames: Sequence[Framed | Finding], given: GivenColumns | None = None
    ) -> tuple[Collection[int], dict[int, Repair]]:
        """The rows that `where` selects, and the repair of each of those that has a field to fix."""
        selected = set(range(len(frames)) if self.where.sql is None else ())
        repairs: dict[int, Repair] = {}
        given = given or {}
        for writer, kind, opened in self._by_kind(frames):
            records = kind.select(opened, given)
            selected.update(records.rows)
            if mistake := kind.fix_mistake:
                label = None if writer.schema_id is None else str(writer.schema_id)
                fault = HandlingKind.FIX_UNSUITED.finding(
                    schema_id=label, own_shape=label is None, problem=mistake.message
                )
                repairs |= dict.fromkeys(records.rows, Repair(fault=fault))
            elif kind.fixes and records.rows:
                for position, changes in enumerate(kind.changes(records, given)):
                    repairs[records.rows[position]] = self._encode(writer, kind, records, position, changes)
        return selected, repairs

    def _encode(
        self, writer: _Target, kind: KindPlan, records: OpenRecords, position: int, changes: Sequence[FieldChange]
    ) -> Repair:
        for spec, _, after, _ in changes:
            if isinstance(after, Unevaluable):
                return Repair(fault=HandlingKind.FIX_FAILED.finding(spec.name, problem=after.problem))
        if kind.unfilled:
            # The schema's default would fill it, and pass for a real value.
            return Repair(changes, fault=kind.unfilled)
        assignments = {change.spec.path: Assignment(change.spec, change.after) for change in changes}
        problem = "neither `reader_schemas` nor the topic's subject has a schema that meets the contract"
        for target in self._targets(writer, kind):
            try:
                body = records.rewrite(position, assignments, target.schema)
                return Repair(changes, target.schema_id, body, choice=target.schema.choice)
            except Unwritable as error:
                problem = str(error)
        return Repair(changes, fault=HandlingKind.REPAIR_UNWRITABLE.finding(problem=problem))

    def _targets(self, writer: _Target, kind: KindPlan) -> Iterator[_Target]:
        """The record's own schema comes first where it will do, because it keeps fields that the contract's lacks."""
        if kind.fits_own_schema:
            yield writer
        if writer.schema_id is None:
            return
        if kind not in self._other_targets:
            self._other_targets[kind] = self._other_target(writer, kind)
        if other := self._other_targets[kind]:
            yield other

    def _other_target(self, writer: _Target, kind: KindPlan) -> _Target | None:
        for schema, schema_id, label in self._registry.choices():
            # Consumers decrypt by the rules of the id in the record, and those have to stay true of its bytes.
            same_rules = {*schema.encrypted_fields} == {*writer.schema.encrypted_fields}
            if same_rules and (fitting := _nearest_kind(filter(kind.fits, schema.kinds), kind.schema)):
                own_id = self._registry.id_of_reader(schema, label) if schema_id is None else schema_id
                return _Target(own_id, fitting if fitting.choice else schema)
        return None

    def _by_kind(self, frames: Sequence[Framed | Finding]) -> Iterator[tuple[_Target, KindPlan, OpenRecords]]:
        grouped = Grouped.of(frames)
        for head, rows in grouped.rows.items():
            schema = writer_of(head, self._registry.lookup)
            if isinstance(schema, ParsedSchema):
                bodies = Bodies(rows, [grouped.values[row] for row in rows], [head.body_start] * len(rows))
                for records in schema.open(bodies):
                    yield _Target(head.schema_id, schema), self._plan(records.kind, schema), records

    def _new_plan(self, kind: ParsedSchema, writer: ParsedSchema) -> KindPlan:
        declared = kind if writer.fixes_fields else writer
        return KindPlan(kind, declared, self._contract, self.where.sql, self._fixes, self._given)


def _nearest_kind(kinds: Iterable[ParsedSchema], own: ParsedSchema) -> ParsedSchema | None:
    return min(kinds, key=lambda kind: kind.name != own.name, default=None)
