"""Accounting for every record in a stretch of the source, from what the topics hold."""

from collections.abc import Mapping

from gatekeeper.audit.accounts import Accountant
from gatekeeper.audit.index import temporary_index
from gatekeeper.audit.reading import NO_END, AuditReading
from gatekeeper.audit.report import Account, AuditedSpan, AuditReport, Fate
from gatekeeper.contract.model import Topics
from gatekeeper.errors import UnusableInput
from gatekeeper.kafka.connection import Connection
from gatekeeper.kafka.log_reader import LogReader
from gatekeeper.quarantine.entries import EVERYTHING, Selection
from gatekeeper.state.checkpoint import Checkpoint
from gatekeeper.state.ledger import Ledger
from gatekeeper.state.topic import StateTopic


def gate_progress(reader: LogReader, topics: Topics, group: str) -> dict[int, Checkpoint]:
    """Where the group's gates have got to. It is committed with their records, so it never runs ahead of them."""
    state_topic = StateTopic(reader, topics.state, group)
    stored = state_topic.read(reader.partitions(topics.source), settled=False)
    found = {each: progress for each, own in stored.items() if (progress := state_topic.progress(each, own))}
    if not found:
        hint = "give the --group that `gatekeeper run` was given; a shadow leaves nothing to go by"
        raise UnusableInput(f"no gate of the group {group} has worked on {topics.source}", hint)
    return found


def audit(connection: Connection, topics: Topics, group: str, selection: Selection, now_ms: int) -> AuditReport:
    """Of the selection, the times, partitions and offsets count."""
    with LogReader(connection, group) as reader:
        partitions = reader.partitions(topics.source)
        if unknown := sorted(selection.partitions.difference(partitions)):
            raise UnusableInput(f"{topics.source} has no partition {unknown[0]}", f"it has 0 to {partitions[-1]}")
        stop = NO_END if selection.last_offset is None else min(NO_END, selection.last_offset + 1)
        wanted = dict.fromkeys(sorted(selection.partitions or partitions), range(selection.first_offset or 0, stop))
        progress = gate_progress(reader, topics, group)
        return audit_offsets(connection, reader, topics, progress, wanted, now_ms, selection)


def audit_offsets(
    connection: Connection,
    reader: LogReader,
    topics: Topics,
    progress: Mapping[int, Checkpoint],
    wanted: Mapping[int, range],
    now_ms: int,
    times: Selection = EVERYTHING,
) -> AuditReport:
    report = AuditReport()
    ledger = Ledger.load(reader, topics)
    with temporary_index() as index:
        reading = AuditReading(reader, topics, wanted, times, index)
        reading.read_source({each: checkpoint.next_offset for each, checkpoint in progress.items()})
        reading.read_validated(report)
        reading.read_quarantine()
        Accountant(connection, topics, progress, ledger, reading, index, report, now_ms).settle()
    source = reading.stored[topics.source]
    for partition, span in wanted.items():
        selected, start = reading.selected.get(partition), source[partition].start
        gate_offset = progress[partition].next_offset if partition in progress else None
        first, last = (selected[0], selected[-1]) if selected else (None, None)
        report.stretches.append(AuditedSpan(partition, first, last, gate_offset))
        if gate_offset is not None and (gone := range(max(gate_offset, span.start), min(start, span.stop))):
            account = Account(Fate.LOST, "deleted from the source before it was judged")
            report.add_stretch(topics.source, partition, gone, account)
    if any(wanted[each].start < read.start == source[each].start for each, read in reading.source_spans.items()):
        report.notes.append(f"{topics.source} has deleted its oldest records. Those that left no copy are not counted.")
    if reading.restamped:
        report.notes.append(f"{topics.validated} uses LogAppendTime, so timestamps were not compared.")
    return report
