"""What history says about each field by itself: where its values lie, how they are rounded, which codes it has."""

import math
from collections import Counter
from dataclasses import replace

import numpy as np
import polars as pl

from gatekeeper.columns.columns import ColumnSpec
from gatekeeper.contract.profile import FieldProfile, Grid, Role, Scale, Training, kind_of
from gatekeeper.judge.conversions import TEMPERATURE_WORDS, words_of
from gatekeeper.judge.drift.checks.grids import SPACINGS
from gatekeeper.judge.drift.checks.shares import HOUR_US
from gatekeeper.judge.subsets import value_digest
from gatekeeper.judge.windows.measure import ENOUGH_VALUES, quantile
from gatekeeper.learn.history import PARTITION, VALUE, History, commonest_first
from gatekeeper.learn.roles import MOST_CODES, Purpose

_COMMON_CODES = 16
_PSI_CODES = 10
_MOST_DECIMALS = 6
_MOST_KNOWN_VALUES = 400
_ENOUGH_FOR_SCALE = 5 * ENOUGH_VALUES


def describe(column: ColumnSpec, purpose: Purpose, history: History) -> FieldProfile:
    """The field's profile without its limits, which come from replaying history."""
    frame = history.values(column)
    training = Training(round(frame[VALUE].null_count() / max(1, frame.height), 6))
    frame = frame.drop_nulls()
    values, size = frame[VALUE], history.contract.window.size
    learned = FieldProfile(purpose.role, kind_of(column), training)
    if values.is_empty():
        return learned
    if column.sensitive:
        grid = _grid(values.cast(pl.Float64), size) if purpose.role is Role.MEASURE else None
        return replace(learned, grid=grid and replace(grid, values=()))
    if purpose.role is Role.MEASURE:
        return _measure(learned, column, frame.with_columns(pl.col(VALUE).cast(pl.Float64)), size)
    if purpose.role is Role.TIME:
        return replace(learned, hours=_hours(values, history))
    learned = replace(learned, domain=purpose.domain)
    learned = _coded(learned, values) if purpose.closed else learned
    return _digested(learned) if purpose.digested else learned


def _digested(learned: FieldProfile) -> FieldProfile:
    """Under keys of their own: a release that knows no digests would take every real code for a new one."""
    digests, training = tuple(map(value_digest, learned.codes)), learned.training
    binned = replace(training, codes=digests[: len(training.codes)])
    return replace(learned, codes=(), training=Training(training.null_share), digests=digests, digest_training=binned)


def _coded(learned: FieldProfile, values: pl.Series) -> FieldProfile:
    if values.dtype.is_float():
        values = values.cast(pl.Int64, strict=False).drop_nulls()
    counts = commonest_first(values).head(MOST_CODES)
    codes = tuple(counts[VALUE])
    if learned.role is not Role.CODE:
        return replace(learned, codes=codes)
    shares = [count / len(values) for count in counts["count"].head(_PSI_CODES)]
    shares.append(max(0, 1 - sum(shares)))
    training = replace(learned.training, codes=codes[:_PSI_CODES], shares=tuple(round(share, 6) for share in shares))
    return replace(learned, codes=codes, common_codes=min(len(codes), _COMMON_CODES), training=training)


def _measure(learned: FieldProfile, column: ColumnSpec, frame: pl.DataFrame, size: int) -> FieldProfile:
    values = frame[VALUE]
    ordered = values.sort()
    edges = tuple(dict.fromkeys(quantile(ordered, tenth / 10) for tenth in range(1, 10)))
    ends = [*(int((ordered <= edge).sum()) for edge in edges), len(values)]
    shares = tuple(round((end - start) / len(values), 6) for start, end in zip([0, *ends], ends, strict=False))
    training = replace(learned.training, mean=_short(float(values.sum()) / len(values)), edges=edges, shares=shares)
    commonest, count = commonest_first(values).row(0)
    zeros = int((values == 0).sum()) / len(values)
    usual = commonest if count > 0.15 * len(values) else 0.0 if zeros > 0.02 else None
    scale, grid = _scale(column, frame, zeros, size), _grid(values, size)
    return replace(learned, training=training, usual=usual, scale=scale, grid=grid)


