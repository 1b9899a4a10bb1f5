"""What `ID.SUFFIX` names: one time that a fault happened, in all the partitions that it reached.

Each partition has an `Episode` of its own, since no verdict may depend on another partition. Those are the parts that
are joined here. They come from the group's state and, where that has lost them, from the quarantined records.
"""

import re
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from operator import attrgetter
from typing import Self

from gatekeeper.contract.model import Contract
from gatekeeper.errors import UnusableInput
from gatekeeper.findings.finding import Finding
from gatekeeper.findings.reasons import Action
from gatekeeper.findings.record_kinds import text_only
from gatekeeper.findings.subset import Subset
from gatekeeper.judge.state import Cause
from gatekeeper.judge.verdicts import Ending
from gatekeeper.kafka.log_reader import LogReader
from gatekeeper.kafka.run_settings import topics_of
from gatekeeper.quarantine.entries import QuarantineEntry, Selection, read_entries
from gatekeeper.quarantine.legacy_details import window_cause, with_guess_as_data
from gatekeeper.state.episodes import SUFFIX_DIGITS, Episode, EpisodeEnd, EpisodePlace, GroupState
from gatekeeper.state.ledger import Ledger
from gatekeeper.wording import listing

NEAR_MS = 300_000
"""A fault that reaches a partition this long after it has left the others is still the same episode."""
_NAME = re.compile(rf"[0-9a-f]{{8}}(\.[0-9a-f]{{{SUFFIX_DIGITS}}})?")
_NO_TIME_MS = 2**63
_MOST_EARLIER = 4


@dataclass(frozen=True)
class WholeEpisode:
    """Findings and the subset are as they were stored: hide sensitive values before showing them."""

    name: str
    """That of the part which opened first, so it stays as the fault spreads. Any part's name selects the whole."""
    parts: tuple[Episode, ...] = field(compare=False)
    """The earliest first. After a part that held records may come one that marks or warns of the same change."""
    waiting: int = field(default=0, compare=False)
    """How many of the records that it holds are neither released nor dismissed."""

    @property
    def incident(self) -> str:
        return self.parts[0].incident

    @property
    def cause(self) -> Cause:
        return self.parts[0].cause

    @property
    def subset(self) -> Subset | None:
        return self.parts[0].subset

    @property
    def is_open(self) -> bool:
        return any(part.end is None for part in self.parts)

    @property
    def is_holding(self) -> bool:
        """Open, and not only to mark or warn."""
        return any(part.end is None and part.action.stops for part in self.parts)

    @property
    def takes_force(self) -> bool:
        """To be accepted."""
        return any(map(change_of_unit, self.parts))

    def subset_label(self, contract: Contract) -> str | None:
        """Such as `x-host=pod-2`, with no value of a field that is sensitive now."""
        subset = self.subset
        names = [one.name for one in contract.fields if one.column.sensitive]
        shown = subset and replace(text_only(self.cause.reason, ""), subset=subset).hiding(names).subset
        return shown.label if shown else None

    def holds(self, entry: QuarantineEntry) -> bool:
        """Also where another incident holds it too, and its header names that one."""
        own = self._holding.get(entry.source_partition, {})
        return bool(own) and any(
            start in own if start is not None else any(entry.source_offset in part.offsets for part in own.values())
            for incident, start in entry.holders
            if incident == self.incident
        )

    def selection(self) -> Selection:
        """What `--incident NAME` selects."""
        return Selection(incidents=frozenset({self.incident}), episodes=frozenset({self}))

    @cached_property
    def _holding(self) -> dict[int, dict[int, Episode]]:
        found: dict[int, dict[int, Episode]] = {}
        for part in self.parts:
            if part.action.stops:
                found.setdefault(part.partition, {})[part.first_offset] = part
        return found


def change_of_unit(part: Episode) -> Finding | None:
    """The finding for which accepting it takes `--force`."""
    findings = [part.last_finding, part.first_finding] if part.end else [part.last_finding]
    found = next((one for one in map(with_guess_as_data, filter(None, findings)) if one.guess), None)
    return found if found and found.guess and found.guess.is_change_of_unit else None


def checked_name(text: str, where: str = "--incident") -> str:
    """An id or an episode's name as it was typed, in lower case. Raises UnusableInput if it is neither."""
    if not _NAME.fullmatch(text.lower()):
        raise UnusableInput(
            f"{where} {text!r} is not an incident's id",
            f"an id is 8 hexadecimal digits, and one episode of it adds a dot and {SUFFIX_DIGITS} more;"
            " `gatekeeper quarantine summary` lists them",
        )
    return text.lower()


def incident_of(name: str) -> str:
    return name.partition(".")[0]


