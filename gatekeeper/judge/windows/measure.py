"""Measure: a window's records to the summaries of each field that rules and checks decide on.

A polars query for each window would cost more than all the checks together. So `BatchValues` prepares a column once for
all the windows of a batch, and a `WindowSample` is a slice of it whose summaries are worked out on first use.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Collection, Sequence
from functools import cache
from operator import sub
from typing import Any, NamedTuple, cast

import numpy as np
import polars as pl
from numpy.typing import NDArray

from gatekeeper.columns.columns import NUMBERS, OFFSET, SOUND, TIMES, TIMESTAMP_MS, WRITER, ColumnSpec, FieldType
from gatekeeper.columns.decimals import measured
from gatekeeper.contract.profile import Levels
from gatekeeper.judge.caching import cached_attribute

ABSENT: Any = object()
"""Stands for a record that is in none of a field's statistics."""
LARGEST = 1e100
"""Magnitudes are cut to this, so that no sum or square overflows."""
_FEW_CODES = 32
"""Up to this many texts are each looked up by their hash, which costs less than converting the whole column."""

Array = NDArray[Any]
ENOUGH_VALUES = 20
"""With fewer values of a field than this, or than half a window, its statistics are noise and it cannot fail."""
_BLOCK_VALUES = 5
_FEW_WRITERS = 8
_SAMPLED_ROWS, _STRETCH_ROWS = 200, 20


def _hash_column(name: str) -> str:
    return f"__gk_hash:{name}"


def hashes(columns: Collection[ColumnSpec]) -> list[pl.Expr]:
    """Columns that spare `FieldValues` its dearest step, for rows that will be measured again and again."""
    texts = {column.name: None for column in columns if column.dtype == pl.String}
    return [pl.col(name).hash().alias(_hash_column(name)) for name in texts]


def _is_numeric(column: ColumnSpec) -> bool:
    return column.type in NUMBERS or column.type is FieldType.TIMESTAMP


def _is_hashed(column: ColumnSpec) -> bool:
    return not _is_numeric(column) and column.type is not FieldType.BOOLEAN


class CountedRows:
    """The rows of a batch that enter a field's statistics, where those are not all."""

    def __init__(self, series: pl.Series) -> None:
        self.series, self.marks = series, series.to_numpy()
        self.before = _running_total(self.marks)


