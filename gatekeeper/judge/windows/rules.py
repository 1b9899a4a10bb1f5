"""The base class of window rules, and the three that a contract states: `max_fail_share`, `max_null_share`, `varies`.

A new one is a class here that `window_rules` yields, with a `WindowKind` for its finding and a function in `digests`.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum
from typing import ClassVar

import polars as pl

from gatekeeper.columns.decimals import true_values
from gatekeeper.columns.far_times import on_the_calendar
from gatekeeper.contract.model import Contract, Field
from gatekeeper.findings.finding import Finding
from gatekeeper.findings.reasons import Action, Reason
from gatekeeper.findings.window_kinds import WindowKind
from gatekeeper.judge import guesses
from gatekeeper.judge.causes.bounds import explain_out_of_bounds
from gatekeeper.judge.digests import fail_share_digest, null_share_digest, varies_digest
from gatekeeper.judge.records.rules import failed
from gatekeeper.judge.records.value_rules import has_watched_rules
from gatekeeper.judge.state import EVERYONE, Scope
from gatekeeper.judge.windows.locate import in_scope, narrowest_scope
from gatekeeper.judge.windows.measure import WindowSample
from gatekeeper.judge.windows.survey import Suspects, WindowSurvey, chosen, marked_within


class Level(Enum):
    FAILED = "failed"
    BORDERLINE = "borderline"
    """Within the limit, but not by enough to end an incident at once."""
    CLEAR = "clear"


@dataclass(frozen=True)
class Assessment:
    """What one rule says about one window."""

    level: Level
    finding: Finding | None = None
    """Why the window failed or, if it did not, a warning. None with FAILED means that the last one still stands."""
    scope: Scope = EVERYONE
    checks: tuple[str, ...] = ()
    """The names of the drift checks that failed."""


NOTHING_FOUND = Assessment(Level.CLEAR)


def window_rules(contract: Contract) -> Iterator["WindowRule"]:
    hide_values = contract.has_sensitive_field
    for field in contract.fields:
        if contract.window.max_fail_share < 1 and (has_watched_rules(field) or field.column.replacement):
            yield FailShare(field, contract.window.max_fail_share, hide_values, contract)
        if field.max_null_share is not None:
            yield NullShare(field, field.max_null_share)
        if field.varies and contract.window.size > 1:
            yield Varies(field, hide_values)


@dataclass(frozen=True)
class WindowRule(ABC):
    """It decides about one field in one window, and leaves incidents to `IncidentTracker`."""

    field: Field
    reason: ClassVar[Reason]
    """No other kind of window rule may have it, since a reason and a field name an incident."""

    @abstractmethod
    def assess(self, window: WindowSample, held: Scope | None) -> Assessment:
        """`held` is the scope of the rule's open incident, if it has one."""

    @property
    @abstractmethod
    def rule_digest(self) -> str:
        """Changes when the rule's meaning does."""

    @property
    def action(self) -> Action:
        # A default replaces a bad value; it cannot mend a window.
        return Action.QUARANTINE if self.field.on_fail is Action.DEFAULT else self.field.on_fail

    def suspects(self, survey: WindowSurvey) -> Suspects:
        """The windows that may fail. It is asked about the others only while it has an incident or is excused."""
        return survey.all

    def _values(self, window: WindowSample, among: pl.Series | None = None) -> pl.Series:
        """The field's values in some rows, exactly as they are. By default, in those that enter its statistics."""
        among = window.counted & window.column(self.field.column.applies) if among is None else among
        values = true_values(window.rows, self.field.name).filter(among)
        if values.dtype == pl.Object and self.field.column.repeated:
            return pl.Series([value for row in values.to_list() for value in row or [None]], dtype=pl.Object)
        return values.explode() if self.field.column.repeated else values


