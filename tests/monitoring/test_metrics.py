"""Each metric has the value that the records give it."""

import math
import subprocess
import time
from dataclasses import replace
from datetime import UTC, datetime

import pytest
from confluent_kafka import TopicPartition
from prometheus_client.parser import text_string_to_metric_families

from gatekeeper.clock import SYSTEM_CLOCK
from gatekeeper.contract.loader import load_contract
from gatekeeper.errors import Outage
from gatekeeper.findings.guesses import Guess, GuessKind
from gatekeeper.findings.reasons import Action, Reason
from gatekeeper.findings.record_kinds import text_only
from gatekeeper.gate.partitions import OwnedPartitions, Partition
from gatekeeper.judge.state import Cause, Incident, State
from gatekeeper.monitoring.cause_kinds import CauseKind, cause_kind
from gatekeeper.monitoring.metrics import ContractMetrics, Metrics, Status
from gatekeeper.monitoring.readings import MAX_NAMED_INCIDENTS
from gatekeeper.state.checkpoint import Checkpoint, Traffic
from tests.support.examples import run
from tests.support.judging import record, write_contract
from tests.support.stream import LEVEL_RULES, readings

HOUR_MS, DAY_MS = 3_600_000, 86_400_000
EVENT = record("Event", at={"type": "long", "logicalType": "timestamp-millis"})
TIMELY = """
event_time: at
fields: {at: {type: timestamp}}
window: {max_wait: 0}
guarantees:
  freshness: {p50: 10s, p99.9: 7m}
  max_silence: 15m
  late: {after: 1h, on_fail: warn}
  volume: {per: 3650d, min: 1, max: 1000}
"""
SMALL_WINDOWS = LEVEL_RULES + "window: {size: 10, max_wait: 0}\n"


def now_ms():
    return time.time_ns() // 1_000_000


def samples(process, name):
    families = text_string_to_metric_families(process.get("/metrics")[1])
    return [each for family in families for each in family.samples if each.name == f"kafka_gatekeeper_{name}"]


def await_metric(process, name, value, **labels):
    """Gauges are published a moment after the counters of the same batch."""
    process.wait_for(lambda: process.metric(name, **labels) == value, what=f"{name} to be {value}")


def send_events(stream, sent_ms, delays_ms):
    rows = [{"at": datetime.fromtimestamp((sent_ms - delay) / 1000, UTC)} for delay in delays_ms]
    stream.send(rows, EVENT, timestamp=sent_ms)


def test_verdicts_and_violations_are_counted_by_what_happened(stream):
    stream.create("""
        fields:
          id: {type: long, max: 3, on_fail: warn}
          level: {type: double, min: 0, max: 100}
    """)
    stream.send(readings([1, 500, 2, 3, -1, 4]))
    stream.send_raw([b"junk"])

    process = stream.start()
    stream.await_verdicts(process, 7)

    verdicts = {each.labels["verdict"]: each.value for each in samples(process, "records_total")}
    assert verdicts == {"validated": 4, "quarantined": 3}
    broken = samples(process, "violations_total")
    assert {(each.labels["field"], each.labels["reason"], each.labels["action"]): each.value for each in broken} == {
        ("level", "out_of_range", "quarantine"): 2,
        ("id", "out_of_range", "warn"): 2,
        ("", "not_framed", "quarantine"): 1,
    }
    contract = load_contract(stream.contract)
    assert process.metric("contract_info", contract=contract.name, version=contract.version, team=contract.owner.team)
    assert process.metric("assigned_partitions") == 1
    assert process.metric("batch_seconds_count") >= 1
    for name in ("shadow", "waiting", "halted_partitions", "lost_offsets_total", "transaction_errors_total"):
        assert {each.value for each in samples(process, name)} == {0}, name
    assert "_created" not in process.get("/metrics")[1]


