"""Which rows of a batch are sifted, and what each partition carries to the next batch.

A partition that gets early verdicts carries its sums on, so that each sifts only its new records.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

from gatekeeper.judge.caching import cached_attribute
from gatekeeper.judge.state import State
from gatekeeper.judge.tracing.cells import BatchCells
from gatekeeper.judge.tracing.level_sums import BatchLevels, LevelWindow
from gatekeeper.judge.tracing.sieve.packing import SieveLanes
from gatekeeper.judge.tracing.sieve.sifting import SiftedRows, Sifting
from gatekeeper.judge.tracing.traces import CarriedSums, FieldLevels
from gatekeeper.limits import LOOK_BACK_RECORDS

FIRST_LOOK_AHEAD = 25
_MOST_RECORDS = 12_000
_LEAST_WINDOWS = 6
_MOST_SUMS, _HIGHEST_SUM = 1000, 1000
"""Past either, sums start anew after a window. Otherwise those of a fault or a subset long gone would stay."""


@dataclass(frozen=True)
class PartitionArrival:
    """One partition's records in a batch's frame."""

    rows: range
    """With its tail."""
    count: int
    """Of the new ones."""
    state: State
    has_haste: bool

    @property
    def carries_on(self) -> bool:
        return self.has_haste and 2 * self.count <= len(self.rows)


class BatchSieve:
    """The first pass, for all partitions. It is made when one of them first asks."""

    def __init__(
        self,
        sieve: SieveLanes,
        frame: pl.DataFrame,
        new: pl.DataFrame,
        arrivals: Iterable[PartitionArrival],
        window_size: int,
    ) -> None:
        """`new` has the rows of the `frame` that are in no tail."""
        self.sieve, self.frame, self._new, self.window_size = sieve, frame, new, window_size
        self._arrivals = [one for one in arrivals if one.count]
        self._numbers = {one.rows.stop: number for number, one in enumerate(self._arrivals)}
        self._carried = [self._carried_by(one.state) for one in self._arrivals]
        self.whole = None if any(self._carried) else sieve.cells(frame)
        """None where most of the frame need not be sifted."""
        traced = sum(any(incident.trace for incident in one.state.incidents) for one in self._arrivals)
        self.shared = self.whole or (sieve.cells(frame) if traced > 1 and 3 * traced > len(self._arrivals) else None)
        """For a closer look. None where so few partitions need one that each should read only its own rows."""

    @cached_attribute
    def levels(self) -> BatchLevels | None:
        """For the windows that end in the batch. None where too few of its rows are in those."""
        size, windows = self.window_size, []
        for one in self._arrivals if self.shared else ():
            new = one.rows.stop - one.count
            for stop in range(new + size - one.state.seen % size, one.rows.stop + 1, size):
                first = min(max(new, stop - size) - LOOK_BACK_RECORDS, stop - size)
                if stop - size >= one.rows.start:
                    windows.append(LevelWindow(max(one.rows.start, first), stop - size, stop))
        is_worth_it = len(windows) >= _LEAST_WINDOWS and 3 * size * len(windows) > self.frame.height
        return BatchLevels(windows, self.frame.height) if is_worth_it else None

    def of(self, end_row: int) -> "PartitionSieve":
        """That of the partition whose records end there."""
        number = self._numbers[end_row]
        return PartitionSieve(self, number, self._arrivals[number], self._carried[number])

    def stops(self, arrival: PartitionArrival, end: int) -> list[int]:
        """Where the first look at each span ends, if the partition's records end at `end`."""
        first = end - arrival.count + self.window_size - arrival.state.seen % self.window_size
        return [*range(first + FIRST_LOOK_AHEAD, end, self.window_size), end]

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
        batch = self.sieve.cells(self._new) if all(self._carried) else self.whole
        if batch is None:
            ends = zip(self._arrivals, self.stretches, strict=True)
            rows = [np.arange(arrival.rows.stop - len(own.rows), arrival.rows.stop) for arrival, own in ends]
            batch = self.sieve.cells(self.frame[np.concatenate(rows)])
        carried = self.whole is None or any(one.carries_on for one in self._arrivals)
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

    def __init__(self, batch: BatchSieve, number: int, arrival: PartitionArrival, carried: CarriedSums | None) -> None:
        self._batch, self._number, self._arrival = batch, number, arrival
        self.origin = 0 if batch.shared else arrival.rows.start
        """The row of the batch's frame at which `cells` begin."""
        self.end = arrival.rows.stop - self.origin
        self._later: dict[str, _Pass] = {}
        self._covered = dict(carried.covered) if carried else {}
        """By field, the levels that its pass was last seen to cover."""
        self._is_used = False

    @cached_attribute
    def cells(self) -> BatchCells:
        return self._batch.shared or self._batch.sieve.cells(self._batch.frame.slice(self.origin, self.end))

    @property
    def carried(self) -> CarriedSums | None:
        """For the next batch, which can use them only if all of this one's records got their verdicts."""
        if self._later or not (self._is_used and self._arrival.carries_on):
            return None
        seen, sums = self._arrival.state.seen + self._arrival.count, self._first.sifting.sums_after[self._number]
        ended_window = seen % self._batch.window_size < self._arrival.count
        if ended_window and (sums.shape[1] > _MOST_SUMS or sums[2].max(initial=0) > _HIGHEST_SUM):
            return None
        return CarriedSums(self._batch.sieve, seen, self._first.stretch.references, sums, self._covered)

    def suspects(
        self, levels: Mapping[str, FieldLevels], rows: range, span: range, least_bar: int, *, signs: bool
    ) -> Collection[str]:
        """Of the fields in `levels`, those in which a span may have a fault, with these rows as evidence.

        Sums under `least_bar` are of no interest. With `signs`, the first sign of a fault is.
        """
        if not levels or rows.stop not in self._stops:
            return levels
        self._is_used = True
        self._cover(levels, rows)
        first, found = self._first, set[str]()
        for sifted in {id(one): one for one in (first, *self._later.values())}.values():
            shifted = range(span.start + sifted.shift, span.stop + sifted.shift)
            names = [*sifted.sifting.suspects(shifted, rows.stop + sifted.shift, least_bar)]
            names += sifted.sifting.with_signs(shifted) if signs else ()
            found.update(name for name in names if name in levels and self._later.get(name, first) is sifted)
        return found

    def _cover(self, levels: Mapping[str, FieldLevels], rows: range) -> None:
        """Sift again, from these rows on, the fields for which no pass holds."""
        fields, covered = self._batch.sieve.fields, self._covered
        stale = {name for name, own in self._later.items() if own.stretch.rows.stop < rows.stop and name in levels}
        for name in [name for name, own in levels.items() if covered.get(name) is not own]:
            own = covered[name] = levels[name]
            reference = self._later.get(name, self._first).stretch.references.get(name)
            if not (reference is own or (reference and fields[name].covers(reference, own))):
                stale.add(name)
        if stale:
            stops = [stop for stop in self._stops if rows.stop <= stop <= rows.stop + _MOST_RECORDS]
            references = {name: fields[name].reference(levels[name]) for name in stale}
            stretch = SiftedRows(range(rows.start, stops[-1]), references, stops)
            sifting = Sifting(self._batch.sieve, self.cells, [stretch], carried=False)
            self._later |= dict.fromkeys(stale, _Pass(sifting, stretch, 0))

    @cached_attribute
    def _stops(self) -> Sequence[int]:
        return self._batch.stops(self._arrival, self.end)

    @cached_attribute
    def _first(self) -> _Pass:
        stretch = self._batch.stretches[self._number]
        return _Pass(self._batch.sifting, stretch, stretch.rows.stop - self.end)
