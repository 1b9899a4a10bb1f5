"""The lines of a CSV file as a table of text, with every row that is not one accounted for.

polars splits the lines that are plainly one whole row, which in most files is all of them. It would pad a short row
with nulls and let an open quote swallow the rows after it, so every other line is read singly.
"""

import csv
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain

import polars as pl

from gatekeeper.columns.columns import TOO_LONG
from gatekeeper.files.csv_layout import CsvLayout
from gatekeeper.files.record_size import LONG_JSON_CHARS, json_fault
from gatekeeper.files.source import BAD_BYTES, LONG_LINE, InputFile
from gatekeeper.findings.finding import Finding
from gatekeeper.limits import MAX_RECORD_CHARS, MAX_ROW_LINES
from gatekeeper.wording import counted

_LINE = "line"
_CODE_FENCE = "```"


@dataclass(frozen=True)
class TextTable:
    """Consecutive records."""

    cells: pl.DataFrame
    lines: pl.Series
    """Where each row of `cells` starts."""
    broken: dict[int, str | Finding]
    """The records that are no row of the table, by their place among all of them."""


def csv_tables(source: InputFile, layout: CsvLayout, names: list[str], chars: int) -> Iterator[TextTable]:
    splitter = _Splitter(source, layout, names)
    held = pl.Series(dtype=pl.String)
    first_line = 1
    for block in chain(source.lines(chars), [None]):
        lines = held if block is None else pl.concat([held, pl.Series(block.split("\n"), dtype=pl.String)])
        above = min(len(lines), max(0, layout.last_line + 1 - first_line))
        lines, first_line = lines[above:], first_line + above
        if len(lines):
            table, used = splitter.split(lines, first_line, last=block is None)
            lines, first_line = lines[used:], first_line + used
            yield table
        held = lines


