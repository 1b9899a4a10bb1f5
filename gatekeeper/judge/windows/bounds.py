"""Where windows begin and end, and which of their records an incident is about."""

from dataclasses import dataclass
from typing import Any

import polars as pl

from gatekeeper.columns.columns import KEY, SOUND, WRITER
from gatekeeper.contract.model import Field
from gatekeeper.judge.digests import digest
from gatekeeper.judge.drift.samples import FieldSample
from gatekeeper.judge.state import Scope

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


def in_scope(scope: Scope, rows: pl.DataFrame) -> pl.Expr:
    """True for those of `rows` that an incident of this scope is about."""
    chosen = pl.lit(True) if scope.writer is None else pl.col(WRITER).eq_missing(scope.writer)
    if scope.key_digest is None:
        return chosen
    keys = [key for key in rows[KEY].drop_nulls().unique() if digest(key) == scope.key_digest]
    return chosen & pl.col(KEY).is_in(pl.Series(keys, dtype=pl.Binary).implode()).fill_null(False)


def narrowest_scope(rows: pl.DataFrame, judged: pl.Series, failing: pl.Series) -> Scope:
    """The one key or schema id among several in the judged rows that all the failing ones share, if there is one."""

    def culprit(column: str) -> Any:
        sources = rows[column].filter(failing)
        is_one = sources[0] == sources[-1] and sources.n_unique() == 1
        return sources[0] if is_one and rows[column].filter(judged).n_unique() > 1 else None

    key = culprit(KEY)
    return Scope(None if key is None else digest(key), culprit(WRITER))
