"""Which episodes operators have accepted as real changes, while they were open or afterwards."""

from collections.abc import Iterable, Sequence

from gatekeeper.state.decisions import Decision, DecisionKind
from gatekeeper.state.episodes import EpisodePlace, GroupState


def accepted_episodes(state: GroupState, decisions: Iterable[Decision]) -> set[EpisodePlace]:
    """The `place` of each, whether it held, marked or warned. `decisions` are those of `read_decisions`."""
    return {place for decision in standing_accepts(decisions) for place in accepted_by(decision, state)}


def standing_accepts(decisions: Iterable[Decision]) -> Sequence[Decision]:
    """Those that were not undone, oldest first. An undo takes back the field's last that told gates anything."""
    standing: dict[str, Decision] = {}
    last_told: dict[str, list[Decision]] = {}
    for decision in decisions:
        if decision.kind is not DecisionKind.ACCEPT:
            continue
        if decision.undo:
            for undone in last_told.pop(decision.field, ()):
                del standing[undone.id]
            continue
        standing[decision.id] = decision
        if decision.offsets:
            # While no gate answers, the same accept may be given again and again.
            same = [each for each in last_told.get(decision.field, ()) if each.offsets == decision.offsets]
            last_told[decision.field] = [*same, decision] if decision.until_ms is None else [decision]
    return list(standing.values())


def accepted_by(decision: Decision, state: GroupState) -> set[EpisodePlace]:
    """Those that it names and, if it was for a time, those that had opened when a gate carried it out."""
    starts = {(partition, first) for partition, own in decision.episodes.items() for first in own}
    starts |= {(partition, first) for partition, first in decision.offsets.items() if first >= 0}
    for partition in decision.offsets if decision.until_ms is not None else ():
        own = (each for incident in decision.incidents for each in state.episodes.get((partition, incident), ()))
        starts |= {(partition, each.first_offset) for each in own if each.end and each.end.command_id == decision.id}
        # The first release stores no episodes, and only its checkpoint tells.
        checkpoint = state.checkpoints.get(partition)
        applied = checkpoint.state.accepted.get(decision.field) if checkpoint else None
        if applied and applied.order == decision.id and range(*applied.held):
            starts.add((partition, applied.held[0]))
    return {EpisodePlace(partition, incident, first) for partition, first in starts for incident in decision.incidents}