def named(name: str, episodes: Iterable[WholeEpisode]) -> list[WholeEpisode]:
    """The one that `ID.SUFFIX` names, or else UnusableInput. A bare id gives all of its own, which may be none."""
    incident = incident_of(name)
    own = [each for each in episodes if each.incident == incident]
    if name == incident:
        return own
    found = [each for each in own if any(part.name == name for part in each.parts)]
    if len(found) > 1:
        raise UnusableInput(f"{name} names {len(found)} episodes", f"give {incident} with --partition and --offsets")
    if not own:
        hint = "`gatekeeper quarantine summary` lists the incidents; check --group too"
        raise UnusableInput(f"there is no episode {name}, nor any other of the incident {incident}", hint)
    if not found:
        latest_first = [each.name for each in reversed(own)]
        known = f"those of {incident} are {listing(latest_first)}"
        raise UnusableInput(f"there is no episode {name}", known)
    return found


def require_named(name: str, episodes: Sequence[WholeEpisode]) -> list[WholeEpisode]:
    """As `named`, but an id with no episode is an error too. `episodes` are those of every id."""
    if found := named(name, episodes):
        return found
    known = [*dict.fromkeys(each.incident for each in reversed(episodes))]
    hint = f"the incidents are {listing(known)}" if known else "there is none; check the contract and --group"
    raise UnusableInput(f"there is no incident {name}", hint)


def read_episodes(
    reader: LogReader, contract: Contract, group: str, incidents: Collection[str] | None = None
) -> list[WholeEpisode]:
    """Those of some ids, or of all, the earliest first. It reads the whole quarantine once."""
    finder = EpisodeFinder.read(reader, contract, incidents)
    return finder.episodes(GroupState.load(reader, topics_of(contract), group))


def resolve(reader: LogReader, contract: Contract, group: str, name: str) -> list[WholeEpisode]:
    """As `named`, for a name from `checked_name`."""
    return named(name, read_episodes(reader, contract, group, {incident_of(name)}))


@dataclass
class HeldRun:
    """Records of one partition that one opening of an incident holds."""

    first: QuarantineEntry
    last_offset: int
    last_ms: int
    records: int = 0
    waiting: int = 0


def run_reach(contract: Contract) -> int:
    """A schema's incident closes after a window without it. Transaction markers can double a window's offsets."""
    return 2 * contract.window.size


class EpisodeFinder:
    """Takes a quarantine's records a chunk at a time, in order within each partition, and keeps one of each part."""

    def __init__(self, contract: Contract, ledger: Ledger, incidents: Collection[str] | None = None) -> None:
        """With `incidents`, it finds the episodes of only those ids."""
        self._contract, self._ledger, self._incidents = contract, ledger, incidents
        self._runs: dict[EpisodePlace, HeldRun] = {}
        self._unplaced: dict[EpisodePlace, HeldRun] = {}
        """Of records that do not say where their episode opened, as those stopped for their schema do not."""
        self._latest_unplaced: dict[tuple[int, str], int] = {}
        self.held_together: Counter[frozenset[EpisodePlace]] = Counter()
        """How many waiting records each set of several parts holds."""

    @classmethod
    def read(cls, reader: LogReader, contract: Contract, incidents: Collection[str] | None) -> Self:
        topics = topics_of(contract)
        finder = cls(contract, Ledger.load(reader, topics), incidents)
        for entries in read_entries(reader, topics):
            finder.add(entries)
        return finder

    def add(self, entries: Iterable[QuarantineEntry]) -> None:
        for entry in entries:
            holders = [each for each in entry.holders if self._incidents is None or each[0] in self._incidents]
            if not holders:
                continue
            partition, offset, places = entry.source_partition, entry.source_offset, []
            is_waiting = self._ledger.entry(partition, offset) is None
            for incident, start in holders:
                runs = self._unplaced if start is None else self._runs
                first = self._run_start(partition, incident, offset) if start is None else start
                places.append(key := EpisodePlace(partition, incident, first))
                run = runs.get(key) or runs.setdefault(key, HeldRun(entry, offset, entry.time_ms))
                run.last_offset, run.last_ms = max(offset, run.last_offset), entry.time_ms
                run.records += 1
                run.waiting += is_waiting
            if is_waiting and len(places) > 1:
                self.held_together[frozenset(places)] += 1

    def add_run(self, incident: str, start: int | None, run: HeldRun) -> None:
        """Records that were counted elsewhere. With no `start`, their offsets ascend by at most `run_reach`."""
        partition, offset = run.first.source_partition, run.first.source_offset
        key = EpisodePlace(
            partition, incident, self._run_start(partition, incident, offset) if start is None else start
        )
        if (known := (self._unplaced if start is None else self._runs).setdefault(key, run)) is not run:
            known.last_offset, known.last_ms = max(known.last_offset, run.last_offset), run.last_ms
            known.records += run.records
            known.waiting += run.waiting

    def episodes(self, state: GroupState) -> list[WholeEpisode]:
        """The earliest first. Read `state` after the records, so that it has the episodes of all of them."""
        parts = {
            part.place: part
            for (_, incident), own in state.episodes.items()
            if self._incidents is None or incident in self._incidents
            for part in own
        }
        waiting: defaultdict[EpisodePlace, int] = defaultdict(int)
        placed = [(_covering(key, state), run) for key, run in self._unplaced.items()]
        for key, run in (*self._runs.items(), *placed):
            parts[key] = self._with_run(parts.get(key), key, run)
            waiting[key] += run.waiting
        return joined(parts.values(), waiting)

    def _run_start(self, partition: int, incident: str, offset: int) -> int:
        start = self._latest_unplaced.get((partition, incident))
        reach = run_reach(self._contract)
        if (
            start is None
            or not start <= offset <= self._unplaced[EpisodePlace(partition, incident, start)].last_offset + reach
        ):
            start = self._latest_unplaced[partition, incident] = offset
        return start

    def _with_run(self, stored: Episode | None, key: EpisodePlace, run: HeldRun) -> Episode:
        """The part as it is stored, with what only its records can tell."""
        if stored and stored.is_complete and stored.first_finding:
            return stored
        (partition, incident, start), entry = key, run.first
        own = (one for one in entry.findings(self._contract).findings if one.incident == incident)
        found = next((one for one in own if one.since_offset in (start, None)), None)
        cause = window_cause(incident, self._contract) or Cause((found or entry).reason, (found or entry).field)
        part = stored or replace(
            Episode(partition, incident, start, start, cause, Action.QUARANTINE, 0, end=EpisodeEnd(Ending.UNKNOWN)),
            opened_ms=entry.quarantined_ms,
            is_complete=False,
            subset=found.subset if found else None,
        )
        return replace(
            part,
            next_offset=max(part.next_offset, run.last_offset + 1),
            records=max(part.records, run.records),
            last_offset=max(part.last_offset or 0, run.last_offset),
            first_record_ms=part.first_record_ms or entry.time_ms,
            last_record_ms=max(part.last_record_ms or 0, run.last_ms),
            first_finding=part.first_finding or found,
        )


