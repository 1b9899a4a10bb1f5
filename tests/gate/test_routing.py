"""The headers that say why a record was stopped or changed."""

import pytest

from gatekeeper.kafka.headers import (
    DEFAULTED,
    DETAIL,
    FIELD,
    INCIDENT,
    ORIGIN,
    REASON,
    RULE,
    SOURCE,
    TRIPS,
    VERDICT_HEADERS,
)
from tests.support.batches import Loop, fetched, message
from tests.support.judging import bench, record

CONTRACT = """
topic: t
window: {size: 4}
fields:
  odd: {type: long, max: 9, on_fail: warn}
  city: {type: string, values: [Tura, Jowai]}
  fare: {type: long, min: 0}
  tip: {type: long, min: 0, on_fail: default, default: 0}
  meter: {type: long, varies: true}
rules:
  - {name: cheap, sql: fare < 100}
"""
RIDE = record(odd="long", city="string", fare="long", tip="long", meter="long")
GOOD = {"odd": 1, "city": "Tura", "fare": 1, "tip": 1, "meter": 1}


def routed(folder, *changes, headers=None, oversized=()):
    """The outputs for good rides with these changes, in the order of the source."""
    gate = bench(folder, CONTRACT)
    loop, values = Loop(gate), gate.encode(RIDE, [GOOD | change for change in changes])
    partition = loop.partition()
    partition.receive(fetched([message(offset, value, headers=headers) for offset, value in enumerate(values)]), now=0)
    partition.oversized.update(oversized)
    ((outputs, _),) = loop.commit([partition])
    return sorted(outputs, key=lambda output: output.source)


def said(output, *names):
    headers = {name: value.decode() for name, value in output.headers}
    assert len(headers) == len(output.headers)
    return [headers.get(name) for name in names]


def test_the_first_violation_that_stops_a_record_names_it_and_the_detail_has_them_all(tmp_path):
    several, by_rule = routed(tmp_path, {"odd": 10, "city": "Goa", "fare": -1}, {"odd": 11, "fare": 100})

    assert said(several, REASON, FIELD, RULE) == ["out_of_range", "fare", None]
    assert [part.split(",")[0] for part in said(several, DETAIL)[0].split("; ")] == [
        "fare is -1",
        "city is 'Goa'",
        "odd is 10",
    ]
    assert said(by_rule, REASON, FIELD, RULE) == ["rule", "fare", "cheap"]


def test_a_record_with_a_fault_of_its_own_still_names_the_incident_that_holds_it(tmp_path):
    held, broken, *_ = routed(tmp_path, {}, {"fare": -1}, {}, {})

    reason, incident = said(held, REASON, INCIDENT)
    assert reason == "stuck"
    assert incident
    assert said(broken, REASON, FIELD, INCIDENT) == ["out_of_range", "fare", incident]


def test_a_pointer_to_an_oversized_record_keeps_its_incident_and_its_details(tmp_path):
    held, pointer, *_ = routed(tmp_path, {}, {"fare": -1}, {}, {}, headers=[("own", b"1")], oversized=[1])

    assert pointer.value == b""
    assert said(pointer, REASON, FIELD, "own", INCIDENT) == ["too_large", None, None, *said(held, INCIDENT)]
    assert "stays only at t/0/1; fare is -1" in said(pointer, DETAIL)[0]


def test_only_a_validated_record_takes_its_default(tmp_path):
    mended, stopped = routed(tmp_path, {"tip": -1}, {"tip": -1, "fare": -1})

    assert (mended.topic, said(mended, DEFAULTED)) == ("t.validated", ["tip"])
    assert (stopped.topic, said(stopped, DEFAULTED)) == ("t.quarantine", [None])


def test_the_headers_of_an_earlier_gate_give_way(tmp_path):
    earlier = [("own", b"1"), (SOURCE, b"old/0/9"), (RULE, b"old")]

    passed, stopped = routed(tmp_path, {}, {"fare": -1}, headers=earlier)

    assert said(passed, "own", SOURCE) == ["1", "t/0/0"]
    assert said(stopped, "own", SOURCE, RULE) == ["1", "t/0/1", None]


QUARANTINED_BEFORE = [(name, b"old") for name in VERDICT_HEADERS - {SOURCE, ORIGIN, TRIPS}] + [(SOURCE, b"t/2/9")]


def test_a_record_that_comes_back_and_passes_has_no_header_of_its_old_verdict(tmp_path):
    earlier = [*QUARANTINED_BEFORE, (ORIGIN, b"t/1/1"), (TRIPS, b"2"), ("own", b"1"), (DEFAULTED, b"tip")]

    (passed,) = routed(tmp_path, {}, headers=earlier)

    assert passed.headers == [("own", b"1"), (DEFAULTED, b"tip"), (SOURCE, b"t/0/0")]


@pytest.mark.parametrize(
    ("incoming", "expected"),
    [
        (QUARANTINED_BEFORE, ["t/2/9", "2"]),
        ([*QUARANTINED_BEFORE, (ORIGIN, b"first/1/1"), (TRIPS, b"41")], ["first/1/1", "42"]),
        ([*QUARANTINED_BEFORE, (TRIPS, b"999999")], ["t/2/9", "999999"]),
        *(
            ([*QUARANTINED_BEFORE, (ORIGIN, garbage), (TRIPS, garbage)], ["t/2/9", "2"])
            for garbage in (None, b"", b"-1", b"0", b"\xff", b"9" * 5000, b"a/1/1\n", b"a" * 5000 + b"/1/1")
        ),
        pytest.param([(SOURCE, b"upstream/0/9")], [None, None], id="validated by an earlier gate"),
        pytest.param([(REASON, b"rule"), (SOURCE, b"<b>"), (TRIPS, b"7")], [None, None], id="no origin to keep"),
    ],
)
def test_a_record_that_fails_again_keeps_its_first_origin_and_counts_its_trips(tmp_path, incoming, expected):
    whole, pointer = routed(tmp_path, {"fare": -1}, {"fare": -1}, headers=incoming, oversized=[1])

    assert said(whole, ORIGIN, TRIPS) == said(pointer, ORIGIN, TRIPS) == expected
    assert said(whole, SOURCE, REASON, INCIDENT) == ["t/0/0", "out_of_range", None]
