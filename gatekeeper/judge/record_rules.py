"""Everything that can be said about a record without looking at any other."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from datetime import timedelta
from functools import lru_cache, partial

import polars as pl

from gatekeeper.avro.columns import LAST_INSTANT_US, RECORD, TIMESTAMP_MS, Columns, Extent, Fault
from gatekeeper.contract.model import Contract, Field
from gatekeeper.judge.row_checks import Failures, sql_failures, team_failures
from gatekeeper.judge.value_rules import cleaned, literal, value_rules
from gatekeeper.judge.verdicts import Violation
from gatekeeper.reasons import Action, Reason
from gatekeeper.wording import duration

SOUND = "__gk_sound"
"""True where the contract applies to a record, and its bytes and shape are in order."""

_ABOUT_THE_FIELD = (Reason.MISSING_FIELD, Reason.UNREADABLE, Reason.WRONG_TYPE)
"""Other faults name a field only as a place, such as the one where a cut-off record ends."""


def failed(field: Field) -> str:
    """The name of the column that is true where the field breaks any of its value rules."""
    return f"__gk_failed:{field.name}"


def in_record(record: str | None) -> pl.Expr:
    """The sound rows that a rule of the whole contract, or of one entry of `records`, applies to."""
    return pl.col(SOUND) if record is None else pl.col(SOUND) & pl.col(RECORD).eq_missing(record)


@dataclass(frozen=True)
class Examined:
    frame: pl.DataFrame
    """The columns as the producer wrote them, cleaned, with SOUND and each field's `failed`."""
    forwarded: pl.DataFrame
    """The same with defaults put in: what a consumer would read."""
    violations: defaultdict[int, list[Violation]]


