"""Guesses at why a field changed that window rules and drift checks share, and which values they may quote."""

import math
from collections import Counter
from collections.abc import Collection, Sequence
from decimal import Decimal

import polars as pl

from gatekeeper.columns.far_times import on_the_calendar
from gatekeeper.contract.model import Field
from gatekeeper.contract.profile import Training, kind_of
from gatekeeper.findings.figures import Figure, Withheld, quoted
from gatekeeper.findings.guesses import Guess, GuessKind, Rescaled
from gatekeeper.judge.conversions import SIGN_FLIP, Conversion, unit_of
from gatekeeper.judge.records.value_rules import quoted_column
from gatekeeper.judge.windows.measure import FieldSample
from gatekeeper.wording import nearest


def quotable(value: object, hide_values: bool) -> Figure:
    """The value that an ordinary field is stuck at, unless it is text that might be another field's."""
    return Withheld.MAYBE_SENSITIVE if hide_values and isinstance(value, str | bytes) and value else quoted(value)


def first_value(field: Field, values: pl.Series, hide_values: bool) -> Figure:
    """The same for a column of any field, which is stuck at its first value."""
    if values.dtype in (pl.String, pl.Binary) and not field.column.sensitive:
        return quotable(values[0], hide_values)
    return quoted_column(values[:1], field.column.sensitive)[0]


def of_failing_values(field: Field, failing: pl.Series, present: Collection[object], hide_values: bool) -> Guess | None:
    """Why most of a window's values break their field's rules, short of a conversion.

    `present` has all its values, for a field of codes.
    """
    if failing.null_count() > len(failing) / 2:
        return GuessKind.NOT_FILLED_IN.guess()
    if field.column.sensitive or failing.dtype.is_nested():
        return None
    failing = failing.drop_nulls() if failing.has_nulls() else failing
    if field.values is not None:
        if (failing := on_the_calendar(failing)).is_empty():
            return None
        if failing.dtype == pl.Object:
            counts = Counter(failing.to_list())
            new = sorted(counts, key=lambda value: (-counts[value], value))
        else:
            commonest = failing.mode().min()
            new = [commonest, *(value for value in failing.unique() if value != commonest)]
        return renamed(new, [value for value in field.values if value not in present], hide_values=hide_values)
    return stuck(first_value(field, failing, hide_values)) if distinct_count(failing) == 1 else None


def distinct_count(values: pl.Series) -> int:
    return len({*values.to_list()}) if values.dtype == pl.Object else values.n_unique()


def of_nulls(sample: FieldSample) -> Guess:
    return (GuessKind.PARTLY_LOST if sample.count else GuessKind.NOT_FILLED_IN).guess()


def of_constant(sample: FieldSample, hide_values: bool) -> Guess | None:
    """None unless the field has only one value."""
    plain = kind_of(sample.column) in ("number", "text", "flag") and not sample.column.sensitive
    return stuck(quotable(sample.value(0), hide_values)) if plain and len(sample.counts) == 1 else None


def stuck(value: Figure) -> Guess:
    return GuessKind.STUCK.guess(value=value, like_default=_is_like_default(value))


def _is_like_default(value: Figure) -> bool:
    """Zero or empty text. A negative zero is the result of arithmetic."""
    if isinstance(value, int | float):
        return value is not False and value == 0 and math.copysign(1, value) > 0
    return value in ("", quoted(Decimal(0)))


def converted(field: Field, conversion: Conversion) -> Guess:
    rescaled = Rescaled(conversion.factor, conversion.offset)
    if conversion is SIGN_FLIP:
        return GuessKind.SIGN_FLIPPED.guess(rescaled)
    names = conversion.becomes or {}
    unit = next(iter(names.values())) if conversion.offset else names.get(unit_of(field))
    return GuessKind.OTHER_UNIT.guess(rescaled, unit=unit) if unit else GuessKind.RESCALED.guess(rescaled)


def renamed(new: Sequence[object], gone: Sequence[object], missed: object = None, *, hide_values: bool) -> Guess:
    """A guess for `new` codes, commonest first, given the known ones that are `gone` from the window.

    The old name is the one that is spelt most like the new, or else `missed`.
    """
    by_text = {str(code): code for code in gone}
    old = by_text.get(nearest(str(new[0]), by_text) or "", missed)
    if hide_values and old is None:
        return GuessKind.CODE_GAINED.guess(count=len(new))
    if hide_values:
        return GuessKind.CODE_REPLACED.guess(count=len(new), old=quoted(old))
    if old is None:
        return GuessKind.CODE_GAINED.guess(new=quoted(new[0]))
    return GuessKind.CODE_RENAMED.guess(old=quoted(old), new=quoted(new[0]))


def recoded(sample: FieldSample, training: Training, new_codes: Sequence[object], *, hide_values: bool) -> Guess | None:
    """A code that took another's place, or two that changed places."""
    if not sample.count or not training.codes:
        return None
    usual = dict(zip(training.codes, training.shares, strict=False))
    moves = {code: sample.counts.get(code, 0) / sample.count - share for code, share in usual.items()}
    lost, gained = min(moves, key=moves.__getitem__), max(moves, key=moves.__getitem__)
    if new_codes:
        gone = [code for code in usual if code not in sample.counts]
        return renamed(new_codes, gone, lost if moves[lost] < -0.1 and lost in gone else None, hide_values=hide_values)
    if usual[lost] > usual[gained] and min(moves[gained], -moves[lost]) > (usual[lost] - usual[gained]) / 2:
        return GuessKind.CODES_SWAPPED.guess(lost=quoted(lost), gained=quoted(gained))
    return None
