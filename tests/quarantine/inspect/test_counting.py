"""The pure parts: tallies, episodes, details, plain values and charts."""

import json
import math
import re
from collections import Counter
from datetime import UTC, datetime
from decimal import Decimal

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gatekeeper.console.charts import FieldSeries, distribution, lane, time_chart
from gatekeeper.contract.loader import load_contract
from gatekeeper.findings.reasons import Reason
from gatekeeper.formats.known import AVRO
from gatekeeper.judge.drift.causes import converted
from gatekeeper.judge.drift.conversions import CONVERSIONS
from gatekeeper.judge.state import Cause
from gatekeeper.quarantine.entries import EVERYTHING
from gatekeeper.quarantine.inspect.advice import next_steps
from gatekeeper.quarantine.inspect.details import finding_and_cause, sentences
from gatekeeper.quarantine.inspect.masking import MASK, Masker
from gatekeeper.quarantine.inspect.summary import conclude
from gatekeeper.quarantine.inspect.tally import MAX_EPISODES, MAX_KINDS, MAX_LISTED, QuarantineTally
from gatekeeper.quarantine.inspect.timeline import MAX_BUCKETS
from gatekeeper.state.ledger import Ledger
from tests.support.judging import body, record, write_contract
from tests.support.scenes import START_MS, entry

DAY_MS = 86_400_000
QUICK = settings(max_examples=60, deadline=None)


@pytest.fixture(scope="module")
def contract(tmp_path_factory):
    text = "topic: t\nfields: {temp: {type: double, min: 0}, n: {type: long, max: 9}}"
    return load_contract(write_contract(tmp_path_factory.mktemp("contract"), text))


def tallied(entries, chunk=1000):
    tally = QuarantineTally(Ledger())
    for start in range(0, len(entries), chunk):
        tally.add(entries[start : start + chunk])
    return tally


def summary_of(contract, entries):
    return conclude(contract, "gatekeeper.test", EVERYTHING, tallied(entries), Ledger(), {})


def held(offset, time_ms, cause):
    detail = f"temp breaks its rules (since offset 1); likely cause: {cause}"
    return entry(offset, time_ms, Reason.FAIL_SHARE, field="temp", incident="0000abcd", detail=detail)


@QUICK
@given(
    st.lists(st.tuples(st.integers(0, 15 * DAY_MS), st.integers(0, 2), st.booleans()), min_size=1), st.integers(1, 9)
)
def test_counts_do_not_depend_on_how_records_arrive(records, chunk):
    entries = [
        entry(offset, time_ms, partition=partition, **({"incident": "a"} if named else {}))
        for offset, (time_ms, partition, named) in enumerate(records)
    ]

    def facts(tally):
        return sorted(
            (
                g.incident or "",
                g.first_ms,
                g.last_ms,
                g.records,
                sorted(g.offsets.items()),
                sorted(g.timeline.counts.items()),
            )
            for g in tally.groups
        )

    assert facts(tallied(entries, chunk)) == facts(tallied(entries[::-1]))


def test_memory_is_bounded_whatever_producers_send():
    entries = [entry(n, n * 3 * DAY_MS, schema_id=n, field=f"f{n}") for n in range(2000)]
    entries[:0] = [entry(n, n * 3 * DAY_MS, incident="a") for n in range(100)]
    groups = tallied(entries).groups
    assert sum(group.records for group in groups) == 2100
    assert len(groups) <= MAX_KINDS + MAX_EPISODES
    assert max(len(group.schema_ids) for group in groups) == MAX_LISTED
    assert max(len(group.timeline.counts) for group in groups) <= MAX_BUCKETS


def test_an_id_that_comes_back_weeks_later_keeps_its_own_cause_and_command(contract):
    summary = summary_of(
        contract,
        [
            held(1, START_MS, "temp looks like Kelvin (+ 273.15)"),
            held(2, START_MS + 21 * DAY_MS, "temp looks like Fahrenheit (×1.8 + 32)"),
        ],
    )
    assert len({problem.slug for problem in summary.incidents}) == 2
    assert [next_steps(summary, each)[1].command.partition(" --since ")[2] for each in summary.incidents] == [
        "2026-01-22T00:00:00.000Z --until 2026-01-22T00:00:00.001Z --fix 'temp = (temp - 32) / 1.8'",
        "2026-01-01T00:00:00.000Z --until 2026-01-01T00:00:00.001Z --fix 'temp = temp - 273.15'",
    ]


