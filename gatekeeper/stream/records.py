"""Kafka messages to frames and columns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from confluent_kafka import Message

from gatekeeper.avro.columns import Columns, Fault
from gatekeeper.avro.decoder import Decoder
from gatekeeper.avro.framing import SCHEMA_ID_HEADER, Framed, SchemaId, read_frame
from gatekeeper.reasons import Reason

MAX_RECORD_BYTES = 16 * 2**20
Headers = list[tuple[str, Any]]

_UNREADABLE: Headers = []
_BAD_HEADER = Fault(Reason.UNDECODABLE, "a header's name is not UTF-8, so this copy has none of the record's headers")
_OVER_LIMIT = Fault(Reason.TOO_LARGE, f"the value is over the gate's limit of {MAX_RECORD_BYTES:,} bytes")


def headers_of(message: Message) -> Headers | None:
    """None where they cannot be read, which the client reports in an odd way."""
    try:
        found: Any = message.headers()
    except (SystemError, UnicodeDecodeError):
        # The client keeps the list that it failed to finish, and touching that again crashes the interpreter.
        message.set_headers(_UNREADABLE)
        return None
    return None if found is _UNREADABLE else found or []


def size_of(message: Message) -> int:
    headers = headers_of(message)
    added = sum(len(name) + len(value or b"") for name, value in headers) if headers else 0
    return len(message) + len(message.key() or b"") + added


def frame_of(value: bytes | None, headers: Headers | None) -> Framed | Fault:
    if headers is None:
        return _BAD_HEADER
    if value is not None and len(value) > MAX_RECORD_BYTES:
        return _OVER_LIMIT
    if not headers:
        return read_frame(value)
    return read_frame(value, [text for name, text in headers if name == SCHEMA_ID_HEADER and text is not None])


@dataclass(frozen=True)
class Records:
    """Consecutive messages of one partition, with what is needed from them read once."""

    messages: Sequence[Message]
    offsets: list[Any]
    timestamps_ms: list[int]
    headers: list[Headers | None]
    frames: list[Framed | Fault]

    @classmethod
    def of(cls, messages: Sequence[Message], refused: Mapping[int, Fault] | None = None) -> "Records":
        """`refused` gives, by offset, the faults that only a broker could find."""
        offsets: list[Any] = [message.offset() for message in messages]
        headers = [headers_of(message) for message in messages]
        frames = [frame_of(message.value(), found) for message, found in zip(messages, headers, strict=True)]
        if refused:
            frames = [refused.get(offset, frame) for offset, frame in zip(offsets, frames, strict=True)]
        return cls(messages, offsets, [message.timestamp()[1] for message in messages], headers, frames)

    @property
    def schema_ids(self) -> Sequence[SchemaId]:
        return list(dict.fromkeys(frame.schema_id for frame in self.frames if isinstance(frame, Framed)))

    def columns(self, decoder: Decoder) -> Columns:
        timestamps_ms = [stamp if stamp >= 0 else None for stamp in self.timestamps_ms]
        keys = [message.key() for message in self.messages]
        return decoder.decode(self.frames).placed(self.offsets, timestamps_ms, keys)
