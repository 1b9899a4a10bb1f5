"""Going through the records of a redrive or a repair, to plan, to release, or first the one and then the other.

Without a seal there is one pass. With one, a dry pass checks the plan and remembers each record's fate. Only then is
the ledger taken, so a plan that is refused stops nobody else's run. A second pass releases what the first one allowed.
"""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import polars as pl

from gatekeeper.kafka.connection import Connection
from gatekeeper.kafka.log_reader import LogReader
from gatekeeper.quarantine.actions.action import ActionProgress, OnProgress, OperatorAction
from gatekeeper.quarantine.actions.fates import PlannedFates
from gatekeeper.quarantine.actions.records import Original, PartitionIndex
from gatekeeper.quarantine.actions.redrive.examining import Candidate, Examiner
from gatekeeper.quarantine.actions.redrive.releasing import Releaser
from gatekeeper.quarantine.actions.redrive.report import RedriveReport
from gatekeeper.quarantine.actions.redrive.validated import ValidatedPartition
from gatekeeper.quarantine.actions.redrive.windows import HeldOffsets
from gatekeeper.quarantine.actions.seal import Horizon, PlanChanged
from gatekeeper.state.ledger import Outcome
from gatekeeper.state.ledger_run import RunSoFar, Signing


@dataclass(frozen=True)
class PartitionWork:
    index: PartitionIndex
    examine: Callable[[Examiner, Sequence[Original]], list[Candidate]]


class _SortedChunk(NamedTuple):
    passed: list[Candidate]
    superseded: list[Candidate]
    staying: list[Candidate]
    size: int


class ReleasePasses:
    def __init__(self, action: OperatorAction[Any], connection: Connection, on_progress: OnProgress) -> None:
        self._action, self._connection, self._on_progress = action, connection, on_progress
        self.fates = PlannedFates(keep=action.seal is not None)
        """What the first pass found."""
        self._works: dict[int, PartitionWork] = {}
        self._examiner: Examiner | None = None

    @contextmanager
    def releaser(self, reader: LogReader, examiner: Examiner, signing: Signing | None) -> Iterator[Releaser]:
        with closing(Releaser(self._connection, reader, examiner, signing, self._action.describe_topics)) as releaser:
            yield releaser

    def first(
        self,
        reader: LogReader,
        releaser: Releaser,
        works: Sequence[PartitionWork],
        horizon: Horizon,
        still_held: Callable[[PartitionIndex], HeldOffsets | None] = lambda _: None,
    ) -> None:
        """It writes if the `releaser` does. If not, it sees nothing past the horizon, such as its run's releases."""
        dry_stage = "checking the plan" if self._action.seal else "judging records"
        stage = "releasing records" if releaser.writer else dry_stage
        self._examiner = releaser.examiner
        done, total = 0, sum(work.index.wanted().rows.height for work in works)
        for work in works:
            partition = work.index.partition
            self._works[partition] = work
            end = None if releaser.writer else horizon.validated.get(partition, 0)
            for chunk in _sort_out(reader, releaser, work, end, still_held(work.index)):
                self._note(partition, chunk)
                releaser.release(partition, chunk.passed, chunk.superseded)
                done += chunk.size
                self._on_progress(ActionProgress(stage, done, total))

    def second(self, reader: LogReader, signing: Signing, so_far: RunSoFar, checked: RedriveReport) -> RedriveReport:
        """Release what the first pass allowed, and the run has not. No window is judged again.

        A record stays, or is skipped, if the validated topic has got one since that stands in its way.
        """
        report, total = checked.about_to_apply(), self.fates.settled
        if so_far.outcomes.total() >= total:
            report.add_pages(so_far.pages)
            return report
        assert self._examiner
        with self.releaser(reader, self._examiner.registering(), replace(signing, planned=total)) as releaser:
            assert releaser.writer
            releaser.report, so_far = report, releaser.writer.so_far
            report.add_pages(so_far.pages)
            left = self.fates.left(releaser.writer.ledger, so_far.run, dismissed=releaser.examiner.request.dismissed)
            done = so_far.outcomes.total()
            for partition, offsets in left.items():
                for chunk in _sort_out(reader, releaser, _narrowed(self._works[partition], offsets), None, None):
                    if not all(self._allows(partition, one) for one in chunk.passed):
                        hint = "a record now gets other values than it did a moment ago; look at a new plan"
                        raise PlanChanged.after(report.released + report.superseded.count, hint)
                    releaser.release(partition, chunk.passed, chunk.superseded)
                    done += chunk.size
                    self._on_progress(ActionProgress("releasing records", done, total))
        return report

    def _note(self, partition: int, chunk: _SortedChunk) -> None:
        fixed = [one for one in chunk.passed if one.fixed]
        groups: Mapping[Outcome | None, list[Candidate]] = {
            Outcome.REDRIVEN: [one for one in chunk.passed if not one.fixed],
            Outcome.SUPERSEDED: chunk.superseded,
            None: chunk.staying,
        }
        for outcome, own in groups.items():
            self.fates.add(partition, outcome, [one.record.offset for one in own])
        self.fates.add(
            partition, Outcome.FIXED, [one.record.offset for one in fixed], [one.new_values for one in fixed]
        )

    def _allows(self, partition: int, one: Candidate) -> bool:
        if one.fixed:
            return self.fates.has(partition, Outcome.FIXED, one.record.offset, one.new_values)
        return self.fates.has(partition, Outcome.REDRIVEN, one.record.offset)


def once_finished(action: OperatorAction[Any], so_far: RunSoFar, change: PlanChanged) -> RedriveReport:
    """For a run whose plan has changed. That matters only if it has work left, and otherwise the ledger tells."""
    if not (action.seal and so_far.is_finished):
        raise PlanChanged.after(so_far.outcomes.total(), change.hint or "") from None
    report = RedriveReport(True, action.topics.validated, seal=action.seal)
    report.add_pages(so_far.pages)
    return report


def _narrowed(work: PartitionWork, offsets: Collection[int]) -> PartitionWork:
    rows = work.index.rows.filter(pl.col("offset").is_in(pl.Series(offsets, dtype=pl.Int64).implode()))
    return replace(work, index=replace(work.index, rows=rows))


def _sort_out(
    reader: LogReader, releaser: Releaser, work: PartitionWork, end: int | None, held: HeldOffsets | None
) -> Iterator[_SortedChunk]:
    """A partition's wanted records, a chunk at a time. Those that stay in quarantine go into the report."""
    index, examiner, report = work.index, releaser.examiner, releaser.report

    def chunks() -> Iterator[list[Candidate]]:
        return (work.examine(examiner, records) for records in index.wanted().load(reader, examiner.contract))

    # The unique keys are found first, so that only those are remembered of the validated topic.
    for_claims = chunks() if examiner.contract.unique_rules else ()
    claims = {claim for chunk in for_claims for candidate in chunk for claim in candidate.claims}
    validated = ValidatedPartition(reader, examiner, index, claims, settled=report.applied, end=end)
    for chunk in chunks():
        validated.catch_up()
        own = _SortedChunk([], [], [], len(chunk))
        for one in chunk:
            if not one.selected:
                report.unselected += 1
            elif one.spared:
                report.spared.add(index.partition, one)
                own.staying.append(one)
            elif found := one.stop or (held and held.get(one.record.offset)):
                report.fail(index.partition, one, found)
                own.staying.append(one)
            elif validated.supersedes(one.record):
                own.superseded.append(one)
            elif found := validated.duplicate(one):
                report.fail(index.partition, one, found)
                own.staying.append(one)
            else:
                validated.claim(one.record, one.claims)
                own.passed.append(one)
        yield own
