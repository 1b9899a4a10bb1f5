"""The headers of many records, in one buffer."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, overload

import numpy as np

from gatekeeper.columns.byte_column import NULL_SIZE, ByteColumn, Numbers, rows_by_number
from gatekeeper.columns.columns import as_text

Headers = list[tuple[str, Any]]
_MOST_ALIKE = 8
_NO_ROWS = np.empty(0, np.int64)


@dataclass(frozen=True, eq=False)
class HeaderColumn(Sequence[Headers | None]):
    """Each item is a record's headers, or None where the name of one is not UTF-8. That one then stands for all."""

    parts: ByteColumn
    """A name and then its value, for each header."""
    firsts: Numbers
    """For each record, the number of its first header."""
    counts: Numbers

    @classmethod
    def packed(cls, parts: ByteColumn, counts: Numbers) -> "HeaderColumn":
        return cls(parts, counts.cumsum() - counts, counts)

    def __len__(self) -> int:
        return len(self.counts)

    @overload
    def __getitem__(self, rows: int) -> Headers | None: ...
    @overload
    def __getitem__(self, rows: slice | Numbers) -> "HeaderColumn": ...
    def __getitem__(self, rows: int | slice | Numbers) -> "Headers | HeaderColumn | None":
        if isinstance(rows, slice | np.ndarray):
            return HeaderColumn(self.parts, self.firsts[rows], self.counts[rows])
        first, count = 2 * self.firsts.item(rows), 2 * self.counts.item(rows)
        return _readable([*map(self.parts.__getitem__, range(first, first + count))])

    def __iter__(self) -> Iterator[Headers | None]:
        parts = [*self.parts[(2 * self._numbers[:, None] + (0, 1)).ravel()]]
        ends = 2 * self.counts.cumsum()
        spans = zip((ends - 2 * self.counts).tolist(), ends.tolist(), strict=True)
        return iter([_readable(parts[start:end]) if start < end else [] for start, end in spans])

    @cached_property
    def unreadable_rows(self) -> Numbers:
        if self.parts.data.isascii() or self._names.is_ascii():
            return _NO_ROWS
        names = self._names
        bad = [own for first, own in rows_by_number(names.codes()) if as_text(names[first]) is None]
        return np.unique(self._owners[np.concatenate(bad)]) if bad else _NO_ROWS

    def sizes_bytes(self) -> Numbers:
        own = self._names.sizes + np.maximum(self._values.sizes, 0)
        return np.bincount(self._owners, own, len(self)).astype(np.int64)

    def rows_with(self, names: Collection[str]) -> Numbers:
        """A row comes once for each of its headers that has one of these names."""
        places = self._places_of(names)
        return self._owners[places] if len(places) else _NO_ROWS

    def last_values(self, name: str) -> ByteColumn:
        """For each record, the value of its last header of this name."""
        starts, sizes = np.zeros(len(self), np.int64), np.full(len(self), NULL_SIZE)
        if len(places := self._places_of([name])):
            rows = self._owners[places]
            is_last = np.append(rows[1:] != rows[:-1], True)
            values = self._values[places[is_last]]
            starts[rows[is_last]], sizes[rows[is_last]] = values.starts, values.sizes
        return ByteColumn(self.parts.data, starts, sizes)

    def codes_by(self, names: Collection[str]) -> Numbers:
        """A number for each record, which it shares only with those whose headers of these names are the same."""
        codes = np.zeros(len(self), np.int64)
        if not len(places := self._places_of(names)):
            return codes
        rows, kinds = self._owners[places], len(places) + 1
        turns = np.arange(len(rows)) - rows.searchsorted(rows) if (rows[1:] == rows[:-1]).any() else 0 * rows
        columns = self._names[places].codes(), self._values[places].codes()
        for turn in range(min(_MOST_ALIKE, turns.max() + 1)):
            own = turns == turn
            for column in columns:
                codes *= kinds
                codes[rows[own]] += column[own] + 1
                codes = np.unique(codes, return_inverse=True)[1] if codes.max() > len(self) else codes
        # A record with more such headers than any serializer writes is like no other.
        codes[rows[turns == _MOST_ALIKE]] = -1 - rows[turns == _MOST_ALIKE]
        return codes

    def _places_of(self, names: Collection[str]) -> Numbers:
        """Among the headers of all its records."""
        if not len(self.parts):
            return _NO_ROWS
        return np.sort(np.concatenate([self._names.rows_equal_to(name.encode()) for name in names]))

    @cached_property
    def _owners(self) -> Numbers:
        return np.arange(len(self)).repeat(self.counts)

    @cached_property
    def _numbers(self) -> Numbers:
        shifts: Numbers = self.firsts - self.counts.cumsum() + self.counts
        return np.arange(len(self._owners)) + shifts[self._owners]

    @cached_property
    def _names(self) -> ByteColumn:
        return self.parts[2 * self._numbers]

    @cached_property
    def _values(self) -> ByteColumn:
        return self.parts[2 * self._numbers + 1]


def _readable(parts: list[Any]) -> Headers | None:
    try:
        return [*zip(map(bytes.decode, parts[::2]), parts[1::2], strict=True)]
    except UnicodeDecodeError:
        return None
