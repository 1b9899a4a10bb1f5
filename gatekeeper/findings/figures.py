"""The plain values that a finding is made of. JSON holds each of them exactly."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from enum import Enum
from numbers import Integral
from typing import Any, TypeAlias

from gatekeeper.wording import MAX_VALUE_CHARS, show

_LONGS = range(-(2**63), 2**63)


@dataclass(frozen=True)
class Spelled:
    """A value that JSON cannot hold, such as NaN, bytes or a time, written out on one short line."""

    text: str


class Withheld(Enum):
    """Stands where a value must not be quoted."""

    SENSITIVE = "sensitive"
    MAYBE_SENSITIVE = "maybe_sensitive"
    """Text from an ordinary field of a contract that has sensitive ones. A producer may have swapped the two."""


Figure: TypeAlias = bool | int | float | str | Spelled | Withheld | tuple["Figure | None", ...]
Figures: TypeAlias = Mapping[str, Figure]


def as_figure(value: object) -> Figure:
    """Text is kept whole, so a value from a record goes through `quoted` instead."""
    match value:
        case str() | bool() | Spelled() | Withheld():
            return value
        case float():
            return float(value) if math.isfinite(value) else Spelled(show(float(value)))
        case int() | Integral() if int(value) in _LONGS:
            return int(value)
        case tuple() | list():
            return tuple(None if each is None else as_figure(each) for each in value)
        case _:
            return Spelled(show(value))


def quoted(value: object) -> Figure:
    """A value from a record, which may be of any type and length."""
    if isinstance(value, str) and not (len(value) <= MAX_VALUE_CHARS and value.isprintable()):
        return Spelled(show(value))
    return as_figure(value)


def quoted_all(values: Sequence[Any]) -> Sequence[Figure]:
    """The same for a column. Plain values are passed on as they are, since one change upstream gives millions."""
    types = {*map(type, values)}
    if types == {float} and math.isfinite(sum(values)):
        return values
    if types == {int} and min(values) in _LONGS and max(values) in _LONGS:
        return values
    if types == {str} and is_plain_text(values, MAX_VALUE_CHARS):
        return values
    if types == {Decimal}:
        return [*map(Spelled, map(show, values))]
    return [*map(quoted, values)]


def is_plain_text(texts: Sequence[Any], most_chars: int) -> bool:
    """Whether none of them needs cutting or escaping."""
    return max(map(len, texts)) <= most_chars and all(map(str.isprintable, texts))


def first_few(items: Sequence[object], most: int = 8) -> tuple[Sequence[object], int | None]:
    """The start of a list that may be long, and how many more there are, if any."""
    return items[:most], len(items) - most if len(items) > most else None
