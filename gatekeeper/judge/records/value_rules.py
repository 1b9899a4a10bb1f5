"""The rules about single values of one field, each as a polars expression."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import date, timedelta
from decimal import Decimal
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from gatekeeper.columns.columns import (
    FIRST_INSTANT_US,
    LAST_INSTANT_US,
    RECENT_US,
    UUID_PATTERN,
    FieldType,
    time_unit_guess,
)
from gatekeeper.columns.decimals import exact_text, nearest_decimal, spelt
from gatekeeper.columns.far_times import FIRST_DAY, LAST_DAY, FarTime, is_far, numbers_of
from gatekeeper.contract.model import Field
from gatekeeper.findings.figures import Figure, Spelled, Withheld, first_few, quoted, quoted_all
from gatekeeper.findings.finding import Finding, FindingGroup
from gatekeeper.findings.guesses import Guess
from gatekeeper.findings.reasons import Reason
from gatekeeper.findings.record_kinds import RuleKind
from gatekeeper.findings.templates import literal_text
from gatekeeper.wording import show

_FLOATS = (FieldType.FLOAT, FieldType.DOUBLE)
_SHOWN_DIGITS = 100
_NO_INSTANT, _FAR_INSTANT = Spelled(show(None)), Spelled("outside the years 1 to 9999")


@dataclass(frozen=True)
class ValueRule:
    field: Field
    finding: Finding
    """What a value that breaks it gets, still without that value."""
    breaks: Callable[[pl.Expr], pl.Expr]
    """True for a value that breaks the rule; false or null for one that does not."""
    breaks_exactly: Callable[[Decimal], bool] | None = None
    """The same for a decimal's true value, where rounding could change the answer."""

    @property
    def reason(self) -> Reason:
        return self.finding.reason

    @property
    def expected(self) -> str:
        return self.finding.detail

    def failing(self) -> pl.Expr:
        """True for each row of cleaned columns that breaks the rule."""
        spec = self.field.column
        column = pl.col(spec.name)
        broken = column.list.eval(self.breaks(pl.element())).list.any() if spec.repeated else self.breaks(column)
        return broken.fill_null(False) & pl.col(spec.applies)

    def findings(self, column: pl.Series, failing: pl.Series, shared: Finding) -> list[FindingGroup]:
        """`shared`, the rule's `finding` or a variant of it, with the value of each row that `failing` marks."""
        spec, rows = self.field.column, failing.to_numpy().nonzero()[0].tolist()
        if not rows or self.reason is Reason.NULL_VALUE:
            return [FindingGroup(shared, rows)] if rows else []
        values = column.filter(failing)
        if spec.repeated and column.dtype != pl.Object:
            first_bad = pl.col(spec.name).list.filter(self.breaks(pl.element())).list.first()
            values = values.to_frame().select_seq(first_bad).to_series()
        if self.reason is Reason.LENGTH and not spec.sensitive:
            return [FindingGroup(shared, rows, {"length": [*map(len, values.to_list())]})]
        figures = quoted_column(values, spec.sensitive)
        if spec.type is not FieldType.TIMESTAMP or self.reason is not Reason.OUT_OF_RANGE:
            return [FindingGroup(shared, rows, {"value": figures})]
        by_guess: defaultdict[Guess | None, list[int]] = defaultdict(list)
        for place, instant_us in enumerate(values.cast(pl.Int64).to_list()):
            by_guess[time_unit_guess(instant_us)].append(place)
        return [
            FindingGroup(replace(shared, guess=guess), places, {"value": [figures[at] for at in places]}).moved(rows)
            for guess, places in by_guess.items()
        ]


def quoted_column(values: pl.Series, sensitive: bool) -> Sequence[Figure]:
    """Values of a contract's column, as a finding may hold them."""
    if values.dtype == pl.Object and not sensitive:
        return [*map(_quoted_decimal, values.to_list())]
    if sensitive or values.dtype.is_nested():
        return [Withheld.SENSITIVE if sensitive else Spelled("a list")] * len(values)
    if isinstance(values.dtype, pl.Datetime):
        return _quoted_instants(values.cast(pl.Int64))
    if values.dtype == pl.Date:
        return [*map(_quoted_day, values.to_physical())]
    return quoted_all(values.to_list())


def _quoted_instants(instants_us: pl.Series) -> list[Figure]:
    """From the numbers, because a broken timestamp may lie beyond what Python's datetime holds."""
    numbers = instants_us.fill_null(0).to_numpy() if instants_us.has_nulls() else instants_us.to_numpy()
    are_far = (numbers < FIRST_INSTANT_US) | (numbers > LAST_INSTANT_US)
    texts = np.datetime_as_string(np.where(are_far, 0, numbers).astype("datetime64[us]")).tolist()
    return [
        _NO_INSTANT if instant_us is None else _FAR_INSTANT if far else Spelled(text.removesuffix(".000000") + "Z")
        for instant_us, far, text in zip(instants_us.to_list(), are_far.tolist(), texts, strict=True)
    ]


def _quoted_day(day: int | None) -> Figure:
    if day is not None and not FIRST_DAY <= day <= LAST_DAY:
        return Spelled(f"outside the years 1 to 9999 (day {day})")
    return quoted(None if day is None else date(1970, 1, 1) + timedelta(days=day))


def _quoted_decimal(value: Decimal | list[Any] | None) -> Figure:
    if not isinstance(value, Decimal):
        return quoted(None) if value is None else Spelled("a list")
    if not value:
        return quoted(Decimal(0))
    text = spelt(value)
    if len(text) <= _SHOWN_DIGITS + 2:
        return Spelled(text)
    digits, _, exponent = f"{value:e}".partition("e")
    return Spelled(f"{digits[:_SHOWN_DIGITS]}…e{exponent}")


