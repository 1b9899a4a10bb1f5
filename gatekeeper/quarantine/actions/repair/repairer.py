"""`--where` and `--fix` applied to records of any mix of writer schemas."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import polars as pl

from gatekeeper.columns.columns import ANY_RECORD, ColumnSpec, Fault
from gatekeeper.columns.layout import layout_faults
from gatekeeper.contract.diagnostics import Mistake
from gatekeeper.contract.model import Contract
from gatekeeper.contract.sql import Predicate, compile_predicate
from gatekeeper.errors import UnusableInput
from gatekeeper.findings.finding import Extent
from gatekeeper.findings.reasons import Reason
from gatekeeper.formats.avro.encryption import encrypted_fields, is_encrypted
from gatekeeper.formats.avro.extraction import extract
from gatekeeper.formats.avro.resolution import resolve
from gatekeeper.formats.avro.schema import Schema, Union
from gatekeeper.formats.avro.shape import entry_for, mismatch, types_at, written_paths
from gatekeeper.formats.avro.soundness import unsound_values
from gatekeeper.formats.avro.wire import Codec, RawValues, branch_of, in_branch
from gatekeeper.formats.framing import Framed, SchemaId
from gatekeeper.judge.records.value_rules import shown
from gatekeeper.quarantine.actions.repair.encoding import Setting, Unwritable, rewrite
from gatekeeper.quarantine.actions.repair.schema import RepairRegistry
from gatekeeper.quarantine.actions.repair.sql import (
    Fix,
    Unevaluable,
    check_targets,
    compile_value,
    evaluate,
    names_of,
    readable_fields,
)


class FieldChange(NamedTuple):
    spec: ColumnSpec
    before: str
    """As it may be shown."""
    after: object
    hidden: bool
    """The field is sensitive, or was made from one that is."""


class Repair(NamedTuple):
    changes: Sequence[FieldChange] = ()
    schema_id: SchemaId | None = None
    body: bytes = b""
    fault: Fault | None = None
    """Why there is no repaired record."""


@dataclass(frozen=True)
class _Home:
    """A schema that a repaired record can be written in."""

    schema_id: SchemaId
    schema: Schema
    codec: Codec


class Repairer:
    def __init__(self, contract: Contract, registry: RepairRegistry, where: str | None, fixes: Sequence[Fix]) -> None:
        """`contract` has all its readers, those from the registry too."""
        check_targets(fixes, contract)
        self._contract, self._registry, self._where, self._fixes = contract, registry, where, fixes
        self._writers: dict[SchemaId, tuple[_Home, list[_Kind]] | None] = {}
        self._homes: dict[_Kind, _Home | None] = {}

    def check(self, schema_ids: Collection[SchemaId]) -> None:
        """SQL that suits none of the selected records' writers is a mistake in the command."""
        kinds = [kind for each in schema_ids if (writer := self._writer(each)) for kind in writer[1]]
        for flag, mistakes in (
            ("--where", [kind.where for kind in kinds]),
            ("--fix", [kind.mistake for kind in kinds if kind.fixes or kind.mistake]),
        ):
            if mistakes and all(isinstance(one, Mistake) for one in mistakes) and isinstance(mistakes[0], Mistake):
                hint = mistakes[0].hint.replace("list it under `fields`; ", "")
                problem = mistakes[0].message.replace("a field of the contract", "a field of the selected records")
                raise UnusableInput(f"{flag}: {problem}", hint)

    def run(self, frames: Sequence[Framed | Fault]) -> tuple[Collection[int], dict[int, Repair]]:
        """The rows that `where` selects, and the repair of each of those that has a field to fix."""
        selected = set(range(len(frames)) if self._where is None else ())
        repairs: dict[int, Repair] = {}
        for writer, kind, cells in self._by_kind(frames):
            cells = kind.select(cells)
            selected.update(cells.rows)
            if kind.mistake:
                fault = Fault(Reason.RULE, f"--fix does not suit schema {writer.schema_id}: {kind.mistake.message}")
                repairs |= dict.fromkeys(cells.rows, Repair(fault=fault))
            elif kind.fixes and cells.rows:
                for row, raw, changes in zip(*cells, kind.changes(cells), strict=True):
                    repairs[row] = self._encode(writer, kind, raw, changes)
        return selected, repairs

    def _encode(self, writer: _Home, kind: "_Kind", raw: Any, changes: Sequence[FieldChange]) -> Repair:
        for spec, _, after, _ in changes:
            if isinstance(after, Unevaluable):
                return Repair(fault=Fault(Reason.RULE, f"the fix of {spec.name} {after.problem}", spec.name))
        if kind.unfilled:
            # The schema's default would fill it, and pass for a real value.
            return Repair(changes, fault=kind.unfilled)
        settings = {change.spec.path: Setting(change.spec, change.after) for change in changes}
        whole = in_branch(writer.schema, kind.branch, raw) if isinstance(writer.schema, Union) else raw
        problem = "neither `reader_schemas` nor the topic's subject has a schema that meets the contract"
        for home in self._homes_for(writer, kind):
            try:
                body = home.codec.write_body(rewrite(writer.schema, home.schema, whole, settings))
                return Repair(changes, home.schema_id, body)
            except Unwritable as error:
                problem = str(error)
        return Repair(changes, fault=Fault(Reason.WRONG_TYPE, f"the repaired record cannot be written: {problem}"))

    def _homes_for(self, writer: _Home, kind: "_Kind") -> Iterator[_Home]:
        """The record's own schema comes first where it will do, because it keeps fields that the contract's lacks."""
        if kind.holds_repairs(kind.schema):
            yield writer
        if kind not in self._homes:
            self._homes[kind] = None
            for schema, schema_id, label in self._registry.choices():
                # Consumers decrypt by the rules of the id in the record, and those have to stay true of its bytes.
                alike = {*encrypted_fields(schema)} == {*encrypted_fields(writer.schema)}
                if alike and any(map(kind.holds_repairs, _branches(schema))):
                    schema_id = self._registry.id_of_reader(schema, label) if schema_id is None else schema_id
                    self._homes[kind] = _Home(schema_id, schema, Codec(schema))
                    break
        if home := self._homes[kind]:
            yield home

    def _by_kind(self, frames: Sequence[Framed | Fault]) -> Iterator[tuple[_Home, "_Kind", RawValues]]:
        by_id: defaultdict[SchemaId, dict[int, Framed]] = defaultdict(dict)
        for row, frame in enumerate(frames):
            if isinstance(frame, Framed):
                by_id[frame.schema_id][row] = frame
        for schema_id, group in by_id.items():
            if not (found := self._writer(schema_id)):
                continue
            writer, kinds = found
            raws = {row: writer.codec.read_body(value, start) for row, (_, value, start) in group.items()}
            raws = {row: raw for row, raw in raws.items() if not isinstance(raw, Fault)}
            unsound = unsound_values(writer.schema, RawValues(list(raws), list(raws.values())))
            by_branch: defaultdict[int, dict[int, Any]] = defaultdict(dict)
            for row, raw in raws.items():
                if row not in unsound:
                    branch, inner = branch_of(writer.schema, raw) if isinstance(writer.schema, Union) else (0, raw)
                    by_branch[branch][row] = inner
            for branch, own in by_branch.items():
                yield writer, kinds[branch], RawValues(list(own), list(own.values()))

    def _writer(self, schema_id: SchemaId) -> tuple[_Home, list["_Kind"]] | None:
        if schema_id not in self._writers:
            schema = self._registry.lookup(schema_id)
            self._writers[schema_id] = None
            if not isinstance(schema, Fault):
                branches = enumerate(_branches(schema))
                kinds = [_Kind(one, index, self._contract, self._where, self._fixes) for index, one in branches]
                self._writers[schema_id] = _Home(schema_id, schema, Codec(schema)), kinds
        return self._writers[schema_id]


