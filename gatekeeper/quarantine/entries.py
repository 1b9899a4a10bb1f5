"""The records of a quarantine topic with what their headers say, and the filters that choose among them."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

from gatekeeper.contract.model import Contract, Topics
from gatekeeper.errors import EnvironmentFailure
from gatekeeper.findings import stored
from gatekeeper.findings.finding import Finding
from gatekeeper.findings.reasons import Reason
from gatekeeper.findings.record_kinds import ReadingKind, text_only
from gatekeeper.formats.framing import CONFLUENT, FRAME_HEADERS, Framed, Framing, SchemaId
from gatekeeper.formats.interface import hexadecimal
from gatekeeper.kafka import headers as gate_headers
from gatekeeper.kafka.connection import Connection
from gatekeeper.kafka.log_reader import LogReader
from gatekeeper.kafka.records import Headers, Message, frame_of, headers_of, number
from gatekeeper.quarantine import legacy_details
from gatekeeper.quarantine.inspect.masking import MASK, doubtful_fields

if TYPE_CHECKING:
    from gatekeeper.quarantine.episode_names import WholeEpisode

_REASONS = {reason.encode(): reason for reason in Reason}
_LONGS = range(2**63)
_SMALL_FETCHES = {
    "max.partition.fetch.bytes": "262144",
    "queued.max.messages.kbytes": "1024",
    "queued.min.messages": "10000",
}
"""The client's limits count compressed bytes and leave out headers, and these records are mostly repeated headers."""


class BrokenRule(NamedTuple):
    """The rule that a record broke first, as its headers name it, or the rule of an incident."""

    reason: Reason
    field: str | None = None
    rule: str | None = None

    def __str__(self) -> str:
        return " ".join(filter(None, (self.reason, self.rule or self.field)))


class QuarantineEntry(NamedTuple):
    """One quarantined record. It is a tuple that decodes its headers on demand, because a summary makes millions."""

    message: Message
    source_partition: int
    source_offset: int
    reason: Reason
    timestamp_ms: int | None
    """The record's timestamp in the source topic, if it had one."""
    headers: Mapping[str, bytes | None]
    """All of its headers, by name."""
    finding_header: bytes | None
    """The one that its gate wrote, if any. Among `headers` there may be one that came with the record."""
    framing: Framing

    @property
    def place(self) -> str:
        """Where it is in the quarantine topic, as `topic/partition/offset`."""
        return f"{self.message.topic()}/{self.partition}/{self.offset}"

    @property
    def partition(self) -> int:
        return number(self.message.partition())

    @property
    def offset(self) -> int:
        return number(self.message.offset())

    @property
    def quarantined_ms(self) -> int:
        return self.message.timestamp()[1]

    @property
    def time_ms(self) -> int:
        """The time that filters and timelines go by: when it was produced, or failing that, quarantined."""
        return self.quarantined_ms if self.timestamp_ms is None else self.timestamp_ms

    @property
    def key(self) -> bytes | None:
        return self.message.key()

    @property
    def field(self) -> str | None:
        return self._text(gate_headers.FIELD)

    @property
    def rule(self) -> str | None:
        return self._text(gate_headers.RULE)

    @property
    def broken(self) -> BrokenRule:
        return BrokenRule(self.reason, self.field, self.rule)

    @property
    def detail(self) -> str:
        return self._text(gate_headers.DETAIL) or ""

    def findings(self, contract: Contract) -> stored.HeaderFindings:
        """All that is wrong with it, in the same form whichever release quarantined it. There is always a first."""
        if self.finding_header and (found := _decode_header(self.finding_header)) and found.findings:
            return found
        first = text_only(self.reason, "", self.field, rule=self.rule, incident=self.incident)
        return stored.HeaderFindings(legacy_details.findings_in(self.detail, first, contract))

    @property
    def incident_start(self) -> int | None:
        """Where the window rule's incident that holds it opened, in its source partition. It takes no decoding."""
        if data := self.finding_header:
            start = stored.first_since_offset(data)
            if start is not None or stored.is_whole(data):
                return start
        # JSON is longer than words, so the detail may have a finding for which the other header had no room.
        return legacy_details.incident_start(self.headers.get(gate_headers.DETAIL) or b"")

    @property
    def incident(self) -> str | None:
        return self._text(gate_headers.INCIDENT)

    @property
    def holders(self) -> Collection[tuple[str, int | None]]:
        """Each incident that holds it, with the offset at which that episode opened, if the record says."""
        if not (first := self.incident):
            return ()
        found = stored.holding_incidents(self.finding_header) if self.finding_header else []
        if not any(incident == first for incident, _ in found):
            found.append((first, self.incident_start))
        return dict.fromkeys(found)

    @property
    def contract(self) -> str | None:
        """The `name@version` that judged it."""
        return self._text(gate_headers.CONTRACT)

    @property
    def trips(self) -> int:
        """How often it has been quarantined. More than once where some tool sent it to the source again."""
        return gate_headers.trips_of(self.headers)

    @property
    def origin(self) -> str | None:
        """Where it was first read, as `topic/partition/offset`, if this is not its first trip."""
        found = gate_headers.origin_of(self.headers)
        return found.decode() if found else None

    @property
    def own_headers(self) -> Headers:
        """The headers that the producer gave it, in their order."""
        return [header for header in headers_of(self.message) or () if header[0] not in gate_headers.VERDICT_HEADERS]

    @property
    def is_pointer(self) -> bool:
        """The record was too large for the quarantine topic, so its bytes are only in the source."""
        return self.reason is Reason.TOO_LARGE and self.message.value() == b""

    @property
    def frame(self) -> Framed | Finding:
        if self.reason is Reason.TOO_LARGE:
            if self.is_pointer:
                return ReadingKind.ONLY_IN_SOURCE.finding()
        elif FRAME_HEADERS.isdisjoint(self.headers):
            return self.framing.read(self.message.value())
        return frame_of(self.message.value(), self.own_headers, self.framing)

    @property
    def schema_id(self) -> SchemaId | None:
        frame = self.frame
        return frame.schema_id if isinstance(frame, Framed) else None

    def _text(self, name: str) -> str | None:
        found = self.headers.get(name)
        return found.decode(errors="replace") if found else None


