"""What the judge remembers about one partition. It is a value: judging gives a new one and leaves the old intact."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from gatekeeper.contract.profile import Baseline, Levels, Trailing
from gatekeeper.findings.finding import Finding
from gatekeeper.findings.reasons import WINDOW_REASONS, Action, Reason
from gatekeeper.judge.digests import digest
from gatekeeper.judge.records.claims import Claims
from gatekeeper.judge.tails import Tail
from gatekeeper.judge.tracing.traces import Trace, TraceMemory


@dataclass(frozen=True)
class Cause:
    """What an incident is about. Every episode of it has the same."""

    reason: Reason
    field: str | None
    writer: str | None = None
    """Set where the writer's schema itself is the cause."""

    def incident_id(self, contract_name: str) -> str:
        """It depends on neither partition nor time, so replicas agree on it without talking."""
        return digest(contract_name, self.reason.value, self.field, self.writer)[:8]


@dataclass(frozen=True)
class Scope:
    """Which records of a window an incident holds. The default is all of them."""

    key_digest: str | None = None
    writer: str | None = None


EVERYONE = Scope()


class Marking(NamedTuple):
    """What tells when a change that is being marked has been undone."""

    before: Levels | None
    after: Levels | None
    position: int
    """Where the marks began."""


@dataclass(frozen=True)
class Incident:
    """The open episode of an incident, in one partition."""

    id: str
    cause: Cause
    action: Action
    since_offset: int
    finding: Finding
    """The latest. A checkpoint keeps only its words: see `State.with_findings`."""
    rule_digest: str
    """The rule as it stood when the incident opened. A changed rule ends it."""
    last_position: int
    """Of the last record that it applied to. A position counts a partition's records, as `State.seen` does."""
    scope: Scope = EVERYONE
    passes: int = 0
    """Full windows in a row that passed without clearing it."""
    advisory: bool = False
    """Its rule has only warned. It holds nothing, and gives way to a real one if the rule fails."""
    checks: tuple[str, ...] = ()
    """Which of a field's drift checks failed first."""
    since_ms: int | None = None
    """The time of its first records, for `max_hold`."""
    trace: Trace | None = None
    """Set where it holds only the records that have the fault, and not whole windows."""
    marking: Marking | None = None
    """Set where it has taken over from a hold, and lasts until it is accepted."""

    @property
    def key(self) -> tuple[str, int]:
        """Tells it from other episodes of the same incident, several of which may be open in a partition."""
        return self.id, self.since_offset

    @property
    def detail(self) -> str:
        """With `likely_cause`, the words that checkpoints and the log have. Only a window's guess is kept apart."""
        return self.finding.statement if self.cause.reason in WINDOW_REASONS else self.finding.detail

    @property
    def likely_cause(self) -> str | None:
        return self.finding.likely_cause if self.cause.reason in WINDOW_REASONS else None

    @property
    def finding_for_records(self) -> Finding:
        return replace(self.finding, action=self.action, incident=self.id, since_offset=self.since_offset)


@dataclass(frozen=True)
class DriftMemory:
    """A partition's drift baselines."""

    partition: int | None = None
    rules: dict[str, str] = field(default_factory=dict)
    """For each field, the digest of the rule and profile under which its baseline was made."""
    learned: dict[str, Baseline] = field(default_factory=dict)
    fixed: dict[str, Trailing] = field(default_factory=dict)
    sliced: bool | None = None
    """Whether the profile is of a file of which this partition has only some keys. None before a full window."""


@dataclass(frozen=True)
class Baselines:
    """What window rules keep from one window to the next. It changes only with full windows."""

    drift: DriftMemory | None = None
    excused: Mapping[str, str] = field(default_factory=dict)
    """The accepted incidents of stated rules, by id, with the rule's digest. Such a rule rests until it is clear."""


@dataclass(frozen=True)
class Acceptance:
    """The last `gatekeeper accept` that a partition applied for one field."""

    order: str
    """The id of the command, under the name that it is stored by."""
    held: tuple[int, int]
    """From and to which offset the incident had held records."""
    baseline: DriftMemory | None
    """The field's baseline from before. None once it is back in use."""
    from_ms: int
    until_ms: int | None = None


@dataclass(frozen=True)
class State:
    seen: int = 0
    """How many records have had their verdict. Windows end at the multiples of their size."""
    incidents: tuple[Incident, ...] = ()
    claims: Mapping[str, Claims] = field(default_factory=dict)
    """For each uniqueness rule, the keys of the validated records inside its horizon, oldest first."""
    clock_floor_ms: int = 0
    """A time that the stream has surely reached, which stops a wrong clock from expiring unique keys."""
    baselines: Baselines = field(default_factory=Baselines)
    tail: Tail | None = None
    """The last records, for the next window to look back on. Never stored: `Judge.with_tail` rebuilds it."""
    streak: int | None = 0
    """Quarantined records in a row, for the breaker. None after `resume`, until a record is validated."""
    accepted: Mapping[str, Acceptance] = field(default_factory=dict)
    """By field."""
    tracing: TraceMemory = field(default_factory=TraceMemory)

    def with_findings(self, stored: Mapping[tuple[str, int], Finding]) -> "State":
        """Give restored incidents their findings back, by their keys.

        One is used only if it still says what the checkpoint does, since a release that stores no findings may have
        judged the partition in between.
        """

        def restored(incident: Incident) -> Incident:
            found = replace(incident, finding=stored.get(incident.key, incident.finding))
            return found if (found.detail, found.likely_cause) == (incident.detail, incident.likely_cause) else incident

        return replace(self, incidents=tuple(map(restored, self.incidents)))
