"""A CSV file as the columns that a contract needs."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import polars as pl

from gatekeeper.columns.columns import EACH, Columns, ColumnSpec, Expectation, FieldType, path_text
from gatekeeper.files.cells import CONTAINERS, TEXTS, Cells, entry, with_broken, wrong_value
from gatekeeper.files.conventions import Ambiguous, Conventions, FixedConventions
from gatekeeper.files.csv_layout import CsvLayout, column_names, find_layout, loose
from gatekeeper.files.csv_rows import TextTable, csv_tables
from gatekeeper.files.frames import FrameReader, ReachedColumn
from gatekeeper.files.json_values import JsonField, json_decoder
from gatekeeper.files.json_values import ReachedValues as ReachedInJson
from gatekeeper.files.options import CHUNK_BYTES
from gatekeeper.files.source import InputFile
from gatekeeper.files.text_values import read_texts, without_nulls
from gatekeeper.findings.figures import Spelled
from gatekeeper.findings.finding import Finding

_TOTALS = ("total", "totals", "grand_total", "sum", "summe", "gesamt")


def read_csv(source: InputFile, expectation: Expectation) -> Iterator[Columns]:
    specs = expectation.columns_of(entry(expectation, source.options.record))
    holders = (spec.path[:depth] for spec in specs for depth in range(min(1, len(spec.path)), len(spec.path) + 1))
    wanted = dict.fromkeys(path_text(path) for path in holders if EACH not in path)
    layout = find_layout(source, wanted)
    names = column_names(source, layout, wanted)
    reader = _TextReader(source, expectation, csv_conventions(source, layout, names, specs))
    last: TextTable | None = None
    for table in csv_tables(source, layout, names, source.options.chunk_bytes_for(len(specs))):
        last = table if table.cells.height else last
        try:
            columns = reader.columns(table.cells)
        except Ambiguous as doubt:
            raise source.unusable(doubt.problem, doubt.hint, table.lines[doubt.row]) from None
        yield with_broken(columns, table.broken, expectation)
    if not any(name.partition(".")[0] in wanted for name in names):
        # Any text at all can be read as a table of one column.
        if last is None or len(names) == 1 < len(wanted):
            hint = "if the file is CSV, pass --header-line or --delimiter; if not, pass --input-format"
            raise source.unusable("this is not a table with any of the contract's fields", hint, layout.line)
        source.note(f"No name on line {layout.line} is in the contract; is it the header (--header-line, --delimiter)?")
    if last and loose(last.cells.row(-1)[0] or "") in _TOTALS:
        source.note(f"Line {last.lines[-1]} looks like a row of totals, and was judged as a record.")


def csv_conventions(source: InputFile, layout: CsvLayout, names: list[str], specs: Sequence[ColumnSpec]) -> Conventions:
    present = set(names)
    columns = {spec: name for spec in specs if (name := path_text(spec.path)) in present and spec.type not in TEXTS}

    def survey() -> Iterator[dict[ColumnSpec, pl.Series]]:
        for table in csv_tables(source, layout, names, CHUNK_BYTES):
            yield {spec: table.cells[name].str.strip_chars() for spec, name in columns.items()}

    return Conventions(source.options, survey, source.note, layout.delimiter)


class _TextReader(FrameReader):
    """Every cell is text, which the field's type gives a meaning. An array, a map or a record is JSON in its cell."""

    def __init__(self, source: InputFile, expectation: Expectation, conventions: Conventions) -> None:
        super().__init__(expectation, source.options.record, conventions, "the file")
        self._source = source
        self._decoder = json_decoder(self.specs)
        self._parsed: dict[ReachedColumn, tuple[ReachedInJson, list[int]]] = {}

    def columns(self, frame: pl.DataFrame) -> Columns:
        columns = super().columns(frame)
        self._parsed.clear()
        return columns

    def read(self, at: ReachedColumn, spec: ColumnSpec) -> Cells | Finding | None:
        if at.depth == len(spec.path) and spec.type not in CONTAINERS:
            texts = without_nulls(at.values, spec, self._source.options, self._source.note)
            return read_texts(at.rows, texts, spec, self.conventions)
        if at not in self._parsed:
            self._parsed[at] = self._parse(at)
        start, broken = self._parsed[at]
        # The text is not shown, since a sensitive field may lie inside it.
        fault = wrong_value(spec, Spelled("in a cell that is not JSON"))
        field = JsonField(spec, self.expectation, self._source.options.absent_as_null)
        return field.cells(replace(start, faults=[(row, fault) for row in broken]), at.depth, FixedConventions())

    def _parse(self, at: ReachedColumn) -> tuple[ReachedInJson, list[int]]:
        """Once for all the fields in the column. Also gives the rows whose cell is not JSON."""
        start, broken = ReachedInJson([], []), []
        for row, text in zip(at.rows, self._without_nulls(at.values), strict=True):
            try:
                start.values.append(None if text is None else self._decoder.decode(text))
                start.rows.append(row)
            except (RecursionError, ValueError):
                broken.append(row)
        return start, broken

    def filled(self, column: pl.Series) -> pl.Series:
        return self._without_nulls(column).is_not_null()

    def _without_nulls(self, column: pl.Series) -> pl.Series:
        record = ColumnSpec(column.name, (column.name,), FieldType.RECORD)
        return without_nulls(column, record, self._source.options, self._source.note)