class RecordRules:
    def __init__(self, contract: Contract) -> None:
        self._contract = contract
        self._fields = {field.name: field for field in contract.fields}
        self._rules = [rule for field in contract.fields for rule in value_rules(field)]
        self._cleaned = [cleaned(field) for field in contract.fields]
        self._flags = [rule.failing().alias(f"{index}") for index, rule in enumerate(self._rules)]
        self._as_violation = lru_cache(1024)(self._violation_of)

    def examine(self, columns: Columns) -> Examined:
        """Apply the rules of bytes, shape and single values."""
        violations: defaultdict[int, list[Violation]] = defaultdict(list)
        frame = columns.frame.with_columns(self._cleaned)
        unsound, cured = self._read_faults(columns, violations)
        marks = {name: _marked(frame.height, cured.get(name, ())) for name in self._fields}
        flags = frame.select(self._flags)
        for rule, flag in zip(self._rules, flags, strict=True):
            if flag.any():
                marks[rule.field.name] |= flag
                failing = frame.filter(flag)
                for row, action, detail in zip(
                    flag.arg_true(), _actions(rule.field, failing), rule.explain(failing), strict=True
                ):
                    refused = action is not rule.field.on_fail
                    detail += ", and its default cannot be written in this schema" if refused else ""
                    violations[row].append(Violation(rule.reason, action, detail, rule.field.name))
        sound = frame[RECORD].is_not_null() & ~_marked(frame.height, unsound)
        frame = frame.with_columns(
            sound.alias(SOUND), *(mark.alias(failed(self._fields[n])) for n, mark in marks.items())
        )
        return Examined(frame, self._with_defaults(frame), violations)

    def check_rows(self, examined: Examined, spans: Iterable[range]) -> None:
        """Add the rules that look at a whole record.

        The team's schema gets one span at a time. Spans end with windows, so even a check that wrongly looks across
        records gives the same verdicts however the stream was cut into polls.
        """
        contract, frame = self._contract, examined.forwarded
        everything = range(frame.height)
        checks: list[tuple[range, str | None, Callable[[pl.DataFrame], Failures]]]
        checks = [(everything, rule.record, partial(sql_failures, rule)) for rule in contract.sql_rules]
        if contract.guarantees.late:
            checks.append((everything, None, self._late_failures))
        if contract.team_schema:
            checks += [(span, None, partial(team_failures, contract.team_schema, contract.fields)) for span in spans]
        for span, record, check in checks:
            part = frame[span.start : span.stop]
            chosen = part.select(in_record(record)).to_series()
            rows = chosen.arg_true()
            for position, violation in check(part.filter(chosen)):
                examined.violations[span.start + rows[position]].append(violation)

    def _read_faults(
        self, columns: Columns, violations: defaultdict[int, list[Violation]]
    ) -> tuple[list[int], dict[str, list[int]]]:
        """Returns the rows that fail on bytes or shape, and by field the rows whose fault a default cures."""
        unsound: list[int] = []
        cured: defaultdict[str, list[int]] = defaultdict(list)
        for row, faults in columns.faults.items():
            for fault in faults:
                violation = self._as_violation(fault)
                if violation is None:
                    continue
                field = self._fields.get(fault.field or "")
                curable = fault.extent is Extent.VALUE and field and field.column.replacement
                if curable and field and columns.frame[field.column.replaceable][row]:
                    violation = violation._replace(action=Action.DEFAULT)
                    cured[field.name].append(row)
                if violation.action.stops:
                    unsound.append(row)
                violations[row].append(violation)
        return unsound, cured

    def _violation_of(self, fault: Fault) -> Violation | None:
        contract = self._contract
        if fault.reason is Reason.TOMBSTONE and contract.tombstones == "forward":
            return None
        # A field's `warn` never softens a fault of shape: the record would reach a reader that cannot use it.
        field = self._fields.get(fault.field or "")
        halts = field and field.on_fail is Action.HALT and fault.reason in _ABOUT_THE_FIELD
        action = Action.HALT if halts else Action.QUARANTINE
        if fault.reason is Reason.UNKNOWN_FIELD:
            action = Action(contract.unknown_fields)
        return Violation(fault.reason, action, fault.detail, fault.field)

    def _with_defaults(self, frame: pl.DataFrame) -> pl.DataFrame:
        replaced = [field for field in self._contract.fields if field.column.replacement]
        if not replaced:
            return frame
        return frame.with_columns(
            pl.when(pl.col(failed(field)) & pl.col(field.column.replaceable))
            .then(literal(field, field.column.replacement and field.column.replacement.value))
            .otherwise(field.name)
            .alias(field.name)
            for field in replaced
        ).with_columns(cleaned(field) for field in replaced)

    def _late_failures(self, frame: pl.DataFrame) -> Failures:
        late, event_time = self._contract.guarantees.late, self._contract.event_time
        assert late
        assert event_time
        # Kafka gives -1 for a record without a timestamp, and lets a producer set any other.
        sent_ms = pl.when(pl.col(TIMESTAMP_MS) >= 0).then(pl.col(TIMESTAMP_MS).clip(0, LAST_INSTANT_US // 1000))
        delays_ms = frame.select(sent_ms - pl.col(event_time.name).to_physical() // 1000).to_series()
        rows = (delays_ms > late.after / timedelta(milliseconds=1)).arg_true()
        limit = f"expected within {duration(late.after)}"
        failures = []
        for row, delay_ms in zip(rows, delays_ms.gather(rows), strict=True):
            delay = "long" if event_time.sensitive else duration(timedelta(milliseconds=delay_ms))
            detail = f"the record was sent {delay} after its {event_time.name}, {limit}"
            failures.append((row, Violation(Reason.LATE, late.on_fail, detail, event_time.name)))
        return failures


def _marked(height: int, rows: Sequence[int]) -> pl.Series:
    marks = pl.Series([False]).new_from_index(0, height)
    return marks.scatter(sorted(set(rows)), True) if rows else marks


def _actions(field: Field, failing: pl.DataFrame) -> list[Action]:
    if field.on_fail is not Action.DEFAULT:
        return [field.on_fail] * failing.height
    return [Action.DEFAULT if fits else Action.QUARANTINE for fits in failing[field.column.replaceable]]
