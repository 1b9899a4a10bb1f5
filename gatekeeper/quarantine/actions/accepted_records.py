"""Which quarantined records an accept releases."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Self

from gatekeeper.quarantine.actions.redrive.request import RedriveRequest, Waiver
from gatekeeper.quarantine.entries import QuarantineEntry
from gatekeeper.state.episodes import Episode, EpisodePlace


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


def _overlap(one: Episode, other: Episode) -> bool:
    in_common = range(max(one.first_offset, other.first_offset), min(one.next_offset, other.next_offset))
    return one.partition == other.partition and bool(in_common)
