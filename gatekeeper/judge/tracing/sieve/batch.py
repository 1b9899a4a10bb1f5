"""Which rows of a batch are sifted, and what each partition carries to the next batch.

Between two ends of windows, a partition carries its sums on. So an early verdict sifts only its new records.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from gatekeeper.judge.caching import cached_attribute
from gatekeeper.judge.state import State
from gatekeeper.judge.tracing.cells import BatchCells
from gatekeeper.judge.tracing.sieve.sifting import SieveLanes, SiftedRows, Sifting
from gatekeeper.judge.tracing.traces import CarriedSums, FieldLevels

FIRST_LOOK_AHEAD = 25
_MOST_RECORDS = 12_000


class PartitionArrival(NamedTuple):
    """One partition's records in a batch's frame."""

    rows: range
    """With its tail."""
    count: int
    """Of the new ones."""
    state: State


class BatchSieve:
    """The first pass, for all partitions. It is made when one of them first asks."""

    def __init__(
        self, sieve: SieveLanes, frame: pl.DataFrame, arrivals: Iterable[PartitionArrival], window_size: int
    ) -> None:
        self.sieve, self.frame, self._size = sieve, frame, window_size
        self._arrivals = [one for one in arrivals if one.count]
        self._carried = [self._carried_by(one.state) for one in self._arrivals]
        self.whole = None if any(self._carried) else BatchCells(frame)
        """None where most of the frame need not be read."""

    def of(self, end_row: int) -> "PartitionSieve":
        """That of the partition whose records end there."""
        number = next(number for number, one in enumerate(self._arrivals) if one.rows.stop == end_row)
        return PartitionSieve(self, number, self._arrivals[number])

    def stops(self, arrival: PartitionArrival, end: int) -> list[int]:
        """Where the first look at each span ends, if the partition's records end at `end`."""
        first = end - arrival.count + self._size - arrival.state.seen % self._size
        return [*range(first + FIRST_LOOK_AHEAD, end, self._size), end]

    def carries_on(self, arrival: PartitionArrival) -> bool:
        return arrival.state.seen % self._size + arrival.count < self._size

    @cached_attribute
    def stretches(self) -> list[SiftedRows]:
        found, end = [], 0
        for arrival, carried in zip(self._arrivals, self._carried, strict=True):
            start, end = end, end + (arrival.count if carried else len(arrival.rows))
            rows, stops = range(start, end), self.stops(arrival, end)
            if carried:
                found.append(SiftedRows(rows, carried.references, stops, carried.sums))
            else:
                found.append(SiftedRows(rows, self._references(arrival.state), stops))
        return found

    @cached_attribute
    def sifting(self) -> Sifting:
        batch = self.whole
        if batch is None:
            ends = zip(self._arrivals, self.stretches, strict=True)
            rows = [np.arange(arrival.rows.stop - len(own.rows), arrival.rows.stop) for arrival, own in ends]
            batch = BatchCells(self.frame[np.concatenate(rows)])
        carried = self.whole is None or any(map(self.carries_on, self._arrivals))
        return Sifting(self.sieve, batch, self.stretches, carried=carried)

    def _carried_by(self, state: State) -> CarriedSums | None:
        carried = state.tracing.carried
        return carried if carried and carried.sieve is self.sieve and carried.seen == state.seen else None

    def _references(self, state: State) -> dict[str, FieldLevels]:
        """A field that has a trace is screened in any case."""
        memory = state.tracing
        traced = {one.field for one in (*memory.accepted, *(incident.trace for incident in state.incidents)) if one}
        return {
            name: own.reference(memory.levels[name]) if name in memory.levels else own.watch.first_levels
            for name, own in self.sieve.fields.items()
            if name not in traced
        }


class _Pass(NamedTuple):
    sifting: Sifting
    stretch: SiftedRows
    shift: int
    """From a row of the partition's cells to the same row of the pass."""


class PartitionSieve:
    """One partition's share of the first pass, and further passes for fields whose levels have moved since."""

    def __init__(self, batch: BatchSieve, number: int, arrival: PartitionArrival) -> None:
        self._batch, self._number, self._arrival = batch, number, arrival
        self.origin = 0 if batch.whole else arrival.rows.start
        """The row of the batch's frame at which `cells` begin."""
        self.end = arrival.rows.stop - self.origin
        self._later: dict[str, _Pass] = {}
        self._is_used = False

    @cached_attribute
    def cells(self) -> BatchCells:
        return self._batch.whole or BatchCells(self._batch.frame.slice(self.origin, self.end))

    @property
    def carried(self) -> CarriedSums | None:
        """For the next batch, which can use them only if all of this one's records got their verdicts."""
        if self._later or not (self._is_used and self._batch.carries_on(self._arrival)):
            return None
        seen, references = self._arrival.state.seen + self._arrival.count, self._first.stretch.references
        return CarriedSums(self._batch.sieve, seen, references, self._first.sifting.sums_after(self._number))

    def suspects(
        self, levels: Mapping[str, FieldLevels], rows: range, span: range, least_bar: int, *, signs: bool
    ) -> Collection[str]:
        """Of the fields in `levels`, those in which a span may have a fault, with these rows as evidence.

        Sums under `least_bar` are of no interest. With `signs`, the first sign of a fault is.
        """
        if not levels or rows.stop not in self._stops:
            return levels
        self._is_used = True
        fields, first, passes = self._batch.sieve.fields, self._first, dict[int, tuple[_Pass, set[str]]]()
        stale = {}
        for name, own in levels.items():
            sifted = self._later.get(name, first)
            reference = sifted.stretch.references.get(name)
            is_covered = reference is own or (reference and fields[name].covers(reference, own))
            if is_covered and rows.stop + sifted.shift <= sifted.stretch.rows.stop:
                passes.setdefault(id(sifted), (sifted, set()))[1].add(name)
            else:
                stale[name] = fields[name].reference(own)
        if stale:
            stops = [stop for stop in self._stops if rows.stop <= stop <= rows.stop + _MOST_RECORDS]
            stretch = SiftedRows(range(rows.start, stops[-1]), stale, stops)
            sifted = _Pass(Sifting(self._batch.sieve, self.cells, [stretch], carried=False), stretch, 0)
            self._later |= dict.fromkeys(stale, sifted)
            passes[id(sifted)] = sifted, {*stale}
        found: set[str] = set()
        for (sifting, _, shift), names in passes.values():
            shifted = range(span.start + shift, span.stop + shift)
            found |= names & sifting.suspects(shifted, rows.stop + shift, least_bar)
            found |= names & sifting.with_signs(shifted) if signs else set()
        return found

    @cached_attribute
    def _stops(self) -> Sequence[int]:
        return self._batch.stops(self._arrival, self.end)

    @cached_attribute
    def _first(self) -> _Pass:
        stretch = self._batch.stretches[self._number]
        return _Pass(self._batch.sifting, stretch, stretch.rows.stop - self.end)
