"""Telling the sources of a window apart, by schema id or by key, so that one bad producer does not stop the others."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import polars as pl

from gatekeeper.judge.digests import digest
from gatekeeper.judge.drift.catalogue import Known
from gatekeeper.judge.drift.field_values import ABSENT
from gatekeeper.judge.drift.samples import FieldSample
from gatekeeper.judge.state import Scope

_MOST_SOURCES = 16
_LEAST_RECORDS = 5


def writers(window: FieldSample) -> Iterator[Scope]:
    if window.may_mix_writers:
        yield from (Scope(writer=writer) for writer in _several(window.writers))


def sources(window: FieldSample) -> Iterator[Scope]:
    yield from writers(window)
    yield from (Scope(key_digest=digest(key)) for key in _several(window.keys))


def split(window: FieldSample, scope: Scope) -> tuple[FieldSample, FieldSample]:
    """The records in the scope, and the others."""
    column: Sequence[Any]
    wanted: set[Any]
    if scope.writer is not None:
        column, wanted = window.writers.to_list(), {scope.writer}
    else:
        column = window.keys.to_list()
        wanted = {key for key in set(column) if digest(key) == scope.key_digest}
    inside = {row for row, source in enumerate(column) if source in wanted}
    return window.without([row for row in range(window.length) if row not in inside]), window.without(list(inside))


def is_sliced(window: FieldSample, known: Known) -> bool:
    """Whether records are keyed by a code, and this partition has only some of those that history had."""
    keys = window.keys.to_list() if window.keys.count() else []
    for field, learned in known.values() if keys else ():
        if not learned.training.codes or field.column.repeated:
            continue
        values = window.of(field.column).at(np.arange(window.length))
        pairs = {pair for pair in zip(keys, values, strict=True) if pair[1] is not ABSENT}
        codes = {code for _, code in pairs}
        if not len(pairs) == len(codes) == len({key for key, _ in pairs}):
            continue
        # With one key, any constant field would pass for it.
        is_key = len(pairs) > 1 or any(str(code).encode() in (key or b"") for key, code in pairs)
        shares = zip(learned.training.codes, learned.training.shares, strict=False)
        if is_key and sum(share for code, share in shares if code not in codes) > 0.3:
            return True
    return False


def _several(column: pl.Series) -> list[Any]:
    if not 1 < column.n_unique() <= _MOST_SOURCES:
        return []
    counts = Counter(column.to_list())
    return [source for source, count in counts.items() if source is not None and count >= _LEAST_RECORDS]
