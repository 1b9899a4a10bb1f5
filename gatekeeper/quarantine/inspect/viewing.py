"""Quarantined records decoded for people to read, each beside its violations."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import Enum
from functools import lru_cache
from typing import Any

from gatekeeper.columns.columns import Columns, Expectation, Fault
from gatekeeper.contract.model import Contract
from gatekeeper.formats.avro.wire import Codec
from gatekeeper.formats.decoder import Decoder
from gatekeeper.formats.framing import Framed
from gatekeeper.kafka.registry.client import Registry
from gatekeeper.limits import MAX_WRITERS
from gatekeeper.quarantine.entries import Entry
from gatekeeper.quarantine.inspect.details import sentences, without_sensitive
from gatekeeper.quarantine.inspect.plain_values import MASK, Converter, Verbatim, text_or_hex
from gatekeeper.quarantine.inspect.timeline import exact_time_text
from gatekeeper.state.ledger import Ledger, LedgerEntry
from gatekeeper.wording import show

_MAX_ELEMENTS = 20
_TOO_DEEP = "its schema is nested too deeply"


class Audience(Enum):
    TRUSTED = "trusted"
    """Sees everything."""
    TERMINAL = "terminal"
    """Sees every field, unless the contract has a sensitive one."""
    PAGE = "page"
    """Sees only the contract's fields, since a page gets passed on."""


@dataclass(frozen=True)
class View:
    """What an audience may see of one record. Print nothing of `entry` that holds the producer's data."""

    entry: Entry
    detail: str
    key: str | None
    headers: Sequence[tuple[str, str | None]]
    record: Any
    obstacle: str | None
    """Why there is no `record`."""
    data: bytes | None
    """The value of a record that cannot be decoded, unless it is null or masked."""
    masked: bool
    decision: LedgerEntry | None

    @property
    def violations(self) -> list[str]:
        return sentences(self.detail)

    @property
    def status(self) -> str:
        return self.decision.outcome if self.decision else "waiting"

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
            "record": self.record,
            "bytes": MASK if self.obstacle and self.masked else None if self.data is None else f"hex:{self.data.hex()}",
        }


class Viewer:
    """Raises RegistryError where the registry is away: a record is never called undecodable for that."""

    def __init__(self, contract: Contract, registry: Registry, ledger: Ledger, audience: Audience) -> None:
        specs = tuple(field.column for field in contract.fields)
        self.contract = contract
        self.masking = audience is not Audience.TRUSTED and any(spec.sensitive for spec in specs)
        self._registry = registry
        self._ledger = ledger
        self._converter = Converter(specs, masking=self.masking, listed_only=audience is Audience.PAGE)
        self._codec = lru_cache(MAX_WRITERS)(Codec)
        self._decoder = Decoder(Expectation(specs, records=contract.records), registry.lookup)

    def views(self, entries: Sequence[Entry]) -> Iterator[View]:
        frames = [entry.frame for entry in entries]
        self._prefetch(frames)
        return map(self._view, entries, frames)

    def columns(self, frames: Sequence[Framed | Fault]) -> Columns:
        """The contract's fields in their types. Nothing in them is masked."""
        self._prefetch(frames)
        return self._decoder.decode(frames)

    def _prefetch(self, frames: Sequence[Framed | Fault]) -> None:
        ids = {frame.schema_id for frame in frames if isinstance(frame, Framed)}
        self._registry.fetch_all(ids)

    def _view(self, entry: Entry, frame: Framed | Fault) -> View:
        record, obstacle = self._decoded(frame)
        return View(
            entry,
            without_sensitive(entry.detail, self.contract) if self.masking else entry.detail,
            self._opaque(entry.key),
            [(name, self._opaque(value)) for name, value in entry.own_headers],
            record,
            obstacle,
            entry.message.value() if obstacle and not self.masking and not entry.is_pointer else None,
            self.masking,
            self._ledger.entry(entry.source_partition, entry.source_offset),
        )

    def _decoded(self, frame: Framed | Fault) -> tuple[Any, str | None]:
        if isinstance(frame, Fault):
            return None, frame.detail
        schema = self._registry.lookup(frame.schema_id)
        if isinstance(schema, Fault):
            return None, schema.detail
        try:
            raw = self._codec(schema).read_body(frame.value, frame.body_start)
            return (None, raw.detail) if isinstance(raw, Fault) else (self._converter.plain(schema, raw), None)
        except RecursionError:
            return None, _TOO_DEEP

    def _opaque(self, data: bytes | None) -> str | None:
        """Nothing says what a key or a header holds, and it is often the very value that is sensitive."""
        return None if data is None else MASK if self.masking else text_or_hex(data)


def value_text(value: Any, most_chars: int) -> str:
    """A plain value on one line. Text is quoted, so that it cannot pass for null, a number or a mask."""
    if not isinstance(value, str):
        return show(value)
    cut = value[:most_chars]
    return (cut if isinstance(value, Verbatim) else repr(cut)) + "…" * (len(value) > most_chars)


def bytes_text(view: View, most_bytes: int) -> str:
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
