"""The headers that the gate adds to a record."""

import re
from collections.abc import Collection, Mapping

from gatekeeper.kafka.records import Headers

SOURCE = "gatekeeper.source"  # On every record: its `topic/partition/offset` in the source.
REASON = "gatekeeper.reason"  # On a quarantined record: the reason code of its first violation.
FIELD = "gatekeeper.field"  # On a quarantined record: the field of its first violation, if that has one.
RULE = "gatekeeper.rule"  # On a quarantined record: the rule of its first violation, if that has a name.
DETAIL = "gatekeeper.detail"  # On a quarantined record: its violations in words, for people.
FINDING = "gatekeeper.finding"  # On a quarantined record: its violations as JSON, for programs.
CONTRACT = "gatekeeper.contract"  # On a quarantined record: the contract's `name@version`.
TIMESTAMP = "gatekeeper.timestamp"  # On a quarantined record: its timestamp in the source, in milliseconds.
INCIDENT = "gatekeeper.incident"  # On a quarantined record: the id of the incident that holds it, if any.
ORIGIN = "gatekeeper.origin"  # On a record that is quarantined again: where it was first read.
TRIPS = "gatekeeper.trips"  # On a record that is quarantined again: how often it has been, from 2 to 999999.
DEFAULTED = "gatekeeper.defaulted"  # On a validated record: the fields that took their default, with commas between.
SUSPECT = "gatekeeper.suspect"  # On a validated record that drift marked: the incident's id.
FIXED = "gatekeeper.fixed"  # On a released record: the fields that a fix changed, if any.
REDRIVEN = "gatekeeper.redriven"  # On a released record: its `topic/partition/offset` in the quarantine.

VERDICT_HEADERS = frozenset(
    {SOURCE, REASON, FIELD, RULE, DETAIL, FINDING, CONTRACT, TIMESTAMP, INCIDENT, ORIGIN, TRIPS}
)
"""These describe one verdict. They go when the record is judged again, or they would pass for the new one's."""
ADDED_HEADERS = VERDICT_HEADERS | {DEFAULTED, SUSPECT, FIXED, REDRIVEN}
"""The other four say what was done to the record or found in it, which stays true behind any number of gates."""
MAX_TRIPS = 999_999
_PLACE = re.compile(rb"[A-Za-z0-9._-]{1,249}/[0-9]{1,10}/[0-9]{1,19}")
_COUNT = re.compile(rb"[1-9][0-9]{0,5}")
MAX_DETAIL_BYTES = 2048
MAX_HEADER_BYTES = 512
HEADER_ROOM_BYTES = 8192
"""More than all the added headers can take together."""


def origin_of(texts: Mapping[str, bytes | None]) -> bytes | None:
    """Where a record that has been quarantined more than once was first read."""
    return _matching(_PLACE, texts.get(ORIGIN))


def trips_of(texts: Mapping[str, bytes | None]) -> int:
    """How often a quarantined record has been quarantined, this time included."""
    return int(_matching(_COUNT, texts.get(TRIPS)) or 1)


def another_trip(incoming: Mapping[str, bytes | None]) -> Headers:
    """ORIGIN and TRIPS, for a record that comes from a quarantine. One that an earlier gate validated has no REASON."""
    origin = origin_of(incoming) or (incoming.get(REASON) and _matching(_PLACE, incoming.get(SOURCE)))
    return [(ORIGIN, origin), (TRIPS, b"%d" % min(MAX_TRIPS, trips_of(incoming) + 1))] if origin else []


def own_finding_header(headers: Headers) -> bytes | None:
    """The FINDING of a quarantined record, if the gate that quarantined it wrote one.

    A gate that does not know FINDING passes on one that came with the record, which may be forged or stale. Every gate
    adds its own headers last, starting with SOURCE, so only one that follows the last SOURCE is the gate's own.
    """
    for name, data in reversed(headers):
        if name == SOURCE:
            break
        if name == FINDING:
            return data if isinstance(data, bytes) else None
    return None


def _matching(form: re.Pattern[bytes], text: bytes | None) -> bytes | None:
    """Any producer can write these headers, so only what a gate could have written is believed."""
    return text if text and form.fullmatch(text) else None


def merged(incoming: Headers, added: Headers, replaced: Collection[str]) -> Headers:
    return [header for header in incoming if header[0] not in replaced] + added
