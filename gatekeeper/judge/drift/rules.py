"""Decide: all of a field's drift checks as one window rule, which also finds the field and the sender at fault."""

import math
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from gatekeeper.contract.model import Contract, Field
from gatekeeper.contract.profile import Baseline, Trailing, Training
from gatekeeper.findings.reasons import Action, Reason
from gatekeeper.judge.digests import drift_rule_digest
from gatekeeper.judge.drift.checks.catalogue import Known, known_fields
from gatekeeper.judge.drift.checks.sequence import Jump, NullRun, Run, usual_levels
from gatekeeper.judge.drift.diagnosis import Diagnosis, fixed_guess
from gatekeeper.judge.drift.fixed import FixedChecks, at_share
from gatekeeper.judge.drift.learned import FailedCheck, LearnedChecks
from gatekeeper.judge.guesses import is_discreet
from gatekeeper.judge.state import EVERYONE, Memory, Scope
from gatekeeper.judge.windows import locate
from gatekeeper.judge.windows.layout import JudgedWindow
from gatekeeper.judge.windows.measure import ABSENT, FieldSample, WindowSample, mean_ratio, psi, relative_shift
from gatekeeper.judge.windows.rules import CLEAR, Assessment, Level

Gauges = Iterator[tuple[tuple[str, str], float]]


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


class WindowDrift:
    def __init__(
        self,
        window: FieldSample,
        learned: Mapping[str, tuple[LearnedChecks, Baseline]],
        fixed: Mapping[str, tuple[FixedChecks, Trailing]],
        *,
        sliced: bool,
        first: bool,
    ) -> None:
        """`first` is true while the baselines are still those of the profile."""
        self.sliced = sliced
        self._window = window
        self._splits: dict[Scope, tuple[FieldSample, FieldSample]] = {}
        self._diagnoses: dict[FieldSample, Diagnosis] = {}
        self._stored = {name: baseline for name, (_, baseline) in learned.items()}
        self._learned = {
            name: (checks, checks.baseline_for(window, Baseline() if sliced and first else baseline))
            for name, (checks, baseline) in learned.items()
        }
        self._fixed = {name: (checks, checks.current(window, trailing)) for name, (checks, trailing) in fixed.items()}
        self._found = {
            name: checks.findings(window, baseline, sliced=sliced) for name, (checks, baseline) in self._learned.items()
        }

    def assess(self, name: str, held: Scope | None) -> Assessment:
        return self._by_fixed(name) if name in self._fixed else self._by_learned(name, held)

    def next_baselines(self, held: Collection[str | None]) -> tuple[dict[str, Baseline], dict[str, Trailing]]:
        window = self._window
        learned = {
            name: checks.holding(window, self._stored[name], self._found[name])
            if name in held
            else checks.accepting(window, baseline, self._found[name] and self._blamed(name))
            for name, (checks, baseline) in self._learned.items()
        }
        fixed = {
            name: replace(trailing, held=trailing.held + 1) if name in held else checks.accepting(window, trailing)
            for name, (checks, trailing) in self._fixed.items()
        }
        return learned, fixed

    def gauges(self) -> dict[tuple[str, str], float]:
        found: dict[tuple[str, str], float] = {}
        for checks, baseline in self._learned.values():
            found.update(learned_gauges(self._window.of(checks.field.column), checks.learned.training, baseline))
        for fixed, trailing in self._fixed.values():
            found.update(fixed_gauges(self._window.of(fixed.field.column), fixed.training(trailing), trailing))
        return found

    def _by_fixed(self, name: str) -> Assessment:
        checks, trailing = self._fixed[name]
        excesses = [] if trailing.settling else checks.excesses(self._window, trailing)
        if failed := [excess for excess in excesses if excess.failed]:
            guess = fixed_guess(checks, trailing, self._window, failed)
            return Assessment(
                Level.FAILED, replace(failed[0].finding, guess=guess), EVERYONE, tuple(one.check for one in failed)
            )
        level = Level.PASSED if any(excess.holds for excess in excesses) else Level.CLEAR
        return Assessment(level, next((excess.finding for excess in excesses if excess.warns), None))

    def _by_learned(self, name: str, held: Scope | None) -> Assessment:
        checks, baseline = self._learned[name]
        if baseline.settling:
            return CLEAR
        if not self._found[name] and held is None and not self._writers:
            return Assessment(Level.CLEAR, warning) if (warning := checks.slow_drift(baseline)) else CLEAR
        window, findings = self._window, self._blamed(name)
        if any(finding.failed for finding in findings):
            scope = self._culprit(name, findings)
            # The cause is plainer in the faulty records alone.
            return self._failed(name, findings, scope, window, window if scope == EVERYONE else self._split(scope)[0])
        holds = any(finding.near and finding.stops for finding in findings)
        for scope, part in self._sources(held):
            own = checks.findings(part, baseline, of_one_source=True)
            if any(finding.failed for finding in own):
                return self._failed(name, own, scope, part, part)
            holds = holds or (scope == held and any(finding.near and finding.stops for finding in own))
        if held is not None:
            # A window without the field says nothing either way.
            holds = holds or checks.awaits_repair(window, baseline) or not window.of(checks.field.column).total
        near = [finding for finding in findings if finding.near]
        warning = checks.finding(near, window, baseline) if near else checks.slow_drift(baseline)
        return Assessment(Level.PASSED if holds else Level.CLEAR, warning) if holds or warning else CLEAR

    def _failed(
        self, name: str, findings: list[FailedCheck], scope: Scope, measured: FieldSample, faulty: FieldSample
    ) -> Assessment:
        """The checks read the `measured` records, and the cause is guessed from the `faulty` ones."""
        checks, baseline = self._learned[name]
        failed = [finding for finding in findings if finding.failed]
        found = checks.finding(failed, measured, baseline)
        found = found.with_figures(one_key=scope.key_digest is not None, schema_id=scope.writer or None)
        found = replace(found, guess=self._diagnosis(faulty).guess(name, findings))
        return Assessment(Level.FAILED, found, scope, tuple(finding.check.name for finding in failed))

    def _blamed(self, name: str) -> list[FailedCheck]:
        """A broken pair counts against both its fields, unless one of them shows a change of its own."""
        return [
            finding
            for finding in self._found[name]
            if not (partner := finding.check.partner) or self._suspicion(partner) <= self._suspicion(name)
        ]

    def _suspicion(self, name: str) -> int:
        """A field that is held, or whose change was accepted, stays the suspect, so that no incident spreads."""
        baseline = self._learned[name][1]
        if baseline.settling or any(
            check.partner and check.name in baseline.granted for check, _ in self._learned[name][0].guards
        ):
            return 4
        own = [finding for finding in self._found[name] if not finding.check.partner]
        if any(finding.failed for finding in own):
            return 3
        return 2 if baseline.held else any(finding.near for finding in own)

    def _culprit(self, name: str, findings: list[FailedCheck]) -> Scope:
        """The one source whose records fail by themselves, while the rest of the window is clear without them."""
        checks, baseline = self._learned[name]
        # These depend on which records are neighbours, so taking out any source may clear them.
        failed = {f.check.name for f in findings if f.failed and not isinstance(f.check, Jump | Run | NullRun)}
        for scope in self._suspects if failed else ():
            inside, others = self._split(scope)
            rest = others.of(checks.field.column)
            if rest.total < rest.enough:
                continue
            left = [f.check for f in checks.findings(others, baseline) if f.near and f.stops]
            if any(check.name in failed or not check.by_mix for check in left):
                continue
            if any(f.failed and f.check.name in failed for f in checks.findings(inside, baseline)):
                return scope
        return EVERYONE

    def _sources(self, held: Scope | None) -> Iterator[tuple[Scope, FieldSample]]:
        yield from self._writers.items()
        if held is not None and held != EVERYONE and held not in self._writers:
            yield held, self._split(held)[0]

    def _split(self, scope: Scope) -> tuple[FieldSample, FieldSample]:
        """Shared by all fields, as a diagnosis is, since each costs time for every field."""
        if scope not in self._splits:
            self._splits[scope] = locate.split(self._window, scope)
        return self._splits[scope]

    def _diagnosis(self, window: FieldSample) -> Diagnosis:
        if window not in self._diagnoses:
            self._diagnoses[window] = Diagnosis(window, self._learned)
        return self._diagnoses[window]

    @cached_property
    def _suspects(self) -> list[Scope]:
        return list(locate.sources(self._window))

    @cached_property
    def _writers(self) -> dict[Scope, FieldSample]:
        """A new schema that writes only a few of the records would be lost among the others."""
        return {scope: self._split(scope)[0] for scope in locate.writers(self._window)}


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


