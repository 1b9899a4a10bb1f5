"""Plain JSON and JSON Schema behind the interface that every format has."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from gatekeeper.columns.columns import ColumnSpec, Expectation, FieldPath
from gatekeeper.findings.finding import Finding
from gatekeeper.formats.interface import Bodies, Encryption, ParsedSchema, Reference
from gatekeeper.formats.json.decoder import PlainRecords
from gatekeeper.formats.json.envelope import ConnectSchema, Enveloped, read_bodies, read_body
from gatekeeper.formats.json.repairing import JsonRecords, ParsedRecord, by_shape
from gatekeeper.formats.json.sampling import Sample
from gatekeeper.formats.json.schema.format import JsonSchema
from gatekeeper.formats.json.showing import shown
from gatekeeper.formats.json.writers import DescribedJson, JsonWriter
from gatekeeper.formats.json.writing import made_up_body
from gatekeeper.formats.wire import BodyName


def parse_json_schema(
    text: str, references: Sequence[Reference] = (), encryption: Encryption | None = None
) -> JsonSchema:
    return JsonSchema.parse(text, references, encryption or Encryption())


class PlainJson(DescribedJson):
    """Stands for the writer's schema where there is none. It may describe a sample, and still reads anything."""

    body = BodyName.JSON
    holder = "the sample"

    def __init__(self, writer: JsonWriter, kinds: Sequence["PlainJson"] = ()) -> None:
        super().__init__(writer)
        self._kinds = kinds

    @property
    def kinds(self) -> Sequence[ParsedSchema]:
        return self._kinds or (self,)

    def prepare(self, expectation: Expectation, label: str | None) -> PlainRecords:
        return PlainRecords(expectation, label)

    def to_plain(self, value: bytes, body_start: int) -> Any:
        record = read_body(value[body_start:], exact=True)
        if type(record) is Enveloped:
            return record.schema.fault or shown(record.payload, [record.schema.declared])
        return record if isinstance(record, Finding) else shown(record, [])

    def open(self, bodies: Bodies) -> Iterator[JsonRecords]:
        by_schema: defaultdict[ConnectSchema | None, list[ParsedRecord]] = defaultdict(list)
        own = list(bodies.unframed())
        for row, body, record in zip(bodies.rows, own, read_bodies(own, exact=True), strict=True):
            if type(record) is Enveloped and not record.schema.fault and record.payload is not None:
                by_schema[record.schema].append(ParsedRecord(row, body, record.payload))
            elif type(record) not in (Enveloped, Finding):
                by_schema[None].append(ParsedRecord(row, body, record))
        for schema, records in by_schema.items():
            writer = JsonWriter(schema.declared, schema.name) if schema else ANY_JSON.root
            yield from by_shape(self, writer, records, schema)

    def described_by(self, bodies: Bodies) -> "PlainJson":
        sample = Sample()
        sample.add(read_bodies(list(bodies.unframed()), exact=False), "the topic")
        names = sample.names
        if len(names) == 1:
            return PlainJson(JsonWriter(sample.declared(), names[0]))
        kinds = [PlainJson(JsonWriter(sample.declared(name), name)) for name in names]
        return PlainJson(JsonWriter(sample.declared()), kinds)

    def has_room_for(self, path: FieldPath) -> bool:
        return True

    def body_of(self, record: Any, specs: Mapping[FieldPath, ColumnSpec]) -> bytes:
        return made_up_body(record, specs, ANY_JSON.root.declared)


ANY_JSON = PlainJson(JsonWriter())
