"""What happens to one partition's episodes while one batch is judged."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import chain, count

from gatekeeper.judge.state import Incident
from gatekeeper.judge.verdicts import Ending, IncidentChange, IncidentRecords


class EpisodeLog:
    def __init__(self, open_before: Iterable[Incident]) -> None:
        self.changes: list[IncidentChange] = []
        self._applied: dict[tuple[str, int], IncidentRecords] = {}
        self._keys = {incident.key for incident in open_before}

    @property
    def applied(self) -> list[IncidentRecords]:
        return list(self._applied.values())

    def begin(self, incident: Incident) -> Incident:
        """Its first offset names an episode, so of two that would share one, the second starts an offset earlier."""
        offsets = chain(range(incident.since_offset, -1, -1), count(incident.since_offset))
        incident = replace(incident, since_offset=next(at for at in offsets if (incident.id, at) not in self._keys))
        self._keys.add(incident.key)
        self.changes.append(IncidentChange(incident, incident.since_offset))
        return incident

    def close(self, incident: Incident, offset: int, ending: Ending) -> None:
        self.changes.append(IncidentChange(incident, offset, ending))

    def count(self, incident: Incident, first_offset: int, last_offset: int, count: int) -> None:
        if earlier := self._applied.get(incident.key):
            first_offset, last_offset = min(first_offset, earlier.first_offset), max(last_offset, earlier.last_offset)
            count += earlier.count
        self._applied[incident.key] = IncidentRecords(incident, first_offset, last_offset, count)
