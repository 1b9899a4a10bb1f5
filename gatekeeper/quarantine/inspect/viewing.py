"""Quarantined records decoded for people to read, and the lines that `list` and `show` print for them."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from enum import Enum
from functools import lru_cache
from typing import Any

from gatekeeper.columns.columns import Columns, Expectation
from gatekeeper.contract.model import Contract
from gatekeeper.findings.finding import Finding
from gatekeeper.findings.guesses import Renamed
from gatekeeper.findings.record_kinds import text_only
from gatekeeper.formats.decoder import Decoder, writer_of
from gatekeeper.formats.framing import Framed, Grouped
from gatekeeper.formats.interface import Verbatim
from gatekeeper.kafka.records import Records
from gatekeeper.kafka.registry.client import Registry
from gatekeeper.quarantine.entries import QuarantineEntry, hide_sensitive, text_or_hex
from gatekeeper.quarantine.inspect.masking import MASK, Masker, doubtful_fields
from gatekeeper.state.episodes import EpisodePlace
from gatekeeper.state.ledger import Ledger, LedgerEntry
from gatekeeper.wording import exact_time_text, show, time_text

_MAX_ELEMENTS = 20
_LIST_CHARS = 200
_SHOW_CHARS = 2000
_MAX_CELLS = 500
_MOST_MASKERS = 16
_INDEX = re.compile(r"\[[0-9]+\]")


class Audience(Enum):
    TRUSTED = "trusted"
    """Sees everything."""
    OPERATOR = "operator"
    """Sees everything too, unless the contract has a sensitive field. Whatever might hold its values is then masked."""
    REPORT = "report"
    """A report gets passed on, so of that it sees only the contract's fields and those that seem to be them renamed."""


@dataclass(frozen=True)
class RecordView:
    """What an audience may see of one record. Print nothing of `entry` that holds the producer's data."""

    entry: QuarantineEntry
    contract: Contract
    key: str | None
    headers: Sequence[tuple[str, str | None]]
    record: Any
    obstacle: str | None
    """Why there is no `record`."""
    data: bytes | None
    """The value of a record that cannot be decoded, unless it is null or masked."""
    masked: bool
    decision: LedgerEntry | None
    episode: str | None = None
    """The name of its incident's episode, where the record says which that is."""
    withheld: Collection[str] = ()
    """Fields that the contract does not call sensitive, and whose values in this record are masked all the same."""

    @property
    def producer(self) -> str | None:
        """The value of the header that the contract's `producer` names."""
        name = self.contract.expectation.producer_header
        return None if name is None else dict(self.headers).get(name)

    @property
    def incident(self) -> str | None:
        """Several subsets can have one id at the same time, so for theirs it is the episode's name."""
        has_subset = self.episode and any(each.subset for each in self.entry.findings(self.contract).findings)
        return self.episode if has_subset else self.entry.incident

    @property
    def detail(self) -> str:
        return "; ".join(self.violations) if self.masked else self.entry.detail

    @property
    def omitted(self) -> int:
        """How many more findings it has, for which its header had no room."""
        return self.entry.findings(self.contract).omitted

    @property
    def violations(self) -> list[str]:
        """Its sentences, and how many are missing."""
        return self.sentences() + ([f"and {self.omitted:,} more"] if self.omitted else [])

    def sentences(self, *, guesses: bool = True) -> list[str]:
        """One for each finding. They are decoded only here, since an export needs none."""
        findings = self.entry.findings(self.contract).findings
        visible = (
            hide_sensitive(each, self.contract).hiding(self.withheld) if self.masked else each for each in findings
        )
        return [(each if guesses else replace(each, guess=None)).detail for each in visible]

    @property
    def status(self) -> str:
        return self.decision.outcome if self.decision else "waiting"

    @property
    def new_names(self) -> list[str]:
        """The paths under which it seems to have fields of the contract."""
        return _new_names(self.entry.findings(self.contract).findings)

    @property
    def faulty_fields(self) -> list[str]:
        return [each.field for each in self.entry.findings(self.contract).findings if each.field]

    def cells(self) -> list[tuple[str, Any]]:
        """The record's values by their paths."""
        return [] if self.obstacle else list(_flattened(self.record, ""))

    def as_json(self) -> dict[str, Any]:
        entry, decision, schema_id = self.entry, self.decision, self.entry.schema_id
        return {
            "partition": entry.source_partition,
            "offset": entry.source_offset,
            "time": exact_time_text(entry.time_ms),
            "reason": entry.reason,
            "field": entry.field,
            "rule": entry.rule,
            "incident": entry.incident,
            "episode": self.episode,
            "detail": self.detail,
            "trips": entry.trips,
            "origin": entry.origin,
            "status": self.status,
            "decision": decision and {"by": decision.by, "at": decision.at, "note": decision.note},
            "contract": entry.contract,
            "place": entry.place,
            "quarantined_at": exact_time_text(entry.quarantined_ms),
            "schema_id": schema_id if schema_id is None or isinstance(schema_id, int) else str(schema_id),
            "key": self.key,
            "headers": [list(header) for header in self.headers],
            "producer": self.producer,
            "record": self.record,
            "bytes": MASK if self.obstacle and self.masked else None if self.data is None else f"hex:{self.data.hex()}",
        }