class FieldValues:
    """One field's values over a batch. A row of a repeated field has several, and those not null are `present`."""

    def __init__(
        self, column: ColumnSpec, series: pl.Series, counted: CountedRows | None, hashed: pl.Series | None
    ) -> None:
        """`hashed` is the field's column of `hashes`, if the batch has that."""
        self.column = column
        self._series = values = series = _as_numbers(series, column)
        self._counted = self.values_before = None
        """For each row, how many values come before it. None where each row has one."""
        if counted:
            self._counted, self.values_before = counted.marks, counted.before
            values, hashed = series.filter(counted.series), None if hashed is None else hashed.filter(counted.series)
        if column.repeated:
            lengths = series.list.len()
            lengths = lengths.fill_null(0) if lengths.has_nulls() else lengths
            self.values_before = _running_total(lengths.to_numpy() * (counted.marks if counted else 1))
            values = values.explode(empty_as_null=False, keep_nulls=False)
        self.dropped_non_finite = _has_extremes(values)
        if self.dropped_non_finite:
            # NaN and infinity are left to the record rules: they would spoil any order.
            finite = values.is_finite().fill_null(True)
            values = values.filter(finite).clip(-LARGEST, LARGEST)
            kept_before = _running_total(finite.to_numpy())
            self.values_before = kept_before if self.values_before is None else kept_before[self.values_before]
        self.is_numeric, self._is_hashed = _is_numeric(column), _is_hashed(column)
        self._values, self.filled = values, None
        """For each value, whether it is present. None where all are."""
        self.present_before = None
        """For each value, how many present ones come before it."""
        if values.has_nulls():
            is_filled = values.is_not_null() if hashed is None else hashed != _hash_of(None)
            self.filled, self._is_filled = is_filled.to_numpy(), is_filled
            self.present_before = _running_total(self.filled)
            hashed = None if hashed is None else hashed.filter(is_filled)
        if hashed is None:
            hashed = self._present.hash() if self._is_hashed else self._present
        self.numbers: Array = hashed.to_numpy()
        """The present values. Text and the like stand as hashes, which never leave this process."""
        self._by_hash: dict[int, Any] = {}

    @cached_attribute
    def _present(self) -> pl.Series:
        return self._values if self.filled is None else self._values.filter(self._is_filled)

    def bounds(self, rows: Array) -> tuple[Array, Array]:
        """For each of these rows, how many values come before it: of all, and of those present."""
        values = rows if self.values_before is None else self.values_before[rows]
        return values, values if self.present_before is None else self.present_before[values]

    def value(self, place: int) -> Any:
        return self._present[place]

    def values_of(self, numbers: Array) -> list[Any]:
        """What some of `numbers` stand for."""
        found: list[Any] = numbers.tolist()
        if not self._is_hashed:
            return found
        if unknown := {*found}.difference(self._by_hash):
            if len(self._by_hash) + len(unknown) > _FEW_CODES:
                self._by_hash = dict(zip(self.numbers.tolist(), self._present.to_list(), strict=True))
            else:
                self._by_hash |= {one: self.value(int((self.numbers == one).argmax())) for one in unknown}
        return [*map(self._by_hash.__getitem__, found)]

    @cached_attribute
    def distinct(self) -> tuple[Array, list[Any]]:
        """Each of `numbers` once, in order, and what they stand for."""
        if self.numbers.dtype == np.bool_:
            return np.array([False, True]), [False, True]
        ordered = np.sort(self.numbers)
        numbers = np.concatenate((ordered[:1], ordered[1:][ordered[1:] != ordered[:-1]]))
        return numbers, self.values_of(numbers)

    def marks(self, chosen: Sequence[int]) -> Array:
        """True for the present values that are among some of the `distinct` ones, given by their places."""
        numbers = self.distinct[0]
        found: Array = (
            self.numbers == numbers[chosen[0]] if len(chosen) == 1 else np.isin(self.numbers, numbers[chosen])
        )
        return found

    @cached_attribute
    def is_zero(self) -> Array:
        found: Array = self.numbers == 0
        return found

    @cached_attribute
    def zeros(self) -> int:
        return int(np.count_nonzero(self.is_zero))

    @property
    def is_empty(self) -> Array:
        """True for the present values that are empty text."""
        found: Array = self.numbers == _hash_of("")
        return found

    @cached_attribute
    def is_repeated(self) -> Array:
        """For each present value but the last, whether the next one equals it."""
        same: Array = self.numbers[1:] == self.numbers[:-1]
        return same

    @cached_attribute
    def repeats(self) -> bytes:
        """The same as bytes, since searching those finds a run at once."""
        return self.is_repeated.tobytes()

    @cached_attribute
    def null_marks(self) -> bytes:
        """For each value, 1 where it is null."""
        return bytes(len(self.numbers)) if self.filled is None else (~self.filled).tobytes()

    def classes_at(self, rows: Array, classify: Callable[[Array], Array], null: int, absent: int) -> Array:
        """The class of each of these rows of a field that is not repeated. `classify` gives those of `numbers`."""
        if self.values_before is None and self.present_before is None:
            return classify(self.numbers[rows])
        (values, present), (values_after, present_after) = self.bounds(rows), self.bounds(rows + 1)
        found, is_present = np.where(values < values_after, null, absent), present < present_after
        found[is_present] = classify(self.numbers[present[is_present]])
        return found

    def at(self, rows: Array) -> list[Any]:
        """The value, null or ABSENT of each of these rows of a field that is not repeated."""
        if self.values_before is None and self.present_before is None:
            return self.values_of(self.numbers[rows])
        starts, ends = rows, rows + 1
        if self.values_before is not None:
            starts, ends = self.values_before[starts], self.values_before[ends]
        found = [None if has_value else ABSENT for has_value in (starts < ends).tolist()]
        if self.present_before is not None:
            starts, ends = self.present_before[starts], self.present_before[ends]
        places = (starts < ends).nonzero()[0]
        for place, value in zip(places.tolist(), self.values_of(self.numbers[starts[places]]), strict=True):
            found[place] = value
        return found

    @cached_attribute
    def floats_by_row(self) -> Array:
        """The value of every row of a numeric field, with NaN for both null and ABSENT."""
        if self.values_before is None and self.filled is None:
            return self.numbers.astype(np.float64, copy=False)
        floats = self._series.cast(pl.Float64).to_numpy()
        usable = np.isfinite(floats) if self._counted is None else np.isfinite(floats) & self._counted
        return np.where(usable, floats.clip(-LARGEST, LARGEST), np.nan)


