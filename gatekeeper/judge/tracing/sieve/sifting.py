"""One pass of the sieve: the sums of some fields' lanes in stretches of rows, and the places where they are high."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np

from gatekeeper.judge.caching import cached_attribute
from gatekeeper.judge.subsets import Divider
from gatekeeper.judge.tracing.cells import BatchCells
from gatekeeper.judge.tracing.first_signs import possible_signs
from gatekeeper.judge.tracing.groups import NO_GROUP
from gatekeeper.judge.tracing.sieve.lanes import HINT, LIMIT, STEP, FieldLanes
from gatekeeper.judge.tracing.sieve.packing import LanePacking, SieveLanes
from gatekeeper.judge.tracing.sieve.sums import PACK, Blocks, BlockSums
from gatekeeper.judge.tracing.traces import FieldLevels
from gatekeeper.judge.windows.measure import Array

_MOST_EVIDENCE, _MOST_SUMS = 1_300_000, 1_900_000
"""At a time, which bounds a wide contract's memory. A gate's heap keeps arrays under 4 MB for the next batch."""
_LAST_SUMS = np.arange(16)
"""How far back a high sum is followed, to see whether it began after its span."""
_NO_END = 2**62
_BY_VALUE, _BY_STRETCH = 0x2545F4914F6CDD1D, 0x1E3779B97F4A7C15
"""Odd factors, which keep the keys of different subsets apart."""
NO_SUMS = np.zeros((3, 0), np.int64)


class SiftedRows(NamedTuple):
    """Consecutive rows of one partition."""

    rows: range
    references: Mapping[str, FieldLevels]
    """Of the fields that are to be sifted."""
    stops: Sequence[int]
    """Where the evidence for each of its spans ends."""
    before: Array = NO_SUMS
    """The sums that earlier rows left: rows of subsets' keys, lanes and sums."""


