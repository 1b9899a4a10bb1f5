"""Many byte strings in one buffer, so that a batch needs no Python object for each."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import repeat
from operator import length_hint
from typing import Any, TypeAlias, overload

import numpy as np
import polars as pl
from numpy.typing import NDArray

Numbers: TypeAlias = NDArray[np.int64]
NULL_SIZE = -1


@dataclass(frozen=True, eq=False)
class ByteColumn(Sequence[Any]):
    """Each item is bytes or None. Choosing and cutting items changes only where they start and end."""

    data: bytes
    starts: Numbers
    sizes: Numbers
    """NULL_SIZE for None."""

    @classmethod
    def of(cls, items: Sequence[bytes | None]) -> "ByteColumn":
        if isinstance(items, ByteColumn):
            return items
        return cls.packed(b"".join(filter(None, items)), sizes_of(items))

    @classmethod
    def packed(cls, data: bytes, sizes: Numbers) -> "ByteColumn":
        """Of items that lie end to end."""
        filled = np.maximum(sizes, 0)
        return cls(data, filled.cumsum() - filled, sizes)

    def __len__(self) -> int:
        return len(self.starts)

    @overload
    def __getitem__(self, rows: int) -> Any: ...
    @overload
    def __getitem__(self, rows: slice | Numbers) -> "ByteColumn": ...
    def __getitem__(self, rows: int | slice | Numbers) -> Any:
        if isinstance(rows, slice | np.ndarray):
            return ByteColumn(self.data, self.starts[rows], self.sizes[rows])
        start, size = self.starts.item(rows), self.sizes.item(rows)
        return None if size < 0 else self.data[start : start + size]

    def __iter__(self) -> Iterator[Any]:
        data, spans = self.data, zip(self.starts.tolist(), (self.starts + self.sizes).tolist(), strict=True)
        return iter([data[start:end] if start <= end else None for start, end in spans])

    def first_bytes(self, counts: int | Numbers) -> "ByteColumn":
        """A count of NULL_SIZE makes the item None."""
        return ByteColumn(self.data, self.starts, np.minimum(self.sizes, counts))

    def from_byte(self, firsts: int | Numbers) -> "ByteColumn":
        skipped = np.minimum(np.maximum(self.sizes, 0), firsts)
        return ByteColumn(self.data, self.starts + skipped, self.sizes - skipped)

    def byte_at(self, places: int | Numbers) -> Numbers:
        """-1 where an item has no such byte."""
        found = np.frombuffer(self.data or b"\0", np.uint8).take(self.starts + places, mode="clip")
        return np.where(places < self.sizes, found, np.int64(-1))

    def replaced(self, items: Mapping[int, bytes | None]) -> "ByteColumn":
        """`items` are by row."""
        if not items:
            return self
        new, rows = ByteColumn.of([self.data, *items.values()]), [*items]
        starts, sizes = self.starts.copy(), self.sizes.copy()
        starts[rows], sizes[rows] = new.starts[1:], new.sizes[1:]
        return ByteColumn(new.data, starts, sizes)

    def rows_equal_to(self, item: bytes) -> Numbers:
        rows = np.flatnonzero(self.sizes == len(item))
        return rows[self._texts(rows, len(item)) == item] if len(rows) and item else rows

    def codes(self) -> Numbers:
        """A number for each item, from 0 up to their count, which only equal items share."""
        codes = np.empty(len(self), np.int64)
        for size, rows in rows_by_number(self.sizes):
            if size <= 0 or ((texts := self._texts(rows, size)) == texts[0]).all():
                codes[rows] = rows[0]
            else:
                _, firsts, places = np.unique(texts, return_index=True, return_inverse=True)
                codes[rows] = rows[firsts][places]
        return codes

    def is_ascii(self) -> bool:
        by_size = rows_by_number(self.sizes)
        return all(self._texts(rows, size).tobytes().isascii() for size, rows in by_size if size > 0)

    def series(self, name: str) -> pl.Series:
        whole, nulls = pl.Series(name, [self.data], pl.Binary), np.flatnonzero(self.sizes < 0)
        if len(nulls) == len(self):
            return whole.clear(len(self))
        starts, sizes = pl.Series("start", self.starts.copy()), pl.Series("size", np.maximum(self.sizes, 0))
        starts = starts.scatter(nulls, None) if len(nulls) else starts
        frame = pl.DataFrame([whole.new_from_index(0, len(self)), starts, sizes])
        return frame.select_seq(pl.col(name).bin.slice(pl.col("start"), pl.col("size"))).to_series()

    def _texts(self, rows: Numbers, size: int) -> NDArray[np.bytes_]:
        """Of items that all have this size. So that numpy ignores zeros at the end of a text does no harm."""
        at_every_byte: NDArray[np.bytes_] = np.ndarray((len(self.data) - size + 1,), f"S{size}", self.data, 0, (1,))
        return at_every_byte[self.starts[rows]]


def sizes_of(items: Sequence[bytes | None]) -> Numbers:
    return np.fromiter(map(length_hint, items, repeat(NULL_SIZE)), np.int64, len(items))


def rows_by_number(numbers: Numbers) -> Iterator[tuple[int, Numbers]]:
    """Each number that occurs, with its rows in ascending order."""
    if len(numbers) and (numbers == numbers[0]).all():
        yield numbers.item(0), np.arange(len(numbers))
    elif len(numbers):
        order = numbers.argsort(kind="stable")
        for rows in np.split(order, np.flatnonzero(np.diff(numbers[order])) + 1):
            yield numbers.item(rows[0]), rows
