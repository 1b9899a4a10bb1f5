"""Keeping one contract's gate running: starting it, trying again, and replacing it when it stalls."""

import math
import threading
from dataclasses import replace

from gatekeeper.contract.model import Contract
from gatekeeper.errors import (
    Fenced,
    GatekeeperError,
    NeedsNewProcess,
    Outage,
    Stalled,
    StartAgain,
    TopicMissing,
    backoff_s,
)
from gatekeeper.gate.context import GateContext
from gatekeeper.gate.gate import Gate
from gatekeeper.gate.start import kafka_cluster, open_gate
from gatekeeper.kafka.connection import Connection
from gatekeeper.kafka.deadlines import Abandoned, Call, WatchedConnection
from gatekeeper.kafka.run_settings import transactional_id

_MOST_STALLS_IN_A_ROW = 3
_MOST_BLOCKED_THREADS = 16
"""There is a limit because each keeps its clients and its batch in memory."""
_SETTLING_S = 90.0
"""How long a start waits for a cluster that answers: longer than a static member's old session can last."""
_FIRST_DELAY_S, _LONGEST_WAIT_S, _LONGEST_RETRY_S = 0.5, 3.0, 10.0
_LONGEST_STALL_TIMEOUT_S = 300.0
_LATE_REQUEST_S = 60.0
"""For how long a request of clients that were replaced may still reach the broker."""
_REMIND_EVERY_S = 60.0


class _GateThread:
    """One gate, with a thread and clients of its own."""

    def __init__(self, context: GateContext, connection: Connection, transactional_id: str, stalls: int) -> None:
        """The more `stalls` in a row went before it, the longer it may get nowhere."""
        self.connection = WatchedConnection(connection)
        self.stop = threading.Event()
        self.gate: Gate | None = None
        self.failure: BaseException | None = None
        self.blocked_in: Call | None = None
        stall_timeout_s = backoff_s(stalls + 1, 4 * connection.timeout_s, _LONGEST_STALL_TIMEOUT_S)
        # A daemon, so that one that is blocked cannot keep the process alive.
        self.thread = threading.Thread(
            target=self._run, args=(context, transactional_id, stall_timeout_s), name=context.contract.name, daemon=True
        )
        self.thread.start()

    def _run(self, context: GateContext, transactional_id: str, stall_timeout_s: float) -> None:
        try:
            try:
                with (
                    kafka_cluster(context, self.connection, transactional_id) as cluster,
                    open_gate(context, cluster, self.connection, stall_timeout_s) as self.gate,
                ):
                    self.gate.run(self.stop)
            except Abandoned:
                raise
            except BaseException as failure:  # noqa: BLE001 - handed to the supervisor; a panic of polars is no Exception
                self.failure = failure
            self.connection.timed(Call("destroy"), self.connection.close)
        except Abandoned:
            self.connection.close()


