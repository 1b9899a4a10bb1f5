"""A selection of quarantined records as text, in the words that a command's flags and the console's search share."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from uuid import UUID

from gatekeeper.contract.literals import parse_duration
from gatekeeper.errors import UnusableInput
from gatekeeper.findings.reasons import Reason
from gatekeeper.kafka.headers import VERDICT_HEADERS
from gatekeeper.quarantine.entries import Selection, text_or_hex
from gatekeeper.quarantine.episode_names import WholeEpisode, checked_name, incident_of, named
from gatekeeper.wording import did_you_mean, exact_time_text

FILTERS = ("incident", "reason", "field", "partition", "offsets", "schema-id", "since", "until", "key", "header")


def selection_of(texts: Mapping[str, Sequence[str]]) -> Selection:
    """`texts` are by the names in FILTERS. Where they name an episode, pass the result through `with_episodes`."""
    since, until, offsets = (texts[name][-1] if texts.get(name) else None for name in ("since", "until", "offsets"))
    since_ms = None if since is None else parse_time_ms(since, "--since")
    until_ms = None if until is None else parse_time_ms(until, "--until")
    if since_ms is not None and until_ms is not None and since_ms >= until_ms:
        raise UnusableInput(f"--since {since} is not before --until {until}", "swap them, or remove one")
    first, last = (None, None) if offsets is None else _offsets(offsets)
    return Selection(
        since_ms,
        until_ms,
        frozenset(map(_reason, texts.get("reason", ()))),
        frozenset(texts.get("field", ())),
        frozenset(map(checked_name, texts.get("incident", ()))),
        frozenset(_bytes(key, "--key") for key in texts.get("key", ())),
        frozenset(map(_partition, texts.get("partition", ()))),
        first,
        last,
        frozenset(map(_schema_id, texts.get("schema-id", ()))),
        frozenset(map(_header, texts.get("header", ()))),
    )


def with_episodes(selection: Selection, known: Collection[WholeEpisode]) -> Selection:
    """With each `ID.SUFFIX` among its incidents looked up. Raises UnusableInput for one that is not `known`."""
    names = selection.incidents
    found = [each for name in sorted(names) for each in named(name, known)]
    episodes = frozenset(each for each in found if each.incident not in names)
    return replace(selection, incidents=frozenset(map(incident_of, names)), episodes=episodes)


def texts_of(selection: Selection) -> dict[str, list[str]]:
    """What gives the same selection again, at any later time. Filters that it does not use are left out."""
    ends = ["" if end is None else str(end) for end in (selection.first_offset, selection.last_offset)]
    texts = {
        "incident": selection.incident_names,
        "reason": sorted(map(str, selection.reasons)),
        "field": sorted(selection.fields),
        "partition": sorted(map(str, selection.partitions)),
        "offsets": ["..".join(ends)] if any(ends) else [],
        "schema-id": sorted(map(str, selection.schema_ids)),
        "since": [] if selection.since_ms is None else [exact_time_text(selection.since_ms)],
        "until": [] if selection.until_ms is None else [exact_time_text(selection.until_ms)],
        "key": sorted(map(text_or_hex, selection.keys)),
        "header": sorted(f"{name}={text_or_hex(value)}" for name, value in selection.headers),
    }
    return {name: own for name, own in texts.items() if own}


def parse_time_ms(text: str, flag: str) -> int:
    """An ISO 8601 time, taken as UTC where it has no zone, or a duration before now."""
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


def _partition(text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,10}", text):
        raise UnusableInput(f"--partition {text!r} is not a partition's number", "write such as 0")
    return int(text)


def _reason(text: str) -> Reason:
    try:
        return Reason(text)
    except ValueError:
        hint = did_you_mean(text, Reason, f"the reasons are {', '.join(Reason)}")
        raise UnusableInput(f"--reason {text!r} is not a reason", hint) from None


def _header(text: str) -> tuple[str, bytes]:
    name, has_value, value = text.partition("=")
    if not (name and has_value):
        raise UnusableInput(f"--header {text!r} is not NAME=VALUE", "write such as x-host=pod-2")
    if name in VERDICT_HEADERS:
        hint = "--header reads those of the producer; --reason, --field and --incident read the gate's"
        raise UnusableInput(f"--header {name} is one that the gate adds", hint)
    return name, _bytes(value, "--header")


def _bytes(text: str, flag: str) -> bytes:
    if not text.startswith("hex:"):
        return text.encode(errors="surrogateescape")
    try:
        return bytes.fromhex(text.removeprefix("hex:"))
    except ValueError:
        raise UnusableInput(
            f"{flag} {text!r} is not hexadecimal", "write two digits a byte, such as hex:00ff"
        ) from None


def _offsets(text: str) -> tuple[int | None, int | None]:
    match = re.fullmatch(r"([0-9]{1,19})?(\.\.([0-9]{1,19})?)?", text)
    if not match or not (match[1] or match[3]):
        raise UnusableInput(f"--offsets {text!r} is not a range of offsets", "write 7, 7..9, 7.. or ..9")
    first, last = (int(end) if end else None for end in (match[1], match[3] if match[2] else match[1]))
    if first is not None and last is not None and first > last:
        raise UnusableInput(f"--offsets {text} ends before it starts", f"write {last}..{first}")
    return first, last


def _schema_id(text: str) -> int | UUID:
    try:
        return int(text) if re.fullmatch(r"[0-9]{1,10}", text) else UUID(text)
    except ValueError:
        raise UnusableInput(f"--schema-id {text!r} is neither a number nor a GUID") from None
