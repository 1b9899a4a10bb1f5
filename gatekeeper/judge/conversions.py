"""The changes of unit that producers are known to make."""

import re
from dataclasses import dataclass

_CELSIUS = ("celsius", "c", "°c", "degc", "centigrade")
_FAHRENHEIT = ("fahrenheit", "f", "°f", "degf")
_KELVIN = ("kelvin", "k")
TEMPERATURE_WORDS = frozenset(("temp", "temperature", "dew", "dewp", "dewpoint", "tmp", "tmin", "tmax", "tavg"))


@dataclass(frozen=True, eq=False)
class Conversion:
    factor: float
    offset: float = 0
    becomes: dict[str, str] | None = None
    """For each unit that it converts, the name of the result."""
    any_unit: bool = False
    common: bool = False
    """Worth guessing even where the field's unit is unknown."""
    spellings: tuple[float, ...] = ()
    """The factor as people shorten it."""

    def undo(self, value: float) -> float:
        return (value - self.offset) / self.factor


def _both_ways(
    factor: float, *units: tuple[str, str], any_unit: bool = False, common: bool = False, short: tuple[float, ...] = ()
) -> list[Conversion]:
    """Each of `units` is a larger and a smaller one, with their spellings parted by spaces and the name first."""
    down = {unit: small.split()[0] for large, small in units for unit in large.split()}
    up = {unit: large.split()[0] for large, small in units for unit in small.split()}
    return [
        Conversion(factor, 0, down, any_unit, common, short),
        Conversion(1 / factor, 0, up, any_unit, common),
    ]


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
KNOWN_UNITS = frozenset(unit for conversion in CONVERSIONS for unit in conversion.becomes or ())


def words_of(name: str) -> list[str]:
    """The words of a field's name, however it is cased."""
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+", name)]
