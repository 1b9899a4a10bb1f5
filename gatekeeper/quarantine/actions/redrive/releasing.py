"""Writing the records that a redrive passed to the validated topic, each once and with its entry in the ledger."""

import time
from collections import defaultdict
from collections.abc import Sequence

from gatekeeper.errors import EnvironmentFailure, Outage
from gatekeeper.findings.record_kinds import HandlingKind
from gatekeeper.kafka.connection import Connection
from gatekeeper.kafka.log_reader import LogReader
from gatekeeper.kafka.topic_settings import CLEANUP, TopicSettings, settings_of
from gatekeeper.kafka.topic_specs import timestamps_advice
from gatekeeper.kafka.transport import Refused
from gatekeeper.quarantine.actions.records import episodes_of
from gatekeeper.quarantine.actions.redrive.examining import Candidate, Examiner
from gatekeeper.quarantine.actions.redrive.outputs import released_output
from gatekeeper.quarantine.actions.redrive.report import RedriveReport
from gatekeeper.state.ledger import Outcome, Place
from gatekeeper.state.ledger_run import Signing
from gatekeeper.state.ledger_writer import LedgerWriter


class Releaser:
    """Without a `signing` for the ledger it is a dry run, which writes nothing and reports the same."""

    def __init__(
        self, connection: Connection, reader: LogReader, examiner: Examiner, signing: Signing | None, describe: bool
    ) -> None:
        """`describe` asks Kafka for the validated topic's settings."""
        self.examiner, self._topics, contract = examiner, examiner.topics, examiner.contract
        topic = self._topics.validated
        self._partitions = reader.partitions(topic)
        self._settings = _settings(connection, topic) if describe else TopicSettings({CLEANUP: "delete"})
        compacted = self._settings.retention.compacted if CLEANUP in self._settings.values else None
        self.report = RedriveReport(signing is not None, topic, changelog=contract.changelog or compacted)
        batch_bytes = self._settings.batch_bytes
        self.writer = LedgerWriter(connection, reader, contract, signing, batch_bytes) if signing else None
        self._began_ms = time.time_ns() // 1_000_000

    def close(self) -> None:
        if self.writer:
            self.writer.close()

    def require_partition(self, partition: int) -> None:
        if partition not in self._partitions:
            raise EnvironmentFailure(
                f"{self._topics.validated} has no partition {partition}, and a record keeps its partition",
                "give it as many partitions as the source has",
            )

    def release(self, partition: int, passed: Sequence[Candidate], superseded: Sequence[Candidate]) -> None:
        """Write them in one transaction, and add them to the report."""
        report = self.report
        for one in self._commit(self.writer, partition, passed, superseded) if self.writer else passed:
            (report.fixed if one.fixed else report.redriven).add(partition, one)
            report.past_retention += self._settings.retention.has_passed(one.record.timestamp_ms, self._began_ms)
            if one.fixed and one.was_clean:
                report.fixed_clean.add(partition, one)
        for one in superseded:
            report.superseded.add(partition, one)

    def _commit(
        self, writer: LedgerWriter, partition: int, passed: Sequence[Candidate], superseded: Sequence[Candidate]
    ) -> list[Candidate]:
        """Returns those that were released, which are all but any that the validated topic refuses."""
        pending, outputs = list(passed), [released_output(self.examiner, partition, one) for one in passed]
        while True:
            places: defaultdict[Outcome, list[Place]] = defaultdict(list)
            places[Outcome.SUPERSEDED] = [(partition, one.record.offset) for one in superseded]
            for one in pending:
                places[Outcome.FIXED if one.fixed else Outcome.REDRIVEN].append((partition, one.record.offset))
            held = [entry for one in (*pending, *superseded) if (entry := one.record.entry) and entry.incident]
            try:
                writer.commit(outputs, places, {entry.incident or "" for entry in held}, episodes_of(held))
                return pending
            except Refused as refusal:
                topic = refusal.output.topic
                if refusal.for_timestamp:
                    problem = f"{topic} refuses a record's timestamp, so the rest stay in quarantine"
                    advice = timestamps_advice(topic, self._settings)
                    raise EnvironmentFailure(problem, advice, cause=str(refusal)) from None
                kind = HandlingKind.RELEASE_REFUSED_FOR_SIZE if refusal.too_large else HandlingKind.RELEASE_REFUSED
                refused = outputs.index(refusal.output)
                del outputs[refused]
                self.report.fail(partition, pending.pop(refused), kind.finding(topic=topic, problem=str(refusal)))


def _settings(connection: Connection, topic: str) -> TopicSettings:
    """Empty where Kafka does not give them, as without the ACL."""
    try:
        return settings_of(connection, topic)
    except Outage:
        return TopicSettings()
