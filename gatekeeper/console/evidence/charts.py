"""The charts of a page: records over time, and a field's values before a problem and during it."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Self

import polars as pl

from gatekeeper.columns.columns import FieldType
from gatekeeper.console.evidence.axes import (
    DAY_MS,
    LARGEST,
    Bar,
    Tick,
    number_text,
    round_ticks,
    short_number_text,
    slot_bar,
    time_ticks,
)
from gatekeeper.contract.model import Field
from gatekeeper.judge.records.value_rules import cleaned, shown, value_rules
from gatekeeper.quarantine.inspect.tally import Timeline
from gatekeeper.wording import counted, duration, moment, percent, show

_MIN_BUCKETS = 24
_SPARKLINE_SLOTS = 48
_BINS = 48
_MAX_CATEGORIES = 8
_LOG_FROM_RATIO = 50
"""Where the two medians differ by this factor, one of the histograms would be a single bar on a linear axis."""
_NUMBERS = (FieldType.INT, FieldType.LONG, FieldType.FLOAT, FieldType.DOUBLE, FieldType.DECIMAL)
_MS_PER_TICK = {FieldType.TIMESTAMP: 1e-3, FieldType.DATE: float(DAY_MS)}
_CONTAINERS = (FieldType.ARRAY, FieldType.MAP, FieldType.RECORD)
ABSENT, FILLED, _OTHER = "not in the record", "has a value", "other values"


@dataclass(frozen=True)
class TimeChart:
    bars: Sequence[Bar]
    ticks: Sequence[Tick]
    peak: int
    per: str

    @property
    def kinds(self) -> set[str]:
        return {each.kind for each in self.bars}


def time_chart(timeline: Timeline) -> TimeChart:
    counts, width_ms = timeline.counts, timeline.width_ms
    buckets = sorted({bucket for bucket, _ in counts})
    margin = max(2, math.ceil((_MIN_BUCKETS - (buckets[-1] - buckets[0] + 1)) / 2))
    first, slots = buckets[0] - margin, buckets[-1] - buckets[0] + 1 + 2 * margin
    peak = max(counts.get((bucket, False), 0) + counts.get((bucket, True), 0) for bucket in buckets)
    bars = []
    for bucket in buckets:
        floor, when = 0.0, f"{moment(bucket * width_ms):%Y-%m-%d %H:%M:%S}"
        for held, kind, verb in ((False, "bad", "broke a rule"), (True, "held", "held by the incident alone")):
            if count := counts.get((bucket, held)):
                title = f"{when}: {counted(count, 'record')} {verb}"
                bars.append(slot_bar(bucket - first, slots, floor, count / peak, kind, title))
                floor += count / peak
    ticks = time_ticks(first * width_ms, slots * width_ms)
    return TimeChart(bars, ticks, peak, duration(timedelta(milliseconds=min(width_ms, 10**8 * DAY_MS))))


def sparkline_bars(timeline: Timeline, first_ms: int, last_ms: int) -> list[Bar]:
    """A small timeline on an axis that others share, so that they show what came when."""
    slots: Counter[int] = Counter()
    for (bucket, _), count in timeline.counts.items():
        ends_ms = (bucket * timeline.width_ms, (bucket + 1) * timeline.width_ms - 1)
        first, last = (
            (min(max(ms, first_ms), last_ms) - first_ms) * _SPARKLINE_SLOTS // (last_ms - first_ms + 1)
            for ms in ends_ms
        )
        covered = range(first, last + 1)[:count]
        slots.update(dict.fromkeys(covered, count // len(covered)))
    peak = max(slots.values())
    return [slot_bar(slot, _SPARKLINE_SLOTS, 0, count / peak, "bad", "") for slot, count in sorted(slots.items())]


@dataclass(frozen=True)
class FieldSeries:
    """One side of a comparison: a field's values in a sample of records."""

    label: str
    values: pl.Series
    absent: int
    """Records that lack the field, or have it in a type that is of no use."""

    @classmethod
    def of(cls, field: Field, label: str, frames: Sequence[pl.DataFrame], *, only_valid: bool = False) -> Self:
        """With `only_valid`, rows that break the field's rules are left out."""
        spec = field.column
        if not frames:
            return cls(label, pl.Series(dtype=spec.value_dtype), 0)
        frame = pl.concat(frames).select(cleaned(field), spec.applies)
        for rule in value_rules(field) if only_valid else ():
            frame = frame.filter(~rule.failing())
        present = frame.filter(spec.applies)[spec.name]
        values = present.filter(present.list.len() > 0).explode() if spec.repeated else present
        return cls(label, values, frame.height - present.len())

    @property
    def count(self) -> int:
        return self.values.len() + self.absent

    @property
    def size_text(self) -> str:
        """It must not pass for a count of the problem's records."""
        return f"in a sample of {self.count:,}"


