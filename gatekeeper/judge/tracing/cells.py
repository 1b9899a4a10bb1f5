"""A batch's records as arrays for tracing: each value's cell, and each record's subsets. Each is made on first use."""

from collections.abc import Callable, Mapping
from functools import cache, lru_cache
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from gatekeeper.columns.columns import SOUND
from gatekeeper.columns.decimals import measured
from gatekeeper.contract.value_models import BIN_WIDTH, BINS
from gatekeeper.findings.subset import Subset
from gatekeeper.judge.caching import cached_attribute
from gatekeeper.judge.records.rules import failed
from gatekeeper.judge.subsets import Divider, value_digest
from gatekeeper.judge.tracing.chances import NEW_CODE, NOTHING, NULL, ORDINARY, UNPLACED, ZERO, bins_of
from gatekeeper.judge.tracing.traces import FieldLevels
from gatekeeper.judge.tracing.watches import Watch
from gatekeeper.judge.windows.measure import LARGEST, Array

NO_GROUP = 0
_SHORT = 100
_ORDERS_KEPT = 16
_remembered_digest = lru_cache(4096, typed=True)(value_digest)


def _digest(value: Any) -> str:
    return value_digest(value) if isinstance(value, str | bytes) and len(value) > _SHORT else _remembered_digest(value)


class Groups:
    """The values of one column as small numbers, which mean nothing outside the batch. Null is NO_GROUP."""

    def __init__(self, column: pl.Series) -> None:
        self._column = column
        if not column.dtype.is_integer():
            hashes = column.hash().to_numpy()
        else:
            hashes = (column.fill_null(0) if column.has_nulls() else column).to_numpy()
        filled = column.is_not_null().to_numpy() if column.has_nulls() else slice(None)
        ordered = np.sort(hashes[filled])
        distinct = np.append(ordered[:1], ordered[1:][ordered[1:] != ordered[:-1]])
        self.count = len(distinct) + 1
        self.keys = np.append(0, distinct.astype(np.int64))
        """By group, a number that stands for its value in any batch of this process."""
        self.by_row: Array = np.zeros(len(column), np.min_scalar_type(self.count))
        self.by_row[filled] = distinct.searchsorted(hashes[filled]) + 1 if len(distinct) > 1 else 1
        self._rows = np.zeros(self.count, np.int64)
        """By group, a row that has its value."""
        self._rows[self.by_row] = np.arange(len(column))

    def value(self, group: int) -> Any:
        return self._column[self._rows.item(group)]

    def digest(self, group: int) -> str:
        return _digest(self.value(group))

    @cached_attribute
    def digests(self) -> list[str]:
        """By group."""
        return ["", *map(_digest, self._column.gather(self._rows[1:]).to_list())]


class SubsetOrder(NamedTuple):
    """The places among some rows, subset after subset. Each row is there once for every divider."""

    places: Array
    starts: Array
    ends: Array
    dividers: list[Divider]
    """Of each subset."""


class BatchCells:
    def __init__(self, frame: pl.DataFrame) -> None:
        self.frame = frame
        self._fields: dict[str, FieldCells] = {}
        # It holds no reference to the batch, since a gate seldom collects cycles.
        self.groups: Callable[[str], Groups] = cache(lambda column: Groups(frame.get_column(column)))
        self._orders: dict[tuple[tuple[Divider, ...], range], SubsetOrder] = {}

    def of(self, watch: Watch) -> "FieldCells":
        if watch.name not in self._fields:
            self._fields[watch.name] = FieldCells(self.frame, self.groups, watch)
        return self._fields[watch.name]

    def members(self, subset: Subset | None, rows: range) -> Array:
        """True for each of the rows that belongs to it."""
        if subset is None:
            return np.ones(len(rows), bool)
        column = Divider.of(subset).column
        if column not in self.frame or subset.digest not in (groups := self.groups(column)).digests:
            return np.zeros(len(rows), bool)
        own: Array = groups.by_row[rows.start : rows.stop] == groups.digests.index(subset.digest)
        return own

    def subsets(self, dividers: tuple[Divider, ...], rows: range) -> SubsetOrder:
        """With no dividers, all the rows are one subset. The last answers are kept, since most fields ask the same."""
        if (dividers, rows) not in self._orders:
            self._orders = dict([*self._orders.items()][-_ORDERS_KEPT:])
            self._orders[dividers, rows] = self._ordered(dividers, rows)
        return self._orders[dividers, rows]

    def _ordered(self, dividers: tuple[Divider, ...], rows: range) -> SubsetOrder:
        if not dividers:
            return SubsetOrder(np.arange(len(rows)), np.array([0]), np.array([len(rows)]), [])
        places, counts, owners = [np.zeros(0, np.intp)], [np.zeros(0, np.intp)], []
        for divider in dividers:
            groups = self.groups(divider.column)
            own = groups.by_row[rows.start : rows.stop]
            sizes = np.bincount(own) if groups.count > 1 else None
            # One that has all the rows is no subset.
            if sizes is not None and sizes.max() < len(rows):
                places.append(own.argsort(kind="stable")[sizes[NO_GROUP] :])
                counts.append(sizes[1:][sizes[1:] > 0])
                owners += [divider] * len(counts[-1])
        ends = np.concatenate(counts).cumsum()
        return SubsetOrder(np.concatenate(places), ends - np.concatenate(counts), ends, owners)