def test_the_suggested_fix_undoes_every_conversion_that_the_gate_can_guess(contract):
    for conversion in CONVERSIONS:
        summary = summary_of(contract, [held(1, START_MS, converted(contract.fields[0], conversion).sentence("temp"))])
        sql = next_steps(summary, summary.incidents[0])[1].command.partition("'temp = ")[2].removesuffix("'")
        wrong = pl.DataFrame({"temp": [21.5 * conversion.factor + conversion.offset]})
        assert wrong.select(pl.sql_expr(sql)).item() == pytest.approx(21.5, abs=1e-9)
        assert not re.search(r"\d{9}", sql), "no fraction is cut short"


def test_stray_bad_values_can_be_released_or_given_up(contract):
    summary = summary_of(contract, [entry(1, field="temp", detail="temp is -1, expected at least 0")])

    steps = next_steps(summary, summary.others[0])

    assert [step.command.split()[2] for step in steps] == ["show", "redrive", "dismiss"]


def test_a_missing_field_without_a_guess_is_offered_a_repair_by_its_new_name(contract):
    detail = "temp is not in the writer's schema"
    summary = summary_of(contract, [entry(1, reason=Reason.MISSING_FIELD, field="temp", incident="0a", detail=detail)])

    _, repair, release = next_steps(summary, summary.incidents[0])

    assert repair.command == f"{release.command} --fix 'temp = NEW_NAME'"


def test_the_suggested_fix_of_an_integer_field_gives_whole_numbers(contract):
    for conversion in CONVERSIONS:
        summary = summary_of(contract, [held(1, START_MS, converted(contract.fields[1], conversion).sentence("n"))])
        sql = next_steps(summary, summary.incidents[0])[1].command.partition("'n = ")[2].removesuffix("'")
        fixed = pl.DataFrame({"n": [1237.0]}).select(pl.sql_expr(sql)).item()
        assert fixed == round(conversion.undo(1237))


def test_a_drift_is_repaired_by_the_offsets_of_each_partition(contract):
    drift = Cause(Reason.DRIFT, "temp").incident_id(contract.name)
    detail = "temp has stepped (since offset 0); likely cause: temp looks like Kelvin (+ 273.15)"
    texts = {"incident": drift, "field": "temp", "detail": detail}
    entries = [entry(n + at, START_MS, Reason.DRIFT, n, **texts) for n in range(6) for at in (0, 9)]
    summary = summary_of(contract, entries)

    _, *repairs, release = next_steps(summary, summary.incidents[0])

    assert [step.command.partition(f"{drift} ")[2] for step in repairs] == [
        f"--partition {n} --offsets {n}..{n + 9} --fix 'temp = temp - 273.15'" for n in range(4)
    ]
    assert "Narrow --offsets to the faulty records" in repairs[0].purpose
    assert "2 more" in repairs[-1].purpose
    assert release.command.endswith(f"--incident {drift} --force")


@QUICK
@given(st.lists(st.sampled_from(["'", '"', "\\", " ", "; ", "; likely cause: ", "; it looks ", "x"])).map("".join))
def test_a_value_cannot_pose_as_a_violation_or_a_cause(text):
    own = f"city is {text!r}, expected one of 'a'"
    missing = "n is not in the writer's schema; it may have been renamed to m"
    assert [finding_and_cause(each) for each in sentences(f"{own}; {missing}")] == [
        (own, None),
        ("n is not in the writer's schema", "n may have been renamed to m"),
    ]


def plain(schema, value, specs=(), listed_only=False):
    whole = AVRO.parse(json.dumps(schema)).to_plain(body(schema, value), 0)
    return Masker(specs, masking=True, listed_only=listed_only).visible(whole)


