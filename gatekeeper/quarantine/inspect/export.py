"""Quarantined records to a file or a download of JSON Lines, CSV or Parquet, a chunk at a time."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal

import polars as pl

from gatekeeper.columns.columns import ColumnSpec, FieldType
from gatekeeper.columns.decimals import exact_of, true_list
from gatekeeper.columns.far_times import is_far
from gatekeeper.errors import UnusableInput
from gatekeeper.quarantine.entries import QuarantineEntry
from gatekeeper.quarantine.inspect.masking import MASK
from gatekeeper.quarantine.inspect.viewing import RecordView, RecordViewer
from gatekeeper.wording import printable

Chunks = Iterable[Sequence[QuarantineEntry]]
TextKind = Literal["csv", "jsonl"]
_PREFIX = "gatekeeper."
_TEXTS = ("reason", "field", "rule", "incident", "detail", "status", "contract", "place", "schema_id", "key", "bytes")
_TIMES = ("time", "quarantined_at")
_CONTAINERS = (FieldType.ARRAY, FieldType.MAP, FieldType.RECORD)
_FORMULA = r"^(\s*[=+\-@＝＋－＠]|[\t\r\n'])"
"""A spreadsheet runs a cell that starts so. An apostrophe is guarded too, so that taking one off is always right."""
_CONTROL = r"[\x00-\x08\x0b-\x1f\x7f-\x9f]"


def writer_for(path: Path) -> Callable[[Chunks, RecordViewer, Path], int]:
    """The function that writes this kind of file, and returns how many records it wrote."""
    json_lines, csv = partial(_text_file, "jsonl"), partial(_text_file, "csv")
    writers: dict[str, Callable[[Chunks, RecordViewer, Path], int]] = {
        ".jsonl": json_lines,
        ".ndjson": json_lines,
        ".csv": csv,
        ".parquet": _parquet,
    }
    if path.suffix.lower() not in writers:
        raise UnusableInput(printable(f"{path} does not say its format"), "end the name with .jsonl, .csv or .parquet")
    return writers[path.suffix.lower()]


def export_chunks(kind: TextKind, chunks: Chunks, viewer: RecordViewer) -> Iterator[bytes]:
    """The bytes that a file of this kind would have, in pieces of whole rows. A chunk is read only when it is due."""
    if kind == "csv":
        yield _as_cells(_table([], viewer, _decimal_texts)).write_csv().encode()
    for entries in chunks:
        if kind == "csv":
            cells = _as_cells(_table(entries, viewer, _decimal_texts))
            yield cells.write_csv(include_header=False, quote_style="non_numeric").encode()
        else:
            yield "".join([f"{json.dumps(view.as_json())}\n" for view in viewer.views(entries)]).encode()


def _text_file(kind: TextKind, chunks: Chunks, viewer: RecordViewer, path: Path) -> int:
    count = 0

    def counted() -> Chunks:
        nonlocal count
        for entries in chunks:
            count += len(entries)
            yield entries

    with path.open("wb") as file:
        file.writelines(export_chunks(kind, counted(), viewer))
    return count


def _parquet(chunks: Chunks, viewer: RecordViewer, path: Path) -> int:
    """Parquet cannot be appended to, so each chunk becomes a part, and the parts are streamed into one file."""
    count, parts = 0, list[Path]()
    with TemporaryDirectory(prefix=".gatekeeper-", dir=path.parent) as folder:
        for entries in chain([[]], chunks):
            parts.append(Path(folder, f"{len(parts)}.parquet"))
            _table(entries, viewer, _exact_decimals).write_parquet(parts[-1], compression="lz4")
            count += len(entries)
        pl.scan_parquet(parts, glob=False, hive_partitioning=False).sink_parquet(path, row_group_size=20_000)
    return count


def _table(
    entries: Sequence[QuarantineEntry], viewer: RecordViewer, decimals: Callable[[pl.DataFrame, ColumnSpec], pl.Series]
) -> pl.DataFrame:
    """Where the records came from and why they stopped, the contract's fields, and each whole record as JSON."""
    views = list(viewer.views(entries))
    rows = [view.as_json() for view in views]

    def texts(name: str, as_text: Callable[[Any], str] = str) -> pl.Series:
        values = [None if row[name] is None else as_text(row[name]) for row in rows]
        return pl.Series(_PREFIX + name, values, pl.String)

    specs = [field.column for field in viewer.contract.fields]
    hidden = [spec.path for spec in specs if spec.sensitive and viewer.masking]
    fields = [
        pl.lit(str(MASK)).alias(spec.name) if any(spec.path[: len(path)] == path for path in hidden) else _typed(spec)
        for spec in specs
        if spec.type not in _CONTAINERS
    ]
    front = [
        *(pl.Series(_PREFIX + name, [row[name] for row in rows], pl.Int64) for name in ("partition", "offset")),
        *(texts(name).str.to_datetime("%+", time_unit="ms", time_zone="UTC") for name in _TIMES),
        *map(texts, _TEXTS),
        *(texts(name, json.dumps) for name in ("headers", "record")),
    ]
    frame = _without_withheld(viewer.columns([entry.frame for entry in entries]).frame, views, specs)
    frame = frame.with_columns(decimals(frame, spec) for spec in specs if exact_of(frame, spec.name) is not None)
    # Readers may take columns by position, so a new one goes at the end.
    return frame.select(*front, *fields, *map(texts, ("episode", "producer")))


