"""A seeded stream of encoded records, each labelled good or bad, and the contract that they are held to."""

import json
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from decimal import Decimal
from itertools import cycle
from random import Random
from typing import Any, Literal, NamedTuple
from uuid import UUID

from benchmarks.shapes import Row, Shape, time_ms
from tests.support.translation import Translated, translated

BAD_EVERY = 100
HISTORY_RECORDS = 120_000
WINDOW = 1000


class Record(NamedTuple):
    value: bytes
    key: bytes
    partition: int
    timestamp_ms: int
    headers: list[tuple[str, bytes]]
    bad: bool


@dataclass(frozen=True)
class Workload:
    shape: Shape
    count: int
    kind: Literal["mixed", "all-bad", "history"] = "mixed"
    """Mixed is 1% bad. History is all good, and comes just before the others in time."""
    partitions: int = 12

    @property
    def name(self) -> str:
        return f"{self.shape.name}-{self.kind}-{self.count}-p{self.partitions}"

    def rows(self) -> Iterator[tuple[int, Row, bool]]:
        """Each with its place in the stream, and whether it is bad."""
        chance, spoilers = Random(f"{self.shape.name.partition('-')[0]} {self.kind}"), cycle(faults(self.shape))
        field, factor = self.shape.wrong_unit
        for number in range(-self.count, 0) if self.kind == "history" else range(self.count):
            row = self.shape.make(chance, number)
            if spoiled := self.kind == "mixed" and number % BAD_EVERY == BAD_EVERY // 2:
                spoil(row, *next(spoilers))
            elif spoiled := self.kind == "all-bad":
                row[field] = round(row[field] * factor, 2)
            yield number, row, spoiled

    def records(self, schema_id: int) -> Iterator[Record]:
        chance, encode, wire = Random(0), schema_of(self.shape).encode, self.shape.wire
        frame = b"" if wire == "json" else b"\0" + schema_id.to_bytes(4) + b"\0" * (wire == "protobuf")
        for number, row, bad in self.rows():
            key, headers = self.shape.key(chance, row).encode(), []
            if self.shape.traced:
                headers = [("traceparent", b"00-%032x-%016x-01" % (chance.getrandbits(128), chance.getrandbits(64)))]
            yield Record(frame + encode(row), key, zlib.crc32(key) % self.partitions, time_ms(number), headers, bad)


def with_id_in_header(record: Record, guid: UUID) -> Record:
    """An Avro record as Confluent's serializer writes it when it is told to use a header."""
    return record._replace(value=record.value[5:], headers=[*record.headers, ("__value_schema_id", b"\1" + guid.bytes)])


def schema_of(shape: Shape) -> Translated:
    return translated(shape.schema, shape.wire)


def faults(shape: Shape) -> list[tuple[str, Any]]:
    """A path and a value for each record rule, so that a contender that leaves out any one rule is found out."""
    found: list[tuple[str, Any]] = []
    for path, rules in shape.fields.items():
        number = {"double": float, "decimal": Decimal}.get(rules["type"], int)
        found += [(path, number(rules[bound] + step)) for bound, step in (("min", -1), ("max", 1)) if bound in rules]
        found += [(path, "unknown") for rule in ("values", "pattern") if rule in rules]
        if "max_length" in rules:
            found.append((path, "x" * (rules["max_length"] + 1)))
    return found


def spoil(row: Row, path: str, value: Any) -> None:
    if path.endswith("[]"):
        name = path.removesuffix("[]")
        row[name] = [*row[name], value] if isinstance(row[name], list) else row[name] | {"debug": value}
    else:
        outer, _, name = path.rpartition(".")
        (row[outer] if outer else row)[name] = value


def contract_text(shape: Shape, name: str, topics: Mapping[str, str], max_wait_ms: int = 1000) -> str:
    """With everything on. The shape's schema and its profile are expected beside it."""
    terms = {
        "name": name,
        "version": "1.0.0",
        "owner": {"team": "benchmarks"},
        "topic": topics,
        # An earlier checkout's gate knows no `wire`.
        **({} if shape.wire == "avro" else {"wire": shape.wire}),
        "reader_schemas": [shape.name + schema_of(shape).suffix],
        "profile": f"{shape.name}.profile.json",
        "window": {"size": WINDOW, "max_wait": f"{max_wait_ms}ms", "max_fail_share": 0.5},
        **({"event_time": shape.event_time} if shape.event_time else {}),
    }
    lines = [f"{key}: {json.dumps(value)}" for key, value in terms.items()]
    lines += ["fields:", *(f"  {json.dumps(path)}: {json.dumps(rules)}" for path, rules in shape.fields.items())]
    return "\n".join([*lines, ""])
