"""Turns parsed JSON records into a batch's columns and faults, by the contract, their writer and their readers."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache, partial
from typing import Any

import polars as pl

from gatekeeper.columns.cells import add_to_batch
from gatekeeper.columns.columns import (
    EACH,
    ENCRYPTED,
    Columns,
    ColumnsBuilder,
    ColumnSpec,
    Expectation,
    FieldPath,
    path_text,
)
from gatekeeper.findings.finding import Extent, Finding
from gatekeeper.findings.reasons import Reason
from gatekeeper.findings.record_kinds import ReadingKind
from gatekeeper.formats.interface import Assignment, Bodies, Unwritable
from gatekeeper.formats.json.envelope import PAYLOAD, SCHEMA, ConnectSchema, Enveloped, read_bodies, read_body
from gatekeeper.formats.json.parsing import parse_body
from gatekeeper.formats.json.reading import STRICT, Leniency, ValueReader, needs_exact_numbers
from gatekeeper.formats.json.schema.hazards import misreadings
from gatekeeper.formats.json.schema.validation import SchemaValidator, Violation
from gatekeeper.formats.json.writers import JsonWriter, entry_for, unlisted
from gatekeeper.formats.json.writing import as_json, assigned, assigned_in_payload, with_value

_SHAPE_REASONS = (Reason.MISSING_FIELD, Reason.WRONG_TYPE)
_CLOSING = ("additionalProperties", "unevaluatedProperties")
_NULL_PAYLOAD = ReadingKind.TOMBSTONE.finding()
_KEPT_PLANS = 256


class JsonPlan:
    """One kind of record, made ready for one contract."""

    def __init__(
        self, writer: JsonWriter, expectation: Expectation, leniency: Leniency = STRICT, entry: str | None = None
    ) -> None:
        """`entry` overrules the record's name."""
        self.writer = writer
        record = entry_for(writer.name, expectation) if entry is None else entry
        specs = expectation.columns_of(record)
        encrypted = [spec for spec in specs if writer.is_encrypted(spec.path)]
        self._reader = ValueReader(expectation, record, leniency, writer.declared, {*encrypted})
        self._encrypted = json.dumps([spec.name for spec in encrypted]) if encrypted else None
        self._takes_null = expectation.takes_null
        self._specs = {spec.name: spec for spec in specs}
        self._spec_at = lru_cache(1024)(self._find_spec)
        self._defaulted = [spec for spec in specs if spec.replacement]
        consumers = [(one.label, root) for one in expectation.readers if type(root := one.schema.root) is JsonWriter]
        self._validators: list[tuple[str | None, SchemaValidator]] = [
            (label, one.validator) for label, one in [(None, writer), *consumers] if one.validator
        ]
        self._faults = unlisted(writer.name, expectation) if entry is None else []
        self._faults += [
            self._unreadable(label, path, problem, Extent.SCHEMA)
            for label, consumer in consumers
            for path, problem in misreadings(writer.declared, consumer.declared)
        ]

    def add(self, rows: Sequence[int], records: list[Any], label: str | None, batch: ColumnsBuilder) -> None:
        columns = self._reader.columns(records)
        frame, own = columns.frame, columns.faults
        more: defaultdict[int, list[Finding]] = defaultdict(list)
        for reader, validator in self._validators:
            for at in validator.refused(records):
                more[at] += self._refusals(reader, validator.violations(records[at]), own.get(at, ()))
        for at in range(len(records)) if self._faults else ():
            more[at] += self._faults
        changed = [self._replaceable(spec, records) for spec in self._defaulted]
        if self._encrypted:
            changed.append(pl.Series(ENCRYPTED, [self._encrypted]).new_from_index(0, len(records)))
        for column in changed:
            frame.replace_column(frame.get_column_index(column.name), column)
        faults = {**own, **{at: (*own.get(at, ()), *found) for at, found in more.items() if found}}
        add_to_batch(batch, rows, Columns(frame, faults), label)

    def defaults(self, fields: Iterable[str]) -> dict[FieldPath, Assignment]:
        specs = map(self._specs.__getitem__, fields)
        return {spec.path: Assignment(spec, spec.replacement.value) for spec in specs if spec.replacement}

    def _refusals(self, reader: str | None, violations: list[Violation], own: Sequence[Finding]) -> list[Finding]:
        violations = [one for one in violations if not self.writer.is_ciphertext(one)]
        if reader is not None:
            # One for each field, since a default may cure some of them and not the others.
            by_path = {one.path: one for one in reversed(violations)}
            return [self._refused(reader, one) for one in reversed(by_path.values())]
        named = [(self._specs[one.field].path, one.reason) for one in own if one.reason in _SHAPE_REASONS and one.field]
        return [self._refused(None, one) for one in violations if not self._is_named(one, named)][:1]

    def _is_named(self, violation: Violation, named: list[tuple[FieldPath, Reason]]) -> bool:
        """Whether the contract's own check of the record's shape tells of the same fault, in better words."""
        path = _steps(violation.path)
        if violation.keyword in _CLOSING:
            # The new name of a renamed key is one too many for a closed object.
            return any(reason is Reason.MISSING_FIELD and _leads_to(path, own) for own, reason in named)
        if violation.is_null and (spec := self._spec_at(path)) and spec.name not in self._takes_null:
            return True
        is_about_shape = violation.keyword in ("required", "type")
        return any(_leads_to(own, path) or (is_about_shape and _leads_to(path, own)) for own, _ in named)

    def _refused(self, reader: str | None, violation: Violation) -> Finding:
        if reader is not None:
            return self._unreadable(reader, violation.path, violation.problem, Extent.VALUE)
        return ReadingKind.MALFORMED_BODY.finding(self._field_at(violation.path), problem=f"it {violation.problem}")

    def _unreadable(self, reader: str, path: FieldPath, problem: str, extent: Extent) -> Finding:
        field = self._field_at(path)
        return ReadingKind.UNREADABLE.finding(
            field, extent=extent, reader=reader, whole_value=not field, problem=problem
        )

    def _field_at(self, path: FieldPath) -> str | None:
        spec = self._spec_at(_steps(path))
        return spec.name if spec else path_text(path[:8]) if path else None

    def _find_spec(self, path: FieldPath) -> ColumnSpec | None:
        return next((spec for spec in self._specs.values() if spec.path == path), None)

    def _replaceable(self, spec: ColumnSpec, records: list[Any]) -> pl.Series:
        """Where the default can be written, and neither the writer's schema nor a reader would refuse it."""
        assert spec.replacement
        try:
            text = as_json(spec.replacement.value, spec, self.writer.declared.forms_at(spec.path))
        except Unwritable:
            text = None
        if text is None or not self._validators or self.writer.is_encrypted(spec.path):
            is_possible = text is not None and not self.writer.is_encrypted(spec.path)
            return pl.Series(spec.replaceable, [is_possible]).new_from_index(0, len(records))
        value = parse_body(text, exact=True)
        changed = [with_value(record, spec.path, value) for record in records]
        possible = [True] * len(records)
        for _, validator in self._validators:
            for at in validator.refused(changed):
                before = {one for one in validator.violations(records[at]) if _steps(one.path) != spec.path}
                after = (one for one in validator.violations(changed[at]) if not self.writer.is_ciphertext(one))
                possible[at] = possible[at] and before.issuperset(after)
        return pl.Series(spec.replaceable, possible, pl.Boolean)


