"""A batch of Kafka values, from any mix of writer schemas, to columns."""

from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache

from gatekeeper.columns.columns import Columns, ColumnsBuilder, Expectation, Fault
from gatekeeper.findings.finding import Extent
from gatekeeper.findings.reasons import Reason
from gatekeeper.formats.avro.compiled import Bodies
from gatekeeper.formats.avro.schema import Record, Schema
from gatekeeper.formats.avro.soundness import unsound_values
from gatekeeper.formats.avro.wire import Codec, RawValues
from gatekeeper.formats.avro.writer import SchemaDecoder
from gatekeeper.formats.framing import BARE_AVRO, Framed, Grouped, SchemaId, group_frames
from gatekeeper.limits import MAX_WRITERS

SchemaLookup = Callable[[SchemaId], Schema | Fault]
"""Gives the schema with an id, or why there is none. It raises when it cannot tell, and nothing is decoded."""


class Decoder:
    def __init__(self, expectation: Expectation, lookup: SchemaLookup) -> None:
        self._expectation = expectation
        self._lookup = lookup
        self._prepared = lru_cache(MAX_WRITERS)(self._prepare)
        self._usual = {reader.schema: Codec(reader.schema) for reader in expectation.readers}

    def decode(self, frames: Sequence[Framed | Fault]) -> Columns:
        return self.decode_grouped(group_frames(frames))

    def decode_grouped(self, grouped: Grouped) -> Columns:
        values = grouped.values
        found = ColumnsBuilder(len(values), self._expectation)
        for row, fault in grouped.faults.items():
            found.faults[row].append(fault)
        writers = {schema_id: self._writer(schema_id) for schema_id in grouped.schema_ids}
        for (schema_id, start), rows in grouped.rows.items():
            writer = writers[schema_id]
            if isinstance(writer, Fault):
                for row in rows:
                    bare = writer.reason is Reason.UNKNOWN_SCHEMA and start and self._is_bare(values[row])
                    found.faults[row].append(BARE_AVRO if bare else writer)
            else:
                own = values if len(rows) == len(values) else [values[row] for row in rows]
                writer.read(Bodies(rows, own, (start,) * len(rows)), found)
        return found.columns()

    def with_defaults(self, frame: Framed, fields: Iterable[str]) -> bytes:
        """The value again, with the contract's default in each of `fields` that the columns called replaceable."""
        writer = self._writer(frame.schema_id)
        assert isinstance(writer, SchemaDecoder)
        return writer.with_defaults(frame.value, frame.body_start, fields)

    def _writer(self, schema_id: SchemaId) -> SchemaDecoder | Fault:
        schema = self._lookup(schema_id)
        return schema if isinstance(schema, Fault) else self._prepared(schema_id, schema)

    def _prepare(self, schema_id: SchemaId, schema: Schema) -> SchemaDecoder | Fault:
        try:
            writer = SchemaDecoder(schema, str(schema_id), self._expectation)
        except RecursionError:
            return Fault(Reason.UNSUPPORTED_FORMAT, f"schema {schema_id} is nested too deeply", extent=Extent.SCHEMA)
        if not self._usual and isinstance(schema, Record):
            self._usual[schema] = writer.codec
        return writer

    def _is_bare(self, value: bytes) -> bool:
        """A body with no frame that happens to start with a zero reads as a frame with a made-up id."""
        for schema, codec in self._usual.items():
            if schema.kind != "bytes":
                body = codec.read_body(value, 0)
                if not isinstance(body, Fault) and not unsound_values(schema, RawValues([0], [body])):
                    return True
        return False
