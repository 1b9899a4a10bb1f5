"""The validated records that a fault probably touched."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from gatekeeper.contract.model import Contract, Field
from gatekeeper.findings.subset import Subset
from gatekeeper.judge.causes.evidence import PartitionEvidence, PooledRows
from gatekeeper.judge.causes.fitting import fit_fault


def escaped_rows(
    contract: Contract,
    field: Field,
    partitions: Sequence[PartitionEvidence],
    subset: Subset | None = None,
    segment: str | None = None,
) -> tuple[pl.Series, ...]:
    """For each partition a mask over its rows, true only for trusted ones. The arguments are those of `sort_held`."""
    if not partitions:
        return ()
    rows = PooledRows.having(field, partitions)
    escaped = np.zeros(len(rows), bool)
    if fault := fit_fault(contract, field, rows, subset, segment):
        account, located = fault.accounts[0]
        escaped = ~rows.held & ~account.untouched & (located.odds > 0)
        # A stretch that is far from the held records of its partition is another matter, such as a dry spell.
        stretches = np.cumsum(np.diff(located.during, prepend=False) | (np.diff(rows.partition, prepend=0) != 0))
        near = np.bincount(stretches, rows.within(rows.held, 30) & located.during)[stretches] > 0
        escaped &= (account.evidence > 5) | near & (fault.explanation.cause is not None)
    return tuple(mask.fill_null(False) for mask in rows.by_partition(pl.Series("escaped", escaped)))
