"""The values of flags that are more than a word or a number."""

from datetime import UTC, datetime

from gatekeeper.errors import UnusableInput


def parse_time_ms(text: str, flag: str) -> int:
    """An ISO 8601 time, taken as UTC where it has no zone, or a duration before now."""
    from gatekeeper.contract.literals import parse_duration

    try:
        # Milliseconds since 1970 would read as a date in the eighteenth century.
        moment = datetime.fromisoformat("" if text.isdecimal() and len(text) > 8 else text)
    except ValueError:
        try:
            moment = datetime.now(UTC) - parse_duration(text)
        except ValueError:
            hint = "write 2026-01-31T08:00:00Z, or how long ago, such as 2h"
            raise UnusableInput(f"{flag} {text!r} is not a time", hint) from None
    return max(0, round(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() * 1000))


def parse_address(text: str, flag: str) -> tuple[str, int]:
    """HOST:PORT. Without a host it is loopback."""
    host, _, port = text.rpartition(":")
    if not port.isdecimal() or int(port) > 65_535:
        raise UnusableInput(f"{flag} {text!r} is not an address", "write HOST:PORT, such as 0.0.0.0:9464")
    return host.strip("[]") or "127.0.0.1", int(port)
