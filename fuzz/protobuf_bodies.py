"""Feeds mutated bodies, descriptors, texts and delimited files to the Protobuf reader.

    python -m fuzz.protobuf_bodies SECONDS [SEED]

It fails on any exception that is not a stated refusal, on a verdict that depends on the rest of its batch, and where
the gate passes a body that the protobuf package refuses, or writes one back as another message.
"""

import base64
import re
import sys
import time
from collections import Counter
from contextlib import suppress
from io import BytesIO
from random import Random, SystemRandom
from typing import Any

import polars as pl
from google.protobuf.descriptor_pb2 import FileDescriptorProto
from google.protobuf.descriptor_pool import DescriptorPool
from google.protobuf.message_factory import GetMessageClass

from gatekeeper.columns.columns import Columns, ColumnsBuilder, ColumnSpec, Expectation, FieldType
from gatekeeper.columns.decimals import true_list
from gatekeeper.findings.finding import Finding
from gatekeeper.formats.interface import Bodies, InvalidSchema, ParsedSchema, ReaderSchema, UnusableFile, Unwritable
from gatekeeper.formats.protobuf.delimited import DelimitedFile, delimited
from gatekeeper.formats.protobuf.format import parse_protobuf
from gatekeeper.formats.protobuf.model import INTEGER_RANGES, Member, MessageType
from gatekeeper.formats.protobuf.parsing.compiler import compile_sources
from gatekeeper.formats.protobuf.parsing.sources import ROOT, gather
from gatekeeper.formats.varints import as_varint

_IMPORTS = """import "google/protobuf/timestamp.proto"; import "google/protobuf/duration.proto";
import "google/protobuf/wrappers.proto"; import "google/type/date.proto"; import "google/type/timeofday.proto";
import "confluent/type/decimal.proto";"""
TEXTS = [
    f"""syntax = "proto3"; package a; {_IMPORTS} enum E {{ A = 0; B = 1; }}
    message R {{ R next = 1; string s = 2; int64 n = 3; repeated sint32 list = 4; map<string, E> m = 5; E e = 6;
      oneof o {{ float f = 7; bytes b = 8; }} optional uint64 u = 9; google.protobuf.Timestamp t = 10;
      google.protobuf.Duration d = 11; google.type.Date day = 12; google.type.TimeOfDay clock = 13;
      repeated confluent.type.Decimal price = 14; google.protobuf.BoolValue w = 15; }}""",
    """syntax = "proto2"; package a; enum E { B = 1; C = 2; }
    message R { required int32 n = 3; optional string s = 2 [default = "x"]; optional E e = 6; map<int32, L> m = 5;
      repeated group G = 1 { optional fixed32 x = 1; repeated E es = 2 [packed = true]; } extensions 100 to 200;
      message L { required double d = 1; } }""",
    """edition = "2023"; package a;
    message R { int32 n = 3 [features.field_presence = IMPLICIT]; bytes s = 2; repeated fixed64 list = 4;
      bool e = 6; }""",
]
_WORDS = ["repeated", "optional", "required", "int32", "sint64", "string", "bytes", "double", "R", "E", "1", "2", "3"]


def mutated(data: bytes, random: Random) -> bytes:
    found = bytearray(data)
    for _ in range(random.choice((1, 1, 2, 5))):
        at, size = random.randrange(len(found) + 1), random.choice((1, 1, 2, 8))
        other = random.randrange(len(found) + 1)
        flipped = bytes(byte ^ 1 << random.randrange(8) for byte in found[at : at + 1])
        parts = [b"", random.randbytes(size), b"\xff" * size, bytes(found[other : other + size]), flipped, flipped]
        found[at : at + random.choice((0, 1, 1, size))] = random.choice(parts)
    return bytes(found)


def drawn(message: MessageType, random: Random, depth: int = 0) -> bytes:
    """A well-formed body, in any order and with repeats, whose values may be anything."""
    members = [each for each in message.members.values() if each.required or random.random() < 0.7 / (1 + depth / 2)]
    members += random.sample(members, min(len(members), random.randrange(3)))
    random.shuffle(members)
    body = b"".join(_field(each, random, depth) for each in members if depth < 4 or not each.message)
    return body + b"\xf8\x07\x01" * (random.random() < 0.02 and not message.is_map_entry)


def _field(member: Member, random: Random, depth: int) -> bytes:
    tag = as_varint(member.number << 3 | member.wire_type)
    if member.message:
        data = drawn(member.message, random, depth + 1)
        if member.group:
            return tag + data + as_varint(member.number << 3 | 4)
    elif member.type in ("string", "bytes"):
        data = random.choice((b"", b"a", "é".encode(), b"\x01" * 20))
    elif member.wire_type:
        return tag + random.randbytes(8 if member.wire_type == 1 else 4)
    else:
        held = INTEGER_RANGES.get(member.type, range(4))
        return tag + as_varint(random.choice((0, 1, 2, 2, 12, 2026, held[0], held[-1])) % 2**64)
    return tag + as_varint(len(data)) + data


def _decoded(schema: ParsedSchema, expectation: Expectation, bodies: list[bytes]) -> Columns:
    batch = ColumnsBuilder(len(bodies), expectation)
    schema.prepare(expectation, "1").decode(Bodies(range(len(bodies)), bodies, [0] * len(bodies)), batch)
    return batch.columns()


def _column(frame: pl.DataFrame, spec: ColumnSpec) -> str:
    """As text, in which NaN equals itself. Times go as numbers, since Python has none for a far one."""
    values = frame[spec.name] if spec.type is FieldType.DECIMAL else frame[spec.name].to_physical()
    return repr((true_list(values, frame.get_column(spec.exact, default=None)), frame[spec.applies].to_list()))


