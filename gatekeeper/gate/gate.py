"""The loop that guards one topic: poll, restore, judge, commit, and wait where something is away."""

import math
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace

from gatekeeper.contract.catalog import verify_if_published
from gatekeeper.contract.model import Contract
from gatekeeper.errors import EnvironmentFailure, Outage
from gatekeeper.findings.record_kinds import ReadingKind
from gatekeeper.gate.batch import Batch, judgeable, next_batch
from gatekeeper.gate.compiled_contract import CompiledContract
from gatekeeper.gate.continuity import Continuity
from gatekeeper.gate.lag import EndWatch
from gatekeeper.gate.partitions import Intake, OwnedPartitions, Partition, last_record_ms, live_incidents, volumes
from gatekeeper.gate.preflight import check_mode, check_registry
from gatekeeper.gate.progress import ProgressWatch, Standstill, Waiting
from gatekeeper.gate.reloading import Reloader
from gatekeeper.gate.restore import Restorer
from gatekeeper.gate.sink import Sink
from gatekeeper.gate.topic_watch import TopicWatch
from gatekeeper.kafka.connection import Connection
from gatekeeper.kafka.log_reader import LogReader
from gatekeeper.kafka.registry.client import Registry
from gatekeeper.kafka.session import Session
from gatekeeper.kafka.settings import Settings, topics_of
from gatekeeper.kafka.transaction import Aborted, Refused
from gatekeeper.monitoring.logs import Logger

_IDLE_POLL_S = 0.2
_CHORES_EVERY_S = 1.0
_RESTORED_AT_ONCE = 32
_RESTORE_AGAIN_S = 3.0
_RECONNECT_EVERY_S = 8.0
_BROKERS_SWEEP_S = 15.0
"""How much longer than its timeout a dead gate's session or transaction can hold this one up."""


