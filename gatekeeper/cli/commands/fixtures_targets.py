"""Where `gatekeeper fixtures` puts its records, and which Avro schema it writes them with."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING

from gatekeeper.ci.export.avro import to_avro
from gatekeeper.ci.fixtures.file_formats import AvroMedium, Medium, TableMedium
from gatekeeper.ci.fixtures.making import FixtureSet, make_fixtures
from gatekeeper.ci.fixtures.records import RecordMaker
from gatekeeper.ci.fixtures.search import Search
from gatekeeper.contract.model import Contract
from gatekeeper.errors import UnusableInput
from gatekeeper.files.cells import entry
from gatekeeper.files.options import FileFormat
from gatekeeper.findings.finding import Extent
from gatekeeper.formats.avro.schema import Schema, Union, parse_schema
from gatekeeper.formats.avro.shape import entry_for, mismatch
from gatekeeper.learn.from_schema import schema_file
from gatekeeper.wording import listing, printable

if TYPE_CHECKING:
    from gatekeeper.kafka.connection import Connection

FILE_NOW = datetime(2026, 1, 1, tzinfo=UTC)
"""Times in a file lie before a fixed one, so that a seed gives the same file on any day."""
_OWN_SCHEMA = "give the producer's with --schema"
_SUFFIXES = {f".{kind}": kind for kind in FileFormat} | {".ndjson": FileFormat.JSON_LINES}


@dataclass(frozen=True)
class FixturesRequest:
    contract: Contract
    record: str | None
    count: int | None
    seed: int
    invalid: bool
    schema_path: Path | None

    @property
    def entry(self) -> str | None:
        return entry(self.contract.expectation, self.record) or None


def to_file(request: FixturesRequest, path: Path | None) -> tuple[FixtureSet, Iterator[bytes]]:
    kind = _SUFFIXES.get(path.suffix.lower()) if path else FileFormat.JSON_LINES
    if kind is None:
        raise UnusableInput(printable(f"the name {path} shows no format"), f"end it in {listing(list(_SUFFIXES))}")
    medium: Medium
    if kind is FileFormat.AVRO:
        schema, text = _writer(request)
        maker = RecordMaker(request.contract, request.entry, FILE_NOW, schema, live=False)
        medium = AvroMedium(maker, schema, text)
    elif request.schema_path:
        raise UnusableInput("--schema is for Avro", "write an .avro file or a topic, or leave it out")
    else:
        maker = RecordMaker(request.contract, request.entry, FILE_NOW, None, live=False)
        medium = TableMedium(maker, kind)
    made = make_fixtures(Search(maker, medium, request.seed, None), request.count, invalid=request.invalid, live=False)
    return made, medium.content([one.item for one in made.fixtures])


def to_topic(request: FixturesRequest, connection: "Connection", topic: str) -> FixtureSet:
    """The subject gains a version only where it has none, or where --schema asks for it."""
    from gatekeeper.ci.fixtures.producing import FixtureTopic

    target, contract = FixtureTopic(connection, topic), request.contract
    newest = None if request.schema_path else target.newest()
    schema, text = (newest[0], "") if newest else _writer(request)
    if problem := _problem(schema, request):
        raise UnusableInput(printable(f"the newest schema of {topic} cannot meet the contract: {problem}"), _OWN_SCHEMA)
    contract = replace(contract, readers=(*contract.readers, *map(target.registry.reader, contract.reader_subjects)))
    now = datetime.now(UTC).replace(microsecond=0)
    maker, now_ms = RecordMaker(contract, request.entry, now, schema, live=True), int(now.timestamp()) * 1000
    search = Search(maker, AvroMedium(maker, schema, text), request.seed, now_ms)
    made = make_fixtures(search, request.count, invalid=request.invalid, live=True)
    schema_id = newest[1] if newest else target.register(text)
    target.send(schema_id, ((one.item, one.case.title) for one in made.fixtures), now_ms)
    return made


def _writer(request: FixturesRequest) -> tuple[Schema, str]:
    """A reader's schema goes before the contract's own, since readers may need fields that it does not list."""
    contract = request.contract
    if request.schema_path:
        schema, text = schema_file(request.schema_path)
        if problem := _problem(schema, request):
            raise UnusableInput(printable(f"{request.schema_path} cannot meet the contract: {problem}"), _OWN_SCHEMA)
        return schema, text
    for reader in contract.readers:
        if not _problem(reader.schema, request):
            return schema_file(contract.path.parent / reader.label)
    text = json.dumps(to_avro(contract, all_nullable=request.invalid))
    return parse_schema(text), text


def _problem(schema: Schema, request: FixturesRequest) -> str | None:
    expectation, record = request.contract.expectation, request.entry
    if record is not None:
        branches = schema.branches if isinstance(schema, Union) else (schema,)
        if not (named := [branch for branch in branches if entry_for(branch, [record])]):
            return f"it has no record named {record}"
        schema = named[0]
    faults = (mismatch(schema, spec, 0, expectation, Extent.SCHEMA) for spec in expectation.columns_of(record or ""))
    return next((fault.detail for fault in faults if fault), None)
