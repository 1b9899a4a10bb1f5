"""Moving a stopped consumer group from the source to the same place on the validated topic."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from gatekeeper.audit.accounting import audit_offsets, gate_progress
from gatekeeper.audit.reading import NO_END
from gatekeeper.audit.report import AuditReport, Doubt, Fate
from gatekeeper.contract.model import Topics
from gatekeeper.errors import UnusableInput
from gatekeeper.kafka.connection import Connection
from gatekeeper.kafka.groups import member_instance_ids, store_offsets
from gatekeeper.kafka.log_reader import LogReader
from gatekeeper.wording import counted

_CATCH_UP = "let the gate catch up, then try again"
CutoverCode = Literal[
    "running",  # The group has members, or has just committed. Stop its consumers.
    "ahead",  # The group has read records that the gate has not judged. Let the gate catch up.
    "would_skip",  # An unread record is skipped or lost, or its copy has expired. Read past it on the source first.
    "already_moved",  # The group has other offsets on the validated topic. Delete them to move it again.
]


@dataclass(frozen=True)
class OffsetMove:
    partition: int
    source_offset: int | None
    """None where the group has none. It then gets all that the source still holds."""
    validated_offset: int


@dataclass(frozen=True)
class CutoverRefusal:
    code: CutoverCode
    problem: str
    hint: str


@dataclass(frozen=True)
class Cutover:
    """Either moves or refusals."""

    moves: tuple[OffsetMove, ...] = ()
    refusals: tuple[CutoverRefusal, ...] = ()
    withheld: int = 0
    """Records that the group has yet to read and that are in quarantine."""
    applied: bool = False


def cut_over(
    connection: Connection, topics: Topics, gate_group: str, consumer_group: str, now_ms: int, *, apply: bool
) -> Cutover:
    if consumer_group in (gate_group, f"{gate_group}.shadow"):
        raise UnusableInput(f"{consumer_group} is the gate's own group", "name the group of a consumer of the topic")
    hint = "stop its consumers; one that was killed stays a member until its session times out"
    running = _refused("running", hint, f"the group {consumer_group} is running")
    if member_instance_ids(connection, consumer_group):
        return running
    with LogReader(connection, consumer_group) as reader:
        partitions = reader.partitions(topics.source)
        offsets = reader.committed(topics.source, partitions)
        if not offsets:
            hint = f"check its name; a new consumer can simply subscribe to {topics.validated}"
            raise UnusableInput(f"the group {consumer_group} has no offsets on {topics.source}", hint)
        progress = gate_progress(reader, topics, gate_group)
        starts = reader.starts(topics.source, partitions)
        judged_to = {each: progress[each].next_offset if each in progress else starts[each] for each in partitions}
        ahead = [
            f"the group is at {offset} of {topics.source}/{each}, and the gate at {judged_to[each]}"
            for each, offset in sorted(offsets.items())
            if offset > judged_to[each]
        ]
        if ahead:
            return _refused("ahead", _CATCH_UP, *ahead)
        # Where the first unread record's copy lies is not enough: a later one might never have been copied.
        unread = {each: range(offsets.get(each, starts[each]), NO_END) for each in partitions}
        report = audit_offsets(connection, reader, topics, progress, unread, now_ms)
        if gaps := list(_gaps(report)):
            hint = f"let the consumer read past them on {topics.source} first; `gatekeeper audit` shows where they are"
            return _refused("would_skip", hint, *gaps)
        # A partition that the gate has yet to add to the validated topic has no offset to give.
        if len(report.validated_from) < len(partitions):
            return _refused("ahead", _CATCH_UP, f"{topics.validated} has fewer partitions than {topics.source}")
        moves = tuple(OffsetMove(each, offsets.get(each), report.validated_from[each]) for each in partitions)
        present = reader.committed(topics.validated, partitions)
        if any(present.get(move.partition, move.validated_offset) != move.validated_offset for move in moves):
            delete = f"kafka-consumer-groups.sh --delete-offsets --group {consumer_group} --topic {topics.validated}"
            problem = f"the group {consumer_group} already has other offsets on {topics.validated}"
            return _refused("already_moved", f"to move it again, first run: {delete}", problem)
        # A consumer that assigns itself partitions is no member, and shows only by what it commits.
        if reader.committed(topics.source, partitions) != offsets:
            return running
    new_offsets = {move.partition: move.validated_offset for move in moves}
    if apply and not store_offsets(connection, consumer_group, topics.validated, new_offsets):
        return running
    return Cutover(moves, withheld=report.counts[Fate.WAITING], applied=apply)


def _refused(code: CutoverCode, hint: str, *problems: str) -> Cutover:
    return Cutover(refusals=tuple(CutoverRefusal(code, problem, hint) for problem in problems))


def _gaps(report: AuditReport) -> Iterator[str]:
    causes = {
        "from before the gate's first run": report.counts[Fate.SKIPPED],
        "missing from the gate's output": report.counts[Fate.LOST],
        "whose copy has expired": report.doubts[Doubt.COPY_EXPIRED],
    }
    return (f"the group would skip {counted(count, 'record')} {cause}" for cause, count in causes.items() if count)
