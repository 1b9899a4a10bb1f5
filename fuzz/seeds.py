"""Writes real tables with valid bodies into a folder, in the form that target.c reads, for the fuzzer to start from."""

import json
import random
import sys
from pathlib import Path

from gatekeeper.columns.columns import ColumnSpec, Expectation, FieldType
from gatekeeper.formats.avro.decode.decoder import SchemaDecoder
from gatekeeper.formats.avro.schema import parse_schema
from tests.formats.avro.cases import random_case
from tests.support.judging import body, logical, record

CASES = 400
MAX_INPUT_BYTES = 4096


def joined(pieces: list[bytes]) -> bytes:
    return b"".join(len(piece).to_bytes(2, "little") + piece for piece in pieces)


def random_inputs(seed: int) -> list[bytes]:
    rng = random.Random(seed)
    case = random_case(rng)
    bodies = [case.model.write(rng).data for _ in range(4)]
    tables = [kind.table.packed for kind in SchemaDecoder(case.schema, "", case.expectation).kinds]
    return [joined([table, *bodies]) for table in tables if len(table) + sum(map(len, bodies)) < MAX_INPUT_BYTES]


def large_input() -> bytes:
    """What random records are too small for: a map whose keys get sorted, lanes that grow, and a wide decimal."""
    schema = record(m={"type": "map", "values": logical("bytes", "decimal", precision=60, scale=45)})
    expectation = Expectation((ColumnSpec("m[]", ("m", "[]"), FieldType.DECIMAL),))
    (kind,) = SchemaDecoder(parse_schema(json.dumps(schema)), "", expectation).kinds
    values = {str(n): b"\x7f" * (1 + n % 15) for n in range(70)}
    return joined([kind.table.packed, body({"type": "map", "values": "bytes"}, values)])


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    for number, data in enumerate([large_input(), *(data for seed in range(CASES) for data in random_inputs(seed))]):
        (folder / f"seed-{number}").write_bytes(data)