@dataclass(frozen=True)
class FailShare(WindowRule):
    """When most values break a field's rules, its meaning has changed, and the rest pass only by luck."""

    limit: float
    hide_values: bool
    contract: Contract
    reason = Reason.FAIL_SHARE

    @property
    def action(self) -> Action:
        # Where the field halts, each failing record has already done so.
        return Action.WARN if self.field.on_fail is Action.WARN else Action.QUARANTINE

    @property
    def rule_digest(self) -> str:
        return fail_share_digest(self.field, self.limit, self.action)

    def suspects(self, survey: WindowSurvey) -> Suspects:
        batch = survey.batch
        marks = batch.frame.get_column(failed(self.field))
        if not (failing := marks.sum()):
            return ()
        judged = batch.frame.get_column(self.field.column.applies) & batch.counted
        if failing / max(batch.window_size - len(judged) + int(judged.sum()), 1) <= self.limit:
            return ()
        totals = marked_within(judged.to_numpy(), survey.rows).clip(1)
        return chosen(marked_within(marks.to_numpy(), survey.rows) / totals > self.limit)

    def assess(self, window: WindowSample, held: Scope | None) -> Assessment:
        marks = window.column(failed(self.field)) & window.counted
        # A value that a default replaced has no column of its own, so `applies` alone would miss it.
        judged = window.column(self.field.column.applies) & window.counted | marks
        total, failing = int(judged.sum()), int(marks.sum())
        if total >= window.enough and failing / total > self.limit:
            scope = narrowest_scope(window.rows, judged, marks)
            present = () if self.field.values is None else set(on_the_calendar(self._values(window)).to_list())
            values = self._values(window, marks)
            guess = guesses.of_failing_values(self.field, values, present, self.hide_values)
            # An open incident keeps the guess from its onset, when there were good values to compare with.
            if guess is None and held is None:
                guess = explain_out_of_bounds(self.contract, self.field, window, scope, values)
            found = WindowKind.FAIL_SHARE.finding(
                self.field.name,
                failing=failing,
                total=total,
                one_key=scope.key_digest is not None,
                schema_id=scope.writer or None,
                limit=self.limit,
                guess=guess,
            )
            return Assessment(Level.FAILED, found, scope)
        if held and held != EVERYONE:
            own = in_scope(held, window.rows)
            total, failing = int((judged & own).sum()), int((marks & own).sum())
            if total and failing / total > self.limit:
                # The held sender is as broken as before, and only has a smaller part of the traffic.
                return Assessment(Level.FAILED, scope=held)
        return _passing(failing, total, self.limit)


@dataclass(frozen=True)
class NullShare(WindowRule):
    limit: float
    reason = Reason.NULL_SHARE

    @property
    def rule_digest(self) -> str:
        return null_share_digest(self.field, self.limit, self.action)

    def suspects(self, survey: WindowSurvey) -> Suspects:
        return chosen(survey.of(self.field.column).null_shares > self.limit)

    def assess(self, window: WindowSample, held: Scope | None) -> Assessment:
        sample = window.of(self.field.column)
        total, nulls = sample.total, sample.nulls
        if sample.may_omit_non_finite:
            total = len(self._values(window))
        if total >= window.enough and nulls / total > self.limit:
            found = WindowKind.NULL_SHARE.finding(self.field.name, nulls=nulls, total=total, limit=self.limit)
            return Assessment(Level.FAILED, found)
        return _passing(nulls, total, self.limit)


@dataclass(frozen=True)
class Varies(WindowRule):
    hide_values: bool
    reason = Reason.STUCK

    @property
    def rule_digest(self) -> str:
        return varies_digest(self.field, self.action)

    def suspects(self, survey: WindowSurvey) -> Suspects:
        windows = survey.of(self.field.column)
        repeats, bounds = windows.values.repeats, zip(*windows.among_present.tolist(), strict=True)
        return [number for number, (start, end) in enumerate(bounds) if repeats.find(0, start, max(0, end - 1)) < 0]

    def assess(self, window: WindowSample, held: Scope | None) -> Assessment:
        sample = window.of(self.field.column)
        if sample.has_differing_values:
            return NOTHING_FOUND
        if not sample.count and not sample.may_omit_non_finite:
            return Assessment(Level.BORDERLINE)
        # A sample rounds decimals and leaves out what is not finite, so it can only show that values differ.
        values = self._values(window).drop_nulls()
        if guesses.distinct_count(values) > 1:
            return NOTHING_FOUND
        if len(values) < max(2, window.enough):
            return Assessment(Level.BORDERLINE)
        value = guesses.first_value(self.field, values, self.hide_values)
        found = WindowKind.STUCK.finding(self.field.name, value=value, total=len(values), guess=guesses.stuck(value))
        return Assessment(Level.FAILED, found)


def _passing(bad: int, total: int, limit: float) -> Assessment:
    """Clear at half the limit or less. A window without the field is no evidence of a repair, so is borderline."""
    return NOTHING_FOUND if total and bad / total <= limit / 2 else Assessment(Level.BORDERLINE)
