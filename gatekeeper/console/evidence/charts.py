"""The charts of a page: records over time, and a field's values before a problem and during it.

Positions and sizes are in percent, so that a chart fits any screen and its text keeps its size.
"""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Self

import polars as pl

from gatekeeper.columns.columns import FieldType
from gatekeeper.contract.model import Field
from gatekeeper.judge.records.value_rules import cleaned, shown, value_rules
from gatekeeper.quarantine.inspect.tally import Timeline
from gatekeeper.wording import counted, duration, moment, percent

_MIN_BUCKETS = 24
_SPARKLINE_SLOTS = 48
_LEAST_HEIGHT = 2.0
"""A bar with anything in it stays visible beside a far larger one."""
_TICK_EVERY_S = (5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10_800, 21_600, 43_200)
_TICK_EVERY_DAYS = tuple(2**n for n in range(42))
_DAY_MS = 86_400_000
_BINS = 48
_MAX_CATEGORIES = 8
_LOG_FROM_RATIO = 50
"""Where the two medians differ by this factor, one of the histograms would be a single bar on a linear axis."""
_LARGEST = 1e300
_NUMBERS = (FieldType.INT, FieldType.LONG, FieldType.FLOAT, FieldType.DOUBLE, FieldType.DECIMAL)
_MS_PER_TICK = {FieldType.TIMESTAMP: 1e-3, FieldType.DATE: float(_DAY_MS)}
_CONTAINERS = (FieldType.ARRAY, FieldType.MAP, FieldType.RECORD)
_ABSENT, _OTHER = "not in the record", "other values"


@dataclass(frozen=True)
class Bar:
    x: float
    width: float
    y: float
    height: float
    kind: str
    title: str


@dataclass(frozen=True)
class Tick:
    x: float
    label: str

    @property
    def anchor(self) -> str:
        return "start" if self.x < 9 else "end" if self.x > 91 else "middle"


@dataclass(frozen=True)
class TimeChart:
    bars: Sequence[Bar]
    ticks: Sequence[Tick]
    peak: int
    per: str

    @property
    def kinds(self) -> set[str]:
        return {each.kind for each in self.bars}


def _bar(slot: int, slots: int, floor: float, share: float, kind: str, title: str) -> Bar:
    """`floor` and `share` are parts of the full height."""
    width = 100 / slots
    height = min(max(100 * share, _LEAST_HEIGHT), 100.0)
    y = max(0.0, 100 - 100 * floor - height)
    return Bar(round((slot + 0.08) * width, 3), round(0.84 * width, 3), round(y, 2), round(height, 2), kind, title)


def time_chart(timeline: Timeline) -> TimeChart:
    counts, width_ms = timeline.counts, timeline.width_ms
    buckets = sorted({bucket for bucket, _ in counts})
    margin = max(2, math.ceil((_MIN_BUCKETS - (buckets[-1] - buckets[0] + 1)) / 2))
    first, slots = buckets[0] - margin, buckets[-1] - buckets[0] + 1 + 2 * margin
    peak = max(counts.get((bucket, False), 0) + counts.get((bucket, True), 0) for bucket in buckets)
    bars = []
    for bucket in buckets:
        floor, when = 0.0, f"{moment(bucket * width_ms):%Y-%m-%d %H:%M:%S}"
        for held, kind, verb in ((False, "bad", "broke a rule"), (True, "held", "held with their window")):
            if count := counts.get((bucket, held)):
                title = f"{when}: {counted(count, 'record')} {verb}"
                bars.append(_bar(bucket - first, slots, floor, count / peak, kind, title))
                floor += count / peak
    ticks = _time_ticks(first * width_ms, slots * width_ms)
    return TimeChart(bars, ticks, peak, duration(timedelta(milliseconds=min(width_ms, 10**8 * _DAY_MS))))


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
    return [_bar(slot, _SPARKLINE_SLOTS, 0, count / peak, "bad", "") for slot, count in sorted(slots.items())]


def _round_ticks(low: float, high: float) -> list[float]:
    """Three to six round numbers between two others."""
    rough = (high - low) / 6
    power = 10.0 ** math.floor(math.log10(rough))
    step = next(power * times for times in (1, 2, 5, 10) if power * times >= rough)
    return [number * step for number in range(math.ceil(low / step), math.floor(high / step) + 1)]


def _number_text(value: float) -> str:
    if value and not 1e-3 <= abs(value) < 1e15:
        return f"{value:.3g}"
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"


def _short_number_text(value: float, step: float) -> str:
    """For an axis, with as many digits as tell its ticks apart."""
    for size, suffix in ((1e15, None), (1e12, "T"), (1e9, "G"), (1e6, "M"), (1e4, "k")):
        if abs(value) >= size and step >= size / 100:
            return f"{value:.3g}" if suffix is None else f"{value / (1e3 if suffix == 'k' else size):.6g}{suffix}"
    return f"{value:,.12g}"