@dataclass(frozen=True)
class Histogram:
    label: str
    kind: str
    facts: str
    bars: Sequence[Bar] = ()


@dataclass(frozen=True)
class Histograms:
    field: Field
    sides: Sequence[Histogram]
    ticks: Sequence[Tick]
    allowed: tuple[float, float] | None
    """Where the contract's range starts on the axis, and how wide it is."""
    logarithmic: bool
    form = "histograms"


@dataclass(frozen=True)
class Shares:
    field: Field
    sides: Sequence[Histogram]
    rows: Sequence[tuple[str, Sequence[float]]]
    """Each value with its share of each side."""
    form = "shares"


Distribution = Histograms | Shares


def distribution(field: Field, before: FieldSeries, during: FieldSeries) -> Distribution | None:
    sides = {kind: each for kind, each in (("good", before), ("bad", during)) if each.count}
    if not during.count:
        return None
    numbers = {kind: _numbers(field, each.values) for kind, each in sides.items()}
    # Where most values are null or missing, that is the story, and a histogram of the rest would hide it.
    if all(2 * len(numbers[kind]) > each.count for kind, each in sides.items()):
        return _histograms(field, sides, numbers)
    return _shares(field, sides)


def is_instant(field: Field) -> bool:
    return field.column.type in _MS_PER_TICK


def as_numbers(field: Field, values: pl.Series) -> pl.Series:
    """Null for each that is no finite number. Times are in milliseconds."""
    kind = field.column.type
    if kind in _MS_PER_TICK:
        floats = values.to_physical().cast(pl.Float64) * _MS_PER_TICK[kind]
    elif kind in _NUMBERS:
        floats = values.cast(pl.Float64)
    else:
        return pl.Series(dtype=pl.Float64).clear(len(values))
    return pl.select(pl.when(floats.is_finite()).then(floats.clip(-LARGEST, LARGEST))).to_series()


def _numbers(field: Field, values: pl.Series) -> list[float]:
    return as_numbers(field, values).drop_nulls().sort().to_list()


