"""One partition's state as records of the state topic, and back. docs/delivery.md describes the format."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from io import BytesIO
from itertools import accumulate
from typing import Any

import fastavro
import polars as pl
from pydantic import TypeAdapter, with_config

from gatekeeper.avro.columns import OFFSET
from gatekeeper.errors import EnvironmentFailure
from gatekeeper.judge.state import State
from gatekeeper.judge.uniqueness import CLAIM_SCHEMA
from gatekeeper.judge.verdicts import Halt
from gatekeeper.judge.windows import DUPLICATE
from gatekeeper.stream.volume import Traffic

STATE_FORMAT = 1
PROGRESS, BASELINES, CLAIMS, ACCEPTED = "progress", "baselines", "claims", "accepted"
"""The last steps of a record's key. Claims are followed by their rule and their page."""

_PAGE_POSITIONS = 64
"""Claims are stored in pages of this many records. A batch rewrites one page and adds its own, whatever the horizon."""
_LONGS = {"type": "array", "items": "long"}
_PAGE = fastavro.parse_schema(
    {"type": "record", "name": "Page", "fields": [{"name": name, "type": _LONGS} for name in CLAIM_SCHEMA]}
)


@dataclass(frozen=True)
class Acceptance:
    """The last order of `gatekeeper accept` that a partition obeyed for one field."""

    order: str
    held: tuple[int, int]
    """From and to which offset the incident had held records."""
    baseline: Any
    """The field's baseline from before. None once it is back in use."""
    from_ms: int
    until_ms: int | None = None


@with_config(arbitrary_types_allowed=True)
@dataclass(frozen=True)
class Checkpoint:
    """All that is known about a partition once the records before `next_offset` have their verdicts."""

    next_offset: int
    state: State
    traffic: Traffic = field(default_factory=Traffic)
    halt: Halt | None = None
    streak: int | None = 0
    """Quarantined records in a row, for the breaker. None after `resume`, until a record is validated."""
    contract_digest: str = ""
    topic_id: str | None = None
    tail_offset: int | None = None
    """Where the state's tail begins in the source. With the next, it lets a new owner rebuild the tail."""
    tail_duplicates: tuple[int, ...] = ()
    incident_times_ms: Mapping[str, int] = field(default_factory=dict)
    """By id, the timestamp of the last record that each open incident applied to. It keeps a stale one stale."""
    accepted: Mapping[str, Acceptance] = field(default_factory=dict)

    def with_state(self, state: State) -> "Checkpoint":
        tail = state.tail
        if tail is None or tail.is_empty():
            return replace(self, state=state, tail_offset=None, tail_duplicates=())
        duplicates = tuple(tail[OFFSET].filter(tail[DUPLICATE]))
        return replace(self, state=state, tail_offset=tail[OFFSET][0], tail_duplicates=duplicates)


_PROGRESS = TypeAdapter(Checkpoint)
_ACCEPTED = TypeAdapter(Mapping[str, Acceptance])
_APART: Any = {"state": {"tail", "claims", "baselines"}, "accepted": True}


def changes(old: Checkpoint | None, new: Checkpoint) -> Iterator[tuple[str, bytes | None]]:
    """The records that turn the stored `old` into `new`: the end of each key, and its value or a tombstone."""
    progress = _progress(new)
    if old is None or progress != _progress(old):
        yield PROGRESS, progress
    if new.state.baselines != (old.state.baselines if old else {}):
        yield BASELINES, versioned({"baselines": new.state.baselines})
    if new.accepted != (old.accepted if old else {}):
        yield ACCEPTED, versioned({"fields": _ACCEPTED.dump_python(new.accepted, mode="json")})
    before = old.state.claims if old else {}
    for name in sorted({*before, *new.state.claims}):
        empty = CLAIM_SCHEMA.to_frame()
        pages = _page_changes(before.get(name, empty), new.state.claims.get(name, empty), old.state.seen if old else 0)
        yield from ((f"{CLAIMS}/{name}/{page}", value) for page, value in pages)


