"""Halting a partition after too many quarantined records in a row, and judging where nothing may halt."""

from bisect import bisect_left
from dataclasses import replace
from typing import TypeVar

import numpy as np

from gatekeeper.contract.document import Drift, Late
from gatekeeper.contract.model import Contract
from gatekeeper.findings.reasons import Action
from gatekeeper.findings.record_kinds import HandlingKind
from gatekeeper.judge.verdicts import Halt, Verdicts

_Section = TypeVar("_Section", Drift, Late)


def breaker_halt(offset: int, streak: int, breaker: int) -> Halt:
    found = HandlingKind.BREAKER.finding(rule="breaker", action=Action.HALT, streak=streak, limit=breaker)
    return Halt(offset, found)


def until_tripped(verdicts: Verdicts, streak: int | None, breaker: int, seen: int, size: int) -> tuple[int, int | None]:
    """How many of the verdicts stand before the breaker trips, and the streak after them.

    It trips only where a window ends, so that the place does not depend on how the records were batched.
    """
    validated = np.flatnonzero(~verdicts.quarantined_mask).tolist()

    def streak_before(end: int) -> int | None:
        if earlier := bisect_left(validated, end):
            return end - 1 - int(validated[earlier - 1])
        return None if streak is None else streak + end

    ends = range(size - seen % size, verdicts.count + 1, size)
    count = next((end for end in ends if (streak_before(end) or 0) >= breaker), verdicts.count)
    return count, streak_before(count)


def without_halts(contract: Contract) -> Contract:
    """The contract with every `halt` as `quarantine`: nobody can resume a shadow, a backtest or a redrive."""

    def softened(action: Action) -> Action:
        return Action.QUARANTINE if action is Action.HALT else action

    def section(original: _Section) -> _Section:
        return original.model_copy(update={"on_fail": softened(original.on_fail)})

    late = contract.guarantees.late
    return replace(
        contract,
        fields=tuple(replace(f, on_fail=softened(f.on_fail), drift=section(f.drift)) for f in contract.fields),
        sql_rules=tuple(replace(rule, on_fail=softened(rule.on_fail)) for rule in contract.sql_rules),
        unique_rules=tuple(replace(rule, on_fail=softened(rule.on_fail)) for rule in contract.unique_rules),
        guarantees=contract.guarantees.model_copy(update={"late": section(late) if late else None}),
    )
