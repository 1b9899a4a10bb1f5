"""Which quarantined records an accept releases, and the redrive that does it."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Self

from gatekeeper.limits import MAX_NOTE_CHARS
from gatekeeper.quarantine.actions.redrive.action import Redrive
from gatekeeper.quarantine.actions.redrive.request import RedriveRequest, Waiver
from gatekeeper.quarantine.actions.seal import plan_digest
from gatekeeper.quarantine.entries import QuarantineEntry
from gatekeeper.state.decisions import RedrivePurpose
from gatekeeper.state.episodes import Episode, EpisodePlace

RELEASE_RUN = "accepted-"


@dataclass(frozen=True)
class AcceptedRecords(RedriveRequest):
    """Offsets cannot select them, since the episodes of several subsets may share an id and a stretch of offsets."""

    places: frozenset[EpisodePlace] = frozenset()

    @classmethod
    def of(cls, own: Collection[Episode], accepted: Iterable[Episode]) -> Self:
        """Those that `own` held. Other `accepted` episodes are waived there, as one record may be held by both."""
        beside = (each for each in accepted if any(_overlap(each, one) for one in own))
        parts = {each.place: each for each in (*own, *beside)}
        waivers = tuple(Waiver(each.incident, each.partition, each.offsets) for each in parts.values())
        return cls(waivers=waivers, places=frozenset(parts))

    def selects(self, entry: QuarantineEntry) -> bool:
        """Not one that a second episode holds under a waived id, since no later step could tell the two apart."""
        partition, offset = entry.source_partition, entry.source_offset
        waived = [
            start is None or (partition, incident, start) in self.places
            for incident, start in entry.holders
            if self.waives(incident, partition, offset)
        ]
        return bool(waived) and all(waived)


@dataclass(frozen=True, kw_only=True)
class AcceptedRelease(Redrive):
    """Its decision's id is that of its accept after RELEASE_RUN, and it keeps the digest of the accept's plan."""

    accept_id: str
    accept_plan: str
    terms: str
    """The digest of what the accept itself does."""

    @property
    def _purpose(self) -> RedrivePurpose:
        return RedrivePurpose.ACCEPTED

    @property
    def _shown(self) -> str:
        return self.accept_plan

    def _run_id(self) -> str:
        return RELEASE_RUN + self.accept_id

    def _digest(self, *effects: object) -> str:
        return plan_digest(self.terms, *effects)


def release_note(name: str, accept_note: str) -> str:
    return (f"accepted {name}: {accept_note}" if accept_note else f"accepted {name}")[:MAX_NOTE_CHARS]


def _overlap(one: Episode, other: Episode) -> bool:
    in_common = range(max(one.first_offset, other.first_offset), min(one.next_offset, other.next_offset))
    return one.partition == other.partition and bool(in_common)
