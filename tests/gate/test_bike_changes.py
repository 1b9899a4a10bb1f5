"""Twelve changes that a producer might deploy, on two years of real data, through a real broker."""

import json
from collections import Counter

import pytest

from tests.support.bikes import HEAVY_RAIN_ROWS, WINDOW_START, bike_rows, bike_schema, changed
from tests.support.stream import offsets, reasons
from tests.support.topics import headers_of, read_avro

ROWS = 17_379
NOTHING, EVERYTHING, SERVING = [], list(range(ROWS)), list(range(WINDOW_START, ROWS))
CHANGES = {
    "none": (0, NOTHING, {}),
    "add an optional field": (1, NOTHING, {}),
    "add a required field": (2, NOTHING, {}),
    "delete a field": (3, EVERYTHING, {"missing_field": ROWS}),
    "rename a field": (4, EVERYTHING, {"missing_field": ROWS}),
    "int to long": (5, EVERYTHING, {"unreadable": ROWS}),
    "double to float": (6, NOTHING, {}),
    "fahrenheit": (7, SERVING, {"out_of_range": 4376 - 245, "fail_share": 245 + 9}),
    "percent": (8, SERVING, {"out_of_range": 4376, "fail_share": 9}),
    "add an enum symbol": (9, HEAVY_RAIN_ROWS, {"unreadable": 3}),
    "reverse an enum": (10, NOTHING, {}),
    "delete behind a default": (11, EVERYTHING, {"missing_field": ROWS}),
    "rename behind a default": (12, EVERYTHING, {"missing_field": ROWS}),
}


def use_bike_contract(stream, shared, reader):
    stream.create()
    text = (shared / "lab/bike_hours.yaml").read_text()
    stream.contract.write_text(text.replace("topic: bike.hours", f"topic: {stream.topic}"))
    (stream.folder / "bike_hours.avsc").write_text(json.dumps(reader))


@pytest.mark.parametrize("name", CHANGES)
def test_a_producers_change_stops_exactly_the_records_that_it_spoils(stream, shared, name):
    number, stopped, why = CHANGES[name]
    reader, writer, rows = changed(number, shared)
    use_bike_contract(stream, shared, reader)
    sent = stream.send(rows, writer)

    stream.run()

    validated, quarantined = stream.validated(), stream.quarantined()
    passed = sorted(set(range(ROWS)) - set(stopped))
    assert offsets(quarantined) == stopped
    assert Counter(reasons(quarantined)) == why
    assert offsets(validated) == passed
    assert [message.value() for message in validated] == [sent[row].value for row in passed]
    if name.startswith("rename"):
        assert "renamed to temperature" in headers_of(quarantined[0])["gatekeeper.detail"]
    read = read_avro(stream.kafka.bootstrap, stream.registry.url, f"{stream.topic}.validated", reader)
    assert [(each["season"], each["temp"]) for each in read] == [(rows[i]["season"], rows[i]["temp"]) for i in passed]


def test_a_clean_stream_that_trickles_in_has_nothing_quarantined(stream, shared):
    """Each record waits for its verdict before the next is sent, across the day on which a sensor was stuck."""
    use_bike_contract(stream, shared, bike_schema(shared))
    stream.contract.write_text(stream.contract.read_text().replace("{size: 146}", "{size: 146, max_wait: 0}"))
    records = stream.encode(bike_rows(shared)[14_000:14_200], bike_schema(shared))
    stream.send_raw(records[:120])
    process = stream.start()
    stream.await_verdicts(process, 120)

    for count, record in enumerate(records[120:], start=121):
        stream.send_raw([record])
        stream.await_verdicts(process, count)

    assert offsets(stream.validated()) == list(range(200))
    assert stream.quarantined() == []
