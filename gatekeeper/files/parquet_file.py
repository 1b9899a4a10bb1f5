"""A Parquet file as frames, and as the columns that a contract needs."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise

import numpy as np
import polars as pl

from gatekeeper.columns.columns import Columns, ColumnSpec, Expectation, FieldType
from gatekeeper.files.cells import with_broken
from gatekeeper.files.conventions import Ambiguous, Conventions
from gatekeeper.files.frames import FrameReader, Named, ReachedColumn
from gatekeeper.files.options import CHUNK_BYTES, OnProgress
from gatekeeper.files.parquet_footer import RowGroup, row_groups
from gatekeeper.files.record_size import FEWER_FIELDS, RowSizes, field_names, names_problem
from gatekeeper.files.source import InputFile
from gatekeeper.findings.finding import Finding
from gatekeeper.limits import MAX_ROW_GROUP_BYTES, MAX_ROW_GROUP_RATIO

_BYTES_PER_CELL = 4
_MOST_FRAME_BYTES = 32 * 2**20
_MOST_UNPACKED_BYTES = 128 * 2**20


def read_parquet(source: InputFile, expectation: Expectation, on_progress: OnProgress) -> Iterator[Columns]:
    def survey() -> Iterator[dict[ColumnSpec, pl.Series]]:
        dated = [spec for spec in reader.specs if spec.type in (FieldType.DATE, FieldType.TIMESTAMP)]
        for frame in parquet_frames(source, CHUNK_BYTES):
            named = Named(frame)
            ends = {spec: reader.descend(at, spec) for spec in dated if (at := named.start(spec))}
            yield {s: e.values for s, e in ends.items() if isinstance(e, ReachedColumn) and e.values.dtype == pl.String}

    conventions = Conventions(source.options, survey, source.note)
    reader = FrameReader(expectation, source.options.record, conventions, "the file")
    with _readable(source) as table:
        total = table.select(pl.len()).collect().item()
    done = 0
    for frame, fault in _frames(source, source.options.chunk_bytes_for(len(reader.specs))):
        try:
            columns = reader.columns(frame)
        except Ambiguous as doubt:
            raise source.unusable(f"in row {done + doubt.row}, {doubt.problem}", doubt.hint) from None
        if fault:
            columns = with_broken(columns, {0: fault}, expectation)
        done += len(columns)
        on_progress(done / max(1, total))
        yield columns


def parquet_frames(source: InputFile, chunk_bytes: int) -> Iterator[pl.DataFrame]:
    """At least one frame, so that a file without rows still shows its columns. Rows past a limit are left out."""
    return (frame for frame, _ in _frames(source, chunk_bytes))


def _frames(source: InputFile, chunk_bytes: int) -> Iterator[tuple[pl.DataFrame, Finding | None]]:
    """A row that is past a limit comes as an empty frame and its fault."""
    with _readable(source) as table:
        empty = table.clear().collect()
        if problem := names_problem(list(field_names(empty.schema.items())), "the file"):
            raise source.unusable(problem, FEWER_FIELDS)
        groups = _checked_groups(source)
        yield empty, None
        rows = max(1, chunk_bytes // _BYTES_PER_CELL // max(1, empty.width))
        for frame in _batches(table, groups, rows):
            sizes = RowSizes.of(frame)
            faults = sizes.faults()
            # Neither a dictionary's text nor a list is small just because the rows are few.
            parts = (sizes.text_bytes + _BYTES_PER_CELL * sizes.values).cumsum() // max(chunk_bytes, _MOST_FRAME_BYTES)
            cuts = {0, frame.height, *range(0, frame.height, rows), *(np.flatnonzero(np.diff(parts)) + 1).tolist()}
            for start, end in pairwise(sorted(cuts.union(*((row, row + 1) for row in faults)))):
                yield (empty, faults[start]) if start in faults else (frame[start:end], None)


def _checked_groups(source: InputFile) -> list[RowGroup]:
    try:
        groups = row_groups(source.path)
    except (LookupError, TypeError, RecursionError):
        raise source.unusable("it cannot be read as Parquet: its metadata is damaged", "copy it again") from None
    for number, group in enumerate(groups, start=1):
        if group.peak_bytes > max(MAX_ROW_GROUP_BYTES, MAX_ROW_GROUP_RATIO * group.stored_bytes):
            problem = (
                f"the text and lists of row group {number} take over {MAX_ROW_GROUP_RATIO} times its size to unpack, "
                f"and more than the limit of {MAX_ROW_GROUP_BYTES:,} bytes"
            )
            raise source.unusable(problem, "write the file again with smaller row groups")
    return groups


def _batches(table: pl.LazyFrame, groups: list[RowGroup], rows: int) -> Iterator[pl.DataFrame]:
    """polars unpacks a whole row group at a time, unless it is asked for a slice."""
    if all(group.unpacked_bytes <= _MOST_UNPACKED_BYTES for group in groups):
        widest = max((group.unpacked_bytes // max(1, group.rows) for group in groups), default=0)
        yield from table.collect_batches(chunk_size=max(1, min(rows, _MOST_UNPACKED_BYTES // max(1, widest))))
        return
    first = 0
    for group in groups:
        step = max(1, group.rows * _MOST_UNPACKED_BYTES // max(1, group.unpacked_bytes))
        for start in range(0, group.rows, step):
            yield table.slice(first + start, min(step, group.rows - start)).collect()
        first += group.rows


@contextmanager
def _readable(source: InputFile) -> Iterator[pl.LazyFrame]:
    try:
        yield pl.scan_parquet(source.path.resolve(), glob=False, hive_partitioning=False, low_memory=True)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        problem = f"it cannot be read as Parquet: {''.join(str(error).splitlines()[:1])[:200]}"
        raise source.unusable(problem, "the file may be cut short or compressed as a whole; copy it again") from None
