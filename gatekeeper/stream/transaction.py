"""Writing a batch in one transaction, with each of Kafka's errors turned into one of four responses.

Retry the call (inside this module), Aborted (start again from what is committed), Refused (the same records, less the
one at fault), or EnvironmentFailure (stop). docs/delivery.md argues why each is safe.
"""

import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

from confluent_kafka import KafkaError, KafkaException, Message, Producer, TopicPartition

from gatekeeper.errors import EnvironmentFailure
from gatekeeper.stream.connection import Connection
from gatekeeper.stream.records import MAX_RECORD_BYTES, Headers

DEFAULT_TIMEOUT_MS = 20_000
DEFAULT_BATCH_BYTES = 1_000_000
_TOO_LARGE = (KafkaError.MSG_SIZE_TOO_LARGE, KafkaError.RECORD_LIST_TOO_LARGE)
_REFUSALS = (*_TOO_LARGE, KafkaError.INVALID_RECORD, KafkaError.INVALID_TIMESTAMP, KafkaError.INVALID_MSG)
_FENCED = (KafkaError._FENCED, KafkaError.PRODUCER_FENCED, KafkaError.INVALID_PRODUCER_EPOCH)
_DENIED = (
    KafkaError.TRANSACTIONAL_ID_AUTHORIZATION_FAILED,
    KafkaError.TOPIC_AUTHORIZATION_FAILED,
    KafkaError.GROUP_AUTHORIZATION_FAILED,
    KafkaError.CLUSTER_AUTHORIZATION_FAILED,
)


class Output(NamedTuple):
    topic: str
    value: bytes | None
    key: bytes | None
    partition: int
    timestamp_ms: int = 0
    """0 means now."""
    headers: Headers | None = None
    source: tuple[int, int] | None = None
    """The partition and offset that it is a copy of."""


class Aborted(Exception):
    """The batch may not count on anything that it did. The broker knows what was committed."""


class Refused(Exception):
    """The broker will never take this record. Nothing of its batch was committed."""

    def __init__(self, output: Output, error: KafkaError) -> None:
        super().__init__(error.str())
        self.output = output
        self.too_large = error.code() in _TOO_LARGE


