"""Which header or field `learn` takes to name a record's sender."""

import random

import polars as pl
import pytest

from gatekeeper.learn.producers import producer_in_headers
from tests.judge.drift.stations import learned_from, readings

ROW = pl.int_range(pl.len())
NOISE = {
    "traceparent": lambda at, rng: f"00-{rng.getrandbits(64):x}",
    "x-ref": lambda at, rng: f"{at // 50:x}",
    "sent": lambda at, rng: 1767225600 + rng.randrange(3),
    "content-type": lambda at, rng: "avro",
    "x-region": lambda at, rng: "eu",
    "event-type": lambda at, rng: rng.choice(["paid", "refunded"]),
    "gatekeeper.source": lambda at, rng: rng.choice(["a", "b"]),
    "__value_schema_id": lambda at, rng: rng.choice(["1", "2"]),
    "x-host": lambda at, rng: rng.choice(["a", "b"]) if at % 2 else None,
    "client": lambda at, rng: f"user{rng.randrange(5)}@example.org",
    "client-id": lambda at, rng: rng.getrandbits(30),
}


def chosen(**makers):
    rng = random.Random(1)
    rows = [{name: make(at, rng) for name, make in (NOISE | makers).items()} for at in range(1500)]
    rows = [{name: str(value).encode() for name, value in row.items() if value is not None} for row in rows]
    found = producer_in_headers([rows[start : start + 500] for start in (0, 500, 1000)])
    return found and (found.producer.header, found.senders)


def pods(at, rng):
    return f"pod-{at // 500}-{rng.randrange(4)}"


def few(at, rng):
    return rng.choice("abc")


@pytest.mark.parametrize(
    ("headers", "expected"),
    [
        ({}, None),
        ({"k8s.pod.name": pods}, ("k8s.pod.name", 12)),
        ({"via": pods}, ("via", 12)),
        ({"via": pods, "appVersion": few}, ("appVersion", 3)),
        ({"x-service": few, "hostname": pods, "version": few}, ("hostname", 12)),
        ({"hostname": lambda at, rng: f"10.0.0.{at // 500}"}, ("hostname", 3)),
        ({"hostname": lambda at, rng: few(at, rng) if at >= 1000 else None}, ("hostname", 3)),
        ({"hostname": lambda at, rng: few(at, rng) if at < 1000 else None}, None),
    ],
)
def test_a_header_with_a_few_recurring_values_names_the_sender(headers, expected):
    assert chosen(**headers) == expected


@pytest.mark.parametrize(
    ("name", "values", "is_sender"),
    [
        ("producer", pl.format("p{}", ROW % 5), True),
        ("host_id", ROW % 5, True),
        ("app_version", pl.format("v{}", ROW // 150), True),
        ("sdk", pl.format("2.{}.0", ROW // 150), True),
        ("host_id", ROW.hash(1) % 10**6, False),
        ("version", ROW % 3, False),
        ("origin", pl.format("p{}", ROW % 5), False),
        ("host", pl.lit("one"), False),
    ],
)
def test_a_field_names_the_sender_if_it_is_called_so_or_holds_versions(name, values, is_sender):
    rows = readings()[:280].select("station", values.alias(name)).with_columns(pl.col(pl.UInt64).cast(pl.Int64))

    assert (f"\nproducer: {{field: {name}}}" in learned_from(rows).text) is is_sender
