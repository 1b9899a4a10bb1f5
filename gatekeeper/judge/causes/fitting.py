"""An episode's fault, fitted to all its records: the cause, the subset, and the odds that each record has it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gatekeeper.columns.columns import FieldType
from gatekeeper.contract.model import Contract, Field
from gatekeeper.findings.subset import Subset, SubsetSource
from gatekeeper.judge.causes.accounts import Explanation, RowAccount, dividers
from gatekeeper.judge.causes.evidence import PooledRows
from gatekeeper.judge.causes.explaining import ESCAPES_MARGIN, search
from gatekeeper.judge.causes.extent import Located, Reach, best_reach, locate
from gatekeeper.judge.subsets import Divider
from gatekeeper.judge.windows.measure import Array

_MOST_HELD, _MOST_TRUSTED = 2000, 4000
_DRIFT_NATS = 2.5
"""A level that has moved can give this much evidence with every record, so it does not add up."""
_TOUCHED_NATS = 2.5
"""Odds of about twelve to one. Less is common by chance next to an edge, as with a refund before flipped signs."""
GROSS_NATS = 5
"""A record with this much evidence of its own looks faulty wherever it is."""


@dataclass(frozen=True, eq=False)
class FittedFault:
    explanation: Explanation
    accounts: Sequence[tuple[RowAccount, Located]]
    """The best first."""
    widest: Located
    """By the best account, if all that speaks only weakly against the fault is left out."""
    subset: Subset | None


def fit_fault(
    contract: Contract, field: Field, rows: PooledRows, subset: Subset | None, segment: str | None
) -> FittedFault | None:
    """None where the held records show no fault of this field."""
    if not len(rows):
        return None
    sample = rows.sample(_MOST_HELD, _MOST_TRUSTED)
    few = rows.take(sample)
    candidates = dividers(contract, field, few, Divider.of(subset) if subset else None)
    # The first search only finds the records that escaped, so that the second does not learn from them.
    first = search(contract, field, few, np.arange(len(few)), segment)
    escaped = np.zeros(len(rows), bool)
    if first:
        account = next(first.accounts())
        found = locate(account.evidence, few, _reach(first, account.evidence, few, candidates))
        changed = touched(few, first, account, found)
        escaped[sample] = changed | (found.odds > -6) & few.within(few.held | changed, ESCAPES_MARGIN)
    explanation = search(contract, field, rows, sample, segment, escaped)
    if not explanation:
        return None
    accounts = [*explanation.accounts()]
    reaches = [_reach(explanation, one.evidence[sample], few, candidates) for one in accounts]
    located = [locate(one.evidence, rows, reach, one.segments) for one, reach in zip(accounts, reaches, strict=True)]
    divider, members = reaches[0].divider, located[0].members
    if divider and members is not None and (value := rows.column(divider.column)[int(members.argmax())]) is not None:
        subset = divider.subset(value, shown=_may_show(contract, divider, value))
    evidence = accounts[0].evidence
    widest = locate(evidence - evidence.clip(-_DRIFT_NATS, 0), rows, reaches[0])
    return FittedFault(explanation, [*zip(accounts, located, strict=True)], widest, subset)


def _reach(explanation: Explanation, evidence: Array, rows: PooledRows, candidates: Sequence[Divider]) -> Reach:
    """Nulls and zeros also come naturally, and a thin fault that lasts throughout would explain them all."""
    if explanation.cause and explanation.cause.is_change_of_unit:
        return best_reach(evidence, rows, candidates)
    near = rows.within(rows.held, ESCAPES_MARGIN)
    return best_reach(evidence[near], rows.take(near), candidates)


def touched(rows: PooledRows, explanation: Explanation, account: RowAccount, located: Located) -> Array:
    """True for the rows that the fault probably changed."""
    near = rows.within(rows.held, ESCAPES_MARGIN)
    stretches = np.cumsum(np.diff(located.during, prepend=False) | (np.diff(rows.partition, prepend=0) != 0))
    adjoins = np.bincount(stretches, near & located.during)[stretches] > 0
    is_gross, changed = account.evidence > GROSS_NATS, ~account.untouched
    if explanation.cause and not explanation.cause.is_change_of_unit:
        # Nulls and zeros far from their partition's held records are another matter, such as a dry spell.
        is_gross &= np.bincount(rows.partition, rows.held)[rows.partition] == 0
        changed &= account.evidence > 0
    found: Array = (adjoins | is_gross) & changed & (located.odds > _TOUCHED_NATS)
    return found


def _may_show(contract: Contract, divider: Divider, value: object) -> bool:
    field = next((one for one in contract.fields if one.name == divider.name), None)
    if divider.source is not SubsetSource.FIELD or field is None:
        return True
    is_free_text = field.column.type in (FieldType.STRING, FieldType.BYTES) and value not in (field.values or ())
    return not (field.column.sensitive or (is_free_text and contract.has_sensitive_field))