@lru_cache(1024)
def _decode_header(data: bytes) -> stored.HeaderFindings | None:
    """Cached, since the records that one window holds often have the same header."""
    found = stored.decode_header(data)
    return found and replace(found, findings=[*map(legacy_details.with_guess_as_data, found.findings)])


def by_guesses(entries: Iterable[QuarantineEntry]) -> Iterable[list[int]]:
    """The rows of records that have the same guesses, so that only one of each group need be decoded."""
    groups: defaultdict[bytes, list[int]] = defaultdict(list)
    key, group = b"", groups[b""]
    for row, entry in enumerate(entries):
        finding = entry.finding_header
        data = finding or entry.headers.get(gate_headers.DETAIL) or b""
        # Neighbours mostly end alike, and comparing that is far quicker than searching for the guess.
        if not (key and data.endswith(key)):
            key = stored.from_first_guess(data) if finding else legacy_details.from_first_guess(data)
            group = groups[key]
        group.append(row)
    return filter(None, groups.values())


def hide_sensitive(finding: Finding, contract: Contract) -> Finding:
    """The gate leaves such values out, but a record may have been stopped before its field was marked."""
    names = [field.name for field in contract.fields if field.column.sensitive]
    if not names:
        return finding
    return legacy_details.without_values(finding.hiding([*names, *doubtful_fields([finding], contract)]), names)


@dataclass(frozen=True)
class Selection:
    """A record is selected when it passes every filter. One that lists nothing passes all; otherwise any will do."""

    since_ms: int | None = None
    until_ms: int | None = None
    """Exclusive, so that adjoining stretches of time share no record."""
    reasons: frozenset[Reason] = frozenset()
    fields: frozenset[str] = frozenset()
    incidents: frozenset[str] = frozenset()
    keys: frozenset[bytes] = frozenset()
    partitions: frozenset[int] = frozenset()
    """Of the source topic, as the offsets are."""
    first_offset: int | None = None
    last_offset: int | None = None
    """Inclusive."""
    schema_ids: frozenset[SchemaId] = frozenset()
    headers: frozenset[tuple[str, bytes]] = frozenset()
    """Each name is a filter of its own. Of a record's headers with one name the last counts, as it does for a gate."""
    episodes: frozenset["WholeEpisode"] = frozenset()
    """They narrow `incidents`: of an id that has any here, only their records are selected."""

    def matches(self, entry: QuarantineEntry) -> bool:
        return (
            (not self.partitions or entry.source_partition in self.partitions)
            and (self.first_offset is None or entry.source_offset >= self.first_offset)
            and (self.last_offset is None or entry.source_offset <= self.last_offset)
            and (not self.reasons or entry.reason in self.reasons)
            and (self.since_ms is None or entry.time_ms >= self.since_ms)
            and (self.until_ms is None or entry.time_ms < self.until_ms)
            and (not self.fields or entry.field in self.fields)
            and (not self.incidents or entry.incident in self.incidents)
            and (not self.keys or entry.key in self.keys)
            and (not self.schema_ids or str(entry.schema_id) in map(str, self.schema_ids))
            and (not self.headers or all((name, entry.headers.get(name)) in self.headers for name, _ in self.headers))
            and (not self.episodes or self._is_in_episodes(entry))
        )

    @property
    def incident_names(self) -> list[str]:
        """As `--incident` takes them."""
        names = [each.name for each in self.episodes if each.incident in self.incidents]
        return sorted([*names, *self.incidents - {each.incident for each in self.episodes}])

    def shown(self, contract: Contract) -> "Selection":
        """For a command that is printed, and may be passed on. A key or a header may hold a sensitive value."""
        if not contract.has_sensitive_field:
            return self
        mask, sender = MASK.encode(), contract.expectation.producer_header
        headers = frozenset((name, value if name == sender else mask) for name, value in self.headers)
        return replace(self, keys=frozenset(mask for _ in self.keys), headers=headers)

    def _is_in_episodes(self, entry: QuarantineEntry) -> bool:
        incident = entry.incident
        own = [each for each in self.episodes if each.incident == incident]
        return not own or any(each.holds(entry) for each in own)


