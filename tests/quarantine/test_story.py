"""From the page to the fix: the bike producer switches to Fahrenheit, on real Kafka and with a real Prometheus."""

import shlex

import pytest

from tests.support.bikes import SERVING_FROM, WINDOW_START, bike_rows, bike_schema
from tests.support.on_call import ask, rows_read
from tests.support.stream import offsets

WINDOW = 146
PAGED_AT = WINDOW_START + 8 * WINDOW
REPAIRED_AT = WINDOW_START + 27 * WINDOW + 100
"""In December, so that many of the Fahrenheit readings are in range."""


def in_fahrenheit(row):
    return row | {"temp": row["temp"] * 1.8 + 32, "feel_temp": row["feel_temp"] * 1.8 + 32}


def test_fahrenheit_is_paged_named_stopped_and_repaired_with_no_hour_lost_or_doubled(stream, shared, prometheus):
    schema, hours = bike_schema(shared), bike_rows(shared)
    wrong = [in_fahrenheit(row) for row in hours[SERVING_FROM:REPAIRED_AT]]
    records = stream.encode([*hours[:SERVING_FROM], *wrong, *hours[REPAIRED_AT:]], schema)
    stream.create()
    text = (shared / "lab/bike_hours.yaml").read_text()
    stream.contract.write_text(text.replace("topic: bike.hours", f"topic: {stream.topic}"))
    (stream.folder / "bike_hours.avsc").write_text((shared / "lab/bike_hours.avsc").read_text())

    stream.send_raw(records[:PAGED_AT])
    gate = stream.start()
    prometheus.scrape(gate.port)
    stream.await_verdicts(gate, PAGED_AT)

    alerts = prometheus.wait_for_alert("GatekeeperIncidentOpen")
    assert {(alert["labels"]["team"], alert["labels"]["on_call"]) for alert in alerts} == {
        ("bike-telemetry", "#bike-oncall")
    }
    incidents = ask(stream, "quarantine summary", exit_code=1)["incidents"]
    causes = " ".join(incident["likely_cause"] or "" for incident in incidents)
    assert "temp looks like Fahrenheit (×1.8 + 32)" in causes
    _, _, command, _, name, *_ = shlex.split(incidents[0]["next"][1])

    stream.send_raw(records[PAGED_AT:])
    stream.await_verdicts(gate, len(hours))
    prometheus.wait_until_resolved("GatekeeperIncidentOpen")
    held = offsets(stream.quarantined())
    assert held == list(range(WINDOW_START, WINDOW_START + 28 * WINDOW))

    done = ask(stream, f"quarantine {command}", name, "--apply")

    assert (done["fixed"]["count"], done["redriven"]["count"]) == (len(wrong), len(held) - len(wrong))
    places = offsets(stream.validated())
    assert sorted(places) == list(range(len(hours)))
    for place, row in zip(places, rows_read(stream, schema), strict=True):
        temperatures = {name: pytest.approx(hours[place][name], abs=1e-9, rel=0) for name in ("temp", "feel_temp")}
        assert row == hours[place] | temperatures
    audit = ask(stream, "audit")
    assert (audit["clean"], audit["records"], audit["fixed"], audit["waiting"]) == (True, len(hours), len(wrong), 0)
