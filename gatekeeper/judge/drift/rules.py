"""Decide: what all the drift checks say of one window, and which field and which sender are at fault."""

import math
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from gatekeeper.columns.columns import KEY
from gatekeeper.contract.model import Contract
from gatekeeper.contract.profile import Baseline, Levels, Trailing, Training
from gatekeeper.judge.caching import cached_attribute
from gatekeeper.judge.drift.checks.catalogue import ProfiledFields
from gatekeeper.judge.drift.checks.digested import as_profiled, code_digest
from gatekeeper.judge.drift.checks.sequence import Jump, NullRun, Run, usual_levels
from gatekeeper.judge.drift.diagnosis import Diagnosis
from gatekeeper.judge.drift.distances import mean_ratio, psi, relative_shift
from gatekeeper.judge.drift.fixed import FixedChecks
from gatekeeper.judge.drift.learned import LEVEL_CHECKS, HighReading, LearnedChecks
from gatekeeper.judge.state import EVERYONE, DriftMemory, Scope
from gatekeeper.judge.windows import locate
from gatekeeper.judge.windows.measure import ABSENT, FieldSample, WindowSample, at_share, levels_of
from gatekeeper.judge.windows.rules import NOTHING_FOUND, Assessment, Level

_LEAST_CHANGE = 0.12
"""As a distance between levels: about half of the least step that can fail."""
_BACK = 0.3
"""A measure is back when no more than this share of its change is left."""


class DriftChecks:
    """The drift checks of all a contract's fields, prepared once. It holds no state of any stream."""

    def __init__(self, contract: Contract) -> None:
        self.profile = profile = contract.profile
        self.known = ProfiledFields(contract.fields, profile.fields if profile else {})
        hide_values = contract.has_sensitive_field
        self.learned = {
            name: LearnedChecks(name, self.known, profile, hide_values=hide_values)
            for name, (one, _) in self.known.items()
            if profile and one.drift.mode == "learned"
        }
        profiles = {name: learned for name, (_, learned) in self.known.items()}
        self.fixed = {
            one.name: FixedChecks(one, profiles.get(one.name), hide_values=hide_values)
            for one in contract.fields
            if one.drift.mode == "fixed"
        }
        self.checks: dict[str, LearnedChecks | FixedChecks] = {**self.learned, **self.fixed}
        self.measures = {name: checks for name, checks in self.learned.items() if checks.is_measure}
        self._digests = {name: checks.rule_digest for name, checks in self.checks.items()}

    def recall(self, kept: DriftMemory | None) -> DriftMemory:
        """The kept baselines whose rule and profile are unchanged. Any other field starts where its history ended."""
        memory = kept or DriftMemory()
        if memory.rules == self._digests:
            return memory
        valid = {name for name, made_under in memory.rules.items() if self._digests.get(name) == made_under}
        profile, partition = self.profile, -1 if memory.partition is None else memory.partition
        learned = profile.baselines.get(partition, {}) if profile else {}
        fixed = profile.trailing.get(partition, {}) if profile else {}
        usable = {name for name, (one, _) in self.known.items() if not one.column.sensitive}

        def origin(name: str, own: Mapping[str, Any], of_history: Mapping[str, Any]) -> Any:
            return own.get(name) if name in valid else of_history.get(name) if name in usable else None

        return DriftMemory(
            memory.partition,
            self._digests,
            {name: origin(name, memory.learned, learned) or Baseline() for name in self.learned},
            {name: origin(name, memory.fixed, fixed) or Trailing() for name in self.fixed},
            memory.sliced if valid else None,
        )


