"""`unique` passes the first validated copy of a key within its horizon."""

from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.judging import bench, examples, logical, record

PAIR = record(a=["null", "string"], b=["null", "string"])
ID = "3f0e1c9a-5b7d-4e2f-8a61-0c9d2b4e6f70"


@pytest.mark.parametrize(
    ("kind", "written", "first", "same", "other"),
    [
        ("uuid", "string", ID, ID.upper(), ID.replace("3", "4")),
        ("double", "double", 0.0, -0.0, 1e-300),
        ("long", "long", 2**62, 2**62, 2**62 + 1),
        ("bytes", "bytes", b"", b"", b"\0"),
        ("boolean", "boolean", False, False, True),
        ("decimal", logical("bytes", "decimal", precision=9, scale=2), Decimal(1), Decimal("1.00"), Decimal("1.01")),
        ("timestamp", logical("long", "timestamp-micros"), 2**50, 2**50, 2**50 + 1),
    ],
)
def test_equal_values_are_one_key_in_later_batches_too(tmp_path, kind, written, first, same, other):
    gate = bench(tmp_path, f"fields: {{x: {{type: {kind}, unique: true}}}}")
    gate.run(record(x=written), [{"x": first}])

    outcome = gate.run(record(x=written), [{"x": other}, {"x": same}])

    assert outcome.reasons == [None, "duplicate"]
    assert outcome.details(1) == ["the same x came at offset 0"]


def test_a_key_of_several_fields_is_not_their_text_joined_and_a_null_part_makes_none(tmp_path):
    text = "fields: {a: string, b: {type: string, nullable: true}}\nrules: [{name: once, unique: [a, b]}]"
    pairs = [("ab", "c"), ("a", "bc"), ("a", None), ("a", None), ("a", "bc")]

    assert bench(tmp_path, text).run(PAIR, [{"a": a, "b": b} for a, b in pairs]).quarantined == [4]


def test_a_record_in_a_held_window_claims_no_key(tmp_path):
    gate = bench(
        tmp_path, "window: {size: 2}\nfields: {a: {type: string, unique: true}, b: {type: string, varies: yes}}"
    )

    outcome = gate.run(PAIR, [{"a": a, "b": b} for a, b in ("1x", "2x", "1y", "2z", "1x")])

    assert outcome.reasons == ["stuck", "stuck", None, None, "duplicate"]


def test_claims_outlive_a_change_to_the_rest_of_the_contract(tmp_path):
    before = bench(tmp_path, "fields: {a: {type: string, unique: true}}")
    before.run(PAIR, [{"a": "k"}])
    after = bench(tmp_path, "fields: {a: {type: string, max_length: 9, unique: {within: 50}}}")
    after.state = before.state

    assert after.run(PAIR, [{"a": "k"}]).reasons == ["duplicate"]


def test_one_timestamp_far_in_the_future_does_not_end_the_horizon_of_other_keys(tmp_path):
    gate = bench(tmp_path, "window: {size: 2}\nfields: {a: {type: string, unique: {within: 10s}}}")

    outcome = gate.run(PAIR, [{"a": a} for a in "kzkk"], timestamps=[1000, 2**62, 2000, 12_000])

    assert outcome.reasons == [None, None, "duplicate", None]


def test_a_file_keeps_time_by_its_event_time(tmp_path):
    text = "event_time: at\nfields: {at: {type: timestamp, epoch: seconds}, a: {type: string, unique: {within: 1m}}}"
    sent = [{"a": "k", "at": 1_782_907_200 + seconds} for seconds in (0, 60, 61)]

    assert bench(tmp_path, text).run(record(a="string", at="long"), sent).quarantined == [1]


@pytest.mark.parametrize("within", ["5", "5s"])
def test_keys_beyond_the_horizon_are_forgotten(tmp_path, within):
    gate = bench(tmp_path, f"window: {{size: 2}}\nfields: {{a: {{type: string, unique: {{within: {within}}}}}}}")

    gate.run(PAIR, [{"a": str(n)} for n in range(100)], timestamps=[n * 1000 for n in range(100)])

    (claims,) = gate.state.claims.values()
    assert 5 <= len(claims) <= 7


KEYS = st.sampled_from([None, "p", "q", "r"])


@pytest.mark.slow
@examples(80)
@given(
    sent=st.lists(st.tuples(KEYS, KEYS, st.booleans(), st.integers(0, 2000)), min_size=8, max_size=30),
    records=st.integers(1, 6),
    seconds=st.integers(1, 6),
    batch=st.integers(3, 30),
)
def test_verdicts_equal_those_of_a_list_of_every_validated_record(tmp_path, sent, records, seconds, batch):
    gate = bench(
        tmp_path,
        f"""
        window: {{size: 4, max_fail_share: 1}}
        fields:
          a: {{type: string, nullable: true, unique: {{within: {records}}}}}
          b: {{type: string, nullable: true, unique: {{within: {seconds}s}}}}
          fine: {{type: boolean, values: [true]}}
        """,
    )
    now_ms, times_ms, validated, expected = 0, [], [], []
    for position, (a, b, fine, gap_ms) in enumerate(sent):
        times_ms.append(now_ms := now_ms + gap_ms)
        repeats = any(
            (a and a == old_a and position - at <= records) or (b and b == old_b and now_ms - then_ms <= seconds * 1000)
            for old_a, old_b, at, then_ms in validated
        )
        expected.append("not_allowed" if not fine else "duplicate" if repeats else None)
        if expected[-1] is None:
            validated.append((a, b, position, now_ms))
    schema = record(a=["null", "string"], b=["null", "string"], fine="boolean")
    values = gate.encode(schema, [{"a": a, "b": b, "fine": fine} for a, b, fine, _ in sent])

    found = []
    for start in range(0, len(sent), batch):
        found += gate.send(values[start : start + batch], timestamps=times_ms[start : start + batch]).reasons

    assert found == expected
