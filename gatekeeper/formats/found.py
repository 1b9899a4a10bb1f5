"""A batch in the making: the columns and faults from several writers, put back in the order of their rows."""

from collections import defaultdict
from collections.abc import Sequence

import polars as pl

from gatekeeper.columns.columns import WRITER, Columns, Expectation, Fault
from gatekeeper.formats.avro.extraction import places_of


class ColumnsBuilder:
    def __init__(self, count: int, expectation: Expectation) -> None:
        self.faults: defaultdict[int, list[Fault]] = defaultdict(list)
        self._count = count
        self._expectation = expectation
        self._rows: list[Sequence[int]] = []
        self._frames: list[pl.DataFrame] = []

    def add(self, rows: Sequence[int], frame: pl.DataFrame) -> None:
        """`rows` ascend."""
        self._rows.append(rows)
        self._frames.append(frame)

    def columns(self) -> Columns:
        if len(self._frames) == 1 and self._frames[0].height == self._count:
            frame = self._frames[0]
        elif self._frames:
            places = places_of(pl.concat([pl.Series(rows, dtype=pl.Int64) for rows in self._rows]), self._count)
            frame = pl.concat(self._frames, how="diagonal")[places]
        else:
            frame = pl.DataFrame({WRITER: pl.Series(dtype=pl.String).clear(self._count)})
        return Columns.complete(frame, self._expectation, {row: self.faults[row] for row in sorted(self.faults)})
