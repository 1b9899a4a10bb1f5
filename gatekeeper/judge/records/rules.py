"""Everything that can be said about a record without looking at any other."""

from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import partial
from itertools import repeat

import polars as pl

from gatekeeper.columns.columns import (
    ENCRYPTED,
    LAST_INSTANT_US,
    RECORD,
    SOUND,
    TIMESTAMP_MS,
    WRITER,
    Columns,
    FieldType,
    in_record,
)
from gatekeeper.contract.model import Contract, Field
from gatekeeper.findings.finding import Extent, Finding, FindingGroup
from gatekeeper.findings.reasons import Action, Reason
from gatekeeper.findings.record_kinds import RuleKind
from gatekeeper.judge.records.exact_rules import ExactFields, exact_default
from gatekeeper.judge.records.proofs import are_plain_uuids, proof_of
from gatekeeper.judge.records.row_checks import RowCheck, sql_failures, team_failures
from gatekeeper.judge.records.uniqueness import UniqueKeys
from gatekeeper.judge.records.value_rules import ValueRule, cleaned, literal, needs_cleaning, value_rules
from gatekeeper.judge.state import Cause
from gatekeeper.judge.verdicts import RowFindings
from gatekeeper.wording import label

_ABOUT_THE_FIELD = (Reason.MISSING_FIELD, Reason.UNREADABLE, Reason.WRONG_TYPE)
"""The reasons that a field's `on_fail: halt` covers. Others name a field only as the place where reading stopped."""
_UNMARKED = pl.Series([False])
_FEWEST_FOR_OWN_GROUP = 32
"""Fewer rows with the same faults are merged with those whose faults differ only in their figures."""


def failed(field: Field) -> str:
    """The name of the column that is true where the field breaks any of its value rules."""
    return f"__gk_failed:{field.name}"


@dataclass(frozen=True)
class Examined:
    frame: pl.DataFrame
    """The columns as the producer wrote them, cleaned, with SOUND and each field's `failed`."""
    forwarded: pl.DataFrame
    """The same with defaults put in: what a consumer would read."""
    findings: RowFindings
    of_schema: Mapping[tuple[Finding, str | None], Sequence[int]]
    """The rows that their writer's whole schema stops, by the finding that comes first and by that writer."""


