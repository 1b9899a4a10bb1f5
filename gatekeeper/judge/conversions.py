"""The changes of unit that producers are known to make, and which of them best explains some values."""

import math
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gatekeeper.contract.model import Field
from gatekeeper.contract.profile import Levels
from gatekeeper.judge.windows.measure import Array

_CELSIUS = ("celsius", "c", "°c", "degc", "centigrade")
_FAHRENHEIT = ("fahrenheit", "f", "°f", "degf")
_KELVIN = ("kelvin", "k")
TEMPERATURE_WORDS = frozenset(("temp", "temperature", "dew", "dewp", "dewpoint", "tmp", "tmin", "tmax", "tavg"))
_MONEY_WORDS = frozenset(("price", "amount", "fare", "cost", "fee", "revenue", "salary", "tax", "tip", "balance"))
LEFT_OF_GAP = 0.4
"""A guess is offered if undoing it leaves at most this much of the distance to the usual values."""
_RATIO_WEIGHTS = (0.1, 0.4, 0.5)
"""The weights of p10, p50 and p90. The low end counts least, since rounding spoils it first."""


@dataclass(frozen=True, eq=False)
class Conversion:
    """A faulty value is the true one times `factor`, plus `offset`."""

    factor: float
    offset: float = 0
    becomes: dict[str, str] | None = None
    """For each unit that it converts, the name of the result."""
    any_unit: bool = False
    """It can befall a field of any unit, as a power of ten can."""
    common: bool = False
    """Worth guessing even where the field's unit is unknown."""
    spellings: tuple[float, ...] = ()
    """The factor as people shorten it."""

    def undo(self, value: float) -> float:
        return (value - self.offset) / self.factor

    @cached_property
    def short_factors(self) -> tuple[float, ...]:
        """Its own spellings, and those of people who divide by a spelling of its inverse."""
        inverses = [one for one in CONVERSIONS if math.isclose(one.factor * self.factor, 1)]
        return *self.spellings, *(1 / short for one in inverses for short in one.spellings)


def _both_ways(
    factor: float, *units: tuple[str, str], any_unit: bool = False, common: bool = False, short: tuple[float, ...] = ()
) -> list[Conversion]:
    """Each of `units` is a larger and a smaller one, with their spellings parted by spaces and the name first."""
    down = {unit: small.split()[0] for large, small in units for unit in large.split()}
    up = {unit: large.split()[0] for large, small in units for unit in small.split()}
    return [Conversion(factor, 0, down, any_unit, common, short), Conversion(1 / factor, 0, up, any_unit, common)]


def _temperature(factor: float, offset: float, source: tuple[str, ...], result: str) -> Conversion:
    return Conversion(factor, offset, dict.fromkeys(source, result), common=True)


_SECONDS, _MILLIS = "seconds second s sec secs", "milliseconds millis ms"
_METRES, _KM, _KG = "metres meters metre meter m", "kilometres kilometers km", "kilograms kilogram kg"
_KMH = "km/h kph kmh"

