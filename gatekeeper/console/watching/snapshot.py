"""What one contract's quarantine held at one moment, and making that from its index and its state."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from gatekeeper.console.watching.counting import CountedStretch
from gatekeeper.console.watching.holdings import EpisodeHoldings
from gatekeeper.console.watching.indexing import Examples, as_examples
from gatekeeper.errors import Outage
from gatekeeper.quarantine.entries import EVERYTHING, QuarantineEntry
from gatekeeper.quarantine.episode_names import WholeEpisode
from gatekeeper.quarantine.inspect.summary import Problem, Summary, summary_of
from gatekeeper.state.decisions import Decision
from gatekeeper.state.episodes import EpisodePlace, GroupState

FetchAt = Callable[[Mapping[int, Sequence[int]]], Iterator[list[QuarantineEntry]]]
"""Gives the records at some offsets of the quarantine topic."""


class RecordsGone(Outage):
    """The index has a record that the topic no longer has."""


@dataclass(frozen=True)
class StoredFacts:
    """What the state topic says."""

    group: str
    state: GroupState
    """Read after the records, so that it has the episodes of all of them."""
    earlier: GroupState
    """Read before them, so that a record which it counts and they lack has gone."""
    decisions: Sequence[Decision] = ()


class QuarantineFigures:
    """All that follows from one index and one state. It fetches the records that it quotes as it is made."""

    def __init__(
        self, holdings: EpisodeHoldings, facts: StoredFacts, foreign: int, at_hand: Examples, fetch: FetchAt
    ) -> None:
        self.holdings, self.facts, self.foreign = holdings, facts, foreign
        self.examples: Examples = {}
        self.sent_nothing_else: set[object] = set()
        """The `origin_key` of each problem of which that is known."""
        census = holdings.census
        everything = census.stretches()
        self._quote([*(each.example for each in everything), *(run.first for run in holdings.runs)], at_hand, fetch)
        self.episodes = holdings.episodes(facts.state, self.examples)
        own = (each.example for whole in self.episodes for each in census.stretches(holdings.selected_by(whole)))
        self._quote(own, at_hand, fetch)
        self._summaries: dict[WholeEpisode | None, Summary] = {None: self._summary(everything, None)}
        self._expired: dict[EpisodePlace, int] = {
            part.place: holdings.expired(part) for parts in facts.earlier.episodes.values() for part in parts
        }

    def summary(self, whole: WholeEpisode | None = None) -> Summary:
        if whole not in self._summaries:
            # It may come from an earlier snapshot, with fewer parts, or have gone since.
            own = next((each for each in self.episodes if each == whole), None)
            stretches = self.holdings.census.stretches(self.holdings.selected_by(own)) if own else []
            self._summaries[whole] = self._summary(stretches, own or whole)
        found = self._summaries[whole]
        checked = [
            replace(one, origin=replace(one.origin, sent_nothing_else=True))
            if origin_key(one) in self.sent_nothing_else
            else one
            for one in found.incidents
        ]
        return replace(found, incidents=checked)

    def expired(self, whole: WholeEpisode) -> int:
        return sum(self._expired.get(part.place, 0) for part in whole.parts)

    def _summary(self, stretches: Sequence[CountedStretch], whole: WholeEpisode | None) -> Summary:
        counts, facts = self.holdings.census.tally(stretches, self.examples, self.foreign), self.facts
        return summary_of(counts, facts.group, facts.state, facts.decisions, whole.selection() if whole else EVERYTHING)

    def _quote(self, places: Iterable[tuple[int, int]], at_hand: Examples, fetch: FetchAt) -> None:
        wanted = {*places} - self.examples.keys()
        self.examples |= {place: at_hand[place] for place in wanted & at_hand.keys()}
        if missing := wanted - at_hand.keys():
            for entries in fetch(offsets_by_partition(missing)):
                self.examples |= as_examples(entries)
        if not wanted <= self.examples.keys():
            raise RecordsGone("kafka", "records left the quarantine while it was being read")


@dataclass(frozen=True)
class QuarantineSnapshot:
    summary: Summary | None = None
    as_of_ms: int = 0
    failure: str | None = None
    """Why the latest reading failed, in words for a page. The summary is then that of an earlier one."""
    counting: bool = False
    """A long reading is under way, so the figures lag."""
    episodes: Sequence[WholeEpisode] = ()
    """All of them, the earliest first, also those whose records have expired."""
    figures: QuarantineFigures | None = field(default=None, repr=False)

    def of_episode(self, whole: WholeEpisode) -> Summary:
        """What `summarise` gives for its selection, without reading Kafka."""
        assert self.figures, "a snapshot with no summary has no episodes"
        return self.figures.summary(whole)

    def expired(self, whole: WholeEpisode) -> int:
        """How many records it held that were never settled, and have left the topic."""
        return self.figures.expired(whole) if self.figures else 0

    def spans_of(self, whole: WholeEpisode) -> Mapping[int, range]:
        """Where the records that it holds lie in the quarantine topic."""
        return self.figures.holdings.spans_of(whole) if self.figures else {}


def origin_key(problem: Problem) -> object:
    """All that decides whether a problem's sender sent nothing else."""
    tally, origin = problem.tally, problem.origin
    if not (tally and tally.waiting and origin.sent_by):
        return None
    return origin.wholes[0].subset, tally.records, tally.first_ms, tally.last_ms, frozenset(tally.offsets.items())


def offsets_by_partition(places: Iterable[tuple[int, int]]) -> dict[int, list[int]]:
    found = defaultdict(list)
    for partition, offset in sorted(places):
        found[partition].append(offset)
    return found