class RecordViewer:
    """Raises RegistryError where the registry is away: a record is never called undecodable for that."""

    def __init__(self, contract: Contract, registry: Registry, ledger: Ledger, audience: Audience) -> None:
        specs = tuple(field.column for field in contract.fields)
        self.contract = contract
        self.masking = audience is not Audience.TRUSTED and any(spec.sensitive for spec in specs)
        self._registry = registry
        self._ledger = ledger
        self._audience, self._specs = audience, specs
        self._masker = lru_cache(_MOST_MASKERS)(self._new_masker)
        wanted = Expectation(specs, records=contract.records, producer_header=contract.expectation.producer_header)
        self._decoder = Decoder(wanted, registry.lookup, contract.wire)
        self._episode_names: dict[EpisodePlace, str | None] = {}

    def views(self, entries: Sequence[QuarantineEntry]) -> Iterator[RecordView]:
        frames = [entry.frame for entry in entries]
        self._prefetch(frames)
        return map(self._view, entries, frames)

    def undecoded(self, entries: Sequence[QuarantineEntry], why: str) -> Iterator[RecordView]:
        """All but their values, which takes no registry."""
        return (self._view(entry, text_only(entry.reason, why)) for entry in entries)

    def columns(self, frames: Sequence[Framed | Finding]) -> Columns:
        """The contract's fields in their types. Nothing in them is masked."""
        self._prefetch(frames)
        return self._decoder.decode(frames)

    def placed_columns(self, records: Records) -> Iterator[Columns]:
        """The same for any topic's records, with their offsets, times, keys and producers."""
        for part in records.in_parts(self.contract.framing):
            grouped = part.grouped(self.contract.framing)
            self._registry.fetch_all(grouped.schema_ids)
            yield part.columns(self._decoder, grouped)

    def withheld(self, findings: Iterable[Finding]) -> frozenset[str]:
        """The fields that it masks on account of these findings, though the contract does not call them sensitive."""
        return doubtful_fields(findings, self.contract) if self.masking else frozenset()

    def _new_masker(self, spared: frozenset[str], withheld: frozenset[str]) -> Masker:
        specs = [replace(spec, sensitive=True) if spec.name in withheld else spec for spec in self._specs]
        listed_only = self._audience is Audience.REPORT
        return Masker(specs, masking=self.masking, listed_only=listed_only, spared=spared)

    def _prefetch(self, frames: Sequence[Framed | Finding]) -> None:
        self._registry.fetch_all(Grouped.of(frames).schema_ids)

    def _view(self, entry: QuarantineEntry, frame: Framed | Finding) -> RecordView:
        is_report = self._audience is Audience.REPORT
        findings = entry.findings(self.contract).findings if is_report or self.masking else ()
        withheld = self.withheld(findings)
        record, obstacle = self._decoded(frame, self._masker(frozenset(_new_names(findings)), withheld))
        return RecordView(
            entry,
            self.contract,
            self._opaque(entry.key),
            [(name, self._header(name, value)) for name, value in entry.own_headers],
            record,
            obstacle,
            entry.message.value() if obstacle and not self.masking and not entry.is_pointer else None,
            self.masking,
            self._ledger.entry(entry.source_partition, entry.source_offset),
            self._episode(entry),
            withheld,
        )

    def _episode(self, entry: QuarantineEntry) -> str | None:
        """Only the first record of an episode has its findings decoded."""
        incident, start = next(iter(entry.holders), ("", None))
        if start is None:
            return None
        place = EpisodePlace(entry.source_partition, incident, start)
        if not self._episode_names.get(place):
            findings = entry.findings(self.contract).findings
            own = (each for each in findings if (each.incident, each.since_offset) == (incident, start))
            self._episode_names[place] = next((place.name(each.subset) for each in own), None)
        return self._episode_names[place]

    def _header(self, name: str, data: bytes | None) -> str | None:
        """The contract says what its `producer` header holds, and findings quote it, so that one is never masked."""
        is_known = data is not None and name == self.contract.expectation.producer_header
        return text_or_hex(data or b"") if is_known else self._opaque(data)

    def _decoded(self, frame: Framed | Finding, masker: Masker) -> tuple[Any, str | None]:
        if isinstance(frame, Finding):
            return None, frame.detail
        schema = writer_of(frame, self._registry.lookup)
        if isinstance(schema, Finding):
            return None, schema.detail
        try:
            record = schema.to_plain(frame.value, frame.body_start)
            return (None, record.detail) if isinstance(record, Finding) else (masker.visible(record), None)
        except RecursionError:
            return None, "its schema is nested too deeply"

    def _opaque(self, data: bytes | None) -> str | None:
        """Nothing says what a key or a header holds, and it is often the very value that is sensitive."""
        return None if data is None else MASK if self.masking else text_or_hex(data)