SIGN_FLIP = Conversion(-1, any_unit=True, common=True)
CONVERSIONS = (
    *_both_ways(
        100,
        ("fractions fraction ratio share", "percent % percentage pct"),
        ("rupees rupee inr", "paise"),
        ("dollars dollar usd euros euro eur", "cents cent"),
        (_METRES, "centimetres centimeters cm"),
        any_unit=True,
        common=True,
    ),
    *_both_ways(
        1000,
        (_SECONDS, _MILLIS),
        (_MILLIS, "microseconds micros us"),
        (_KM, _METRES),
        (_KG, "grams gram g"),
        ("kilowatts kw", "watts w"),
        ("kWh kwh", "Wh wh"),
        any_unit=True,
        common=True,
    ),
    *_both_ways(10, any_unit=True, common=True),
    *_both_ways(1e6, (_SECONDS, "microseconds micros us"), any_unit=True, common=True),
    SIGN_FLIP,
    _temperature(1.8, 32, _CELSIUS, "Fahrenheit"),
    _temperature(1 / 1.8, -32 / 1.8, _FAHRENHEIT, "Celsius"),
    _temperature(1, 273.15, _CELSIUS, "Kelvin"),
    _temperature(1, -273.15, _KELVIN, "Celsius"),
    _temperature(1.8, -459.67, _KELVIN, "Fahrenheit"),
    _temperature(1 / 1.8, 459.67 / 1.8, _FAHRENHEIT, "Kelvin"),
    *_both_ways(12, ("feet foot ft", "inches inch in"), ("years year", "months month"), common=True),
    *_both_ways(2.2046226, (_KG, "pounds pound lb lbs"), common=True, short=(2.2, 2.205, 2.2046, 2.20462)),
    *_both_ways(1.609344, ("miles mile mi", _KM), ("mph", _KMH), common=True, short=(1.6, 1.609, 1.61, 1.60934)),
    *_both_ways(60, ("minutes minute min mins", _SECONDS), ("hours hour h", "minutes minute min mins")),
    *_both_ways(3600, ("hours hour h", _SECONDS)),
    *_both_ways(24, ("days day d", "hours hour h")),
    *_both_ways(1024, ("KiB kib kb", "bytes byte b"), ("MiB mib mb", "KiB kib kb")),
    *_both_ways(2.54, ("inches inch in", "centimetres centimeters cm")),
    *_both_ways(25.4, ("inches inch in", "millimetres millimeters mm")),
    *_both_ways(3.28084, (_METRES, "feet foot ft"), short=(3.28, 3.281)),
    *_both_ways(3.6, ("m/s mps", _KMH)),
    *_both_ways(1.852, ("knots knot kt kn", _KMH)),
    *_both_ways(3.785412, ("gallons gallon gal", "litres liters l"), short=(3.785, 3.78541)),
)
_KNOWN_UNITS = frozenset(unit for conversion in CONVERSIONS for unit in conversion.becomes or ())


def words_of(name: str) -> list[str]:
    """The words of a field's name, however it is cased."""
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+", name)]


def best_fit(
    field: Field, candidates: Iterable[Levels], usual: Levels, by_ratio: bool
) -> tuple[float, Conversion] | None:
    """The conversion that, undone, brings any of the levels nearest to the usual ones, with its score: low is good.

    The first levels are those of the whole window, and the others those of parts of it.
    """
    found = []
    for number, levels in enumerate(candidates):
        before = gap(levels, usual, by_ratio)
        for conversion, penalty in plausible(field):
            low, middle, high = sorted(map(conversion.undo, levels))
            after = gap((low, middle, high), usual, by_ratio)
            if after < LEFT_OF_GAP * before and _levels_bear_out(conversion, penalty, middle, usual, after):
                # A part of the window is weaker evidence than the whole, and levels that hardly moved are weaker still.
                found.append((after + penalty + 0.1 * bool(number) + after / before, conversion))
    return min(found, key=lambda one: one[0], default=None)


def nearest_fit(
    field: Field, among: Collection[Conversion], now: Levels, usual: Levels, by_ratio: bool
) -> Conversion | None:
    """The best fit among conversions that other evidence points to. A power of ten must also narrow the gap."""
    found = []
    for conversion, penalty in plausible(field):
        if conversion in among:
            low, middle, high = sorted(map(conversion.undo, now))
            found.append((gap((low, middle, high), usual, by_ratio), penalty, conversion))
    after, _, best = min(found, key=lambda one: one[0] + one[1], default=(math.inf, 0, None))
    if best and best.any_unit:
        return best if after < gap(now, usual, by_ratio) and _is_near(best, best.undo(now[1]), usual, 1.5) else None
    return best


def _levels_bear_out(conversion: Conversion, penalty: float, undone: float, usual: Levels, left: float) -> bool:
    """With nothing but levels to go by, any change is near some conversion: a sale at 30% off is near ÷1.609."""
    if penalty < 0 or conversion is SIGN_FLIP:
        return True
    if conversion.any_unit:
        return _is_near(conversion, undone, usual)
    return conversion.common and left < 0.03 + 0.05 * max(0, abs(math.log(conversion.factor)) - 1)


def _is_near(conversion: Conversion, undone: float, usual: Levels, leeway: float = 1) -> bool:
    """Whether a median is the usual one: within a sixth for ×10, and a factor of two for ×100."""
    if usual[0] <= 0 or conversion.factor < 0:
        # Ratios mean nothing about zero.
        return True
    return undone > 0 and abs(math.log(undone) - math.log(usual[1])) <= leeway * min(
        1, 0.03 * math.log(conversion.factor) ** 2
    )


def exact_fit(field: Field, before: float, now: float) -> Conversion | None:
    """The conversion that turns one known value into another."""
    fitting = [one for one in plausible(field) if math.isclose(one[0].undo(now), before, rel_tol=1e-3)]
    return min(fitting, key=lambda one: one[1])[0] if fitting else None


