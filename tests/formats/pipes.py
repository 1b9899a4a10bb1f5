"""A whole second format and framing, as small as they can be, to show that nothing behind the interface needs Avro.

The schema `level:double,name:string` describes the body `12.5|Tura`, and a frame is one capital letter.
"""

from dataclasses import dataclass

import polars as pl

from gatekeeper.columns.columns import ANY_RECORD, RECORD, WRITER, ColumnSpec, Expectation, FieldType
from gatekeeper.findings.finding import Extent, Finding
from gatekeeper.findings.record_kinds import ReadingKind
from gatekeeper.formats.framing.frames import Framed, Framing
from gatekeeper.formats.interface import Bodies, ParsedSchema, WrittenField, WrittenType

_READERS = {FieldType.DOUBLE: float, FieldType.STRING: str}


class LetterFraming(Framing):
    prefix_bytes = 1

    def read(self, value, headers=()):
        return Framed(value[0], value, 1) if value[:1].isupper() else ReadingKind.NO_SCHEMA_ID.finding()

    def write(self, schema_id, choice, body):
        return bytes([schema_id]) + body


class PipeSchema(ParsedSchema):
    body = "pipes"

    def __init__(self, text):
        self.root = {name: FieldType(kind) for name, kind in (part.split(":") for part in text.split(","))}

    def fields(self):
        return (ColumnSpec(name, (name,), kind) for name, kind in self.root.items())

    def field(self, path):
        if not path:
            return WrittenField("line", (WrittenType(FieldType.RECORD),), children=tuple(self.root))
        kind = self.root.get(".".join(path))
        return WrittenField(kind, (WrittenType(kind),)) if kind else WrittenField()

    def faults(self, expectation):
        missing = [spec.name for spec in expectation.columns if self.root.get(spec.name) is not spec.type]
        return [ReadingKind.MISSING_FIELD.finding(name, holder="the line", extent=Extent.SCHEMA) for name in missing]

    def prepare(self, expectation, label):
        return PipeDecoder(self, expectation, label)

    def to_plain(self, value, body_start):
        try:
            cells = zip(self.root.items(), value[body_start:].decode().split("|"), strict=True)
            return {name: _READERS[kind](cell) for (name, kind), cell in cells}
        except ValueError:
            return ReadingKind.MALFORMED_BODY.finding(problem="its cells are not the schema's")

    def open(self, bodies):
        records = zip(bodies.rows, map(self.to_plain, bodies.values, bodies.starts), strict=True)
        yield PipeRecords(self, [(row, record) for row, record in records if not isinstance(record, Finding)])

    def line(self, record):
        return "|".join(str(record[name]) for name in self.root).encode()


@dataclass
class PipeRecords:
    kind: PipeSchema
    numbered: list

    @property
    def rows(self):
        return [row for row, _ in self.numbered]

    def at(self, positions):
        return PipeRecords(self.kind, [self.numbered[position] for position in positions])

    def column(self, spec):
        return pl.Series(spec.name, [record[spec.name] for _, record in self.numbered], spec.dtype)

    def rewrite(self, position, assignments, target):
        return target.line(self.numbered[position][1] | {spec.name: value for spec, value in assignments.values()})


@dataclass
class PipeDecoder:
    schema: PipeSchema
    expectation: Expectation
    label: str

    def decode(self, bodies: Bodies, batch):
        shared = self.schema.faults(self.expectation)
        for row, record in zip(bodies.rows, map(self.schema.to_plain, bodies.values, bodies.starts), strict=True):
            if own := [record] if isinstance(record, Finding) else shared:
                batch.faults[row] += own
        (records,) = self.schema.open(bodies)
        specs = [spec for spec in self.expectation.columns if spec.name not in {fault.field for fault in shared}]
        constants = {WRITER: self.label, RECORD: ANY_RECORD} | {spec.applies: True for spec in specs}
        constants |= {spec.replaceable: True for spec in specs if spec.replacement}
        columns = [pl.Series(name, [value] * len(records.rows)) for name, value in constants.items()]
        if records.rows:
            batch.add(records.rows, pl.DataFrame([*columns, *map(records.column, specs)]))

    def with_defaults(self, value, body_start, fields):
        defaults = {spec.name: spec.replacement.value for spec in self.expectation.columns if spec.name in fields}
        return value[:body_start] + self.schema.line(self.schema.to_plain(value, body_start) | defaults)
