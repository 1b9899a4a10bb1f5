"""Format 1 of the JSON records in the state topic. docs/reference/stored-formats.md lists their keys.

Gates of different releases share these records during an upgrade. So a key is never renamed or given another meaning,
and new data goes into records of its own: release 711bdd5 crashes on an unknown key in an order, and drops the unknown
keys of any other record that it writes again.
"""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, Field, ValidationError

from gatekeeper.contract.profile_format import StoredBaseline, StoredTrailing
from gatekeeper.errors import EnvironmentFailure
from gatekeeper.findings.reasons import Action, Reason
from gatekeeper.stored_model import Stored
from gatekeeper.wording import label

STATE_FORMAT = 1

_Model = TypeVar("_Model", bound=Stored)
NonNegative = Annotated[int, Field(ge=0, lt=2**63)]


class StoredPieces(Stored):
    """Where the whole of a record is, if it was too large for the topic."""

    offset: int
    count: NonNegative
    checksum: str


class Divisible(Stored):
    """A record that may outgrow the topic. With `pieces`, the rest of it is only a stand-in."""

    pieces: StoredPieces | None = Field(default=None, exclude=True)


class Sparse(Stored):
    """A record that leaves out the keys that have their default, as a profile does."""


class StoredCause(Stored):
    reason: Reason
    field: str | None
    writer: str | None = None


class StoredScope(Stored):
    key_digest: str | None = None
    writer: str | None = None


class StoredIncident(Stored):
    id: str
    cause: StoredCause
    action: Action
    since_offset: int
    detail: str
    rule_digest: str
    last_position: int
    scope: StoredScope
    passes: int = 0
    likely_cause: str | None = None
    advisory: bool = False
    checks: tuple[str, ...] = ()


class StoredWindows(Stored):
    seen: NonNegative
    incidents: tuple[StoredIncident, ...] = ()
    clock_floor_ms: NonNegative = 0


class StoredTraffic(Stored):
    since_ms: int | None = None
    last_record_ms: int | None = None
    period_ms: int | None = None
    counts: dict[int, int] = Field(default_factory=dict)


class StoredHalt(Stored):
    offset: int
    violation: tuple[Reason, Action, str, str | None, str | None, str | None]
    """The reason, action, detail, field, rule and incident."""


class StoredProgress(Divisible):
    next_offset: NonNegative
    state: StoredWindows
    traffic: StoredTraffic
    halt: StoredHalt | None = None
    streak: int | None = 0
    contract_digest: str = ""
    topic_id: str | None = None
    tail_offset: NonNegative | None = None
    tail_duplicates: tuple[NonNegative, ...] = ()
    incident_times_ms: dict[str, int] = Field(default_factory=dict)


class StoredMemory(Stored):
    partition: int | None = None
    rules: dict[str, str] = Field(default_factory=dict)
    learned: dict[str, StoredBaseline] = Field(default_factory=dict)
    fixed: dict[str, StoredTrailing] = Field(default_factory=dict)
    sliced: bool | None = None


class StoredBaselineKinds(Stored):
    drift: StoredMemory | None = None
    excused: dict[str, str] = Field(default_factory=dict)


class StoredBaselines(Divisible, Sparse):
    baselines: StoredBaselineKinds


class StoredAcceptance(Stored):
    order: str
    held: tuple[int, int]
    baseline: StoredMemory | None
    from_ms: int
    until_ms: int | None


class StoredAccepted(Divisible, Sparse):
    fields: dict[str, StoredAcceptance]


def _iso_time(text: str) -> str:
    datetime.fromisoformat(text)
    return text


class StoredOrder(Stored):
    kind: str
    partition: int
    offset: int
    by: str
    at: Annotated[str, AfterValidator(_iso_time)]
    subject: str = ""
    id: str = ""
    until_ms: int | None = None
    undo: bool = False
    note: str = ""


class UnreadableRecord(EnvironmentFailure):
    """Raised where only the end of the key is known. `reading` adds the rest of it, the topic and what to do."""

    def __init__(self, key: str, cause: str, *, is_newer: bool = False) -> None:
        super().__init__(f"the record {label(key)} in the state topic cannot be read: {cause}")
        self.key, self.cause, self.is_newer = key, cause, is_newer


@contextmanager
def reading(topic: str, key_prefix: str, remedy: str) -> Iterator[None]:
    """Going on without a record would forget accepted changes or release records twice, so the command stops."""
    try:
        yield
    except UnreadableRecord as error:
        raise EnvironmentFailure(
            f"the record {label(key_prefix + error.key)} in the state topic {topic} cannot be read: {error.cause}",
            "run the newer release that wrote it" if error.is_newer else f"only Gatekeeper may write there; {remedy}",
        ) from None


def encoded(record: Stored, **more: Any) -> bytes:
    content = {"format": STATE_FORMAT, **record.model_dump(exclude_defaults=isinstance(record, Sparse)), **more}
    return json.dumps(content, separators=(",", ":")).encode()


def decoded(model: type[_Model], key: str, value: bytes) -> _Model:
    try:
        content = json.loads(value)
    except (ValueError, RecursionError):
        raise UnreadableRecord(key, "it is not JSON") from None
    require_format(key, content.get("format") if isinstance(content, dict) else None)
    try:
        return model.model_validate(content, from_attributes=False)
    except ValidationError as failure:
        first = failure.errors()[0]
        raise UnreadableRecord(key, label(f"at {'.'.join(map(str, first['loc']))}: {first['msg']}")) from None


def require_format(key: str, found: object) -> None:
    if type(found) is not int or found < 1:
        raise UnreadableRecord(key, "it states no format")
    if found > STATE_FORMAT:
        raise UnreadableRecord(
            key, f"it has format {found}, and this release reads up to {STATE_FORMAT}", is_newer=True
        )
