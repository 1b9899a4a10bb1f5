"""Random pairs of a writer's schema and a contract, for comparing the two decoders and for seeding the fuzzer."""

import json
import os
from dataclasses import dataclass
from unittest import mock

from gatekeeper.columns.columns import ColumnsBuilder, ColumnSpec, Expectation, FieldType, path_text
from gatekeeper.formats.avro.decode.decoder import SchemaDecoder
from gatekeeper.formats.avro.schema import Record, Schema, Union, parse_schema
from gatekeeper.formats.compiled_decoders import VARIABLE
from gatekeeper.formats.interface import Bodies, InvalidSchema, ReaderSchema
from gatekeeper.formats.known import AVRO
from tests.formats.avro.generated import PRIMITIVES, Model, random_schema
from tests.support.judging import varint

_OTHER_READINGS = {
    "int": ["long", "double", "timestamp"],
    "long": ["float", "timestamp"],
    "float": ["double"],
    "string": ["bytes", "uuid"],
    "bytes": ["string"],
    "uuid": ["string", "bytes"],
    "decimal": ["bytes"],
    "timestamp": ["long"],
    "date": ["int"],
}


@dataclass
class Case:
    model: Model
    schema: Schema
    expectation: Expectation


def random_case(rng):
    model = Model(random_schema(rng))
    schema = parse_schema(json.dumps(model.schema))
    kinds = schema.branches if isinstance(schema, Union) else [schema]
    records = tuple(kind.name for kind in kinds if isinstance(kind, Record) and rng.random() < 0.3)
    paths = dict(rng.sample(found := model.paths(4), len(found))) | {("absent",): "int", ("a", "absent"): "string"}
    chosen = rng.sample(sorted(paths), min(len(paths), rng.choice([1, 3, 6])))
    specs = tuple(_random_spec(rng, path, paths[path], records) for path in chosen)
    readers = tuple(filter(None, (_random_reader(rng, model, n) for n in range(rng.choice([0, 0, 1, 2])))))
    return Case(model, schema, Expectation(specs, readers, records, forward_other_records=rng.random() < 0.5))


def _random_spec(rng, path, kind, records):
    kind = rng.choice([kind] * 4 + _OTHER_READINGS.get(kind, []) + [rng.choice(list(FieldType))])
    return ColumnSpec(
        path_text(path),
        path,
        FieldType(kind),
        record=rng.choice([None, *records]),
        optional_steps=rng.choice([0, len(path), len(path), len(path)]),
        epoch=rng.choice([None, "seconds", "millis", "nanos"]),
        timezone=rng.choice(["UTC", "Europe/Berlin"]),
        scale=rng.choice([0, 2, 9, 30]),
    )


def _random_reader(rng, model, number):
    try:
        return ReaderSchema(f"reader {number}", AVRO.parse(json.dumps(evolved(rng, model.schema))))
    except InvalidSchema:
        # The change may have dropped a definition that a later field uses.
        return None


def evolved(rng, node):
    """A schema after a few of the changes that teams make."""
    change = rng.random() < 0.25
    if isinstance(node, str):
        return rng.choice([*PRIMITIVES, ["null", "long"]]) if change and node in PRIMITIVES else node
    if isinstance(node, list):
        branches = [b if isinstance(b, str) else evolved(rng, b) for b in rng.sample(node, len(node))]
        # Given both, fastavro reads bytes as the string, where Java takes the exact match.
        branches.sort(key=lambda branch: branch == "string")
        return rng.choice([branches[0], branches[1:] or branches]) if change else branches
    if node["type"] == "record":
        fields = [field | {"type": evolved(rng, field["type"])} for field in node["fields"] if rng.random() > 0.1]
        if change:
            added = rng.choice([{}, {"default": 0}, {"default": 0}])
            fields.append({"name": "added", "type": "int"} | added)
        if fields and rng.random() < 0.2:
            fields[0] |= {"name": "renamed", "aliases": [fields[0]["name"]]}
        return node | {"fields": rng.sample(fields, len(fields))}
    if node["type"] == "enum":
        symbols = rng.sample("PQRS", rng.randint(2, 4))
        return node | {"symbols": symbols} | ({"default": symbols[0]} if change else {})
    if node["type"] == "fixed":
        return node | {"size": node["size"] + change}
    if "logicalType" in node:
        return node
    key = "items" if node["type"] == "array" else "values"
    return node | {key: evolved(rng, node[key])}


def mutated(rng, data):
    at = rng.randint(0, len(data))
    noise = rng.choice([rng.randbytes(rng.randint(1, 3)), varint(2**40), varint(-1), b"\xff" * 12, b""])
    return rng.choice([data[:at], data[:at] + noise + data[at + rng.randint(0, 2) :], rng.randbytes(at)])


def writer_using(decoder, schema, expectation):
    with mock.patch.dict(os.environ, {VARIABLE: decoder}):
        return SchemaDecoder(schema, "1", expectation)


def read_using(decoder, schema, expectation, bodies):
    found = ColumnsBuilder(len(bodies), expectation)
    framed = [b"\0\0\0\0\1" + body for body in bodies]
    writer_using(decoder, schema, expectation).decode(Bodies(range(len(bodies)), framed, [5] * len(bodies)), found)
    return found.columns()