class Transactions:
    """A transactional producer, which is replaced whenever the outcome of one of its calls was in doubt."""

    def __init__(
        self,
        connection: Connection,
        transactional_id: str,
        topics: Sequence[str],
        batch_bytes: int,
        on_error: Callable[[str], None],
    ) -> None:
        """`on_error` is told the response to each error: retry, abort, refused or fatal."""
        self._connection = connection
        self._id = transactional_id
        self._topics = topics
        self._batch_bytes = min(batch_bytes, int(connection.kafka.get("batch.size", DEFAULT_BATCH_BYTES)))
        self._on_error = on_error
        self._timeout_s = int(connection.kafka.get("transaction.timeout.ms", DEFAULT_TIMEOUT_MS)) / 1000
        self._producer: Producer | None = None
        self._initialised = False
        self._undelivered: list[tuple[KafkaError, Message]] = []
        self._began = 0.0
        self._in_doubt = False

    def open(self) -> Producer:
        """Take over the transactional id, which settles any transaction that its last holder left open."""
        if self._producer is None:
            self._producer, self._initialised = self._new_producer(), False
        if not self._initialised:
            try:
                self._producer.init_transactions(self._connection.patience_s)
                # Without this the first record waits a second for its topic's metadata.
                for topic in self._topics:
                    self._producer.list_topics(topic, self._connection.patience_s)
            except KafkaException as failure:
                error = failure.args[0]
                if error.fatal() or error.code() in _DENIED:
                    raise self._fatal(error) from None
                if not error.retriable():
                    self.close()
                raise self._connection.outage("start a transactional producer", error) from None
            self._initialised = True
        return self._producer

    def commit(self, outputs: Sequence[Output], offsets: list[TopicPartition], group: Any) -> None:
        """All of it or none of it. `group` is the consumer's group metadata, which fences a former owner."""
        alone: set[int] = set()
        while suspects := self._attempt(outputs, offsets, group, alone):
            # A broker refuses a request whole. Sent on their own, the records show which of them it meant.
            alone |= suspects
        if alone:
            # No record was at fault, so it was their sum.
            self._batch_bytes = max(1, self._batch_bytes // 4)
        if alone or self._in_doubt:
            # A request that timed out may still arrive. A new epoch stops it from ending a later transaction.
            self.close()

    def close(self) -> None:
        if self._producer is not None:
            self._producer.purge(blocking=False)
        self._producer, self._in_doubt = None, False

    def _attempt(
        self, outputs: Sequence[Output], offsets: list[TopicPartition], group: Any, alone: set[int]
    ) -> set[int]:
        """Empty once committed. Otherwise the outputs, by index, that were in a request that the broker refused."""
        producer = self.open()
        self._undelivered.clear()
        self._began = time.monotonic()
        try:
            producer.begin_transaction()
            self._produce(producer, outputs, alone)
            if offsets:
                self._retrying(partial(producer.send_offsets_to_transaction, offsets, group))
            self._drain(producer)
            self._retrying(producer.commit_transaction)
        except Refused:
            self._abort(producer, "refused")
            raise
        except KafkaException as failure:
            error = _spoiled_by(producer) or failure.args[0]
            self._abort(producer, "abort", error)
            suspects = self._suspects(outputs) - alone
            if not suspects:
                raise Aborted(self._connection.redact(error.str())) from None
            return suspects
        return set()

    def _produce(self, producer: Producer, outputs: Sequence[Output], alone: set[int]) -> None:
        for index, output in enumerate(outputs):
            if index not in alone:
                self._send(producer, output)
                continue
            self._drain(producer)
            self._send(producer, output)
            self._flush(producer)
            if self._undelivered and self._undelivered[0][0].code() in _REFUSALS:
                raise Refused(output, self._undelivered[0][0])

    def _drain(self, producer: Producer) -> None:
        """The client checks this too when it commits, but nothing as grave as a lost record rests on one check."""
        if not self._flush(producer):
            cause = self._undelivered[0][0].str() if self._undelivered else "it timed out"
            raise KafkaException(KafkaError(KafkaError._INCONSISTENT, f"a record was not delivered: {cause}"))

    def _flush(self, producer: Producer) -> bool:
        """Whether all was delivered. After one failure the rest may sit in the queue until they time out."""
        while (queued := producer.flush(0.05)) and not self._undelivered and not self._overdue():
            pass
        return not queued and not self._undelivered

    def _send(self, producer: Producer, output: Output) -> None:
        """An error here does not fail the transaction by itself, which would commit without the record."""
        topic, value, key, partition, timestamp_ms, headers, _ = output
        while True:
            try:
                return producer.produce(topic, value, key, partition, None, None, timestamp_ms, headers)
            except BufferError:
                # The queue drains or its records time out, so this ends.
                producer.poll(0.05)
            except KafkaException as failure:
                if failure.args[0].code() in _TOO_LARGE:
                    raise Refused(output, failure.args[0]) from None
                raise

    def _retrying(self, call: Callable[[float], None]) -> None:
        """Without a timeout the client can wait for ever. With one, calling again takes up the same request."""
        while True:
            try:
                return call(self._connection.patience_s)
            except KafkaException as failure:
                if not failure.args[0].retriable() or self._overdue():
                    raise
                self._on_error("retry")
                self._in_doubt = True
                time.sleep(0.1)

    def _abort(self, producer: Producer, response: str, cause: KafkaError | None = None) -> None:
        errors = [cause] if cause else []
        if not (cause and (cause.fatal() or cause.retriable())):
            try:
                # Delivery reports that are still queued would hold the abort up.
                producer.poll(0)
                producer.abort_transaction(self._connection.patience_s)
            except KafkaException as failure:
                errors.append(failure.args[0])
        for error in (*errors, *(error for error, _ in self._undelivered)):
            # A transaction that outlived its timeout is fenced by the broker, which is no sign of a second gate.
            if error.code() in _DENIED or (error.fatal() and error.code() in _FENCED and not self._overdue()):
                raise self._fatal(error)
        self._on_error(response)
        # A producer that has dropped records goes on to drop the first of its next transaction as well.
        if self._in_doubt or self._undelivered or any(not error.txn_requires_abort() for error in errors):
            self.close()

    def _suspects(self, outputs: Sequence[Output]) -> set[int]:
        refused = {
            (message.topic(), message.partition(), message.key() or None, message.value() or None)
            for error, message in self._undelivered
            if error.code() in _REFUSALS
        }
        return {
            i
            for i, o in enumerate(outputs if refused else ())
            if (o.topic, o.partition, o.key or None, o.value or None) in refused
        }

    def _overdue(self) -> bool:
        return time.monotonic() - self._began > self._timeout_s

    def _fatal(self, error: KafkaError) -> EnvironmentFailure:
        self._on_error("fatal")
        self.close()
        if error.code() in _FENCED:
            return EnvironmentFailure(
                f"another process has taken over the transactional id {self._id}, so this one stops; nothing was lost",
                "give each gate its own transactional.id, or leave it unset",
            )
        hint = "`gatekeeper run --plan` lists the ACLs that the gate needs" if error.code() in _DENIED else None
        problem = self._connection.redact(error.str())
        return EnvironmentFailure(f"Kafka refuses the transactions of {self._id}: {problem}", hint)

    def _new_producer(self) -> Producer:
        undelivered = self._undelivered = []
        defaults = {
            "transaction.timeout.ms": DEFAULT_TIMEOUT_MS,
            # The source's producers may compress, and the broker's size limit applies after compression.
            "compression.type": "lz4",
            "message.max.bytes": 2 * MAX_RECORD_BYTES,
            "queue.buffering.max.kbytes": 65_536,
            # When it bootstraps again by itself, the client keeps a dead handle to the group's coordinator and hangs
            # in the next transaction. A producer that cannot go on is replaced here anyway.
            "metadata.recovery.strategy": "none",
        }
        fixed = {
            "transactional.id": self._id,
            "batch.size": self._batch_bytes,
            "delivery.report.only.error": True,
            "on_delivery": lambda error, message: undelivered.append((error, message)),
        }
        return self._connection.producer(defaults, fixed)


def _spoiled_by(producer: Producer) -> KafkaError | None:
    """The error that doomed the open transaction. Later calls report only its effects, except this one."""
    try:
        producer.begin_transaction()
    except KafkaException as failure:
        error: KafkaError = failure.args[0]
        return error if error.fatal() or error.txn_requires_abort() else None
    return None
