"""The flags that settle what a file's content leaves open, for every command that reads one."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated

import typer

from gatekeeper.files.options import DateOrder, DecimalMark, FileFormat, FileOptions

FileArgument = Annotated[
    Path, typer.Argument(metavar="FILE", help="A CSV, JSON Lines, JSON, Parquet or Avro file.", show_default=False)
]
InputFormatOption = Annotated[
    FileFormat | None, typer.Option("--input-format", help="The file's format, if its content misleads.")
]
EncodingOption = Annotated[
    str | None, typer.Option("--encoding", metavar="NAME", help="The text's encoding, such as cp1251.")
]
DelimiterOption = Annotated[
    str | None, typer.Option("--delimiter", metavar="CHAR", help="What parts the cells of a CSV file; `tab` for a tab.")
]
HeaderLineOption = Annotated[
    int | None, typer.Option("--header-line", metavar="N", min=1, help="The line of a CSV file's header, from 1.")
]
DecimalOption = Annotated[DecimalMark | None, typer.Option("--decimal", help="The decimal mark in a CSV file.")]
DateOrderOption = Annotated[DateOrder | None, typer.Option("--date-order", help="How to read a date like 01/02/2026.")]
NullOption = Annotated[
    list[str] | None,
    typer.Option(
        "--null", metavar="TEXT", help="A CSV cell that means null, in place of the usual ones; repeat it for several."
    ),
]
KeepSpacesOption = Annotated[bool, typer.Option("--keep-spaces", help="Keep the spaces around text in a CSV file.")]
AbsentAsNullOption = Annotated[
    bool, typer.Option("--absent-as-null", help="Read a key that a JSON record lacks as null, not as missing.")
]
RecordOption = Annotated[
    str | None, typer.Option("--record", metavar="NAME", help="Which of the contract's `records` the file holds.")
]


@dataclass(frozen=True)
class TextFlags:
    """How values are spelt, which two files of different formats can share."""

    encoding: EncodingOption = None
    delimiter: DelimiterOption = None
    header_line: HeaderLineOption = None
    decimal: DecimalOption = None
    date_order: DateOrderOption = None
    null: NullOption = None

    def options(self) -> FileOptions:
        return FileOptions(
            encoding=self.encoding,
            delimiter=self.delimiter,
            header_line=self.header_line,
            decimal=self.decimal,
            date_order=self.date_order,
            nulls=tuple(self.null) if self.null else None,
        )


@dataclass(frozen=True)
class FileFlags(TextFlags):
    input_format: InputFormatOption = None
    keep_spaces: KeepSpacesOption = False
    absent_as_null: AbsentAsNullOption = False
    record: RecordOption = None

    def options(self) -> FileOptions:
        return replace(
            super().options(),
            format=self.input_format,
            keep_spaces=self.keep_spaces,
            absent_as_null=self.absent_as_null,
            record=self.record,
        )
