"""A record on its way to a topic."""

from typing import NamedTuple

from gatekeeper.stream.records import Headers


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
