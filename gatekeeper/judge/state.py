"""What the judge remembers about one partition. It is a value: judging gives a new one and leaves the old intact."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from gatekeeper.judge.claims import Claims
from gatekeeper.reasons import Action, Reason

DRIFT, EXCUSED = "drift", "excused"
"""The keys of a state's baselines."""


def digest(*parts: object) -> str:
    """A short name for something, the same in every process and release."""
    return hashlib.blake2b(repr(parts).encode(), digest_size=8).hexdigest()


@dataclass(frozen=True)
class Cause:
    reason: Reason
    field: str | None
    writer: str | None = None
    """Set where the writer's schema itself is the cause."""

    def incident_id(self, contract_name: str) -> str:
        """It depends on neither partition nor time, so replicas agree on it without talking."""
        return digest(contract_name, str(self.reason), self.field, self.writer)[:8]


@dataclass(frozen=True)
class Scope:
    """Which records of a window an incident holds. The default is all of them."""

    key_digest: str | None = None
    writer: str | None = None


EVERYONE = Scope()


@dataclass(frozen=True)
class Incident:
    id: str
    cause: Cause
    action: Action
    since_offset: int
    detail: str
    rule_digest: str
    """The rule as it stood when the incident opened. A changed rule ends it."""
    last_position: int
    """The place, counted in records, of the last one that it applied to."""
    scope: Scope = EVERYONE
    passes: int = 0
    """Full windows in a row that passed without clearing it."""
    likely_cause: str | None = None
    advisory: bool = False
    """Its rule has only warned. It holds nothing, and gives way to a real one if the rule fails."""
    checks: tuple[str, ...] = ()
    """Which of a field's drift checks failed first."""


@dataclass(frozen=True)
class State:
    seen: int = 0
    """How many records have had their verdict. Windows end at the multiples of their size."""
    incidents: tuple[Incident, ...] = ()
    claims: Mapping[str, Claims] = field(default_factory=dict)
    """For each uniqueness rule, the keys of the validated records inside its horizon, oldest first."""
    clock_floor_ms: int = 0
    """A time that the stream has surely reached. See `uniqueness`."""
    baselines: Mapping[str, Any] = field(default_factory=dict)
    """What window rules keep from one window to the next, as plain JSON values. It changes only with full windows."""
    tail: pl.DataFrame | None = None
    """The last records, for the next window to look back on. Never stored: `Judge.with_tail` rebuilds it."""
