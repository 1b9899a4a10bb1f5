"""Where a judged batch goes: into the gate's three topics in one transaction or, for a shadow, nowhere."""

from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple, Protocol

from gatekeeper.errors import EnvironmentFailure, Outage
from gatekeeper.findings.record_kinds import ReadingKind
from gatekeeper.gate.batch import Batch, PartitionStep
from gatekeeper.gate.compiled_contract import CompiledContract
from gatekeeper.gate.context import GateContext
from gatekeeper.gate.episodes import EpisodeChanges, EpisodeKeeper, episode_records
from gatekeeper.gate.partitions import OwnedPartitions, Partition
from gatekeeper.gate.routing import Router
from gatekeeper.kafka.outputs import Copies, Output
from gatekeeper.kafka.registry.client import Registry
from gatekeeper.kafka.registry.mirror import SubjectMirror
from gatekeeper.kafka.transport import Refused, Source, TopicReader, Transport
from gatekeeper.monitoring.trails import Trail
from gatekeeper.state.checkpoint import Checkpoint
from gatekeeper.state.topic import ACCEPT, ACCEPT_ALSO, RESUME, StateTopic

COMMANDS_EVERY_S = 5.0
"""How often operators' commands are read while no halt or incident waits for one."""
_EXPIRE_EPISODES_EVERY_S = 300.0


@dataclass(frozen=True)
class StoredState:
    """What the state topic holds for a partition."""

    checkpoint: Checkpoint | None = None
    records: Mapping[str, bytes] = field(default_factory=dict)
    """All of them, by the end of their key."""


class PreparedCommit(NamedTuple):
    send: Callable[[], None]
    """It only talks to Kafka, and so may run on another thread. Raises Aborted, Refused or Outage."""
    note_stored: Callable[[], None] = lambda: None
    """For the gate's own thread, once that has succeeded."""


class Sink(Protocol):
    commit_timeout_s: float
    """For how long a dead gate's open transaction can keep this one from committing."""

    @property
    def outage(self) -> Outage | None:
        """Set while some partition cannot be written."""

    @property
    def unregistered_schemas(self) -> int: ...

    def prepare(self, batch: Batch, steps: Sequence[PartitionStep]) -> PreparedCommit:
        """What stores the steps' records, checkpoints and offsets, all or none."""

    def avoid(self, refusal: Refused) -> None:
        """See to it that the same batch, judged again, gets further, or raise Outage."""

    def writable(self, numbers: Sequence[int]) -> list[int]:
        """Those of these partitions that may be restored now."""

    def stored(self, numbers: Collection[int]) -> Mapping[int, StoredState]: ...

    def take_over(self, partitions: Sequence[Partition], stored: Mapping[int, StoredState]) -> None:
        """Give partitions that were just restored their episodes, and what operators have told them to do."""

    def chores(self, now: float) -> None:
        """Called about once a second, and after partitions are taken over."""

    def trails(self) -> Mapping[int, Trail] | None:
        """Those of the restored partitions. None where waiting records are not counted."""


class ShadowSink:
    """Commits only its own group's offsets. It has no state to restore, and takes no commands."""

    def __init__(self, source: Source) -> None:
        self.commit_timeout_s = 0.0
        self.outage = None
        self.unregistered_schemas = 0
        self._source = source

    def prepare(self, batch: Batch, steps: Sequence[PartitionStep]) -> PreparedCommit:
        return PreparedCommit(partial(self._source.commit_offsets, _next_offsets(steps)))

    def avoid(self, refusal: Refused) -> None:
        raise AssertionError("a shadow writes no record that a topic could refuse") from refusal

    def writable(self, numbers: Sequence[int]) -> list[int]:
        return list(numbers)

    def stored(self, numbers: Collection[int]) -> Mapping[int, StoredState]:
        return dict.fromkeys(numbers, StoredState())

    def take_over(self, partitions: Sequence[Partition], stored: Mapping[int, StoredState]) -> None:
        pass

    def chores(self, now: float) -> None:
        pass

    def trails(self) -> None:
        return None


