"""What a page says of an action's report, whether that is its plan or its result. All of it may be shown."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from gatekeeper.console.jobs.discretion import Discretion
from gatekeeper.console.jobs.request import ActionKind, ActionRequest
from gatekeeper.findings.guesses import Renamed
from gatekeeper.findings.reasons import WINDOW_REASONS, Action, Reason
from gatekeeper.quarantine.actions.accept import Accept, AcceptReport
from gatekeeper.quarantine.actions.action import OperatorAction
from gatekeeper.quarantine.actions.dismiss import Dismissal
from gatekeeper.quarantine.actions.redrive.report import RedriveGroup, RedriveReport, StillFailing
from gatekeeper.quarantine.actions.repair.action import RepairIncident, RepairReport
from gatekeeper.quarantine.actions.repair.plan import EpisodePlan
from gatekeeper.quarantine.actions.resume import ResumeReport
from gatekeeper.quarantine.inspect.advice import NextStep, steps_after_repair
from gatekeeper.quarantine.inspect.plan_words import (
    doubts_of,
    earlier_lines,
    group_offsets_text,
    notes_of,
    release_cautions,
    remedy_text,
)
from gatekeeper.quarantine.inspect.summary_output import senders_sentence
from gatekeeper.wording import HIDDEN, counted, duration, listing, rounded, time_text

_MOST_EPISODES = 10


@dataclass(frozen=True)
class JobCounts:
    fixed: int = 0
    released: int = 0
    """As they are."""
    superseded: int = 0
    dismissed: int = 0
    staying: int = 0
    partitions: int = 0
    """Those whose gates are told something."""

    @property
    def settled(self) -> int:
        """The records that wait no longer."""
        return self.fixed + self.released + self.superseded + self.dismissed


class CauseAccount(NamedTuple):
    episode: str
    sentence: str
    remedy: str
    sent_by: str
    levels: Mapping[str, Sequence[str]]
    """By which records, their p10, median and p90."""


class SampleChange(NamedTuple):
    partition: int
    offset: int
    field: str
    before: str
    after: str


class RecordsLine(NamedTuple):
    """So many records, and what is to be said of them."""

    records: int
    text: str
    detail: str = ""
    advice: str = ""
    samples: Sequence[SampleChange] = ()


@dataclass(frozen=True)
class JobAccount:
    sentence: str
    counts: JobCounts
    is_empty: bool
    """Applying it would do nothing."""
    causes: Sequence[CauseAccount] = ()
    samples: Sequence[SampleChange] = ()
    taken: Sequence[RecordsLine] = ()
    staying: Sequence[RecordsLine] = ()
    cautions: Sequence[str] = ()
    remarks: Sequence[str] = ()
    steps: Sequence[NextStep] = ()


def account_of(action: OperatorAction[Any], report: object, *, applied: bool) -> JobAccount:
    teller = _Teller(action, applied)
    match action, report:
        case RepairIncident(), RepairReport():
            return teller.repair(action, report)
        case Accept(), AcceptReport():
            return teller.accept(action, report)
        case _, RedriveReport():
            return teller.release(report)
        case _, Dismissal():
            return teller.dismissal(report)
        case _, ResumeReport():
            return teller.resume(report)
    raise TypeError(f"the console cannot show a {type(report).__name__}")


class _Teller:
    def __init__(self, action: OperatorAction[Any], applied: bool) -> None:
        self._contract, self._applied = action.contract, applied
        self._request = ActionRequest.of(action)
        self._discretion = Discretion(action.contract)
        self._hidden = self._discretion.hidden_results(self._request)
        self._may_quote = self._discretion.shows_all_sql(self._request)

    def release(self, report: RedriveReport) -> JobAccount:
        counts = JobCounts(report.fixed.count, report.redriven.count, report.superseded.count, 0, report.remaining)
        groups = {
            self._tense("to fix", "fixed"): report.fixed,
            self._tense("to release as they are", "released as they were"): report.redriven,
            "skipped, as the validated topic has the same or a later record": report.superseded,
        }
        unselected = f"Waiting, but not selected: {report.unselected:,}."
        return JobAccount(
            self._release_sentence(counts, report.validated_topic),
            counts,
            is_empty=not counts.settled,
            samples=self._samples(report.fixed),
            taken=[RecordsLine(own.count, text, _at(own)) for text, own in groups.items() if own.count],
            staying=[*self._staying(report)],
            cautions=[*self._cautions(report), *release_cautions(report)],
            remarks=[*earlier_lines(report.earlier), *[unselected] * bool(report.unselected)],
        )

    def repair(self, action: RepairIncident, report: RepairReport) -> JobAccount:
        causes = [cause for plan in report.plans for cause in plan.causes]
        if self._discretion.is_needed:
            self._hidden |= {cause.field for cause in causes if isinstance(cause.guess.conversion, Renamed)}
        account, shown = self.release(report.release), report.plans[-_MOST_EPISODES:]
        doubts = Counter[str]()
        for count, why in (each for plan in report.plans for each in doubts_of(plan)):
            doubts[why] += count
        more = len(report.plans) - len(shown)
        notes = [*(note for plan in shown for note in notes_of(plan))]
        notes += [f"The figures include {counted(more, 'earlier episode')}."] * bool(more)
        return replace(
            account,
            causes=[cause for plan in shown for cause in self._causes(plan)],
            staying=[*(RecordsLine(count, f"unsure: {why}") for why, count in doubts.items()), *account.staying],
            remarks=[*dict.fromkeys(notes), *account.remarks],
            steps=[step for plan in shown for step in steps_after_repair(action, report, plan)],
        )

    def dismissal(self, report: Dismissal) -> JobAccount:
        total = report.count
        if not total:
            return replace(_NOTHING_WAITS, remarks=earlier_lines(report.earlier))
        return JobAccount(
            f"{counted(total, 'record')} {self._be(total)} dismissed.",
            JobCounts(dismissed=total),
            is_empty=False,
            taken=[RecordsLine(count, f"quarantined as {reason}") for reason, count in report.reasons.most_common()],
            cautions=["Consumers do not get dismissed records. They stay in the quarantine topic until they expire."],
            remarks=earlier_lines(report.earlier),
        )

    def resume(self, report: ResumeReport) -> JobAccount:
        if not report.offsets:
            return JobAccount("No such partition is halted.", JobCounts(), is_empty=True)
        details = {each: self._discretion.detail(halt.violation) for each, halt in report.halts.items()}
        taken = [
            RecordsLine(1, f"at offset {offset} of partition {each}", details.get(each, ""))
            for each, offset in report.offsets.items()
        ]
        which = _partitions(sorted(report.offsets))
        sentence = f"The gate {'was' if self._applied else 'will be'} told to go on past the halt of {which}."
        caution = "A record that caused a halt is quarantined. The next one like it halts the partition again."
        return JobAccount(sentence, JobCounts(partitions=len(taken)), False, taken=taken, cautions=[caution])

    def accept(self, action: Accept, report: AcceptReport) -> JobAccount:
        decision, release = report.decision, report.release
        account = self.release(release) if release else _NOTHING_WAITS
        counts = replace(
            account.counts, staying=account.counts.staying + report.shared, partitions=len(decision.offsets)
        )
        shared = RecordsLine(report.shared, "held by another episode of the same incident too")
        closed = report.passed_over[:_MOST_EPISODES]
        return replace(
            account,
            sentence=self._accept_sentence(action, report)
            + f" {account.sentence}" * bool(release and release.selected)
            + " But its gate has not heard of it yet." * bool(self._applied and report.pending),
            counts=counts,
            is_empty=not (decision.offsets or decision.episodes or counts.settled),
            staying=[*account.staying, *[shared] * bool(report.shared)],
            cautions=[*self._accept_cautions(action, report), *account.cautions],
            remarks=[
                *(f"Left out: {counted(each.waiting, 'record')} of {each.name}, which has closed." for each in closed),
                *earlier_lines(release.earlier if release else Counter()),
            ],
        )

    def _tense(self, future: str, past: str) -> str:
        return past if self._applied else future

    def _be(self, count: int) -> str:
        return self._tense("will be", "was" if count == 1 else "were")

    def _release_sentence(self, counts: JobCounts, topic: str) -> str:
        fixed, plain, staying = counts.fixed, counts.released, counts.staying
        if not (counts.settled or staying):
            return _NOTHING_WAITS.sentence
        total = fixed + plain
        start = f"{counted(total, 'record')} {self._be(total)}"
        if fixed and plain:
            text = f"{start} released to {topic}, {fixed:,} of them fixed"
        elif total:
            text = f"{start} {'fixed and released' if fixed else 'released unchanged'} to {topic}"
        elif counts.superseded:
            text = f"{counted(counts.superseded, 'record')} {self._be(counts.superseded)} settled as superseded"
        else:
            text = f"Nothing {self._tense('can be', 'was')} released"
        return text + f", and {staying:,} {self._tense('will stay', 'stayed')} in quarantine" * bool(staying) + "."

    def _accept_sentence(self, action: Accept, report: AcceptReport) -> str:
        decision, name = report.decision, action.incident or report.decision.incidents[0]
        if decision.undo:
            return f"{decision.field} {self._tense('will be', 'is')} judged by its old baseline again."
        if action.period and decision.until_ms is not None:
            when = self._tense(f"for {duration(action.period)}", f"until {time_text(decision.until_ms)}")
            return f"Drift of {decision.field} {self._tense('will stop', 'stops')} no record {when}."
        if decision.offsets:
            labels = [each.subset_label(self._contract) for each in report.episodes]
            source = f" from {listing([*dict.fromkeys(map(str, labels))])}" if labels and all(labels) else ""
            return f"The new level of {decision.field}{source} {self._tense('will be', 'is now')} normal."
        if decision.episodes:
            return f"{name} {self._be(1)} accepted. It has closed, so what is normal for {decision.field} stays."
        return f"{name} was accepted before."

    def _accept_cautions(self, action: Accept, report: AcceptReport) -> Iterator[str]:
        parts = [part for each in report.episodes for part in each.parts]
        if action.undo:
            yield "Records that were released stay released."
        if action.force and any(each.takes_force for each in report.episodes):
            yield "The gate took this for a change of unit. If it is one, consumers will misread every such record."
        if not (self._applied or action.undo) and any(part.end is None and part.action.stops for part in parts):
            yield "The incident is still open, so this also releases what it holds between now and then."
        if action.period:
            yield "Until then any drift of this field passes, however large. After that the old baseline is back."
        if self._applied and report.pending:
            yield f"No gate has answered for {_partitions(report.pending)}. It takes effect there when one next runs."
        if marked := sum(part.records for part in parts if part.action is Action.MARK):
            yield f"It marked {counted(marked, 'record')}. Those are validated already, and keep their header."

    def _cautions(self, report: RedriveReport) -> Iterator[str]:
        if clean := report.fixed_clean.count:
            yield (
                f"{clean:,} of the fixed records broke no record rule, at {group_offsets_text(report.fixed_clean)}."
                " Make sure that the first and the last needed the fix."
            )
        if report.released and (dropped := self._request.texts.get("drop-header")):
            yield f"Released records lose these headers: {listing(dropped)}."
        if report.released and self._request.has("force") and self._request.kind is not ActionKind.ACCEPT:
            yield "Window rules are not checked, so records that drift are released too."

    def _causes(self, plan: EpisodePlan) -> Iterator[CauseAccount]:
        senders = plan.senders
        sent_by = senders_sentence(senders.records, senders.subset.label, senders.sent_nothing_else) if senders else ""
        for cause in plan.causes:
            is_open = self._discretion.is_open(cause.field) and cause.field not in self._hidden
            own = {
                "Validated records like them": cause.usual,
                "These, as sent": cause.before,
                "These, once fixed": cause.after,
            }
            levels = {whose: [*map(rounded, each)] for whose, each in own.items() if each and is_open}
            is_episodes = cause.field == plan.episode.cause.field
            yield CauseAccount(plan.episode.name, cause.sentence, remedy_text(cause), sent_by * is_episodes, levels)

    def _staying(self, report: RedriveReport) -> Iterator[RecordsLine]:
        if spared := report.spared.count:
            advice = "To fix those that are bad, select them by offsets, schema id, header or a condition."
            text = "not fixed, as they broke no record rule and may be good"
            yield RecordsLine(spared, text, _at(report.spared), advice, self._samples(report.spared))
        for (reason, field), cause in report.failing.items():
            # A finding quotes the value that a fix gave, or the SQL that gave none.
            found = self._discretion.detail(cause.first) if self._may_quote and not self._hidden else ""
            if cause.is_refused:
                found = f"{report.validated_topic} refuses it"
            detail = f"{_at(cause.records)}{found and ': '}{found}"
            text = f"still {reason}{f' on {field}' if field else ''}"
            yield RecordsLine(cause.records.count, text, detail, _advice(reason, cause), self._samples(cause.records))

    def _samples(self, group: RedriveGroup) -> list[SampleChange]:
        changes = []
        for sample in group.samples:
            for change in sample["changes"]:
                name, is_open = change["field"], self._discretion.is_open(change["field"])
                before = change["before"] if is_open else HIDDEN
                after = change["after"] if is_open and name not in self._hidden else HIDDEN
                changes.append(SampleChange(sample["partition"], sample["offset"], name, before, after))
        return changes


_NOTHING_WAITS = JobAccount("No such record is waiting.", JobCounts(), is_empty=True)


def _at(group: RedriveGroup) -> str:
    return f"At {group_offsets_text(group)}"


def _partitions(numbers: Sequence[int]) -> str:
    return f"partition{'s' * (len(numbers) > 1)} {listing([*map(str, numbers)])}"


def _advice(reason: Reason, cause: StillFailing) -> str:
    if reason is Reason.DRIFT and cause.fails_as_fixed:
        return "They drift as fixed, so the fix is wrong or some did not need it. Narrow the offsets."
    if reason is Reason.DRIFT and cause.records.samples:
        return "The fix leaves that field as it is. If it has a fault too, add a line for it."
    if cause.acceptable:
        return "If the change is real, accept the incident."
    if reason is Reason.DRIFT:
        return "No open incident holds them. If the change is real, release them without window rules."
    if reason in WINDOW_REASONS:
        return "Repair, fix or dismiss the bad records of these windows, and the rest will pass."
    return ""