def gap(now: Levels, usual: Levels, by_ratio: bool) -> float:
    """How unlike two sets of levels are, in place and in spread."""
    if by_ratio and usual[0] > 0:
        weighted = zip(_RATIO_WEIGHTS, now, usual, strict=True)
        return sum(weight * (abs(math.log(a) - math.log(b)) if a > 0 else 10) for weight, a, b in weighted)
    spread, usual_spread = now[2] - now[0], usual[2] - usual[0]
    moved = sum(abs(a - b) for a, b in zip(now, usual, strict=True)) / 3
    shape = abs(math.log(spread) - math.log(usual_spread)) / 2 if spread and usual_spread else 0
    return math.log1p(moved / (usual_spread + abs(usual[1]) / 20 or 1)) + shape


def gaps(now: Array, usual: Array, by_ratio: bool) -> Array:
    """`gap`, for levels that are the columns of two arrays."""
    with np.errstate(all="ignore"):
        spread, usual_spread = now[2] - now[0], usual[2] - usual[0]
        scale = usual_spread + np.abs(usual[1]) / 20
        shape = np.where((spread != 0) & (usual_spread != 0), np.abs(np.log(spread) - np.log(usual_spread)) / 2, 0)
        by_difference: Array = np.log1p(np.abs(now - usual).mean(axis=0) / np.where(scale == 0, 1, scale)) + shape
        if not by_ratio:
            return by_difference
        apart = np.where(now > 0, np.abs(np.log(now) - np.log(usual)), 10)
        return np.where(usual[0] > 0, np.average(apart, axis=0, weights=_RATIO_WEIGHTS), by_difference)


def range_fit(field: Field, ordered: Sequence[float]) -> Conversion | None:
    """With no earlier values: the only plausible conversion that, undone, puts failing values within the bounds."""
    low = -math.inf if field.min is None else float(field.min)
    high = math.inf if field.max is None else float(field.max)
    if len(ordered) < 3 or ordered[0] == ordered[-1]:
        return None
    ends = ordered[len(ordered) // 50], ordered[-1 - len(ordered) // 50]
    found = []
    for conversion, penalty in plausible(field):
        least, most = sorted(map(conversion.undo, ends))
        slack = 1e-9 * max(abs(least), abs(most))
        if low - slack <= least and most <= high + slack:
            # Dividing by enough brings anything into range, so a guess must leave the values a fair part of it.
            used = (most - least) / (high - low) if math.inf > high - low > 0 else None
            if used is not None or penalty < 0 or (conversion is SIGN_FLIP and low == 0):
                found.append((5 * penalty + abs(math.log(max(used or 0.4, 1e-9) / 0.4)), penalty, conversion))
    found.sort(key=lambda one: one[0])
    if not found or found[0][0] >= 3:
        return None
    (score, penalty, best), *others = found
    # Bounds are often generous, so a mistake that is as common is a rival even if it leaves the values small.
    return None if any(own < score + (4 if its <= penalty else 1.4) for own, its, _ in others) else best


def unit_of(field: Field) -> str:
    """The stated unit, or one that ends the field's name, as in distance_km."""
    if field.unit:
        return field.unit.strip().lower().removeprefix("degrees ")
    words = words_of(field.name)
    return words[-1] if len(words) > 1 and words[-1] in _KNOWN_UNITS - {"in", "min", "s", "b", "d", "share"} else ""


def plausible(field: Field) -> Iterator[tuple[Conversion, float]]:
    """The conversions that could befall the field, each with a penalty for its fit: common mistakes have less."""
    unit = unit_of(field)
    is_temperature = not TEMPERATURE_WORDS.isdisjoint(words_of(field.name))
    # A price may well rise by 60%, and is never in miles.
    is_money = not _MONEY_WORDS.isdisjoint(words_of(field.name)[-1:])
    for conversion in CONVERSIONS:
        if unit in (conversion.becomes or ()):
            yield conversion, -0.3
        elif conversion.any_unit:
            yield conversion, 0 if abs(conversion.factor) in (1, 100, 0.01) else 0.1
        elif (field.unit and unit in _KNOWN_UNITS) or (is_money and 1 / 4 < conversion.factor < 4):
            continue
        elif conversion.offset:
            yield conversion, -0.2 if is_temperature else 0.5
        else:
            yield conversion, 0.15 if conversion.common else 0.7