class _Subsets:
    """Those of each stretch, by some dividers. Without any, each stretch is one."""

    def __init__(self, views: Array, keys: Array, stretches: Array, blocks: Blocks, spans: Array) -> None:
        """`spans` has a number for each row, which changes at each stop."""
        self.views, self.keys, self.stretches, self.blocks = views, keys, stretches, blocks
        own = spans.take(blocks.rows)
        is_last = np.append(own[1:] != own[:-1], False) & (own >= 0)
        is_last[blocks.last_slots] = True
        self.at_stops = is_last.nonzero()[0]
        """The slots that are the last of their subset before some stop."""
        self.places_at_stops = blocks.places(self.at_stops)
        self.views_at_stops = views[blocks.subsets[self.at_stops // blocks.length]]

    def find(self, keys: Array, stretches: Array) -> tuple[Array, Array]:
        """Which subset each would be, and whether it is."""
        own, wanted = self.keys + self.stretches * _BY_STRETCH, keys + stretches * _BY_STRETCH
        order = own.argsort()
        found = order.take(own.searchsorted(wanted, sorter=order), mode="clip")
        return found, own[found] == wanted


class Sifting:
    """The stretches follow one another. Sums are `carried` if any come from earlier rows, or go on to later ones."""

    def __init__(self, sieve: SieveLanes, batch: BatchCells, stretches: Sequence[SiftedRows], *, carried: bool) -> None:
        self._sieve, self._batch, self._stretches, self._carried = sieve, batch, stretches, carried
        self._rows = range(stretches[0].rows.start, stretches[-1].rows.stop)
        self._names = {name for one in stretches for name in one.references}
        self._of_row = np.arange(len(stretches)).repeat([len(one.rows) for one in stretches])
        stops = [self._rows.start, *(stop for one in stretches for stop in one.stops), self._rows.stop]
        self._spans = np.append(np.arange(len(stops) - 1, dtype=np.int32).repeat(np.diff(stops)), np.int32(-1))
        owners = np.arange(len(stretches)).repeat([one.before.shape[1] for one in stretches])
        self._waiting = np.vstack([np.hstack([one.before for one in stretches]), owners])
        """The earlier sums that nothing has been added to, with their stretches."""
        self._with_sums = {*self._waiting[1].tolist()}
        self._after: list[Array] = []
        self._highs = [np.zeros((6, 0), np.int64)]
        """As `_note` has them."""
        whole = None
        for dividers, names in sieve.families.items():
            parts = None
            for number, (lanes, evidence, in_subsets) in enumerate(self._evidence(names)):
                whole = whole or self._subsets(())
                parts = parts if number else self._subsets(dividers)
                self._add_up(whole, lanes, evidence)
                self._add_up(parts, lanes[: in_subsets * PACK], evidence[:in_subsets])
        self._by_least_bar = {HINT: np.hstack(self._highs)}
        # A pass lasts as long as its batch, and these are large.
        del self._highs, self._spans, self._of_row

    def suspects(self, span: range, stop: int, least_bar: int) -> Iterator[str]:
        """The fields of which the screen could find something in a span, whose evidence ends at one of the stops."""
        if (high := self._by_least_bar.get(least_bar)) is None:
            every = self._by_least_bar[HINT]
            high = self._by_least_bar[least_bar] = every.compress(every[1] >= least_bar, axis=1)
        if not high.size:
            return iter(())
        lanes, _, first, last, until, fallen = high
        start, end, stop = (row - self._rows.start for row in (span.start, span.stop, stop))
        matters = (last >= start) & (first < stop) & (until >= stop) & (fallen < end)
        return map(self._sieve.owners.__getitem__, {*lanes[matters].tolist()})

    def with_signs(self, span: range) -> set[str]:
        """The fields that may have a first sign of a fault there."""
        return {name for name, rows in self._signs if rows.searchsorted(span.start) < rows.searchsorted(span.stop)}

    @cached_attribute
    def sums_after(self) -> list[Array]:
        """By stretch, as `SiftedRows.before`."""
        sums = np.hstack([self._waiting, *self._after])
        ends = np.bincount(sums[3], minlength=len(self._stretches)).cumsum().tolist()
        ordered = sums[:3].take(sums[3].argsort(), axis=1)
        return [ordered[:, start:end] for start, end in zip([0, *ends], ends, strict=False)]

    @cached_attribute
    def _signs(self) -> list[tuple[str, Array]]:
        found = ((name, possible_signs(self._batch, self._sieve.fields[name].watch)) for name in self._names)
        return [(name, rows) for name, rows in found if rows is not None and len(rows)]

    def _evidence(self, names: Sequence[str]) -> Iterator[tuple[Array, Array, int]]:
        """That of some fields at a time, as `LanePacking.done` gives it."""
        sieve, packing = self._sieve, LanePacking(self._sieve.is_by_subset, len(self._rows))
        with_sums = {sieve.owners[lane] for lane in self._with_sums}
        for name in filter(self._names.__contains__, names):
            field, first = sieve.fields[name], sieve.first_lanes[name]
            if (cells := self._batch.of(field.watch)).is_plain and name not in with_sums:
                continue
            parts = self._parts(field)
            for number, pack in enumerate(field.packs(cells, parts)) if field.watch.magnitudes else ():
                packing.add_pack(first + number * PACK, pack)
            for lane, evidence in field.loose(cells, parts, is_all=not self._carried, has_sums=name in with_sums):
                if first + lane in self._with_sums or np.maximum.reduce(evidence) > 0:
                    packing.add_lane(first + lane, evidence)
            if packing.size > _MOST_EVIDENCE:
                yield packing.done()
                packing = LanePacking(sieve.is_by_subset, len(self._rows))
        if packing.size:
            yield packing.done()

    def _parts(self, field: FieldLanes) -> list[tuple[range, FieldLevels]]:
        name, first = field.watch.name, field.watch.first_levels
        if not field.watch.magnitudes:
            return [(self._rows, first)]
        alike = ((key, [*own]) for key, own in groupby(self._stretches, lambda one: one.references.get(name, first)))
        return [(range(own[0].rows.start, own[-1].rows.stop), reference) for reference, own in alike]

    def _subsets(self, dividers: Sequence[Divider]) -> _Subsets | None:
        count, length = len(self._stretches), len(self._rows)
        if not dividers:
            blocks, zeros = Blocks(np.arange(length), np.bincount(self._of_row)), np.zeros(count, np.int64)
            return _Subsets(zeros, zeros, np.arange(count), blocks, self._spans)
        found = []
        for divider in dividers:
            groups, view = self._batch.groups(divider.column), self._sieve.views[divider]
            # One that has all the rows is no subset, but it may be among more rows.
            if groups.count > 2 or (groups.count == 2 and (self._carried or groups.has_nulls)):
                own = groups.by_row[self._rows.start : self._rows.stop]
                sizes = np.bincount(own * np.intp(count) + self._of_row)
                rows, sizes[:count] = own.argsort(kind="stable")[sizes[:count].sum() :], NO_GROUP
                used = sizes.nonzero()[0]
                keys = groups.keys[used // count] * _BY_VALUE + view
                found.append((rows, sizes[used], np.full(len(used), view), keys, used % count))
        if not any(len(one[0]) for one in found):
            return None
        rows, sizes, views, keys, stretches = map(np.concatenate, zip(*found, strict=True))
        return _Subsets(views, keys, stretches, Blocks(rows, sizes), self._spans)

    def _add_up(self, subsets: _Subsets | None, lanes: Array, evidence: Array) -> None:
        if subsets:
            at_a_time = max(1, _MOST_SUMS // (PACK * len(subsets.blocks.rows)))
            for first in range(0, len(evidence), at_a_time):
                packs = evidence[first : first + at_a_time]
                self._add_up_packs(subsets, lanes[first * PACK :][: len(packs) * PACK], packs)

    def _add_up_packs(self, subsets: _Subsets, lanes: Array, evidence: Array) -> None:
        sums = subsets.blocks.sums(evidence, self._before(subsets, lanes))
        if self._carried:
            which, own = sums.after.nonzero()
            after = subsets.keys[own], lanes[which], sums.after[which, own], subsets.stretches[own]
            self._after.append(np.array(after))
        self._note_alarms(subsets, lanes, sums.peaks)
        self._note_ends(subsets, lanes, sums)

    def _before(self, subsets: _Subsets, lanes: Array) -> Array:
        """By lane and subset. These sums wait no longer."""
        before = np.zeros((len(lanes), len(subsets.keys)), np.int64)
        if self._waiting.size:
            keys, own_lanes, sums, stretches = self._waiting
            places = np.full(len(self._sieve.is_by_subset), -1)
            places[lanes] = np.arange(len(lanes))
            which, (own, is_here) = places[own_lanes], subsets.find(keys, stretches)
            is_here &= which >= 0
            before[which[is_here], own[is_here]] = sums[is_here]
            self._waiting = self._waiting.compress(~is_here, axis=1)
        return before

    def _note_alarms(self, subsets: _Subsets, lanes: Array, peaks: Array) -> None:
        """Each block in which a sum is over its limit."""
        blocks, limits = subsets.blocks, self._sieve.bars[LIMIT].take(lanes, axis=0)
        if (peaks.max(axis=1) > limits.min(axis=1)).any():
            which, own = (peaks > limits.take(subsets.views[blocks.subsets], axis=1)).nonzero()
            first = own * blocks.length
            last = np.minimum(first + blocks.length - 1, blocks.last_slots[blocks.subsets[own]])
            self._note(lanes[which], LIMIT, blocks.rows[first], blocks.rows[last], _NO_END, -1)

    def _note_ends(self, subsets: _Subsets, lanes: Array, sums: BlockSums) -> None:
        """Each sum that is high at a stop. It stays as it is until its subset's next record."""
        blocks, bars, at_stops = subsets.blocks, self._sieve.bars, sums.at(subsets.places_at_stops)
        which, high = (at_stops > bars[HINT, lanes].take(subsets.views_at_stops, axis=1)).nonzero()
        if not len(high):
            return
        slots, views = subsets.at_stops[high], subsets.views_at_stops[high]
        passed = at_stops[which, high] > bars[:LIMIT, lanes[which], views]
        own, bar = blocks.subsets[slots // blocks.length], passed.sum(axis=0) - 1
        until = np.where(slots == blocks.last_slots[own], _NO_END, blocks.rows.take(slots + 1, mode="clip"))
        # A sum that has been at zero since a span ended says nothing of that span.
        earlier = np.maximum(slots[:, None] - _LAST_SUMS, blocks.first_slots[own, None])
        has_fallen = (sums.of(which[:, None], blocks.places(earlier)) == 0) & (bar < STEP)[:, None]
        fallen = np.where(has_fallen, blocks.rows[earlier], -1).max(axis=1)
        self._note(lanes[which], bar, blocks.rows[slots], blocks.rows[slots], until, fallen)

    def _note(
        self, lanes: Array, bar: Array | int, first: Array, last: Array, until: Array | int, fallen: Array | int
    ) -> None:
        """Sums that passed a bar between two rows. Each lasts `until` a stop, and had last `fallen` at some row."""
        more = bar, first, last, until, fallen
        highs = np.empty((1 + len(more), len(lanes)), np.int64)
        for row, values in zip(highs, (lanes, *more), strict=True):
            row[:] = values
        self._highs.append(highs)
