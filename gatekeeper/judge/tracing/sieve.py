"""A shortcut past the screen: one cheaper pass over all the windows at hand, which finds those that need no more.

Its sums are never below the screen's, so it changes no verdict. They start earlier, give no weight to neighbours, and
take for each value the most evidence among several kinds of fault.
"""

from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from gatekeeper.judge.tracing.cells import BatchCells
from gatekeeper.judge.tracing.chances import CELLS, MODERATE, Symptom
from gatekeeper.judge.tracing.screen import FieldScreen, running_sums
from gatekeeper.judge.tracing.traces import FieldLevels
from gatekeeper.judge.windows.measure import Array

_TOGETHER = (
    (Symptom.SOMEWHAT_LARGER, Symptom.LARGER, Symptom.FAR_LARGER, Symptom.FAR_OUT),
    (Symptom.SOMEWHAT_SMALLER, Symptom.SMALLER, Symptom.FAR_SMALLER),
)
_MOST_RECORDS = 12_000
_DROP = np.int32(256)
"""Small, so that half the bytes will do. A sum that it fails to clear is only too high."""


class Unrest(NamedTuple):
    """Where sums are high, as rows of the batch."""

    over_limit: Array
    hint_from: Array
    hint_until: Array
    """A subset's sum stays as it is until its next record."""

    def touches(self, rows: range, span: range) -> bool:
        """Whether the screen could find anything in a span, with these rows as evidence."""
        is_over = (self.over_limit >= span.start) & (self.over_limit < rows.stop)
        return bool(is_over.any() or ((self.hint_from < rows.stop) & (self.hint_until >= rows.stop)).any())


class FieldSieve:
    """Prepared once."""

    def __init__(self, screen: FieldScreen) -> None:
        self._screen, self.watch, lines = screen, screen.watch, screen.lines
        merged: dict[object, list[int]] = {}
        for number, line in enumerate(lines[: screen.in_tables]):
            kinds = next((kinds for kinds in _TOGETHER if line.symptom in kinds), line.symptom)
            merged.setdefault((kinds, line.view), []).append(number)
        self._in_tables = [*merged.values()]
        members = [*self._in_tables, *([number] for number in range(screen.in_tables, len(lines)))]
        # A moderate fault needs twice the evidence, so its own counts half.
        self._divisors = np.array([1 + (line.symptom in MODERATE) for line in lines], np.int16)
        self._hints = np.array([(screen.hints / self._divisors)[own].min() for own in members], np.int32)
        self._limits = np.array([(screen.limits / self._divisors)[own].min() for own in members])
        self._by_subset = np.array([lines[own[0]].view is None for own in members])
        self._tables = lru_cache(16)(self._tables_at)

    def unrest(self, batch: BatchCells, levels: FieldLevels, rows: range) -> Unrest:
        found = [Unrest(*[np.zeros(0, np.intp)] * 3), *self._unrest(batch, levels, rows)]
        return Unrest(*(rows.start + np.concatenate(parts) for parts in zip(*found, strict=True)))

    def _unrest(self, batch: BatchCells, levels: FieldLevels, rows: range) -> Iterator[Unrest]:
        numbers, evidence = self._evidence(batch, levels, rows)
        for by_subset in (True, False):
            chosen = self._by_subset[numbers] == by_subset
            subsets = batch.subsets(self._screen.dividers if by_subset else (), rows) if chosen.any() else None
            if subsets is None or not len(subsets.places):
                continue
            own = evidence[chosen].take(subsets.places, axis=1) if by_subset else evidence[chosen]
            sums, lines = running_sums(own, subsets.starts, _DROP), numbers[chosen]
            which, high = np.divmod(np.flatnonzero(sums > self._hints[lines, None]), len(subsets.places))
            is_last = subsets.ends[subsets.ends.searchsorted(high, "right")] == high + 1
            until = np.where(is_last, len(rows), subsets.places.take(high + 1, mode="clip"))
            places = subsets.places[high]
            yield Unrest(places[sums[which, high] > self._limits[lines[which]]], places, until)

    def _evidence(self, batch: BatchCells, levels: FieldLevels, rows: range) -> tuple[Array, Array]:
        """As the screen's, by merged line."""
        screen, (table, in_favour) = self._screen, self._tables(levels.bins)
        cells = batch.of(self.watch)
        own = cells.read(levels, rows)[0]
        numbers = np.flatnonzero(in_favour @ np.bincount(own, minlength=CELLS) > self._hints[: len(table)])
        more = screen.beside_cells(cells, rows, own, None)
        numbers, evidence = np.append(numbers, [*more]).astype(np.intp), table[numbers].take(own, axis=1)
        numbers[len(evidence) :] += len(table) - screen.in_tables
        return numbers, np.vstack([evidence, *more.values()]) if more else evidence

    def _tables_at(self, level_bins: int) -> tuple[Array, Array]:
        table = self._screen.tables(level_bins)[0]
        rounded_up = -(-table // self._divisors[: len(table), None])
        merged = np.array([rounded_up[own].max(axis=0) for own in self._in_tables], np.int16).reshape(-1, CELLS)
        return merged, merged.clip(0).astype(np.float64)


class BatchSieve:
    """Remembers each pass, for the later windows and partitions of a batch."""

    def __init__(self, sieves: Mapping[str, FieldSieve], batch: BatchCells) -> None:
        self.batch = batch
        self._sieves = sieves
        self._passes: dict[tuple[object, ...], tuple[range, Unrest]] = {}

    def may_find(self, name: str, levels: FieldLevels, rows: range, span: range, end_row: int) -> bool:
        """False if the screen is sure to find nothing in a span. Its partition's records end at `end_row`."""
        sieve = self._sieves[name]
        if self.batch.of(sieve.watch).is_plain:
            return False
        key = name, levels.bins, *levels.segments.items()
        covered, unrest = self._passes.get(key, (range(0), None))
        if unrest is None or rows.start < covered.start or rows.stop > covered.stop:
            # Other partitions can use a pass only if they are at the same level, as most are at that of history.
            first = sieve.watch.first_levels
            end = self.batch.frame.height if (levels.bins, levels.segments) == (first.bins, first.segments) else end_row
            covered = range(rows.start, min(end, rows.stop + _MOST_RECORDS))
            unrest = sieve.unrest(self.batch, levels, covered)
            self._passes[key] = covered, unrest
        return unrest.touches(rows, span)