def is_sliced(window: FieldSample, known: Known) -> bool:
    """Whether records are keyed by a code, and this partition has only some of those that history had."""
    keys = window.keys.to_list() if window.keys.count() else []
    for field, learned in known.values() if keys else ():
        if not learned.training.codes or field.column.repeated:
            continue
        values = window.of(field.column).at(np.arange(window.length))
        pairs = {pair for pair in zip(keys, values, strict=True) if pair[1] is not ABSENT}
        codes = {code for _, code in pairs}
        if not len(pairs) == len(codes) == len({key for key, _ in pairs}):
            continue
        # With one key, any constant field would pass for it.
        is_key = len(pairs) > 1 or any(str(code).encode() in (key or b"") for key, code in pairs)
        shares = zip(learned.training.codes, learned.training.shares, strict=False)
        if is_key and sum(share for code, share in shares if code not in codes) > 0.3:
            return True
    return False


def learned_gauges(sample: WindowSample, training: Training, baseline: Baseline) -> Gauges:
    usual = usual_levels(baseline)
    return _gauges(sample, training, relative_shift(sample.levels[1], usual[1]) if usual and sample.levels else None)


def fixed_gauges(sample: WindowSample, training: Training | None, trailing: Trailing) -> Gauges:
    usual = trailing.quantiles
    shift = relative_shift(at_share(sample.ordered, 0.5), usual[1]) if usual and sample.count else None
    return _gauges(sample, training, shift)


def _gauges(sample: WindowSample, training: Training | None, median_shift: float | None) -> Gauges:
    found = {"null_share": sample.nulls / sample.total if sample.total else None}
    if not sample.column.sensitive:
        found["median_shift"] = median_shift
        found |= {"psi": psi(sample, training), "mean_ratio": mean_ratio(sample, training)} if training else {}
    for measure, value in found.items():
        if value is not None and math.isfinite(value):
            yield (measure, sample.column.name), value