def _time_ticks(start_ms: int, span_ms: int) -> list[Tick]:
    steps_ms = [*(seconds * 1000 for seconds in _TICK_EVERY_S), *(days * _DAY_MS for days in _TICK_EVERY_DAYS)]
    step_ms = next(each for each in steps_ms if span_ms <= 4.2 * each)
    if step_ms >= _DAY_MS:
        form = "%b %Y" if span_ms > 300 * _DAY_MS else "%d %b"
    else:
        form = "%a %H:%M" if span_ms > _DAY_MS else "%H:%M" if step_ms >= 60_000 else "%H:%M:%S"
    times_ms = range(-(-start_ms // step_ms) * step_ms, start_ms + span_ms + 1, step_ms)
    ticks = [Tick(round(100 * (ms - start_ms) / span_ms, 2), moment(ms).strftime(form)) for ms in times_ms]
    # At an edge a label has to shift inwards, and on a phone it would meet its neighbour.
    return [tick for tick in ticks if tick.anchor == "middle" or len(ticks) <= 3]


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


def _numbers(field: Field, values: pl.Series) -> list[float]:
    """The finite ones, sorted. Times are in milliseconds."""
    kind = field.column.type
    if kind in _MS_PER_TICK:
        floats = values.to_physical().cast(pl.Float64) * _MS_PER_TICK[kind]
    elif kind in _NUMBERS:
        floats = values.cast(pl.Float64)
    else:
        return []
    return floats.filter(floats.is_finite()).clip(-_LARGEST, _LARGEST).sort().to_list()


def _histograms(field: Field, sides: dict[str, FieldSeries], numbers: dict[str, list[float]]) -> Histograms:
    is_time = field.column.type in _MS_PER_TICK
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

    text = _time_text if is_time else _number_text
    bounds = _bounds(field)
    drawn = []
    for kind, values in sides.items():
        counts = Counter(min(int(place(value) * bins), bins - 1) for value in numbers[kind])
        peak = max(counts.values())
        bars = [
            _bar(slot, bins, 0, count / peak, kind, f"{text(edge(slot))} to {text(edge(slot + 1))}: {count:,}")
            for slot, count in sorted(counts.items())
        ]
        drawn.append(Histogram(values.label, kind, _facts(values, numbers[kind], text), bars))
    ticks = [Tick(round(100 * place(value), 2), label) for value, label in _marks(low, high, logarithmic, is_time)]
    allowed = bounds and (round(100 * place(bounds[0]), 2), round(100 * (place(bounds[1]) - place(bounds[0])), 2))
    return Histograms(field, drawn, ticks, allowed, logarithmic)


def _bounds(field: Field) -> tuple[float, float] | None:
    if field.min is None and field.max is None:
        return None
    low, high = (_numbers(field, pl.Series([end], dtype=field.column.value_dtype)) for end in (field.min, field.max))
    return low[0] if low else -_LARGEST, high[0] if high else _LARGEST


def _marks(low: float, high: float, logarithmic: bool, is_time: bool) -> list[tuple[float, str]]:
    if is_time:
        return [(value, _time_text(value)) for value in (low, high)]
    if logarithmic:
        powers = range(math.ceil(low), min(math.floor(high), 305) + 1, math.ceil((high - low) / 6))
        return [(10.0**power, _short_number_text(10.0**power, 10.0**power)) for power in powers]
    values = _round_ticks(low, high)
    marks = [(value, _short_number_text(value, (high - low) / 6)) for value in values]
    return marks[::2] if any(len(label) > 7 for _, label in marks) else marks


def _time_text(time_ms: float) -> str:
    return f"{moment(int(time_ms)):%Y-%m-%d %H:%M}"


def _facts(values: FieldSeries, numbers: Sequence[float], text: Callable[[float], str]) -> str:
    rest = 1 - len(numbers) / values.count
    return (
        f"{text(numbers[0])} to {text(numbers[-1])}, median {text(numbers[len(numbers) // 2])}"
        f"{f', {percent(rest)} null or unusable' if rest else ''} · {values.count:,} sampled"
    )


def _shares(field: Field, sides: dict[str, FieldSeries]) -> Shares:
    shares = []
    for each in sides.values():
        counts = Counter(_categories(field, each.values)) + Counter({_ABSENT: each.absent})
        shares.append({value: count / each.count for value, count in counts.items()})
    values = {value for side in shares for value in side}
    top = sorted(values, key=lambda value: (-max(side.get(value, 0) for side in shares), value))[:_MAX_CATEGORIES]
    rows = [(value, [side.get(value, 0.0) for side in shares]) for value in top]
    if len(values) > len(top):
        rows.append((_OTHER, [sum(share for value, share in side.items() if value not in top) for side in shares]))
    return Shares(field, [Histogram(each.label, kind, f"{each.count:,} sampled") for kind, each in sides.items()], rows)


def _categories(field: Field, values: pl.Series) -> list[str]:
    kind = field.column.type
    if kind not in (*_NUMBERS, *_MS_PER_TICK, *_CONTAINERS, FieldType.TIME):
        return shown(values, sensitive=False)
    filled = values.drop_nulls()
    odd = shown(filled.filter(~filled.is_finite()), sensitive=False) if filled.dtype.is_float() else []
    return ["has a value"] * (filled.len() - len(odd)) + ["null"] * values.null_count() + odd