def _scale(column: ColumnSpec, frame: pl.DataFrame, zeros: float, size: int) -> Scale | None:
    frame = frame.filter(pl.col(VALUE).abs() > 1e-100)
    if frame.height < _ENOUGH_FOR_SCALE:
        return None
    ordered = frame[VALUE].sort()
    low, p1, p10, middle, p90, p99, high = (quantile(ordered, q) for q in (0.001, 0.01, 0.1, 0.5, 0.9, 0.99, 0.999))
    span = p99 - p1 or abs(middle) / 2
    ranks = frame.select(pl.col(VALUE).rank()).with_columns(before=pl.col(VALUE).shift())
    smooth = p1 < p99 and (ranks.select(pl.corr(VALUE, "before")).item() or 0) > 0.8
    skewed = p99 - middle > 2 * (middle - p1)
    floored = low > 0 and (skewed or zeros > 0.02 or p1 < 0.03 * span)
    temperature = not TEMPERATURE_WORDS.isdisjoint(words_of(column.name))
    crosses_zero = (temperature or (smooth and not floored)) and low - 3 * span < 0 < high + 3 * span
    windows = frame.group_by(PARTITION, window=pl.int_range(pl.len()) // size)
    medians = windows.agg(pl.col(VALUE).median())[VALUE].sort()
    return Scale(
        low=low,
        high=high,
        levels=(p10, middle, p90),
        span=_short(span),
        small=quantile(ordered.abs().sort(), 0.01),
        medians=(_short(medians[0]), _short(medians[-1])),
        by_ratio=low > 0 and skewed and not crosses_zero,
        crosses_zero=crosses_zero,
    )


def _grid(values: pl.Series, size: int) -> Grid | None:
    values = values.filter(values != 0)
    if len(values) < _ENOUGH_FOR_SCALE:
        return None
    for decimals in range(_MOST_DECIMALS + 1):
        ticks = values * 10**decimals
        # A 32-bit float is only near the decimal that it stands for.
        near = (ticks - ticks.round()).abs() <= (ticks.abs() * 1.2e-7).clip(1e-9, 0.05)
        if near.sum() >= 0.99 * len(values):
            return _rounded_grid(values, decimals, size)
    # Values that were never rounded may be, without harm, as long as four digits are left.
    decimals = 3 - math.floor(math.log10(quantile(values.abs().sort(), 0.5)))
    return Grid(decimals, _chances(values, decimals, size)) if 0 <= decimals <= 9 else None


def _chances(values: pl.Series, decimals: int, size: int) -> dict[str, float]:
    """Among the distinct values of a window, since those are what the check counts."""
    starts = range(0, len(values), max(size, len(values) // 30))
    counts = Counter(value for start in starts for value in set(values.slice(start, min(size, 50)).to_list()))
    distinct, times = np.array(list(counts), np.float64), np.array(list(counts.values()))
    chances, total = {}, counts.total()
    for spacing in SPACINGS:
        fitting = int(times[spacing.fits(distinct, 10**decimals)].sum())
        if fitting > 2 and (chance := fitting / total) > 1.1 / spacing.factor:
            chances[spacing.key] = round(chance, 3)
    return chances


def _rounded_grid(values: pl.Series, decimals: int, size: int) -> Grid:
    counts = values.round(decimals).value_counts().sort(VALUE)
    seen_once = int((counts["count"] == 1).sum()) / len(values)
    gapped = (counts[VALUE].diff().drop_nulls() * 10**decimals > 3.5).sum() >= counts.height / 2
    sparse = gapped and seen_once < 0.1 and counts.height <= _MOST_KNOWN_VALUES
    complete = sparse and seen_once < 0.02 and counts.height >= 4
    return Grid(decimals, _chances(values, decimals, size), tuple(counts[VALUE]) if complete else (), sparse)


def _hours(instants: pl.Series, history: History) -> tuple[int, ...]:
    """Only where a window spans hours. On a busier stream one odd job at night would fill many."""
    spans_ms = history.spans_ms(history.contract.window.size)
    hours_since = instants.to_physical() // HOUR_US
    if not spans_ms or spans_ms[len(spans_ms) // 2] < 2 * HOUR_US / 1000 or (hours_since // 24).n_unique() < 14:
        return ()
    # An hour either way is summer time.
    hours = {(hour + shift) % 24 for hour in (hours_since % 24).unique() for shift in (-1, 0, 1)}
    return tuple(sorted(hours)) if len(hours) < 24 else ()


def _short(value: float) -> float:
    return float(f"{value:.8g}")