class _Splitter:
    def __init__(self, source: InputFile, layout: CsvLayout, names: list[str]) -> None:
        self._source = source
        self._layout = layout
        self._names = names
        self._schema = {str(at): pl.String() for at in range(len(names))}
        delimiter = f"\\x{ord(layout.delimiter):02x}"
        cell = f'(?:"(?:[^"]|"")*"|[^"{delimiter}]*)'
        self._well_quoted = f"^{cell}(?:{delimiter}{cell})*$"
        self._padding = f"{delimiter}{{{layout.padding}}}$"
        first_name = re.sub(r"[^\w ]", ".", layout.header[0])
        self._special = f'^[\\s"{delimiter}\\x1a]*$|{BAD_BYTES}|{LONG_LINE}|^\ufeff|^{_CODE_FENCE}'
        self._like_header = f'^\\s*"?{first_name}\\s*"?(?:{delimiter}|$)' if first_name else f'^(?:"")?{delimiter}'

    def split(self, lines: pl.Series, first_line: int, last: bool) -> tuple[TextTable, int]:
        """The records in these lines, and how many lines they take. The others belong to a row that goes on."""
        trimmed = lines.str.replace(self._padding, "") if self._layout.padding else lines
        plain = self._plain(trimmed)
        used, rows = len(lines), []
        problems: dict[int, str | Finding] = {}
        if not plain.all():
            texts, end = lines.to_list(), 0
            inside: list[int] = []
            for at in (~plain).arg_true():
                if at < end:
                    continue
                found = self._row(texts, at, last)
                if found is None:
                    used = at
                    break
                cells, end = found
                inside += range(at, end)
                if isinstance(cells, str):
                    problems[at] = f"line {first_line + at} {cells}"
                elif isinstance(cells, Finding):
                    problems[at] = cells.with_figures(line=first_line + at)
                elif cells:
                    rows.append([*cells, at])
            plain = (plain.scatter(inside, False) if inside else plain)[:used]
        frame = self._parsed(trimmed[:used].filter(plain)).with_columns(plain.arg_true().cast(pl.Int64).alias(_LINE))
        if rows:
            frame = pl.concat([frame, pl.DataFrame(rows, frame.schema, orient="row")]).sort(_LINE)
        before = frame[_LINE].search_sorted(pl.Series(list(problems), dtype=pl.Int64))
        broken = {sound + at: text for at, (sound, text) in enumerate(zip(before, problems.values(), strict=True))}
        cells_by_name = frame.drop(_LINE)
        cells_by_name.columns = self._names
        return TextTable(cells_by_name, frame[_LINE] + first_line, broken), used

    def _plain(self, lines: pl.Series) -> pl.Series:
        line = pl.col(_LINE)
        plain = ~line.str.contains(self._special) & ~line.str.contains(self._like_header)
        plain &= line.str.len_bytes() <= LONG_JSON_CHARS
        if lines.str.contains('"', literal=True).any():
            plain &= line.str.contains(self._well_quoted)
            line = line.str.replace_all('"[^"]*"', "")
        plain &= line.str.count_matches(self._layout.delimiter, literal=True) == len(self._names) - 1
        return lines.to_frame(_LINE).select(plain).to_series()

    def _parsed(self, lines: pl.Series) -> pl.DataFrame:
        delimiter = self._layout.delimiter
        # Under a header of our own, the first bytes cannot pass for those of a compressed file.
        text = pl.concat([pl.Series([delimiter.join(self._schema)]), lines, pl.Series([""])]).str.join("\n")
        return pl.read_csv(text.cast(pl.Binary).item(), separator=delimiter, schema=self._schema).rechunk()

    def _row(self, lines: list[str], at: int, last: bool) -> tuple[list[str] | str | Finding, int] | None:
        """A row's cells or its problem, and the line after it. No cells for a line that is no record."""
        layout, width = self._layout, len(self._names)
        if lines[at].strip() == _CODE_FENCE:
            return [], at + 1
        row = _RowLines(lines, at)
        reader = csv.reader(
            row,
            delimiter=layout.delimiter,
            skipinitialspace=layout.delimiter != " " and '"' in lines[at],
            strict=True,
        )
        try:
            cells = next(reader)
        except csv.Error:
            if row.limit_met:
                return f"has a quote that is not closed within the limit of {row.limit_met}", at + 1
            unfinished = not last and at + reader.line_num == len(lines)
            return None if unfinished else ("has a quote that is not closed where its cell ends", at + 1)
        end = at + reader.line_num
        if LONG_LINE in lines[at:end]:
            return TOO_LONG, end
        if not "".join(cells).strip(" \t\xa0\x1a"):
            if len(cells) > 1 or width == 1:
                self._source.note("Rows with nothing in any cell are no records, and were left out.")
            return [], end
        if tuple(cell.strip() for cell in cells[:width]) == layout.header:
            self._source.note("Lines that repeat the header are no records, and were left out.")
            return [], end
        if not width <= len(cells) <= width + layout.padding or "".join(cells[width:]).strip():
            if end > at + 1:
                return "has a quote that is not closed where its cell ends", at + 1
            return f"has {counted(len(cells), 'cell')}, and the header has {width}", end
        if any(BAD_BYTES in cell for cell in cells):
            return "has bytes that are not text in the file's encoding", end
        # A cell holds an array or a map as JSON.
        crowded = next(filter(None, map(json_fault, cells)), None) if row.chars > LONG_JSON_CHARS else None
        return crowded or cells[:width], end


class _RowLines:
    """The lines from one on, for as long as they could be one row."""

    def __init__(self, lines: list[str], at: int) -> None:
        self._lines = lines
        self._at = at
        self.chars = 0
        self.limit_met: str | None = None

    def __iter__(self) -> Iterator[str]:
        for count, index in enumerate(range(self._at, len(self._lines))):
            self.chars += len(self._lines[index]) + bool(count)
            if count == MAX_ROW_LINES or self.chars > MAX_RECORD_CHARS:
                lines, chars = f"{MAX_ROW_LINES:,} lines", f"{MAX_RECORD_CHARS:,} characters"
                self.limit_met = lines if count == MAX_ROW_LINES else chars
                return
            yield self._lines[index].lstrip("\ufeff") + "\n"
