"""All of a contract's window rules by their causes, and which of them have anything to say about a window."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

from gatekeeper.findings.reasons import Action, Reason
from gatekeeper.judge.drift.partition import PartitionDrift
from gatekeeper.judge.drift.rules import DriftChecks
from gatekeeper.judge.state import Cause
from gatekeeper.judge.windows.measure import BatchValues, Leads, WindowSample
from gatekeeper.judge.windows.rules import WindowRule
from gatekeeper.judge.windows.survey import WindowSurvey


class RuleBook:
    """Prepared once. The rules that the contract states come first, and then each field's drift."""

    def __init__(self, stated: Sequence[WindowRule], drift: DriftChecks) -> None:
        self._drift = drift
        self.stated = {Cause(rule.reason, rule.field.name): rule for rule in stated}
        self.stated_causes = [*self.stated]
        self.drift_causes = {name: Cause(Reason.DRIFT, name) for name in drift.checks}
        actions = {cause: rule.action for cause, rule in self.stated.items()}
        actions |= {self.drift_causes[name]: checks.field.drift.on_fail for name, checks in drift.checks.items()}
        self.places = {cause: place for place, cause in enumerate(actions)}
        self.halting = [cause for cause, action in actions.items() if action is Action.HALT]
        self.has_max_hold = any(checks.field.drift.max_hold for checks in drift.checks.values())

    def survey(self, batch: BatchValues, windows: Sequence[tuple[int, bool]]) -> dict[int, Leads]:
        """By the rows at which they end. `windows` has those in order, each with whether the window is full."""
        if not windows:
            return {}
        ends = [end for end, _ in windows]
        survey = WindowSurvey(batch, ends, [full for _, full in windows])
        # The checks read one window alone as quickly as they survey it.
        has_checks = len(ends) > 1 and bool(self._drift.learned)
        leads = self._of_checks(survey, of_one_sender=False) if has_checks else [Leads([], None, {}) for _ in ends]
        for place, rule in enumerate(self.stated.values()):
            for number in rule.suspects(survey):
                leads[number].rules.append(place)
        for writer, values in batch.by_writer().items() if has_checks else ():
            found = self._of_checks(WindowSurvey(values, ends, [False] * len(ends)), of_one_sender=True)
            for whole, own in zip(leads, found, strict=True):
                whole.writers[writer] = values, own
        return dict(zip(ends, leads, strict=True))

    def _of_checks(self, survey: WindowSurvey, *, of_one_sender: bool) -> list[Leads]:
        found: list[dict[str, list[int]]] = [{} for _ in survey.all]
        for name, checks in self._drift.learned.items():
            for place, suspects in checks.suspects(survey, of_one_sender=of_one_sender):
                for number in suspects:
                    found[number].setdefault(name, []).append(place)
        return [Leads([], places, {}) for places in found]


class PartitionRules(Mapping[Cause, WindowRule]):
    """The book's rules for one partition, whose baselines those of drift go by."""

    def __init__(self, book: RuleBook, drift: PartitionDrift | None) -> None:
        self.book, self._drift = book, drift

    def __getitem__(self, cause: Cause) -> WindowRule:
        if self._drift and cause.reason is Reason.DRIFT and cause in self.book.places:
            return self._drift.rule(cause.field or "")
        return self.book.stated[cause]

    def __iter__(self) -> Iterator[Cause]:
        return iter(self.book.places)

    def __len__(self) -> int:
        return len(self.book.places)

    def stated_to_ask(self, window: WindowSample, changed: Collection[str] = ()) -> list[Cause]:
        """Those that may fail on the window, or on what is left of it without some values of the `changed` fields."""
        causes = self.book.stated_causes
        if window.leads is None:
            return causes
        found = [causes[place] for place in window.leads.rules]
        return found + [cause for cause in causes if cause.field in changed] if changed else found

    def drift_to_ask(self, window: WindowSample) -> list[Cause]:
        """Those that may fail or warn, unless an incident is open."""
        return [*map(self.book.drift_causes.__getitem__, self._drift.of(window).unusual)] if self._drift else []

    def in_order(self, causes: Iterable[Cause]) -> list[Cause]:
        """Each once, and only those that have a rule."""
        places = self.book.places
        return sorted({cause for cause in causes if cause in places}, key=places.__getitem__)
