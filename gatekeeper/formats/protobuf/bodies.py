"""Parses bodies to messages, and refuses those that a consumer would fail on, or would read with a field missing."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from itertools import chain
from typing import Any

from google.protobuf.message import DecodeError, EncodeError
from google.protobuf.message_factory import GetMessageClass
from google.protobuf.unknown_fields import UnknownFieldSet

from gatekeeper.columns.columns import EACH, FieldPath
from gatekeeper.findings.finding import Finding
from gatekeeper.findings.guesses import GuessKind
from gatekeeper.findings.record_kinds import ReadingKind
from gatekeeper.formats.protobuf.model import MessageType, reachable
from gatekeeper.formats.protobuf.scan import fault_in, malformed
from gatekeeper.formats.varints import as_varint
from gatekeeper.limits import MAX_MESSAGE_DEPTH, MAX_RECORD_VALUES

_UNREADABLE_BYTES = malformed((), "its bytes cannot be read")
_UNFRAMED = ReadingKind.NO_SCHEMA_ID.finding(
    guess=GuessKind.OTHER_FORMAT.guess(format="Protobuf written without a registry serializer")
)
_RUN_VALUES = 2 * MAX_RECORD_VALUES
_SEEN_DEPTH = 60
"""The library discards unknown fields only down to the 63rd level, and says nothing of the rest."""


class _ItemHeads(dict[int, bytes]):
    """By a body's size, what makes it one more item of a batch."""

    def __missing__(self, size: int) -> bytes:
        return b"\n" + as_varint(size)


_HEADS = _ItemHeads({size: b"\n" + as_varint(size) for size in range(2048)})


