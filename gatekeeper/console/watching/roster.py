"""Who reads what for which of a console's contracts. When contracts change, all that they do not touch stays."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self

from gatekeeper.console.watching.gate_post import GatePost, StateDesk
from gatekeeper.console.watching.quarantine_post import QuarantineDesk
from gatekeeper.console.watching.state_following import StateFollower
from gatekeeper.console.watching.watch import ContractWatch
from gatekeeper.contract.model import Contract
from gatekeeper.errors import UnusableInput
from gatekeeper.kafka.run_settings import topics_of


@dataclass(frozen=True)
class RosterMakers:
    watch: Callable[[Contract], ContractWatch]
    state_desk: Callable[[Sequence[ContractWatch]], StateDesk]
    quarantine_desk: Callable[[Sequence[ContractWatch], Mapping[str, StateFollower]], QuarantineDesk]


@dataclass(frozen=True)
class Roster:
    watches: Mapping[str, ContractWatch] = field(default_factory=dict)
    states: Mapping[str, StateDesk] = field(default_factory=dict)
    quarantines: Mapping[str, QuarantineDesk] = field(default_factory=dict)
    """The desks are by topic, and the watches by contract name."""

    @property
    def gates(self) -> list[GatePost]:
        return [post for desk in self.states.values() for post in desk.posts]

    @property
    def topics(self) -> set[str]:
        return {*self.states, *self.quarantines, *(post.source for post in self.gates)}

    def for_contracts(self, contracts: Sequence[Contract], make: RosterMakers) -> Self:
        """A contract that is the same object keeps its watch, unless it shares a desk with one that has changed."""
        stale = _topics_reached({*contracts} ^ {each.contract for each in self.watches.values()}, contracts)
        watches: dict[str, ContractWatch] = {}
        by_state: defaultdict[str, list[ContractWatch]] = defaultdict(list)
        by_quarantine: defaultdict[str, list[ContractWatch]] = defaultdict(list)
        for contract in contracts:
            if other := watches.get(contract.name):
                problem = f"{other.contract.path} and {contract.path} are both named {contract.name}"
                raise UnusableInput(problem, "leave one out, or rename it")
            topics = topics_of(contract)
            watches[contract.name] = make.watch(contract) if topics.state in stale else self.watches[contract.name]
            by_state[topics.state].append(watches[contract.name])
            by_quarantine[topics.quarantine].append(watches[contract.name])
        states = {each: make.state_desk(own) if each in stale else self.states[each] for each, own in by_state.items()}
        followers = {topic: desk.follower for topic, desk in states.items()}
        quarantines = {
            each: make.quarantine_desk(own, followers) if each in stale else self.quarantines[each]
            for each, own in by_quarantine.items()
        }
        return type(self)(watches, states, quarantines)


def _topics_reached(changed: Iterable[Contract], contracts: Sequence[Contract]) -> set[str]:
    """The state and quarantine topics of the changed contracts, and of any that shares one with those, and so on."""

    def own(contract: Contract) -> set[str]:
        return {topics_of(contract).state, topics_of(contract).quarantine}

    reached = {topic for each in changed for topic in own(each)}
    while more := {topic for each in contracts if own(each) & reached for topic in own(each)} - reached:
        reached |= more
    return reached