def test_freshness_and_lateness_are_measured_from_event_time_to_the_kafka_timestamp(stream, prometheus_program):
    stream.create(TIMELY)
    sent_ms = now_ms() // 1000 * 1000
    # From the future, on each side of each limit, and late.
    send_events(stream, sent_ms, [-5000, 100, 10_000, 10_001, 420_000, 420_001, 2 * HOUR_MS])

    process = stream.start()
    stream.await_verdicts(process, 7)
    await_metric(process, "volume_records", 7, period="current")

    assert process.metric("freshness_missed_total", percentile="50") == 4
    assert process.metric("freshness_missed_total", percentile="99.9") == 2
    assert process.metric("freshness_limit_seconds", percentile="99.9") == 420
    assert process.metric("freshness_target_ratio", percentile="99.9") == 0.999
    buckets = {float(each.labels["le"]): each.value for each in samples(process, "freshness_seconds_bucket")}
    assert [buckets[bound] for bound in (0.1, 5, 15, 300, 900, 3600, 21_600, math.inf)] == [2, 2, 4, 4, 6, 6, 7, 7]
    assert process.metric("freshness_seconds_sum") == pytest.approx(8060.102)
    assert process.metric("late_records_total") == 1
    assert process.metric("last_record_timestamp_seconds") == sent_ms / 1000
    assert process.metric("silence_limit_seconds") == 900
    assert [each.value for each in samples(process, "volume_limit_records")] == [1, 1000]
    linted = subprocess.run(
        [prometheus_program("promtool"), "check", "metrics"],
        input=process.get("/metrics")[1],
        capture_output=True,
        text=True,
    )
    assert (linted.returncode, linted.stdout + linted.stderr) == (0, "")


def test_a_replayed_backlog_is_neither_stale_nor_late_nor_a_flood(stream):
    stream.create(TIMELY.replace("{per: 3650d, min: 1, max: 1000}", "{per: 1d, min: 1, max: 5}"))
    month_ago_ms = (now_ms() - 30 * DAY_MS) // 1000 * 1000
    send_events(stream, month_ago_ms, [1000] * 50)

    process = stream.start()
    stream.await_verdicts(process, 50)
    await_metric(process, "last_record_timestamp_seconds", month_ago_ms / 1000)

    assert process.metric("freshness_seconds_sum") == 50
    assert (process.metric("freshness_missed_total"), process.metric("late_records_total")) == (0, 0)
    assert process.metric("volume_records", period="current") == 0
    assert math.isnan(process.metric("volume_records", period="previous"))


def test_the_volume_of_a_period_survives_a_restart(stream):
    stream.create(TIMELY, partitions=2)
    send_events(stream, now_ms(), [0] * 4)
    stream.run()
    send_events(stream, now_ms(), [0] * 3)

    process = stream.start()
    stream.await_verdicts(process, 3)

    await_metric(process, "volume_records", 7, period="current")


def test_lag_counts_what_waits_behind_a_halt_and_falls_to_zero_after_it(stream):
    rules = "fields: {level: {type: double, max: 100, on_fail: halt}}\nwindow: {max_wait: 0}"
    stream.create(rules, partitions=2)
    stream.send(readings([1, 2, 500, 3, 4]), partition=1)
    stream.send(readings([1]), partition=0)

    process = stream.start().wait_ready()
    await_metric(process, "halted_partitions", 1)
    stream.send(readings([5, 6]), partition=1)

    await_metric(process, "lag_records", 5, partition=1)
    await_metric(process, "lag_records", 0, partition=0)

    stream.rewrite(rules.replace("100", "1000"))
    stream.await_verdicts(process, 8)

    await_metric(process, "lag_records", 0)
    assert process.metric("halted_partitions") == 0


def test_one_cause_on_two_partitions_is_one_incident_until_both_recover(stream):
    stream.create(SMALL_WINDOWS, partitions=2)
    for partition in (0, 1):
        stream.send(readings([500] * 10), partition=partition)

    process = stream.start()
    stream.await_verdicts(process, 20)
    await_metric(process, "lag_records", 0)

    assert [
        (each.labels["field"], each.labels["reason"], each.value) for each in samples(process, "open_incidents")
    ] == [("level", "fail_share", 1)]

    stream.send(readings([1] * 10), partition=0)
    stream.await_verdicts(process, 30)
    assert (process.metric("open_incidents"), process.logs("incident_closed")) == (1, [])

    stream.send(readings([1] * 10), partition=1)
    await_metric(process, "open_incidents", 0)
    [opened], [closed] = process.logs("incident_opened"), process.logs("incident_closed")
    assert closed["episode"] == opened["episode"]


