"""The loop that guards one topic: poll, restore, judge, commit, and wait where something is away."""

import math
import threading
from collections.abc import Callable, Iterable
from contextlib import nullcontext
from dataclasses import replace
from typing import NamedTuple

from gatekeeper.errors import Outage
from gatekeeper.gate.batch import Batch, PartitionStep, with_schemas_at_hand
from gatekeeper.gate.compiled_contract import Reloader
from gatekeeper.gate.context import GateContext
from gatekeeper.gate.incident_log import IncidentLog
from gatekeeper.gate.intake import Intake
from gatekeeper.gate.partitions import OwnedPartitions, Partition, PartitionShare
from gatekeeper.gate.progress import CatchUp, StallWatch, Waiting
from gatekeeper.gate.restore import Restorer
from gatekeeper.gate.sink import PreparedCommit, Sink
from gatekeeper.gate.wire_watch import WireWatch
from gatekeeper.kafka.registry.client import Registry
from gatekeeper.kafka.threads import Turns, begun_beside
from gatekeeper.kafka.transport import Aborted, Refused, Source, TopicReader

_IDLE_POLL_S, _EXPECTANT_POLL_S, _SHORTEST_POLL_S = 0.2, 0.02, 0.005
_WATCH_EVERY_S = 0.1
_CHORES_EVERY_S = 1.0
_RECONNECT_EVERY_S = 8.0
_LOG_PROGRESS_EVERY_S = 60.0
_TURNS, _LARGE_BATCH_RECORDS = Turns(longest_s=1.0), 2000
"""The contracts of a process judge their large batches in turn. A small one, as of a live stream, does not wait.

Side by side they would be no faster, since they share the interpreter lock. Every call of numpy or polars would hand
that over, and all their batches would be laid out in memory at once.
"""


class _JudgedBatch(NamedTuple):
    batch: Batch
    steps: list[PartitionStep]
    began: float


