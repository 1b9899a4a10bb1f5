"""Sorts an episode's held records into those to fix, those to release as they are, and those that must stay."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

import polars as pl

from gatekeeper.contract.model import Contract, Field
from gatekeeper.contract.profile import Levels
from gatekeeper.findings.guesses import Guess, Rescaled
from gatekeeper.findings.subset import Subset
from gatekeeper.judge.causes.evidence import PartitionEvidence
from gatekeeper.judge.causes.explaining import explain
from gatekeeper.judge.windows.measure import levels_of


class Remedy(StrEnum):
    """In rising order of doubt."""

    RELEASE = "release"
    FIX = "fix"
    UNSURE = "unsure"


@dataclass(frozen=True, eq=False)
class SortedHeld:
    """What to do about one field. `remedies` and `fixed` have a series for each partition, as long as its `rows`."""

    field: Field
    cause: Guess | None
    subset: Subset | None
    remedies: tuple[pl.Series, ...]
    """The text of a `Remedy`, and null for a row that is not held."""
    fixed: tuple[pl.Series, ...]
    """The corrected value, in the column's type, and null unless the remedy is FIX."""
    usual: Levels | None = None
    """The p10, median and p90 of the trusted values. No levels are given for a sensitive field."""
    before: Levels | None = None
    """Those of the values to fix or, if there are none, of the unsure ones."""
    after: Levels | None = None
    """Those of the corrected values."""

    def count(self, remedy: Remedy) -> int:
        return sum(int((remedies == remedy.value).sum()) for remedies in self.remedies)


def sort_held(
    contract: Contract,
    field: Field,
    partitions: Sequence[PartitionEvidence],
    subset: Subset | None = None,
    segment: str | None = None,
) -> SortedHeld:
    """`subset` is the episode's own, if it has one. `segment` is as for `explain`."""
    rows = pl.concat([one.rows for one in partitions])
    held, trusted = pl.concat([one.held for one in partitions]), pl.concat([one.trusted for one in partitions])
    cause = explain(contract, field, rows, held, trusted, segment)
    value, dtype = pl.col(field.name).cast(pl.Float64), rows[field.name].dtype
    remedy, undone, usual = pl.lit(Remedy.UNSURE.value), pl.lit(None), None
    if cause and isinstance(cause.conversion, Rescaled):
        known = rows.filter(trusted).select(value).to_series().drop_nulls().sort().to_list()
        usual = None if field.column.sensitive else levels_of(known)
        undone = ((value - cause.conversion.offset) / cause.conversion.factor).round(9)
        low, _, high = levels_of(known)
        ends = 2 * low - high, 2 * high - low
        as_is, fits = value.is_between(*ends), undone.is_between(*ends)
        remedy = (
            pl.when(fits & ~as_is)
            .then(pl.lit(Remedy.FIX.value))
            .when(as_is & ~fits)
            .then(pl.lit(Remedy.RELEASE.value))
            .otherwise(remedy)
        )
    found = [
        one.rows.select(
            remedy=pl.when(one.held).then(remedy),
            fixed=pl.when(one.held & (remedy == Remedy.FIX.value)).then(undone).cast(dtype),
        )
        for one in partitions
    ]
    return SortedHeld(field, cause, subset, tuple(f["remedy"] for f in found), tuple(f["fixed"] for f in found), usual)


def joint_remedies(plans: Sequence[SortedHeld]) -> tuple[pl.Series, ...]:
    """Where several fields were sorted over the same rows, each row's most doubtful remedy."""
    order = pl.Enum([remedy.value for remedy in Remedy])
    return tuple(
        pl.select(pl.max_horizontal(one.cast(order).to_physical() for one in remedies))
        .to_series()
        .replace_strict(dict(enumerate(order.categories)), return_dtype=pl.String)
        for remedies in zip(*(plan.remedies for plan in plans), strict=True)
    )
