"""One field's values before a problem and during it, as two histograms on one axis or as shares of each value."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import polars as pl

from gatekeeper.columns.columns import FieldType
from gatekeeper.console.charts import Bar, Tick, bar, number_text, round_ticks, short_number_text
from gatekeeper.contract.model import Field
from gatekeeper.judge.records.value_rules import shown
from gatekeeper.quarantine.inspect.timeline import moment
from gatekeeper.wording import percent

_BINS = 48
_MAX_CATEGORIES = 8
_LOG_FROM_RATIO = 50
"""Where the two medians differ by this factor, one of the histograms would be a single bar on a linear axis."""
_LARGEST = 1e300
_NUMBERS = (FieldType.INT, FieldType.LONG, FieldType.FLOAT, FieldType.DOUBLE, FieldType.DECIMAL)
_MS_PER_TICK = {FieldType.TIMESTAMP: 1e-3, FieldType.DATE: 86_400_000.0}
_OUTLINES = (FieldType.ARRAY, FieldType.MAP, FieldType.RECORD)
_ABSENT, _OTHER = "not in the record", "other values"


@dataclass(frozen=True)
class FieldSeries:
    label: str
    values: pl.Series
    absent: int
    """Records that lack the field, or have it in a type that is of no use."""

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

    text = _time_text if is_time else number_text
    bounds = _bounds(field)
    drawn = []
    for kind, values in sides.items():
        counts = Counter(min(int(place(value) * bins), bins - 1) for value in numbers[kind])
        peak = max(counts.values())
        bars = [
            bar(slot, bins, 0, count / peak, kind, f"{text(edge(slot))} to {text(edge(slot + 1))}: {count:,}")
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
    if kind not in (*_NUMBERS, *_MS_PER_TICK, *_OUTLINES, FieldType.TIME):
        return shown(values, sensitive=False)
    filled = values.drop_nulls()
    odd = shown(filled.filter(~filled.is_finite()), sensitive=False) if filled.dtype.is_float() else []
    return ["has a value"] * (filled.len() - len(odd)) + ["null"] * values.null_count() + odd