@pytest.mark.parametrize(
    ("schema", "value", "expected"),
    [
        ("float", 0.1, 0.1),
        ("float", 3.4028234663852886e38, 3.4028235e38),
        ("double", math.nan, "NaN"),
        (["null", "int", "string"], "7", "7"),
        ({"type": "long", "logicalType": "timestamp-millis"}, datetime(2026, 1, 1, tzinfo=UTC), "2026-01-01T00:00:00Z"),
        ({"type": "long", "logicalType": "timestamp-nanos"}, 1, "1970-01-01T00:00:00.000000001Z"),
        ({"type": "long", "logicalType": "timestamp-millis"}, 2**62, 2**62),
        ({"type": "int", "logicalType": "time-millis"}, 1500, "00:00:01.5"),
        ({"type": "bytes", "logicalType": "decimal", "precision": 4, "scale": 2}, Decimal("-1.50"), "-1.50"),
        ({"type": "map", "values": "bytes"}, {"a": b"\xff"}, {"a": "hex:ff"}),
    ],
)
def test_values_become_json_without_loss(schema, value, expected):
    assert plain(record(x=schema), {"x": value}) == {"x": expected}


def test_a_sensitive_value_is_masked_whatever_shape_its_writer_gives_it(tmp_path):
    text = "fields:\n  stops[].phone: {type: string, sensitive: true}\n  stops[].n: {type: int}\n"
    specs = [field.column for field in load_contract(write_contract(tmp_path, text)).fields]
    stop = record("Stop", phone="string", n="int", mobile="string")
    value = {"phone": "secret", "n": 1, "mobile": "secret"}
    listed = record(stops={"type": "array", "items": stop})
    assert plain(listed, {"stops": [value]}, specs) == {"stops": [{"phone": MASK, "n": 1, "mobile": MASK}]}
    assert plain(listed, {"stops": [value]}, specs, listed_only=True) == {"stops": [{"phone": MASK, "n": 1}]}
    for schema, stops in ((stop, value), ("string", "secret"), ({"type": "array", "items": "string"}, ["secret"])):
        assert "secret" not in str(plain(record(stops=schema), {"stops": stops}, specs))
    assert plain("string", "secret", specs) == MASK


def inside(bars):
    return all(0 <= bar.x < bar.x + bar.width <= 100 and 0 <= bar.y < bar.y + bar.height <= 100.02 for bar in bars)


@settings(max_examples=150, deadline=None)
@given(st.data(), st.booleans())
def test_any_numbers_can_be_drawn(contract, data, whole):
    field, numbers = contract.fields[whole], st.integers(-(2**63), 2**63 - 1) if whole else st.floats()
    before, during = (
        FieldSeries("", pl.Series(data.draw(st.lists(numbers, min_size=least)), dtype=field.column.dtype), 0)
        for least in (0, 1)
    )
    assert all(inside(side.bars) for side in distribution(field, before, during).sides)


def test_a_change_of_magnitude_gets_a_logarithmic_axis(contract):
    usual = pl.Series([1.0, 2.0, 5.0, 9.0])
    chart = distribution(contract.fields[0], FieldSeries("", usual, 0), FieldSeries("", usual * 1000, 0))
    assert [tick.label for tick in chart.ticks] == ["1", "10", "100", "1,000", "10k"]
    assert Counter(len(side.bars) for side in chart.sides) == {4: 2}


@QUICK
@given(st.lists(st.integers(0, 2**63 - 1), min_size=1))
def test_any_times_can_be_drawn(times_ms):
    (group,) = tallied([entry(offset, time_ms) for offset, time_ms in enumerate(times_ms)]).groups
    assert inside(time_chart(group.timeline).bars)
    assert inside(lane(group.timeline, group.first_ms, group.last_ms))


def test_the_id_of_a_second_incident_leads_to_the_one_that_its_records_name(contract):
    both = held(1, START_MS, "temp looks odd; n breaks its rules (since offset 1)")
    summary = summary_of(contract, [both])
    assert summary.find(Cause(Reason.FAIL_SHARE, "n").incident_id(contract.name)) is summary.incidents[0]
    assert summary.find("ffffffff") is None
