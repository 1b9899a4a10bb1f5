"""A batch's records as arrays for tracing: each value's cell, and each record's subsets. Each is made on first use."""

from collections.abc import Callable, Collection, Iterator, Mapping
from functools import cache
from typing import NamedTuple

import numpy as np
import polars as pl

from gatekeeper.columns.columns import OFFSET, SOUND
from gatekeeper.columns.decimals import measured
from gatekeeper.contract.value_models import BIN_WIDTH, BINS
from gatekeeper.findings.subset import Subset
from gatekeeper.judge.caching import cached_attribute
from gatekeeper.judge.records.rules import failed
from gatekeeper.judge.subsets import Divider
from gatekeeper.judge.tracing.chances import NEW_CODE, NOTHING, NULL, ORDINARY, UNPLACED, ZERO, bins_of
from gatekeeper.judge.tracing.groups import NO_GROUP, FrameAnswers, Groups
from gatekeeper.judge.tracing.traces import FieldLevels
from gatekeeper.judge.tracing.watches import Watch
from gatekeeper.judge.windows.measure import LARGEST, Array

_ORDERS_KEPT = 16
_READ_AHEAD = 4
"""Times the rows that were asked for."""


class SubsetOrder(NamedTuple):
    """The places among some rows, subset after subset. Each row is there once for every divider."""

    places: Array
    starts: Array
    ends: Array
    dividers: list[Divider]
    """Of each subset."""


class BatchCells:
    def __init__(self, frame: pl.DataFrame, grouped: Collection[str] = (), watched: Collection[str] = ()) -> None:
        """The other arguments are those of `FrameAnswers`."""
        self.frame = frame
        self._asked = asked = FrameAnswers(frame, grouped, watched)
        self._fields: dict[str, FieldCells] = {}
        # It holds no reference to the batch, since a gate seldom collects cycles.
        self.groups: Callable[[str], Groups] = cache(lambda column: Groups(frame.get_column(column), asked))
        self._orders: dict[tuple[tuple[Divider, ...], range], SubsetOrder] = {}

    def of(self, watch: Watch) -> "FieldCells":
        if watch.name not in self._fields:
            self._fields[watch.name] = FieldCells(self.frame, self._asked, self.groups, watch)
        return self._fields[watch.name]

    @cached_attribute
    def offsets(self) -> Array:
        return self.frame.get_column(OFFSET).to_numpy()

    def members(self, subset: Subset | None, rows: range) -> Array:
        """True for each of the rows that belongs to it."""
        if subset is None:
            return np.ones(len(rows), bool)
        column = Divider.of(subset).column
        if column not in self.frame or (group := self.groups(column).named(subset.digest)) is None:
            return np.zeros(len(rows), bool)
        own: Array = self.groups(column).by_row[rows.start : rows.stop] == group
        return own

    def subsets(self, dividers: tuple[Divider, ...], rows: range) -> SubsetOrder:
        """With no dividers, all the rows are one subset. The last answers are kept, since most fields ask the same."""
        if (order := self._orders.get((dividers, rows))) is None:
            if len(self._orders) >= _ORDERS_KEPT:
                self._orders.clear()
            order = self._orders[dividers, rows] = self._ordered(dividers, rows)
        return order

    def _ordered(self, dividers: tuple[Divider, ...], rows: range) -> SubsetOrder:
        if not dividers:
            return SubsetOrder(np.arange(len(rows)), np.array([0]), np.array([len(rows)]), [])
        places, counts, owners = [np.zeros(0, np.intp)], [np.zeros(0, np.intp)], []
        for divider in dividers:
            groups = self.groups(divider.column)
            if groups.count + groups.has_nulls <= 2:
                continue
            own = groups.by_row[rows.start : rows.stop]
            sizes = np.bincount(own)
            # One that has all the rows is no subset.
            if sizes[own[0]] < len(rows):
                places.append(own.argsort(kind="stable")[sizes[NO_GROUP] :])
                counts.append(sizes[1:][sizes[1:] > 0])
                owners += [divider] * len(counts[-1])
        ends = (sizes := np.concatenate(counts)).cumsum()
        return SubsetOrder(np.concatenate(places), ends - sizes, ends, owners)


