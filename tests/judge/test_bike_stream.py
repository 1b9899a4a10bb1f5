"""The real bike-share stream, clean and after each change by its producer."""

import json
from itertools import groupby

import pytest

from tests.support.bikes import HEAVY_RAIN_ROWS, WINDOW_START, bike_rows, bike_schema, changed
from tests.support.judging import Bench

pytestmark = pytest.mark.slow

EVERY_ROW = range(17_379)


def bike_bench(shared, folder, reader):
    (folder / "bike_hours.avsc").write_text(json.dumps(reader))
    (folder / "bike_hours.yaml").write_text((shared / "lab/bike_hours.yaml").read_text())
    return Bench(folder / "bike_hours.yaml")


@pytest.mark.parametrize(
    ("change", "quarantined", "reasons"),
    [
        *((change, [], set()) for change in (0, 1, 2, 6, 10)),
        *((change, EVERY_ROW, {"missing_field"}) for change in (3, 4, 11, 12)),
        (5, EVERY_ROW, {"unreadable"}),
        *((change, EVERY_ROW[WINDOW_START:], {"out_of_range", "fail_share"}) for change in (7, 8)),
        (9, HEAVY_RAIN_ROWS, {"unreadable"}),
    ],
    ids=lambda value: value if isinstance(value, int) else "",
)
def test_a_change_by_the_producer_stops_the_records_that_it_spoils(shared, tmp_path, change, quarantined, reasons):
    reader, writer, rows = changed(change, shared)

    outcome = bike_bench(shared, tmp_path, reader).run(writer, rows)

    assert outcome.quarantined == list(quarantined)
    assert set(outcome.reasons) - {None} == reasons


def test_the_clean_stream_is_quiet_one_record_at_a_time_through_its_longest_stuck_reading(shared, tmp_path):
    schema, rows = bike_schema(shared), bike_rows(shared)
    runs = [
        [row for row, _ in run]
        for field in ("temp", "feel_temp", "humidity", "windspeed")
        for _, run in groupby(enumerate(rows), key=lambda pair, field=field: pair[1][field])
    ]
    stuck = max(runs, key=len)
    assert len(stuck) >= 24
    gate = bike_bench(shared, tmp_path, schema)
    values = gate.encode(schema, rows[: stuck[-1] + 150])
    gate.send(values[: stuck[0] - 150])

    assert {gate.send([value]).reasons[0] for value in values[stuck[0] - 150 :]} == {None}