class _Kind:
    """The SQL compiled for one writer's schema, or for one branch of its top-level union."""

    def __init__(self, schema: Schema, branch: int, contract: Contract, where: str | None, fixes: Sequence[Fix]):
        self.schema, self.branch = schema, branch
        self._contract = contract
        self._expectation = expectation = contract.expectation
        self._record = self._record_of(schema)
        self._wanted = expectation.columns_of(self._record)
        self._fields: Mapping[str, ColumnSpec] = readable_fields(schema, self._wanted, expectation)
        self._verdicts: dict[Schema, bool] = {}
        self.where: Predicate | Mistake | None = None
        self.mistake: Mistake | None = None
        self.fixes: dict[ColumnSpec, Predicate] = {}
        targets = {spec: fix.sql for fix in fixes for spec in self._wanted if fix.field in names_of(spec)}
        try:
            self.where = None if where is None else self._in_clear(compile_predicate(where, self._fields))
        except Mistake as mistake:
            self.where = mistake
        try:
            self._refuse_ciphertext(targets)
            self.fixes = {spec: self._in_clear(compile_value(sql, spec, self._fields)) for spec, sql in targets.items()}
        except Mistake as mistake:
            self.mistake = mistake
        others = [spec for spec in self._wanted if not any(t.path[: len(spec.path)] == spec.path for t in targets)]
        unmet = (mismatch(schema, spec, 0, expectation, Extent.RECORD) for spec in others)
        self.unfilled = next((fault for fault in unmet if fault and fault.reason is Reason.MISSING_FIELD), None)

    def select(self, cells: RawValues) -> RawValues:
        if not isinstance(self.where, Predicate):
            return cells if self.where is None else RawValues([], [])
        answers = evaluate(self.where, self._frame(self.where.columns, cells))
        kept = [position for position, answer in enumerate(answers) if answer is True]
        return RawValues([cells.rows[at] for at in kept], [cells.values[at] for at in kept])

    def changes(self, cells: RawValues) -> list[tuple[FieldChange, ...]]:
        """Every fix reads the record as it was written, as the assignments of an SQL UPDATE do."""
        columns = []
        for spec, sql in self.fixes.items():
            old = self._fields.get(names_of(spec)[1])
            frame = self._frame([*sql.columns, *([old] if old else [])], cells)
            befores = shown(frame[old.name], spec.sensitive) if old else ["missing"] * frame.height
            hidden = spec.sensitive or any(one.sensitive for one in sql.columns)
            afters = evaluate(sql, frame, spec)
            columns.append([FieldChange(spec, old, new, hidden) for old, new in zip(befores, afters, strict=True)])
        return list(zip(*columns, strict=True))

    def holds_repairs(self, schema: Schema) -> bool:
        """Whether a record of this kind, repaired and written in `schema`, could meet the contract."""
        if schema not in self._verdicts:
            expectation, wanted = self._expectation, self._wanted
            strict = replace(expectation, report_unknown_fields=self._contract.unknown_fields == "quarantine")
            self._verdicts[schema] = (
                self._record_of(schema) == self._record
                and all(types_at(schema, spec.path) for spec in self.fixes)
                and not any(mismatch(schema, spec, 0, expectation, Extent.SCHEMA) for spec in wanted)
                and not any((found := resolve(schema, one.schema)) and found.never for one in expectation.readers)
                and not layout_faults(written_paths(schema, wanted), wanted, strict)
            )
        return self._verdicts[schema]

    def _in_clear(self, sql: Predicate) -> Predicate:
        self._refuse_ciphertext(sql.columns)
        return sql

    def _refuse_ciphertext(self, specs: Iterable[ColumnSpec]) -> None:
        for spec in specs:
            if is_encrypted(self.schema, spec.path):
                raise Mistake(f"{spec.name} is encrypted", "Gatekeeper has no keys; have the producer send it again")

    def _record_of(self, schema: Schema) -> str | None:
        return entry_for(schema, self._expectation.records) if self._expectation.records else ANY_RECORD

    def _frame(self, specs: Sequence[ColumnSpec], cells: RawValues) -> pl.DataFrame:
        columns = [extract(self.schema, cells.values, spec, self._expectation)[0][0] for spec in dict.fromkeys(specs)]
        return pl.DataFrame([pl.Series("__gk_row", cells.rows, pl.Int64), *columns])


def _branches(schema: Schema) -> Sequence[Schema]:
    return schema.branches if isinstance(schema, Union) else (schema,)