def _histograms(field: Field, sides: dict[str, FieldSeries], numbers: dict[str, list[float]]) -> Histograms:
    is_time = is_instant(field)
    # A stray value must not squeeze all the others into one bar. It is counted in the outermost one.
    ends = [end for each in numbers.values() for end in (each[len(each) // 200], each[-1 - len(each) // 200])]
    medians = [each[len(each) // 2] for each in numbers.values()]
    logarithmic = not is_time and min(ends) >= 0 and min(medians) > 0 and max(medians) > _LOG_FROM_RATIO * min(medians)
    floor = min(end for end in (*ends, min(medians) / 10) if end > 0) if logarithmic else 0.0

    def scaled(value: float) -> float:
        return math.log10(max(value, floor)) if logarithmic else value

    low, high = scaled(min(ends)), scaled(max(ends))
    margin = max((high - low) / 20, abs(high) * 1e-9, 1e-300) if high > low else max(1.0, abs(high) / 10)
    low, high, bins = low - margin, high + margin, _BINS
    if field.column.type in (FieldType.INT, FieldType.LONG) and not logarithmic and high - low < 20 * _BINS:
        # Bins that held unequal counts of whole numbers would draw a comb.
        size, low = math.ceil((high - low + 1) / _BINS), math.floor(low) - 0.5
        bins = math.ceil((high - low) / size)
        high = low + bins * size

    def place(value: float) -> float:
        return min(max((scaled(value) - low) / (high - low), 0.0), 1.0)

    def edge(slot: int) -> float:
        position = low + (high - low) * slot / bins
        return 10 ** min(position, 305) if logarithmic else position

    text = _time_text if is_time else number_text
    bounds = contract_range(field)
    drawn = []
    for kind, values in sides.items():
        counts = Counter(min(int(place(value) * bins), bins - 1) for value in numbers[kind])
        peak = max(counts.values())
        bars = [
            slot_bar(slot, bins, 0, count / peak, kind, f"{text(edge(slot))} to {text(edge(slot + 1))}: {count:,}")
            for slot, count in sorted(counts.items())
        ]
        drawn.append(Histogram(values.label, kind, _facts(values, numbers[kind], text), bars))
    ticks = [Tick(round(100 * place(value), 2), label) for value, label in _marks(low, high, logarithmic, is_time)]
    allowed = bounds and (round(100 * place(bounds[0]), 2), round(100 * (place(bounds[1]) - place(bounds[0])), 2))
    return Histograms(field, drawn, ticks, allowed, logarithmic)


def contract_range(field: Field) -> tuple[float, float] | None:
    if field.min is None and field.max is None:
        return None
    low, high = (_numbers(field, pl.Series([end], dtype=field.column.value_dtype)) for end in (field.min, field.max))
    return low[0] if low else -LARGEST, high[0] if high else LARGEST


def _marks(low: float, high: float, logarithmic: bool, is_time: bool) -> list[tuple[float, str]]:
    if is_time:
        return [(value, _time_text(value)) for value in (low, high)]
    if logarithmic:
        powers = range(math.ceil(low), min(math.floor(high), 305) + 1, math.ceil((high - low) / 6))
        return [(10.0**power, short_number_text(10.0**power, 10.0**power)) for power in powers]
    values = round_ticks(low, high)
    marks = [(value, short_number_text(value, (high - low) / 6)) for value in values]
    return marks[::2] if any(len(label) > 7 for _, label in marks) else marks


def _time_text(time_ms: float) -> str:
    return f"{moment(int(time_ms)):%Y-%m-%d %H:%M}"


def _facts(values: FieldSeries, numbers: Sequence[float], text: Callable[[float], str]) -> str:
    rest = 1 - len(numbers) / values.count
    return (
        f"{text(numbers[0])} to {text(numbers[-1])}, median {text(numbers[len(numbers) // 2])}"
        f"{f', {percent(rest)} null or unusable' if rest else ''} · {values.size_text}"
    )


def _shares(field: Field, sides: dict[str, FieldSeries]) -> Shares:
    shares = []
    for each in sides.values():
        counts = Counter(categories(field, each.values)) + Counter({ABSENT: each.absent})
        shares.append({value: count / each.count for value, count in counts.items()})
    values = {value for side in shares for value in side}
    top = sorted(values, key=lambda value: (-max(side.get(value, 0) for side in shares), value))[:_MAX_CATEGORIES]
    rows = [(value, [side.get(value, 0.0) for side in shares]) for value in top]
    if len(values) > len(top):
        rows.append((_OTHER, [sum(share for value, share in side.items() if value not in top) for side in shares]))
    return Shares(field, [Histogram(each.label, kind, each.size_text) for kind, each in sides.items()], rows)


def categories(field: Field, values: pl.Series) -> list[str]:
    """Each value as text or, where there are too many to count them one by one, only whether there is one."""
    kind = field.column.type
    if kind not in (*_NUMBERS, *_MS_PER_TICK, *_CONTAINERS, FieldType.TIME):
        return shown(values, sensitive=False)
    if values.dtype.is_float():
        return [FILLED if each is not None and math.isfinite(each) else show(each) for each in values]
    return [show(None) if is_null else FILLED for is_null in values.is_null()]