def _library_class(text: str) -> tuple[Any, bytes]:
    """The message as a consumer has it, and its file's descriptor with the imports under their own names."""
    pool, files = DescriptorPool(), compile_sources(gather(text, ()))
    for file in files:
        pool.Add(file)
    root = next(file for file in files if file.name == ROOT)
    return GetMessageClass(pool.FindMessageTypeByName("a.R")), root.SerializeToString()


class BodyFuzzer:
    BATCH = 200

    def __init__(self, random: Random) -> None:
        self._random = random
        self._schemas = [parse_protobuf(text) for text in TEXTS]
        self._libraries = [_library_class(text) for text in TEXTS]

    def bodies(self) -> int:
        """Gives how many of a batch were decoded."""
        random = self._random
        at = random.randrange(len(TEXTS))
        schema, (library, _) = self._schemas[at].kinds[0], self._libraries[at]
        expectation = Expectation(tuple(schema.fields()), (ReaderSchema("reader", random.choice(self._schemas)),))
        bodies = [drawn(schema.type, random) for _ in range(self.BATCH)]
        bodies = [mutated(body, random) if random.random() < 0.7 else body for body in bodies]
        together = _decoded(schema, expectation, bodies)
        sound = [row for row, body in enumerate(bodies) if not isinstance(schema.to_plain(body, 0), Finding)]
        for rows in (sound, [random.randrange(self.BATCH)], [random.choice(sound or [0])]):
            apart = _decoded(schema, expectation, [bodies[row] for row in rows])
            for place, row in enumerate(rows):
                assert apart.faults.get(place) == together.faults.get(row), bodies[row].hex()
            for spec in expectation.columns:
                one, other = (_column(frame, spec) for frame in (apart.frame, together.frame[rows]))
                assert one == other, [bodies[row].hex() for row in rows]
        assert all(together.faults.get(row) for row in set(range(self.BATCH)).difference(sound))
        for records in schema.open(Bodies(sound, [bodies[row] for row in sound], [0] * len(sound))):
            for position, row in enumerate(records.rows):
                again = records.rewrite(position, {}, schema)
                written, read = (library.FromString(body) for body in (bodies[row], again))
                for message in (written, read):
                    message.DiscardUnknownFields()
                assert str(written) == str(read), bodies[row].hex()
                with suppress(Unwritable):
                    records.rewrite(position, {}, random.choice(self._schemas))
        return len(sound)

    def file(self) -> int:
        schema = self._random.choice(self._schemas).kinds[0]
        data = mutated(b"".join(delimited(drawn(schema.type, self._random) for _ in range(5))), self._random)
        with suppress(UnusableFile):
            return sum(map(len, DelimitedFile(BytesIO(data), schema).read(Expectation(tuple(schema.fields())), 400)))
        return 0

    def descriptor(self) -> int:
        _, data = self._random.choice(self._libraries)
        if self._random.random() < 0.5:
            return self._schema(base64.b64encode(mutated(data, self._random)).decode())
        file = FileDescriptorProto.FromString(data)
        message = self._random.choice([file.message_type[0], *file.message_type[0].nested_type])
        part = self._random.choice(("number", "type", "label", "oneof_index"))
        setattr(self._random.choice(message.field), part, self._random.randint(1, 3 if part == "label" else 18))
        return self._schema(base64.b64encode(file.SerializeToString()).decode())

    def text(self) -> int:
        text = self._random.choice(TEXTS)
        if self._random.random() < 0.3:
            return self._schema(mutated(text.encode(), self._random).decode(errors="replace"))
        word = self._random.choice([found for found in re.finditer(r"\w+", text) if found[0] in _WORDS])
        return self._schema(text[: word.start()] + self._random.choice(_WORDS) + text[word.end() :])

    def _schema(self, text: str) -> int:
        """Gives 1 if it is one, after putting it to every use."""
        try:
            schema = parse_protobuf(text)
        except InvalidSchema:
            return 0
        place = schema.positions(text)
        for other in self._schemas:
            found: list[Any] = [*schema.breaks(other), *other.breaks(schema), *schema.hazards(other), *schema.flaws()]
            assert all(min(place(each.path)) >= 1 for each in found)
        assert not schema.breaks(schema), text
        kind, other = schema.kinds[0], self._random.choice(self._schemas)
        bodies = [drawn(kind.type, self._random) for _ in range(20)]
        for fields in (kind.fields(), other.fields()):
            _decoded(kind, Expectation(tuple(fields), (ReaderSchema("reader", other),)), bodies)
        for records in kind.open(Bodies(range(20), bodies, [0] * 20)):
            for position, row in enumerate(records.rows):
                kind.to_plain(bodies[row], 0)
                with suppress(Unwritable):
                    records.rewrite(position, {}, other)
        return 1


def main(seconds: float, seed: int) -> None:
    sys.stderr.write(f"seed {seed}\n")
    fuzzer, end = BodyFuzzer(Random(seed)), time.monotonic() + seconds
    rounds, accepted = 0, Counter[str]()
    while time.monotonic() < end:
        for target in (fuzzer.bodies, fuzzer.file, fuzzer.descriptor, fuzzer.text):
            accepted[target.__name__] += target()
        rounds += 1
    sys.stderr.write(f"{rounds:,} rounds, with {rounds * fuzzer.BATCH:,} bodies. Accepted: {dict(accepted)}\n")


if __name__ == "__main__":
    main(float(sys.argv[1]), int(sys.argv[2]) if sys.argv[2:] else SystemRandom().randrange(2**32))
