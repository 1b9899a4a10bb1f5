"""Watching all of a console's contracts with a few threads and a few clients.

One thread asks where every topic ends and who is in every group, in a few batched requests. It reads no record, so
nothing that one contract holds can delay it. Whatever has changed is then read in two lanes: one for the gates' state,
on which their status depends, and one for the quarantines.
"""

import math
import threading
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Self

from gatekeeper.console.watching.gate_post import GatePost, StateDesk
from gatekeeper.console.watching.lanes import ChoreLane
from gatekeeper.console.watching.quarantine_post import QuarantineDesk
from gatekeeper.console.watching.readers import ReaderPool
from gatekeeper.console.watching.roster import Roster, RosterMakers
from gatekeeper.console.watching.watch import ContractWatch
from gatekeeper.contract.model import Contract
from gatekeeper.errors import GatekeeperError
from gatekeeper.kafka.connection import Connection
from gatekeeper.kafka.extents import TopicExtent, extents_of
from gatekeeper.kafka.groups import Membership, committed_offsets, memberships
from gatekeeper.kafka.run_settings import group_name
from gatekeeper.monitoring.logs import Logger

_THREADS_IN_A_LANE, _READERS_FOR_PAGES = 2, 6
_LOOK_EVERY_S, _IDLE_LOOK_EVERY_S = 1.0, 5.0
_IDLE_AFTER_S = 15.0
_LOOKS_PER_START = 5
"""Where a topic starts changes seldom, and is asked only this often."""
_S_PER_CONTRACT = 0.05
"""However many contracts change all the time, each is read only so often that the lanes are mostly free."""
_RECONNECT_EVERY_S = 10.0


