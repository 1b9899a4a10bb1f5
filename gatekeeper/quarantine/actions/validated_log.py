"""Finding a source record's place in the validated topic."""

from collections.abc import Generator, Mapping
from contextlib import closing
from typing import Any

from gatekeeper.contract.model import Topics
from gatekeeper.kafka import headers as gate_headers
from gatekeeper.kafka.log_reader import LogReader
from gatekeeper.kafka.records import Message, headers_of, number

_SCAN_OFFSETS = 20_000
"""Reading this many costs less than looking for a better place to begin."""
_PROBE_OFFSETS = 200


class ValidatedLog:
    """One partition. A position is an offset of the validated topic, and an offset is one of the source."""

    def __init__(self, reader: LogReader, topics: Topics, partition: int) -> None:
        self._reader, self._topic, self._partition = reader, topics.validated, partition
        self._prefix = f"{topics.source}/{partition}/".encode()

    def source_offset(self, message: Message) -> int:
        """-1 for a record that no gate of this source wrote."""
        return self._offset_in(dict(headers_of(message) or ()))

    def _offset_in(self, headers: Mapping[str, bytes | None]) -> int:
        place = headers.get(gate_headers.SOURCE) or b""
        digits = place[len(self._prefix) :]
        return int(digits) if place.startswith(self._prefix) and digits.isdigit() and len(digits) < 19 else -1

    def forwarded(self, positions: range) -> Generator[list[tuple[int, Message]], None, None]:
        """In chunks, the records that a gate wrote and no redrive, each with its offset. These are in order."""
        chunks: Any = self._reader.read(self._topic, {self._partition: positions})
        with closing(chunks):
            for chunk in chunks:
                with_headers = ((one, dict(headers_of(one) or ())) for one in chunk)
                own = (
                    (self._offset_in(headers), one)
                    for one, headers in with_headers
                    if gate_headers.REDRIVEN not in headers
                )
                if found := [(offset, one) for offset, one in own if offset >= 0]:
                    yield found

    def first_in(self, positions: range, least_offset: int = 0) -> tuple[int, int] | None:
        """The position and the offset of the first forwarded record from `least_offset` on."""
        with closing(self.forwarded(positions)) as chunks:
            found = ((number(one.offset()), at) for chunk in chunks for at, one in chunk if at >= least_offset)
            return next(found, None)

    def position_before(self, offset: int, positions: range) -> int:
        """One that no record from this offset on precedes. The gate writes in order, so it is found by halving."""
        low, high = positions.start, positions.stop
        while high - low > _SCAN_OFFSETS:
            middle = (low + high) // 2
            found = self.first_in(range(middle, middle + _PROBE_OFFSETS))
            if found and found[1] < offset:
                low = middle
            else:
                high = middle
        return low
