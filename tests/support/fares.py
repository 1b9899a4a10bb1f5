"""Rides whose fares go wrong, for the tests of `repair` and `escaped`."""

import random
from dataclasses import replace

from tests.support.judging import record
from tests.support.on_call import ask, judge, rows_read
from tests.support.scenes import START_MS

RIDE = record("Ride", id="long", city="string", fare="long")
FARE_RULES = """
window: {size: 100}
fields:
  id: {type: long}
  city: {type: string, values: [Shillong, Tura, Jowai]}
  fare: {type: long, unit: rupees, min: 0, max: 5000}
"""


def rides(count):
    draw = random.Random(count)
    cities = "Shillong", "Tura", "Jowai"
    return [{"id": n, "city": draw.choice(cities), "fare": round(draw.lognormvariate(5.7, 0.3))} for n in range(count)]


def spoilt(rows, places, **changes):
    """`changes` gives a function for each field that goes wrong."""
    places = set(places)
    return [
        row | {name: change(row[name]) for name, change in changes.items()} if number in places else row
        for number, row in enumerate(rows)
    ]


def in_paise(rows, places):
    return spoilt(rows, places, fare=lambda fare: fare * 100)


def send_judged(stream, rows, schema=RIDE, *, partitions=1, **placing):
    """They are a second apart by their ids. `placing` gives a function of the row for a key or for headers."""
    stream.send_raw(
        replace(raw, partition=row["id"] % partitions, timestamp=START_MS + 1000 * row["id"], **_of(placing, row))
        for row, raw in zip(rows, stream.encode(rows, schema), strict=True)
    )
    judge(stream)


def create(stream, rules=FARE_RULES, partitions=1, **readers):
    return stream.create(rules, partitions, {"retention.ms": -1}, **readers)


def incident(stream, field="fare"):
    return next(each for each in ask(stream, "quarantine summary", exit_code=1)["incidents"] if each["field"] == field)


def repair(stream, name, *flags, exit_code=0):
    return ask(stream, "quarantine repair", name, *flags, exit_code=exit_code)


def validated_by_id(stream, reader=None):
    return sorted(rows_read(stream, reader), key=lambda row: row["id"])


def _of(placing, row):
    return {name: function(row) for name, function in placing.items()}
