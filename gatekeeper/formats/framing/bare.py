"""No framing at all: the value is the body, as plain JSON is sent."""

from gatekeeper.findings.finding import Finding
from gatekeeper.formats.framing.frames import TOMBSTONE, Framed, Framing, Head, Headers, SchemaId
from gatekeeper.formats.framing.lookalikes import framing_seen, other_framing
from gatekeeper.formats.interface import MessageChoice
from gatekeeper.formats.wire import PLAIN_JSON, FramingName

_WHOLE_VALUE = Head(None, 0)


class NoFraming(Framing):
    prefix_bytes = 1

    def read(self, value: bytes | None, headers: Headers | None = None) -> Framed | Finding:
        if value is None:
            return TOMBSTONE
        # A consumer of plain JSON can read JSON whatever its headers say.
        seen = framing_seen(value, None) or framing_seen(value, headers)
        return Framed(None, value, 0) if seen in (None, FramingName.NONE) else other_framing(seen, PLAIN_JSON)

    def head_in(self, prefix: bytes, headers: Headers) -> Head | None:
        return _WHOLE_VALUE if prefix in (b"{", b"[") else None

    def write(self, schema_id: SchemaId | None, choice: MessageChoice | None, body: bytes) -> bytes:
        return body
