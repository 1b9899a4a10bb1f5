"""The examined records of several partitions, each laid out behind its partition's tail so that windows are slices."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise

import polars as pl

from gatekeeper.columns.columns import SOUND
from gatekeeper.contract.model import Contract
from gatekeeper.judge.drift.samples import BatchValues
from gatekeeper.judge.records.rules import Examined
from gatekeeper.judge.records.uniqueness import clock_ms
from gatekeeper.judge.state import State
from gatekeeper.judge.windows.bounds import DUPLICATE

_TEXT_COPIES = [
    copy
    for dtype, nothing in ((pl.String, pl.lit("")), (pl.Binary, pl.lit(b"")))
    for copy in (pl.col(dtype) + nothing, pl.col(pl.List(dtype)).list.eval(pl.element() + nothing))
]


@dataclass(frozen=True)
class PartitionRows:
    """One partition's records. All but the first three fields are shared with the other parts of its batch."""

    state: State
    rows: range
    """Where its records lie in `examined` and `keys`."""
    origin: int
    """Where its tail begins in `values`. Its records follow."""
    examined: Examined
    keys: pl.DataFrame
    values: BatchValues

    def first(self, count: int) -> "PartitionRows":
        return replace(self, rows=self.rows[:count])


def parts_of(
    contract: Contract, examined: Examined, keys: pl.DataFrame, shares: Sequence[tuple[int, State]]
) -> list[PartitionRows]:
    """`shares` gives how many of the records each partition has, and its state."""
    new = examined.frame.with_columns_seq(clock_ms(contract), pl.lit(False).alias(DUPLICATE))
    ranges = [range(*ends) for ends in pairwise(accumulate((count for count, _ in shares), initial=0))]
    whole, origins = new.clear(), []
    for rows, (_, state) in zip(ranges, shares, strict=True):
        origins.append(whole.height)
        if rows and state.tail is not None:
            whole.vstack(state.tail, in_place=True)
        whole.vstack(new.slice(rows.start, len(rows)), in_place=True)
    values = laid_out(whole.rechunk(), contract)
    return [
        PartitionRows(state, rows, origin, examined, keys, values)
        for (_, state), rows, origin in zip(shares, ranges, origins, strict=True)
    ]


def laid_out(rows: pl.DataFrame, contract: Contract) -> BatchValues:
    counted = rows.get_column(SOUND) & ~rows.get_column(DUPLICATE)
    return BatchValues(rows, contract.event_time, contract.window.size, counted)


def detached(rows: pl.DataFrame) -> pl.DataFrame:
    """A true copy. A slice would keep its whole batch in memory for as long as a quiet partition keeps its tail."""
    # Joining copies all but the text, which polars shares until something is added to it.
    return rows.vstack(rows.head(1)).rechunk().head(rows.height).with_columns_seq(_TEXT_COPIES)
