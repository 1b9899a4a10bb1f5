"""Sorts an episode's held records into those to fix, those to release as they are, and those that must stay."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

import numpy as np
import polars as pl

from gatekeeper.columns.columns import NUMBERS
from gatekeeper.contract.model import Contract, Field
from gatekeeper.contract.profile import Levels
from gatekeeper.findings.guesses import Guess
from gatekeeper.findings.subset import Subset
from gatekeeper.judge.causes.evidence import PartitionEvidence, PooledRows
from gatekeeper.judge.causes.fitting import FittedFault, fit_fault
from gatekeeper.judge.causes.steps import at_its_level
from gatekeeper.judge.records.rules import failed
from gatekeeper.judge.subsets import members
from gatekeeper.judge.windows.measure import LARGEST, Array, levels_of

_SURE_NATS = 5.5
"""The log odds that settle a record. Few are near them, so far fewer than one in 250 are settled wrongly."""
_NEAR_ROWS, _LEAST_SHOWN = 500, 30


class Remedy(StrEnum):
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
    """The p10, median and p90 of trusted values of the same subset and time. A sensitive field gets no levels."""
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
    if not partitions:
        return SortedHeld(field, None, subset, (), ())
    rows = at_its_level(field, PooledRows.having(field, partitions), segment)
    fault = fit_fault(contract, field, rows, subset, segment)
    cause = fault.explanation.cause if fault else None
    release = fix = np.zeros(len(rows), bool)
    fixed = rows.column(field.name).clear(len(rows))
    if fault and cause and fault.explanation.is_plain:
        release = _are_good(fault, rows.held) & ~rows.column(failed(field)).to_numpy()
        if (undone := fault.accounts[0][0].undone) is not None:
            fix = rows.held & ~release & _are_undone_to(undone, fault)
            fixed = undone.zip_with(pl.Series(fix), fixed)
    remedies = pl.Series("remedy", [*Remedy], pl.String).gather(np.select([release, fix], [0, 1], 2))
    unsure, unheld = Remedy.UNSURE.value, pl.Series(dtype=pl.String)
    by_partition = tuple(
        found.fill_null(unsure).zip_with(part.held.fill_null(False), unheld.clear(len(found)))
        for part, found in zip(partitions, rows.by_partition(remedies), strict=True)
    )
    found_subset = fault.subset if fault else subset
    levels: list[Levels | None] = []
    if field.column.type in NUMBERS and not (field.column.sensitive or field.column.repeated):
        values = rows.numbers(field.name)
        shown = (
            values[_comparable(rows, found_subset)],
            values[fix if fix.any() else rows.held & ~release],
            fixed.cast(pl.Float64).to_numpy(),
        )
        levels = [*map(_levels, shown)]
    return SortedHeld(field, cause, found_subset, by_partition, rows.by_partition(fixed), *levels)


def _comparable(rows: PooledRows, subset: Subset | None) -> Array:
    """The trusted rows to show beside the fixed ones. Another currency or season would make a right fix look wrong."""
    chosen, narrowings = ~rows.held, [rows.within(rows.held, _NEAR_ROWS)]
    if subset:
        narrowings.insert(0, np.concatenate([members(subset, part.rows) for part in rows.partitions])[rows.places])
    for narrowing in narrowings:
        chosen = chosen & narrowing if (chosen & narrowing).sum() >= _LEAST_SHOWN else chosen
    return chosen


def _are_good(fault: FittedFault, held: Array) -> Array:
    """By every account that is nearly as good as the best."""
    good = held & np.all([one.untouched | (located.odds < -_SURE_NATS) for one, located in fault.accounts], axis=0)
    (account, located), cause = fault.accounts[0], fault.explanation.cause
    good &= account.untouched | located.exposed | (fault.widest.odds < -_SURE_NATS)
    is_lossy = not (cause and cause.is_change_of_unit)
    if is_lossy:
        # Edges and subsets are vague where such values also come naturally.
        good &= (account.evidence < 0) | account.untouched
    # Records that the fault passed over may have another. So may any, if all that is known is that some were spoilt.
    passed_over = good & located.exposed & ~account.untouched
    sound = fault.explanation.sound
    return sound(passed_over & fault.explanation.may_skip, True) | sound(good & ~passed_over, is_lossy)


def _are_undone_to(values: pl.Series, fault: FittedFault) -> Array:
    sure = np.ones(len(values), bool)
    for account, located in fault.accounts:
        same = account.undone is not None and (account.undone == values).fill_null(False).to_numpy()
        sure &= same & ~account.untouched & (located.odds > _SURE_NATS)
    return sure


def _levels(values: Array) -> Levels | None:
    finite = np.sort(values[np.abs(values) < LARGEST])
    return levels_of(finite.tolist()) if len(finite) else None
