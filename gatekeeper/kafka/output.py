"""Records on their way to a topic."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from gatekeeper.kafka.records import Headers


class Output(NamedTuple):
    topic: str
    value: bytes | None
    key: bytes | None
    partition: int
    timestamp_ms: int = 0
    """0 means now."""
    headers: Headers | None = None
    source: tuple[int, int] | None = None
    """The partition and offset that it is a copy of."""


Copy = tuple[bytes | None, bytes | None, int, Headers, int]
"""A value, a key, a timestamp, headers, and the offset in the source."""


class Copies(NamedTuple):
    """Many records from one partition to another. Each is put together only as it is sent, which keeps it cheap."""

    topic: str
    partition: int
    source_partition: int
    records: Callable[[], Iterable[Copy]]

    def output(self, copy: Copy) -> Output:
        value, key, timestamp_ms, headers, offset = copy
        return Output(self.topic, value, key, self.partition, timestamp_ms, headers, (self.source_partition, offset))


def one_by_one(outputs: Sequence[Output | Copies]) -> Iterator[Output]:
    for each in outputs:
        yield from map(each.output, each.records()) if isinstance(each, Copies) else (each,)