class Lookout:
    """Its threads run while it is entered. Entering it also tunes the process's allocator, for good."""

    def __init__(
        self,
        connection: Connection,
        contracts: Iterable[Contract],
        group_template: str | None,
        log: Logger,
        describe: bool = True,
        gate_is_up: Callable[[], bool] | None = None,
    ) -> None:
        """Without `describe` it asks only what the demo's broker answers. `gate_is_up` is for a gate in-process."""
        self._connection, self._log, self._describe = connection.fresh(), log, describe
        self._pools = background, for_pages = [
            ReaderPool(connection, size) for size in (2 * _THREADS_IN_A_LANE, _READERS_FOR_PAGES)
        ]
        self._lanes = states, quarantines = [ChoreLane(name, _THREADS_IN_A_LANE, log) for name in ("state", "count")]
        self._makers = RosterMakers(
            lambda contract: ContractWatch(contract, group_name(contract, group_template), connection, for_pages),
            lambda own: StateDesk(own, background, states, log, gate_is_up, describe=describe),
            lambda own, followers: QuarantineDesk(own, followers, background, quarantines, log, describe=describe),
        )
        self._roster = Roster().for_contracts([*contracts], self._makers)
        self._extents: dict[str, TopicExtent] = {}
        self._failures: set[str] = set()
        self._reconnected_at = time.monotonic()
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._run, name="lookout", daemon=True)

    @property
    def watches(self) -> Mapping[str, ContractWatch]:
        return self._roster.watches

    def serve(self, contracts: Sequence[Contract]) -> None:
        """Watch these from now on. The mapping that `watches` gave before stays as it was."""
        before, self._roster = self.watches, self._roster.for_contracts(contracts, self._makers)
        for retired in {*before.values()} - {*self.watches.values()}:
            retired.close()

    def __enter__(self) -> Self:
        # Settings that the client refuses stop the console, and are not just shown on its pages.
        self._connection.admin.poll(0)
        for lane in self._lanes:
            lane.start()
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stop.set()
        for lane in self._lanes:
            lane.stop()
        self._thread.join()
        for lane in self._lanes:
            lane.join()
        for pool in self._pools:
            pool.close()
        for watch in self.watches.values():
            watch.close()
        self._connection.forget_admin()

    def _run(self) -> None:
        looks, looked_at, cost_s = 0, -math.inf, 0.0
        while not self._stop.wait(0.25 if looks else 0):
            began_at = time.monotonic()
            is_idle = began_at - max(each.looked_at for each in self.watches.values()) > _IDLE_AFTER_S
            every_s = _IDLE_LOOK_EVERY_S if is_idle else min(max(_LOOK_EVERY_S, 10 * cost_s), _IDLE_LOOK_EVERY_S)
            if began_at - looked_at < every_s:
                continue
            pause_s = max(_LOOK_EVERY_S, _S_PER_CONTRACT * len(self.watches)) * (6 if is_idle else 1)
            cpu_s = time.thread_time()
            try:
                self._look(pause_s, with_starts=looks % _LOOKS_PER_START == 0)
            except Exception:  # noqa: BLE001 - the next look may succeed, and until then every status goes stale
                self._log.exception("watch_failed")
            looks, looked_at, cost_s = looks + 1, began_at, time.thread_time() - cpu_s

    def _look(self, pause_s: float, *, with_starts: bool) -> None:
        """A topic that has changed is read again once `pause_s` has passed."""
        began_at, as_of_ms = time.monotonic(), round(time.time() * 1000)
        roster = self._roster
        found: Mapping[str, TopicExtent | GatekeeperError]
        try:
            starts = {} if with_starts else self._extents
            found = extents_of(self._connection, roster.topics, describe=self._describe, starts=starts)
        except GatekeeperError as error:
            found = dict.fromkeys(roster.topics, error)
        failures = self._look_at_groups(roster.gates, found, as_of_ms)
        self._recover([*failures, *(each for each in found.values() if isinstance(each, GatekeeperError))], found)
        for topic, desk in roster.states.items():
            desk.saw(found[topic], began_at, pause_s)
        for quarantine in roster.quarantines.values():
            quarantine.saw(found, began_at, as_of_ms, pause_s)

    def _look_at_groups(
        self, gates: Iterable[GatePost], found: Mapping[str, TopicExtent | GatekeeperError], as_of_ms: int
    ) -> list[GatekeeperError]:
        sources: dict[GatePost, TopicExtent] = {}
        for post in gates:
            if isinstance(extent := found[post.source], TopicExtent):
                sources[post] = extent
            else:
                post.fail(extent, as_of_ms)
        groups = {post.group for post in sources} if self._describe else ()
        members = memberships(self._connection, groups) if groups else {}
        wanted = {
            (post.group, post.source): extent.spans
            for post, extent in sources.items()
            if isinstance(own := members.get(post.group), Membership) and post.needs_offsets(extent, own, as_of_ms)
        }
        offsets = committed_offsets(self._connection, wanted) if wanted else {}
        failures = []
        for post, extent in sources.items():
            own, committed = members.get(post.group), offsets.get((post.group, post.source))
            if isinstance(own, GatekeeperError) or isinstance(committed, GatekeeperError):
                failures.append(next(each for each in (own, committed) if isinstance(each, GatekeeperError)))
                post.fail(failures[-1], as_of_ms)
            else:
                post.saw(as_of_ms, extent, own, committed)
        return list(failures)

    def _recover(self, failures: list[GatekeeperError], found: Mapping[str, TopicExtent | GatekeeperError]) -> None:
        """Log what has begun or ceased to fail, and drop the links that an outage may have left dead."""
        if new := [each for each in failures if each.plain not in self._failures]:
            self._log.warning("waiting", service="kafka", error=new[0].message, failures=len(new))
        plain = {each.plain for each in failures}
        if self._failures - plain:
            for pool in self._pools:
                pool.reconnect()
        if self._failures and not plain:
            self._log.info("wait_over", service="kafka")
        self._failures = plain
        self._extents = {topic: extent for topic, extent in found.items() if isinstance(extent, TopicExtent)}
        if failures and time.monotonic() - self._reconnected_at >= _RECONNECT_EVERY_S:
            self._reconnected_at = time.monotonic()
            self._connection.forget_admin()