class WindowDrift:
    """What the checks of all fields read in one window. They are read together, since fields can be related."""

    def __init__(self, drift: DriftChecks, memory: DriftMemory, window: WindowSample) -> None:
        self.window = window
        self._drift, self._memory, self._sliced = drift, memory, memory.sliced
        self._splits: dict[Scope, tuple[WindowSample, WindowSample]] = {}
        self._diagnoses: dict[WindowSample, Diagnosis] = {}
        before = memory.learned
        if self._sliced is None:
            is_of_file = drift.profile is not None and drift.profile.source == "file"
            self._sliced = is_of_file and _has_only_some_keys(window, drift.known)
            # Where the whole file ended says nothing of a partition that has only some of its keys.
            before = (
                {name: checks.of_slice(window) for name, checks in drift.learned.items()} if self._sliced else before
            )
        self._learned = {
            name: (checks, checks.baseline_for(window, before.get(name) or Baseline()))
            for name, checks in drift.learned.items()
        }
        self._fixed = {
            name: (checks, checks.current(window, memory.fixed.get(name) or Trailing()))
            for name, checks in drift.fixed.items()
        }

    @cached_attribute
    def _readings(self) -> dict[str, list[HighReading]]:
        """Of the fields that have any."""
        window, found, sliced = self.window, {}, bool(self._sliced)
        for name, (checks, baseline) in self._learned.items():
            if readings := checks.high_readings(window, baseline, sliced=sliced):
                found[name] = readings
        return found

    def assess(self, name: str, held: Scope | None) -> Assessment:
        if name in self._learned:
            return self._by_learned(name, held)
        checks, trailing = self._fixed[name]
        return checks.assess(self.window, trailing)

    @property
    def unusual(self) -> list[str]:
        """The fields of which `assess` may find anything while no incident holds them."""
        drifting = [name for name, checks in self._drift.measures.items() if checks.slow_drift(self._learned[name][1])]
        of_writers = [
            name
            for part in self._writers.values()
            for name, (checks, baseline) in self._learned.items()
            if checks.high_readings(part, baseline, of_one_sender=True)
        ]
        return [*self._readings, *drifting, *of_writers, *self._fixed]

    def failing(self) -> dict[str, set[str]]:
        """The fields on which the window as a whole fails learned checks, with the names of those."""
        unusual = (name for name in self._readings if not self._learned[name][1].settling)
        failed = {name: {one.check.name for one in self._blamed(name) if one.failed} for name in unusual}
        return {name: checks for name, checks in failed.items() if checks}

    @property
    def warming(self) -> list[str]:
        """The measures that have no recent level to go by."""
        return [name for name, (_, baseline) in self._learned.items() if baseline.warming and not baseline.recent]

    def clears(self, name: str, failed: Collection[str]) -> bool:
        """Whether a window without some records passes, by the checks that it failed with them too."""
        checks, baseline = self._learned[name]
        again = checks.high_readings(self.window, baseline, sliced=bool(self._sliced), only=failed)
        return name not in self.failing() and not any(reading.failed for reading in again)

    def is_still_changed(self, name: str) -> bool:
        """Whether a measure whose windows pass again is still where it was while they failed."""
        kept = self._memory.learned.get(name) or Baseline()
        before, after, now = usual_levels(kept), kept.held_levels, self._newest_levels(name, 2)
        if not (before and after and now):
            return False
        distance = self._learned[name][0].distance
        return distance(after, before) > _LEAST_CHANGE and distance(now, before) > max(
            distance(now, after), _LEAST_CHANGE
        )

    def has_returned(self, name: str, before: Levels, after: Levels, *, gradually: bool) -> bool:
        """Whether a measure that had changed is back. Unless `gradually`, only a step counts, and no season."""
        if name not in self._learned:
            return False
        checks, baseline = self._learned[name]
        now, lately = self._newest_levels(name, 5 if name in self.failing() else 1), usual_levels(baseline)
        change = checks.distance(after, before)
        if not now or change < _LEAST_CHANGE or checks.distance(now, before) > _BACK * change:
            return False
        return gradually or (lately is not None and checks.distance(now, lately) > (1 - 2 * _BACK) * change)

    def _newest_levels(self, name: str, parts: int) -> Levels | None:
        """Of the last of so many parts of the window."""
        checks = self._learned[name][0] if name in self._learned else None
        if not (checks and checks.learned.scale) or checks.field.column.sensitive:
            return None
        values = self.window.of(checks.field.column).numbers
        values = values[values != 0][-max(len(values) // parts, self.window.enough) :]
        return levels_of(sorted(values.tolist())) if len(values) >= self.window.enough else None

    def next_baselines(self, held: Collection[str | None]) -> DriftMemory:
        """After a full window. `held` are the fields on which it failed, and whose baselines it does not enter."""
        window, readings = self.window, self._readings
        learned = {
            name: self.held_baseline(name)
            if name in held
            else checks.after_pass(window, baseline, self._blamed(name) if name in readings else ())
            for name, (checks, baseline) in self._learned.items()
        }
        fixed = {
            name: replace(trailing, held=trailing.held + 1) if name in held else checks.after_pass(window, trailing)
            for name, (checks, trailing) in self._fixed.items()
        }
        return replace(self._memory, learned=learned, fixed=fixed, sliced=self._sliced)

    def held_baseline(self, name: str) -> Baseline:
        """A field's next baseline, if the window does not enter it."""
        checks, baseline = self._learned[name]
        readings = checks.high_readings(self.window, baseline, sliced=bool(self._sliced), kinds=LEVEL_CHECKS)
        return checks.after_hold(self.window, self._memory.learned.get(name) or Baseline(), readings)

    def gauges(self) -> dict[tuple[str, str], float]:
        """The figures that are exported for each field, by measure and field, whichever checks decide."""
        found: dict[tuple[str, str], float] = {}
        for checks, baseline in self._learned.values():
            sample, usual = self.window.of(checks.field.column), usual_levels(baseline)
            shift = relative_shift(sample.levels[1], usual[1]) if usual and sample.levels else None
            found |= _gauges(as_profiled(sample, checks.learned), checks.learned.code_training, shift)
        for fixed, trailing in self._fixed.values():
            sample, usual = self.window.of(fixed.field.column), trailing.quantiles
            shift = relative_shift(at_share(sample.ordered, 0.5), usual[1]) if usual and sample.count else None
            found |= _gauges(sample, fixed.training(trailing), shift)
        return found

    def _by_learned(self, name: str, held: Scope | None) -> Assessment:
        checks, baseline = self._learned[name]
        if baseline.settling:
            return NOTHING_FOUND
        if name not in self._readings and held is None and not self._writers:
            return Assessment(Level.CLEAR, warning) if (warning := checks.slow_drift(baseline)) else NOTHING_FOUND
        window, readings = self.window, self._blamed(name)
        if any(reading.failed for reading in readings):
            scope = self._faulty_scope(name, readings)
            # The cause is plainer in the faulty records alone.
            return self._failed(name, readings, scope, window, window if scope == EVERYONE else self._split(scope)[0])
        holds = any(reading.near and reading.stops for reading in readings)
        for scope, part in self._senders_to_check(held):
            own = checks.high_readings(part, baseline, of_one_sender=True)
            if any(reading.failed for reading in own):
                return self._failed(name, own, scope, part, part)
            holds = holds or (scope == held and any(reading.near and reading.stops for reading in own))
        if held is not None:
            # A window without the field says nothing either way.
            holds = holds or checks.awaits_repair(window, baseline) or not window.of(checks.field.column).total
        near = [reading for reading in readings if reading.near]
        warning = checks.finding(near, window, baseline) if near else checks.slow_drift(baseline)
        return Assessment(Level.BORDERLINE if holds else Level.CLEAR, warning) if holds or warning else NOTHING_FOUND

    def _failed(
        self, name: str, readings: list[HighReading], scope: Scope, measured: WindowSample, faulty: WindowSample
    ) -> Assessment:
        """The checks read the `measured` records, and the cause is guessed from the `faulty` ones."""
        checks, baseline = self._learned[name]
        failed = [reading for reading in readings if reading.failed]
        found = checks.finding(failed, measured, baseline)
        found = found.with_figures(one_key=scope.key_digest is not None, schema_id=scope.writer or None)
        found = replace(found, guess=self._diagnosis(faulty).guess(name, readings))
        return Assessment(Level.FAILED, found, scope, tuple(reading.check.name for reading in failed))

    def _blamed(self, name: str) -> list[HighReading]:
        """A broken pair counts against both its fields, unless one of them shows a change of its own."""
        return [
            reading
            for reading in self._readings.get(name, ())
            if not (partner := reading.check.partner) or self._suspicion(partner) <= self._suspicion(name)
        ]

    def _suspicion(self, name: str) -> int:
        """How likely the field is to be the faulty one of a pair, from 0 to 4.

        One that is held, or whose change was accepted, ranks high, so that its incident does not spread to the other.
        """
        checks, baseline = self._learned[name]
        if baseline.settling or any(check.partner and check.name in baseline.granted for check, _ in checks.checks):
            return 4
        own = [reading for reading in self._readings.get(name, ()) if not reading.check.partner]
        if any(reading.failed for reading in own):
            return 3
        return 2 if baseline.held else any(reading.near for reading in own)

    def _faulty_scope(self, name: str, readings: list[HighReading]) -> Scope:
        """The one sender whose records fail by themselves, while the rest of the window is clear without them."""
        checks, baseline = self._learned[name]
        # These depend on which records are neighbours, so taking out any sender may clear them.
        failed = {one.check.name for one in readings if one.failed and not isinstance(one.check, Jump | Run | NullRun)}
        for scope in self._suspects if failed else ():
            inside, others = self._split(scope)
            rest = others.of(checks.field.column)
            if rest.total < rest.enough:
                continue
            left = [one.check for one in checks.high_readings(others, baseline) if one.near and one.stops]
            if any(check.name in failed or not check.depends_on_mix for check in left):
                continue
            if any(one.failed and one.check.name in failed for one in checks.high_readings(inside, baseline)):
                return scope
        return EVERYONE

    def _senders_to_check(self, held: Scope | None) -> Iterator[tuple[Scope, WindowSample]]:
        """Those that are judged alone in a window that passes as a whole, each with its records."""
        yield from self._writers.items()
        if held is not None and held != EVERYONE and held not in self._writers:
            yield held, self._split(held)[0]

    def _split(self, scope: Scope) -> tuple[WindowSample, WindowSample]:
        """The records in the scope, and the others. It is kept, since every field may ask for it."""
        if scope not in self._splits:
            inside = locate.in_scope(scope, self.window.rows)
            self._splits[scope] = self.window.only(inside), self.window.only(~inside)
        return self._splits[scope]

    def _diagnosis(self, window: WindowSample) -> Diagnosis:
        if window not in self._diagnoses:
            self._diagnoses[window] = Diagnosis(window, self._learned)
        return self._diagnoses[window]

    @cached_attribute
    def _suspects(self) -> list[Scope]:
        return locate.senders(self.window)

    @cached_attribute
    def _writers(self) -> dict[Scope, WindowSample]:
        """The records of each schema id. A new schema that writes only a few would go unnoticed among the others."""
        scopes = () if self.window.batch.has_one_writer else locate.writers(self.window)
        return {scope: self.window.surveyed_writer(scope.writer) or self._split(scope)[0] for scope in scopes}


def _has_only_some_keys(window: WindowSample, known: ProfiledFields) -> bool:
    """Whether records are keyed by a code, and this partition has only some of those that history had."""
    keys = window.rows[KEY].to_list() if window.rows[KEY].count() else []
    for field, learned in known.values() if keys else ():
        training = learned.code_training
        if not training.codes or field.column.repeated:
            continue
        values = window.of(field.column).at(np.arange(window.length))
        pairs = {pair for pair in zip(keys, values, strict=True) if pair[1] is not ABSENT}
        codes = {code for _, code in pairs}
        if not len(pairs) == len(codes) == len({key for key, _ in pairs}):
            continue
        # With one key, any constant field would pass for it.
        is_key = len(pairs) > 1 or any(str(code).encode() in (key or b"") for key, code in pairs)
        shares = zip(training.codes, training.shares, strict=False)
        codes = {*map(code_digest, codes)} if learned.digests else codes
        if is_key and sum(share for code, share in shares if code not in codes) > 0.3:
            return True
    return False


def _gauges(sample: FieldSample, training: Training | None, median_shift: float | None) -> dict[tuple[str, str], float]:
    found = {"null_share": sample.nulls / sample.total if sample.total else None}
    if not sample.column.sensitive:
        found["median_shift"] = median_shift
        found |= {"psi": psi(sample, training), "mean_ratio": mean_ratio(sample, training)} if training else {}
    name = sample.column.name
    return {(measure, name): value for measure, value in found.items() if value is not None and math.isfinite(value)}
