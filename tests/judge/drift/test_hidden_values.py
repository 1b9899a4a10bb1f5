"""A sensitive value that lands in another field is in no incident."""

import polars as pl
import pytest

from tests.judge.drift.stations import Gate, served

SECRET = "secret"
MANY = pl.format("secret{}@x.org", pl.col("seq") % 30)
ONE = pl.lit("secret@x.org")
STATED = "drift: none, values: [north, south, east, west]"


def said(folder, keys, change, region="sensitive: true"):
    gate = Gate(folder, station=keys, region=region)
    outcome = gate.send(served(station=change))
    assert gate.stopping()["station"]
    words = [change.incident.finding.detail for change in outcome.changes]
    return repr((words, outcome.changes, gate.state.incidents, gate.state.baselines, gate.gauges))


@pytest.mark.parametrize(
    ("keys", "change", "expected"),
    [
        ("drift: learned", MANY, "a code that history did not have (30 unknown codes)"),
        ("drift: learned", MANY, "station may have 30 unknown codes in place of 'north'"),
        ("drift: learned", ONE, "station may have 1 unknown code in place of 'north'"),
        ("drift: learned, values: [north, south, east, west, secret@x.org]", ONE, "station looks stuck at one value"),
        ("drift: fixed", MANY, "station may have 30 unknown codes in place of 'north'"),
        ("drift: fixed", ONE, "station looks stuck at one value"),
        (STATED, MANY, "station may have gained 30 unknown codes"),
        ("drift: none, pattern: '^[a-z]+$'", ONE, "station looks stuck at one value"),
        ("drift: none, varies: true", ONE, "station is stuck at one value"),
    ],
)
def test_incidents_count_unknown_text_and_do_not_quote_it(tmp_path, keys, change, expected):
    text = said(tmp_path, keys, change)

    assert expected in text
    assert SECRET not in text
    assert SECRET in said(tmp_path, keys, change, region="sensitive: false")


def test_empty_text_is_no_secret(tmp_path):
    assert "may be a default" in said(tmp_path, "drift: none, varies: true", pl.lit(""))