class FieldCells:
    def __init__(self, frame: pl.DataFrame, groups: Callable[[str], Groups], watch: Watch) -> None:
        self._frame, self._groups, self._watch = frame, groups, watch
        self._series, marks = frame.get_column(watch.name), frame.get_column(failed(watch.field))
        self._sound = sound = frame.get_column(SOUND)
        self.broken: Array | None = (marks & sound).to_numpy() if watch.fail_share is not None and marks.any() else None
        """True where a value breaks the field's rules. None where none does."""

    @cached_attribute
    def is_plain(self) -> bool:
        """Whether no value of the batch can be evidence of any fault."""
        watch = self._watch
        if self.broken is not None or watch.magnitudes or (watch.learned and self._series.has_nulls()):
            return False
        return not watch.model.codes or watch.known_codes.issuperset(self._groups(watch.name).digests[1:])

    @cached_attribute
    def applies(self) -> Array:
        found: Array = (self._frame.get_column(self._watch.field.column.applies) & self._sound).to_numpy()
        return found

    @cached_attribute
    def numbers(self) -> Array:
        """NaN for a null. Sizes are cut, so that a value such as the largest double can be traced too."""
        series = measured(self._frame, self._watch.name) if self._series.dtype.is_decimal() else self._series
        return series.to_numpy().astype(np.float64, copy=False).clip(-LARGEST, LARGEST)

    @cached_attribute
    def segments(self) -> Groups | None:
        return self._groups(self._watch.segment.column) if self._watch.segment else None

    @cached_attribute
    def is_sized(self) -> Array:
        """True for the values that have a logarithm."""
        sized: Array = (np.abs(self.numbers) > 1 / LARGEST) & self.applies
        return sized

    @cached_attribute
    def is_round(self) -> Array:
        """True where a measure's last decimal is 0."""
        assert self._watch.tick
        tens = np.where(self.is_sized, self.numbers, 0) * (0.1 / self._watch.tick)
        found: Array = np.abs(tens - tens.round()) < 0.05
        return found

    @cached_attribute
    def is_foreign(self) -> Array | None:
        """By group, true for a segment whose size the model cannot tell. None where it can for all."""
        magnitudes = self._watch.magnitudes
        if not (self.segments and magnitudes and magnitudes.centres):
            return None
        foreign = np.array([digest not in magnitudes.centres for digest in self.segments.digests])
        foreign[NO_GROUP] &= not self.segments.by_row.all()
        return foreign if foreign.any() else None

    @cached_attribute
    def scatter(self) -> Array:
        """The logarithm of each value over its segment's centre. It means nothing where it is not sized."""
        magnitudes = self._watch.magnitudes
        assert magnitudes
        logarithms: Array = np.log(np.where(self.is_sized, np.abs(self.numbers), 1))
        if not self.segments:
            return logarithms - magnitudes.centre
        centres = np.array([magnitudes.centres.get(digest, magnitudes.centre) for digest in self.segments.digests])
        logarithms -= centres.take(self.segments.by_row)
        return logarithms

    @cached_attribute
    def unmoved(self) -> Array:
        """Each row's cell as if no segment had moved, and all were known."""
        if self._watch.magnitudes:
            cells = bins_of(self.scatter)
            cells[self.numbers < 0] += BINS
            if self.is_sized.all():
                return cells
            cells[~self.is_sized] = NOTHING
            cells[self.numbers == 0] = ZERO
        elif self._watch.model.codes:
            groups = self._groups(self._watch.name)
            by_group = [ORDINARY if digest in self._watch.known_codes else NEW_CODE for digest in groups.digests]
            cells = np.array(by_group, np.int16).take(groups.by_row)
        else:
            cells = np.full(len(self._series), ORDINARY, np.int16)
        if self._series.has_nulls():
            cells[self._series.is_null().to_numpy()] = NULL
        cells[~self.applies] = NOTHING
        return cells

    def has_moves(self, levels: FieldLevels) -> bool:
        """Whether `read` depends on the levels."""
        return bool(self._watch.magnitudes and self.segments and (levels.segments or self.is_foreign is not None))

    def moves(self, segments: Mapping[str, float], rows: range) -> Array | None:
        """For each row, how far its segment has moved by itself, or NaN if nobody knows. None where all are 0."""
        if not self.segments or (not segments and self.is_foreign is None):
            return None
        unknown = np.zeros(self.segments.count) if self.is_foreign is None else np.where(self.is_foreign, np.nan, 0)
        by_group = np.array([*map(segments.get, self.segments.digests, unknown)]) if segments else unknown
        found: Array = by_group.take(self.segments.by_row[rows.start : rows.stop])
        return found

    def read(self, levels: FieldLevels, rows: range) -> tuple[Array, Array | None]:
        """The cell of each row and, for a measure, its scatter, less what its segment has moved."""
        own = slice(rows.start, rows.stop)
        cells, scatter = self.unmoved[own], self.scatter[own] if self._watch.magnitudes else None
        if scatter is None or (moves := self.moves(levels.segments, rows)) is None:
            return cells, scatter
        assert self.segments
        is_new = False if self.is_foreign is None else self.is_foreign.take(self.segments.by_row[own])
        # A segment may always come back to where history had it.
        level = levels.bins * BIN_WIDTH
        is_back = ~np.asarray(is_new) & (np.abs(scatter - level) < np.abs(scatter - level - moves))
        scatter = np.where(is_back | np.isnan(moves), scatter, scatter - moves)
        is_placed = ~np.isnan(moves) | (np.abs(scatter - level) > self._watch.beyond_any_segment)
        sized = np.where(~is_placed, UNPLACED, bins_of(scatter) + cells // BINS * BINS)
        return np.where(cells < ZERO, sized, cells), scatter
