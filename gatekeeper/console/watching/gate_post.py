"""Gathering the signs from which a gate's status is told: looks at its source, its state, and its unread records."""

import math
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

from gatekeeper.console.watching.backlog import (
    STALE_MS,
    SourceLook,
    UnreadBacklog,
    UnreadSample,
    sample_unread,
    unsampled,
)
from gatekeeper.console.watching.lanes import ChoreLane
from gatekeeper.console.watching.readers import ReaderPool
from gatekeeper.console.watching.state_following import StateFollower
from gatekeeper.console.watching.status import GateCondition, GateSigns, allowance_ms, status_of
from gatekeeper.console.watching.watch import ContractWatch
from gatekeeper.errors import EnvironmentFailure, GatekeeperError
from gatekeeper.kafka.extents import TopicExtent
from gatekeeper.kafka.groups import Membership
from gatekeeper.kafka.run_settings import topics_of
from gatekeeper.monitoring.logs import Logger
from gatekeeper.state.episodes import GroupState

_OFFSETS_EVERY_MS = 30_000
"""A group that has read everything is asked where it stands only this often, in case someone has moved it back."""
_SAMPLE_AGAIN_S = 30.0
"""After a failure. The right to read the source is optional."""


class GatePost:
    """One contract's signs. The lookout's thread sets its looks, and a lane its samples."""

    def __init__(
        self, watch: ContractWatch, desk: "StateDesk", readers: ReaderPool, is_up: Callable[[], bool] | None
    ) -> None:
        self.contract, self.group, self.source = watch.contract, watch.group, topics_of(watch.contract).source
        self._desk, self._readers, self._is_up = desk, readers, is_up
        self._seen = GateSigns(round(time.time() * 1000))
        self._sampled = self._seen
        """The signs at the last sample, with its result."""
        self._offsets_as_of_ms = 0
        self._sample_at = -math.inf
        watch.signs = self.signs

    def signs(self) -> GateSigns:
        seen, reading = self._seen, self._desk.follower.reading
        state = reading and reading.groups[self.group]
        failure = self._desk.failure or (state if isinstance(state, GatekeeperError) else None)
        return replace(
            seen,
            failure=seen.failure or (failure.plain if failure else None),
            state=state if isinstance(state, GroupState) else None,
            samples=self._samples_for(seen.look) if seen.look else {},
            is_up=self._is_up and self._is_up(),
        )

    def _samples_for(self, look: SourceLook) -> Mapping[int, UnreadSample]:
        """One of records that the gate has passed still tells, for a moment, about how old the next ones are."""
        then, samples = self._sampled.look, self._sampled.samples
        if not (then and look.extent.continues(then.extent)):
            return {}
        is_recent = look.as_of_ms - then.as_of_ms <= STALE_MS
        return {
            each: one for each, one in samples.items() if is_recent or one.offsets.start == look.positions.get(each)
        }

    @property
    def needs_state(self) -> bool:
        """Whether its status may hang on what a gate has just stored."""
        signs = self.signs()
        condition = status_of(self.contract, self.group, signs, signs.as_of_ms).condition
        return condition is not GateCondition.RUNNING or not (signs.look and signs.look.members)

    def needs_offsets(self, extent: TopicExtent, members: Membership, as_of_ms: int) -> bool:
        last, state = self._seen.look, self.signs().state or GroupState()
        return bool(extent.spans) and (
            last is None
            or any(one.next_offset != last.committed.get(each) for each, one in state.checkpoints.items())
            or (last.extent, last.members) != (extent, members)
            or (members.members > 0 and any(last.arrivals.values()))
            or abs(as_of_ms - self._offsets_as_of_ms) > _OFFSETS_EVERY_MS
        )

    def saw(
        self, as_of_ms: int, extent: TopicExtent, members: Membership | None, committed: Mapping[int, int] | None
    ) -> None:
        """`committed` is None where it was not asked for."""
        last = self._seen.look
        if committed is None:
            committed = last.committed if last and members and extent.spans else {}
        else:
            self._offsets_as_of_ms = as_of_ms
        look = SourceLook(as_of_ms, extent, members, committed).after(last, self.signs().state or GroupState())
        self._seen = GateSigns(as_of_ms, look)

    def fail(self, error: GatekeeperError, as_of_ms: int) -> None:
        self._seen = GateSigns(as_of_ms, failure=error.plain)

    @property
    def needs_sample(self) -> bool:
        """The source is read only where a gate does not plainly keep up."""
        signs = self.signs()
        look, state = signs.look, signs.state
        if not (look and state and state.checkpoints) or time.monotonic() < self._sample_at:
            return False
        backlog = UnreadBacklog.of(look, state, {})
        has_no_gate = look.members and not look.members.owned.get(self.source)
        is_in_doubt = has_no_gate or not backlog.is_age_known or backlog.waited_ms > allowance_ms(self.contract) / 2
        return bool(is_in_doubt and unsampled(look.unread_in(state), signs.samples))

    def sample(self, pause_s: float) -> None:
        signs, self._sample_at = self.signs(), time.monotonic() + _SAMPLE_AGAIN_S
        if signs.look and signs.state:
            with suppress(EnvironmentFailure), self._readers.borrow(self.group) as reader:
                began_at = time.monotonic()
                samples = sample_unread(reader, self.source, signs.look.unread_in(signs.state), signs.samples)
                self._sampled = replace(signs, samples=samples)
                self._sample_at = began_at + max(pause_s / 2, 10 * (time.monotonic() - began_at))


class StateDesk:
    """One state topic, and the posts of the contracts that share it."""

    def __init__(
        self,
        watches: Sequence[ContractWatch],
        readers: ReaderPool,
        lane: ChoreLane,
        log: Logger,
        is_up: Callable[[], bool] | None,
        *,
        describe: bool,
    ) -> None:
        topic = topics_of(watches[0].contract).state
        self.follower = StateFollower(topic, {watch.group for watch in watches}, readers, describe=describe)
        self.posts = [GatePost(watch, self, readers, is_up) for watch in watches]
        self._lane, self._log = lane, log
        self._look_failure: GatekeeperError | None = None
        self._read_failure: GatekeeperError | None = None
        self._wanted_at = self._tried_at = -math.inf
        self._pause_s = 0.0

    @property
    def failure(self) -> GatekeeperError | None:
        return self._look_failure or self._read_failure

    def saw(self, extent: TopicExtent | GatekeeperError, began_at: float, pause_s: float) -> None:
        self._look_failure, self._pause_s = None if isinstance(extent, TopicExtent) else extent, pause_s
        if not isinstance(extent, TopicExtent):
            return
        has_rested = began_at - self._tried_at >= pause_s
        if self._read_failure:
            is_due = has_rested
        else:
            has_news = self.follower.reading is None or extent.has_news_for(self.follower.extent)
            is_due = has_news and (has_rested or any(post.needs_state for post in self.posts))
        if is_due:
            self._wanted_at = began_at
        if is_due or any(post.needs_sample for post in self.posts):
            self._lane.ask(self._read)

    def _read(self) -> Iterator[None]:
        if self._tried_at < self._wanted_at:
            self._tried_at = time.monotonic()
            try:
                yield from self.follower.catch_up(self._wanted_at)
                self._read_failure = None
            except GatekeeperError as error:
                if not (self._read_failure and self._read_failure.plain == error.plain):
                    self._log.warning("reading_failed", topic=self.follower.topic, error=error.message)
                self._read_failure = error
        for post in self.posts:
            if post.needs_sample:
                post.sample(self._pause_s)
                yield