def _steps(path: FieldPath) -> FieldPath:
    """As a contract's path would have them."""
    return tuple(step for key in path for step in key.split("."))


def _leads_to(start: FieldPath, path: FieldPath) -> bool:
    return len(start) <= len(path) and all(
        EACH in pair or pair[0] == pair[1] for pair in zip(start, path, strict=False)
    )


class PlainRecords:
    """Plain JSON's PreparedSchema. It also takes the records that a file's reader has parsed."""

    def __init__(
        self, expectation: Expectation, label: str | None, leniency: Leniency = STRICT, entry: str | None = None
    ) -> None:
        self._expectation = expectation
        self._label = label
        self._exact = needs_exact_numbers(expectation)
        self._new_plan = partial(JsonPlan, expectation=expectation, leniency=leniency, entry=entry)
        self._bare = self._new_plan(JsonWriter())
        self._plan = lru_cache(_KEPT_PLANS)(self._plan_for)

    def decode(self, bodies: Bodies, batch: ColumnsBuilder) -> None:
        for _, add in self.groups(bodies.rows, read_bodies(list(bodies.unframed()), exact=self._exact)):
            add(batch)

    def groups(
        self, rows: Sequence[int], values: list[Any]
    ) -> Iterator[tuple[Sequence[int], Callable[[ColumnsBuilder], None]]]:
        """The rows that are read together, and what adds them to a batch. `values` are as `read_bodies` gives them."""
        if {Finding, Enveloped}.isdisjoint(map(type, values)):
            yield from [(rows, partial(self._bare.add, rows, values, self._label))] if values else ()
            return
        by_plan: defaultdict[JsonPlan | Finding, tuple[list[int], list[Any]]] = defaultdict(lambda: ([], []))
        for row, value in zip(rows, values, strict=True):
            plan, record = self._sorted(value)
            own_rows, records = by_plan[plan]
            own_rows.append(row)
            records.append(record)
        for plan, (own_rows, records) in by_plan.items():
            if isinstance(plan, Finding):
                yield own_rows, partial(add_faults, own_rows, records)
            else:
                yield own_rows, partial(plan.add, own_rows, records, self._label)

    def judged_part(self, value: Any) -> Any:
        """What the contract's paths start from."""
        return self._sorted(value)[1]

    def with_defaults(self, value: bytes, body_start: int, fields: Iterable[str]) -> bytes:
        body = value[body_start:]
        record = read_body(body, exact=False)
        plan = self._plan(record.schema) if type(record) is Enveloped else self._bare
        assign = assigned if plan is self._bare else assigned_in_payload
        return value[:body_start] + assign(body, plan.defaults(fields), plan.writer.declared)

    def _sorted(self, value: Any) -> tuple[JsonPlan | Finding, Any]:
        if type(value) is not Enveloped:
            return value if type(value) is Finding else self._bare, value
        plan = self._plan(value.schema)
        if plan is self._bare:
            return plan, value.whole
        fault = value.schema.fault or (_NULL_PAYLOAD if value.payload is None else None)
        return (fault, fault) if fault else (plan, value.payload)

    def _plan_for(self, schema: ConnectSchema) -> JsonPlan:
        if lists_envelope(self._expectation.columns, schema):
            return self._bare
        return self._new_plan(JsonWriter(schema.declared, schema.name, schema.validator))


def add_faults(rows: Sequence[int], faults: Iterable[Finding], batch: ColumnsBuilder) -> None:
    for row, fault in zip(rows, faults, strict=False):
        batch.faults[row].append(fault)


def lists_envelope(specs: Sequence[ColumnSpec], schema: ConnectSchema) -> bool:
    """Whether a contract's paths start outside the payload, as `payload.id` does unless a payload has such a key."""
    outer = [spec for spec in specs if spec.path[:1] in ((SCHEMA,), (PAYLOAD,))]
    others = [spec for spec in specs if spec.path[:1] not in ((SCHEMA,), (PAYLOAD,)) and not spec.optional_steps]
    return not others and not all(schema.declared.at(spec.path) for spec in outer)
