"""Where windows begin and end, and which of their records an incident is about."""

from dataclasses import dataclass

import polars as pl

from gatekeeper.columns.columns import SOUND
from gatekeeper.contract.model import Field
from gatekeeper.judge.drift.samples import FieldSample

DUPLICATE = "__gk_duplicate"


def counted(field: Field) -> pl.Expr:
    """The rows that enter the field's statistics."""
    return pl.col(SOUND) & ~pl.col(DUPLICATE) & pl.col(field.column.applies)


@dataclass(frozen=True)
class JudgedWindow:
    rows: pl.DataFrame
    """The last `size` records, or as many of them as are still known."""
    new: int
    """How many of those, at the end, are getting their verdict now."""
    full: bool
    """False for an early verdict."""
    values: FieldSample
    """The same rows, field by field."""


def in_whole_windows(seen: int, available: int, size: int) -> int:
    """How many of `available` records, after `seen` others, lie in windows that they complete."""
    return max(0, available - (seen + available) % size)


def spans(seen: int, count: int, size: int) -> list[range]:
    """Cut `count` new rows where windows end. Only the last span can stop short of an end."""
    ends = [*range(size - seen % size, count, size), count] if count else []
    return [range(start, end) for start, end in zip([0, *ends], ends, strict=False)]
