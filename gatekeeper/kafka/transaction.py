"""Writing a batch in one transaction, with each of Kafka's errors turned into one of four responses.

Retry the call (inside this module), Aborted (start again from what is committed), Refused (the same records, less the
one at fault), or EnvironmentFailure (stop). docs/guarantees.md argues why each is safe.
"""

import time
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import pairwise
from typing import Any

from confluent_kafka import KafkaError, KafkaException, TopicPartition

from gatekeeper.errors import EnvironmentFailure, Fenced
from gatekeeper.kafka.batch_clients import BatchProducer, Undelivered
from gatekeeper.kafka.compiled.choice import batch_producer
from gatekeeper.kafka.connection import DENIED, REQUEST_TIMEOUT_MS, Connection
from gatekeeper.kafka.outputs import Copies, Output, one_by_one
from gatekeeper.kafka.transport import DEFAULT_BATCH_BYTES, Aborted, Refused
from gatekeeper.limits import MAX_RECORD_BYTES

_TOO_LARGE = (KafkaError.MSG_SIZE_TOO_LARGE, KafkaError.RECORD_LIST_TOO_LARGE)
_REFUSALS = (*_TOO_LARGE, KafkaError.INVALID_RECORD, KafkaError.INVALID_TIMESTAMP, KafkaError.INVALID_MSG)
_REQUESTS_PER_ROUND = 128
"""Two rounds of this many requests narrow down the largest batch, well within a transaction's timeout."""
_DEFAULT_TIMEOUT_MS = 20_000
_FENCING = (KafkaError._FENCED, KafkaError.PRODUCER_FENCED, KafkaError.INVALID_PRODUCER_EPOCH)


