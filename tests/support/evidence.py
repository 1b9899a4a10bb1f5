"""Lists of values to the records around a fault, with no decoder in between."""

import numpy as np
import polars as pl

from gatekeeper.columns.columns import ANY_RECORD, RECORD, Columns
from gatekeeper.judge.causes.evidence import PartitionEvidence
from gatekeeper.judge.records.rules import RecordRules


def examined(contract, producers=None, **values):
    """The frame that the judge would see. Each keyword is a field, with a value for every record."""
    specs = {field.name: field.column for field in contract.fields}
    frame = pl.DataFrame([pl.Series(name, one, specs[name].dtype, strict=False) for name, one in values.items()])
    frame = frame.with_columns(pl.lit(ANY_RECORD).alias(RECORD), **{specs[name].applies: True for name in values})
    columns = Columns.complete(frame, contract.expectation, {}).placed(range(frame.height), producers=producers)
    return RecordRules(contract).examine(columns).frame


def between(start, end, length=1500):
    return (start <= np.arange(length)) & (np.arange(length) < end)


def evidence(rows, held):
    """Every row that is not held was validated."""
    return PartitionEvidence(rows, pl.Series(held, dtype=pl.Boolean), ~pl.Series(held, dtype=pl.Boolean))
