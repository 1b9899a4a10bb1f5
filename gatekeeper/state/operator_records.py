"""Reading what operators have left in the state topic: commands, decisions and pages of the ledger."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import TypeVar

from gatekeeper.contract.profile_format import Stored
from gatekeeper.errors import Outage
from gatekeeper.kafka.log_reader import LogReader
from gatekeeper.state.format import UnreadableRecord, decoded, reading
from gatekeeper.state.topic import OPERATORS_PARTITION

KeyedRecords = Iterable[tuple[str, bytes | None]]
_REMEDY = "if no command of an operator wrote it, delete it by sending its key with a null value"
_Model = TypeVar("_Model", bound=Stored)
_Result = TypeVar("_Result")


def read_operator_records(
    reader: LogReader,
    topic: str,
    prefixes: Iterable[str],
    into: Callable[[KeyedRecords], _Result],
    *,
    settled: bool = False,
) -> _Result:
    """Give `into` the records whose keys have one of the prefixes, oldest first, overwritten ones included.

    Where an open transaction hides the end of the partition, `settled` raises Outage. Without it, the records before
    that transaction will do.
    """
    wanted = tuple(prefix.encode() for prefix in prefixes)

    def records(stable: bool) -> KeyedRecords:
        end = reader.ends(topic, [OPERATORS_PARTITION], stable=stable)[OPERATORS_PARTITION]
        for chunk in reader.read(topic, {OPERATORS_PARTITION: range(end)}):
            for message in chunk:
                if (key := message.key() or b"").startswith(wanted):
                    yield key.decode(errors="replace"), message.value()

    if reader.partition_count(topic) is None:
        return into(())
    try:
        return into(records(stable=False))
    except Outage:
        if settled:
            raise
        return into(records(stable=True))


def parsed(records: KeyedRecords, topic: str, models: Mapping[str, type[_Model]]) -> Iterator[tuple[str, _Model]]:
    """Each record as the model for its key's prefix. A damaged one is an error, unless it was deleted or replaced."""
    damaged: dict[str, UnreadableRecord] = {}
    for key, value in records:
        damaged.pop(key, None)
        model = next((model for prefix, model in models.items() if key.startswith(prefix)), None)
        try:
            if model and value is not None:
                yield key, decoded(model, key, value)
        except UnreadableRecord as error:
            damaged[key] = error
    with reading(topic, "", _REMEDY):
        for problem in damaged.values():
            raise problem
