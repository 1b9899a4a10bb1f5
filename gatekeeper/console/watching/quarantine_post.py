"""Deciding when each contract's quarantine is read, and telling its watch what came of that."""

import math
import time
from collections.abc import Generator, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

from gatekeeper.console.watching.following import QuarantineFollower, TopicFollower
from gatekeeper.console.watching.keeping import FiguresKeeper
from gatekeeper.console.watching.lanes import ChoreLane
from gatekeeper.console.watching.readers import ReaderPool
from gatekeeper.console.watching.state_following import StateFollower, StateReading
from gatekeeper.console.watching.watch import ContractWatch
from gatekeeper.errors import GatekeeperError, Outage
from gatekeeper.kafka.extents import TopicExtent
from gatekeeper.kafka.run_settings import topics_of
from gatekeeper.monitoring.logs import Logger

_TRY_AGAIN_S = 15.0
"""After a failure that is no outage, such as a missing topic, unless a topic changes first."""
_LAGGING_S = 20.0
"""Figures that are known to be out of date say so once they are this old."""
_REST_PER_WORK, _HASTE = 5, 5


@dataclass(eq=False)
class _QuarantinePost:
    watch: ContractWatch
    state: StateFollower
    keeper: FiguresKeeper
    is_due: bool = False
    is_cut_off: bool = False
    """The lookout gets no answer about its topics, so a page need not wait for a reading."""
    failure: str | None = None
    covered: Mapping[str, TopicExtent] = field(default_factory=dict)
    """Its two topics at the last reading."""
    read_at: float = -math.inf
    verified_at: float = -math.inf
    """When its figures were last known to be those of the topics."""
    rested_at: float = -math.inf
    again_at: float = -math.inf
    """When it is read although nothing has changed."""


class QuarantineDesk:
    """One quarantine topic, and the contracts that share it."""

    def __init__(
        self,
        watches: Sequence[ContractWatch],
        states: Mapping[str, StateFollower],
        readers: ReaderPool,
        lane: ChoreLane,
        log: Logger,
        *,
        describe: bool,
    ) -> None:
        contracts = [watch.contract for watch in watches]
        self._follower = QuarantineFollower(contracts, readers, watches[0].group, describe=describe)
        self._readers, self._lane, self._log = readers, lane, log
        self._posts = [
            _QuarantinePost(one, states[topics_of(one.contract).state], FiguresKeeper(one.contract, one.group))
            for one in watches
        ]
        for post in self._posts:
            post.watch.ask = partial(self._ask, post, urgent=True)

    def saw(
        self, found: Mapping[str, TopicExtent | GatekeeperError], began_at: float, as_of_ms: int, pause_s: float
    ) -> None:
        for post in self._posts:
            own = {topic: found[topic] for topic in (self._follower.topic, post.state.topic)}
            extents = {topic: each for topic, each in own.items() if isinstance(each, TopicExtent)}
            post.is_cut_off = len(extents) < len(own)
            if failure := next((each for each in own.values() if isinstance(each, GatekeeperError)), None):
                post.failure, post.again_at = failure.plain, -math.inf
                post.watch.publish(began_at, failure=failure.plain, counting=False)
            elif post.read_at <= began_at:
                self._follow_up(post, extents, began_at, as_of_ms, pause_s)

    def _follow_up(
        self, post: _QuarantinePost, extents: Mapping[str, TopicExtent], began_at: float, as_of_ms: int, pause_s: float
    ) -> None:
        news = {topic for topic, each in extents.items() if each.has_news_for(post.covered.get(topic, TopicExtent()))}
        if post.covered and not (news or post.failure):
            post.verified_at = began_at
            post.watch.publish(began_at, as_of_ms=as_of_ms)
        elif not post.failure and began_at - post.verified_at > _LAGGING_S:
            post.watch.publish(counting=True)
        # A gate writes its state with every batch, and mostly to no effect. Its quarantine always has something to say.
        pause_s = pause_s / _HASTE if self._follower.topic in news else pause_s
        if (news or began_at >= post.again_at) and began_at >= max(post.read_at + pause_s, post.rested_at):
            self._ask(post, urgent=False)

    def _ask(self, post: _QuarantinePost, *, urgent: bool) -> bool:
        if not post.is_cut_off:
            post.is_due = True
            self._lane.ask(self._read, urgent=urgent)
        return not post.is_cut_off

    def _read(self) -> Iterator[None]:
        began_at, as_of_ms = time.monotonic(), round(time.time() * 1000)
        due = [post for post in self._posts if post.is_due]
        earlier: dict[_QuarantinePost, StateReading] = {}
        for post in due:
            post.is_due, post.read_at = False, math.inf
        try:
            for post in due:
                if post.is_cut_off:
                    post.read_at = began_at
                elif (yield from self._follow(post.state, [post], began_at, began_at)) and post.state.reading:
                    earlier[post] = post.state.reading
            if earlier and (yield from self._follow(self._follower, [*earlier], time.monotonic(), began_at)):
                counted_at = time.monotonic()
                for post, state in earlier.items():
                    if (yield from self._follow(post.state, [post], counted_at, began_at)):
                        self._publish(post, state, began_at, as_of_ms)
                        yield
        finally:
            for post in due:
                if post.read_at == math.inf:
                    self._fail(post, Outage("kafka", "the console has failed, and its log says why"), began_at)

    def _follow(
        self, follower: TopicFollower, posts: Sequence[_QuarantinePost], since: float, began_at: float
    ) -> Generator[None, None, bool]:
        """Whether it has caught up."""
        try:
            for _ in follower.catch_up(since):
                for post in posts:
                    post.watch.publish(counting=True)
                yield
        except GatekeeperError as error:
            for post in posts:
                self._fail(post, error, began_at)
            yield
            return False
        return True

    def _publish(self, post: _QuarantinePost, earlier: StateReading, began_at: float, as_of_ms: int) -> None:
        later, keeper, worked_at = post.state.reading or earlier, post.keeper, time.monotonic()
        try:
            with self._readers.borrow(post.watch.group) as reader:
                figures = keeper.update(reader, self._follower, earlier, later)
                keeper.check_senders(reader, figures)
        except GatekeeperError as error:
            self._fail(post, error, began_at)
            return
        post.failure, post.again_at = None, time.monotonic() + _TRY_AGAIN_S if keeper.owes_checks else math.inf
        post.covered = {self._follower.topic: self._follower.extent, post.state.topic: earlier.extent}
        post.read_at, post.rested_at = began_at, time.monotonic() + _REST_PER_WORK * (time.monotonic() - worked_at)
        post.verified_at = began_at
        found = {"summary": figures.summary(), "episodes": figures.episodes, "figures": figures}
        post.watch.publish(began_at, as_of_ms=as_of_ms, failure=None, counting=False, **found)

    def _fail(self, post: _QuarantinePost, error: GatekeeperError, began_at: float) -> None:
        if post.failure != error.plain:
            self._log.warning("reading_failed", contract=post.watch.contract.name, error=error.message)
        post.failure = error.plain
        post.again_at = -math.inf if isinstance(error, Outage) else time.monotonic() + _TRY_AGAIN_S
        post.covered = {self._follower.topic: self._follower.extent, post.state.topic: post.state.extent}
        post.read_at = began_at
        post.watch.publish(began_at, failure=error.plain, counting=False)