def from_records(records: Mapping[str, bytes]) -> Checkpoint | None:
    """From the live records of one partition, by the end of their key."""
    if PROGRESS not in records:
        return None
    try:
        checkpoint = _PROGRESS.validate_python(unversioned(records[PROGRESS]))
        baselines = unversioned(records[BASELINES])["baselines"] if BASELINES in records else {}
        accepted = _ACCEPTED.validate_python(unversioned(records[ACCEPTED])["fields"] if ACCEPTED in records else {})
        pages: dict[str, list[bytes]] = {}
        for key, value in records.items():
            if key.startswith(f"{CLAIMS}/"):
                pages.setdefault(key.split("/")[1], []).append(value)
        claims = {name: _claims_from(values) for name, values in pages.items()}
    except (ValueError, KeyError, EOFError, IndexError) as error:
        raise _unreadable(type(error).__name__) from None
    return replace(checkpoint, state=replace(checkpoint.state, baselines=baselines, claims=claims), accepted=accepted)


def versioned(content: Mapping[str, Any]) -> bytes:
    return json.dumps({"format": STATE_FORMAT, **content}, separators=(",", ":")).encode()


def unversioned(value: bytes) -> dict[str, Any]:
    try:
        content: dict[str, Any] = json.loads(value)
        _require_format(content.pop("format"))
    except (ValueError, KeyError, TypeError, AttributeError):
        raise _unreadable("it is not the gate's JSON") from None
    return content


def _progress(checkpoint: Checkpoint) -> bytes:
    small = replace(checkpoint, state=replace(checkpoint.state, tail=None, claims={}, baselines={}))
    return versioned(_PROGRESS.dump_python(small, mode="json", exclude=_APART))


def _page_changes(old: pl.DataFrame, new: pl.DataFrame, old_seen: int) -> Iterator[tuple[int, bytes | None]]:
    """Claims only ever leave at the front and join at the back, so only those two ends are looked at."""
    first_live = new["position"][0] // _PAGE_POSITIONS * _PAGE_POSITIONS if new.height else 2**62
    expired = old["position"][: int(old["position"].search_sorted(first_live))]
    yield from ((page, None) for page in (expired // _PAGE_POSITIONS).unique(maintain_order=True))
    fresh = int(new["position"].search_sorted(old_seen))
    if fresh == new.height:
        return
    page_start = new["position"][fresh] // _PAGE_POSITIONS * _PAGE_POSITIONS
    steps = [pl.col(name).diff().fill_null(pl.col(name)) for name in CLAIM_SCHEMA if name != "key"]
    pages = (
        new[int(new["position"].search_sorted(page_start)) :]
        .group_by(page=pl.col("position") // _PAGE_POSITIONS, maintain_order=True)
        .agg(pl.col("key").reinterpret(signed=True), *steps)
    )
    for page in pages.iter_rows(named=True):
        stream = BytesIO()
        stream.write(bytes([STATE_FORMAT]))
        fastavro.schemaless_writer(stream, _PAGE, page)
        yield page["page"], stream.getvalue()


def _claims_from(pages: list[bytes]) -> pl.DataFrame:
    columns: dict[str, list[int]] = {name: [] for name in CLAIM_SCHEMA}
    for value in pages:
        _require_format(value[0])
        page: Any = fastavro.schemaless_reader(BytesIO(value[1:]), _PAGE, None)
        for name, column in columns.items():
            column += page[name] if name == "key" else accumulate(page[name])
    frame = pl.DataFrame(columns, schema=dict.fromkeys(columns, pl.Int64))
    return frame.with_columns(pl.col("key").reinterpret(signed=False)).sort("position")


def _require_format(found: int) -> None:
    if found > STATE_FORMAT:
        raise EnvironmentFailure(
            f"the state topic holds format {found}, and this release reads up to {STATE_FORMAT}",
            "run the newer release that wrote it, or start afresh under another --group",
        )


def _unreadable(cause: str) -> EnvironmentFailure:
    return EnvironmentFailure(
        f"a record in the state topic cannot be read: {cause}",
        "only the gate may write there; to start with no state, name another `topic.state` in the contract",
    )
