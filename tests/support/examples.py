"""Contracts that between them use every kind of key, and the command line run in this process."""

import pytest

from gatekeeper.cli.main import main

RIDES = r"""
name: rides
version: 2.1.0
description: "Completed rides: one record each"
owner: {team: rides-backend, on_call: "#rides-oncall", runbook: docs/rides.md}
consumers:
  - {team: pricing, contact: "#pricing", use: surge model, pins: "2.10", fields: [fare, city]}
topic: {source: rides, quarantine: rides.bad}
compatibility: FULL_TRANSITIVE
change_policy: {notice: 90d}
event_time: completed_at
unknown_fields: warn
changelog: true
fields:
  ride_id:      {type: uuid, unique: true}
  city:         {type: string, values: [Shillong, NO, "007", "on"]}
  phone:        {type: string, pattern: '^\+\d{8,15}$', sensitive: true}
  fare:         {type: long, unit: rupees, min: 0, max: 50000, varies: true,
                 deprecated: {since: 2026-12-01, remove_after: 2027-03-01, use: fare_paise}}
  fare_paise:   {type: long, unit: paise, min: 0, optional: true}
  tip_paise:    {type: long, min: 0, on_fail: default, default: 0}
  rating:       {type: int, nullable: true, sentinels: [-1], min: 1, max: 5, max_null_share: 0.4}
  completed_at: {type: timestamp, timezone: Asia/Kolkata}
rules:
  - {name: both_fares_agree, sql: "fare_paise = fare * 100", on_fail: warn}
  - {name: one_ride_at_a_time, unique: [phone, completed_at], within: 10m}
window: {size: 500}
guarantees:
  freshness: {p99: 5m, p50: 1s}
  max_silence: 1h 30m
  late: {after: 1h, on_fail: warn}
  volume: {per: 1d, min: 1000000}
  completeness: {per: 1d, min: 99.9%}
"""
_HEAD = "name: sample\nversion: 1.0.0\nowner: {team: testers}\n"
EVERY_TYPE = f"""{_HEAD}
fields:
  flag: {{type: boolean, values: [true]}}
  small: {{type: int, min: -5, max: 5}}
  big: {{type: long, min: 9007199254740993, unique: {{within: 50}}}}
  single: {{type: float, min: 0.1, max: 0.7}}
  real: {{type: double, min: 1e-7, max: 1e22, nullable: true, sentinels: [nan]}}
  price: {{type: decimal, scale: 2, min: 0.01, max: 12345678901234567890.99}}
  word: {{type: string, min_length: 2, max_length: 4, nullable: true, max_null_share: 7%}}
  blob: {{type: bytes, min_length: 1, max_length: 3}}
  id: {{type: uuid, pattern: '^a'}}
  day: {{type: date, min: 2020-02-29, max: 2020-12-31}}
  clock: {{type: time, min: "08:00:00", max: "17:30:00"}}
  moment: {{type: timestamp, min: 2020-01-01T00:00:00, max: 2021-01-01T00:00:00, timezone: Europe/Berlin}}
  ticks: {{type: timestamp, epoch: seconds, min: 1600000000}}
  note: {{type: string, nullable: true, max_length: 9, on_fail: default, default: null}}
"""
NESTED = f"""{_HEAD}
field_order: exact
unknown_fields: quarantine
fields:
  pickup.lat: {{type: double, min: -90, max: 90}}
  driver: {{type: record, nullable: true, sensitive: true}}
  driver.name: {{type: string, min_length: 1}}
  stops: {{type: array, min_length: 1, max_length: 3}}
  stops[].km: {{type: double, min: 0}}
  stops[].tags[]: {{type: string, values: [a, b]}}
  extras: {{type: map, max_length: 2}}
  extras[]: {{type: int, min: 0}}
  anything: array
rules:
  - {{name: short, sql: "array_sum(stops[].km) < 1500"}}
"""
RECORDS = f"""{_HEAD}
fields: {{order_id: long}}
records:
  Paid:
    fields: {{amount: {{type: long, min: 0}}}}
    rules: [{{name: round, sql: "amount % 2 = 0"}}]
  shop.Refunded:
    fields: {{amount: {{type: long, max: 0}}}}
other_records: forward
"""
WHOLE_VALUE = f"{_HEAD}fields: {{$: {{type: string, max_length: 3}}}}\n"


def run(capsys, *words):
    """The exit code, and all that was printed."""
    with pytest.raises(SystemExit) as stop:
        main(list(map(str, words)))
    return stop.value.code, "".join(capsys.readouterr())
