"""Whether a table or one of its records is past a limit, found before anything is built from it."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from gatekeeper.columns.columns import TOO_LONG, TOO_MANY_VALUES
from gatekeeper.files.typed_values import plain
from gatekeeper.findings.finding import Finding
from gatekeeper.findings.record_kinds import ReadingKind
from gatekeeper.limits import MAX_FIELDS, MAX_NAME_CHARS, MAX_RECORD_CHARS, MAX_RECORD_VALUES
from gatekeeper.wording import long_name

FEWER_FIELDS = "keep only the fields that are needed, and shorten their names"
LONG_JSON_CHARS = 2 * MAX_RECORD_VALUES
"""JSON takes two characters for a value, so no shorter text can hold too many."""
_AT_ONCE = 2**22

_Counts = NDArray[np.int64] | int


def names_problem(names: Collection[str], holder: str) -> str | None:
    if len(names) > MAX_FIELDS:
        return f"{holder} has more than the limit of {MAX_FIELDS:,} fields"
    longest = max(names, key=len, default="")
    return f"in {holder}, {long_name(longest)}" if len(longest) > MAX_NAME_CHARS else None


def keys_fault(record: Any) -> Finding | None:
    """Only a record's own keys are sure to be fields. Those further in may be a map's."""
    problem = names_problem(record, "the record") if type(record) is dict else None
    return ReadingKind.NAMES_OVER_LIMIT.finding(problem=problem) if problem else None


def field_names(fields: Iterable[tuple[str, object]]) -> Iterator[str]:
    """Of a frame's columns, and of every field inside them."""
    for name, dtype in fields:
        yield name
        while isinstance(dtype, pl.List | pl.Array | pl.Map):
            dtype = dtype.value if isinstance(dtype, pl.Map) else dtype.inner
        if isinstance(dtype, pl.Struct):
            yield from field_names((one.name, one.dtype) for one in dtype.fields)


@dataclass(frozen=True)
class RowSizes:
    values: NDArray[np.int64]
    text_bytes: NDArray[np.int64]

    @classmethod
    def of(cls, frame: pl.DataFrame) -> "RowSizes":
        zeros = np.zeros(frame.height, np.int64)
        values, text_bytes = _sizes_of_all(frame)
        return cls(zeros + values, zeros + text_bytes)

    def faults(self) -> dict[int, Finding]:
        found = dict.fromkeys(np.flatnonzero(self.values > MAX_RECORD_VALUES).tolist(), TOO_MANY_VALUES)
        return found | dict.fromkeys(np.flatnonzero(self.text_bytes > MAX_RECORD_CHARS).tolist(), TOO_LONG)


def _sizes_of_all(columns: pl.DataFrame) -> tuple[_Counts, _Counts]:
    values: _Counts = 1
    text_bytes: _Counts = 0
    for column in columns:
        own_values, own_bytes = _sizes(column)
        values, text_bytes = values + own_values, text_bytes + own_bytes
    return values, text_bytes


def _sizes(column: pl.Series) -> tuple[_Counts, _Counts]:
    """Each row's count of values and bytes of text. A plain number holds for every row."""
    column = plain(column)
    dtype = column.dtype
    if isinstance(dtype, pl.String | pl.Binary):
        return 1, _numbers(column.str.len_bytes() if dtype == pl.String else column.bin.size())
    if isinstance(dtype, pl.Struct):
        return _sizes_of_all(column.struct.unnest())
    if not isinstance(dtype, pl.List):
        return 1, 0
    lengths = _numbers(column.list.len())
    if dtype.inner.is_numeric():
        return 1 + lengths, 0
    # A row that is too long already is not looked into.
    looked_at = np.where(lengths > MAX_RECORD_VALUES, 0, lengths)
    values, text_bytes = _sizes(column.filter(pl.Series(looked_at > 0)).explode())
    return 1 + lengths - looked_at + _by_row(values, looked_at), _by_row(text_bytes, looked_at)


def _numbers(counts: pl.Series) -> NDArray[np.int64]:
    return np.asarray(counts.fill_null(0).to_numpy(), np.int64)


def _by_row(of_items: _Counts, lengths: NDArray[np.int64]) -> NDArray[np.int64]:
    if isinstance(of_items, int):
        return of_items * lengths
    ends: NDArray[np.int64] = np.concatenate([[0], of_items.cumsum()])[lengths.cumsum()]
    return np.asarray(np.diff(ends, prepend=0), np.int64)


class JsonMeter:
    """Finds where one JSON array or object ends and counts its values, in pieces, without building any of them."""

    def __init__(self) -> None:
        self.chars = 0
        self._values = 1
        self._depth = 0
        self._in_string = False
        self._escaped = False
        self._last = 0

    @property
    def fault(self) -> Finding | None:
        return (
            TOO_LONG if self.chars > MAX_RECORD_CHARS else TOO_MANY_VALUES if self._values > MAX_RECORD_VALUES else None
        )

    def feed(self, text: str) -> int | None:
        """Where in this piece the value ends, if it does."""
        for start in range(0, len(text), _AT_ONCE):
            if (end := self._feed(text[start : start + _AT_ONCE])) is not None:
                return start + end
        return None

    def _feed(self, text: str) -> int | None:
        data = text.encode("ascii", "replace")
        data = (b"_" + data[1:] if self._escaped else data).replace(b"\\\\", b"__").replace(b'\\"', b"__")
        self._escaped = data.endswith(b"\\")
        codes = np.frombuffer(data, np.uint8)
        quotes = codes == ord('"')
        inside = np.logical_xor.accumulate(quotes) ^ self._in_string
        self._in_string = bool(inside[-1])
        # Of a string, only its closing quote is kept.
        places = np.flatnonzero(~inside & (codes > ord(" ")))
        signs = np.concatenate([np.array([self._last], np.uint8), codes[places]])
        opens, closes = (signs == ord("[")) | (signs == ord("{")), (signs == ord("]")) | (signs == ord("}"))
        depths = self._depth + (opens[1:].view(np.int8) - closes[1:].view(np.int8)).cumsum(dtype=np.int32)
        ends = np.flatnonzero(depths <= 0)
        kept = int(ends[0]) + 1 if len(ends) else len(places)
        # A value follows each comma, and each opening bracket that is not closed at once.
        self._values += int(np.count_nonzero(((signs[1:] == ord(",")) | (opens[:-1] & ~closes[1:]))[:kept]))
        if kept:
            self._depth, self._last = int(depths[kept - 1]), int(signs[kept])
        end = int(places[kept - 1]) + 1 if len(ends) else None
        self.chars += end or len(text)
        return end


def json_fault(text: str) -> Finding | None:
    """Of the text of one whole value."""
    if len(text) <= LONG_JSON_CHARS:
        return None
    meter = JsonMeter()
    meter.feed(text)
    return meter.fault


def python_fault(record: Any) -> Finding | None:
    """Of a record made of dicts and lists."""
    values, unseen = 1, [record]
    while unseen and values <= MAX_RECORD_VALUES:
        holder = unseen.pop()
        inside = holder.values() if type(holder) is dict else holder if type(holder) is list else ()
        values += len(inside)
        unseen += [item for item in inside if type(item) in (dict, list)]
    return TOO_MANY_VALUES if values > MAX_RECORD_VALUES else keys_fault(record)
