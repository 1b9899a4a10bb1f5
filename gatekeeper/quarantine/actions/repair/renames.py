"""Whether the values under a new name are those of the field that went missing."""

import polars as pl

LEAST_USUAL = 20
_FIRST_VALUES = 200
"""Only the first are compared, since an id or a time moves on from where the validated ones ended."""
_LEAST_SHARE = 0.8
_MOST_NULL_SHIFT = 0.3
_RECORDS_PER_CODE = 5


def looks_the_same(values: pl.Series, usual: pl.Series) -> bool:
    """Both are in the order of their records."""
    if (
        len(usual) < LEAST_USUAL
        or abs(values.null_count() / len(values) - usual.null_count() / len(usual)) > _MOST_NULL_SHIFT
    ):
        return False
    values, usual = values.drop_nulls()[:_FIRST_VALUES], usual.drop_nulls()
    if values.is_empty() or usual.is_empty():
        return values.is_empty()
    if len(values) >= LEAST_USUAL and values.n_unique() == 1 < usual.tail(len(values)).n_unique():
        return False
    if values.dtype.is_numeric() or values.dtype.is_temporal():
        return _in_range(_as_numbers(values), _as_numbers(usual))
    if values.dtype == pl.Boolean or usual.n_unique() * _RECORDS_PER_CODE <= len(usual):
        return values.is_in(usual.unique().implode()).sum() >= _LEAST_SHARE * len(values)
    return _in_range(*(each.cast(pl.Binary).bin.size().cast(pl.Float64) for each in (values, usual)))


def _as_numbers(values: pl.Series) -> pl.Series:
    return (values.to_physical() if values.dtype.is_temporal() else values).cast(pl.Float64)


def _in_range(values: pl.Series, usual: pl.Series) -> bool:
    low, high = usual.quantile(0.01) or 0, usual.quantile(0.99) or 0
    margin = (high - low) / 2
    # Values in a far larger unit huddle near zero, which a margin alone would let in.
    least = max(low - margin, low / 2) if low > 0 else low - margin
    return values.is_between(least, high + margin).sum() >= _LEAST_SHARE * len(values)
