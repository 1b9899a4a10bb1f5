"""Where the table in a CSV file starts, what parts its cells, and which field each column holds."""

import csv
import re
import unicodedata
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass

from gatekeeper.errors import UnusableInput
from gatekeeper.files.record_size import FEWER_FIELDS, names_problem
from gatekeeper.files.source import InputFile
from gatekeeper.limits import MAX_FIELDS, MAX_NAME_CHARS, MAX_RECORD_CHARS
from gatekeeper.wording import counted

DELIMITERS = (",", ";", "\t", "|")
_HEAD_ROWS = 200
_HEAD_CELLS = 2 * MAX_FIELDS
"""Room for the empty cells with which a spreadsheet can pad a row, to 16,384."""
_LAST_HEADER_LINE = 50
_VALUE = re.compile(r"[-+]?[\d.,:/ -]*\d(?:[eE][-+]?\d+)?|\d{4}-\d\d-\d\d.*")


@dataclass(frozen=True)
class CsvLayout:
    delimiter: str
    header: tuple[str, ...]
    line: int
    last_line: int
    """Where the header ends, since a name in quotes may hold a line break."""
    padding: int = 0
    """How many empty cells the rows have after the last column."""


@dataclass(frozen=True)
class _Row:
    line: int
    last_line: int
    cells: list[str]


def loose(name: str) -> str:
    """A name without what people vary when they type it: case, spaces and punctuation."""
    return re.sub(r"[\W_]+", "_", unicodedata.normalize("NFKC", name).casefold()).strip("_") or name


def find_layout(source: InputFile, names: Collection[str]) -> CsvLayout:
    """`names` are the columns that a contract hopes for, if there is one."""
    # The csv module has one setting for the whole process, and by default it refuses a cell of over 128 KiB.
    csv.field_size_limit(max(csv.field_size_limit(), MAX_RECORD_CHARS))
    options, lines = source.options, source.table_head.split("\n")
    told = re.fullmatch(r'"?sep=(.)"?[,;\t|]* *', lines[0], re.IGNORECASE)
    stated = _stated_delimiter(options.delimiter) or (told[1] if told and told[1].isascii() else None)
    lines = ["", *lines[1:]] if told else lines
    tables = {delimiter: _rows(lines, delimiter, options.header_line) for delimiter in stated or DELIMITERS}
    if options.header_line:
        headers = [(delimiter, rows[0]) for delimiter, rows in tables.items() if rows]
        found = max(headers, key=lambda pair: len(pair[1].cells), default=None)
        found = found if found and found[1].line == options.header_line else None
    else:
        found = _by_names(tables, {loose(name) for name in names}) or _by_shape(tables)
    if found is None:
        hint = "add a line with the columns' names, or point to it with --header-line"
        raise source.unusable("no header was found", hint, options.header_line)
    delimiter, header = found
    if len(header.cells) == 1 and not stated:
        # With one column, a comma in a row is part of its value.
        delimiter = "\x1f"
    if above := sum(bool(line.strip(f" {delimiter}")) for line in lines[: header.line - 1]):
        source.note(f"The header is on line {header.line}; {counted(above, 'line')} above it left out (--header-line).")
    layout = _with_padding(delimiter, header, [row for row in tables[found[0]] if row.line > header.line])
    if problem := names_problem(layout.header, "the header"):
        raise source.unusable(problem, FEWER_FIELDS, layout.line)
    return layout


def column_names(source: InputFile, layout: CsvLayout, wanted: Collection[str]) -> list[str]:
    """A distinct name for each column: the contract's where it means one of `wanted`, and else its own."""
    own = [name or f"column_{at + 1}" for at, name in enumerate(layout.header)]
    exact, listed = set(own), set(wanted)
    by_loose = {loose(name): name for name in wanted if name not in exact}
    places: dict[str, int] = {}
    for place, given in enumerate(own, start=1):
        name = given if given in listed else by_loose.get(loose(given), given)
        if name in places and name in listed:
            problem = f"columns {places[name]} and {place} are both named {name}"
            raise source.unusable(problem, "rename or remove one of them", layout.line)
        while name in places:
            name += f"_{place}"
        places[name] = place
    names = list(places)
    if respelt := [(old, new) for old, new in zip(own, names, strict=True) if new in listed and new != old]:
        more = f", and {len(respelt) - 1} more likewise" if respelt[1:] else ""
        source.note(f"The column {respelt[0][0]} was read as {respelt[0][1]}{more}; the gate takes exact names only.")
    return names


