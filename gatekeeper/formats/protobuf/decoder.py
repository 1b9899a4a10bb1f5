"""Decodes the bodies of one message to the columns that a contract needs."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

import polars as pl

from gatekeeper.columns.cells import Cells, add_to_batch, assemble_columns
from gatekeeper.columns.columns import ENCRYPTED, WRITER, Columns, ColumnsBuilder, ColumnSpec, Expectation
from gatekeeper.columns.decimals import has_values, rejoined
from gatekeeper.formats.interface import Bodies, Unwritable
from gatekeeper.formats.protobuf.bodies import BodyParser
from gatekeeper.formats.protobuf.fit import MessageFit
from gatekeeper.formats.protobuf.model import MessageType
from gatekeeper.formats.protobuf.routes import Route, RouteReader
from gatekeeper.formats.protobuf.values import cells_of, stands_for
from gatekeeper.formats.protobuf.writing import assign, opened


class MessageDecoder:
    """Protobuf's PreparedSchema. With `sealed` the bodies are ciphertext, and only the schema is judged."""

    def __init__(
        self, message: MessageType, fit: MessageFit, expectation: Expectation, label: str | None, *, sealed: bool
    ) -> None:
        self._message, self._fit, self._expectation, self._label = message, fit, expectation, label
        self._sealed = sealed
        self._parser = BodyParser(message)
        self._defaults = {spec.name: (spec, route) for spec, route in fit.routes.items() if self._takes_default(spec)}
        self._routes = {
            spec if spec.name in self._defaults else replace(spec, replacement=None): route
            for spec, route in fit.routes.items()
        }

    def decode(self, bodies: Bodies, batch: ColumnsBuilder) -> None:
        if self._sealed:
            batch.add(bodies.rows, pl.Series(WRITER, [self._label] * len(bodies.rows), pl.String).to_frame())
            self._add_schema_faults(bodies.rows, batch)
            return
        data = list(bodies.unframed())
        for run in self._parser.runs(data):
            rows = bodies.rows[run]
            messages, faults = self._parser.parse_all(data[run], self._fit.unknown_fields_fault)
            for position, fault in faults.items():
                batch.faults[rows[position]].append(fault)
            if faults:
                rows = [row for position, row in enumerate(rows) if position not in faults]
            if messages:
                self._add(rows, messages, batch)

    def with_defaults(self, value: bytes, body_start: int, fields: Iterable[str]) -> bytes:
        parsed = self._message.new.FromString(value[body_start:])
        for spec, route in map(self._defaults.__getitem__, fields):
            assert spec.replacement
            assign(parsed, route, spec, spec.replacement.value)
        return value[:body_start] + bytes(parsed.SerializePartialToString())

    def _add(self, rows: Sequence[int], messages: list[Any], batch: ColumnsBuilder) -> None:
        for position, fault in dict.fromkeys(self._fit.misread_values(messages)):
            batch.faults[rows[position]].append(fault)
        columns = columns_of(messages, self._routes, self._fit.record, self._expectation)
        if self._fit.encrypted:
            names = pl.lit(json.dumps(self._fit.encrypted)).alias(ENCRYPTED)
            columns = replace(columns, frame=columns.frame.with_columns(names))
        self._add_schema_faults(rows, batch)
        add_to_batch(batch, rows, columns, self._label)

    def _add_schema_faults(self, rows: Sequence[int], batch: ColumnsBuilder) -> None:
        for row in rows if self._fit.faults else ():
            batch.faults[row] += self._fit.faults

    def _takes_default(self, spec: ColumnSpec) -> bool:
        """Whether the field can hold the contract's default, without the loss of another field, for all to read."""
        route = self._fit.routes[spec]
        if spec.replacement is None or spec.repeated:
            return False
        value, holder = spec.replacement.value, route[-2].message if len(route) > 1 else None
        oneof = route[-1].member.oneof
        if oneof and holder and value is not None and sum(each.oneof == oneof for each in holder.members.values()) > 1:
            return False
        inner = trial = self._message.new()
        for stop in route[1:-1]:
            inner = opened(inner, stop.member)
        try:
            assign(trial, route, spec, value, exact=True)
        except Unwritable:
            return False
        return all(fault.field != spec.name for _, fault in self._fit.misread_values([trial]))


def columns_of(
    messages: list[Any], routes: Mapping[ColumnSpec, Route], record: str | None, expectation: Expectation
) -> Columns:
    reader, every_row = RouteReader(messages), _row_numbers(len(messages).bit_length()).slice(0, len(messages))
    found: dict[ColumnSpec, Cells] = {}
    for spec, route in routes.items():
        rows, values = reader.at(route)
        own = every_row if isinstance(rows, range) else pl.Series(rows, dtype=pl.Int64)
        found[spec] = cells_of(route[-1], spec, own, values)
    return assemble_columns(len(messages), found, {}, record, expectation)


@lru_cache(4)
def _row_numbers(bits: int) -> pl.Series:
    """Making them is a query, whose fixed cost would show on a small batch."""
    return pl.int_range(2**bits, eager=True)


def column_of(messages: list[Any], spec: ColumnSpec, route: Route | None) -> pl.Series:
    """One field's column. It is null where the messages do not have the field in a type that stands for its own."""
    routes = {spec: route} if route and stands_for(route[-1], spec) else {}
    frame = columns_of(messages, routes, None, Expectation((spec,))).frame
    exact = frame.get_column(spec.exact, default=None)
    return rejoined(frame[spec.name], exact if exact is not None and has_values(exact) else None)