def test_incidents_are_named_with_their_kinds_of_cause_across_a_restart_until_they_close(stream):
    stream.create(LEVEL_RULES + "window: {size: 20, max_wait: 0}")
    stream.send(readings([*range(70, 90)] * 10 + [*range(7000, 9000, 100)]))
    stream.send([{"id": 0, "levels": 1.0}], record("Reading", id="long", levels="double"))
    ids = {line["reason"]: line["incident"] for line in stream.run().logs("incident_opened")}

    process = stream.start("--console-url", "https://example.com/gate/").wait_ready()

    shared = {"contract": "test", "field": "level", "action": "quarantine"}
    assert [each.labels for each in samples(process, "incident_info")] == [
        {**shared, "incident": ids[reason], "reason": reason, "cause": cause}
        for reason, cause in (("fail_share", "unit_change"), ("missing_field", "rename"))
    ]
    assert process.metric("console_info", url="https://example.com/gate") == 1

    stream.send(readings(range(70, 90)) * 3)
    await_metric(process, "incident_info", 0)


def test_an_idle_incident_is_stale_until_it_stops_another_record(stream):
    stream.create(SMALL_WINDOWS)
    stream.send(readings([500] * 10), timestamp=now_ms() - 2 * HOUR_MS)
    assert len(stream.run().logs("incident_opened")) == 1

    process = stream.start().wait_ready()
    assert samples(process, "open_incidents") == []

    stream.send(readings([500]))
    await_metric(process, "open_incidents", 1)
    assert process.logs("incident_opened") == []


def test_a_restart_does_not_revive_the_incident_of_a_schema_that_has_gone_quiet(stream):
    stream.create(SMALL_WINDOWS)
    stream.send([{"id": 0}], record("Reading", id="long"), timestamp=now_ms() - 2 * HOUR_MS)
    stream.send(readings([1, 2]))
    assert len(stream.run().logs("incident_opened")) == 1

    assert samples(stream.start().wait_ready(), "open_incidents") == []


def test_a_rule_that_only_warns_opens_a_warning_and_no_incident(stream):
    stream.create("fields: {level: {type: double, varies: true, on_fail: warn}}\nwindow: {size: 10}")
    stream.send(readings([7] * 10))

    process = stream.start().wait_ready()

    await_metric(process, "open_warnings", 1, field="level", reason="stuck")
    assert samples(process, "open_incidents") == []


def test_trouble_around_the_gate_shows_while_it_lasts(stream, registry):
    stream.create(SMALL_WINDOWS)
    records = stream.encode(readings([1] * 5))
    stream.send_raw(records[:1])
    stream.run()
    stream.send_raw(records[1:])
    [deleted] = stream.kafka.admin.delete_records([TopicPartition(stream.topic, 0, 5)]).values()
    deleted.result(30)
    process = stream.start().wait_ready()
    assert process.metric("lost_offsets_total") == 4

    good = stream.contract.read_text()
    stream.contract.write_text("fields: [")
    await_metric(process, "contract_reload_failed", 1)
    stream.contract.write_text(good)
    await_metric(process, "contract_reload_failed", 0)

    unseen = stream.encode(
        [{"id": 1, "level": 1.0, "more": 1}], record("Reading", id="long", level="double", more="int")
    )
    registry.fail(503)
    stream.send_raw(unseen)
    await_metric(process, "waiting", 1, dependency="registry")
    assert process.metric("registry_errors_total") >= 1
    assert process.metric("waiting", dependency="kafka") == 0
    registry.heal()
    await_metric(process, "waiting", 0)


@pytest.fixture
def hourly(tmp_path):
    return load_contract(write_contract(tmp_path, LEVEL_RULES + "guarantees: {volume: {per: 1h, min: 1}}"))


def volumes(contract, partitions, now_ms):
    owned = OwnedPartitions()
    owned.rebalanced(range(len(partitions)), assigned=True)
    owned.add([replace(each, number=number) for number, each in enumerate(partitions)], {})
    return owned.volumes(contract, now_ms)


