"""Whether a gate gets anywhere: waiting for a service that is away, telling a stall, and knowing when it is done."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from gatekeeper.errors import EnvironmentFailure, Outage, Stalled, backoff_s
from gatekeeper.gate.partitions import OwnedPartitions, Partition
from gatekeeper.kafka.transport import Source, TopicReader
from gatekeeper.monitoring.logs import Logger

_REMIND_EVERY_S = 60.0
_ABORTS_BEFORE_OUTAGE = 4
"""A rebalance aborts a batch or two, which is no news."""
_LONGEST_STEP_S = 6.0
"""A longer gap between two looks is a process that was frozen, and says nothing about Kafka."""
_SESSION_GRACE_S, _TRANSACTION_GRACE_S = 5.0, 15.0
"""How long past its timeout a broker may take to end a dead gate's session or transaction."""


class Waiting:
    """Backs off while a service is away, and logs that once a minute."""

    def __init__(self, log: Logger) -> None:
        self.outage: Outage | None = None
        self.paused = False
        """Whether fetching should stop. It goes on after an abort, since only a commit can show that to be over."""
        self.retry_at = 0.0
        self.aborts = 0
        """In a row. The gate sets it back after a commit, or when there is nothing left to commit."""
        self._log = log
        self._failures = 0
        self._remind_at = 0.0

    def report(self, outage: Outage, now: float) -> None:
        if self.outage is None or self.outage.service != outage.service or now >= self._remind_at:
            self._log.warning("waiting", service=outage.service, error=outage.message, hint=outage.hint)
            self._remind_at = now + _REMIND_EVERY_S
        self.outage = outage

    def follow(self, outage: Outage | None, now: float) -> None:
        """Report the start and the end of a wait that has a back-off of its own."""
        if outage:
            self.report(outage, now)
        else:
            self.succeeded()

    def failed(self, outage: Outage, now: float) -> None:
        self.report(outage, now)
        self.paused = True
        self._failures += 1
        self.retry_at = now + backoff_s(max(self._failures, self.aborts))

    def aborted(self, cause: str, now: float) -> None:
        self.aborts += 1
        if self.aborts >= _ABORTS_BEFORE_OUTAGE:
            raise Outage("kafka", f"{self.aborts} transactions in a row were aborted: {cause}")
        self._log.warning("batch_aborted", error=cause)
        self.retry_at = now + backoff_s(self.aborts)

    def succeeded(self, *, for_good: bool = True) -> None:
        """It is not `for_good` while the gate has yet to take over its partitions, which may fail in the same way."""
        self.paused, self._failures = False, 0
        if self.outage and for_good and self.aborts < _ABORTS_BEFORE_OUTAGE:
            self._log.info("wait_over", service=self.outage.service)
            self.outage = None

    def ended_in_failure(self) -> None:
        self.outage = None


@dataclass(frozen=True)
class _Standstill:
    what: str
    place: int = 0
    """A count or an offset that moves when there is progress, and so makes this another standstill."""
    usual_s: float = 0.0
    """How long it can last with nothing wrong."""


@dataclass
class StallWatch:
    """Tells when a gate gets nowhere although Kafka answers and no call blocks, as when a client keeps a dead link."""

    topic: str
    source: Source
    partitions: OwnedPartitions
    timeout_s: float
    commit_timeout_s: float
    _lasted_s: dict[_Standstill, float] = field(default_factory=dict)
    _looked_at: float | None = None

    def look(self, outage: Outage | None, commits: int, is_busy: bool, now: float) -> None:
        """Raises Stalled for a standstill that has been there at every look for too long."""
        step_s = 0.0 if self._looked_at is None else min(now - self._looked_at, _LONGEST_STEP_S)
        self._looked_at = now
        standstills = self._standstills(outage, commits, is_busy)
        self._lasted_s = {each: self._lasted_s.get(each, -step_s) + step_s for each in standstills}
        for each, lasted_s in self._lasted_s.items():
            if lasted_s > max(self.timeout_s, each.usual_s):
                raise Stalled(f"{each.what} for {lasted_s:.0f} s, although Kafka answers")

    def _standstills(self, outage: Outage | None, commits: int, is_busy: bool) -> Iterator[_Standstill]:
        source, ends = self.source, self.source.ends
        if ends.failed or not ends.offsets:
            return
        if not source.joined:
            yield _Standstill(
                "the gate has not been let into its group", 0, source.session_timeout_s + _SESSION_GRACE_S
            )
        elif outage and outage.service == "kafka":
            yield _Standstill("nothing has been committed", commits, self.commit_timeout_s + _TRANSACTION_GRACE_S)
        # Under a backlog a partition may have to wait for its turn.
        for number in () if is_busy else source.flowing:
            if partition := self.partitions.restored.get(number):
                reached = max(partition.fetch_offset, partition.end_offset or 0)
                if ends.offsets.get(number, 0) > reached:
                    place = max(reached, source.position(number))
                    yield _Standstill(f"{self.topic}/{number} has had records that are not fetched", place)


@dataclass
class FinishLine:
    """Where `--until-end` stops. Each part is replaced whole, since a worker's link to its parent uses them too."""

    offsets: Mapping[int, int] | None = None
    stuck_here: frozenset[int] = frozenset()
    stuck_elsewhere: frozenset[int] = frozenset()
    """Those of other workers. Two that each had a halted partition would otherwise wait for each other for ever."""


@dataclass
class CatchUp:
    """For `--until-end`: whether the group has judged all that the source held when the process began."""

    reader: TopicReader
    topic: str
    finish: FinishLine
    source: Source
    partitions: OwnedPartitions
    _done_elsewhere: set[int] = field(default_factory=set)
    """By number, since a rebalance may take away a partition that nobody has been asked about."""

    @property
    def ends(self) -> Mapping[int, int]:
        return self.finish.offsets or {}

    @property
    def is_over(self) -> bool:
        if not self.source.joined or self.partitions.unrestored:
            return False
        owned = self.partitions.restored
        at_end = (_is_stuck(each) or self._is_done(each) for each in owned.values())
        return all(at_end) and not self._awaited_elsewhere()

    def ask_about_others(self) -> None:
        """The partitions that other members own may yet come to this one."""
        owned = self.partitions.restored
        self.finish.stuck_here = frozenset(number for number, each in owned.items() if _is_stuck(each))
        others = self._awaited_elsewhere()
        committed = self.reader.committed(self.topic, others) if others and self.source.joined else {}
        self._done_elsewhere |= {each for each in others if committed.get(each, -1) >= self.ends[each]}

    def require_all_readable(self) -> None:
        for partition in self.partitions.restored.values():
            if partition.unreadable and not self._is_done(partition):
                raise EnvironmentFailure(partition.unreadable.message, partition.unreadable.hint)

    def _awaited_elsewhere(self) -> set[int]:
        others = self.ends.keys() - self.partitions.restored.keys() - self.partitions.unrestored
        return others - self._done_elsewhere - self.finish.stuck_elsewhere

    def _is_done(self, partition: Partition) -> bool:
        return not partition.needs_commit and partition.checkpoint.next_offset >= self.ends.get(partition.number, 0)


def _is_stuck(partition: Partition) -> bool:
    """One that is halted, or stands at a batch that cannot be read, has gone as far as it can."""
    return bool(partition.halted or (partition.unreadable and not partition.pending_count))
