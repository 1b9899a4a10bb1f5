"""One partition's state as records of the state topic, and back. docs/delivery.md describes the format."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from pydantic import TypeAdapter, with_config

from gatekeeper.avro.columns import OFFSET
from gatekeeper.errors import EnvironmentFailure
from gatekeeper.judge.claims import Claims
from gatekeeper.judge.state import State
from gatekeeper.judge.verdicts import Halt
from gatekeeper.judge.windows import DUPLICATE
from gatekeeper.stream.claim_pages import claims_from, page_changes
from gatekeeper.stream.volume import Traffic

STATE_FORMAT = 1
PROGRESS, BASELINES, CLAIMS, ACCEPTED = "progress", "baselines", "claims", "accepted"
"""The last steps of a record's key. Claims are followed by their rule and their page."""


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
        duplicates = tuple(tail[OFFSET].filter(tail[DUPLICATE]).to_list())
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
        claims = before.get(name, Claims()), new.state.claims.get(name, Claims())
        for page, content in page_changes(*claims, old.state.seen if old else 0):
            yield f"{CLAIMS}/{name}/{page}", content and bytes([STATE_FORMAT]) + content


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
                _require_format(value[0])
                pages.setdefault(key.split("/")[1], []).append(value[1:])
        claims = {name: claims_from(values) for name, values in pages.items()}
    except (ValueError, KeyError, IndexError) as error:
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
