"""Finding the records of given source offsets in a gate's output topic, with a bounded amount of reading."""

from bisect import bisect_left, insort
from collections.abc import Generator, Iterable
from contextlib import closing
from typing import NamedTuple

from gatekeeper.kafka import headers as gate_headers
from gatekeeper.kafka.log_reader import LogReader
from gatekeeper.kafka.records import Message, headers_of, number

_MOST_TRIES = 64
_EARLY_POSITIONS = 150
"""A guess starts this much early, since reading on costs less than seeking again."""
_SCAN_RECORDS, _SCAN_BYTES = 1000, 2**21
"""With this much read and the offsets not reached, a better guess is made."""
_MOST_RECORDS, _MOST_BYTES = 200_000, 2**28


class _OutputMark(NamedTuple):
    offset: int
    position: int


def messages_in(reader: LogReader, topic: str, partition: int, offsets: range) -> Generator[Message, None, None]:
    """Close it to free the reader."""
    chunks: Iterable[list[Message]] = reader.read(topic, {partition: offsets})
    assert isinstance(chunks, Generator)
    with closing(chunks):
        for chunk in chunks:
            yield from chunk


class OutputLog:
    """What a gate wrote to one partition from one partition of its source, which is in the order of the source.

    A position is an offset of the output topic, and an offset is one of the source.
    """

    def __init__(self, reader: LogReader, topic: str, partition: int, stored: range, source: str, known: range) -> None:
        """`source` is `TOPIC/PARTITION`, and `known` has the offsets that it can ever have had."""
        self._reader, self._topic, self._partition, self.stored = reader, topic, partition, stored
        self._prefix, self._known = f"{source}/".encode(), known
        self._seen: list[_OutputMark] = []
        """In order. Each search starts from the nearest."""
        self._records_left, self._bytes_left = _MOST_RECORDS, _MOST_BYTES

    def first_offset(self) -> int | None:
        """None where it has no record, or none was found."""
        with closing(self._own(self.stored)) as own:
            for offset, message in own:
                insort(self._seen, _OutputMark(offset, number(message.offset())))
                return offset
        return None

    def between(self, offsets: range) -> dict[int, Message] | None:
        """By their offsets. None where it could not be found out."""
        at = bisect_left(self._seen, (offsets.start, -1))
        low = self._seen[at - 1] if at else _OutputMark(self._known.start, self.stored.start)
        high = self._seen[at] if at < len(self._seen) else _OutputMark(self._known.stop, self.stored.stop)
        for attempt in range(_MOST_TRIES):
            # Halving in turn bounds the search where the records are spread unevenly.
            halves = attempt % 2 and high.position - low.position > _SCAN_RECORDS
            share = 0.5 if halves else min(1, (offsets.start - low.offset) / max(1, high.offset - low.offset))
            guess = low.position + max(0, int(share * (high.position - low.position)) - _EARLY_POSITIONS)
            found, last = self._scan(guess, offsets, 1 if halves else _SCAN_RECORDS, is_lowest=guess == low.position)
            if self._is_spent:
                return None
            if last:
                insort(self._seen, last)
            if found is None:
                high = _OutputMark((last or high).offset, guess)
            elif last and last.offset < offsets.start:
                low = last._replace(position=last.position + 1)
            else:
                return found
        return None

    def _scan(
        self, position: int, offsets: range, most_early: int, *, is_lowest: bool
    ) -> tuple[dict[int, Message] | None, _OutputMark | None]:
        """The records, or None where some of them may lie before the position. Also where it stopped before the end."""
        found: dict[int, Message] | None = {} if is_lowest else None
        early_bytes = 0
        with closing(self._own(range(position, self.stored.stop))) as own:
            for count, (offset, message) in enumerate(own, 1):
                if found is None and offset <= offsets.start:
                    found = {}
                early_bytes += len(message)
                is_far = offset < offsets.start and (count >= most_early or early_bytes > _SCAN_BYTES)
                if found is None or is_far or offset >= offsets.stop:
                    return found, _OutputMark(offset, number(message.offset()))
                if offset in offsets:
                    found[offset] = message
        return found, None

    @property
    def _is_spent(self) -> bool:
        return self._records_left < 0 or self._bytes_left < 0

    def _own(self, positions: range) -> Generator[tuple[int, Message], None, None]:
        """Without what other partitions or other writers put there. A release is out of order, so it is left out."""
        if self._is_spent or not positions:
            return
        with closing(messages_in(self._reader, self._topic, self._partition, positions)) as messages:
            for message in messages:
                self._records_left, self._bytes_left = self._records_left - 1, self._bytes_left - len(message)
                if self._is_spent:
                    return
                headers = dict(headers_of(message) or ())
                place = headers.get(gate_headers.SOURCE) or b""
                digits = place.removeprefix(self._prefix)
                is_released = gate_headers.REDRIVEN in headers and gate_headers.REASON not in headers
                if digits != place and digits.isdigit() and len(digits) < 19 and not is_released:
                    yield int(digits), message