EVERYTHING = Selection()


def text_or_hex(data: bytes) -> str:
    """A key or a header, in the form that `--key` and `--header` take."""
    try:
        text = data.decode()
    except UnicodeDecodeError:
        return hexadecimal(data)
    return text if text.isprintable() and not text.startswith("hex:") else hexadecimal(data)


def open_reader(connection: Connection, group: str) -> LogReader:
    """A reader that fetches little at a time. The user's own properties still come first."""
    return LogReader(Connection({**_SMALL_FETCHES, **connection.kafka}, connection.registry), group)


def stored_spans(reader: LogReader, topics: Topics) -> dict[int, range]:
    """The committed offsets that each partition of the quarantine topic holds at this moment."""
    if not (spans := reader.stored(topics.quarantine)):
        raise EnvironmentFailure(
            f"the topic {topics.quarantine} does not exist",
            "`gatekeeper run` creates it; check the contract's `topic`, and which cluster this is",
        )
    return spans


def read_entries(
    reader: LogReader,
    topics: Topics,
    selection: Selection = EVERYTHING,
    *,
    framing: Framing = CONFLUENT,
    spans: Mapping[int, range] | None = None,
    on_foreign: Callable[[int], None] | None = None,
) -> Iterator[list[QuarantineEntry]]:
    """The selected records in chunks, in order within each partition, up to the ends that the topic has at the start.

    The reader is busy until the iterator ends or is closed. `spans` reads the same stretch twice, or only what is new.
    Records that no gate of this source wrote are left out, and `on_foreign` is told how many each chunk had.
    Whoever asks a record for its frame or its schema id has to give the contract's `framing`.
    """
    filtered = selection != EVERYTHING
    for chunk in reader.read(topics.quarantine, stored_spans(reader, topics) if spans is None else spans):
        entries = entries_in(chunk, {topics.source: framing})[topics.source]
        if on_foreign and len(entries) < len(chunk):
            on_foreign(len(chunk) - len(entries))
        if entries := list(filter(selection.matches, entries)) if filtered else entries:
            yield entries


def read_entries_at(
    reader: LogReader, topics: Topics, framing: Framing, offsets: Mapping[int, Sequence[int]]
) -> Iterator[list[QuarantineEntry]]:
    """The records at these offsets of the quarantine topic, which ascend in each partition, if they are still there."""
    for chunk in reader.read_at(topics.quarantine, offsets):
        yield entries_in(chunk, {topics.source: framing})[topics.source]


def entries_in(messages: Sequence[Message], framings: Mapping[str, Framing]) -> dict[str, list[QuarantineEntry]]:
    """For each source topic in `framings`, the records that one of its gates wrote."""
    found: dict[str, list[QuarantineEntry]] = {source: [] for source in framings}
    sources = {source.encode(): (found[source], framing) for source, framing in framings.items()}
    for message in messages:
        in_order = headers_of(message) or []
        headers = dict(in_order)
        try:
            topic, partition, offset = headers[gate_headers.SOURCE].split(b"/")
            partition, offset, reason = int(partition), int(offset), _REASONS[headers[gate_headers.REASON]]
            stamp = int(headers.get(gate_headers.TIMESTAMP) or -1)
            entries, framing = sources[topic]
        except (KeyError, ValueError, AttributeError):
            continue
        if 0 <= partition < 2**31 and offset in _LONGS:
            stamp_ms, finding = stamp if stamp in _LONGS else None, gate_headers.own_finding_header(in_order)
            entries.append(QuarantineEntry(message, partition, offset, reason, stamp_ms, headers, finding, framing))
    return found
