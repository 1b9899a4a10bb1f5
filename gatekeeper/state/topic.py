"""The compacted state topic: reading a group's checkpoints from it, and the commands that operators leave in it."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime

from gatekeeper.judge.incidents.acceptance import AcceptCommand
from gatekeeper.kafka.outputs import Output
from gatekeeper.kafka.transport import DEFAULT_BATCH_BYTES, TopicReader
from gatekeeper.state.checkpoint import Checkpoint, CheckpointWriter, from_records, progress_from
from gatekeeper.state.format import StoredOrder, decoded, encoded, reading

RESUME, ACCEPT = "resume", "accept"
ACCEPT_ALSO = "accept_also"
"""A partition has one ACCEPT for a field. Any further episode gets one of these, which the first release ignores."""
OPERATORS_PARTITION = 0
"""Whatever operators write goes here, so that it has one order and can be written in one batch."""
_COMMAND_KEYS = tuple(f"order/{kind}/" for kind in (RESUME, ACCEPT, ACCEPT_ALSO))
"""The stored format calls a command an order. Those of any other kind are for a later release."""
_REMEDY = "to go on without this group's state, give the gates another --group, and a --start"


@dataclass(frozen=True)
class OperatorCommand:
    """Something that a person told a group's gates to do. A later one of the same kind and `slot` replaces it."""

    kind: str
    partition: int
    offset: int
    """That of the halt, or where the incident opened. It makes a command harmless once it is out of date."""
    by: str
    at: str
    subject: str = ""
    """The field whose drift is accepted. The rest is for `accept` only."""
    id: str = ""
    until_ms: int | None = None
    undo: bool = False
    note: str = ""

    @property
    def slot(self) -> str:
        return f"{self.subject}/{self.offset}" if self.kind == ACCEPT_ALSO else self.subject

    def to_accept(self) -> AcceptCommand:
        from_ms = int(datetime.fromisoformat(self.at).timestamp() * 1000)
        # A partition applies only one command of an id.
        own_id = f"{self.id}/{self.offset}" if self.kind == ACCEPT_ALSO else self.id
        return AcceptCommand(own_id, self.subject, self.offset, from_ms, self.until_ms, self.undo)


class StateTopic:
    """One group's part of the topic."""

    def __init__(
        self,
        reader: TopicReader,
        topic: str,
        group: str,
        record_bytes: int = DEFAULT_BATCH_BYTES,
        *,
        compressed: bool = False,
    ) -> None:
        """`record_bytes` is the largest value that the topic is thought to take: after lz4, if `compressed`."""
        self._reader = reader
        self._topic = topic
        self._prefix = f"{group}/"
        count = len(reader.partitions(topic))
        self.writer = CheckpointWriter(topic, self._prefix, count, record_bytes, compressed=compressed)
        self._commands: dict[str, OperatorCommand] = {}
        self._commands_read_to = 0

    def read(self, partitions: Collection[int], *, settled: bool = True) -> dict[int, dict[str, bytes]]:
        """The live records of some source partitions, by the end of their key.

        With `settled` it reads to the high watermark, and so waits for the outcome of a predecessor's last transaction.
        """
        found: dict[int, dict[str, bytes]] = {partition: {} for partition in partitions}
        by_name = {str(partition): records for partition, records in found.items()}
        homes = {self.writer.home(partition) for partition in partitions}
        ends = self._reader.ends(self._topic, homes, stable=not settled)
        for key, value in self._own_records({home: range(ends[home]) for home in homes}):
            partition, _, rest = key.partition("/")
            if partition in by_name and value is None:
                by_name[partition].pop(rest, None)
            elif partition in by_name and value is not None:
                by_name[partition][rest] = value
        for number, records in found.items():
            self.writer.note_stored(number, records)
        return found

    def checkpoint(self, partition: int, records: Mapping[str, bytes]) -> Checkpoint | None:
        """From what `read` found. None only for a partition that has no state at all."""
        with reading(self._topic, f"{self._prefix}{partition}/", _REMEDY):
            return from_records(records)

    def progress(self, partition: int, records: Mapping[str, bytes]) -> Checkpoint | None:
        """The same without baselines, claims and accepted changes."""
        with reading(self._topic, f"{self._prefix}{partition}/", _REMEDY):
            return progress_from(records)

    def commands(self) -> list[OperatorCommand]:
        """Every command so far. Only the first call reads from the beginning."""
        end = self._reader.ends(self._topic, [OPERATORS_PARTITION])[OPERATORS_PARTITION]
        records = self._own_records({OPERATORS_PARTITION: range(self._commands_read_to, end)})
        for key, value in {key: value for key, value in records if key.startswith(_COMMAND_KEYS)}.items():
            if value is None:
                self._commands.pop(key, None)
                continue
            with reading(self._topic, self._prefix, "delete the order, by sending its key with a null value"):
                self._commands[key] = OperatorCommand(**dict(decoded(StoredOrder, key, value)))
        self._commands_read_to = end
        return list(self._commands.values())

    def output_for(self, command: OperatorCommand) -> Output:
        key = f"{self._prefix}order/{command.kind}/{command.partition}/{command.slot}"
        return Output(self._topic, encoded(StoredOrder.model_validate(command)), key.encode(), OPERATORS_PARTITION)

    def _own_records(self, spans: Mapping[int, range]) -> Iterator[tuple[str, bytes | None]]:
        prefix = self._prefix.encode()
        for chunk in self._reader.read(self._topic, spans):
            for message in chunk:
                if (key := message.key() or b"").startswith(prefix):
                    yield key[len(prefix) :].decode(errors="replace"), message.value()
