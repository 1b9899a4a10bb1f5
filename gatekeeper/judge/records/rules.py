"""Everything that can be said about a record without looking at any other."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from itertools import repeat

import polars as pl

from gatekeeper.columns.columns import ENCRYPTED, LAST_INSTANT_US, RECORD, TIMESTAMP_MS, WRITER, Columns, Fault
from gatekeeper.contract.model import Contract, Field
from gatekeeper.findings.finding import Extent
from gatekeeper.findings.reasons import Action, Reason
from gatekeeper.judge.breaches import Breaches, Violation, rank
from gatekeeper.judge.records.row_checks import Failures, sql_failures, team_failures
from gatekeeper.judge.records.value_rules import ValueRule, cleaned, literal, needs_cleaning, value_rules
from gatekeeper.judge.state import Cause
from gatekeeper.wording import detail_text, duration, label

SOUND = "__gk_sound"
"""True where the contract applies to a record, and its bytes and shape are in order."""

_ABOUT_THE_FIELD = (Reason.MISSING_FIELD, Reason.UNREADABLE, Reason.WRONG_TYPE)
"""Other faults name a field only as a place, such as the one where a cut-off record ends."""
_RowCheck = Callable[[pl.DataFrame], Failures]


def failed(field: Field) -> str:
    """The name of the column that is true where the field breaks any of its value rules."""
    return f"__gk_failed:{field.name}"


def in_record(record: str | None) -> pl.Expr:
    """The sound rows that a rule of the whole contract, or of one entry of `records`, applies to."""
    return pl.col(SOUND) if record is None else pl.col(SOUND) & pl.col(RECORD).eq_missing(record)


def only(frame: pl.DataFrame, *names: str) -> pl.DataFrame:
    """Nearly every call on a frame takes time for each of its columns, so work on one field starts here."""
    return pl.DataFrame([frame.get_column(name) for name in names])


@dataclass(frozen=True)
class Examined:
    frame: pl.DataFrame
    """The columns as the producer wrote them, cleaned, with SOUND and each field's `failed`."""
    forwarded: pl.DataFrame
    """The same with defaults put in: what a consumer would read."""
    breaches: Breaches
    of_schema: Mapping[tuple[Violation, str | None], Sequence[int]]
    """The rows that their writer's whole schema stops, by the violation that comes first and by that writer."""


