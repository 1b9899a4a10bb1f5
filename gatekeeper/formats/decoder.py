"""Decodes a batch of Kafka values, from any mix of writer schemas, to columns."""

from array import array
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache

import numpy as np

from gatekeeper.columns.columns import Columns, ColumnsBuilder, Expectation
from gatekeeper.findings.finding import Extent, Finding
from gatekeeper.findings.reasons import Reason
from gatekeeper.findings.record_kinds import ReadingKind
from gatekeeper.formats.framing.choice import framing_of
from gatekeeper.formats.framing.frames import Framed, Grouped, Head, SchemaId
from gatekeeper.formats.framing.message_choices import BAD_CHOICE
from gatekeeper.formats.interface import Bodies, ParsedSchema, PreparedSchema
from gatekeeper.formats.known import plain_json
from gatekeeper.formats.wire import DEFAULT_WIRE, BodyName, Wire
from gatekeeper.limits import MAX_WRITERS

SchemaSource = Callable[[SchemaId], ParsedSchema | Finding]
"""Gives the schema with an id, or why there is none. It raises when it cannot tell, and then nothing is decoded."""


def writer_of(frame: Head | Framed, schemas: SchemaSource) -> ParsedSchema | Finding:
    """The schema of the body itself: in Protobuf, of the one message that the frame chooses."""
    schema = plain_json() if frame.schema_id is None else schemas(frame.schema_id)
    if isinstance(schema, Finding) or schema.body is not BodyName.PROTOBUF:
        return schema
    return schema.message(frame.choice) if frame.choice else BAD_CHOICE


class Decoder:
    def __init__(self, expectation: Expectation, schemas: SchemaSource, wire: Wire = DEFAULT_WIRE) -> None:
        self.expectation = expectation
        self.framing = framing_of(wire)
        self._schemas = schemas
        self._prepared = lru_cache(MAX_WRITERS)(self._prepare)
        # What a body with no frame is tried against: the readers' schemas, or else the first writer's.
        self._usual: list[ParsedSchema] = [reader.schema for reader in expectation.readers]

    def decode(self, frames: Sequence[Framed | Finding]) -> Columns:
        return self.decode_grouped(Grouped.of(frames))

    def decode_grouped(self, grouped: Grouped) -> Columns:
        values = grouped.values
        batch = ColumnsBuilder(len(values), self.expectation)
        for row, fault in grouped.faults.items():
            batch.faults[row].append(fault)
        writers = {head: self._writer(head) for head in grouped.rows}
        for head, rows in grouped.rows.items():
            writer, start = writers[head], head.body_start
            if isinstance(writer, Finding):
                maybe_unframed = start and writer.reason is Reason.UNKNOWN_SCHEMA
                for row in rows:
                    batch.faults[row].append((maybe_unframed and self._unframed_fault(values[row])) or writer)
            else:
                own = values if len(rows) == len(values) else values[np.array(rows)]
                writer.decode(Bodies(rows, own, array("q", [start]) * len(rows)), batch)
        return batch.columns()

    def with_defaults(self, frame: Framed, fields: Iterable[str]) -> bytes:
        """The value again, with the contract's default in each of `fields` that the columns called replaceable."""
        writer = self._writer(frame.head)
        assert not isinstance(writer, Finding)
        return self.framing.packed(writer.with_defaults(frame.value, frame.body_start, fields))

    def _writer(self, head: Head) -> PreparedSchema | Finding:
        schema = writer_of(head, self._schemas)
        return schema if isinstance(schema, Finding) else self._prepared(head.schema_id, schema)

    def _prepare(self, schema_id: SchemaId | None, schema: ParsedSchema) -> PreparedSchema | Finding:
        try:
            writer = schema.prepare(self.expectation, None if schema_id is None else str(schema_id))
        except RecursionError:
            return ReadingKind.SCHEMA_TOO_DEEP.finding(extent=Extent.SCHEMA, schema_id=str(schema_id))
        if not self._usual and schema.name is not None:
            self._usual.append(schema)
        return writer

    def _unframed_fault(self, value: bytes) -> Finding | None:
        """A body with no frame that happens to start with a zero reads as a frame with a made-up id."""
        return next(filter(None, (schema.unframed_fault(value) for schema in self._usual)), None)