def _covering(key: EpisodePlace, state: GroupState) -> EpisodePlace:
    """That of the stored part which has this offset, if any."""
    partition, incident, offset = key
    own = state.episodes.get((partition, incident), ())
    before = bisect_right(own, offset, key=attrgetter("first_offset"))
    return own[before - 1].place if before and offset in own[before - 1].offsets else key


def joined(parts: Iterable[Episode], waiting: Mapping[EpisodePlace, int] | None = None) -> list[WholeEpisode]:
    """The whole episodes of these parts, the earliest first."""
    alike: defaultdict[tuple[str, Subset | None], list[Episode]] = defaultdict(list)
    for part in parts:
        alike[part.incident, part.subset].append(part)
    wholes = []
    for own in sorted((each for same in alike.values() for each in _stories(same)), key=lambda own: _order(own[0])):
        first = min(own, key=lambda part: (part.opened_ms or 0, not part.action.stops, part.place))
        wholes.append(WholeEpisode(first.name, tuple(own), sum((waiting or {}).get(part.place, 0) for part in own)))
    return wholes


def _stories(parts: Sequence[Episode]) -> Iterator[list[Episode]]:
    """Of one id and subset. A mark or a warning can last for days, so it never joins one hold to another.

    One that opens where a hold closes is about the same change, and goes with that hold.
    """
    # A mark takes an earlier offset for its first where another episode has the one at which it opens.
    ended = {
        (part.partition, part.next_offset - earlier): part
        for earlier in reversed(range(_MOST_EARLIER))
        for part in parts
        if part.action.stops and part.end and part.end.how is not Ending.ACCEPTED
    }
    sequels: defaultdict[EpisodePlace, list[Episode]] = defaultdict(list)
    by_action: defaultdict[Action, list[Episode]] = defaultdict(list)
    for part in parts:
        hold = None if part.action.stops else ended.get((part.partition, part.first_offset))
        (sequels[hold.place] if hold else by_action[part.action]).append(part)
    for own in by_action.values():
        for together in _near_in_time(own):
            yield together + [sequel for part in together for sequel in sequels[part.place]]


def _near_in_time(parts: Iterable[Episode]) -> Iterator[list[Episode]]:
    """A partition's second opening is a fault that has returned, unless it had not yet left some other partition."""
    together: list[Episode] = []
    latest: dict[int, Episode] = {}
    end_ms = 0
    for part in sorted(parts, key=_order):
        first_ms, last_ms = _times_ms(part)
        has_returned = part.partition in latest and _is_over(latest[part.partition], part.first_offset)
        if together and first_ms >= end_ms + (0 if has_returned else NEAR_MS):
            yield together
            together, latest, end_ms = [], {}, 0
        together.append(part)
        latest[part.partition] = part
        end_ms = max(end_ms, last_ms)
    if together:
        yield together


def _is_over(part: Episode, offset: int) -> bool:
    """Not where the gate only closed it to go on at once with a better account of the same fault."""
    return part.next_offset < offset or (part.end is not None and part.end.how in (Ending.RECOVERED, Ending.ACCEPTED))


def _order(part: Episode) -> tuple[int, int, int, str]:
    return _times_ms(part)[0], part.first_offset, part.partition, part.incident


def _times_ms(part: Episode) -> tuple[int, int]:
    """By its records where that is known, and otherwise by the gate's clock."""
    known = [each for each in (part.first_record_ms, part.last_record_ms) if each is not None]
    known = known or [each for each in (part.opened_ms, part.updated_ms) if each is not None] or [_NO_TIME_MS]
    return min(known), max(known)
