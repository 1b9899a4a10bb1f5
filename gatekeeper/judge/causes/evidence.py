"""The records around a fault."""

from dataclasses import dataclass

import polars as pl


@dataclass(frozen=True, eq=False)
class PartitionEvidence:
    """Records of one partition in their order, as `RecordRules.examine` gives them. There may be gaps."""

    rows: pl.DataFrame
    held: pl.Series
    trusted: pl.Series
    """True for the validated ones: from before the fault, beside it and after it."""
