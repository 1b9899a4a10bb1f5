"""The faults and the harmless changes, each made to one field of some records."""

import random
import struct
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl

from benchmarks.detection.streams import Stream
from gatekeeper.findings.guesses import Rescaled

GROSS, MODERATE, PARTIAL, HARMLESS, UNROUNDED = "gross", "moderate", "partial", "harmless", "unrounded"
Column = list[Any]


@dataclass(frozen=True)
class Fault:
    group: str
    name: str
    field: str
    change: Callable[[Column, Any, random.Random], Column]
    """From the field's values and the last one before them."""
    conversion: Rescaled | None = None
    """What a right guess at the cause names."""
    swap: bool = False
    share: float = 1


def faults_of(stream: Stream, history: pl.DataFrame) -> Iterator[Fault]:
    for name, decimals in stream.measures.items():
        yield from _of_measure(stream, name, decimals, history[name].dtype.is_integer())
    for name in stream.codes:
        counts = history[name].drop_nulls().value_counts().sort("count", name, descending=[True, False])
        yield from _of_code(name, counts[name].to_list())


def _each(change: Callable[[Any, random.Random], Any]) -> Callable[[Column, Any, random.Random], Column]:
    return lambda values, _, rng: [None if value is None else change(value, rng) for value in values]


def _of_measure(stream: Stream, name: str, decimals: int | None, whole: bool) -> Iterator[Fault]:
    tick = 0 if decimals is None else 10.0**-decimals

    def rounded(value: float) -> float:
        return value if decimals is None else round(value) if whole else round(value, decimals)

    def scaled(group: str, label: str, factor: float, offset: float = 0, share: float = 1) -> Fault:
        def change(value: float, rng: random.Random) -> float:
            # A producer that converts before it rounds has digits that history does not show.
            hidden = rng.uniform(-tick, tick) / 2 if group == UNROUNDED and value else 0
            return rounded((value + hidden) * factor + offset)

        label += " in a quarter" * (share < 1)
        conversion = Rescaled(factor, offset) if share == 1 and group in (GROSS, MODERATE) else None
        return Fault(group, label, name, _each(change), conversion, share=share)

    yield from (scaled(GROSS, "×100", 100), scaled(GROSS, "÷100", 0.01), scaled(GROSS, "×12", 12))
    yield from (scaled(GROSS, "sign flipped", -1), scaled(GROSS, "×100", 100, share=0.25))
    yield Fault(GROSS, "stuck at 0", name, _each(lambda value, _: 0 * abs(value)))
    yield Fault(GROSS, "all null", name, lambda values, *_: [None] * len(values))
    for group in (MODERATE, UNROUNDED):
        yield from (scaled(group, "×2.2046", 2.2046), scaled(group, "×1.609", 1.609))
    yield Fault(MODERATE, "two fields swapped", name, lambda values, *_: values, swap=True)
    yield Fault(MODERATE, "stuck at the last value", name, lambda values, last, _: [last] * len(values))
    yield Fault(MODERATE, "rounded", name, _each(lambda value, _: round(value, -1 if decimals == 0 else 0)))
    yield Fault(MODERATE, "30% null", name, lambda values, *_: [None] * len(values), share=0.3)
    for label, factor in (("÷100", 0.01), ("×2.2046", 2.2046), ("sign flipped", -1), ("0", 0)):
        yield scaled(PARTIAL, label, factor, share=0.25)
    if name in stream.temperatures:
        yield scaled(GROSS, "temperature unit", *stream.temperatures[name])
        yield scaled(PARTIAL, "temperature unit", *stream.temperatures[name], share=0.25)
    yield scaled(HARMLESS, "3% higher", 1.03)
    if not whole:
        yield Fault(HARMLESS, "double to float", name, _each(lambda v, _: struct.unpack("f", struct.pack("f", v))[0]))
    if not whole and decimals is not None:
        finer = _each(lambda value, rng: value and round(value + rng.randint(-4, 4) * tick / 10, decimals + 1))
        yield Fault(HARMLESS, "one more decimal", name, finer)


def _of_code(name: str, codes: Sequence[str]) -> Iterator[Fault]:
    def renamed(values: Column, _: Any, rng: random.Random) -> Column:
        commonest = max(sorted(set(filter(None, values))), key=values.count)
        return [f"{value}_v2" if value == commonest else value for value in values]

    def swapped(values: Column, _: Any, rng: random.Random) -> Column:
        other = rng.choice(codes[1:4])
        return [{codes[0]: other, other: codes[0]}.get(value, value) for value in values]

    yield Fault(GROSS, "a new code", name, renamed)
    yield Fault(GROSS, "all null", name, lambda values, *_: [None] * len(values))
    yield Fault(MODERATE, "two codes swapped", name, swapped)
    yield Fault(PARTIAL, "two codes swapped in a quarter", name, swapped, share=0.25)


def applied(fault: Fault, stream: Stream, frame: pl.DataFrame, last: Any, rng: random.Random) -> dict[str, pl.Series]:
    """The changed columns."""
    if fault.swap:
        other = rng.choice([name for name in stream.measures if name != fault.field])
        return {
            name: (frame[source].round() if frame[name].dtype.is_integer() else frame[source]).cast(frame[name].dtype)
            for name, source in ((fault.field, other), (other, fault.field))
        }
    old = frame[fault.field].to_list()
    new = [b if rng.random() < fault.share else a for a, b in zip(old, fault.change(old, last, rng), strict=True)]
    return {fault.field: pl.Series(new, dtype=frame[fault.field].dtype)}