class Gate:
    def __init__(
        self,
        context: GateContext,
        reader: TopicReader,
        source: Source,
        sink: Sink,
        partitions: OwnedPartitions,
        registry: Registry,
        reloader: Reloader,
        wire_watch: WireWatch,
        stall_timeout_s: float,
    ) -> None:
        """`stall_timeout_s` is how long it may get nowhere while Kafka answers."""
        self.has_joined = False
        self.is_working = False
        """True once it has committed, or has found that there is nothing to commit."""
        self._settings, self._clock, self._log = context.settings, context.clock, context.log
        self._metrics, self._waiting = context.metrics, context.waiting
        self._source = source
        self._sink = sink
        self._partitions = partitions
        self._registry = registry
        self._reloader = reloader
        self._wire_watch = wire_watch
        self._compiled = reloader.current
        topic, origins = context.topics.source, context.origins
        origins.note(reader, source.topic_id)
        self._restorer = Restorer(context, reader, sink, partitions)
        self._catch_up = CatchUp(reader, topic, origins.finish, source, partitions)
        self._stalls = StallWatch(topic, source, partitions, stall_timeout_s, sink.commit_timeout_s)
        self._intake = Intake(source, partitions, context.clock)
        self._incident_log = IncidentLog(context.settings, context.log)
        self._partitions_waiting = Waiting(context.log)
        self._watch_at = self._chores_at = self._reconnect_at = 0.0
        self._log_progress_at: float | None = None
        self._commits = 0
        self._has_more_due = False
        self._ahead: _JudgedBatch | None = None
        """The batch that was judged while the last one committed."""

    @property
    def has_caught_up(self) -> bool:
        """Only ever true with `until_end`."""
        return self._settings.until_end and self._catch_up.is_over

    def run(self, stop: threading.Event) -> None:
        """Until told to stop or caught up. Records without a verdict are left for the next run."""
        while not stop.is_set() and not self.has_caught_up:
            self.turn()
        self._metrics.busy_since = None
        if self._settings.until_end:
            self._catch_up.require_all_readable()

    def turn(self) -> None:
        """One poll, and at most one commit. Raises what this gate cannot go on from; an outage is only a wait."""
        monotonic_s, waiting = self._clock.monotonic_s, self._waiting
        self._metrics.busy_since = monotonic_s()
        self._intake.take(self._poll_timeout_s(), self._compiled.contract, has_more_due=self._has_more_due)
        self.has_joined |= self._source.joined
        now = monotonic_s()
        if is_time_to_watch := now >= self._watch_at:
            self._watch_at = now + _WATCH_EVERY_S
        try:
            if is_time_to_watch:
                self._source.watch(self._partitions.restored, now)
                self._reload_if_changed(now)
            # Whatever was forgotten is paused before it is restored, so that it moves to its offset when it flows.
            self._flow()
            if now >= waiting.retry_at:
                self._work(now)
                if waiting.outage or waiting.paused:
                    waiting.succeeded(for_good=self._source.joined)
                self._flow()
        except Outage as outage:
            waiting.failed(outage, monotonic_s())
        self._metrics.count("registry_errors_total", by=self._registry.take_failures())
        self._reconnect_if_cut_off(monotonic_s())
        if is_time_to_watch:
            self._partitions_waiting.follow(self._partitions.outage, now)
        self._publish()
        if is_time_to_watch:
            self._stalls.look(waiting.outage, self._commits, self._intake.may_have_left_records, now)

    def _work(self, now: float) -> None:
        partitions, compiled = self._partitions, self._compiled
        ahead, self._ahead, self._has_more_due = self._ahead, None, False
        # Under `--until-end`, the turn that takes a partition over may be the last.
        if (partitions.unrestored and self._restorer.restore(compiled)) or now >= self._chores_at:
            self._sink.chores(now)
            if self._settings.until_end:
                self._catch_up.ask_about_others()
            self._chores_at = now + _CHORES_EVERY_S
        due = partitions.due(compiled.judge, self._source, now, waits=not self._settings.until_end)
        if not due and self._source.joined and partitions.all_fetched:
            self.is_working, self._waiting.aborts = True, 0
        try:
            left = self._judge_and_commit(ahead, due)
        except Aborted as abort:
            partitions.forget_all()
            self._waiting.aborted(str(abort), self._clock.monotonic_s())
        else:
            is_behind = bool(left or self._ahead) and not self._intake.is_gathering(compiled.contract)
            self._has_more_due = is_behind or any(each.holds_too_much for each, _ in due)

    def _judge_and_commit(self, ahead: _JudgedBatch | None, due: list[PartitionShare]) -> list[PartitionShare]:
        """Commits one batch, and judges the next meanwhile. Returns what is due and in neither.

        The two share no partition, so no verdict rests on anything that is not committed yet.
        """
        contract, owned = self._compiled.contract, self._partitions.restored
        judged: _JudgedBatch | None
        if due:
            self._source.expect_commit()
        # A rebalance or a reload since it was judged has replaced its partitions.
        if ahead and all(owned.get(step.partition.number) is step.partition for step in ahead.steps):
            judged, due = ahead, _without(due, (step.partition for step in ahead.steps))
        else:
            shares = self._intake.choose(due, contract)
            due = _without(due, (partition for partition, _ in shares))
            if (judged := self._judge(shares)) is None:
                return due
        commit = self._sink.prepare(judged.batch, judged.steps)
        shares = self._intake.choose(due, contract)
        wait = begun_beside("commit", commit.send) if shares else commit.send
        try:
            following = self._judge(shares) if shares else None
        finally:
            is_stored = self._finish(wait, commit, judged)
        self._ahead = following if is_stored else None
        return _without(due, (partition for partition, _ in shares))

    def _judge(self, shares: list[PartitionShare]) -> _JudgedBatch | None:
        began, now_ms = self._clock.monotonic_s(), int(self._clock.epoch_s() * 1000)
        batch = with_schemas_at_hand(shares, self._partitions, self._compiled, self._registry, self._wire_watch.held_up)
        if batch is None:
            return None
        with _TURNS.taken() if sum(count for _, count in shares) >= _LARGE_BATCH_RECORDS else nullcontext():
            return _JudgedBatch(batch, batch.judge(self._settings.breaker, now_ms), began)

    def _finish(self, wait: Callable[[], None], commit: PreparedCommit, judged: _JudgedBatch) -> bool:
        """Nothing in memory changes until the commit has returned. False if a topic refused one of its records."""
        try:
            wait()
        except Refused as refusal:
            self._sink.avoid(refusal)
            return False
        commit.note_stored()
        (batch, steps, began), contract = judged, judged.batch.compiled.contract
        if (frame := batch.judged_frame(steps)) is not None:
            self._metrics.judged(contract, frame, [step.verdicts for step in steps], batch.gauges)
        if any(step.verdicts.changes or step.verdicts.halt for step in steps):
            self._incident_log.write(contract, steps, self._partitions.restored.values())
        for step in steps:
            self._wire_watch.judged(step.records, step.verdicts)
            step.partition.committed(step.checkpoint, step.verdicts, len(step.records), self._clock)
        self.is_working, self._waiting.aborts = True, 0
        self._commits += 1
        self._log_progress(began)
        self._metrics.batch_took(self._clock.monotonic_s() - began)
        return True

    def _reload_if_changed(self, now: float) -> None:
        if self._reloader.poll(now):
            self._compiled = self._reloader.current
            self._metrics.use(self._compiled.contract)
            self._partitions.forget_all()

    def _flow(self) -> None:
        self._source.flow({} if self._waiting.paused else self._partitions.may_flow(self._clock.monotonic_s()))

    def _poll_timeout_s(self) -> float:
        """Just long enough to wake when the next early verdict falls due."""
        now = self._clock.monotonic_s()
        if now < self._waiting.retry_at:
            return _IDLE_POLL_S / 2
        if self._has_more_due or self._ahead:
            return 0
        usual_s = _EXPECTANT_POLL_S if self._partitions.expects_work else _IDLE_POLL_S
        return max(_SHORTEST_POLL_S, min(usual_s, self._partitions.next_due_at(self._compiled.contract) - now))

    def _reconnect_if_cut_off(self, now: float) -> None:
        outage = self._waiting.outage if self._waiting.paused else self._source.ends.outage
        if outage and outage.service == "kafka" and now >= self._reconnect_at:
            self._reconnect_at = now + _RECONNECT_EVERY_S
            self._source.reconnect()

    def _log_progress(self, now: float) -> None:
        self._log_progress_at = self._log_progress_at or now + _LOG_PROGRESS_EVERY_S
        if now >= self._log_progress_at:
            self._log_progress_at = None
            self._log.info("progress", **self._metrics.totals)

    def _publish(self) -> None:
        """For the threads that serve metrics and probes."""
        contract, now = self._compiled.contract, self._clock.epoch_s()
        partitions, ends = self._partitions, self._source.ends
        outages = self._waiting.outage, ends.outage, self._partitions_waiting.outage, self._sink.outage
        lag = {number: each.lag(ends.offsets.get(number)) for number, each in partitions.restored.items()}
        self._metrics.status = replace(
            self._metrics.status,
            contract=contract,
            ready=self._source.joined and not partitions.unrestored,
            outage=next(filter(None, outages), None),
            partitions=len(partitions.restored) + len(partitions.unrestored),
            halted=sum(each.halted for each in partitions.restored.values()),
            lag=dict.fromkeys(partitions.unrestored, math.nan) | lag,
            incidents=partitions.live_incidents(contract, now),
            last_record_ms=partitions.last_record_ms,
            volume=partitions.volumes(contract, int(now * 1000)),
            reload_failed=self._reloader.error is not None,
            unregistered_schemas=self._sink.unregistered_schemas,
            trails=self._sink.trails(),
        )


def _without(shares: list[PartitionShare], partitions: Iterable[Partition]) -> list[PartitionShare]:
    taken = set(partitions)
    return [share for share in shares if share[0] not in taken]
