"""What a parent and its workers say to each other. It is all plain data, so the parent needs no heavy library.

The parent sends a job, then `Ask` again and again, and `Begin` once. A worker answers each `Ask` with a `Report`, sends
each line of its log as a string, and ends with a last `Report` and a `Farewell`.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from gatekeeper.errors import GatekeeperError
from gatekeeper.monitoring.readings import Readings

STOP_WITHIN_S = 25.0
"""Long enough for a transaction to end, and inside the 30 s that orchestrators usually allow."""


@dataclass(frozen=True)
class Footing:
    """Where a contract's source stood when the command began. A worker that asked for itself would skip ahead."""

    first_offsets: Mapping[int, int]
    ends: Mapping[int, int]
    cluster_id: str | None
    topic_id: str | None
    deleted_topic_ids: frozenset[str]
    has_run: bool


@dataclass(frozen=True)
class Begin:
    footings: Mapping[str, Footing]
    """By contract."""
    files: tuple[Path, ...] | None
    """Those that the other workers run, if there are others. A folder may also hold some that they have refused."""


@dataclass(frozen=True)
class Ask:
    stuck_elsewhere: Mapping[str, frozenset[int]]
    """By contract, the partitions that other workers can take no further. `--until-end` does not wait for them."""


@dataclass(frozen=True)
class Report:
    """The default is that of a worker that is still loading."""

    readings: Readings = field(default_factory=Readings)
    unhealthy: tuple[str, ...] = ()
    unready: tuple[str, ...] = ("starting",)
    has_begun: bool = False
    """Each of its contracts has had a try, and one has passed every check of the start."""
    files: tuple[Path, ...] = ()
    footings: Mapping[str, Footing] = field(default_factory=dict)
    stuck: Mapping[str, frozenset[int]] = field(default_factory=dict)


@dataclass(frozen=True)
class Farewell:
    """How a worker ended, if it had the time to say."""

    was_told_to_stop: bool = False
    halted: bool = False
    failure: GatekeeperError | None = None
    """It has only its words, and is of one of the classes by which the parent chooses what to do."""