def _without_withheld(frame: pl.DataFrame, views: Sequence[RecordView], specs: Sequence[ColumnSpec]) -> pl.DataFrame:
    """A column of numbers cannot hold the mask, so those cells are null."""
    names = {name for view in views for name in view.withheld}
    return frame.with_columns(
        pl.when(pl.Series([spec.name not in view.withheld for view in views])).then(column).alias(column)
        for spec in specs
        if spec.name in names
        for column in (spec.name, spec.exact)
        if column in frame.columns
    )


def _decimal_texts(frame: pl.DataFrame, spec: ColumnSpec) -> pl.Series:
    """Each value's true digits. They are objects, so that a minus sign is not taken for the start of a formula."""

    def text(near: str | None, true: str | None) -> str | None:
        return true or near

    rows = zip(frame[spec.name].cast(spec.exact_dtype).to_list(), frame[spec.exact].to_list(), strict=True)
    if spec.repeated:
        return pl.Series(
            spec.name, [[*map(text, near, true)] if true else near for near, true in rows], spec.exact_dtype
        )
    return pl.Series(spec.name, [text(*row) for row in rows], pl.Object)


def _exact_decimals(frame: pl.DataFrame, spec: ColumnSpec) -> pl.Series:
    """A value that the column would round becomes null, since Parquet has one scale. The record's JSON has it."""
    nearest, exact = frame[spec.name], frame[spec.exact]
    if not spec.repeated:
        return pl.select(pl.when(exact.is_null()).then(nearest)).to_series()
    rows = zip(nearest.to_list(), true_list(nearest, exact), strict=True)
    kept = [near and [a if a == b else None for a, b in zip(near, true, strict=True)] for near, true in rows]
    return pl.Series(spec.name, kept, spec.dtype)


def _typed(spec: ColumnSpec) -> pl.Expr:
    """A time beyond the calendar becomes null, since no reader could show it. The record's JSON has its number."""

    def plausible(value: pl.Expr) -> pl.Expr:
        return pl.when(~is_far(value, spec.value_dtype)).then(value)

    column = pl.col(spec.name)
    if spec.type not in (FieldType.DATE, FieldType.TIMESTAMP):
        return column
    return column.list.eval(plausible(pl.element())) if spec.repeated else plausible(column)


def _as_cells(table: pl.DataFrame) -> pl.DataFrame:
    """Columns that CSV can hold, in which no text can act on a spreadsheet or a terminal."""

    def cell(column: pl.Series) -> pl.Series:
        if column.dtype == pl.Binary:
            return "hex:" + column.bin.encode("hex")
        if column.dtype == pl.Object:
            return pl.Series(column.to_list(), dtype=pl.String)
        if column.dtype.is_nested():
            lists = [None if each is None else json.dumps(each, default=_json_text) for each in column.to_list()]
            return pl.Series(lists, dtype=pl.String)
        if column.dtype != pl.String:
            return column
        return column.str.replace(_FORMULA, "'${1}").str.replace_all(_CONTROL, "\ufffd")

    return pl.DataFrame([cell(column).alias(column.name) for column in table])


def _json_text(value: object) -> str:
    return f"hex:{value.hex()}" if isinstance(value, bytes) else str(value)