def _new_names(findings: Iterable[Finding]) -> list[str]:
    changes = (each.guess.conversion for each in findings if each.guess)
    return [change.to for change in changes if isinstance(change, Renamed)]


def value_text(value: Any, most_chars: int) -> str:
    """A plain value on one line. Text is quoted, so that it cannot pass for null, a number or a mask."""
    if not isinstance(value, str):
        return show(value)
    cut = value[:most_chars]
    return (cut if isinstance(value, Verbatim) else repr(cut)) + "…" * (len(value) > most_chars)


def bytes_text(view: RecordView, most_bytes: int) -> str:
    """What stands in for a record that cannot be decoded."""
    value = view.entry.message.value()
    if value is None or view.entry.is_pointer:
        return "null" if value is None else "only in the source topic"
    shown = MASK if view.data is None else f"{view.data[:most_bytes]!r}{'…' * (len(value) > most_bytes)}"
    return f"{shown} ({len(value):,} bytes)"


def _flattened(value: Any, path: str) -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict) and value:
        for name, inner in value.items():
            yield from _flattened(inner, f"{path}.{name}" if path else name)
    elif isinstance(value, list) and value:
        for index, inner in enumerate(value[:_MAX_ELEMENTS]):
            yield from _flattened(inner, f"{path}[{index}]")
        if len(value) > _MAX_ELEMENTS:
            yield f"{path}[…]", Verbatim(f"{len(value) - _MAX_ELEMENTS:,} more")
    else:
        yield path or "$", value


def list_lines(view: RecordView) -> list[str]:
    """Three lines: which record it is, its first violation, and its values."""
    entry, sender = view.entry, view.contract.expectation.producer_header
    head = [
        f"{entry.source_partition}/{entry.source_offset}",
        time_text(entry.time_ms),
        view.status,
        str(entry.broken),
        f"incident {view.incident}" if entry.incident else "",
        f"trip {entry.trips:,}" if entry.trips > 1 else "",
        "" if view.key is None else f"key {_shortened(view.key)}",
        "" if view.producer is None else f"{sender}={_shortened(view.producer)}",
    ]
    first, *others = view.sentences(guesses=False)
    finding = first + (f" (and {more} more)" if (more := len(others) + view.omitted) else "")
    cells = sorted(view.cells(), key=lambda cell: not is_in_fields(cell[0], entry.field))[:_LIST_CHARS]
    values = " ".join(f"{path}={value_text(value, 40)}" for path, value in cells) or bytes_text(view, 48)
    values = values[:_LIST_CHARS] + "…" * (len(values) > _LIST_CHARS)
    return ["  ".join(filter(None, head)), f"  {finding}", f"  {values}"]


def _shortened(text: str) -> str:
    return text[:40] + "…" * (len(text) > 40)


def is_in_fields(path: str, *fields: str | None) -> bool:
    """Whether a value's path, such as stops[2].lat, lies in one of these fields, such as stops[].lat."""
    general = _INDEX.sub("[]", path) + "."
    return any(general.startswith((f"{field}.", f"{field}[")) for field in fields if field)


def show_lines(view: RecordView) -> Iterator[str]:
    entry, decision = view.entry, view.decision
    done = f" by {decision.by} at {decision.at}{f': {decision.note}' * bool(decision.note)}" if decision else ""
    rows = [
        ("status", view.status + done),
        ("reason", entry.broken),
        *(("" if number else "violations", sentence) for number, sentence in enumerate(view.violations)),
        ("incident", view.incident),
        ("produced", time_text(entry.time_ms)),
        ("quarantined", f"{time_text(entry.quarantined_ms)} under {entry.contract}, at {entry.place}"),
        ("trips", f"{entry.trips:,}, the first from {entry.origin}" if entry.origin else None),
        ("schema id", entry.schema_id),
        ("key", view.key and view.key[:_SHOW_CHARS]),
        *(("header", f"{name}: {'null' if text is None else text[:_SHOW_CHARS]}") for name, text in view.headers),
        ("bytes", bytes_text(view, 512) if view.obstacle else None),
    ]
    yield f"Partition {entry.source_partition}, offset {entry.source_offset}"
    yield from (f"  {label:<12} {text}" for label, text in rows if text is not None)
    if cells := view.cells():
        yield "  record"
        width = min(40, max(len(path) for path, _ in cells))
        for path, value in cells[:_MAX_CELLS]:
            mark = ">" if is_in_fields(path, entry.field) else " "
            yield f"  {mark} {path:<{width}}  {value_text(value, _SHOW_CHARS)}"
        if len(cells) > _MAX_CELLS:
            yield f"    and {len(cells) - _MAX_CELLS:,} more values, which --format json has"
