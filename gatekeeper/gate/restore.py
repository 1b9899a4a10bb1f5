"""Taking over partitions: where each goes on from, and the state that it had there."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import groupby

from gatekeeper.columns.columns import Columns
from gatekeeper.errors import Outage
from gatekeeper.gate.compiled_contract import CompiledContract
from gatekeeper.gate.partitions import Partition
from gatekeeper.kafka.log_reader import LogReader
from gatekeeper.kafka.records import number
from gatekeeper.kafka.registry.http import RegistryError
from gatekeeper.kafka.settings import Start
from gatekeeper.monitoring.logs import Logger
from gatekeeper.monitoring.metrics import ContractMetrics
from gatekeeper.state.checkpoint import Checkpoint
from gatekeeper.state.topic import StateTopic

_TRIES_AT_START = 8


@dataclass
class Origins:
    """Where the source stood when the process began. It outlasts a gate, or a replacement would skip ahead."""

    first_offsets: dict[int, int] | None = None
    """Where `--start` put each partition, on the group's first run."""
    ends: dict[int, int] | None = None
    cluster_id: str | None = None
    topic_id: str | None = None
    deleted_topic_ids: set[str] = field(default_factory=set)

    def follow(self, cluster_id: str | None, topic_id: str | None) -> None:
        """Another id in the same cluster is a topic that was made anew. In another it may be a mirror."""
        if self.topic_id and topic_id != self.topic_id and cluster_id == self.cluster_id:
            self.deleted_topic_ids.add(self.topic_id)
            self.first_offsets, self.ends = {}, None
        self.cluster_id, self.topic_id = cluster_id, topic_id


class Restorer:
    def __init__(
        self,
        reader: LogReader,
        source: str,
        state_topic: StateTopic | None,
        start: Start,
        origins: Origins,
        metrics: ContractMetrics,
        log: Logger,
    ) -> None:
        self._reader = reader
        self._source = source
        self._state_topic = state_topic
        self._metrics = metrics
        self._log = log
        self._origins = origins
        if origins.first_offsets is None:
            origins.first_offsets = self._offsets_of_first_run(start)

    def restore(
        self, numbers: Collection[int], rulebook: CompiledContract
    ) -> tuple[list[Partition], dict[int, Outage]]:
        """Those that can go on, and what the others wait for."""
        # Offsets first: that call waits for a predecessor's last transaction, and the state is then read past it.
        committed = self._reader.committed(self._source, numbers)
        records = self._state_topic.read(numbers) if self._state_topic else {each: {} for each in numbers}
        starts = self._reader.starts(self._source, numbers)
        ends = self._reader.ends(self._source, numbers, stable=False)
        topic_id = self._origins.topic_id
        stored = {
            each: self._state_topic.checkpoint(each, records[each]) if self._state_topic else None for each in numbers
        }
        # Offsets that were committed while the topic was being deleted outlive it.
        deleted = {
            each for each, found in stored.items() if found and found.topic_id in self._origins.deleted_topic_ids
        }
        committed = {each: offset for each, offset in committed.items() if each not in deleted}
        kept = {
            each: found for each, found in stored.items() if found and _goes_on(found, committed.get(each), topic_id)
        }
        if any(found and each not in kept and each not in committed for each, found in stored.items()):
            # The group has run, and its offsets went with the topic that was deleted. `--start` is not for this.
            self._origins.first_offsets = {}
        first_offsets = self._origins.first_offsets or {}
        tails, waits = self._tails(kept, starts, rulebook)
        partitions = []
        for each in (each for each in numbers if each not in waits):
            if each in kept:
                checkpoint = replace(rulebook.adopt(kept[each], tails.get(each)), topic_id=topic_id)
                partition = Partition(each, checkpoint, kept[each], settled=each in committed and not kept[each].halt)
            else:
                offset = committed.get(each, first_offsets.get(each, starts[each]))
                checkpoint = Checkpoint(
                    offset, rulebook.judge.first_state(each), contract_digest=rulebook.digest, topic_id=topic_id
                )
                partition = Partition(each, checkpoint, None, stale_keys=list(records[each]))
            if checkpoint.next_offset > ends[each]:
                raise Outage(
                    "kafka",
                    f"the group is at {checkpoint.next_offset} of {self._source}/{each}, which ends at {ends[each]}",
                    "if the topic was made anew, stop the gates and reset the group's offsets",
                )
            partitions.append(partition)
        for partition in partitions:
            self._report(partition, stored[partition.number], committed.get(partition.number), starts[partition.number])
        return partitions, waits

    def _report(self, partition: Partition, stored: Checkpoint | None, committed: int | None, start: int) -> None:
        log, offset = self._log.bind(partition=partition.number), partition.checkpoint.next_offset
        if stored and partition.stored is None:
            cause = "the topic was made anew" if committed is None else "the group was moved"
            log.warning("offsets_reset", cause=cause, was=stored.next_offset, goes_on_from=offset)
        elif stored and committed is None:
            log.warning("offsets_expired", goes_on_from=offset)
        if offset < start:
            log.error("source_records_lost", first_offset=offset, goes_on_from=start, cause="retention or deletion")
            self._metrics.lost_offsets(start - offset)
            partition.checkpoint = replace(partition.checkpoint, next_offset=start)
            partition.settled = False

    def _tails(
        self, kept: dict[int, Checkpoint], starts: dict[int, int], rulebook: CompiledContract
    ) -> tuple[dict[int, Columns], dict[int, Outage]]:
        spans = {
            each: range(max(found.tail_offset, starts[each]), found.next_offset)
            for each, found in kept.items()
            if found.tail_offset is not None
        }
        ends = self._reader.ends(self._source, spans)
        spans = {each: range(span.start, min(span.stop, ends[each])) for each, span in spans.items()}
        tails: dict[int, Columns] = {}
        waits: dict[int, Outage] = {}
        # Decoded as they come: the raw records of many windows at once could fill the memory.
        for chunk in self._reader.read(self._source, spans):
            for each, messages in groupby(chunk, lambda message: number(message.partition())):
                if each in waits:
                    continue
                try:
                    columns = rulebook.decode(list(messages))
                    tails[each] = tails[each].followed_by(columns) if each in tails else columns
                except RegistryError as error:
                    waits[each] = error
        return tails, waits

    def _offsets_of_first_run(self, start: Start) -> dict[int, int]:
        """Empty once the group has run: a partition that is added later is read from its beginning."""
        numbers = self._reader.partitions(self._source)
        if start == "earliest" or self._has_run(numbers):
            return {}
        if isinstance(start, int):
            return self._reader.at_time(self._source, numbers, start)
        return self._reader.ends(self._source, numbers)

    def _has_run(self, numbers: Collection[int]) -> bool:
        """After a crash the answer is held back until the dead gate's transaction has timed out."""
        for _ in range(_TRIES_AT_START - 1):
            with suppress(Outage):
                return bool(self._reader.committed(self._source, numbers))
        return bool(self._reader.committed(self._source, numbers))


def _goes_on(stored: Checkpoint, committed: int | None, topic_id: str | None) -> bool:
    """Whether stored state belongs where the group now stands.

    Deleting a topic deletes its offsets, as expiry does, and only the topic's id tells the two apart. Where the offsets
    agree the id is not asked, since a topic that was mirrored to another cluster has a new one.
    """
    if committed is not None:
        return committed == stored.next_offset
    return None in (topic_id, stored.topic_id) or topic_id == stored.topic_id
