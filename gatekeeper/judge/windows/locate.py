"""Locate: which records of a window a finding is about, so that one bad producer does not stop the others."""

from collections import Counter
from typing import Any

import polars as pl

from gatekeeper.columns.columns import KEY, SOUND, WRITER
from gatekeeper.contract.model import Field
from gatekeeper.findings.subset import Subset
from gatekeeper.judge.digests import digest
from gatekeeper.judge.records.rules import failed
from gatekeeper.judge.state import EVERYONE, Scope
from gatekeeper.judge.subsets import members
from gatekeeper.judge.windows.measure import Array, WindowSample

_MOST_SENDERS = 16
_LEAST_RECORDS = 5


class Locator:
    """Finds an incident's records among those of a window that are getting their verdict now."""

    def __init__(self, window: WindowSample) -> None:
        self._window = window
        self._in_scope: dict[Scope, pl.Series] = {}

    def places(self, field: Field, scope: Scope, subset: Subset | None = None) -> Array:
        """The places in `new_offsets` of the readable records that have the field, in the scope and the subset."""
        window = self._window
        chosen = window.column(SOUND) & (window.column(field.column.applies) | window.column(failed(field)))
        chosen = chosen.slice(-window.new)
        if scope != EVERYONE:
            if scope not in self._in_scope:
                self._in_scope[scope] = in_scope(scope, window.rows[-window.new :])
            chosen &= self._in_scope[scope]
        chosen = chosen & members(subset, window.rows[-window.new :]) if subset else chosen
        found: Array = chosen.to_numpy().nonzero()[0]
        return found


def in_scope(scope: Scope, rows: pl.DataFrame) -> pl.Series:
    """True for those of `rows` that an incident of this scope is about."""
    chosen = pl.repeat(True, rows.height, eager=True) if scope.writer is None else rows[WRITER].eq_missing(scope.writer)
    if scope.key_digest is None:
        return chosen
    keys = [key for key in rows[KEY].drop_nulls().unique() if digest(key) == scope.key_digest]
    return chosen & rows[KEY].is_in(pl.Series(keys, dtype=pl.Binary).implode()).fill_null(False)


def narrowest_scope(rows: pl.DataFrame, judged: pl.Series, failing: pl.Series) -> Scope:
    """The one key or schema id among several in the judged rows that all the failing ones share, if there is one."""

    def shared(column: str) -> Any:
        sources = rows[column].filter(failing)
        is_one = sources[0] == sources[-1] and sources.n_unique() == 1
        return sources[0] if is_one and rows[column].filter(judged).n_unique() > 1 else None

    key = shared(KEY)
    return Scope(None if key is None else digest(key), shared(WRITER))


def writers(window: WindowSample) -> list[Scope]:
    """The schema ids that could each be held alone."""
    return [Scope(writer=writer) for writer in _common_values(window.rows[WRITER])]


def senders(window: WindowSample) -> list[Scope]:
    """The same, and then the keys."""
    return [*writers(window), *(Scope(key_digest=digest(key)) for key in _common_values(window.rows[KEY]))]


def _common_values(column: pl.Series) -> list[Any]:
    """Those with enough records to judge, in a column that tells a few senders apart."""
    if not 1 < column.n_unique() <= _MOST_SENDERS:
        return []
    counts = Counter(column.to_list())
    return [source for source, count in counts.items() if source is not None and count >= _LEAST_RECORDS]
