"""What `quarantine repair` and `quarantine escaped` make of a trial's verdicts, against the truth."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from benchmarks.detection.serving import Served
from gatekeeper.columns.columns import Columns
from gatekeeper.judge.causes.escapes import escaped_rows
from gatekeeper.judge.causes.evidence import PartitionEvidence
from gatekeeper.judge.causes.sorting import Remedy, sort_held
from gatekeeper.judge.judge import Judge
from gatekeeper.judge.windows.measure import Array


@dataclass(frozen=True)
class Aftermath:
    held: int = 0
    released: int = 0
    """Fixed, or as they were."""
    wrong: int = 0
    """Released with some value that differs from the truth at its field's precision."""
    listed: int = 0
    listed_rightly: int = 0
    """As having escaped."""


def aftermath(
    judge: Judge,
    truth: Columns,
    sent: Columns,
    decimals: dict[str, int | None],
    served: Served,
    by_field: dict[str, Array],
    rows: range,
) -> Aftermath:
    """`decimals` has the fields that the fault changed, and `by_field` the records that each field's incidents held."""
    frame, true = (judge.record_rules.examine(one.slice(rows.start, rows.stop)).frame for one in (sent, truth))
    trusted = pl.Series(~(served.held | served.marked)[rows.start : rows.stop])
    held, unsure, listed, released = *(np.zeros(len(rows), bool) for _ in range(3)), frame
    for field in judge.contract.fields:
        if field.name not in by_field or not (own := by_field[field.name][rows.start : rows.stop]).any():
            continue
        subsets = {one.finding.subset for one in served.incidents if one.cause.field == field.name}
        evidence = judge.contract, field, [PartitionEvidence(frame, pl.Series(own), trusted)]
        subset = subsets.pop() if len(subsets) == 1 else None
        plan = sort_held(*evidence, subset)
        held |= own
        unsure |= plan.remedies[0].eq_missing(Remedy.UNSURE.value).to_numpy()
        released = released.with_columns(pl.coalesce(plan.fixed[0], field.name).alias(field.name))
        listed |= escaped_rows(*evidence, subset)[0].to_numpy()
    changed, differs = np.zeros(len(rows), bool), np.zeros(len(rows), bool)
    for name in {*decimals, *by_field}:
        changed |= frame[name].ne_missing(true[name]).to_numpy()
        differs |= _differ(released[name], true[name], decimals.get(name))
    counted = held, held & ~unsure, held & ~unsure & differs, listed, listed & changed
    return Aftermath(*(int(marks.sum()) for marks in counted))


def _differ(values: pl.Series, truth: pl.Series, decimals: int | None) -> Array:
    if not values.dtype.is_float():
        return values.ne_missing(truth).to_numpy()
    slack = truth.abs() * 1e-9 if decimals is None else 0.5 * 10.0**-decimals
    return ((values - truth).abs() > slack).fill_null(values.is_null() != truth.is_null()).to_numpy()
