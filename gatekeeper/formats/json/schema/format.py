"""A JSON Schema behind the interface that every format has."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

from gatekeeper.columns.columns import ColumnSpec, Expectation, FieldPath
from gatekeeper.findings.finding import Finding
from gatekeeper.formats.interface import Bodies, Encryption, Reference, Unwritable, WrittenField, hexadecimal
from gatekeeper.formats.json.parsing import parse_bodies, parse_body
from gatekeeper.formats.json.repairing import JsonRecords, ParsedRecord, by_shape
from gatekeeper.formats.json.sampling import Sample, informed
from gatekeeper.formats.json.schema.comparable import ComparableJsonSchema
from gatekeeper.formats.json.schema.decoder import KindChooser, SchemaRecords, SealedRecords
from gatekeeper.formats.json.schema.document import read_schema
from gatekeeper.formats.json.schema.rules import Subschema
from gatekeeper.formats.json.showing import shown
from gatekeeper.formats.json.writers import DescribedJson, JsonWriter, writers_of
from gatekeeper.formats.json.writing import made_up_body
from gatekeeper.formats.wire import BodyName


class JsonSchema(ComparableJsonSchema):
    body = BodyName.JSON_SCHEMA

    def __init__(
        self,
        writer: JsonWriter,
        rule: Subschema,
        texts: object,
        branches: Sequence[tuple[JsonWriter, Subschema]] = (),
        *,
        sealed: bool = False,
    ) -> None:
        """`texts` are all that it was parsed from. A `sealed` one has its whole value encrypted."""
        super().__init__(writer, rule)
        self._texts, self._branches, self._sealed = texts, branches, sealed
        self._chooser = KindChooser([branch.validator for branch, _ in branches if branch.validator])

    @classmethod
    def parse(cls, text: str, references: Sequence[Reference], encryption: Encryption) -> "JsonSchema":
        rule = read_schema(text, references)
        writer, branches = writers_of(rule, encryption.field)
        return cls(writer, rule, (text, tuple(references)), branches, sealed=encryption.whole_value)

    @cached_property
    def kinds(self) -> Sequence["JsonSchema"]:
        # A record is held to the whole schema, whichever branch it is.
        own = [(replace(branch, validator=self.root.validator), rule) for branch, rule in self._branches]
        return [JsonSchema(writer, rule, self._texts, sealed=self._sealed) for writer, rule in own] or [self]

    def is_same_as(self, other: DescribedJson) -> bool:
        return isinstance(other, JsonSchema) and self._texts == other._texts

    def field(self, path: FieldPath) -> WrittenField:
        written = super().field(path)
        return replace(written, encrypted=True) if self._sealed else written

    @cached_property
    def encrypted_fields(self) -> Sequence[str]:
        return ["$"] if self._sealed else self.root.encrypted_names()

    @cached_property
    def decrypted(self) -> "JsonSchema":
        return JsonSchema(self.root, self.rule, self._texts, self._branches) if self._sealed else self

    def prepare(self, expectation: Expectation, label: str | None) -> SchemaRecords | SealedRecords:
        if self._sealed:
            faults = [kind.faults(expectation) for kind in self.kinds]
            return SealedRecords(faults[0] if all(faults) else (), label)
        return SchemaRecords([kind.root for kind in self.kinds], self._chooser, expectation, label)

    def to_plain(self, value: bytes, body_start: int) -> Any:
        if self._sealed:
            return hexadecimal(value[body_start:])
        record = parse_body(value[body_start:], exact=True)
        if isinstance(record, Finding):
            return record
        return shown(record, [self.kinds[self._chooser.of(record)].root.declared])

    def open(self, bodies: Bodies) -> Iterator[JsonRecords]:
        """Also those that break the schema, since a repair may be just what they need."""
        by_kind: defaultdict[int, list[ParsedRecord]] = defaultdict(list)
        own = [] if self._sealed else list(bodies.unframed())
        for row, body, record in zip(bodies.rows, own, parse_bodies(own, exact=True), strict=False):
            if not isinstance(record, Finding):
                by_kind[self._chooser.of(record)].append(ParsedRecord(row, body, record))
        for kind, records in by_kind.items():
            yield from by_shape(self, self.kinds[kind].root, records)

    def described_by(self, bodies: Bodies) -> "JsonSchema":
        if self._sealed or self._branches:
            return self
        sample = Sample()
        sample.add(parse_bodies(list(bodies.unframed()), exact=False), "the topic")
        declared = informed(self.root.declared, sample.declared())
        return JsonSchema(replace(self.root, declared=declared), self.rule, self._texts)

    def body_of(self, record: Any, specs: Mapping[FieldPath, ColumnSpec]) -> bytes:
        if self._sealed:
            raise Unwritable((), "is encrypted")
        return made_up_body(record, specs, self.root.declared)