def shown(values: pl.Series, sensitive: bool) -> list[str]:
    """The same, as they may appear in a message."""
    return [*map(literal_text, quoted_column(values, sensitive))]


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
    rules = _polars_rules(field)
    return (_with_exact_test(rule) for rule in rules) if field.column.type is FieldType.DECIMAL else rules


def has_watched_rules(field: Field) -> bool:
    """Whether windows watch the share of its values that fail. That a date must be on the calendar does not count."""
    is_date = field.column.type is FieldType.DATE
    return any(not (is_date and rule.finding.kind is RuleKind.IMPLAUSIBLE_TIME) for rule in value_rules(field))


def _with_exact_test(rule: ValueRule) -> ValueRule:
    field = rule.field
    if rule.reason is Reason.OUT_OF_RANGE:
        low = Decimal("-Infinity") if field.min is None else field.min
        high = Decimal("Infinity") if field.max is None else field.max
        return replace(rule, breaks_exactly=lambda value: not low <= value <= high)
    if rule.reason is Reason.NOT_ALLOWED:
        allowed = frozenset(field.values or ())
        return replace(rule, breaks_exactly=lambda value: value not in allowed)
    return rule


def _polars_rules(field: Field) -> Iterator[ValueRule]:
    if field.implied:
        return
    field_type = field.column.type

    def rule(kind: RuleKind, breaks: Callable[[pl.Expr], pl.Expr], **figures: Any) -> ValueRule:
        return ValueRule(field, kind.finding(field.name, action=field.on_fail, **figures), breaks)

    if not field.nullable:
        yield rule(RuleKind.NULL_VALUE, pl.Expr.is_null, has_sentinels=bool(field.sentinels))
    if field_type in _FLOATS:
        yield rule(RuleKind.NOT_FINITE, lambda value: ~value.is_finite())
    if field.min is not None or field.max is not None:
        bounds = field.min, field.max
        yield rule(RuleKind.OUT_OF_RANGE, partial(_out_of_range, field), range=bounds, unit=field.unit or None)
    elif field_type in (FieldType.DATE, FieldType.TIMESTAMP):
        yield rule(RuleKind.IMPLAUSIBLE_TIME, partial(_out_of_range, field))
    if (values := field.values) is not None and field.column.sensitive:
        yield rule(RuleKind.NOT_LISTED, lambda value: ~_among(value, field, values))
    elif values is not None:
        first, more = first_few(values)
        allowed = [*map(quoted, first)]
        yield rule(RuleKind.NOT_ALLOWED, lambda value: ~_among(value, field, values), allowed=allowed, more=more)
    if field_type is FieldType.UUID:
        yield rule(RuleKind.NOT_A_UUID, lambda value: ~value.str.contains(f"^{UUID_PATTERN}$"))
    if (pattern := field.pattern) is not None:
        search = f"(?i){pattern}" if field_type is FieldType.UUID else pattern
        yield rule(RuleKind.PATTERN, lambda value: ~value.str.contains(search), pattern=pattern)
    if field.min_length is not None or field.max_length is not None:
        low, high = field.min_length or 0, math.inf if field.max_length is None else field.max_length
        lengths = field.min_length, field.max_length
        yield rule(RuleKind.LENGTH, lambda value: ~_length(field, value).is_between(low, high), range=lengths)


def literal(field: Field, value: Any) -> pl.Expr:
    """A decimal becomes the nearest value that the field's column holds."""
    if isinstance(value, FarTime):
        return pl.lit(value.number).cast(field.column.value_dtype)
    value = nearest_decimal(value, field.column.scale) if isinstance(value, Decimal) else value
    return pl.lit(value, field.column.value_dtype)


def _among(value: pl.Expr, field: Field, choices: tuple[Any, ...]) -> pl.Expr:
    if field.column.type is FieldType.DECIMAL:
        scale = field.column.scale
        choices = tuple(nearest_decimal(one, scale) for one in choices if not exact_text(one, scale))
    dtype = field.column.value_dtype
    listed = pl.Series([one for one in choices if not isinstance(one, FarTime)], dtype=dtype)
    if far := [number for one in choices if isinstance(one, FarTime) for number in numbers_of(one)]:
        listed.append(pl.Series(far).cast(dtype))
    return value.is_in(listed.implode())


def _out_of_range(field: Field, value: pl.Expr) -> pl.Expr:
    outside = [value < literal(field, field.min)] if field.min is not None else []
    outside += [value > literal(field, field.max)] if field.max is not None else []
    if field.column.type in (FieldType.DATE, FieldType.TIMESTAMP):
        outside.append(is_far(value, field.column.value_dtype))
    if field.column.type is FieldType.TIMESTAMP:
        instant_us = value.to_physical()
        if field.min is None:
            # A recent time written in too coarse a unit lands in the first weeks of 1970, and nothing else notices.
            outside += [instant_us.is_between(RECENT_US.start // by, RECENT_US.stop // by) for by in (10**3, 10**6)]
    broken = pl.any_horizontal(outside)
    return broken & value.is_finite() if field.column.type in _FLOATS else broken


def _length(field: Field, value: pl.Expr) -> pl.Expr:
    if field.column.type is FieldType.STRING:
        return value.str.len_chars()
    return value.bin.size() if field.column.type is FieldType.BYTES else value.list.len()
