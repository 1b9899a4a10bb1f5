"""Lists of values to the records around a fault, with no decoder in between."""

import numpy as np
import polars as pl

from gatekeeper.columns.columns import ANY_RECORD, RECORD, Columns
from gatekeeper.judge.causes.evidence import PartitionEvidence
from gatekeeper.judge.records.rules import RecordRules


def examined(contract, producers=(), **values):
    """The frame that the judge would see. Each keyword is a field, with a value for every record."""
    specs = {field.name: field.column for field in contract.fields}
    frame = pl.DataFrame([pl.Series(name, one, specs[name].dtype, strict=False) for name, one in values.items()])
    frame = frame.with_columns(pl.lit(ANY_RECORD).alias(RECORD), **{specs[name].applies: True for name in values})
    columns = Columns.complete(frame, contract.expectation, {}).placed(range(frame.height), producers=[*producers])
    return RecordRules(contract).examine(columns).frame


def between(start, end, length=1500):
    return (start <= np.arange(length)) & (np.arange(length) < end)


def evidence(rows, held):
    """Every row that is not held was validated."""
    return PartitionEvidence(rows, pl.Series(held, dtype=pl.Boolean), ~pl.Series(held, dtype=pl.Boolean))


TILLS = """
producer: {header: x-host}
fields:
  currency: {type: string}
  pay: {type: string, nullable: true}
  price: {type: double, nullable: true}
  weight: {type: long}
  temp: {type: double}
"""


def tills(seed=1, length=1500):
    """Values for the fields of TILLS, and the producers. A yen costs a hundredth of a euro, and `temp` wanders."""
    rng = np.random.default_rng(seed)
    in_yen = rng.random(length) < 0.25
    values = {
        "currency": np.where(in_yen, "JPY", "EUR"),
        "pay": rng.choice(["card", "cash", "app"], length, p=[0.5, 0.3, 0.2]),
        "price": np.round(rng.lognormal(2, 0.4, length) * np.where(in_yen, 100, 1), 2),
        "weight": rng.lognormal(6, 0.3, length).astype(int),
        "temp": np.round(15 + rng.normal(0, 0.15, length).cumsum(), 1),
    }
    return values, np.array([f"pod-{number}".encode() for number in rng.integers(0, 5, length)])


def field_of(contract, name):
    return next(field for field in contract.fields if field.name == name)
