"""The validated records that a fault probably touched."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from gatekeeper.contract.model import Contract, Field
from gatekeeper.findings.subset import Subset
from gatekeeper.judge.causes.evidence import PartitionEvidence, PooledRows
from gatekeeper.judge.causes.fitting import GROSS_NATS, fit_fault, touched
from gatekeeper.judge.causes.steps import at_its_level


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
    rows = at_its_level(field, PooledRows.having(field, partitions), segment)
    escaped = np.zeros(len(rows), bool)
    if fault := fit_fault(contract, field, rows, subset, segment):
        account, located = fault.accounts[0]
        escaped = ~rows.held & touched(rows, fault.explanation, account, located)
        if not (fault.explanation.cause and fault.explanation.is_plain):
            escaped &= account.evidence > GROSS_NATS
    return tuple(mask.fill_null(False) for mask in rows.by_partition(pl.Series("escaped", escaped)))
