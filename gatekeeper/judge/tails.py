"""A partition's last records, which stay a slice of their batch for as long as that wastes little memory."""

from collections.abc import Collection, Sequence
from weakref import ref

import polars as pl

_MOST_BORROWED_BYTES = 4 * 2**20
_MOST_ROWS_PER_NEEDED = 2
_NOTHING: dict[object, pl.Series] = {pl.String: pl.Series([""]), pl.Binary: pl.Series([b""])}


class Tail:
    """Its records never change. Only the memory in which they lie may."""

    def __init__(self, rows: pl.DataFrame, borrowed_bytes: int = 0) -> None:
        """`borrowed_bytes` is the size of the batches that brought the rows, all of whose text they keep in memory."""
        self.rows = rows
        self.borrowed_bytes = borrowed_bytes

    def detach(self) -> None:
        self.rows, self.borrowed_bytes = copied(self.rows), 0


class SharedTails:
    """Copies a tail out of its batch once the rest of that is of no use.

    On a live stream a batch is nearly all tails, and the next one replaces them, so that a copy would be in vain. But a
    partition that falls quiet would keep its last batch in memory for good.
    """

    def __init__(self) -> None:
        self._batches: list[tuple[int, list[ref[Tail]]]] = []
        """The rows of each, and the tails that are slices of it."""

    def note(self, batch_rows: int, tails: Sequence[Tail], replaced: Collection[Tail | None]) -> None:
        """After a batch, which has given these tails."""
        for tail in tails:
            if tail.borrowed_bytes > _MOST_BORROWED_BYTES:
                tail.detach()
        known = [(rows, [each() for each in shared]) for rows, shared in self._batches]
        batches = [
            (rows, shared)
            for rows, given in (*known, (batch_rows, tails))
            if (shared := [tail for tail in given if tail and tail.borrowed_bytes and tail not in replaced])
        ]
        batches.sort(key=lambda batch: _needed(batch[1]) / batch[0], reverse=True)
        while sum(rows - _MOST_ROWS_PER_NEEDED * _needed(shared) for rows, shared in batches) > 0:
            for tail in batches.pop()[1]:
                tail.detach()
        self._batches = [(rows, [*map(ref, shared)]) for rows, shared in batches]


def _needed(tails: Sequence[Tail]) -> int:
    return sum(tail.rows.height for tail in tails)


def copied(rows: pl.DataFrame) -> pl.DataFrame:
    """A true copy, which shares no memory with the rows."""
    # Joining copies all but the text, which polars shares until something is added to it.
    return pl.DataFrame([*map(_with_own_text, rows.vstack(rows.head(1)).rechunk().head(rows.height))])


def _with_own_text(column: pl.Series) -> pl.Series:
    dtype = column.dtype
    inner = dtype.inner if isinstance(dtype, pl.List) else None
    nothing = _NOTHING.get((inner or dtype).base_type())
    if nothing is None or column.null_count() == len(column):
        return column
    return column.list.eval(pl.element() + nothing[0]) if inner else column + nothing
