"""The headers that a record gets with its verdict."""

import random

import pytest

from gatekeeper.findings.stored import decode_header
from gatekeeper.gate.routing import Router
from gatekeeper.kafka.headers import (
    ADDED_HEADERS,
    DETAIL,
    FINDING,
    HEADER_ROOM_BYTES,
    REASON,
    SOURCE,
    own_finding_header,
)
from gatekeeper.kafka.outputs import one_by_one
from gatekeeper.kafka.records import Records
from tests.support.batches import message
from tests.support.judging import bench, record

CONTRACT = """
topic: t
window: {size: 20}
fields:
  id: {type: long, unique: true}
  fare: {type: double, min: 0, max: 500}
  city: {type: string, values: [a, "100%"], on_fail: warn}
  pin: {type: long, max: 10, sensitive: true}
rules:
  - {name: cheap, sql: fare < pin + 400}
"""
RIDE = record(id="long", fare="double", city="string", pin="long")
GOOD = {"id": 1, "fare": 1.0, "city": "a", "pin": 1}
SECRET = 987654321


def routed(gate, values, headers=None, oversized=()):
    """The verdicts, and the validated and the quarantined outputs."""
    records = Records.of([message(offset, value, headers=headers) for offset, value in enumerate(values)])
    verdicts, _ = gate.judge.judge(gate.decode(values).placed(range(len(values))), gate.state)
    copies = Router(gate.contract, gate.contract.topics, gate.decoder, 1).route(0, records, verdicts, oversized)
    topics = gate.contract.topics.validated, gate.contract.topics.quarantine
    return verdicts, *([each for each in one_by_one(copies) if each.topic == topic] for topic in topics)


def test_every_record_gets_its_own_findings_in_words_and_as_data(tmp_path):
    gate, rng = bench(tmp_path, CONTRACT), random.Random(1)
    rides = [
        {
            "id": rng.randrange(150),
            "fare": rng.choice([float("nan"), 450.0, 1.0, 1.0]) if n < 100 else rng.uniform(600, 9000),
            "city": rng.choice(["a", "a", f"é%s\n{n}"]),
            "pin": rng.choice([1, 1, 1, SECRET]),
        }
        for n in range(140)
    ]
    values = [
        rng.choice([b"{}", value + b"x" * n]) if n % 9 == 1 else value
        for n, value in enumerate(gate.encode(RIDE, rides))
    ]

    verdicts, validated, quarantined = routed(gate, values)

    assert [output.source[1] for output in quarantined] == sorted(verdicts.quarantined_rows)
    assert any(output.source[1] in verdicts.violations for output in validated)
    kinds = set()
    for output in quarantined:
        headers, expected = dict(output.headers), verdicts.violations[output.source[1]]
        read = decode_header(own_finding_header(output.headers))
        assert (read.findings, read.omitted, headers[REASON].decode()) == (expected, 0, expected[0].reason)
        assert headers[DETAIL].decode() == "; ".join(found.detail for found in read.findings)
        assert b"%d" % SECRET not in headers[FINDING]
        kinds |= {found.kind for found in read.findings}
    assert kinds >= {
        "no_schema_id",
        "bytes_left_over",
        "not_finite",
        "not_allowed",
        "duplicate",
        "sql_false",
        "fail_share",
    }


def test_the_largest_headers_fit_in_the_room_that_the_quarantine_has(tmp_path):
    names = [f"f{number}{'x' * 600}" for number in range(12)]
    fields = "".join(f"  {name}: {{type: string, values: [a]}}\n" for name in names)
    gate = bench(tmp_path, f"topic: {'t' * 200}\nfields:\n{fields}")
    values = gate.encode(record(**dict.fromkeys(names, "string")), [dict.fromkeys(names, "€" * n) for n in (1, 99)])
    earlier_trip = [(REASON, b"rule"), (SOURCE, b"%b/%d/%d" % (b"t" * 249, 10**9, 10**18))]

    _, _, quarantined = routed(gate, values, earlier_trip)

    assert len(quarantined) == 2
    for output in quarantined:
        read = decode_header(own_finding_header(output.headers))
        assert 0 < len(read.findings) == len(names) - read.omitted < len(names)
        assert dict(output.headers)[DETAIL].decode().endswith("…")
        # This record has neither a rule nor an incident, so their room must be left.
        assert sum(len(name) + len(value) + 10 for name, value in output.headers) < HEADER_ROOM_BYTES - 1200


def test_a_record_that_is_too_large_to_copy_says_so_first(tmp_path):
    gate = bench(tmp_path, CONTRACT)

    _, _, (whole, pointer) = routed(gate, gate.encode(RIDE, [GOOD | {"fare": -1.0}] * 2), oversized={1})

    kinds = [[found.kind for found in decode_header(dict(each.headers)[FINDING]).findings] for each in (whole, pointer)]
    assert kinds == [["out_of_range"], ["too_large_to_copy", "out_of_range"]]
    assert (pointer.value, dict(pointer.headers)[REASON]) == (b"", b"too_large")


def test_a_finding_header_that_came_with_the_record_is_dropped(tmp_path):
    gate = bench(tmp_path, CONTRACT)
    values = gate.encode(RIDE, [GOOD, GOOD | {"id": 2, "fare": -1.0}])

    _, (validated,), (quarantined,) = routed(gate, values, [(FINDING, b"stale"), ("trace", b"1")])

    assert [name for name, _ in validated.headers] == ["trace", SOURCE]
    assert [header for header in quarantined.headers if header[0] not in ADDED_HEADERS] == [("trace", b"1")]
    assert b"stale" not in [value for _, value in quarantined.headers]


@pytest.mark.parametrize("came_with", [[(FINDING, b"stale")], [(SOURCE, b"t/0/5"), (FINDING, b"stale")]])
def test_a_finding_header_that_an_older_gate_passed_on_is_not_believed(came_with):
    added = [(SOURCE, b"t/0/5"), (REASON, b"rule"), (DETAIL, b"words")]

    assert own_finding_header(came_with + added) is None
    assert own_finding_header([*came_with, *added, (FINDING, b"own")]) == b"own"