class TopicSink:
    """Writes the validated, quarantine and state topics, and registers schemas under the validated subject."""

    def __init__(
        self,
        context: GateContext,
        transport: Transport,
        reader: TopicReader,
        registry: Registry,
        partitions: OwnedPartitions,
    ) -> None:
        self.commit_timeout_s = transport.transaction_timeout_s
        self._topics, self._clock, self._log = context.topics, context.clock, context.log
        self._transport = transport
        self._partitions = partitions
        group, record_bytes = context.settings.group_of(context.contract), transport.layout.state_record_bytes
        self._state_topic = StateTopic(reader, self._topics.state, group, record_bytes, compressed=True)
        self._mirror = SubjectMirror(registry, context.log) if context.settings.register_schemas else None
        self._router: tuple[CompiledContract, Router] | None = None
        self._episodes = EpisodeKeeper(reader, self._topics.quarantine)
        self._counts_waiting = context.settings.counts_waiting
        self._trails: dict[int, Trail] = {}
        self._read_commands_at = self._expire_episodes_at = 0.0

    @property
    def outage(self) -> Outage | None:
        return self._transport.partition_shortage

    @property
    def unregistered_schemas(self) -> int:
        return self._mirror.unregistered if self._mirror else 0

    def prepare(self, batch: Batch, steps: Sequence[PartitionStep]) -> PreparedCommit:
        # Before the records, since a consumer may look a schema up as soon as its first record arrives.
        if self._mirror and (new_ids := batch.validated_ids(steps, self._mirror.seen)):
            self._mirror.register(new_ids, self._clock.monotonic_s())
        router, state = self._router_for(batch.compiled), self._state_topic.writer
        outputs: list[Output | Copies] = []
        episode_changes = {}
        for step in steps:
            partition = step.partition
            outputs += router.route(partition.number, step.records, step.verdicts, partition.oversized)
            outputs += state.outputs(partition.number, partition.stored, step.checkpoint, partition.stale_keys)
            if step.checkpoint.state.incidents or step.verdicts.changes or partition.needs_commit:
                changes = episode_changes[partition.number] = self._episodes.changes(step, self._now_ms())
                outputs += state.outputs_for(partition.number, episode_records(changes))
        send = partial(self._transport.commit, outputs, _next_offsets(steps))
        return PreparedCommit(send, partial(self._note_stored, steps, episode_changes))

    def _note_stored(self, steps: Sequence[PartitionStep], episode_changes: Mapping[int, EpisodeChanges]) -> None:
        for number, changes in episode_changes.items():
            self._episodes.committed(number, changes)
        for step in steps:
            trail = self._trails[step.partition.number]
            trail.committed(step.records.offsets, step.verdicts, step.checkpoint.next_offset)

    def trails(self) -> Mapping[int, Trail] | None:
        owned = self._partitions
        for number in self._trails.keys() - owned.restored.keys() - owned.unrestored:
            del self._trails[number]
        return {number: self._trails[number] for number in owned.restored} if self._counts_waiting else None

    def writable(self, numbers: Sequence[int]) -> list[int]:
        return self._transport.writable(numbers, self._clock.monotonic_s())

    def stored(self, numbers: Collection[int]) -> Mapping[int, StoredState]:
        found = self._state_topic.read(numbers)
        return {each: StoredState(self._state_topic.checkpoint(each, own), own) for each, own in found.items()}

    def take_over(self, partitions: Sequence[Partition], stored: Mapping[int, StoredState]) -> None:
        for each in partitions:
            self._episodes.restore(each, stored[each.number].records, stored[each.number].checkpoint, self._now_ms())
            # After an abort or a reload the partition mostly stands where it did, and nothing has to be read again.
            trail, next_offset = self._trails.get(each.number), each.checkpoint.next_offset
            if trail is None or trail.next_offset != next_offset:
                home = each.number % self._transport.layout.quarantine_partitions
                self._trails[each.number] = Trail(home, next_offset, self._now_ms())
        self._expire_episodes_at = 0.0
        self._apply_commands({each.number: each for each in partitions})

    def _apply_commands(self, partitions: Mapping[int, Partition]) -> None:
        for command in self._state_topic.commands():
            if (partition := partitions.get(command.partition)) is None:
                continue
            if command.kind == RESUME and partition.resume(command.offset):
                self._log.info("partition_resumed", partition=command.partition, offset=command.offset, by=command.by)
            elif command.kind in (ACCEPT, ACCEPT_ALSO) and partition.accept(command):
                log = self._log.bind(
                    partition=command.partition, field=command.subject, by=command.by, note=command.note
                )
                if command.undo:
                    log.info("acceptance_undone")
                else:
                    log.info("change_accepted")

    def chores(self, now: float) -> None:
        if self._mirror and self._mirror.pending:
            self._mirror.poll(now)
        owned = self._partitions.restored
        if now >= self._read_commands_at or any(one.halted or one.checkpoint.state.incidents for one in owned.values()):
            self._apply_commands(owned)
            self._read_commands_at = now + COMMANDS_EVERY_S
        if now >= self._expire_episodes_at:
            self._expire_episodes_at = now + _EXPIRE_EPISODES_EVERY_S
            # No verdict rests on it, so a failure is no reason to wait.
            with suppress(EnvironmentFailure):
                self._episodes.remove_expired(owned, self._now_ms())

    def _now_ms(self) -> int:
        return int(self._clock.epoch_s() * 1000)

    def _router_for(self, compiled: CompiledContract) -> Router:
        if self._router is None or self._router[0] is not compiled:
            count = self._transport.layout.quarantine_partitions
            self._router = compiled, Router(compiled.contract, self._topics, compiled.decoder, count)
        return self._router[1]

    def avoid(self, refusal: Refused) -> None:
        output, owned = refusal.output, self._partitions.restored
        is_validated = output.topic == self._topics.validated
        if refusal.for_timestamp and is_validated:
            self._transport.admit_timestamps(refusal)
            return
        self._log.warning("record_refused", topic=output.topic, source=output.source, error=str(refusal))
        if output.source:
            partition, offset = owned[output.source[0]], output.source[1]
            if is_validated:
                kind = ReadingKind.REFUSED_FOR_SIZE if refusal.too_large else ReadingKind.REFUSED
                finding = kind.finding(topic=output.topic, problem=str(refusal))
                partition.mark_refused([offset], finding)
                # Finding each of them by a refusal of its own would cost a transaction or two.
                for each in owned.values() if refusal.for_lack_of_key else ():
                    pending = zip(each.pending.offsets, each.pending.keys, strict=True)
                    each.mark_refused((at for at, key in pending if key is None), finding)
                return
            if refusal.too_large and offset not in partition.oversized:
                partition.mark_oversized(offset)
                return
        if not (refusal.too_large and self._state_topic.writer.write_smaller_than(output)):
            raise Outage("kafka", f"{output.topic} refuses a record that has nowhere else to go: {refusal}")


def _next_offsets(steps: Sequence[PartitionStep]) -> dict[int, int]:
    return {step.partition.number: step.checkpoint.next_offset for step in steps}
