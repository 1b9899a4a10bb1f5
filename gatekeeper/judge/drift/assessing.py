"""What the drift checks of all fields together say about one window: which field is to blame, and which producer."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from functools import cached_property

from gatekeeper.contract.profile import Baseline, Trailing
from gatekeeper.judge.drift import culprits
from gatekeeper.judge.drift.diagnosis import Diagnosis, fixed_guess
from gatekeeper.judge.drift.fixed import FixedChecks
from gatekeeper.judge.drift.gauges import fixed_gauges, learned_gauges
from gatekeeper.judge.drift.learned import FailedCheck, LearnedChecks
from gatekeeper.judge.drift.runs import NullRun, Run
from gatekeeper.judge.drift.samples import FieldSample
from gatekeeper.judge.drift.steps import Jump
from gatekeeper.judge.state import EVERYONE, Scope
from gatekeeper.judge.windows.rules import CLEAR, Assessment, Level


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
            self._splits[scope] = culprits.split(self._window, scope)
        return self._splits[scope]

    def _diagnosis(self, window: FieldSample) -> Diagnosis:
        if window not in self._diagnoses:
            self._diagnoses[window] = Diagnosis(window, self._learned)
        return self._diagnoses[window]

    @cached_property
    def _suspects(self) -> list[Scope]:
        return list(culprits.sources(self._window))

    @cached_property
    def _writers(self) -> dict[Scope, FieldSample]:
        """A new schema that writes only a few of the records would be lost among the others."""
        return {scope: self._split(scope)[0] for scope in culprits.writers(self._window)}
