"""Walks a body's bytes to say what the library does not: where it is damaged, and how many values it holds.

It is slow, and so sees only bodies that the library has refused, that have unknown fields, or that may be too large.
"""

from functools import lru_cache

from gatekeeper.columns.columns import EACH, TOO_MANY_VALUES, FieldPath, as_text, path_text
from gatekeeper.findings.finding import Finding
from gatekeeper.findings.record_kinds import ReadingKind
from gatekeeper.formats.protobuf.model import (
    EIGHT_BYTES,
    FOUR_BYTES,
    GROUP_END,
    GROUP_START,
    VARINT,
    WITH_LENGTH,
    Member,
    MessageType,
)
from gatekeeper.limits import MAX_MESSAGE_DEPTH, MAX_RECORD_VALUES

_WIDTHS = {EIGHT_BYTES: 8, FOUR_BYTES: 4}
_FORMS = {
    VARINT: "a varint",
    EIGHT_BYTES: "8 bytes",
    WITH_LENGTH: "a length and bytes",
    GROUP_START: "a group",
    FOUR_BYTES: "4 bytes",
}
_CONTINUED = bytes(range(0x80, 0x100))
_CUT = "it ends in the middle of a value"
_NO_FIELDS = MessageType("")


def fault_in(message: MessageType, body: bytes) -> Finding | None:
    try:
        _BodyScan(body).fields(message, 0, len(body), (), 0, None)
    except _ScanStopped as stop:
        return stop.fault
    return None


@lru_cache(256)
def malformed(path: FieldPath, problem: str) -> Finding:
    """Records that share one finding are judged and worded together."""
    return ReadingKind.MALFORMED_BODY.finding(path_text(path[:8]) if path else None, problem=problem)


class _ScanStopped(Exception):
    def __init__(self, fault: Finding) -> None:
        self.fault = fault


class _BodyScan:
    def __init__(self, data: bytes) -> None:
        self._data = data
        self._values = 0

    def fields(self, message: MessageType, at: int, end: int, path: FieldPath, depth: int, group: int | None) -> int:
        """Passes over one message, and gives the place after it."""
        if depth > MAX_MESSAGE_DEPTH:
            raise _ScanStopped(malformed(path, f"it is nested more than {MAX_MESSAGE_DEPTH} levels deep"))
        # A parsed message has room for all of its fields, however few are written.
        self._count(len(message.members))
        while at < end:
            tag, at = self._varint(at, end, path)
            number, wire_type = tag >> 3, tag & 7
            if wire_type == GROUP_END and number == group:
                return at
            if not 0 < number < 2**29 or wire_type not in _FORMS:
                raise _ScanStopped(malformed(path, "it has bytes that start no field"))
            member = message.by_number.get(number)
            here = (*path, *message.steps_to(member)) if member else path
            if member and wire_type != member.wire_type and not _is_packed_run(member, wire_type):
                problem = f"field {number} is {member.description}, and is written as {_FORMS[wire_type]}"
                raise _ScanStopped(malformed(here, f"{problem}, so consumers would take it for not set"))
            if member is None or member.repeated:
                self._count(1)
            at = self._value(member, tag, at, end, here, depth)
        if group is not None:
            raise _ScanStopped(malformed(path, _CUT))
        return at

    def _value(self, member: Member | None, tag: int, at: int, end: int, path: FieldPath, depth: int) -> int:
        wire_type = tag & 7
        if wire_type == VARINT:
            return self._varint(at, end, path)[1]
        inside = (*path, EACH) if member and member.repeated else path
        if wire_type == GROUP_START:
            return self.fields((member and member.message) or _NO_FIELDS, at, end, inside, depth + 1, tag >> 3)
        size, at = (_WIDTHS[wire_type], at) if wire_type in _WIDTHS else self._varint(at, end, path)
        if at + size > end:
            raise _ScanStopped(malformed(path, _CUT))
        if member and member.message:
            self.fields(member.message, at, at + size, inside, depth + 1, None)
        elif member and member.type == "string" and as_text(self._data[at : at + size]) is None:
            raise _ScanStopped(malformed(inside, "a string is not UTF-8"))
        elif member and _is_packed_run(member, wire_type):
            run, width = self._data[at : at + size], _WIDTHS.get(member.wire_type)
            if size % width if width else run[-1:] >= b"\x80":
                raise _ScanStopped(malformed(inside, _CUT))
            self._count((size // width if width else len(run.translate(None, _CONTINUED))) - 1)
        return at + size

    def _varint(self, at: int, end: int, path: FieldPath) -> tuple[int, int]:
        if at < end and (first := self._data[at]) < 0x80:
            return first, at + 1
        number = 0
        for place, byte in enumerate(self._data[at : min(end, at + 10)]):
            number |= (byte & 0x7F) << 7 * place
            if byte < 0x80:
                return number, at + place + 1
        raise _ScanStopped(malformed(path, _CUT if at + 10 > end else "a number is longer than 64 bits"))

    def _count(self, values: int) -> None:
        self._values += values
        if self._values > MAX_RECORD_VALUES:
            raise _ScanStopped(TOO_MANY_VALUES)


def _is_packed_run(member: Member, wire_type: int) -> bool:
    return member.repeated and wire_type == WITH_LENGTH and member.wire_type not in (WITH_LENGTH, GROUP_START)
