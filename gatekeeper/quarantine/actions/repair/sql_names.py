"""How the SQL of a repair names a field of any spelling, and a record's headers."""

import re
from collections.abc import Sequence

import polars as pl

from gatekeeper.columns.columns import ColumnSpec, FieldType
from gatekeeper.errors import UnusableInput
from gatekeeper.kafka.records import Headers, header_values
from gatekeeper.quarantine.entries import text_or_hex

_HEADER_CALL = re.compile(
    r"""'(?:[^']|'')*+'|"(?:[^"]|"")*+"|--[^\n]*|/\*.*?\*/
    |(?<![\w.])(?P<call>header\s*\()(?:\s*'(?P<name>(?:[^']|'')*+)'\s*\))?""",
    re.VERBOSE | re.DOTALL | re.IGNORECASE,
)
"""Text, quoted names and comments are matched too, so that nothing in them is taken for a call."""


def quoted_name(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


class WhereCondition:
    """The text of `--where`, with a column in place of each `header('NAME')`."""

    def __init__(self, text: str | None) -> None:
        self.headers: dict[ColumnSpec, str] = {}
        """The name of the header that each such column stands for."""
        self.sql = text and _HEADER_CALL.sub(self._column, text)

    def header_columns(self, headers: Sequence[Headers]) -> dict[ColumnSpec, pl.Series]:
        """With a row for each record, and each value as `quarantine show` prints it."""
        columns = {}
        for spec, name in self.headers.items():
            texts = [None if value is None else text_or_hex(value) for value in header_values(name, headers) or ()]
            columns[spec] = pl.Series(spec.name, texts, pl.String)
        return columns

    def _column(self, match: re.Match[str]) -> str:
        if not match["call"]:
            return match[0]
        if match["name"] is None:
            raise UnusableInput("--where: header() takes a name in single quotes", "write header('x-host') = 'pod-2'")
        name = f"header('{match['name']}')"
        self.headers[ColumnSpec(name, (name,), FieldType.STRING)] = match["name"].replace("''", "'")
        return f" {quoted_name(name)} "