class Transactions:
    """A transactional producer, which is replaced whenever the outcome of one of its calls was in doubt."""

    def __init__(
        self,
        connection: Connection,
        transactional_id: str,
        topics: Sequence[str],
        batch_bytes: int,
        *,
        on_error: Callable[[str], None] = lambda _: None,
        on_taken: Callable[[], None] = lambda: None,
        acl_hint: str = "`gatekeeper run --plan` lists the ACLs that the gate needs",
    ) -> None:
        """`on_error` is told the response to each error: retry, abort, refused or fatal.

        `on_taken` is called each time that a new producer has taken the id, before it writes anything.
        """
        self._connection = connection
        self._id = transactional_id
        self._topics = topics
        self._batch_bytes = min(batch_bytes, int(connection.kafka.get("batch.size", DEFAULT_BATCH_BYTES)))
        self._on_error = on_error
        self._on_taken = on_taken
        self._acl_hint = acl_hint
        self.timeout_s = int(connection.kafka.get("transaction.timeout.ms", _DEFAULT_TIMEOUT_MS)) / 1000
        self._producer: BatchProducer | None = None
        self._initialised = False
        self._undelivered: list[Undelivered] = []
        self._began = 0.0
        self._in_doubt = False

    def open(self) -> BatchProducer:
        """Take over the transactional id, which settles any transaction that its last holder left open."""
        if self._producer is None:
            self._producer, self._initialised = self._new_producer(), False
        if not self._initialised:
            try:
                self._producer.init_transactions(self._connection.timeout_s)
                # Without this the first record waits a second for its topic's metadata.
                for topic in self._topics:
                    self._producer.list_topics(topic, self._connection.timeout_s)
            except KafkaException as failure:
                error = failure.args[0]
                if error.fatal() or error.code() in DENIED:
                    raise self._fatal(error) from None
                if not error.retriable():
                    self.close()
                raise self._connection.outage("start a transactional producer", error) from None
            self._initialised = True
            self._on_taken()
        return self._producer

    def commit(self, outputs: Sequence[Output | Copies], offsets: list[TopicPartition], group: Any) -> None:
        """All of it or none of it. `group` is the consumer's group metadata, which fences a former owner."""
        breaks: set[int] = set()
        too_large = False
        while refusal := self._attempt(outputs, offsets, group, breaks):
            error, singly, suspects = refusal
            if len(suspects) == 1:
                raise _refusal(singly[suspects[0]], error)
            # A broker refuses a request whole. Smaller requests show which record it meant.
            outputs, breaks = singly, breaks | _breaks_between(suspects)
            too_large = error.code() in _TOO_LARGE
        if too_large:
            # No record was at fault, so it was their sum.
            self._batch_bytes = max(1, self._batch_bytes // 4)
        if too_large or self._in_doubt:
            # A request that timed out may still arrive. A new epoch stops it from ending a later transaction.
            self.close()

    def close(self) -> None:
        producer, self._producer, self._in_doubt = self._producer, None, False
        if producer is not None:
            producer.purge(blocking=False)
            self._connection.discard(producer)

    def _attempt(
        self, outputs: Sequence[Output | Copies], offsets: list[TopicPartition], group: Any, breaks: set[int]
    ) -> tuple[KafkaError, list[Output], list[int]] | None:
        """None once committed. Otherwise the broker's refusal, the outputs one by one, and those that it fell on."""
        producer = self.open()
        self._undelivered.clear()
        self._began = time.monotonic()
        in_flight = range(0)
        try:
            producer.begin_transaction()
            for start, end in pairwise([0, *sorted(breaks - {0, len(outputs)}), len(outputs)]):
                self._drain(producer)
                in_flight = range(start, end)
                for output in outputs[start:end]:
                    if isinstance(output, Copies):
                        self._send_copies(producer, output)
                    else:
                        self._send(producer, output)
            if offsets:
                self._retrying(partial(producer.send_offsets_to_transaction, offsets, group))
            self._drain(producer)
            self._retrying(producer.commit_transaction)
        except Refused:
            self._abort(producer)
            self._on_error("refused")
            raise
        except KafkaException as failure:
            error = _first_error_of(producer) or failure.args[0]
            self._abort(producer, error)
            refused = [each for each in self._undelivered if each.error.code() in _REFUSALS]
            singly = list(one_by_one(outputs)) if refused else []
            in_flight = in_flight if breaks else range(len(singly))
            suspects = _suspects_among(singly, in_flight, refused)
            self._on_error("refused" if suspects else "abort")
            if not suspects:
                outage = self._connection.sign_in_outage()
                raise Aborted(outage.message if outage else self._connection.redact(error.str())) from None
            return refused[0].error, singly, suspects
        return None

    def _drain(self, producer: BatchProducer) -> None:
        """Wait until all is delivered. The client checks that too, but a loss is too grave to rest on one check."""
        # After one failure the rest may sit in the queue until they time out, so it does not wait for them.
        while True:
            queued = producer.flush(0.05)
            self._undelivered += producer.take_undelivered()
            if not queued or self._undelivered or self._overdue():
                break
        if queued or self._undelivered:
            cause = self._undelivered[0].error.str() if self._undelivered else "it timed out"
            raise KafkaException(KafkaError(KafkaError._INCONSISTENT, f"a record was not delivered: {cause}"))

    def _send_copies(self, producer: BatchProducer, copies: Copies) -> None:
        for run in copies.runs():
            if isinstance(run, Output):
                self._send(producer, run)
                continue
            start = run.start
            while (start := producer.produce_copies(copies, start, run.stop)) < run.stop:
                # Sent alone, the record that the client did not take waits for room or says what is wrong with it.
                self._send(producer, next(copies.outputs(slice(start, start + 1))))
                start += 1
            # The client frees a record only when it is polled.
            producer.poll(0)

    def _send(self, producer: BatchProducer, output: Output) -> None:
        """Kafka would commit the transaction without a record that `produce` refused, so any error is raised."""
        topic, value, key, partition, timestamp_ms, headers, _ = output
        while True:
            try:
                return producer.produce(topic, value, key, partition, None, None, timestamp_ms, headers)
            except BufferError:
                # The queue drains or its records time out, so this ends.
                producer.poll(0.05)
            except KafkaException as failure:
                if failure.args[0].code() in _TOO_LARGE:
                    raise _refusal(output, failure.args[0]) from None
                raise

    def _retrying(self, call: Callable[[float], None]) -> None:
        """Without a timeout the client can wait for ever. With one, calling again takes up the same request."""
        while True:
            try:
                return call(self._connection.timeout_s)
            except KafkaException as failure:
                if not failure.args[0].retriable() or self._overdue():
                    raise
                self._on_error("retry")
                self._in_doubt = True
                time.sleep(0.1)

    def _abort(self, producer: BatchProducer, cause: KafkaError | None = None) -> None:
        errors = [cause] if cause else []
        if not (cause and (cause.fatal() or cause.retriable())):
            try:
                # Delivery reports that are still queued would hold the abort up.
                producer.poll(0)
                producer.abort_transaction(self._connection.timeout_s)
            except KafkaException as failure:
                errors.append(failure.args[0])
        self._undelivered += producer.take_undelivered()
        for error in (*errors, *(each.error for each in self._undelivered)):
            # A transaction that outlived its timeout is fenced by the broker, which is no sign of a second gate.
            if error.code() in DENIED or (error.fatal() and error.code() in _FENCING and not self._overdue()):
                raise self._fatal(error)
        # A producer that has dropped records goes on to drop the first of its next transaction as well.
        if self._in_doubt or self._undelivered or any(not error.txn_requires_abort() for error in errors):
            self.close()

    def _overdue(self) -> bool:
        return time.monotonic() - self._began > self.timeout_s

    def _fatal(self, error: KafkaError) -> EnvironmentFailure:
        self._on_error("fatal")
        self.close()
        if error.code() in _FENCING:
            return Fenced(
                f"another process has taken over the transactional id {self._id}, so this one stops; nothing was lost",
                "give each gate its own transactional.id, or leave it unset",
            )
        hint = self._acl_hint if error.code() in DENIED else None
        problem = self._connection.redact(error.str())
        return EnvironmentFailure(f"Kafka refuses the transactions of {self._id}", hint, cause=problem)

    def _new_producer(self) -> BatchProducer:
        defaults = {
            "transaction.timeout.ms": _DEFAULT_TIMEOUT_MS,
            # The source's producers may compress, and the broker's size limit applies after compression.
            "compression.type": "lz4",
            "message.max.bytes": 2 * MAX_RECORD_BYTES,
            "queue.buffering.max.kbytes": 65_536,
            # When it bootstraps again by itself, the client keeps a dead handle to the group's coordinator and hangs
            # in the next transaction. A producer that cannot go on is replaced here anyway.
            "metadata.recovery.strategy": "none",
            # After the group coordinator's broker has stopped, `send_offsets_to_transaction` can wait past its timeout
            # for any connection to change its state. Closing idle ones gives it that.
            "connections.max.idle.ms": 10_000,
        }
        if self.timeout_s * 1000 > REQUEST_TIMEOUT_MS:
            # The client's own choice is the transaction's timeout, which leaves no time to send again on a new link.
            defaults["socket.timeout.ms"] = REQUEST_TIMEOUT_MS
        fixed = {
            "transactional.id": self._id,
            # A broker would make a deleted topic again with its own settings, and the state would not be compacted.
            "allow.auto.create.topics": False,
            "batch.size": self._batch_bytes,
        }
        return batch_producer(self._connection, defaults, fixed)


def _first_error_of(producer: BatchProducer) -> KafkaError | None:
    """The error that doomed the open transaction. Later calls report only its effects, except this one."""
    try:
        producer.begin_transaction()
    except KafkaException as failure:
        error: KafkaError = failure.args[0]
        return error if error.fatal() or error.txn_requires_abort() else None
    return None


def _suspects_among(outputs: Sequence[Output], in_flight: range, refused: Iterable[Undelivered]) -> list[int]:
    """The places of the outputs that a refused request held. A delivery report names them only by content."""
    contents = {(each.topic, each.partition, each.key or None, each.value or None) for each in refused}
    sent = ((index, outputs[index]) for index in in_flight) if contents else ()
    return [index for index, o in sent if (o.topic, o.partition, o.key or None, o.value or None) in contents]


def _breaks_between(suspects: Sequence[int]) -> set[int]:
    """Before which outputs to wait for delivery, so that the next refusal falls on fewer of the suspects."""
    return {*suspects[:: -(len(suspects) // -_REQUESTS_PER_ROUND)], suspects[-1] + 1}


def _refusal(output: Output, error: KafkaError) -> Refused:
    code = error.code()
    return Refused(
        output,
        error.str(),
        too_large=code in _TOO_LARGE,
        for_timestamp=code == KafkaError.INVALID_TIMESTAMP,
        for_lack_of_key=code == KafkaError.INVALID_RECORD and output.key is None,
    )
