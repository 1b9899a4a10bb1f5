"""Tells from some of a topic's records which `wire` they are in."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import accumulate, takewhile
from typing import NamedTuple

from gatekeeper.errors import GatekeeperError
from gatekeeper.findings.finding import Finding
from gatekeeper.formats.decoder import writer_of
from gatekeeper.formats.framing import ID_HEADERS, Framed, Grouped, Headers, framing_of, framing_seen
from gatekeeper.formats.interface import InvalidSchema, ParsedSchema
from gatekeeper.formats.known import format_in_registry
from gatekeeper.formats.wire import PLAIN_JSON, BodyName, FramingName, IdKind, Wire
from gatekeeper.kafka.connection import Connection
from gatekeeper.kafka.registry.http import answer_to
from gatekeeper.kafka.registry.kinds import open_store
from gatekeeper.kafka.registry.store import context_of
from gatekeeper.limits import MAX_WINDOW_BYTES

SampledRecord = tuple[bytes, Headers]
_MOST_IDS = 3
_RECORDS_PER_ID = 20
_APICURIO = Wire(FramingName.APICURIO)


class FoundWire(NamedTuple):
    wire: Wire
    read: int
    """How many of the records that were tried it reads."""
    tried: int
    knows_body: bool = True
    """False where no registry gave a schema, so that the body is a guess from its first bytes."""

    def differs_from(self, stated: Wire) -> bool:
        """Without a schema, Confluent's frame cannot be told from Apicurio's, nor Avro from Protobuf."""
        if self.knows_body:
            return self.wire != stated and (self.read > 0 or self.wire.body is not stated.body)
        alike = {self.wire.framing, stated.framing} == {FramingName.CONFLUENT, FramingName.APICURIO}
        if self.wire.framing is FramingName.CONFLUENT and alike:
            return stated.id_bytes != self.wire.id_bytes
        return self.wire.framing is not stated.framing or self.wire.id_bytes > stated.id_bytes


def detect_wire(sample: Sequence[SampledRecord], connection: Connection, subject: str) -> FoundWire | None:
    """That of most of the records. None where they are in none. It asks registries, and takes a failure for a no."""
    sample = _within_a_window(sample)
    framings = Counter(_framing_of(*record) for record in sample)
    framing, count = max(framings.items(), key=lambda item: item[1], default=(None, 0))
    if framing is None or 2 * count <= len(sample):
        return None
    own = [record for record in sample if _framing_of(*record) is framing]
    if framing is FramingName.NONE:
        return FoundWire(PLAIN_JSON, count, count)
    found = []
    for candidate in _candidates(framing, own[0], connection):
        found.append(_tried(candidate, own, connection, subject))
        if 0 < found[-1].read == found[-1].tried:
            break
    return max(found, key=lambda each: (each.read, each.knows_body))


def _within_a_window(sample: Sequence[SampledRecord]) -> Sequence[SampledRecord]:
    """Its first records, as many as can be unpacked together."""
    glue = framing_of(Wire(FramingName.GLUE))
    totals = accumulate(glue.unpacked_sizes([value])[0] for value, _ in sample)
    return sample[: sum(1 for _ in takewhile(lambda total: total <= MAX_WINDOW_BYTES, totals))]


def _framing_of(value: bytes, headers: Headers) -> FramingName | None:
    has_large_id = value[:1] in (b"\0", b"\1") and isinstance(framing_of(Wire()).read(value), Framed)
    return framing_seen(value, headers) or (FramingName.CONFLUENT if has_large_id else None)


def _candidates(framing: FramingName, example: SampledRecord, connection: Connection) -> Iterator[Wire]:
    """The likeliest first. Four bytes after a 0 may be Confluent's id, or either of Apicurio's."""
    if framing is FramingName.GLUE:
        yield Wire(framing)
    elif framing is FramingName.APICURIO and ID_HEADERS.isdisjoint(dict(example[1])):
        yield from (replace(_APICURIO, id=kind, id_bytes=8) for kind in (IdKind.GLOBAL, IdKind.CONTENT))
    elif framing is FramingName.APICURIO:
        yield _APICURIO
    else:
        if "/apis/registry" not in connection.registry.get("url", ""):
            yield Wire()
        yield from (_APICURIO, replace(_APICURIO, id=IdKind.GLOBAL))


def _tried(wire: Wire, sample: Sequence[SampledRecord], connection: Connection, subject: str) -> FoundWire:
    frames = [framing_of(wire).read(*record) for record in sample]
    by_id = sorted(Grouped.of(frames).rows_by_id, key=lambda item: -len(item[1]))[:_MOST_IDS]
    first = next((frame for frame in frames if isinstance(frame, Framed)), None)
    is_json = first and first.value[first.body_start :].lstrip().startswith(b'{"')
    found, read = replace(wire, body=BodyName.JSON_SCHEMA) if is_json else wire, Counter[BodyName]()
    for schema_id, rows in by_id:
        with suppress(GatekeeperError, InvalidSchema, RecursionError, OSError):
            store = open_store(connection, wire)
            if stored := answer_to(store.schema(schema_id, subject)):
                body_format = format_in_registry(stored.definition.get("schemaType"))
                own = replace(wire, body=body_format.body)
                read[own.body] += 0
                schema = body_format.parse(stored.text, answer_to(store.references(stored, context_of(stored.subject))))
                read[own.body] += sum(_reads(own, schema, sample[row]) for row in rows[:_RECORDS_PER_ID])
    if read:
        found = replace(wire, body=max(read, key=read.__getitem__))
    return FoundWire(found, read[found.body], sum(len(rows[:_RECORDS_PER_ID]) for _, rows in by_id), bool(read))


def _reads(wire: Wire, schema: ParsedSchema, record: SampledRecord) -> bool:
    frame = framing_of(wire).read(*record)
    writer = frame if isinstance(frame, Finding) else writer_of(frame, lambda _: schema)
    if isinstance(writer, Finding) or isinstance(frame, Finding):
        return False
    return not isinstance(writer.to_plain(frame.value, frame.body_start), Finding)