def _running_total(counts: Array) -> Array:
    """For each place and for the end, the sum of the counts before it."""
    totals = np.zeros(len(counts) + 1, np.int64)
    counts.cumsum(out=totals[1:])
    return totals


def _mapped(places: slice, before: Array) -> slice:
    return slice(before.item(places.start), before.item(places.stop))


def _as_numbers(series: pl.Series, column: ColumnSpec) -> pl.Series:
    """Numbers for everything that has an order, since they are the cheapest to take out and to compare."""
    if column.type not in TIMES:
        return series
    return series.cast(pl.List(pl.Int64) if column.repeated else pl.Int64)


def _has_extremes(series: pl.Series) -> bool:
    if not series.dtype.is_float():
        return False
    # Only the sum shows a NaN.
    extremes: list[Any] = [series.sum(), series.min(), series.max()]
    return not all(abs(value or 0) <= LARGEST for value in extremes)


@cache
def _hash_of(text: str | None) -> int:
    return int(pl.Series([text], dtype=pl.String).hash()[0])


def quantile(ordered: Sequence[float] | pl.Series, share: float) -> float:
    """The value nearest in rank."""
    return ordered[round(share * (len(ordered) - 1))]


def at_share(ordered: Sequence[float], share: float) -> float:
    """A quantile as fixed checks pick it from their summaries, so that a window like its baseline shows no shift."""
    return ordered[int(share * len(ordered))]


