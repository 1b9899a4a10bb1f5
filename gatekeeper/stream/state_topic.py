"""The compacted state topic: where each record goes, restoring from it, and the orders that people leave in it."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass

from gatekeeper.stream.checkpoint import Checkpoint, changes, unversioned, versioned
from gatekeeper.stream.log_reader import LogReader
from gatekeeper.stream.output import Output

RESUME, ACCEPT = "resume", "accept"
_ORDERS_PARTITION = 0


@dataclass(frozen=True)
class Order:
    """Something that a person told a group's gates to do. A later one of the same kind and subject replaces it."""

    kind: str
    partition: int
    offset: int
    """That of the halt, or where the incident opened. It makes an order harmless once it is out of date."""
    by: str
    at: str
    subject: str = ""
    """The field whose drift is accepted. The rest is for such orders only."""
    id: str = ""
    until_ms: int | None = None
    undo: bool = False
    note: str = ""


class StateTopic:
    """One group's part of the topic."""

    def __init__(self, reader: LogReader, topic: str, group: str) -> None:
        self._reader = reader
        self._topic = topic
        self._prefix = f"{group}/"
        self._count = len(reader.partitions(topic))
        self._orders: dict[str, Order] = {}
        self._orders_read_to = 0

    def home(self, partition: int) -> int:
        """The partition of the state topic that holds a source partition's state."""
        return partition % self._count

    def read(self, partitions: Collection[int], *, settled: bool = True) -> dict[int, dict[str, bytes]]:
        """The live records of some source partitions, by the end of their key.

        With `settled` it reads to the high watermark, and so waits for the outcome of a predecessor's last transaction.
        """
        found: dict[int, dict[str, bytes]] = {partition: {} for partition in partitions}
        by_name = {str(partition): records for partition, records in found.items()}
        homes = {self.home(partition) for partition in partitions}
        ends = self._reader.ends(self._topic, homes, stable=not settled)
        for key, value in self._own_records({home: range(ends[home]) for home in homes}):
            partition, _, rest = key.partition("/")
            if partition in by_name and value is None:
                by_name[partition].pop(rest, None)
            elif partition in by_name and value is not None:
                by_name[partition][rest] = value
        return found

    def outputs(self, partition: int, old: Checkpoint | None, new: Checkpoint, stale: Collection[str]) -> list[Output]:
        """What a transaction has to write. `stale` are keys left from a state that was given up."""
        records: dict[str, bytes | None] = {**dict.fromkeys(stale), **dict(changes(old, new))}
        home = self.home(partition)
        return [
            Output(self._topic, value, f"{self._prefix}{partition}/{key}".encode(), home)
            for key, value in records.items()
        ]

    def orders(self) -> list[Order]:
        """Every order so far. Only the first call reads from the beginning."""
        end = self._reader.ends(self._topic, [_ORDERS_PARTITION])[_ORDERS_PARTITION]
        for key, value in self._own_records({_ORDERS_PARTITION: range(self._orders_read_to, end)}):
            if key.startswith("order/") and value:
                self._orders[key] = Order(**unversioned(value))
        self._orders_read_to = end
        return list(self._orders.values())

    def output_for(self, order: Order) -> Output:
        key = f"{self._prefix}order/{order.kind}/{order.partition}/{order.subject}"
        return Output(self._topic, versioned(vars(order)), key.encode(), _ORDERS_PARTITION)

    def _own_records(self, spans: Mapping[int, range]) -> Iterator[tuple[str, bytes | None]]:
        prefix = self._prefix.encode()
        for chunk in self._reader.read(self._topic, spans):
            for message in chunk:
                if (key := message.key() or b"").startswith(prefix):
                    yield key[len(prefix) :].decode(errors="replace"), message.value()