def partition_with(*batches, caught_up=True):
    """Each batch is the hour at which it was judged, and the hours of its records."""
    traffic = Traffic()
    for judged, *hours in batches:
        traffic = traffic.after([int(hour * HOUR_MS) for hour in hours], HOUR_MS, int(judged * HOUR_MS))
    return Partition(0, Checkpoint(0, State(), traffic), None, end_offset=0 if caught_up else None)


@pytest.mark.parametrize(
    ("partitions", "previous"),
    [
        pytest.param([partition_with([8.5], [9.6, 9.1, 9.5], [10.2, 9.9, 10.1])], 3, id="by timestamp, not arrival"),
        pytest.param([partition_with([8.5], [9.6, 9.1]), partition_with([8.5], [9.6, 9.2])], 2, id="over partitions"),
        pytest.param([partition_with([8.5])], 0, id="an empty period is zero"),
        pytest.param([partition_with([9.5], [9.6, 9.6])], math.nan, id="begun in mid-period"),
        pytest.param([partition_with([9.5, 3])], math.nan, id="begun with a backdated record"),
        pytest.param([partition_with([8.5], [10.2, 9.1], caught_up=False)], math.nan, id="still behind"),
        pytest.param([partition_with([8.5], [10.2, 9.1, 10.1], caught_up=False)], 1, id="behind, but past its end"),
    ],
)
def test_the_previous_period_has_a_volume_only_if_it_was_counted_whole(hourly, partitions, previous):
    assert volumes(hourly, partitions, int(10.5 * HOUR_MS))["previous"] == pytest.approx(previous, nan_ok=True)


def test_a_gate_without_partitions_reports_no_volume(hourly):
    assert volumes(hourly, [], 10 * HOUR_MS) == {}


@pytest.mark.parametrize("trouble", [{"ready": False}, {"outage": Outage("kafka", "away")}])
def test_a_gate_that_cannot_see_all_its_records_does_not_report_a_low_volume(hourly, trouble):
    metrics = Metrics()
    gate = ContractMetrics(metrics, Status(hourly, False, ready=True, volume={"previous": 3}), SYSTEM_CLOCK)
    labels = {"contract": hourly.name, "period": "previous"}
    assert metrics.registry.get_sample_value("kafka_gatekeeper_volume_records", labels) == 3

    gate.status = replace(gate.status, **trouble)

    assert math.isnan(metrics.registry.get_sample_value("kafka_gatekeeper_volume_records", labels))


def test_only_so_many_incidents_are_named_and_those_that_stop_records_and_are_oldest_come_first(hourly):
    def incident(number, action):
        finding = text_only(Reason.MISSING_FIELD, "absent", "level")
        return Incident(f"id{number}", Cause(finding.reason, "level", str(number)), action, number, finding, "", 0)

    incidents = [incident(number, Action.QUARANTINE) for number in range(100, 0, -1)]
    incidents += [incident(0, Action.WARN), incident(1, Action.MARK)]
    gate = ContractMetrics(Metrics(), Status(hourly, False, incidents=incidents), SYSTEM_CLOCK)

    named = [(labels[0], labels[3]) for name, labels, _ in gate.samples() if name == "incident_info"]

    assert named == [(f"id{number + 1}", "quarantine") for number in range(MAX_NAMED_INCIDENTS)]


def test_every_guess_that_is_data_has_a_kind_of_cause():
    unknown = {kind for kind in GuessKind if cause_kind(Guess(kind)) is CauseKind.UNKNOWN}

    assert unknown == {GuessKind.TEXT_ONLY, GuessKind.PREDICATE_ONLY}


@pytest.mark.parametrize("url", ["console:9465", "ftp://console", "https://ada:secret@console", "http://console/?a=1"])
def test_a_console_url_that_makes_no_link_is_refused_and_not_repeated(hourly, capsys, url):
    code, text = run(capsys, "run", hourly.path, "--plan", "--console-url", url)

    assert (code, "--console-url is not" in text, url in text) == (2, True, False)


def test_a_timestamp_from_the_future_does_not_hide_a_silence():
    assert Traffic().after([9 * DAY_MS], None, DAY_MS).last_record_ms == DAY_MS
