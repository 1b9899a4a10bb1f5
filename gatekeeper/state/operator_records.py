"""Reading what operators have left in the state topic: commands, decisions and pages of the ledger."""

from collections.abc import Iterable, Iterator, Mapping
from typing import TypeVar

from gatekeeper.errors import Outage
from gatekeeper.kafka.log_reader import LogReader
from gatekeeper.state.format import UnreadableRecord, decoded, reading
from gatekeeper.state.topic import OPERATORS_PARTITION
from gatekeeper.stored_model import Stored

KeyedRecords = list[tuple[str, bytes | None]]
_REMEDY = "if no command of an operator wrote it, delete it by sending its key with a null value"
_Model = TypeVar("_Model", bound=Stored)


def read_operator_records(
    reader: LogReader, topic: str, prefixes: Iterable[str], *, settled: bool = False
) -> KeyedRecords:
    """The records whose keys have one of the prefixes, oldest first, overwritten ones included.

    Where an open transaction hides the end of the partition, `settled` raises Outage. Without it, the records before
    that transaction will do.
    """
    wanted = tuple(prefix.encode() for prefix in prefixes)

    def records(stable: bool) -> KeyedRecords:
        end = reader.ends(topic, [OPERATORS_PARTITION], stable=stable)[OPERATORS_PARTITION]
        return [
            (key.decode(errors="replace"), message.value())
            for chunk in reader.read(topic, {OPERATORS_PARTITION: range(end)})
            for message in chunk
            if (key := message.key() or b"").startswith(wanted)
        ]

    if reader.partition_count(topic) is None:
        return []
    try:
        return records(stable=False)
    except Outage:
        if settled:
            raise
        return records(stable=True)


def parsed(
    records: KeyedRecords, topic: str, models: Mapping[str, type[_Model]], *, skip_damaged: bool = False
) -> Iterator[tuple[str, _Model]]:
    """Each record as the model for its key's prefix. A damaged one is an error, unless it was deleted or replaced."""
    latest = dict(records)
    for key, value in records:
        model = next((model for prefix, model in models.items() if key.startswith(prefix)), None)
        with reading(topic, "", _REMEDY):
            try:
                if model and value is not None:
                    yield key, decoded(model, key, value)
            except UnreadableRecord:
                if value == latest[key] and not skip_damaged:
                    raise
