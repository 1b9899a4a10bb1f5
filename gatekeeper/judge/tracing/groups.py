"""The values of a batch's column as groups, which is how tracing knows subsets, segments and codes."""

from collections.abc import Collection
from functools import lru_cache
from typing import Any

import numpy as np
import polars as pl

from gatekeeper.judge.caching import cached_attribute
from gatekeeper.judge.subsets import value_digest
from gatekeeper.judge.windows.measure import Array

NO_GROUP = 0
_SHORT = 100
_FEW_GROUPS, _MANY_ROWS = 16, 3000
"""With so few groups in so many rows, a comparison for each group is quicker than a search for each row."""
_remembered_digest = lru_cache(4096, typed=True)(value_digest)


def _digest(value: Any) -> str:
    return value_digest(value) if isinstance(value, str | bytes) and len(value) > _SHORT else _remembered_digest(value)


class FrameAnswers:
    """What takes a query of polars, whose fixed cost exceeds the work on a small batch. So all are asked at once."""

    def __init__(self, frame: pl.DataFrame, grouped: Collection[str] = (), watched: Collection[str] = ()) -> None:
        """The columns that are likely to be asked about: for their groups, and for their nulls."""
        self._frame, self._grouped, self._watched = frame, grouped, watched

    def keys(self, column: pl.Series) -> Array:
        """A whole number for each value. Those of nulls mean nothing."""
        keys = column
        if (query := _keys_query(column)) is not None:
            keys = self._answer("keys", column, query)
        return (keys.cast(pl.UInt8) if keys.dtype == pl.Boolean else keys).to_numpy()

    def nulls(self, column: pl.Series) -> Array:
        return self._answer("nulls", column, _nulls_query(column.name)).to_numpy()

    def _answer(self, kind: str, column: pl.Series, query: pl.Expr) -> pl.Series:
        answer = self._answers.get(f"{kind} {column.name}")
        return self._frame.select_seq(query).to_series() if answer is None else answer

    @cached_attribute
    def _answers(self) -> dict[str, pl.Series]:
        column = self._frame.get_column
        asked = [query for name in self._grouped if (query := _keys_query(column(name))) is not None]
        asked += [_nulls_query(name) for name in self._watched if column(name).has_nulls()]
        return self._frame.select_seq(asked).to_dict() if asked else {}


def _keys_query(column: pl.Series) -> pl.Expr | None:
    """None where the values themselves will do."""
    if not (column.dtype.is_integer() or column.dtype == pl.Boolean):
        return _hashes_query(column.name)
    return pl.col(column.name).fill_null(strategy="zero").alias(f"keys {column.name}") if column.has_nulls() else None


@lru_cache(1024)
def _hashes_query(name: str) -> pl.Expr:
    return pl.col(name).hash().alias(f"keys {name}")


@lru_cache(1024)
def _nulls_query(name: str) -> pl.Expr:
    return pl.col(name).is_null().alias(f"nulls {name}")


class Groups:
    """The values of one column as small numbers, which mean nothing outside the batch. Null is NO_GROUP."""

    def __init__(self, column: pl.Series, asked: FrameAnswers | None = None) -> None:
        self._column, asked = column, asked or FrameAnswers(column.to_frame())
        keys, filled = asked.keys(column), ~asked.nulls(column) if column.has_nulls() else None
        ordered = np.sort(keys if filled is None else keys.compress(filled))
        distinct = np.concatenate([ordered[:1], ordered[1:].compress(ordered[1:] != ordered[:-1])])
        self.count = len(distinct) + 1
        self.keys = np.concatenate([[NO_GROUP], distinct.astype(np.int64)])
        """By group, a number that stands for its value in any batch of this process."""
        self.by_row: Array = np.ones(len(column), np.min_scalar_type(self.count))
        if len(distinct) > (_FEW_GROUPS if len(column) > _MANY_ROWS else 2):
            self.by_row[:] = distinct.searchsorted(keys, "right")
        else:
            for key in distinct[1:]:
                self.by_row += (keys >= key).view(np.uint8)
        if filled is not None:
            self.by_row *= filled
        self.has_nulls = filled is not None
        self._named: dict[str, int] = {}

    def value(self, group: int) -> Any:
        return self._column[self._rows.item(group)]

    def digest(self, group: int) -> str:
        digest = _digest(self.value(group))
        self._named[digest] = group
        return digest

    def named(self, digest: str) -> int | None:
        """The group with this digest. One that was asked for before is found without those of all the others."""
        return self._named.get(digest) or self._by_digest.get(digest)

    @cached_attribute
    def _by_digest(self) -> dict[str, int]:
        return {digest: group for group, digest in enumerate(self.digests) if group != NO_GROUP}

    @cached_attribute
    def digests(self) -> list[str]:
        """By group."""
        rows = self._rows[1:]
        values = self._column[rows].to_list() if len(rows) > _FEW_GROUPS else map(self._column.item, rows.tolist())
        return ["", *map(_digest, values)]

    @cached_attribute
    def _rows(self) -> Array:
        """By group, a row that has its value."""
        rows = np.zeros(self.count, np.int64)
        rows[self.by_row.astype(np.intp)] = np.arange(len(self.by_row))
        return rows
