"""Records on their way out to a topic: one, or many as columns."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from gatekeeper.columns.byte_column import ByteColumn, Numbers
from gatekeeper.columns.header_column import HeaderColumn, Headers

_MOST_IN_A_RUN = 2000
_FEWEST_IN_A_RUN = 10
"""On average. Beginning a run costs about as much as writing this many records singly."""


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


class Numbered(NamedTuple):
    """Values that are all one text, each with a number after it."""

    prefix: bytes
    numbers: Numbers


@dataclass(frozen=True)
class Copies:
    """Many records from one partition to another. Every column has an item for each of them."""

    topic: str
    partition: int
    source_partition: int
    offsets: Numbers
    """In the source."""
    timestamps_ms: Numbers
    keys: ByteColumn
    values: ByteColumn
    headers: HeaderColumn
    dropped: frozenset[str]
    """The names of the headers that are left out."""
    added: Mapping[str, ByteColumn | Numbered]
    """By name, the headers that follow a record's own. It does not get one whose value is None."""
    instead: Mapping[int, Output] = field(default_factory=dict)
    """By their place, the few that are written otherwise than the columns say."""

    def __len__(self) -> int:
        return len(self.offsets)

    def runs(self) -> Iterator[range | Output]:
        """In order, the places of records that go out as columns, and the records that go singly."""
        if len(self.instead) * _FEWEST_IN_A_RUN > len(self):
            yield from map(self.instead.get, range(len(self)), self.outputs(slice(None)))
            return
        start = 0
        for stop in (*sorted(self.instead), len(self)):
            yield from (range(at, min(stop, at + _MOST_IN_A_RUN)) for at in range(start, stop, _MOST_IN_A_RUN))
            if stop < len(self):
                yield self.instead[stop]
            start = stop + 1

    def outputs(self, places: slice | Numbers) -> Iterator[Output]:
        """As the columns describe them. The compiled transport does the same in produce.c, and has to agree."""
        topic, partition, source_partition, dropped = self.topic, self.partition, self.source_partition, self.dropped
        added = zip(*(_headers(name, values, places) for name, values in self.added.items()), strict=True)
        numbers = self.offsets[places].tolist(), self.timestamps_ms[places].tolist()
        rows = zip(*numbers, self.keys[places], self.values[places], self.headers[places], added, strict=True)
        for offset, timestamp_ms, key, value, own, more in rows:
            headers = [header for header in own if header[0] not in dropped] if own else []
            headers += filter(None, more)
            yield Output(topic, value, key, partition, timestamp_ms, headers, (source_partition, offset))


def one_by_one(outputs: Sequence[Output | Copies]) -> Iterator[Output]:
    for each in outputs:
        for run in each.runs() if isinstance(each, Copies) else (each,):
            if isinstance(run, Output):
                yield run
            elif isinstance(each, Copies):
                yield from each.outputs(slice(run.start, run.stop))


def _headers(name: str, values: ByteColumn | Numbered, places: slice | Numbers) -> list[tuple[str, bytes] | None]:
    if isinstance(values, Numbered):
        prefix = values.prefix
        return [(name, b"%b%d" % (prefix, number)) for number in values.numbers[places].tolist()]
    return [None if value is None else (name, value) for value in values[places]]
