"""The rules about single values of one field, each defined once as a polars expression."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

import polars as pl

from gatekeeper.columns.columns import FIRST_INSTANT_US, LAST_INSTANT_US, RECENT_US, UUID_PATTERN, FieldType, unit_slip
from gatekeeper.contract.model import Field
from gatekeeper.findings.reasons import Reason
from gatekeeper.wording import HIDDEN, listing, show, show_all

_FLOATS = (FieldType.FLOAT, FieldType.DOUBLE)


@dataclass(frozen=True)
class ValueRule:
    field: Field
    reason: Reason
    expected: str
    breaks: Callable[[pl.Expr], pl.Expr]
    """True for a value that breaks the rule; false or null for one that does not."""

    def failing(self) -> pl.Expr:
        """True for each row of cleaned columns that breaks the rule."""
        spec = self.field.column
        column = pl.col(spec.name)
        broken = column.list.eval(self.breaks(pl.element())).list.any() if spec.repeated else self.breaks(column)
        return broken.fill_null(False) & pl.col(spec.applies)

    def explain(self, rows: pl.DataFrame) -> list[str]:
        """A sentence for each of these failing rows."""
        spec = self.field.column
        value = pl.col(spec.name)
        if spec.repeated:
            value = value.list.filter(self.breaks(pl.element())).list.first()
        values = rows.select(value).to_series() if spec.repeated else rows.get_column(spec.name)
        if self.reason is Reason.NULL_VALUE:
            verb, found = "is", [f"null{' or a sentinel' if self.field.sentinels else ''}"] * len(values)
        elif self.reason is Reason.LENGTH and not spec.sensitive:
            verb, found = "has length", rows.select(_length(self.field, value)).to_series().to_list()
        else:
            verb, found = "is", shown(values, spec.sensitive)
        head, tail = f"{spec.name} {verb} ", f", expected {self.expected}"
        sentences = [f"{head}{text}{tail}" for text in found]
        if spec.type is FieldType.TIMESTAMP and self.reason is Reason.OUT_OF_RANGE:
            return [text + unit_slip(us) for text, us in zip(sentences, values.to_physical(), strict=True)]
        return sentences


def shown(values: pl.Series, sensitive: bool) -> list[str]:
    """Values of a contract's column, as they may appear in a message."""
    if sensitive or values.dtype.is_nested():
        return [HIDDEN if sensitive else "a list"] * len(values)
    if isinstance(values.dtype, pl.Datetime):
        return [_show_instant(instant_us) for instant_us in values.to_physical()]
    return show_all(values.to_list())


def needs_cleaning(field: Field) -> bool:
    return bool(field.sentinels) or field.column.type is FieldType.UUID


def cleaned(field: Field) -> pl.Expr:
    """The field's column as every rule sees it: sentinels are null, and a uuid has one spelling."""

    def clean(value: pl.Expr) -> pl.Expr:
        if field.column.type is FieldType.UUID:
            value = value.str.to_lowercase()
        return pl.when(~_among(value, field, field.sentinels)).then(value) if field.sentinels else value

    column = pl.col(field.name)
    if not needs_cleaning(field):
        return column
    return (column.list.eval(clean(pl.element())) if field.column.repeated else clean(column)).alias(field.name)


def value_rules(field: Field) -> Iterator[ValueRule]:
    if field.implied:
        return
    kind = field.column.type
    if not field.nullable:
        yield ValueRule(field, Reason.NULL_VALUE, "a value", lambda value: value.is_null())
    if kind in _FLOATS:
        yield ValueRule(field, Reason.NOT_FINITE, "a finite number", lambda value: ~value.is_finite())
    if field.min is not None or field.max is not None or kind is FieldType.TIMESTAMP:
        yield ValueRule(field, Reason.OUT_OF_RANGE, _range_text(field), lambda value: _out_of_range(field, value))
    if (values := field.values) is not None:
        expected = "one of the listed values" if field.column.sensitive else f"one of {listing([*map(show, values)])}"
        yield ValueRule(field, Reason.NOT_ALLOWED, expected, lambda value: ~_among(value, field, values))
    if kind is FieldType.UUID:
        yield ValueRule(field, Reason.PATTERN, "a uuid", lambda value: ~value.str.contains(f"^{UUID_PATTERN}$"))
    if (pattern := field.pattern) is not None:
        search = f"(?i){pattern}" if kind is FieldType.UUID else pattern
        yield ValueRule(field, Reason.PATTERN, f"a match for {pattern}", lambda value: ~value.str.contains(search))
    if field.min_length is not None or field.max_length is not None:
        low, high = field.min_length or 0, math.inf if field.max_length is None else field.max_length
        expected = _between(field.min_length, field.max_length)
        yield ValueRule(field, Reason.LENGTH, expected, lambda value: ~_length(field, value).is_between(low, high))


def literal(field: Field, value: Any) -> pl.Expr:
    return pl.lit(value, field.column.value_dtype)


def _among(value: pl.Expr, field: Field, choices: tuple[Any, ...]) -> pl.Expr:
    return value.is_in(pl.Series(choices, dtype=field.column.value_dtype).implode())


def _out_of_range(field: Field, value: pl.Expr) -> pl.Expr:
    outside = [value < literal(field, field.min)] if field.min is not None else []
    outside += [value > literal(field, field.max)] if field.max is not None else []
    if field.column.type is FieldType.TIMESTAMP:
        instant_us = value.to_physical()
        outside.append(~instant_us.is_between(FIRST_INSTANT_US, LAST_INSTANT_US))
        if field.min is None:
            # A recent time written in too coarse a unit lands in the first weeks of 1970, and nothing else notices.
            outside += [instant_us.is_between(RECENT_US.start // by, RECENT_US.stop // by) for by in (10**3, 10**6)]
    broken = pl.any_horizontal(outside)
    return broken & value.is_finite() if field.column.type in _FLOATS else broken


def _length(field: Field, value: pl.Expr) -> pl.Expr:
    if field.column.type is FieldType.STRING:
        return value.str.len_chars()
    return value.bin.size() if field.column.type is FieldType.BYTES else value.list.len()


def _range_text(field: Field) -> str:
    if field.min is None and field.max is None:
        return "a plausible time"
    return _between(field.min, field.max) + (f" {field.unit}" if field.unit else "")


def _between(low: Any, high: Any) -> str:
    if low is None or high is None:
        return f"at most {show(high)}" if low is None else f"at least {show(low)}"
    return f"{show(low)} to {show(high)}"


def _show_instant(instant_us: int | None) -> str:
    """From the number, because a broken timestamp may lie beyond what Python's datetime holds."""
    if instant_us is None:
        return show(None)
    if not FIRST_INSTANT_US <= instant_us <= LAST_INSTANT_US:
        return "outside the years 1 to 9999"
    return show(datetime(1970, 1, 1, tzinfo=UTC) + timedelta(microseconds=instant_us))