class BodyParser:
    def __init__(self, message: MessageType) -> None:
        self._message = message

    def runs(self, bodies: Sequence[bytes]) -> Iterator[slice]:
        """Splits a batch so that its parsed messages fit in memory, whatever the bodies hold."""
        room = _RUN_VALUES // self._values_per_byte
        start = size = 0
        if sum(map(len, bodies)) > room:
            for at, body in enumerate(bodies):
                if (size := size + len(body)) > room and at > start:
                    yield slice(start, at)
                    start, size = at, len(body)
        yield slice(start, len(bodies))

    def parse_all(
        self, bodies: Sequence[bytes], unknown_fields_fault: Callable[[bytes], Finding | None] = lambda _: None
    ) -> tuple[list[Any], dict[int, Finding]]:
        """The sound messages, perhaps without their unknown fields, and by position the faults of the others.

        `unknown_fields_fault` is asked about every sound body that has any.
        """
        if (messages := self._parse_together(bodies)) is not None:
            return messages, {}
        found = [self._parse_stripped(body, unknown_fields_fault) for body in bodies]
        faults = {at: each for at, each in enumerate(found) if type(each) is Finding}
        return [each for each in found if type(each) is not Finding], faults

    def parse(self, body: bytes) -> Any:
        """A message with all that the body holds, or a Finding."""
        found = self._parse_stripped(body)
        return found if type(found) is Finding else self._message.new.FromString(body)

    def unframed_fault(self, value: bytes) -> Finding | None:
        """Many runs of bytes parse as unknown fields, so only one that is all known fields is taken for a body."""
        parsed = self.parse(value)
        return _UNFRAMED if value and type(parsed) is not Finding and not strip_unknown_fields(parsed) else None

    def _parse_together(self, bodies: Sequence[bytes]) -> list[Any] | None:
        """One call to the library, which does for a batch where every body is plainly fine."""
        sizes = list(map(len, bodies))
        if max(sizes, default=0) > self._safe_bytes:
            return None
        joined = b"".join(chain.from_iterable(zip(map(_HEADS.__getitem__, sizes), bodies, strict=True)))
        try:
            batch = self._shallow_batch(joined)
            return None if batch is None or strip_unknown_fields(batch) else batch.f1[:]
        except EncodeError:
            return None

    def _shallow_batch(self, items: bytes) -> Any:
        """None where the items cannot be parsed, or one is too deep for `strip_unknown_fields` to see all of it."""
        heads, size = [], len(items)
        for _ in range(self._padding):
            heads.append(b"\x12" + as_varint(size))
            size += len(heads[-1])
        try:
            batch = self._batch_class.FromString(b"".join([*reversed(heads), items]))
        except DecodeError:
            return None
        for _ in heads:
            batch = batch.f2
        return batch

    def _parse_stripped(
        self, body: bytes, unknown_fields_fault: Callable[[bytes], Finding | None] | None = None
    ) -> Any:
        message = self._message
        scanned = len(body) > self._safe_bytes
        if scanned and (fault := fault_in(message, body)):
            return fault
        try:
            parsed = message.new.FromString(body)
            # A field under another wire type than its own is no error to the library, but an unknown field.
            suspect = has_unknown = strip_unknown_fields(parsed)
        except DecodeError:
            return fault_in(message, body) or _UNREADABLE_BYTES
        except EncodeError:
            unset = unset_required(message, parsed)
            lacking = malformed(unset, "the field is required, and is not set") if unset else _UNREADABLE_BYTES
            return fault_in(message, body) or lacking
        if suspect and self._is_flat:
            suspect = not message.by_number.keys().isdisjoint(unknown_numbers(message.new.FromString(body)))
        elif self._padding and len(body) > _SEEN_DEPTH and not suspect:
            suspect = self._shallow_batch(_HEADS[len(body)] + body) is None
        if suspect and not scanned and (fault := fault_in(message, body)):
            return fault
        return (unknown_fields_fault(body) if has_unknown and unknown_fields_fault else None) or parsed

    @cached_property
    def _is_flat(self) -> bool:
        return not any(member.message for member in self._message.members.values())

    @cached_property
    def _padding(self) -> int:
        """The levels to put around a batch, so that the library's limit refuses what is deeper than _SEEN_DEPTH."""
        level = {self._message}
        for _ in range(_SEEN_DEPTH):
            level = {member.message for holder in level for member in holder.members.values() if member.message}
        return MAX_MESSAGE_DEPTH - _SEEN_DEPTH if level else 0

    @cached_property
    def _batch_class(self) -> Any:
        return GetMessageClass(self._message.batch_descriptor)

    @cached_property
    def _values_per_byte(self) -> int:
        """At most. Two bytes can stand for a message with all of its fields."""
        members = (member for _, holder in reachable([self._message]) for member in holder.members.values())
        return 1 + max((len(member.message.members) for member in members if member.message), default=0) // 2

    @cached_property
    def _safe_bytes(self) -> int:
        """A body of up to this size cannot hold too many values."""
        return (MAX_RECORD_VALUES - len(self._message.members)) // self._values_per_byte


def strip_unknown_fields(parsed: Any) -> bool:
    """Says whether there were any, down to _SEEN_DEPTH. Raises EncodeError where a required field is not set."""
    size = len(parsed.SerializeToString())
    parsed.DiscardUnknownFields()
    return len(parsed.SerializePartialToString()) != size


def unknown_numbers(parsed: Any) -> list[int]:
    fields: Any = UnknownFieldSet(parsed)
    return [field.field_number for field in fields]


def unset_required(message: MessageType, parsed: Any) -> FieldPath | None:
    """The first required field that is not set."""
    for member in message.members.values():
        steps, value = message.steps_to(member), getattr(parsed, member.attribute)
        if member.required and not parsed.HasField(member.attribute):
            return steps or (member.name,)
        if member.message and (member.repeated or parsed.HasField(member.attribute)):
            for inner in value if member.repeated else [value]:
                if not inner.IsInitialized() and (below := unset_required(member.message, inner)):
                    return (*steps, *[EACH] * member.repeated, *below)
    return None
