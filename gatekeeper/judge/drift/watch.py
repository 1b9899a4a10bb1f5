"""The drift checks of a contract, and the baselines of one partition while one batch is judged."""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from gatekeeper.contract.model import Contract, Field
from gatekeeper.contract.profile import Baseline, Trailing
from gatekeeper.findings.reasons import Action, Reason
from gatekeeper.judge.digests import drift_rule_digest
from gatekeeper.judge.drift.assessing import WindowDrift
from gatekeeper.judge.drift.catalogue import known_fields
from gatekeeper.judge.drift.causes import is_discreet
from gatekeeper.judge.drift.culprits import is_sliced
from gatekeeper.judge.drift.fixed import FixedChecks
from gatekeeper.judge.drift.learned import LearnedChecks
from gatekeeper.judge.state import Memory, Scope
from gatekeeper.judge.windows.bounds import JudgedWindow
from gatekeeper.judge.windows.rules import Assessment


class DriftChecks:
    """Prepared once. It holds no state of any stream."""

    def __init__(self, contract: Contract) -> None:
        self.profile = profile = contract.profile
        self.known = known_fields(contract.fields, profile.fields if profile else {})
        discreet = is_discreet(contract)
        self.learned = {
            name: LearnedChecks(name, self.known, profile, discreet=discreet)
            for name, (one, _) in self.known.items()
            if profile and one.drift.mode == "learned"
        }
        self.fixed = {
            one.name: FixedChecks(one, self.known[one.name][1] if one.name in self.known else None, discreet=discreet)
            for one in contract.fields
            if one.drift.mode == "fixed"
        }
        self.checks: dict[str, LearnedChecks | FixedChecks] = {**self.learned, **self.fixed}
        self._digests = {name: checks.rule_digest for name, checks in self.checks.items()}

    def recall(self, kept: Memory | None) -> Memory:
        """The kept baselines that still hold. A field without one starts where its history ended."""
        memory = kept or Memory()
        if memory.rules == self._digests:
            return memory
        valid = {name for name, made_under in memory.rules.items() if self._digests.get(name) == made_under}
        profile, partition = self.profile, -1 if memory.partition is None else memory.partition
        learned = profile.baselines.get(partition, {}) if profile else {}
        fixed = profile.trailing.get(partition, {}) if profile else {}
        usable = {name for name, (one, _) in self.known.items() if not one.column.sensitive}

        def origin(name: str, own: Mapping[str, Any], of_history: Mapping[str, Any]) -> Any:
            return own.get(name) if name in valid else of_history.get(name) if name in usable else None

        return Memory(
            memory.partition,
            self._digests,
            {name: origin(name, memory.learned, learned) or Baseline() for name in self.learned},
            {name: origin(name, memory.fixed, fixed) or Trailing() for name in self.fixed},
            memory.sliced if valid else None,
        )

    def accepted(self, kept: Memory | None, name: str) -> Memory:
        """With the field's next windows taken as normal. Unless two were held, the next may have the change in part."""
        memory = self.recall(kept)
        if baseline := memory.learned.get(name):
            baseline = replace(baseline, settling=1 if baseline.held > 1 else 2)
            return replace(memory, learned=memory.learned | {name: baseline})
        if trailing := memory.fixed.get(name):
            return replace(memory, fixed=memory.fixed | {name: Trailing(settling=1 if trailing.held > 1 else 2)})
        return memory


class PartitionDrift:
    def __init__(self, drift: DriftChecks, kept: Memory | None) -> None:
        self._drift = drift
        self._kept = kept
        self._memory = drift.recall(kept)
        self._changed = False
        self._last: tuple[JudgedWindow, WindowDrift] | None = None

    @property
    def kept(self) -> Memory | None:
        return self._memory if self._changed else self._kept

    def rules(self) -> Iterator["DriftRule"]:
        for checks in self._drift.checks.values():
            yield DriftRule(checks.field, checks.rule_digest, self)

    def of(self, window: JudgedWindow) -> WindowDrift:
        if self._last is None or self._last[0] is not window:
            drift, memory = self._drift, self._memory
            sliced = memory.sliced
            if sliced is None:
                sliced = bool(drift.profile and drift.profile.source == "file") and is_sliced(
                    window.values, drift.known
                )
            learned = {name: (checks, memory.learned.get(name) or Baseline()) for name, checks in drift.learned.items()}
            fixed = {name: (checks, memory.fixed.get(name) or Trailing()) for name, checks in drift.fixed.items()}
            self._last = window, WindowDrift(window.values, learned, fixed, sliced=sliced, first=memory.sliced is None)
        return self._last[1]

    def move_on(self, window: JudgedWindow, held: Collection[str | None]) -> None:
        """After a full window. `held` are the fields on which it failed, and whose baselines it does not enter."""
        seen = self.of(window)
        learned, fixed = seen.next_baselines(held)
        self._memory = replace(self._memory, learned=learned, fixed=fixed, sliced=seen.sliced)
        self._changed = True

    @property
    def gauges(self) -> Callable[[], dict[tuple[str, str], float]] | None:
        """Left to the caller to work out, who may have many windows to choose from."""
        return self._last[1].gauges if self._last else None


@dataclass(frozen=True)
class DriftRule:
    """All of one field's drift checks are one rule, so that one change is one incident."""

    field: Field
    checks_digest: str
    watch: PartitionDrift
    reason = Reason.DRIFT

    @property
    def action(self) -> Action:
        return self.field.drift.on_fail

    @property
    def rule_digest(self) -> str:
        return drift_rule_digest(self.checks_digest, self.action)

    def assess(self, window: JudgedWindow, held: Scope | None) -> Assessment:
        return self.watch.of(window).assess(self.field.name, held)