class Gate:
    """Making one checks its surroundings, and raises a GatekeeperError that says what to put right."""

    def __init__(
        self, kept: Continuity, connection: Connection, settings: Settings, timeout_s: float, log: Logger
    ) -> None:
        """`timeout_s` is how long it may get nowhere while Kafka answers."""
        self.has_joined = self.works = False
        """It works once it has committed, or has found that there is nothing to commit."""
        self._kept = kept
        self._settings = settings
        self._log = log
        self._metrics, self._journal, self._waiting = kept.metrics, kept.journal, kept.waiting
        self._partial_wait = Waiting(log)
        self._progress = ProgressWatch(timeout_s)
        self._holdings = OwnedPartitions()
        self._reloader = Reloader(self._prepare, kept.reload_asked, log)
        self._chores_at = self._restore_again_at = self._reconnect_at = 0.0
        self._commits = 0
        self._others_done = self._has_more = False
        contract, topics = kept.contract, topics_of(kept.contract)
        self._source = source = topics.source
        group = settings.group_of(contract)
        with ExitStack() as opened:
            self._registry = registry = Registry.of(contract, connection, group, log)
            opened.callback(registry.close)
            self._reader = reader = opened.enter_context(LogReader(connection, group))
            numbers = reader.partitions(source)
            check_registry(registry, log)
            self._rulebook = self._prepare(contract)
            self._sink = sink = (
                None
                if settings.shadow
                else Sink(contract, connection, settings, kept.transactional_id, reader, registry, kept.metrics, log)
            )
            self._topic_watch = TopicWatch(reader, topics, settings, log)
            origins = kept.origins
            origins.follow(reader.cluster_id, self._topic_watch.ids.get(source))
            if origins.ends is None:
                origins.ends = reader.ends(source, numbers) if settings.until_end else {}
            self._ends_at_start = origins.ends
            state_topic = sink.state_topic if sink else None
            self._restorer = Restorer(reader, source, state_topic, settings.start, origins, kept.metrics, log)
            self._end_watch = EndWatch(reader, source)
            transactions = sink.transactions if sink else None
            self._session = Session(connection, group, source, transactions, self._holdings.changed)
            opened.callback(self._session.close)
            self._intake = Intake(self._session, self._holdings)
            self._opened = opened.pop_all()
        log.info("started", version=contract.version, source=source, group=group, shadow=settings.shadow)

    def run(self, stop: threading.Event) -> None:
        """Until told to stop or, with `until_end`, caught up. Records without a verdict are left for the next run."""
        with self._opened:
            while not stop.is_set() and not self._caught_up():
                self._turn()
            self._metrics.busy_since = None
            for partition in self._holdings.restored.values() if self._settings.until_end else ():
                if partition.unreadable and not self._is_done(partition):
                    raise EnvironmentFailure(partition.unreadable.message, partition.unreadable.hint)
        self._log.info("stopped", **self._journal.totals)

    def _turn(self) -> None:
        self._metrics.busy_since = time.monotonic()
        self._intake.take(self._poll_timeout_s(), self._rulebook.contract, little=self._has_more)
        now = time.monotonic()
        self.has_joined |= self._session.joined
        try:
            self._topic_watch.poll(now)
            self._end_watch.poll(self._holdings.restored, now)
            if rulebook := self._reloader.poll(self._rulebook, now):
                self._rulebook = rulebook
                self._metrics.use(rulebook.contract)
                self._holdings.forget(list(self._holdings.restored))
            # Whatever was forgotten is paused before it is restored, so that it moves to its offset when it flows.
            self._flow()
            if self._waiting.over(now):
                self._work(now)
                self._waiting.succeeded(for_good=self._session.joined)
                self._flow()
        except Outage as outage:
            self._waiting.failed(outage, time.monotonic())
        self._metrics.registry_error(self._registry.take_failures())
        self._reconnect_if_cut_off(time.monotonic())
        self._note_partial_wait(now)
        self._publish()
        self._progress.look(self._standstills() if self._end_watch.answers else (), now)

    def _work(self, now: float) -> None:
        self._restore(now)
        self._chores(now)
        owned, window_size = self._holdings.restored.values(), self._rulebook.contract.window.size
        waiting = [(partition, count) for partition in owned if (count := self._due(partition, now)) is not None]
        due, self._has_more = next_batch(
            waiting, window_size, has_backlog=self._intake.has_backlog, held_bytes=self._holdings.held_bytes
        )
        if not waiting and self._session.joined and self._holdings.all_fetched:
            self.works = True
            self._waiting.forget_aborts()
        try:
            if batch := judgeable(due, owned, self._registry, window_size):
                self._commit(batch)
        except Refused as refusal:
            self._refused(refusal)
        except Aborted as abort:
            self._holdings.forget(list(self._holdings.restored))
            self._waiting.aborted(str(abort), time.monotonic())

    def _commit(self, batch: Batch) -> None:
        began, rulebook = time.monotonic(), self._rulebook
        topic_ids = self._topic_watch.ask()
        now_ms = time.time_ns() // 1_000_000
        steps = batch.judge(rulebook, self._settings.breaker, now_ms)
        self._topic_watch.confirm(topic_ids)
        outputs = self._sink.outputs(batch, rulebook, began) if self._sink else []
        self._session.commit(outputs, {step.partition.number: step.checkpoint.next_offset for step in steps})
        self._journal.committed(rulebook.contract, batch, self._holdings.restored.values(), began)
        for step in steps:
            step.partition.committed(step.checkpoint, step.verdicts.count, now_ms / 1000)
        self._waiting.forget_aborts()
        self._commits += 1
        self.works = True
        self._metrics.batch_took(time.monotonic() - began)

    def _due(self, partition: Partition, now: float) -> int | None:
        """How many records to judge now. 0 where there is only a position to commit, and None where nothing."""
        if partition.stands_still or partition.awaited_ids:
            return None
        window, since = self._rulebook.contract.window, partition.waiting_since
        waited = since is not None and (self._settings.until_end or now - since >= window.max_wait.total_seconds())
        flush = waited and self._at_end(partition)
        if count := partition.due(window.size, flush):
            return count
        only_markers = not partition.pending and (partition.end_offset or 0) > partition.checkpoint.next_offset
        return 0 if only_markers or not (partition.settled or partition.may_halt_again) else None

    def _at_end(self, partition: Partition) -> bool:
        if partition.end_offset is not None or partition.unreadable:
            return True
        return self._session.reached_end(partition.number, partition.fetch_offset)

    def _restore(self, now: float) -> None:
        holdings = self._holdings
        numbers = sorted(holdings.unrestored - holdings.unrestorable.keys())
        if now >= self._restore_again_at:
            # Those that have waited longest come first, since one that fails again goes to the end.
            numbers += holdings.unrestorable
        if numbers and self._sink:
            numbers = self._sink.ready_for(numbers, time.monotonic())
        if not numbers:
            return
        restored, waits = self._restorer.restore(numbers[:_RESTORED_AT_ONCE], self._rulebook)
        if self._sink:
            self._sink.follow_orders({partition.number: partition for partition in restored})
        holdings.add(restored)
        holdings.set_aside(waits)
        self._restore_again_at = time.monotonic() + _RESTORE_AGAIN_S
        if restored:
            self._log.info("partitions_restored", partitions=[partition.number for partition in restored])

    def _chores(self, now: float) -> None:
        if now < self._chores_at:
            return
        if self._sink:
            self._sink.chores(self._holdings.restored, now)
        if self._settings.until_end:
            others = self._ends_at_start.keys() - self._holdings.restored.keys() - self._holdings.unrestored
            committed = self._reader.committed(self._source, others) if others and self._session.joined else {}
            self._others_done = all(committed.get(each, -1) >= self._ends_at_start[each] for each in others)
        self._chores_at = now + _CHORES_EVERY_S

    def _refused(self, refusal: Refused) -> None:
        """Mark the record, so that the next turn judges the same batch with it quarantined."""
        output = refusal.output
        if refusal.for_timestamp and self._sink and output.topic == topics_of(self._rulebook.contract).validated:
            self._sink.admit_timestamps(refusal)
            return
        self._log.warning("record_refused", topic=output.topic, source=output.source, error=str(refusal))
        partition = self._holdings.restored[output.source[0]] if output.source else None
        if partition and output.source and output.topic == topics_of(self._rulebook.contract).validated:
            kind = ReadingKind.REFUSED_FOR_SIZE if refusal.too_large else ReadingKind.REFUSED
            fault = kind.finding(topic=output.topic, problem=str(refusal))
            partition.refused[output.source[1]] = fault
            for each in self._holdings.restored.values():
                pending = zip(each.pending.offsets, each.pending.keys, strict=True)
                each.refused |= {at: fault for at, key in pending if refusal.applies_to(key)}
        elif partition and output.source and refusal.too_large and output.source[1] not in partition.oversized:
            partition.oversized.add(output.source[1])
        elif not (refusal.too_large and self._sink and self._sink.state_topic.write_smaller_than(output)):
            raise Outage("kafka", f"{output.topic} refuses a record that has nowhere else to go: {refusal}")

    def _flow(self) -> None:
        self._session.flow({} if self._waiting.paused else self._holdings.may_flow(time.monotonic()))

    def _poll_timeout_s(self) -> float:
        """Just long enough to wake when the next early verdict falls due."""
        now, max_wait_s = time.monotonic(), self._rulebook.contract.window.max_wait.total_seconds()
        if not self._waiting.over(now):
            return _IDLE_POLL_S / 2
        if self._has_more:
            return 0
        owned = self._holdings.restored.values()
        left_s = [p.waiting_since + max_wait_s - now for p in owned if p.waiting_since and not p.awaited_ids]
        return max(0.005, min([0.02 if self._holdings.expects_work else _IDLE_POLL_S, *left_s]))

    def _caught_up(self) -> bool:
        if not self._settings.until_end or not self._session.joined or self._holdings.unrestored:
            return False
        owned = self._holdings.restored
        reached = (p.halted or (p.unreadable and not p.pending) or self._is_done(p) for p in owned.values())
        return all(reached) and (self._others_done or self._ends_at_start.keys() <= owned.keys())

    def _is_done(self, partition: Partition) -> bool:
        return partition.settled and partition.checkpoint.next_offset >= self._ends_at_start.get(partition.number, 0)

    def _prepare(self, contract: Contract) -> CompiledContract:
        verify_if_published(contract)
        rulebook = CompiledContract(contract, self._registry, may_halt=not self._settings.shadow)
        check_mode(self._registry, contract, self._log)
        self._kept.contract = contract
        return rulebook

    def _reconnect_if_cut_off(self, now: float) -> None:
        outage = self._waiting.outage if self._waiting.paused else self._end_watch.outage
        if outage and outage.service == "kafka" and now >= self._reconnect_at:
            self._reconnect_at = now + _RECONNECT_EVERY_S
            self._reader.reconnect()
            self._end_watch.ask_again()
            self._topic_watch.ask_again()

    def _standstills(self) -> Iterator[Standstill]:
        session, outage = self._session, self._waiting.outage
        if not session.joined:
            yield Standstill("the gate has not been let into its group", 0, session.timeout_s + _BROKERS_SWEEP_S / 3)
        elif outage and outage.service == "kafka":
            usual_s = self._sink.transactions.timeout_s + _BROKERS_SWEEP_S if self._sink else 0
            yield Standstill("nothing has been committed", self._commits, usual_s)
        # Under a backlog a partition may have to wait for its turn.
        for number in () if self._intake.is_behind else session.flowing:
            partition = self._holdings.restored.get(number)
            reached = max(partition.fetch_offset, partition.end_offset or 0) if partition else math.inf
            if self._end_watch.ends.get(number, 0) > reached:
                place = max(int(reached), session.position(number))
                yield Standstill(f"{self._source}/{number} has had records that are not fetched", place)

    def _note_partial_wait(self, now: float) -> None:
        if outages := self._holdings.outages:
            first, numbers = outages[min(outages)], ", ".join(map(str, sorted(outages)))
            message = f"{first.message}; it holds up partition{'s' * (len(outages) > 1)} {numbers}"
            self._partial_wait.note(Outage(first.service, message, first.hint), now)
        else:
            self._partial_wait.succeeded()

    def _publish(self) -> None:
        contract, owned, now = self._rulebook.contract, self._holdings.restored.values(), time.time()
        shortage = self._sink.shortage if self._sink else None
        outages = self._waiting.outage, self._end_watch.outage, self._partial_wait.outage, shortage
        unknown = dict.fromkeys(self._holdings.unrestored, math.nan)
        traffic = [partition.checkpoint.traffic for partition in owned]
        self._metrics.status = replace(
            self._metrics.status,
            contract=contract,
            ready=self._session.joined and not self._holdings.unrestored,
            outage=next(filter(None, outages), None),
            partitions=len(owned) + len(self._holdings.unrestored),
            halted=sum(partition.halted for partition in owned),
            lag=unknown | {partition.number: self._end_watch.lag(partition) for partition in owned},
            incidents=live_incidents(contract, owned, now),
            last_record_ms=last_record_ms(traffic),
            volume=volumes(contract, owned, int(now * 1000)),
            reload_failed=self._reloader.error is not None,
            unregistered_schemas=self._sink.unregistered_schemas if self._sink else 0,
        )