class RecordRules:
    def __init__(self, contract: Contract) -> None:
        self._contract = contract
        self._fields = {field.name: field for field in contract.fields}
        self._rules = [rule for field in contract.fields for rule in value_rules(field)]
        self._cleaned = [cleaned(field) for field in contract.fields if needs_cleaning(field)]
        self._flags = [rule.failing().alias(f"{index}") for index, rule in enumerate(self._rules)]

    def examine(self, columns: Columns) -> Examined:
        """Apply the rules of bytes, shape and single values."""
        breaches = Breaches()
        frame = columns.frame.with_columns(self._cleaned) if self._cleaned else columns.frame
        unsound, cured, of_schema = self._read_faults(columns, breaches)
        none = _marked(frame.height, ())
        marks = {name: _marked(frame.height, cured[name]) if name in cured else none for name in self._fields}
        for rule, flag in zip(self._rules, frame.select(self._flags).get_columns(), strict=True):
            if flag.any():
                marks[rule.field.name] |= flag
                _add_breach(breaches, rule, frame, flag)
        sound = frame[RECORD].is_not_null() & ~_marked(frame.height, unsound)
        added = [sound.alias(SOUND), *(mark.alias(failed(self._fields[name])) for name, mark in marks.items())]
        # `hstack` would compare each new name with all the others.
        frame = pl.concat([frame, pl.DataFrame(added)], how="horizontal")
        return Examined(frame, self._with_defaults(frame), breaches, of_schema)

    def check_rows(self, examined: Examined, spans: Iterable[range]) -> None:
        """Add the rules that look at a whole record, the team's schema among them."""
        self.check_own_rules(examined)
        self.check_team_schema(examined.forwarded, spans, examined.breaches)

    def check_own_rules(self, examined: Examined) -> None:
        """Add the `sql` rules and `late`."""
        forwarded, breaches = examined.forwarded, examined.breaches
        for rule in self._contract.sql_rules:
            own = only(forwarded, SOUND, RECORD, ENCRYPTED, *(spec.name for spec in rule.predicate.columns))
            breaches.add_each(_failures_in(own, rule.record, partial(sql_failures, rule)))
        if self._contract.guarantees.late:
            breaches.add_each(_failures_in(forwarded, None, self._late_failures))

    def check_team_schema(self, forwarded: pl.DataFrame, spans: Iterable[range], breaches: Breaches) -> None:
        """The schema gets one span at a time.

        Spans end with windows, so even a check that wrongly looks across records gives the same verdicts however the
        stream was cut into polls.
        """
        if team := self._contract.team_schema:
            check = partial(team_failures, team, self._contract.fields)
            breaches.add_each(
                (span.start + row, violation)
                for span in spans
                for row, violation in _failures_in(forwarded[span.start : span.stop], None, check)
            )

    def _read_faults(
        self, columns: Columns, breaches: Breaches
    ) -> tuple[list[int], dict[str, list[int]], dict[tuple[Violation, str | None], list[int]]]:
        """Returns the rows that fail on bytes or shape, by field those that a default cures, and `of_schema`."""
        unsound: list[int] = []
        cured: defaultdict[str, list[int]] = defaultdict(list)
        of_schema: defaultdict[tuple[Violation, str | None], list[int]] = defaultdict(list)
        singly: list[tuple[int, Violation]] = []
        for faults, writer, rows in _alike(columns):
            judged = [(fault, found) for fault in faults if (found := self._violation_of(fault))]
            lasting = [found for fault, found in judged if fault.extent is Extent.SCHEMA and found.action.stops]
            first = min(lasting, key=rank, default=None)
            for fault, violation in judged:
                if violation is first:
                    of_schema[violation, writer] += rows
                    incident = Cause(violation.reason, violation.field, writer).incident_id(self._contract.name)
                    violation = violation._replace(incident=incident)
                curable = self._curable(fault, rows, columns.frame)
                if curable and fault.field:
                    cured[fault.field] += curable
                    singly += zip(curable, repeat(violation._replace(action=Action.DEFAULT)))
                left = sorted({*rows}.difference(curable)) if curable else rows
                singly += zip(left, repeat(violation))
                unsound += left if violation.action.stops else ()
        breaches.add_each(singly)
        return unsound, cured, {cause: sorted(rows) for cause, rows in of_schema.items()}

    def _curable(self, fault: Fault, rows: Sequence[int], frame: pl.DataFrame) -> list[int]:
        field = self._fields.get(fault.field or "")
        if fault.extent is not Extent.VALUE or not field or not field.column.replacement:
            return []
        replaceable = frame[field.column.replaceable]
        return [row for row in rows if replaceable[row]]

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
        # A writer's schema can give a field any name, and details quote those.
        name = fault.field if field or fault.field is None else label(fault.field)
        return Violation(fault.reason, action, detail_text(fault.detail), name)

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


def _alike(columns: Columns) -> Iterable[tuple[Sequence[Fault], str | None, list[int]]]:
    """The rows that have the same writer and the very same faults, as all the records of an unfit schema do."""
    groups: dict[tuple[object, ...], tuple[Sequence[Fault], str | None, list[int]]] = {}
    writers = columns.frame[WRITER].gather(list(columns.faults)).to_list() if columns.faults else ()
    for (row, faults), writer in zip(columns.faults.items(), writers, strict=True):
        key = writer, *map(id, faults)
        (groups.get(key) or groups.setdefault(key, (faults, writer, [])))[2].append(row)
    return groups.values()


def _add_breach(breaches: Breaches, rule: ValueRule, frame: pl.DataFrame, flag: pl.Series) -> None:
    field = rule.field

    def add(action: Action, chosen: pl.Series, remark: str = "") -> None:
        details = rule.explain(frame.get_column(field.name).filter(chosen).to_frame())
        rows = chosen.to_numpy().nonzero()[0].tolist()
        breaches.add(
            Violation(rule.reason, action, "", field.name),
            rows,
            [text + remark for text in details] if remark else details,
        )

    if field.on_fail is Action.DEFAULT:
        fits = frame[field.column.replaceable]
        add(Action.DEFAULT, flag & fits)
        add(Action.QUARANTINE, flag & ~fits, ", and its default cannot be written in this schema")
    else:
        add(field.on_fail, flag)


def _failures_in(frame: pl.DataFrame, record: str | None, check: _RowCheck) -> Failures:
    """Run a check on the rows that it applies to."""
    chosen = frame.select(in_record(record)).to_series()
    if chosen.all():
        return check(frame)
    rows = chosen.arg_true()
    return [(rows[position], violation) for position, violation in check(frame.filter(chosen))]
