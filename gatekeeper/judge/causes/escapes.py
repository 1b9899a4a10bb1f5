"""The validated records that a fault probably touched."""

from collections.abc import Sequence

import polars as pl

from gatekeeper.contract.model import Contract, Field
from gatekeeper.findings.subset import Subset
from gatekeeper.judge.causes.evidence import PartitionEvidence


def escaped_rows(
    contract: Contract,
    field: Field,
    partitions: Sequence[PartitionEvidence],
    subset: Subset | None = None,
    segment: str | None = None,
) -> tuple[pl.Series, ...]:
    """For each partition a mask over its rows, true only for trusted ones. The arguments are those of `sort_held`."""
    held = pl.concat([one.rows[field.name].filter(one.held) for one in partitions])
    usual = pl.concat([one.rows[field.name].filter(one.trusted) for one in partitions])
    if not held.dtype.is_numeric() or not held.count() or not usual.count():
        return tuple(one.trusted & False for one in partitions)
    value = pl.col(field.name).cast(pl.Float64)
    nearer = (value - held.median()).abs() < (value - usual.median()).abs()
    return tuple(one.rows.select(nearer.fill_null(False) & one.trusted).to_series() for one in partitions)