class MovedRows(NamedTuple):
    """The values whose segment has moved by itself or is new, as some level reads them."""

    places: Array
    cells: Array
    scatter: Array


class FieldCells:
    def __init__(self, frame: pl.DataFrame, asked: FrameAnswers, groups: Callable[[str], Groups], watch: Watch) -> None:
        self._frame, self._asked, self._groups, self._watch = frame, asked, groups, watch
        self._series, marks = frame.get_column(watch.name), frame.get_column(failed(watch.field))
        self._sound = sound = frame.get_column(SOUND)
        self.broken: Array | None = (marks & sound).to_numpy() if watch.fail_share is not None and marks.any() else None
        """True where a value breaks the field's rules. None where none does."""
        self._read: dict[int, tuple[Mapping[str, float], range, Array, Array]] = {}
        """The last reading at each level, in bins."""

    @cached_attribute
    def has_only_ordinary_cells(self) -> bool:
        watch = self._watch
        if watch.magnitudes or (watch.learned and self._series.has_nulls()):
            return False
        return not watch.model.codes or watch.known_codes.issuperset(self._groups(watch.name).digests[1:])

    @property
    def is_plain(self) -> bool:
        """Whether no value of the batch can be evidence of any fault."""
        return self.broken is None and self.has_only_ordinary_cells

    @cached_attribute
    def left_out(self) -> Array | None:
        """True for the rows to which the field does not apply. None where it does to all."""
        applies = self._frame.get_column(self._watch.field.column.applies)
        return None if applies.all() and self._sound.all() else ~(applies & self._sound).to_numpy()

    @cached_attribute
    def numbers(self) -> Array:
        """NaN for a null. Sizes are cut, so that a value such as the largest double can be traced too."""
        series = measured(self._frame, self._watch.name) if self._series.dtype.is_decimal() else self._series
        numbers = series.to_numpy().astype(np.float64, copy=False)
        return numbers if series.dtype.is_integer() else numbers.clip(-LARGEST, LARGEST)

    @cached_attribute
    def segments(self) -> Groups | None:
        return self._groups(self._watch.segment.column) if self._watch.segment else None

    @cached_attribute
    def is_sized(self) -> Array:
        """True for the values that have a logarithm."""
        sized: Array = (self.numbers > 1 / LARGEST) | (self.numbers < -1 / LARGEST)
        return sized if self.left_out is None else sized & ~self.left_out

    @cached_attribute
    def _unsized(self) -> Array:
        return (~self.is_sized).nonzero()[0]

    @cached_attribute
    def is_round(self) -> Array:
        """True where a measure's last decimal is 0."""
        assert self._watch.tick
        tens = self.numbers * (0.1 / self._watch.tick)
        tens[self._unsized] = 0
        tens -= np.rint(tens)
        found: Array = np.abs(tens, out=tens) < 0.05
        return found

    @cached_attribute
    def is_foreign(self) -> Array | None:
        """By group, true for a segment whose size the model cannot tell. None where it can for all."""
        magnitudes = self._watch.magnitudes
        if not (self.segments and magnitudes and magnitudes.centres):
            return None
        foreign = [digest not in magnitudes.centres for digest in self.segments.digests]
        foreign[NO_GROUP] &= self.segments.has_nulls
        return np.array(foreign) if any(foreign) else None

    @cached_attribute
    def scatter(self) -> Array:
        """The logarithm of each value over its segment's centre. It means nothing where it is not sized."""
        magnitudes = self._watch.magnitudes
        assert magnitudes
        scatter: Array = np.abs(self.numbers)
        scatter[self._unsized] = 1
        np.log(scatter, out=scatter)
        if self.segments:
            centres = np.array([magnitudes.centres.get(digest, magnitudes.centre) for digest in self.segments.digests])
            scatter -= centres.take(self.segments.by_row)
        else:
            scatter -= magnitudes.centre
        return scatter

    @cached_attribute
    def unmoved(self) -> Array:
        """Each row's cell as if no segment had moved, and all were known."""
        cells = self._cells_of_numbers() if self._watch.magnitudes else self._cells_of_others()
        if self.left_out is not None:
            cells[self.left_out] = NOTHING
        return cells

    def _cells_of_numbers(self) -> Array:
        cells, unsized = bins_of(self.scatter), self._unsized
        cells[(self.numbers < 0).nonzero()[0]] += BINS
        if len(unsized):
            numbers = self.numbers.take(unsized)
            is_null = np.isnan(numbers)
            # Asking polars takes longer than all the rest, and is needed only to tell a null from a NaN.
            if np.count_nonzero(is_null) != self._series.null_count():
                is_null = self._asked.nulls(self._series).take(unsized)
            cells[unsized] = NOTHING + (ZERO - NOTHING) * (numbers == 0) + (NULL - NOTHING) * is_null
        return cells

    def _cells_of_others(self) -> Array:
        if self._watch.model.codes:
            groups = self._groups(self._watch.name)
            by_group = [ORDINARY if digest in self._watch.known_codes else NEW_CODE for digest in groups.digests]
            by_group[NO_GROUP] = NULL
            return np.array(by_group, np.int16).take(groups.by_row)
        if self._series.has_nulls():
            return np.array([ORDINARY, NULL], np.int16).take(self._asked.nulls(self._series))
        return np.full(len(self._series), ORDINARY, np.int16)

    def has_moves(self, levels: FieldLevels) -> bool:
        """Whether any segment of the batch may have moved, or is new."""
        return bool(self._watch.magnitudes and self.segments and (levels.segments or self.is_foreign is not None))

    def moved(self, segments: Mapping[str, float], rows: range, *levels_bins: int) -> Iterator[MovedRows]:
        """Among some rows, for each of some levels. Nothing if there are none."""
        assert self.segments
        foreign = np.zeros(self.segments.count, bool) if self.is_foreign is None else self.is_foreign
        by_group = np.where(foreign, np.nan, 0)
        if segments:
            by_group = np.array([*map(segments.get, self.segments.digests, by_group.tolist())])
        own = slice(rows.start, rows.stop)
        places = (by_group != 0).take(self.segments.by_row[own]).nonzero()[0]
        if not len(places):
            return
        groups, cells, unmoved = (one[own].take(places) for one in (self.segments.by_row, self.unmoved, self.scatter))
        moves, is_old = by_group.take(groups), ~foreign.take(groups)
        is_unknown, is_sized, signs = np.isnan(moves), cells < ZERO, cells // BINS * BINS
        for level in (bins * BIN_WIDTH for bins in levels_bins):
            # A segment may always come back to where history had it.
            is_back = is_old & (np.abs(unmoved - level) < np.abs(unmoved - level - moves))
            scatter = np.where(is_back | is_unknown, unmoved, unmoved - moves)
            is_unplaced = is_unknown & (np.abs(scatter - level) <= self._watch.beyond_any_segment)
            sized = np.where(is_unplaced, UNPLACED, bins_of(scatter) + signs)
            yield MovedRows(places, np.where(is_sized, sized, cells), scatter)

    def read(self, levels: FieldLevels, rows: range) -> tuple[Array, Array | None]:
        """The cell of each row and, for a measure, its scatter, less what its segment has moved."""
        if not self.has_moves(levels):
            own = slice(rows.start, rows.stop)
            return self.unmoved[own], self.scatter[own] if self._watch.magnitudes else None
        known, cells, scatter = self._read_ahead(levels, rows)
        own = slice(rows.start - known.start, rows.stop - known.start)
        return cells[own], scatter[own]

    def _read_ahead(self, levels: FieldLevels, rows: range) -> tuple[range, Array, Array]:
        """The next windows are likely to have the same levels. If no segment has moved, so are other partitions."""
        if last := self._read.get(levels.bins):
            segments, known, cells, scatter = last
            if known.start <= rows.start and rows.stop <= known.stop and segments == levels.segments:
                return known, cells, scatter
        known = range(len(self._series))
        if levels.segments:
            known = known[rows.start : rows.stop + _READ_AHEAD * len(rows)]
        cells, scatter = self.unmoved[known.start : known.stop].copy(), self.scatter[known.start : known.stop].copy()
        for places, moved_cells, moved_scatter in self.moved(levels.segments, known, levels.bins):
            cells[places], scatter[places] = moved_cells, moved_scatter
        self._read[levels.bins] = levels.segments, known, cells, scatter
        return known, cells, scatter
