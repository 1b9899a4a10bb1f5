"""What every chart is made of: bars, ticks, and the words for numbers.

Positions and sizes are in percent, so that a chart fits any screen and its text keeps its size.
"""

import math
from dataclasses import dataclass

from gatekeeper.wording import moment

LARGEST = 1e300
"""Values are cut to this, so that the distance between two of them is finite."""
_LEAST_HEIGHT = 2.0
"""A bar with anything in it stays visible beside a far larger one."""
_TICK_EVERY_S = (1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10_800, 21_600, 43_200)
_TICK_EVERY_DAYS = tuple(2**n for n in range(42))
DAY_MS = 86_400_000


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


def slot_bar(slot: int, slots: int, floor: float, share: float, kind: str, title: str) -> Bar:
    """`floor` and `share` are parts of the full height."""
    width = 100 / slots
    height = min(max(100 * share, _LEAST_HEIGHT), 100.0)
    y = max(0.0, 100 - 100 * floor - height)
    return Bar(round((slot + 0.08) * width, 3), round(0.84 * width, 3), round(y, 2), round(height, 2), kind, title)


def round_ticks(low: float, high: float) -> list[float]:
    """Three to six round numbers between two others."""
    rough = (high - low) / 6
    power = 10.0 ** math.floor(math.log10(rough))
    step = next(power * times for times in (1, 2, 5, 10) if power * times >= rough)
    return [number * step for number in range(math.ceil(low / step), math.floor(high / step) + 1)]


def number_text(value: float) -> str:
    if value and not 1e-3 <= abs(value) < 1e15:
        return f"{value:.3g}"
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"


def short_number_text(value: float, step: float) -> str:
    """For an axis, with as many digits as tell its ticks apart."""
    for size, suffix in ((1e15, None), (1e12, "T"), (1e9, "G"), (1e6, "M"), (1e4, "k")):
        if abs(value) >= size and step >= size / 100:
            return f"{value:.3g}" if suffix is None else f"{value / (1e3 if suffix == 'k' else size):.6g}{suffix}"
    return f"{value:,.12g}"


def time_ticks(start_ms: int, span_ms: int) -> list[Tick]:
    steps_ms = [*(seconds * 1000 for seconds in _TICK_EVERY_S), *(days * DAY_MS for days in _TICK_EVERY_DAYS)]
    step_ms = next(each for each in steps_ms if span_ms <= 4.2 * each)
    if step_ms >= DAY_MS:
        form = "%b %Y" if span_ms > 300 * DAY_MS else "%d %b"
    else:
        form = "%a %H:%M" if span_ms > DAY_MS else "%H:%M" if step_ms >= 60_000 else "%H:%M:%S"
    times_ms = range(-(-start_ms // step_ms) * step_ms, start_ms + span_ms + 1, step_ms)
    ticks = [Tick(round(100 * (ms - start_ms) / span_ms, 2), moment(ms).strftime(form)) for ms in times_ms]
    # At an edge a label has to shift inwards, and on a phone it would meet its neighbour.
    return [tick for tick in ticks if tick.anchor == "middle" or len(ticks) <= 3]
