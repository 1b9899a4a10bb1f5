"""A file gets the verdicts that the gate would give its records."""

import csv
import json
from datetime import UTC, datetime, timedelta

import fastavro
import polars as pl
import pytest

from gatekeeper.files.judging import judge_file
from gatekeeper.files.options import FileOptions
from gatekeeper.files.reading import read_columns
from tests.support.judging import Bench, record, write_contract

CONTRACT = """
window: {size: 10}
fields:
  id: {type: long, unique: true}
  at: {type: timestamp, min: 2026-01-01}
  city: {type: string, values: [Tura, Jowai]}
  temp: {type: double, max: 50, varies: true}
  tip: {type: int, min: 0, on_fail: default, default: 0}
  paid: {type: boolean}
rules:
  - {name: tips_are_paid, sql: "tip = 0 or paid", on_fail: warn}
"""
MICROS = {"type": "long", "logicalType": "timestamp-micros"}
SCHEMA = record(id="long", at=MICROS, city=["null", "string"], temp="double", tip="int", paid="boolean")
ROWS = [
    {
        "id": 1 if n == 7 else n,
        "at": datetime(2026, 1, 1, tzinfo=UTC) + timedelta(hours=n - 1),
        "city": {3: None, 4: "Oslo"}.get(n, "Tura"),
        "temp": 7.5 if n >= 33 else 60.0 + n if 20 <= n < 27 else n / 4,
        "tip": n % 5 - 1,
        "paid": n % 2 == 0,
    }
    for n in range(45)
]


def write(path):
    with path.open("wb" if path.suffix in (".avro", ".parquet") else "w") as file:
        if path.suffix == ".csv":
            csv.writer(file).writerows([ROWS[0].keys(), *(row.values() for row in ROWS)])
        elif path.suffix == ".jsonl":
            file.writelines(json.dumps(row, default=str) + "\n" for row in ROWS)
        elif path.suffix == ".parquet":
            pl.DataFrame(ROWS).write_parquet(file)
        else:
            fastavro.writer(file, SCHEMA, ROWS, sync_interval=100)


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "parquet", "avro"])
@pytest.mark.parametrize("chunk_bytes", [90, 700, 100_000])
def test_every_format_and_chunk_size_gives_the_gates_verdicts(tmp_path, suffix, chunk_bytes):
    gate = Bench(write_contract(tmp_path, CONTRACT))
    expected = gate.run(SCHEMA, ROWS)
    write(path := tmp_path / f"rows.{suffix}")
    chunks = read_columns(path, gate.contract.expectation, FileOptions(chunk_bytes=chunk_bytes))
    found = [list(v.violations.get(row, ())) for v in judge_file(gate.contract, chunks) for row in range(v.count)]
    assert found == expected.violations
    assert {"out_of_range", "null_value", "not_allowed", "duplicate", "fail_share", "stuck"} < set(expected.reasons)
