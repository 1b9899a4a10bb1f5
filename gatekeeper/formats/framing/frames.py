"""What every framing gives: each value's schema id, and where its body starts."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple
from uuid import UUID

import numpy as np

from gatekeeper.columns.byte_column import ByteColumn, Numbers, rows_by_number
from gatekeeper.columns.header_column import HeaderColumn
from gatekeeper.columns.header_column import Headers as Headers
from gatekeeper.findings.finding import Finding
from gatekeeper.findings.record_kinds import ReadingKind
from gatekeeper.formats.interface import MessageChoice

TOMBSTONE = ReadingKind.TOMBSTONE.finding()
SCHEMA_ID_HEADER = "__value_schema_id"
GLOBAL_ID_HEADER, CONTENT_ID_HEADER = "apicurio.value.globalId", "apicurio.value.contentId"
MESSAGE_TYPE_HEADER, ENCODING_HEADER = "apicurio.protobuf.type", "apicurio.value.encoding"
ID_HEADERS = frozenset({SCHEMA_ID_HEADER, GLOBAL_ID_HEADER, CONTENT_ID_HEADER})
FRAME_HEADERS = ID_HEADERS | {MESSAGE_TYPE_HEADER, ENCODING_HEADER}
"""The headers that some framing reads."""


class GlobalId(int):
    """Apicurio's id of a version. It equals no plain number, since the content with that id may be another schema."""

    def __eq__(self, other: object) -> bool:
        return isinstance(other, GlobalId) and int(self) == int(other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    __hash__ = int.__hash__


SchemaId = int | UUID


class Head(NamedTuple):
    """All that a frame says."""

    schema_id: SchemaId | None
    """None where values have no schema."""
    body_start: int
    choice: MessageChoice | None = None


class Framed(NamedTuple):
    schema_id: SchemaId | None
    value: bytes
    """With its body unpacked, if the producer compressed it."""
    body_start: int
    choice: MessageChoice | None = None

    @property
    def head(self) -> Head:
        return Head(self.schema_id, self.body_start, self.choice)


class Grouped(NamedTuple):
    """The values of a batch, grouped by their frames."""

    values: ByteColumn
    """With each body unpacked, if the producer compressed it."""
    rows: Mapping[Head, Sequence[int]]
    """In ascending order."""
    faults: Mapping[int, Finding]

    @classmethod
    def of(cls, frames: Sequence[Framed | Finding]) -> "Grouped":
        values = [None if isinstance(frame, Finding) else frame.value for frame in frames]
        return cls(ByteColumn.of(values), *_grouped({}, enumerate(frames)))

    @property
    def rows_by_id(self) -> list[tuple[SchemaId, Sequence[int]]]:
        """An id comes once for each form of frame that has it."""
        return [(head.schema_id, rows) for head, rows in self.rows.items() if head.schema_id is not None]

    @property
    def schema_ids(self) -> list[SchemaId]:
        return list(dict.fromkeys(schema_id for schema_id, _ in self.rows_by_id))


class Framing(ABC):
    """One way in which producers attach a schema id to a body."""

    prefix_bytes: int
    """The length of its usual frame."""
    may_be_packed = False
    """Whether a producer can compress a body."""

    @abstractmethod
    def read(self, value: bytes | None, headers: Headers | None = None) -> Framed | Finding: ...

    def prefixes(self, values: ByteColumn, headers: Headers) -> ByteColumn:
        """Of values that all come with these frame headers, the first bytes that seem to hold each one's frame."""
        return values.first_bytes(self.prefix_bytes)

    def head_in(self, prefix: bytes, headers: Headers) -> Head | None:
        """What `read` would say of every value with one of those prefixes, or None if that depends on the rest."""
        frame = self.read(prefix, headers)
        return frame.head if isinstance(frame, Framed) and frame.body_start == len(prefix) else None

    @abstractmethod
    def write(self, schema_id: SchemaId | None, choice: MessageChoice | None, body: bytes) -> bytes:
        """A value in the usual frame. `choice` is that of the body's schema, which names it in every way."""

    def rewrite(
        self, old: Framed, headers: Headers, schema_id: SchemaId | None, choice: MessageChoice | None, body: bytes
    ) -> tuple[bytes, Headers]:
        """A value and its headers under another schema, with the id where the old record had its own."""
        return self.write(schema_id, choice, body), headers

    def packed(self, value: bytes) -> bytes:
        """A `Framed.value`, perhaps with a changed body, as it goes on a topic."""
        return value

    def unpacked_sizes(self, values: Sequence[bytes | None]) -> Numbers:
        """How much memory `read` will need for each, besides itself."""
        return np.zeros(len(values), np.int64)

    def group(
        self, values: Sequence[bytes | None], faults: Mapping[int, Finding], headers: HeaderColumn | None = None
    ) -> Grouped:
        """As if each row had been read, but those with known `faults`. A frame that many share is read only once."""
        column, shared, singly = ByteColumn.of(values), defaultdict(list), []
        for head, rows in self._rows_by_head(column, np.delete(np.arange(len(column)), [*faults]), headers):
            if head is None:
                singly += rows.tolist()
            else:
                shared[head].append(rows)
        frames = {row: self.read(column[row], headers[row] if headers else None) for row in singly} | dict(faults)
        if self.may_be_packed:
            column = column.replaced({row: each.value for row, each in frames.items() if isinstance(each, Framed)})
        rows_by_head = {head: _ascending(parts) for head, parts in shared.items()}
        return Grouped(column, *_grouped(rows_by_head, sorted(frames.items())))

    def _rows_by_head(
        self, values: ByteColumn, rows: Numbers, headers: HeaderColumn | None
    ) -> Iterator[tuple[Head | None, Numbers]]:
        """None comes with rows that have to be read one at a time."""
        codes = headers.codes_by(FRAME_HEADERS)[rows] if headers else 0 * rows
        for _, places in rows_by_number(codes):
            if len(alike := rows[places]) == 1:
                yield None, alike
                continue
            own = (headers[alike.item(0)] if headers else None) or []
            prefixes = self.prefixes(values[alike], own)
            for first, same in rows_by_number(prefixes.codes()):
                yield None if prefixes[first] is None else self.head_in(prefixes[first], own), alike[same]


def _grouped(
    shared: Mapping[Head, Sequence[int]], frames: Iterable[tuple[int, Framed | Finding]]
) -> tuple[dict[Head, Sequence[int]], dict[int, Finding]]:
    """Joins rows that are grouped already with others that were read one at a time."""
    others, faults = defaultdict(list), {}
    for row, frame in frames:
        if isinstance(frame, Finding):
            faults[row] = frame
        else:
            schema_id, _, start, choice = frame
            others[schema_id, start, choice].append(row)
    joined = {Head(*head): sorted([*shared.get(Head(*head), ()), *rows]) for head, rows in others.items()}
    return dict(sorted({**shared, **joined}.items(), key=lambda item: item[1][0])), faults


def _ascending(parts: list[Numbers]) -> Sequence[int]:
    rows = np.sort(np.concatenate(parts)) if parts[1:] else parts[0]
    run = range(rows[0], rows[-1] + 1)
    return run if len(run) == len(rows) else rows.tolist()