class Supervisor:
    """All its decisions are made in `tick`, on the process's main thread, which never calls a client."""

    def __init__(self, context: GateContext, connection: Connection) -> None:
        self.failure: BaseException | None = None
        """Why the contract does not run, unless that is only a wait. It is tried again all the same."""
        self.finished = False
        self.has_run = False
        """Once it has, an outage is a wait and no longer a reason to exit."""
        self.has_opened = False
        """A gate has passed every check of the start, and has its topics."""
        self.failed_starts = 0
        self.origins = context.origins
        self._connection = connection
        self._context = context
        self._settings, self._log = context.settings, context.log
        self.metrics, self._waiting = context.metrics, context.waiting
        group = context.settings.group_of(context.contract)
        self._transactional_id = transactional_id(connection, context.contract, group, context.settings.worker)
        """The same for each gate, so that a successor settles what its predecessor left open, and fences it."""
        self._attempt: _GateThread | None = None
        self._left_behind: list[_GateThread] = []
        self._stopping = self._failed_in_loop = False
        self._blocked_in_a_row = self._stalls_in_a_row = 0
        self._began_at: float | None = None
        self._start_at = self._remind_at = self._replaced_at = -math.inf

    @property
    def contract(self) -> Contract:
        return self._context.contract

    def reload(self) -> None:
        self._context.reload_asked.set()
        self._start_at = -math.inf

    def stop(self) -> None:
        """`finished` follows once the gate's transaction has ended."""
        self._stopping = True
        if self._attempt:
            self._attempt.stop.set()

    def join(self, timeout_s: float) -> bool:
        """Whether the gate, once told to stop, has done so. One that is still starting has nothing to finish."""
        if self._attempt is None:
            return True
        self._attempt.thread.join(max(0.0, timeout_s))
        return not self._attempt.thread.is_alive() or self._attempt.gate is None

    def tick(self, now: float, elapsed_s: float) -> None:
        """Raises what must end the whole process. `elapsed_s` leaves out any time for which it was frozen."""
        self._watch_left_behind(elapsed_s)
        if attempt := self._attempt:
            has_ended = not attempt.thread.is_alive()
            if attempt.gate:
                self._note_started(attempt.gate)
            if has_ended:
                self._attempt, self._failed_in_loop = None, attempt.gate is not None
                self._ended(attempt.failure, now)
            elif call := attempt.connection.overdue(elapsed_s):
                self._attempt = None
                self._leave_behind(attempt, call, now)
        if self._attempt is None and self._stopping:
            self.finished = True
        elif self._attempt is None and not self.finished and now >= self._start_at:
            self._began_at = now if self._began_at is None else self._began_at
            self._attempt = _GateThread(self._context, self._connection, self._transactional_id, self._stalls_in_a_row)

    def _note_started(self, gate: Gate) -> None:
        self.has_opened, self.has_run = True, self.has_run or gate.has_joined
        # A denied write, for one, does not show until there is something to write.
        if gate.is_working or not self._failed_in_loop:
            self.failure = self.metrics.failure = None
        if gate.is_working:
            if self.metrics.stall:
                self._log.info("stall_over")
            self.metrics.stall = None
            self.failed_starts = self._blocked_in_a_row = self._stalls_in_a_row = 0

    def _ended(self, failure: BaseException | None, now: float) -> None:
        if failure is None:
            self.finished, self.failure = True, None
            return
        self._publish_no_gate()
        if isinstance(failure, Fenced):
            if now - self._replaced_at > _LATE_REQUEST_S:
                raise failure
            # A request of the clients before may have arrived late. A real rival would fence the next ones too.
            self._replace("it was fenced, perhaps by its own earlier clients", now)
            self._replaced_at = -math.inf
        elif isinstance(failure, Stalled) and self._waiting.outage:
            # The wait has been reported with its cause, which may well not be the clients.
            self._replace(str(failure), now)
        elif isinstance(failure, Stalled):
            self._report_stall(str(failure))
            self._replace(str(failure), now)
        elif isinstance(failure, StartAgain):
            self._start_at = now + _FIRST_DELAY_S
        else:
            self._failed(failure, now)

    def _failed(self, failure: BaseException, now: float) -> None:
        self.failed_starts += 1
        self.metrics.stall = None
        if isinstance(failure, TopicMissing) and self.has_run and not self._settings.until_end:
            failure = Outage("kafka", failure.message, "the gate goes on when the topic is made again")
        if isinstance(failure, Outage):
            self._waiting.report(failure, now)
            self.metrics.status = replace(self.metrics.status, outage=failure)
            self.failure, self.metrics.failure = None if self._may_wait(failure, now) else failure, None
        else:
            self._report(failure, now)
        self.finished = self.failure is not None and self._settings.until_end
        longest_s = _LONGEST_RETRY_S if self.failure else _LONGEST_WAIT_S
        self._start_at = now + backoff_s(self.failed_starts, _FIRST_DELAY_S, longest_s)

    def _may_wait(self, outage: Outage, now: float) -> bool:
        is_settling = outage.service == "kafka" and not outage.shut_out and now - (self._began_at or 0) < _SETTLING_S
        return self.has_run or self._settings.wait or is_settling

    def _report(self, failure: BaseException, now: float) -> None:
        known = failure if isinstance(failure, GatekeeperError) else None
        problem = known.message if known else self._connection.redact(f"{type(failure).__name__}: {failure}")
        if problem != self.metrics.failure or now >= self._remind_at:
            trace = None if known else failure
            self._log.error("contract_failed", error=problem, hint=known and known.hint, exc_info=trace)
            self._remind_at = now + _REMIND_EVERY_S
        self._waiting.ended_in_failure()
        self.metrics.status = replace(self.metrics.status, outage=None)
        self.failure, self.metrics.failure = failure, problem

    def _leave_behind(self, attempt: _GateThread, call: Call, now: float) -> None:
        attempt.connection.abandon()
        attempt.blocked_in, attempt.gate = call, None
        self._left_behind.append(attempt)
        self._blocked_in_a_row += 1
        self._publish_no_gate()
        problem = f"a call to Kafka's client, {call.name}, has not returned in {call.waited_s:.0f} s"
        self._report_stall(problem)
        if self._stopping:
            return
        if self._blocked_in_a_row >= _MOST_STALLS_IN_A_ROW:
            raise self._give_up(f"{problem}, and {self._blocked_in_a_row} sets of clients in a row have stalled")
        if len(self._left_behind) > _MOST_BLOCKED_THREADS:
            raise self._give_up(f"{problem}, and {len(self._left_behind)} such calls are still blocked")
        self._replace(problem, now)
        call.waited_s = 0

    def _watch_left_behind(self, elapsed_s: float) -> None:
        self._left_behind = [each for each in self._left_behind if each.thread.is_alive()]
        for each in self._left_behind:
            call = each.blocked_in
            # While Kafka is away a successor could do nothing with the partitions anyway.
            if call and call.holds_partitions and each.connection.is_blocked_in(call) and not self._waiting.outage:
                call.waited_s += elapsed_s
                if call.waited_s > each.connection.deadline_s and not self._stopping:
                    raise self._give_up(f"a consumer that is blocked in {call.name} cannot be made to leave the group")

    def _report_stall(self, problem: str) -> None:
        self._log.error("stalled", problem=problem)
        self.metrics.stall = problem

    def _replace(self, cause: str, now: float) -> None:
        self._log.warning("clients_replaced", cause=cause)
        self.metrics.count("client_replacements_total")
        self._stalls_in_a_row += 1
        self._replaced_at, self.has_run = now, True

    def _give_up(self, problem: str) -> NeedsNewProcess:
        return NeedsNewProcess(
            f"{self.contract.name}: {problem}, so the process stops; nothing was lost",
            "start it again: it goes on from the last commit",
        )

    def _publish_no_gate(self) -> None:
        status = self.metrics.status
        self.metrics.status = replace(status, ready=False, partitions=0, lag=dict.fromkeys(status.lag, math.nan))
        self.metrics.busy_since = None
