"""The faults and the harmless changes, each made to one field of some records."""

import random
import struct
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl

from benchmarks.detection.streams import Stream
from gatekeeper.findings.guesses import Rescaled

GROSS, MODERATE, UNLISTED, TEMPERATURE, HARMLESS = "gross", "moderate", "unlisted", "temperature", "harmless"
Column = list[Any]


@dataclass(frozen=True)
class Fault:
    group: str
    name: str
    field: str
    change: Callable[[Column, Any, random.Random], Column] | None
    """From the field's values and the last one before them. It is dropped once a trial is over."""
    conversion: Rescaled | None = None
    """What a right guess at the cause names."""
    swap: bool = False

    @property
    def can_be_undone(self) -> bool:
        return self.group == TEMPERATURE or self.name in ("×100", "×12", "sign flipped")


def faults_of(stream: Stream, history: pl.DataFrame) -> Iterator[Fault]:
    for name, decimals in stream.measures.items():
        yield from _of_measure(stream, name, decimals, history[name].dtype.is_integer())
    for name in stream.codes:
        counts = history[name].drop_nulls().value_counts().sort("count", name, descending=[True, False])
        if counts[name].dtype == pl.String:
            yield from _of_code(name, counts[name].to_list())


def _each(change: Callable[[Any, random.Random], Any]) -> Callable[[Column, Any, random.Random], Column]:
    return lambda values, _, rng: [None if value is None else change(value, rng) for value in values]


def _of_measure(stream: Stream, name: str, decimals: int | None, whole: bool) -> Iterator[Fault]:
    tick = 0 if decimals is None else 10.0**-decimals

    def scaled(group: str, label: str, factor: float, offset: float = 0) -> Fault:
        def change(values: Column, _: Any, rng: random.Random) -> Column:
            # Of the producers of a double, half round the result as they did before.
            digits = None if whole else decimals if decimals is not None and rng.random() < 0.5 else 12
            return [None if value is None else round(value * factor + offset, digits) for value in values]

        return Fault(group, label, name, change, Rescaled(factor, offset))

    yield from (scaled(GROSS, "×100", 100), scaled(GROSS, "÷100", 0.01), scaled(GROSS, "×12", 12))
    yield scaled(GROSS, "sign flipped", -1)
    yield Fault(GROSS, "zero", name, _each(lambda value, _: 0 * abs(value)))
    yield Fault(GROSS, "null", name, lambda values, *_: [None] * len(values))
    yield from (scaled(MODERATE, "×2.2046", 2.2046), scaled(MODERATE, "×1.609", 1.609))
    if len(stream.measures) > 1:
        yield Fault(MODERATE, "swapped", name, lambda values, *_: values, swap=True)
    yield Fault(MODERATE, "stuck", name, lambda values, last, _: [last] * len(values))
    yield Fault(MODERATE, "rounded", name, _each(lambda value, _: round(value, -1 if decimals == 0 else 0)))
    yield Fault(MODERATE, "30% null", name, _each(lambda value, rng: None if rng.random() < 0.3 else value))
    yield from (scaled(UNLISTED, f"×{factor}", factor) for factor in (7, 0.37, 40))
    if name in stream.temperatures:
        yield scaled(TEMPERATURE, "temperature unit", *stream.temperatures[name])
    yield Fault(HARMLESS, "3% higher", name, _each(lambda v, _: round(v * 1.03, None if whole else decimals or 12)))
    if not whole:
        yield Fault(HARMLESS, "double to float", name, _each(lambda v, _: struct.unpack("f", struct.pack("f", v))[0]))
    if not whole and decimals is not None:
        finer = _each(lambda value, rng: value and round(value + rng.randint(-4, 4) * tick / 10, decimals + 1))
        yield Fault(HARMLESS, "one more decimal", name, finer)


def _of_code(name: str, codes: Sequence[str]) -> Iterator[Fault]:
    def renamed(values: Column, _: Any, rng: random.Random) -> Column:
        commonest = max(sorted(set(filter(None, values))), key=values.count, default=None)
        return [f"{value}_v2" if value and value == commonest else value for value in values]

    def swapped(values: Column, _: Any, rng: random.Random) -> Column:
        other = rng.choice(codes[1:4])
        return [{codes[0]: other, other: codes[0]}.get(value, value) for value in values]

    yield Fault(GROSS, "a renamed code", name, renamed)
    yield Fault(MODERATE, "swapped", name, swapped)


def applied(fault: Fault, stream: Stream, frame: pl.DataFrame, last: Any, rng: random.Random) -> dict[str, pl.Series]:
    """The changed columns."""
    if fault.swap:
        other = rng.choice([name for name in stream.measures if name != fault.field])
        return {
            name: (frame[source].round() if frame[name].dtype.is_integer() else frame[source]).cast(frame[name].dtype)
            for name, source in ((fault.field, other), (other, fault.field))
        }
    values = frame[fault.field]
    return {fault.field: pl.Series(fault.change(values.to_list(), last, rng), dtype=values.dtype)}
