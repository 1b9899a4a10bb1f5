"""The alerts and the dashboard against a real Prometheus that scrapes real gates."""

import json
import math
import re
from datetime import UTC, datetime, timedelta

import pytest

from gatekeeper.contract.profile import PROFILE_FORMAT, FieldProfile, Profile, Role, Training, profile_text
from tests.servers.prometheus import RULES
from tests.support.judging import record
from tests.support.waiting import wait_until

FARE = record("Fare", at={"type": "long", "logicalType": "timestamp-millis"}, fare="double", tip="double", km="double")
RULES_OF_FARES = """
event_time: at
drift: none
fields:
  at: {type: timestamp}
  fare: {type: double, max: 100}
  tip: {type: double, varies: true, on_fail: warn}
  km: {type: double, drift: fixed}
window: {size: 100}
profile: profile.json
guarantees:
  freshness: {p99: 5m}
  max_silence: 1h
  volume: {per: 3650d, max: 300}
"""
KM = FieldProfile(Role.MEASURE, "number", Training(0, mean=2.5, edges=(3.0,), shares=(0.6, 0.4)))
PROFILE = Profile(PROFILE_FORMAT, "file", 1000, 100, 10, 0, {"km": KM})
DASHBOARD = json.loads((RULES / "dashboard.json").read_text())


def fares(count, fare, delay=timedelta(0)):
    at = datetime.now(UTC) - delay
    return [{"at": at, "fare": fare, "tip": 0.0, "km": 1.0 + row % 5} for row in range(count)]


def dashboard_queries(shadow):
    variables = {"$namespace": ".*", "$contract": "test", "$shadow": str(shadow), "$__rate_interval": "1m"}
    for panel in DASHBOARD["panels"]:
        for target in panel.get("targets", ()):
            query = re.sub(r"\$\w+", lambda name: variables[name[0]], target["expr"])
            yield query, re.findall(r"{{(\w+)}}", target["legendFormat"])


def test_a_troubled_topic_fills_the_dashboard_and_alerts_its_owner_once(stream, prometheus):
    stream.create(RULES_OF_FARES)
    (stream.folder / "profile.json").write_text(profile_text(PROFILE))
    stream.kafka.create_topic(f"{stream.topic}.quarantine", config={"retention.ms": 86_400_000})
    stream.send(fares(299, 10.0) + fares(1, 500.0), FARE)
    stream.run()
    gate, shadow = stream.start("--console-url", "https://console.example"), stream.start("--shadow")
    prometheus.scrape(gate.wait_ready().port, shadow.wait_ready().port)
    prometheus.wait_for("count(kafka_gatekeeper_records_total) == 4")

    stream.send(fares(100, 10.0), FARE)
    prometheus.wait_for('count(kafka_gatekeeper_violations_total{reason="stuck"}) == 2')
    stream.send(fares(200, 500.0, timedelta(minutes=6)), FARE)

    expected = ["DriftWarning", "FreshnessMissed", "IncidentOpen", "MostRecordsQuarantined", "QuarantineExpiring"]
    expected = [f"Gatekeeper{name}" for name in (*expected, "QuarantineShareHigh", "RecordsWaiting", "VolumeHigh")]
    prometheus.wait_for("count(kafka_gatekeeper_open_incidents) == 2")
    alerts = wait_until(lambda: len(found := prometheus.alerts()) >= len(expected) and found, 60, "all the alerts")
    assert sorted(each["labels"]["alertname"] for each in alerts) == expected
    assert {(each["labels"]["contract"], each["labels"]["team"]) for each in alerts} == {("test", "testers")}
    [opened] = [line for line in gate.logs("incident_opened") if line["level"] == "error"]
    [page] = prometheus.alerts("GatekeeperIncidentOpen")
    assert (page["labels"]["incident"], page["labels"]["field"]) == (opened["incident"], "fare")
    assert page["annotations"]["console_url"] == f"https://console.example/test/{opened['incident']}"
    prometheus.wait_for("contract:kafka_gatekeeper_waiting_records:sum == 201")
    for query, legend in dashboard_queries(shadow=0):
        found = prometheus.wait_for(query, 20)
        assert any(math.isfinite(value) for _, value in found), query
        assert all(set(legend) - {"on_call"} <= labels.keys() for labels, _ in found), query
    measures = ("psi", "median_shift", "mean_ratio", "null_share")
    assert [gate.metric(f"field_{each}", field="km") for each in measures] == pytest.approx([0, 0, 1.2, 0])
    [guarded] = [query for query, _ in dashboard_queries(shadow=1) if "assigned_partitions" in query]
    assert prometheus.wait_for(guarded) == [({}, 1)]

    gate.kill()

    [down] = prometheus.wait_for_alert("GatekeeperDown")
    assert (down["labels"]["team"], down["labels"]["severity"]) == ("testers", "page")
    # The shadow still has the incident open, and the records still wait.
    prometheus.wait_for("count(ALERTS) == 2")
    assert prometheus.alerts("GatekeeperRecordsWaiting")
    assert prometheus.wait_for("count(kafka_gatekeeper_open_incidents)") == [({}, 1)]
    assert prometheus.rule_errors() == []
