"""Checks that users write, in SQL or pandera, run so that an error in one costs only the record that caused it."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import polars as pl

from gatekeeper.avro.columns import FieldType
from gatekeeper.contract.model import Field, SqlRule, TeamSchema
from gatekeeper.judge.value_rules import shown
from gatekeeper.judge.verdicts import Violation
from gatekeeper.reasons import Action, Reason

Failures = list[tuple[int, Violation]]
"""Violations, each with its row in the frame that was checked."""


class _Unplaced(Exception):
    """Some row of a frame is at fault, and the check could not say which."""

    def __init__(self, violations: Sequence[Violation]) -> None:
        self.violations = violations


def sql_failures(rule: SqlRule, frame: pl.DataFrame) -> Failures:
    predicate = rule.predicate
    field = predicate.columns[0].name if len(predicate.columns) == 1 else None

    def violation(detail: str) -> Violation:
        return Violation(Reason.RULE, rule.on_fail, f"{rule.name}: {detail}", field, rule.name)

    def check(part: pl.DataFrame) -> Failures:
        try:
            rows = (~predicate.evaluate(part)).arg_true()
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
            # The error's text quotes the value.
            cause = "" if any(spec.sensitive for spec in predicate.columns) else f" ({_first_line(error)})"
            raise _Unplaced([violation(f"{predicate.text} cannot be evaluated for this record{cause}")]) from None
        found = [
            [f"{spec.name} is {value}" for value in shown(part[spec.name].gather(rows), spec.sensitive)]
            for spec in predicate.columns
        ]
        details = (", ".join([f"{predicate.text} is false", *values]) for _, *values in zip(rows, *found, strict=True))
        return [(row, violation(detail)) for row, detail in zip(rows, details, strict=True)]

    return list(_narrowed(check, frame, 0))


def team_failures(team: TeamSchema, fields: Sequence[Field], frame: pl.DataFrame) -> Failures:
    # Imported here because it is slow to import, and most contracts do without it.
    from pandera.config import ValidationDepth, config_context
    from pandera.errors import SchemaErrors

    def violation(error: Any) -> Violation:
        column = error.schema.name if error.schema.name in frame.columns else None
        check = error.check if isinstance(error.check, str) else error.check.error or error.check.name
        problem = "raised an error in" if error.reason_code.name == "CHECK_ERROR" else "fails"
        detail = f"{team.label}: {column or 'the record'} {problem} {check}"
        return Violation(Reason.RULE, Action.QUARANTINE, detail, column, team.label)

    def check(part: pl.DataFrame) -> Failures:
        try:
            # The environment may turn pandera off for the whole process, which must not open the gate.
            with config_context(validation_enabled=True, validation_depth=ValidationDepth.SCHEMA_AND_DATA):
                team.schema.validate(_team_frame(team, fields, part), lazy=True)
        except SchemaErrors as failure:
            placed = [(_failing_rows(error, part.height), violation(error)) for error in failure.schema_errors]
            if not all(rows for rows, _ in placed):
                raise _Unplaced([found for _, found in placed]) from None
            return [(row, found) for rows, found in placed for row in rows]
        except (Exception, pl.exceptions.PanicException) as error:  # noqa: BLE001 - the team's code may raise anything
            detail = f"{team.label} raised {type(error).__name__} for this record"
            raise _Unplaced([Violation(Reason.RULE, Action.QUARANTINE, detail, None, team.label)]) from None
        return []

    return list(_narrowed(check, frame, 0))


def _narrowed(
    check: Callable[[pl.DataFrame], Failures], frame: pl.DataFrame, first: int
) -> Iterator[tuple[int, Violation]]:
    """Run a check, halving the frame for as long as it fails without naming a row."""
    if frame.is_empty():
        return
    try:
        failures = check(frame)
    except _Unplaced as unplaced:
        if frame.height > 1:
            half = frame.height // 2
            yield from _narrowed(check, frame[:half], first)
            yield from _narrowed(check, frame[half:], first + half)
            return
        failures = [(0, violation) for violation in unplaced.violations]
    yield from ((first + row, violation) for row, violation in failures)


def _failing_rows(error: Any, height: int) -> list[int]:
    passed = error.check_output
    passed = passed.collect() if isinstance(passed, pl.LazyFrame) else passed
    if not isinstance(passed, pl.DataFrame) or passed.height != height or "check_output" not in passed.columns:
        return []
    return (~passed["check_output"]).arg_true().to_list()


def _team_frame(team: TeamSchema, fields: Sequence[Field], frame: pl.DataFrame) -> pl.DataFrame:
    """The contract's columns, in the types that the team's schema declares."""
    containers = (FieldType.ARRAY, FieldType.MAP, FieldType.RECORD)
    columns = {field.name: pl.col(field.name) for field in fields if field.column.type not in containers}
    declared = {}
    for name, column in team.schema.columns.items():
        if column.regex:
            continue
        value, dtype = pl.col(name), column.dtype and column.dtype.type
        if isinstance(dtype, pl.List):
            value = pl.when(value.is_not_null()).then(pl.col(f"{name}[]").fill_null([]))
        if isinstance(dtype, pl.Datetime):
            value = value.dt.convert_time_zone(dtype.time_zone) if dtype.time_zone else value.dt.replace_time_zone(None)
        declared[name] = value if dtype is None else value.cast(dtype)
    only_declared = team.schema.strict and not any(column.regex for column in team.schema.columns.values())
    return frame.select(**declared, **{} if only_declared else {k: v for k, v in columns.items() if k not in declared})


def _first_line(error: BaseException) -> str:
    return "".join(str(error).splitlines()[:1])[:120]