class RecordRules:
    def __init__(self, contract: Contract) -> None:
        self._contract = contract
        self._fields = {field.name: field for field in contract.fields}
        self._rules = [rule for field in contract.fields for rule in value_rules(field)]
        self._proofs = [*map(proof_of, self._rules)]
        self.unique_keys = UniqueKeys(contract)
        self._cleaned = {field.name: cleaned(field) for field in contract.fields if needs_cleaning(field)}
        self._uuids = [one.name for one in contract.fields if one.column.type is FieldType.UUID and not one.sentinels]
        defaulted = [field for field in contract.fields if field.column.replacement]
        self._defaults = [column for field in defaulted for column in _with_default(field)]
        self._cleaned_defaults = [*map(cleaned, defaulted)]
        self._exact = ExactFields(contract.fields)
        self._flags = [rule.failing().alias(f"{index}") for index, rule in enumerate(self._rules)]

    def examine(self, columns: Columns) -> Examined:
        """Apply the rules of bytes, shape and single values."""
        findings = RowFindings()
        plain_uuids = {name for name in self._uuids if are_plain_uuids(columns.frame.get_column(name))}
        cleaning = [column for name, column in self._cleaned.items() if name not in plain_uuids]
        frame = columns.frame.with_columns_seq(cleaning) if cleaning else columns.frame
        frame, true = self._exact.cleaned(columns.frame, frame)
        unsound, cured, of_schema = self._read_faults(columns, findings)
        none = _marked(frame.height, ())
        marks = {name: _marked(frame.height, cured[name]) if name in cured else none for name in self._fields}
        places = [*self._unproven(frame, plain_uuids, true)]
        flags = frame.select_seq([self._flags[place] for place in places]).get_columns() if places else ()
        for rule, flag in zip((self._rules[place] for place in places), flags, strict=True):
            values = None
            if rule.breaks_exactly and rule.field.name in true:
                flag, values = true[rule.field.name].failing(rule.breaks_exactly)
            if flag.any():
                marks[rule.field.name] |= flag
                findings.groups += _value_findings(rule, frame, flag, values)
        records = frame.get_column(RECORD)
        sound = records.is_not_null() if records.has_nulls() else ~none
        sound = sound & ~_marked(frame.height, unsound) if unsound else sound
        added = [sound.alias(SOUND), *(mark.alias(failed(self._fields[name])) for name, mark in marks.items())]
        # `hstack` would compare each new name with all the others.
        frame = pl.concat([frame, pl.DataFrame(added)], how="horizontal")
        forwarded = frame
        if self._defaults:
            defaulted = frame.with_columns(self._defaults)
            forwarded, _ = self._exact.cleaned(defaulted, defaulted.with_columns(self._cleaned_defaults))
        return Examined(frame, forwarded, findings, of_schema)

    def _unproven(self, frame: pl.DataFrame, plain_uuids: Container[str], exact: Container[str]) -> Iterator[int]:
        """The places of the value rules that some row may break. The `exact` fields' columns are rounded."""
        for place, (rule, is_kept_by) in enumerate(zip(self._rules, self._proofs, strict=True)):
            name = rule.field.name
            if rule.finding.kind is RuleKind.NOT_A_UUID and name in plain_uuids:
                continue
            if not is_kept_by or (rule.breaks_exactly and name in exact) or not is_kept_by(frame.get_column(name)):
                yield place

    def check_rows(self, examined: Examined, spans: Iterable[range]) -> None:
        """Add the rules that look at a whole record, the team's schema among them."""
        self.check_own_rules(examined)
        self.check_team_schema(examined.forwarded, spans, examined.findings)

    def check_own_rules(self, examined: Examined) -> None:
        """Add the `sql` rules and `late`."""
        forwarded, findings = examined.forwarded, examined.findings
        for rule in self._contract.sql_rules:
            # A polars call costs time for every column of its frame, `select` included.
            names = SOUND, RECORD, ENCRYPTED, *rule.predicate.column_names
            own = pl.DataFrame([forwarded.get_column(name) for name in names])
            findings.groups += _failures_in(own, rule.record, partial(sql_failures, rule))
        if self._contract.guarantees.late:
            findings.groups += _failures_in(forwarded, None, self._late_failures)

    def check_team_schema(self, forwarded: pl.DataFrame, spans: Iterable[range], findings: RowFindings) -> None:
        """Add the checks of the team's pandera schema, which gets one span of rows at a time.

        Spans end with windows, so even a check that wrongly looks across records gives the same verdicts however the
        stream was cut into polls.
        """
        if team := self._contract.team_schema:
            check = partial(team_failures, team, self._contract.fields)
            for span in spans:
                groups = _failures_in(forwarded[span.start : span.stop], None, check)
                findings.groups += (group.moved(span) for group in groups)

    def _read_faults(
        self, columns: Columns, findings: RowFindings
    ) -> tuple[list[int], dict[str, list[int]], dict[tuple[Finding, str | None], list[int]]]:
        """Add the decoder's findings.

        Returns the rows that they stop, by field the rows that a default cures, and `Examined.of_schema`.
        """
        unsound: list[int] = []
        cured: defaultdict[str, list[int]] = defaultdict(list)
        of_schema: defaultdict[tuple[Finding, str | None], list[int]] = defaultdict(list)
        by_row: list[tuple[int, Finding]] = []

        def add_singly(found: Finding, rows: Sequence[int]) -> None:
            by_row.extend(zip(rows, repeat(found)))

        for faults, writer, rows in _rows_by_faults(columns):
            # No row is in two of these, so each keeps the order of its findings either way.
            add = findings.add if len(rows) >= _FEWEST_FOR_OWN_GROUP else add_singly
            judged = [found for fault in faults if (found := self._with_action(fault))]
            of_writer = [found for found in judged if found.extent is Extent.SCHEMA and found.action.stops]
            first = min(of_writer, key=lambda found: found.rank, default=None)
            for found in judged:
                if found is first:
                    of_schema[found, writer] += rows
                    cause = Cause(found.reason, found.field, writer)
                    found = replace(found, incident=cause.incident_id(self._contract.name))
                curable = self._curable(found, rows, columns.frame)
                if curable and found.field:
                    cured[found.field] += curable
                    add(replace(found, action=Action.DEFAULT), curable)
                left = sorted({*rows}.difference(curable)) if curable else rows
                add(found, left)
                unsound += left if found.action.stops else ()
        findings.add_each(by_row)
        return unsound, cured, {cause: sorted(rows) for cause, rows in of_schema.items()}

    def _curable(self, fault: Finding, rows: Sequence[int], frame: pl.DataFrame) -> list[int]:
        field = self._fields.get(fault.field or "")
        if fault.extent is not Extent.VALUE or not field or not field.column.replacement:
            return []
        replaceable = frame[field.column.replaceable]
        return [row for row in rows if replaceable[row]]

    def _with_action(self, fault: Finding) -> Finding | None:
        """A decoder's finding, with what the contract does about it. None where the contract lets it pass."""
        contract = self._contract
        if fault.reason is Reason.TOMBSTONE and contract.tombstones == "forward":
            return None
        # A field's `warn` never softens a fault of shape: the record would reach a reader that cannot use it.
        field = self._fields.get(fault.field or "")
        halts = field and field.on_fail is Action.HALT and fault.reason in _ABOUT_THE_FIELD
        action = Action.HALT if halts else Action.QUARANTINE
        if fault.reason is Reason.UNKNOWN_FIELD:
            action = Action(contract.unknown_fields)
        # A writer's schema can give a field any name. The sentence, which has more room, keeps the whole of it.
        if not field and fault.field and (name := label(fault.field)) != fault.field:
            fault = replace(fault.with_figures(field=fault.field), field=name)
        return fault if action is fault.action else replace(fault, action=action)

    def _late_failures(self, frame: pl.DataFrame) -> list[FindingGroup]:
        late, event_time = self._contract.guarantees.late, self._contract.event_time
        assert late
        assert event_time
        # Kafka gives -1 for a record without a timestamp, and lets a producer set any other.
        sent_ms = pl.when(pl.col(TIMESTAMP_MS) >= 0).then(pl.col(TIMESTAMP_MS).clip(0, LAST_INSTANT_US // 1000))
        delays_ms = frame.select(sent_ms - pl.col(event_time.name).to_physical() // 1000).to_series()
        limit_ms = late.after / timedelta(milliseconds=1)
        rows = (delays_ms > limit_ms).arg_true()
        if rows.is_empty():
            return []
        hidden = event_time.sensitive
        shared = RuleKind.LATE.finding(event_time.name, action=late.on_fail, limit_ms=limit_ms, delay_withheld=hidden)
        return [FindingGroup(shared, rows.to_list(), {} if hidden else {"delay_ms": delays_ms.gather(rows).to_list()})]


def _with_default(field: Field) -> Iterator[pl.Expr]:
    default = literal(field, field.column.replacement and field.column.replacement.value)
    takes_it = pl.col(failed(field)) & pl.col(field.column.replaceable)
    yield pl.when(takes_it).then(default).otherwise(field.name).alias(field.name)
    yield from exact_default(field, takes_it)


def _marked(height: int, rows: Sequence[int]) -> pl.Series:
    marks = _UNMARKED.new_from_index(0, height)
    return marks.scatter(sorted(set(rows)), True) if rows else marks


def _rows_by_faults(columns: Columns) -> Iterable[tuple[Sequence[Finding], str | None, list[int]]]:
    """The rows that have the same writer and the very same faults, as all the records of an unfit schema do."""
    groups: dict[tuple[object, ...], tuple[Sequence[Finding], str | None, list[int]]] = {}
    writers = columns.frame[WRITER].gather(list(columns.faults)).to_list() if columns.faults else ()
    for (row, faults), writer in zip(columns.faults.items(), writers, strict=True):
        key = writer, *map(id, faults)
        (groups.get(key) or groups.setdefault(key, (faults, writer, [])))[2].append(row)
    return [(faults, writer, sorted(rows)) for faults, writer, rows in groups.values()]


def _value_findings(
    rule: ValueRule, frame: pl.DataFrame, failing: pl.Series, values: pl.Series | None
) -> list[FindingGroup]:
    column = frame.get_column(rule.field.name) if values is None else values
    if rule.field.on_fail is not Action.DEFAULT:
        return rule.findings(column, failing, rule.finding)
    fits = frame[rule.field.column.replaceable]
    stopping = replace(rule.finding.with_figures(default_unwritable=True), action=Action.QUARANTINE)
    return rule.findings(column, failing & fits, rule.finding) + rule.findings(column, failing & ~fits, stopping)


def _failures_in(frame: pl.DataFrame, record: str | None, check: RowCheck) -> list[FindingGroup]:
    """Run a check on the rows that it applies to."""
    chosen = frame.select(in_record(record)).to_series()
    if chosen.all():
        return check(frame)
    groups = check(frame.filter(chosen))
    rows = chosen.arg_true().to_list() if groups else []
    return [group.moved(rows) for group in groups]
