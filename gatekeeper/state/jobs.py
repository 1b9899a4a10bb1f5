"""The console's jobs in the state topic, each under `GROUP/job/ID`, so that they outlast the process that took them."""

from collections.abc import Iterator

from gatekeeper.kafka.connection import Connection
from gatekeeper.kafka.log_reader import LogReader
from gatekeeper.kafka.outputs import Output
from gatekeeper.kafka.producing import deliver
from gatekeeper.limits import MIN_STATE_RECORD_BYTES
from gatekeeper.state.format import NonNegative, Sparse, UnreadableRecord, decoded, encoded
from gatekeeper.state.topic import OPERATORS_PARTITION

MAX_JOB_BYTES = MIN_STATE_RECORD_BYTES - 1024
"""The rest is for the key, and for what Kafka puts around a record."""


class StoredSignature(Sparse):
    name: str
    subject: str
    verified: bool
    via: str
    time_ms: NonNegative


class StoredCounts(Sparse):
    fixed: NonNegative = 0
    released: NonNegative = 0
    superseded: NonNegative = 0
    dismissed: NonNegative = 0
    staying: NonNegative = 0
    partitions: NonNegative = 0


class StoredJob(Sparse):
    """Format 1. It has what it takes to make the plan again, and none of the plan's samples."""

    state: str
    kind: str
    parameters: dict[str, tuple[str, ...]]
    digest: str
    horizon: dict[str, tuple[NonNegative, ...]]
    """For the quarantine and the validated topic, where each partition ended."""
    note: str
    counts: StoredCounts
    planned: StoredSignature
    submitted: StoredSignature
    grounds: tuple[str, ...] = ()
    approved: StoredSignature | None = None
    stopped: StoredSignature | None = None
    started_ms: NonNegative | None = None
    ended_ms: NonNegative | None = None
    result: StoredCounts | None = None
    remark: str = ""


class JobLog:
    """One group's jobs. Gates read only keys that go on with `order` or a partition's number."""

    def __init__(self, topic: str, group: str) -> None:
        self._topic, self._prefix = topic, f"{group}/job/".encode()
        self._read_to = 0

    def changes(self, reader: LogReader, *, settled: bool) -> dict[str, StoredJob | UnreadableRecord]:
        """By id, the last of each job that was written since the call before. Deleted ones are left out.

        Where an open transaction hides the end of the partition, `settled` raises Outage. Without it, what lies past
        that transaction is left to the next call.
        """
        if reader.partition_count(self._topic) is None:
            return {}
        end = reader.ends(self._topic, [OPERATORS_PARTITION], stable=not settled)[OPERATORS_PARTITION]
        latest = dict(self._records(reader, range(self._read_to, end)))
        self._read_to = end
        return {job_id: _parsed(job_id, value) for job_id, value in latest.items() if value is not None}

    def write(self, connection: Connection, reader: LogReader, job_id: str, job: StoredJob | None) -> None:
        """None deletes it. Each goes alone, since two in one batch could be more than the topic takes."""
        # A producer would have the broker make a missing topic, and not a compacted one.
        reader.partitions(self._topic)
        deliver(connection, [self.output(job_id, job)])

    def output(self, job_id: str, job: StoredJob | None) -> Output:
        return Output(self._topic, encoded(job) if job else None, self._prefix + job_id.encode(), OPERATORS_PARTITION)

    def _records(self, reader: LogReader, span: range) -> Iterator[tuple[str, bytes | None]]:
        for chunk in reader.read(self._topic, {OPERATORS_PARTITION: span}):
            for message in chunk:
                if (key := message.key() or b"").startswith(self._prefix):
                    yield key.removeprefix(self._prefix).decode(errors="replace"), message.value()


def _parsed(job_id: str, value: bytes) -> StoredJob | UnreadableRecord:
    try:
        return decoded(StoredJob, f"job/{job_id}", value)
    except UnreadableRecord as damage:
        return damage