def _stated_delimiter(text: str | None) -> str | None:
    delimiter = {"tab": "\t", "\\t": "\t", "space": " "}.get(text or "", text)
    if delimiter is not None and (len(delimiter) != 1 or not delimiter.isascii() or delimiter in '"\n\r\0'):
        raise UnusableInput(f"{text!r} cannot be a delimiter", "give one character, such as ';', or the word tab")
    return delimiter


def _rows(lines: list[str], delimiter: str, first_line: int | None) -> list[_Row]:
    rows: list[_Row] = []
    at = (first_line or 1) - 1
    while at < len(lines) and len(rows) < _HEAD_ROWS:
        following = (f"{line}\n" for line in lines[at : at + _LAST_HEADER_LINE])
        reader = csv.reader(following, delimiter=delimiter, skipinitialspace=delimiter != " ", strict=True)
        try:
            cells, length = next(reader), reader.line_num
        except csv.Error:
            cells, length = [cell.strip(' "') for cell in lines[at].split(delimiter)], 1
        if any(cell.strip() for cell in cells):
            rows.append(_Row(at + 1, at + length, [cell.strip() for cell in cells[:_HEAD_CELLS]]))
        at += length
    return rows


def _by_names(tables: dict[str, list[_Row]], wanted: set[str]) -> tuple[str, _Row] | None:
    """The first row with the most of the wanted names. One among many could be a value that happens to match."""
    best, most = None, min(1, len(wanted) - 1) if wanted else 0
    for delimiter, rows in tables.items():
        for row in rows[:_LAST_HEADER_LINE]:
            # A cell that holds other delimiters is a row cut in the wrong places.
            names = (cell for cell in row.cells if len(cell) <= MAX_NAME_CHARS)
            cells = {loose(cell) for cell in names if len(row.cells) > 1 or not set(cell) & set(DELIMITERS)}
            if (matches := len(wanted & cells)) > most:
                best, most = (delimiter, row), matches
    return best


def _by_shape(tables: dict[str, list[_Row]]) -> tuple[str, _Row] | None:
    """The header that the most rows below it agree with."""
    candidates = []
    for delimiter, rows in tables.items():
        if rows and (header := _first_full_row(rows)):
            agreeing = sum(len(row.cells) >= len(header.cells) for row in rows if row.line >= header.line)
            candidates.append(((len(header.cells) > 1, agreeing, len(header.cells)), delimiter, header))
    best = max(candidates, key=lambda candidate: candidate[0], default=None)
    if best is None or (len(best[2].cells) == 1 and len(tables) > 1 and set(best[2].cells[0]) & set(DELIMITERS)):
        return None
    return best[1:]


def _first_full_row(rows: list[_Row]) -> _Row | None:
    """Titles are narrower than the table, or leave cells empty above its values. A header holds names."""
    ((width, _),) = Counter(len(row.cells) for row in reversed(rows)).most_common(1)
    table = [row for row in rows if len(row.cells) == width]
    # The first column may be a dataframe's index, which has no name.
    used = [at for at in range(1, width) if any(row.cells[at] for row in table)]
    for wanted in (len(used), len(used) // 2 + 1):
        for row in rows[:_LAST_HEADER_LINE]:
            filled = [cell for cell in row.cells if cell]
            if sum(bool(cell) for cell in row.cells[1:]) >= wanted:
                if sum(bool(_VALUE.fullmatch(cell)) for cell in filled) * 3 < len(filled):
                    return row
                break
    first = rows[0]
    return first if len(first.cells) > 1 and not any(map(_VALUE.fullmatch, first.cells)) else None


def _with_padding(delimiter: str, header: _Row, rows: list[_Row]) -> CsvLayout:
    """Empty cells at the end of a row are excused only where they are the rule, since one could be a shifted row."""
    names = list(header.cells)
    while not names[-1] and not any(row.cells[len(names) - 1 : len(names)] not in ([], [""]) for row in rows):
        names.pop()
    padded = Counter(len(row.cells) for row in rows if not any(row.cells[len(names) :]))
    usual = [width for width, count in padded.items() if count > max(1, len(rows) / 2) or count == len(rows)]
    width = max([len(header.cells), *usual]) if delimiter != "\x1f" else 1
    return CsvLayout(delimiter, tuple(names), header.line, header.last_line, width - len(names))
