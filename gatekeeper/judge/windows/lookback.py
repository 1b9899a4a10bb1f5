"""How far back a window reaches when its values are very large, so that what a partition remembers stays bounded."""

import numpy as np
import polars as pl

from gatekeeper.limits import MAX_LOOKBACK_BYTES

_BYTES_PER_ELEMENT = 4
"""No more than polars counts, so that rows which it finds to be under the limit need no measuring."""


class Lookback:
    """The answer depends only on the records before a place, so it is the same however they were batched."""

    def __init__(self, rows: pl.DataFrame) -> None:
        self._bytes_before = None
        if rows.estimated_size() > MAX_LOOKBACK_BYTES:
            total = np.zeros(rows.height + 1, np.int64)
            for sizes in map(_sizes, rows.get_columns()):
                total[1:] += 0 if sizes is None else sizes.to_numpy()
            self._bytes_before = total.cumsum()

    def start(self, wanted: int, end: int) -> int:
        """The first row, from `wanted` on, after which the rows before `end` are within the limit."""
        if self._bytes_before is None:
            return wanted
        return max(wanted, int(self._bytes_before.searchsorted(self._bytes_before[end] - MAX_LOOKBACK_BYTES)))


def _sizes(column: pl.Series) -> pl.Series | None:
    """None for values of a fixed size, which the window's size bounds."""
    if column.dtype == pl.String:
        sizes = column.str.len_bytes()
    elif column.dtype == pl.Binary:
        sizes = column.bin.size()
    elif isinstance(column.dtype, pl.List) and column.dtype.inner != pl.Boolean:
        is_text = column.dtype.inner in (pl.String, pl.Binary)
        each = pl.element().cast(pl.Binary).bin.size().cast(pl.Int64)
        sizes = column.list.eval(each).list.sum() if is_text else column.list.len().cast(pl.Int64) * _BYTES_PER_ELEMENT
    else:
        return None
    return sizes.fill_null(0).cast(pl.Int64)
