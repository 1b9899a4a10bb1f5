"""A JSON file as the columns that a contract needs."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any

import polars as pl

from gatekeeper.columns.columns import EACH, Columns, ColumnSpec, Expectation, FieldPath, FieldType
from gatekeeper.columns.layout import layout_faults
from gatekeeper.files.cells import assemble, entry, with_broken
from gatekeeper.files.conventions import Ambiguous, Conventions, FixedConventions
from gatekeeper.files.json_records import json_pieces
from gatekeeper.files.json_values import JsonField, ReachedValues, json_decoder
from gatekeeper.files.options import CHUNK_BYTES
from gatekeeper.files.source import InputFile
from gatekeeper.findings.finding import Finding
from gatekeeper.limits import MAX_NAME_CHARS


def read_json(source: InputFile, expectation: Expectation) -> Iterator[Columns]:
    options = source.options
    record = entry(expectation, options.record)
    specs = expectation.columns_of(record)
    fields = {spec: JsonField(spec, expectation, options.absent_as_null) for spec in specs}
    dated = {spec: field for spec, field in fields.items() if spec.type in (FieldType.DATE, FieldType.TIMESTAMP)}
    decoder = json_decoder(specs)

    def survey() -> Iterator[dict[ColumnSpec, pl.Series]]:
        for piece in json_pieces(source, decoder, CHUNK_BYTES):
            start = _start(piece.values)
            yield {spec: _texts(field.reach(start, 0).values) for spec, field in dated.items()}

    surveyed, fixed = Conventions(options, survey, source.note), FixedConventions()
    layout = KeyLayout(specs, expectation)
    for piece in json_pieces(source, decoder, options.chunk_bytes_for(len(specs))):
        start = _start(piece.values)
        try:
            found = {
                spec: field.cells(start, 0, surveyed if spec in dated else fixed) for spec, field in fields.items()
            }
        except Ambiguous as doubt:
            raise source.unusable(doubt.problem, doubt.hint, piece.lines[doubt.row]) from None
        columns = assemble(len(piece.values), found, layout.faults(piece.values), record, expectation)
        yield with_broken(columns, piece.broken, expectation)


class KeyLayout:
    """`unknown_fields` and `field_order`, decided once for each set of keys."""

    def __init__(self, specs: Sequence[ColumnSpec], expectation: Expectation) -> None:
        self._wanted = expectation.report_unknown_fields or expectation.exact_order
        self._levels = {spec.path[:length] for spec in specs for length in range(len(spec.path))}
        self._collections = {spec.path[:at] for spec in specs for at, step in enumerate(spec.path) if step == EACH}
        self._faults = lru_cache(1024)(lambda written: layout_faults(written, specs, expectation))

    def faults(self, records: list[Any]) -> dict[int, list[Finding]]:
        if not self._wanted:
            return {}
        found = (self._faults(tuple(dict.fromkeys(self._paths(record, ())))) for record in records)
        return {row: faults for row, faults in enumerate(found) if faults}

    def _paths(self, value: Any, path: FieldPath) -> Iterator[FieldPath]:
        if path not in self._levels:
            return
        if path in self._collections and isinstance(value, list | dict):
            for item in value.values() if isinstance(value, dict) else value:
                yield from self._paths(item, (*path, EACH))
        elif isinstance(value, dict):
            for key, inner in value.items():
                # No contract lists a name that is past the limit, so its start is enough to report it.
                steps = key[: MAX_NAME_CHARS + 1].split(".")
                yield from ((*path, *steps[:length]) for length in range(1, len(steps) + 1))
                yield from self._paths(inner, (*path, *steps))


def _start(records: list[Any]) -> ReachedValues:
    return ReachedValues(list(range(len(records))), records)


def _texts(values: list[Any]) -> pl.Series:
    return pl.Series([value for value in values if type(value) is str and value.isascii()], dtype=pl.String)
