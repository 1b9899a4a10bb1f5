"""Taking over partitions: where each goes on from, and the state that it had there."""

from collections.abc import Collection, Mapping
from dataclasses import replace

from gatekeeper.columns.columns import Columns
from gatekeeper.errors import Outage
from gatekeeper.gate.compiled_contract import CompiledContract
from gatekeeper.gate.context import GateContext
from gatekeeper.gate.partitions import OwnedPartitions, Partition
from gatekeeper.gate.sink import Sink
from gatekeeper.kafka.records import by_partition
from gatekeeper.kafka.registry.http import RegistryError
from gatekeeper.kafka.transport import TopicReader
from gatekeeper.state.checkpoint import Checkpoint

_RESTORED_AT_ONCE = 32
_RESTORE_AGAIN_S = 3.0


class Restorer:
    def __init__(self, context: GateContext, reader: TopicReader, sink: Sink, partitions: OwnedPartitions) -> None:
        self._topic, self._origins = context.topics.source, context.origins
        self._clock, self._metrics, self._log = context.clock, context.metrics, context.log
        self._reader = reader
        self._sink = sink
        self._partitions = partitions
        self._again_at = 0.0

    def restore(self, compiled: CompiledContract) -> bool:
        """Only some partitions at a time, so that the consumer is polled again before the group gives up on it.

        Returns whether any was restored.
        """
        owned = self._partitions
        numbers = sorted(owned.unrestored - owned.unrestorable.keys())
        if self._clock.monotonic_s() >= self._again_at:
            numbers += owned.unrestorable
        if not numbers or not (numbers := self._sink.writable(numbers)):
            return False
        restored, waits = self._read(numbers[:_RESTORED_AT_ONCE], compiled)
        owned.add(restored, waits)
        self._again_at = self._clock.monotonic_s() + _RESTORE_AGAIN_S
        if restored:
            self._log.info("partitions_restored", partitions=[partition.number for partition in restored])
        return bool(restored)

    def _read(self, numbers: Collection[int], compiled: CompiledContract) -> tuple[list[Partition], dict[int, Outage]]:
        """Those that can go on, and what the others wait for."""
        # Offsets first: that call waits for a predecessor's last transaction, and the state is then read past it.
        committed = self._reader.committed(self._topic, numbers)
        stored = self._sink.stored(numbers)
        starts = self._reader.starts(self._topic, numbers)
        ends = self._reader.ends(self._topic, numbers, stable=False)
        origins, topic_id = self._origins, self._origins.topic_id
        found = {each: state.checkpoint for each, state in stored.items() if state.checkpoint}
        # Offsets that were committed while the topic was being deleted outlive it.
        deleted = {each for each in found if found[each].topic_id in origins.deleted_topic_ids}
        committed = {each: offset for each, offset in committed.items() if each not in deleted}
        kept = {each: found[each] for each in found if _goes_on(found[each], committed.get(each), topic_id)}
        if found.keys() - kept.keys() - committed.keys():
            # The group has run, and its offsets went with the topic that was deleted. `--start` is not for this.
            origins.first_offsets = {}
        first_offsets = origins.first_offsets or {}
        tails, waits = self._tails(kept, starts, compiled)
        checkpoints = {}
        for each in (each for each in numbers if each not in waits):
            if each in kept:
                checkpoints[each] = replace(compiled.adopt(kept[each], tails.get(each)), topic_id=topic_id)
            else:
                offset = committed.get(each, first_offsets.get(each, starts[each]))
                state = compiled.judge.first_state(each)
                checkpoints[each] = Checkpoint(offset, state, contract_digest=compiled.digest, topic_id=topic_id)
            if (offset := checkpoints[each].next_offset) > ends[each]:
                raise Outage(
                    "kafka",
                    f"the group is at {offset} of {self._topic}/{each}, which ends at {ends[each]}",
                    "if the topic was made anew, stop the gates and reset the group's offsets",
                )
        partitions, framing = [], compiled.decoder.framing
        for each, checkpoint in checkpoints.items():
            offset, start = checkpoint.next_offset, starts[each]
            self._report(each, offset, start, found.get(each), was_kept=each in kept, had_offset=each in committed)
            checkpoint = replace(checkpoint, next_offset=max(offset, start))
            if each in kept:
                needs_commit = each not in committed or kept[each].halt is not None or offset < start
                partitions.append(Partition(each, checkpoint, kept[each], needs_commit=needs_commit, framing=framing))
            else:
                partitions.append(Partition(each, checkpoint, None, list(stored[each].records), framing=framing))
        self._sink.take_over(partitions, stored)
        return partitions, waits

    def _report(
        self, number: int, offset: int, start: int, stored: Checkpoint | None, *, was_kept: bool, had_offset: bool
    ) -> None:
        log = self._log.bind(partition=number)
        if stored and not was_kept:
            cause = "the group was moved" if had_offset else "the topic was made anew"
            log.warning("offsets_reset", cause=cause, was=stored.next_offset, goes_on_from=offset)
        elif stored and not had_offset:
            log.warning("offsets_expired", goes_on_from=offset)
        if offset < start:
            log.error("source_records_lost", first_offset=offset, goes_on_from=start, cause="retention or deletion")
            self._metrics.count("lost_offsets_total", by=start - offset)

    def _tails(
        self, kept: Mapping[int, Checkpoint], starts: Mapping[int, int], compiled: CompiledContract
    ) -> tuple[dict[int, Columns], dict[int, Outage]]:
        """Each partition's last window, read again from the source, or else the wait for its schemas."""
        spans = {
            each: range(max(found.tail_offset, starts[each]), found.next_offset)
            for each, found in kept.items()
            if found.tail_offset is not None
        }
        ends = self._reader.ends(self._topic, spans)
        spans = {each: range(span.start, min(span.stop, ends[each])) for each, span in spans.items()}
        tails: dict[int, Columns] = {}
        waits: dict[int, Outage] = {}
        # Decoded as they come: the raw records of many windows at once could fill the memory.
        for each, records in by_partition(self._reader.read(self._topic, spans)):
            if each in waits:
                continue
            try:
                columns = compiled.decode(records)
                tails[each] = tails[each].followed_by(columns) if each in tails else columns
            except RegistryError as error:
                waits[each] = error
        return tails, waits


def _goes_on(stored: Checkpoint, committed: int | None, topic_id: str | None) -> bool:
    """Whether stored state belongs where the group now stands.

    Deleting a topic deletes its offsets, as expiry does, and only the topic's id tells the two apart. Where the offsets
    agree the id is not asked, since a topic that was mirrored to another cluster has a new one.
    """
    if committed is not None:
        return committed == stored.next_offset
    return None in (topic_id, stored.topic_id) or topic_id == stored.topic_id
