"""Where windows begin and end, and their statistics, measured for all the windows of a batch at once."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl

from gatekeeper.avro.columns import KEY, WRITER
from gatekeeper.contract.model import Field
from gatekeeper.judge.drift.samples import Values
from gatekeeper.judge.record_rules import SOUND
from gatekeeper.judge.state import Scope, digest

DUPLICATE = "__gk_duplicate"
_WINDOW = "__gk_window"


def counted(field: Field) -> pl.Expr:
    """The rows that enter the field's statistics."""
    return pl.col(SOUND) & ~pl.col(DUPLICATE) & pl.col(field.column.applies)


@dataclass(frozen=True)
class Window:
    rows: pl.DataFrame
    """The last `size` records, or as many of them as are still known."""
    new: int
    """How many of those, at the end, are getting their verdict now."""
    full: bool
    """False for an early verdict."""
    readings: Mapping[str, Any]
    """The value of every rule's measures."""
    values: Values
    """The same rows, for rules that need more than an aggregation."""


def in_whole_windows(seen: int, available: int, size: int) -> int:
    """How many of `available` records, after `seen` others, lie in windows that they complete."""
    return max(0, available - (seen + available) % size)


def spans(seen: int, count: int, size: int) -> list[range]:
    """Cut `count` new rows where windows end. Only the last span can stop short of an end."""
    ends = [*range(size - seen % size, count, size), count] if count else []
    return [range(start, end) for start, end in zip([0, *ends], ends, strict=False)]


def measure(windows: Sequence[pl.DataFrame], measures: Mapping[str, pl.Expr]) -> list[dict[str, Any]]:
    if len(windows) == 1:
        return windows[0].select(**measures).to_dicts()
    numbers = pl.DataFrame({"n": [window.height for window in windows]}).select(
        pl.int_range(pl.len()).repeat_by("n").explode().alias(_WINDOW)
    )
    joined = pl.concat(windows).with_columns(numbers.to_series())
    return joined.group_by(_WINDOW, maintain_order=True).agg(**measures).to_dicts()


def in_scope(scope: Scope, rows: pl.DataFrame) -> pl.Expr:
    """True for those of `rows` that an incident of this scope is about."""
    chosen = pl.lit(True) if scope.writer is None else pl.col(WRITER).eq_missing(scope.writer)
    if scope.key_digest is None:
        return chosen
    keys = [key for key in rows[KEY].drop_nulls().unique() if digest(key) == scope.key_digest]
    return chosen & pl.col(KEY).is_in(pl.Series(keys, dtype=pl.Binary).implode()).fill_null(False)


def narrowest_scope(rows: pl.DataFrame, failing: pl.DataFrame) -> Scope:
    """The one key or schema id among several in `rows` that all the failing rows share, if there is one."""

    def culprit(column: str) -> Any:
        return failing[column][0] if failing[column].n_unique() == 1 < rows[column].n_unique() else None

    key = culprit(KEY)
    return Scope(None if key is None else digest(key), culprit(WRITER))
