"""Which episodes of a field's drift an accept is about."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

from gatekeeper.contract.model import Contract
from gatekeeper.errors import UnusableInput
from gatekeeper.findings.reasons import Action
from gatekeeper.kafka.log_reader import LogReader
from gatekeeper.kafka.run_settings import topics_of
from gatekeeper.quarantine.actions.acceptable import drift_incident_id, refuse_change_of_unit
from gatekeeper.quarantine.actions.accepted_records import AcceptedRecords
from gatekeeper.quarantine.actions.action import command_line
from gatekeeper.quarantine.episode_names import EpisodeFinder, WholeEpisode, named
from gatekeeper.state.accepted import accepted_by, accepted_episodes, standing_accepts
from gatekeeper.state.decisions import Decision, read_decisions
from gatekeeper.state.episodes import Episode, EpisodePlace, GroupState
from gatekeeper.state.topic import ACCEPT, StateTopic
from gatekeeper.wording import listing


@dataclass(frozen=True)
class FieldDrift:
    """A field's drift as the topics have it. In its methods, a `name` of None stands for the bare id."""

    contract: Contract
    group: str
    field: str
    gates: GroupState
    episodes: Sequence[WholeEpisode]
    """Of every field's drift, since a record may be held by several."""
    held_together: Mapping[frozenset[EpisodePlace], int]
    accepts: Sequence[Decision]
    """Those that were not undone, of any field."""
    commanded: Sequence[int]
    """The partitions whose last command for the field is an accept."""

    @classmethod
    def read(cls, reader: LogReader, contract: Contract, group: str, field: str) -> Self:
        topics = topics_of(contract)
        finder = EpisodeFinder.read(
            reader, contract, {drift_incident_id(contract, one.name) for one in contract.fields}
        )
        gates = GroupState.load(reader, topics, group)
        accepts = standing_accepts(read_decisions(reader, contract, group, skip_damaged=True))
        commands = StateTopic(reader, topics.state, group).commands()
        commanded = [one.partition for one in commands if (one.kind, one.subject, one.undo) == (ACCEPT, field, False)]
        return cls(contract, group, field, gates, finder.episodes(gates), finder.held_together, accepts, commanded)

    @cached_property
    def incident(self) -> str:
        return drift_incident_id(self.contract, self.field)

    @cached_property
    def open_starts(self) -> set[tuple[int, int]]:
        """The partition and first offset of each open episode."""
        return {(part.partition, part.first_offset) for each in self._own for part in each.parts if part.end is None}

    def to_accept(self, name: str | None, *, timed: bool, force: bool) -> list[Episode]:
        """Nothing, where all was accepted before. Raises UnusableInput with what to do instead."""
        chosen = named(name, self._own) if name else [each for each in self._own if each.is_open]
        if not (chosen or timed or self.commanded):
            raise self._not_open()
        if timed and (others := [each.name for each in self._own if each.is_open and each not in chosen]):
            raise UnusableInput(
                f"--for lets every drift of {self.field} pass, so it would also accept {listing(others)}",
                f"leave out --for, or give {self.incident} to accept them all",
            )
        parts = []
        for each in chosen:
            # A warning may follow a fault by chance, so only a name reaches back from it to the records held.
            is_meant = name or any(part.end is None and part.action is not Action.WARN for part in each.parts)
            own = [part for part in each.parts if part.end is None or (is_meant and part.place not in self._accepted)]
            if not force:
                refuse_change_of_unit(self.contract, self.group, self.gates, each, own)
            parts += own
        return parts

    def to_undo(self, name: str | None) -> dict[int, int]:
        """The `offsets` of an undo. Gates keep only the baseline from before the field's last accept."""
        if not self.commanded:
            raise UnusableInput(f"{self.incident} (drift of {self.field}) is not accepted, so there is nothing to undo")
        last = [each for each in self._own_accepts if each.offsets][-1:]
        places = accepted_episodes(self.gates, last)
        if name and not any(part.place in places for each in named(name, self._own) for part in each.parts):
            raise UnusableInput(
                f"the last accept that changed the baseline of {self.field} was not of {name}",
                f"to undo that one, run `{self._command('accept', self.incident, '--undo')}`",
            )
        opened = dict(sorted(self.open_starts))
        return {each: opened.get(each, -1) for each in sorted(self.commanded)}

    def after(
        self, decision: Decision, name: str | None
    ) -> tuple[list[WholeEpisode], AcceptedRecords | None, list[WholeEpisode]]:
        """The episodes that a decision is about, their records if they held any, and those that it passes over."""
        places = accepted_by(decision, self.gates)
        accepted = self._accepted | places
        if name:
            places |= {part.place for each in named(name, self._own) for part in each.parts}
        elif not (places or decision.offsets):
            # It is run again, perhaps since the release was cut short.
            places = accepted_episodes(self.gates, self._own_accepts[-1:])
        episodes = [each for each in self._own if any(part.place in places for part in each.parts)]
        holding = [part for each in episodes for part in each.parts if part.action.stops and part.place in accepted]
        all_accepted = [p for each in self.episodes for p in each.parts if p.action.stops and p.place in accepted]
        if holding and not name:
            # What the last accept of another field had to leave is tried again.
            latest = {each.field: each for each in self.accepts if each.field != self.field}
            again = accepted_episodes(self.gates, latest.values())
            holding += [part for part in all_accepted if part.place in again]
        request = AcceptedRecords.of(holding, all_accepted) if holding else None
        return episodes, request, [] if name else self._unaccepted(accepted)

    def shared(self, request: AcceptedRecords) -> int:
        """How many waiting records of its episodes it leaves out, for another episode of the field that holds them."""
        return sum(
            count
            for places, count in self.held_together.items()
            if (own := {place for place in places if place.incident == self.incident}) & request.places
            and own - request.places
        )

    @cached_property
    def _own(self) -> list[WholeEpisode]:
        return named(self.incident, self.episodes)

    @cached_property
    def _own_accepts(self) -> list[Decision]:
        return [each for each in self.accepts if each.field == self.field]

    @cached_property
    def _accepted(self) -> set[EpisodePlace]:
        return accepted_episodes(self.gates, self.accepts)

    def _unaccepted(self, accepted: set[EpisodePlace]) -> list[WholeEpisode]:
        """Those whose records wait, the latest first."""
        return [
            each
            for each in reversed(self._own)
            if each.waiting and any(part.action.stops and part.place not in accepted for part in each.parts)
        ]

    def _not_open(self) -> UnusableInput:
        hint = "to accept a change ahead of time, add --for"
        if names := [each.name for each in self._unaccepted(self._accepted)]:
            hint = f"records wait under {listing(names)}; if that was real, run `{self._command('accept', names[0])}`"
        return UnusableInput(f"the incident {self.incident} (drift of {self.field}) is not open", hint)

    def _command(self, name: str, *arguments: str) -> str:
        return command_line(self.contract, self.group, name, arguments)