def levels_of(ordered: Sequence[float]) -> Levels:
    """The p10, p50 and p90. Ties in rank go another way than in `quantile`, and stored baselines depend on it."""
    last = len(ordered) - 1
    tenth = (last + 5) // 10
    return float(ordered[tenth]), float(ordered[last // 2]), float(ordered[last - tenth])


@cache
def sampled_rows(length: int) -> Array:
    """A few hundred of a window's rows at most: enough for a share, at a fraction of the cost.

    They come in stretches, since every n-th would miss some of n producers that take turns.
    """
    stride = _STRETCH_ROWS * length // _SAMPLED_ROWS
    if stride < 2 * _STRETCH_ROWS:
        return np.arange(length)
    return np.concatenate([np.arange(end - _STRETCH_ROWS, end) for end in range(length, _STRETCH_ROWS - 1, -stride)])


def _python_view(numbers: Array) -> Sequence[Any]:
    """A view that gives Python's own numbers, which can be stored, shown and bisected as a list's can."""
    return cast(Sequence[Any], numbers.data)


class FieldSample:
    """One field in one window."""

    def __init__(self, source: FieldValues, rows: slice, enough: int) -> None:
        self.source, self.column, self.enough = source, source.column, enough
        values = rows if source.values_before is None else _mapped(rows, source.values_before)
        present = values if source.present_before is None else _mapped(values, source.present_before)
        self.rows, self._values, self._present = rows, values, present
        self.total: int = values.stop - values.start
        """How many values there are, null or not."""
        self.count: int = present.stop - present.start
        """How many of them are present."""
        self.nulls = self.total - self.count

    @property
    def may_omit_non_finite(self) -> bool:
        """Whether NaN or infinity may have been left out of `total` and of every summary."""
        return self.source.dropped_non_finite

    def share(self, count: int) -> float | None:
        """Of the values that are present. None where they are too few to tell."""
        return count / self.count if self.count >= self.enough else None

    def at(self, rows: Array) -> list[Any]:
        """The value, null or ABSENT of each of these rows of the window."""
        return self.source.at(rows + self.rows.start)

    @property
    def numbers(self) -> Array:
        return self.source.numbers[self._present]

    @cached_attribute
    def present(self) -> Sequence[Any]:
        """The values that are not null, in the order of the records."""
        return _python_view(self.numbers) if self.source.is_numeric else self.source.values_of(self.numbers)

    def value(self, place: int) -> Any:
        """One of `present`, without the cost of them all."""
        return self.source.value(self._present.start + place)

    @cached_attribute
    def repeats(self) -> bytes:
        """For each of `present` but the last, 1 where the next one equals it."""
        return self.source.repeats[self._present.start : self._present.stop - 1] if self.count else b""

    @property
    def has_differing_values(self) -> bool:
        return 0 in self.repeats

    def trailing_run(self, carried: int) -> int:
        """The run of one value with which the window ends.

        One that fills the window is taken to go on from the window before. That way no value has to be stored.
        """
        if not self.count:
            return carried
        last: int = self._present.stop - 1
        last_change = self.source.repeats.rfind(0, self._present.start, last)
        return self.count + carried if last_change < 0 else last - last_change

    def trailing_nulls(self, carried: int) -> int:
        """The same for a run of nulls, which is 0 where the window ends with a value."""
        if not self.count:
            return self.total + carried
        end: int = self._values.stop
        return end - 1 - self.source.null_marks.rfind(0, 0, end) if self.nulls else 0

    @property
    def null_marks(self) -> bytes:
        return self.source.null_marks[self._values]

    @cached_attribute
    def counts(self) -> dict[Any, int]:
        """How often each value occurs, in no particular order."""
        if not self.count:
            return {}
        ordered = np.asarray(self.ordered)
        ends = (ordered[1:] != ordered[:-1]).nonzero()[0].tolist()
        ends.append(self.count - 1)
        values = self.source.values_of(ordered[ends])
        return dict(zip(values, map(sub, ends, [-1, *ends]), strict=False))

    @property
    def empty(self) -> int:
        """How many of the values are empty text."""
        return int(np.count_nonzero(self.numbers == _hash_of("")))

    def commonest_first(self) -> list[Any]:
        return sorted(self.counts, key=lambda value: (-self.counts[value], value))

    @property
    def mean(self) -> float:
        return float(self.numbers.sum(dtype=np.float64)) / self.count

    @cached_attribute
    def ordered(self) -> Sequence[float]:
        ordered = self.source.numbers[self._present].copy()
        ordered.sort()
        return _python_view(ordered)

    @cached_attribute
    def nonzero(self) -> Sequence[float]:
        """The sorted values without zeros. Zero often stands for "none", and survives every change of scale."""
        ordered = self.ordered
        if not self.count or ordered[0] > 0:
            return ordered
        first, end = bisect_left(ordered, 0), bisect_right(ordered, 0)
        if first == 0 or first == end:
            return ordered[end - first :]
        return _python_view(np.concatenate([ordered[:first], ordered[end:]]))

    @cached_attribute
    def levels(self) -> Levels | None:
        nonzero = self.nonzero
        return levels_of(nonzero) if len(nonzero) >= self.enough else None

    @cached_attribute
    def blocks(self) -> Array:
        """The median of every five non-zero values, the last of them ending with the window."""
        values = self.numbers
        values = values if len(self.nonzero) == self.count else values[values != 0]
        blocks = values[len(values) % _BLOCK_VALUES :].reshape(-1, _BLOCK_VALUES).astype(np.float64)
        blocks.sort()
        return blocks[:, _BLOCK_VALUES // 2]


class BatchValues:
    """The columns of consecutive records. Each is prepared when it is first asked for."""

    def __init__(
        self, frame: pl.DataFrame, clock: ColumnSpec | None, window_size: int, counted: pl.Series | None = None
    ) -> None:
        """`counted` is true for the rows that enter statistics; by default, the sound ones."""
        self.enough = min(ENOUGH_VALUES, max(1, window_size // 2))
        self.clock = None if clock is None or clock.sensitive else clock
        self.frame = frame
        self.window_size = window_size
        self.counted = frame.get_column(SOUND) if counted is None else counted
        self._fields: dict[str, FieldValues] = {}

    def field(self, column: ColumnSpec) -> FieldValues:
        found = self._fields.get(column.name)
        if found is None:
            frame, counted = self.frame, self._counted_rows
            applies = frame.get_column(column.applies)
            if not applies.all() and (own := applies & self.counted).sum() != self.counted.sum():
                counted = CountedRows(own)
            hashed = frame.get_column(_hash_column(column.name), default=None) if _is_hashed(column) else None
            found = self._fields[column.name] = FieldValues(column, measured(frame, column.name), counted, hashed)
        return found

    @cached_attribute
    def _counted_rows(self) -> CountedRows | None:
        return None if self.counted.all() else CountedRows(self.counted)

    @cached_attribute
    def sent_ms(self) -> Array:
        stamps = self.frame.get_column(TIMESTAMP_MS)
        return (stamps.fill_null(-1) if stamps.has_nulls() else stamps).to_numpy()

    @cached_attribute
    def has_one_writer(self) -> bool:
        """False says nothing of any one window."""
        writers = self.frame.get_column(WRITER)
        return writers.null_count() == len(writers) or (not writers.has_nulls() and (writers == writers.head(1)).all())

    def by_writer(self) -> dict[str, "BatchValues"]:
        """With only one schema id's records in their statistics, if the batch has a few such ids."""
        if self.has_one_writer:
            return {}
        writers = self.frame.get_column(WRITER)
        distinct = writers.unique().drop_nulls().to_list()
        return {
            one: BatchValues(self.frame, self.clock, self.window_size, self.counted & writers.eq_missing(one))
            for one in (distinct if len(distinct) <= _FEW_WRITERS else ())
        }


class Leads(NamedTuple):
    """What a survey has left to look at in one window."""

    rules: list[int]
    """The stated rules that may fail, by their places among those."""
    checks: dict[str, list[int]] | None
    """By field, the same for its learned checks, where there are any. None where all have to be read."""
    writers: dict[str, tuple[BatchValues, "Leads"]]
    """By schema id, its records alone, and what is left of the checks that hold for any sender."""


class WindowSample:
    """All the fields of one window: the last `size` records, or as many of them as are still known."""

    def __init__(
        self, batch: BatchValues, start: int, end: int, *, full: bool = True, new: int = 0, earlier: int = 0
    ) -> None:
        """`earlier` of the batch's rows before `start` are of the same partition, and known however it is batched."""
        self._earlier = earlier
        self.full = full
        """False for an early verdict, which is given before the window's last record has come."""
        self.new = new
        """How many of the records, at the end, are getting their verdict now."""
        self.length = end - start
        self.enough = batch.enough
        self.shared: dict[object, Any] = {}
        """What checks have worked out and need again, such as the reading that both fields of a pair have."""
        self.batch = batch
        self.left_out: dict[str, float] = {}
        """By field, the share of the window's values that `without` has taken out."""
        self.leads: Leads | None = None
        """None unless it was surveyed. They hold for no field in `left_out`."""
        self._rests: dict[tuple[tuple[str, bytes, bool], ...], WindowSample] = {}
        self._rows = slice(start, end)
        self._samples: dict[str, FieldSample] = {}
        self._whole = batch, self._rows, self._samples
        """Where the fields are measured of which nothing is left out."""

    def of(self, column: ColumnSpec) -> FieldSample:
        name = column.name
        batch, rows, samples = (self.batch, self._rows, self._samples) if name in self.left_out else self._whole
        sample = samples.get(name)
        if sample is None:
            sample = samples[name] = FieldSample(batch.field(column), rows, self.enough)
        return sample

    def column(self, name: str) -> pl.Series:
        """One of `rows`, without the cost of them all."""
        return self.batch.frame.get_column(name).slice(self._rows.start, self.length)

    def only(self, chosen: pl.Series) -> "WindowSample":
        """The window with only these records in its statistics. They do not adjoin the window before."""
        batch = BatchValues(self.rows, self.batch.clock, self.batch.window_size, self.counted & chosen)
        return WindowSample(batch, 0, self.length, full=False)

    def surveyed_writer(self, writer: str | None) -> "WindowSample | None":
        """`only` the records of a schema id, if a survey has them ready."""
        if not self.leads or self.left_out or writer not in self.leads.writers:
            return None
        values, leads = self.leads.writers[writer]
        part = WindowSample(values, self._rows.start, self._rows.stop, full=False)
        part.leads = leads
        return part

    def without(self, values: Sequence[tuple[ColumnSpec, str, Array]], skewed: Collection[str] = ()) -> "WindowSample":
        """The window as if some rows lacked some fields. Each has the name of its `failed`, and true for those.

        What is left of the `skewed` fields is of another mix of sizes, so they count as left out whole.
        """
        if not values:
            return self
        key = tuple((column.name, rows.tobytes(), column.name in skewed) for column, _, rows in values)
        if key not in self._rests:
            first, length = self._rows.start - self._earlier, self._earlier + self.length
            frame = self.batch.frame.slice(first, length)
            for column, failed, rows in values:
                kept = pl.Series(np.concatenate((np.ones(self._earlier, bool), ~rows)))
                # In place, since a query would take time for every column of the frame.
                for name in (column.applies, failed):
                    frame.replace_column(frame.get_column_index(name), frame.get_column(name) & kept)
            batch = BatchValues(
                frame, self.batch.clock, self.batch.window_size, self.batch.counted.slice(first, length)
            )
            batch.has_one_writer = self.batch.has_one_writer
            rest = WindowSample(batch, self._earlier, length, full=self.full, new=self.new, earlier=self._earlier)
            rest.left_out = {column.name: int(np.count_nonzero(rows)) / len(rows) for column, _, rows in values}
            rest.left_out |= dict.fromkeys(skewed, 1.0)
            rest.leads = self.leads
            rest._whole = self.batch, self._rows, self._samples
            self._rests[key] = rest
        return self._rests[key]

    @cached_attribute
    def rows(self) -> pl.DataFrame:
        return self.batch.frame.slice(self._rows.start, self.length)

    @cached_attribute
    def earlier_rows(self) -> pl.DataFrame:
        """The records just before the window, whatever their verdicts. There may be none."""
        return self.batch.frame.slice(self._rows.start - self._earlier, self._earlier)

    @cached_attribute
    def counted(self) -> pl.Series:
        """True for the rows that enter statistics."""
        return self.batch.counted.slice(self._rows.start, self.length)

    @cached_attribute
    def new_offsets(self) -> pl.Series:
        return self.column(OFFSET).slice(-self.new)

    @cached_attribute
    def sent_ms(self) -> Array:
        """The Kafka timestamps, with -1 for a record that has none."""
        return self.batch.sent_ms[self._rows]

    @property
    def has_timestamps(self) -> bool:
        return bool(self.sent_ms.item(-1) >= 0 or self.sent_ms.max() >= 0)

    @cached_attribute
    def at_ms(self) -> int | None:
        """When the window ends, by event time or else by Kafka's. A median, so that one wrong time cannot move it."""
        clock = self.batch.clock
        if clock and (instants_us := sorted(self.of(clock).present[-_BLOCK_VALUES:])):
            return int(instants_us[len(instants_us) // 2] // 1000)
        sent = sorted(ms for ms in self.sent_ms[-_BLOCK_VALUES:].tolist() if ms >= 0)
        return sent[len(sent) // 2] if sent else None
