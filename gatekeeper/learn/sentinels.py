"""Finding the odd round values, apart from all the others, that stand for "no reading": -200, -1, 9999."""

import re

import polars as pl

_ODD = re.compile(r"-?9+(\.9+|0*)|-?(\d)\2{3,}|-[1-9]0*|255|65535|-?3276[78]|-?214748364[78]|4294967295")
_MOST_AT_ONE_END = 3


def sentinels_of(values: pl.Series) -> list[float]:
    counts = values.drop_nulls().value_counts(name="__gk_count").sort(values.name)
    lowest = _at_end(counts)
    return lowest + _at_end(counts[len(lowest) :].reverse())


def _at_end(counts: pl.DataFrame) -> list[float]:
    """The most of the first values that are all odd, and stand apart from the rest."""
    first = counts.head(_MOST_AT_ONE_END + 1).rows()
    for taken in range(min(_MOST_AT_ONE_END, counts.height - 1), 0, -1):
        odd, (near, near_count), far = first[:taken], first[taken], counts.row(-1)[0]
        if not all(count >= 3 and _ODD.fullmatch(f"{value:.12g}") for value, count in odd):
            continue
        (value, count), others = odd[-1], counts.height - taken
        apart = abs(value - near) > abs(near - far) / 2 and (others >= 10 or abs(value) >= max(999, 10 * abs(near)))
        # A lone negative value may be the tail of a temperature, but then it is no commoner than its neighbour.
        spike = count > 2 * near_count and (others >= 10 or (near > 0 and others >= 4))
        if apart or (value < 0 <= near and (value < -9 or spike)):
            return [value for value, _ in odd]
    return []
