"""The transport on real Kafka: one object that owns the consumer, the rebalance, the producer and its transactions.

transport.py documents the calls.
"""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from confluent_kafka import Consumer, KafkaError, KafkaException, TopicCollection, TopicPartition

from gatekeeper.contract.model import Topics
from gatekeeper.errors import EnvironmentFailure, Fenced, Outage, StartAgain, TopicMissing
from gatekeeper.kafka.batch_clients import RecordRun
from gatekeeper.kafka.compiled.choice import batch_consumer
from gatekeeper.kafka.connection import DENIED, MEMBER_KEYS, UNREADABLE_BATCH, Connection
from gatekeeper.kafka.groups import member_instance_ids
from gatekeeper.kafka.log_reader import LogReader, topic_missing
from gatekeeper.kafka.outputs import Copies, Output
from gatekeeper.kafka.records import number
from gatekeeper.kafka.topics import TopicAdmin
from gatekeeper.kafka.transaction import Transactions
from gatekeeper.kafka.transport import Aborted, EndOffsets, Fetch, OnRebalance, Refused, TopicLayout
from gatekeeper.monitoring.logs import Logger

_DEFAULTS = {
    "group.protocol": "classic",
    "fetch.wait.max.ms": 100,
    "fetch.queue.backoff.ms": 10,
    "queued.max.messages.kbytes": 16_384,
    "queued.min.messages": 10_000,
    "topic.metadata.refresh.interval.ms": 10_000,
}
_SEEKS_BEFORE_REJOINING = 20
_SESSION_TIMEOUT_MS = 10_000
_BROKERS_SESSION_TIMEOUT_MS = 45_000
_PARTITION_EVENTS = (KafkaError._PARTITION_EOF, KafkaError._AUTO_OFFSET_RESET, *UNREADABLE_BATCH)
_LASTING_ERRORS = (*DENIED, KafkaError._FATAL, KafkaError.INVALID_SESSION_TIMEOUT)
"""The client recovers from a consumer's other errors by itself."""
_GROW_EVERY_S = 5.0
_ASK_EVERY_S = 2.0
_UNANSWERED_AFTER_S = 15.0
"""Three times a request's timeout, which the client may fail to keep."""
_SOURCE_LOSS = "records that had no verdict went with it; a new topic is read from its beginning"
_OUTPUT_LOSS = "its records went with it; the gate makes it again and goes on"
_STATE_LOSS = "the gate goes on from the group's offsets, with no windows, keys, accepted changes or ledger"

_Answers = Mapping[Any, Future[Any]]


@dataclass(frozen=True)
class KafkaCluster:
    connection: Connection
    reader: LogReader
    topics: Topics
    group: str
    transactional_id: str
    manage_topics: bool
    on_transaction_error: Callable[[str], None]
    log: Logger

    def source(self, on_rebalance: OnRebalance) -> "KafkaSource":
        return KafkaSource(self, on_rebalance, {})

    def transport(self, on_rebalance: OnRebalance) -> "KafkaTransport":
        return KafkaTransport(self, on_rebalance)


class KafkaSource:
    def __init__(self, cluster: KafkaCluster, on_rebalance: OnRebalance, output_losses: Mapping[str, str]) -> None:
        """`output_losses` are the topics to watch besides the source, each with what follows if it is deleted."""
        self.joined = False
        self.flowing: set[int] = set()
        self._cluster = cluster
        self._connection = connection = cluster.connection
        self._topic = cluster.topics.source
        self._on_rebalance = on_rebalance
        self._watch = _TopicWatch(cluster, {self._topic: _SOURCE_LOSS, **output_losses})
        self._asked_ids: _Answers = {}
        self._failed_seeks = 0
        self._subscribed = self._had_rival = False
        kafka = connection.kafka
        self._classic = kafka.get("group.protocol", "classic") == "classic"
        defaults = _DEFAULTS | (_classic_defaults(kafka) if self._classic else {})
        in_force = defaults | kafka
        self._incremental = not self._classic or "cooperative" in str(in_force["partition.assignment.strategy"])
        self.session_timeout_s = int(str(in_force.get("session.timeout.ms", _BROKERS_SESSION_TIMEOUT_MS))) / 1000
        member = {key: kafka[key] for key in MEMBER_KEYS if key in kafka}
        self._new_consumer = partial(batch_consumer, connection, defaults, {"group.id": cluster.group, **member})
        self._consumer = self._new_consumer()

    @property
    def topic_id(self) -> str | None:
        return self._watch.ids.get(self._topic)

    @property
    def ends(self) -> EndOffsets:
        return self._watch.ends

    def poll(self, timeout_s: float, most: int) -> list[Fetch]:
        if not self._subscribed:
            self._subscribed, self._had_rival = True, self._has_rival()
            self._consumer.subscribe(
                [self._topic], on_assign=self._assigned, on_revoke=self._revoked, on_lost=self._lost
            )
        # An answer about the topics' ids vouches only for the records that were fetched before the question.
        self._asked_ids = {}
        try:
            return [*filter(None, map(self._fetch_of, self._consumer.consume_runs(timeout_s, most)))]
        except KafkaException as failure:
            raise self._failure(failure.args[0]) from None

    def flow(self, next_offsets: Mapping[int, int]) -> None:
        stopping, starting = self.flowing - next_offsets.keys(), next_offsets.keys() - self.flowing
        try:
            if stopping:
                self._consumer.pause(self._places(stopping))
                self.flowing -= stopping
            for partition in starting:
                self._consumer.seek(TopicPartition(self._topic, partition, next_offsets[partition]))
            if starting:
                self._consumer.resume(self._places(starting))
                self.flowing |= starting
                self._failed_seeks = 0
        except KafkaException as failure:
            if failure.args[0].code() not in (KafkaError._STATE, KafkaError._OUTDATED):
                raise self._connection.outage("move to an offset", failure.args[0]) from None
            # A partition that was only just assigned, or is being rebalanced, will soon take the call. One whose offset
            # fell out of the log is stopped by the client for good, and only a new assignment starts it again.
            self._failed_seeks += 1
            if self._failed_seeks >= _SEEKS_BEFORE_REJOINING:
                successor = self._new_consumer()
                self._consumer.close()
                self._connection.discard(self._consumer)
                self.joined, self._subscribed, self._failed_seeks = False, False, 0
                self._consumer = successor

    def position(self, partition: int) -> int:
        return self._consumer.position(self._places([partition]))[0].offset

    def reached_end(self, partition: int, next_offset: int) -> bool:
        high = self._consumer.get_watermark_offsets(TopicPartition(self._topic, partition), cached=True)[1]
        return 0 <= high <= max(next_offset, self.position(partition))

    def watch(self, partitions: Collection[int], now: float) -> None:
        self._watch.poll(partitions, now)

    def reconnect(self) -> None:
        # Without credentials there can be no new clients. The old ones sign in again by themselves.
        if self._connection.sign_in_outage():
            return
        with suppress(Outage):
            self._cluster.reader.reconnect()
            self._watch.forget_questions()
            self._asked_ids = {}

    def expect_commit(self) -> None:
        self._asked_ids = self._watch.ask_ids()

    def commit_offsets(self, next_offsets: Mapping[int, int]) -> None:
        self._confirm_topics()
        try:
            self._consumer.commit(offsets=self._offsets(next_offsets), asynchronous=False)
        except KafkaException as failure:
            raise Aborted(failure.args[0].str()) from None

    def close(self) -> None:
        self._consumer.close()

    def _confirm_topics(self) -> None:
        asked, self._asked_ids = self._asked_ids, {}
        self._watch.confirm_ids(asked or self._watch.ask_ids())

    def _fetch_of(self, run: RecordRun) -> Fetch | None:
        partition, records, error, offset = run
        if error is not None and (error.fatal() or error.code() in _LASTING_ERRORS):
            raise self._failure(error)
        if partition is None:
            return None
        if error is None or error.code() not in _PARTITION_EVENTS:
            return Fetch(partition, records) if records else None
        if error.code() == KafkaError._AUTO_OFFSET_RESET:
            return Fetch(partition, records, out_of_range=True)
        if error.code() == KafkaError._PARTITION_EOF:
            return Fetch(partition, records, end_offset=number(offset))
        unreadable = self._connection.unreadable_batch(self._topic, partition, number(offset), error)
        return Fetch(partition, records, unreadable=unreadable)

    def _assigned(self, consumer: Any, places: list[TopicPartition]) -> None:
        # A definite offset, which `flow` replaces. One that the client had to look up could arrive later, and win.
        for place in places:
            place.offset = 0
        consumer.expect(places)
        if self._incremental:
            consumer.incremental_assign(places)
        else:
            consumer.assign(places)
        consumer.pause(places)
        self.joined, self._had_rival = True, False
        self._on_rebalance([place.partition for place in places], True)

    def _revoked(self, _: Consumer, places: list[TopicPartition]) -> None:
        """No transaction is open while the consumer is polled, so there is nothing to finish, only to drop."""
        partitions = {place.partition for place in places}
        self.flowing -= partitions
        self._on_rebalance(partitions, False)

    def _lost(self, consumer: Consumer, places: list[TopicPartition]) -> None:
        self.joined = False
        self._revoked(consumer, places)

    def _places(self, partitions: Collection[int]) -> list[TopicPartition]:
        return [TopicPartition(self._topic, partition) for partition in partitions]

    def _offsets(self, next_offsets: Mapping[int, int]) -> list[TopicPartition]:
        return [TopicPartition(self._topic, partition, offset) for partition, offset in next_offsets.items()]

    def _failure(self, error: KafkaError) -> EnvironmentFailure:
        """The client gives all of a consumer's fatal errors one code, so the cause is told from the circumstances."""
        text = self._connection.redact(error.str())
        message = f"Kafka does not let the group {self._cluster.group} read {self._topic}: {text}"
        is_fatal = error.code() == KafkaError._FATAL
        if error.code() == KafkaError.UNRELEASED_INSTANCE_ID or (is_fatal and (self._had_rival or self._has_rival())):
            hint = "a dead gate keeps its id until its session ends; give each live one its own group.instance.id"
            return Outage("kafka", message, hint)
        # Under the classic protocol the newer member takes the id, and that is the older one's only fatal error.
        is_displaced = is_fatal and self._classic and "group.instance.id" in self._connection.kafka
        if error.code() == KafkaError.FENCED_INSTANCE_ID or is_displaced:
            return Fenced(message, "give each gate its own group.instance.id")
        hint = "`gatekeeper run --plan` lists the ACLs that the gate needs"
        return EnvironmentFailure(message, hint if error.code() in DENIED else None)

    def _has_rival(self) -> bool:
        """Whether a member holds this one's static id, for which the newer protocol turns a second one away.

        It is asked before joining too, since the rival's session may end between a refusal and the question.
        """
        own = self._connection.kafka.get("group.instance.id")
        with suppress(Outage):
            return bool(own) and not self._classic and own in member_instance_ids(self._connection, self._cluster.group)
        return False


class KafkaTransport(KafkaSource):
    def __init__(self, cluster: KafkaCluster, on_rebalance: OnRebalance) -> None:
        topics, reader = cluster.topics, cluster.reader
        self.partition_shortage: Outage | None = None
        self._admin = TopicAdmin(cluster.connection, reader, topics, cluster.log)
        if cluster.manage_topics:
            self.layout = self._admin.prepare()
        else:
            self.layout = TopicLayout(*(len(reader.partitions(each)) for each in (topics.validated, topics.quarantine)))
        self._grow_at = 0.0
        losses = {topics.validated: _OUTPUT_LOSS, topics.quarantine: _OUTPUT_LOSS, topics.state: _STATE_LOSS}
        self._transactions = Transactions(
            cluster.connection,
            cluster.transactional_id,
            list(losses),
            self.layout.batch_bytes,
            on_error=cluster.on_transaction_error,
        )
        self.transaction_timeout_s = self._transactions.timeout_s
        # A refusal shows now. A coordinator that is only slow is waited for once the gate runs.
        with suppress(Outage):
            self._transactions.open()
        super().__init__(cluster, on_rebalance, losses)

    def commit(self, outputs: Sequence[Output | Copies], next_offsets: Mapping[int, int]) -> None:
        self._confirm_topics()
        # The broker refuses offsets that come with a former owner's generation of the group.
        self._transactions.commit(outputs, self._offsets(next_offsets), self._consumer.consumer_group_metadata())

    def writable(self, partitions: Sequence[int], now: float) -> list[int]:
        needed = max(partitions) + 1
        if needed > self.layout.validated_partitions and now >= self._grow_at:
            self._grow_at = now + _GROW_EVERY_S
            wanted = max(needed, len(self._cluster.reader.partitions(self._topic)))
            self.layout = replace(self.layout, validated_partitions=self._admin.grow_validated(wanted))
            # The producer would not look for new partitions for minutes.
            self._transactions.close()
        is_short = needed > self.layout.validated_partitions
        if is_short and not self.partition_shortage:
            self._cluster.log.warning("waiting", service="kafka", error=self._admin.too_few_partitions(needed))
        self.partition_shortage = Outage("kafka", self._admin.too_few_partitions(needed)) if is_short else None
        self._transactions.open()
        return [each for each in partitions if each < self.layout.validated_partitions]

    def admit_timestamps(self, refusal: Refused) -> None:
        self._admin.admit_timestamps(refusal)

    def close(self) -> None:
        super().close()
        self._transactions.close()


@dataclass(frozen=True)
class _Question:
    """A request that is repeated in the background. It has no `answers` while none is under way."""

    answers: _Answers = field(default_factory=dict)
    asked_at: float = -math.inf

    @property
    def is_answered(self) -> bool:
        return bool(self.answers) and all(answer.done() for answer in self.answers.values())

    def is_due(self, now: float) -> bool:
        return not self.answers and now - self.asked_at >= _ASK_EVERY_S


class _TopicWatch:
    """Asks for the topics' ids and the source's ends. The latter also shows when an idle gate has lost its brokers.

    A consumer goes on from its old offset in a new topic of the same name, with no error. Only the id shows that.
    """

    def __init__(self, cluster: KafkaCluster, losses: Mapping[str, str]) -> None:
        self.ends = EndOffsets()
        self._cluster = cluster
        self._losses = losses if cluster.manage_topics else {}
        self._for_ends = self._for_ids = _Question()
        try:
            self.ids = {topic: self._id_from(topic, answer) for topic, answer in self.ask_ids().items()}
        except TopicMissing as missing:
            # It was there a moment ago, so this broker has yet to hear of it.
            raise Outage("kafka", missing.message) from None

    def poll(self, partitions: Collection[int], now: float) -> None:
        reader, source = self._cluster.reader, self._cluster.topics.source
        # Open links may work a little longer, but a transaction that they broke off would hold up every reader.
        if outage := self._cluster.connection.sign_in_outage():
            self._note_ends(EndOffsets({}, True, outage))
            raise outage
        if (question := self._for_ids).is_answered:
            self._for_ids = replace(question, answers={})
            with suppress(Outage):
                self.confirm_ids(question.answers)
        if self._for_ids.is_due(now):
            self._for_ids = _Question(self.ask_ids(), now)
        if (question := self._for_ends).is_answered:
            offsets, outage = reader.offsets_from(question.answers)
            self._note_ends(EndOffsets(offsets, outage is not None, outage if self.ends.failed else None))
        elif question.answers and now - question.asked_at > _UNANSWERED_AFTER_S:
            self._note_ends(EndOffsets({}, True, Outage("kafka", f"Kafka did not say where {source} ends")))
        has_new = not self.ends.failed and any(each not in self.ends.offsets for each in partitions)
        if self._for_ends.is_due(now) or (has_new and not self._for_ends.answers):
            self._for_ends = _Question(reader.ask_ends(source, partitions or [0]), now)

    def forget_questions(self) -> None:
        """For when the client that was asked has gone."""
        self._for_ends = self._for_ids = _Question()

    def ask_ids(self) -> _Answers:
        if not self._losses:
            return {}
        connection, names = self._cluster.connection, TopicCollection(list(self._losses))
        asked: Any = connection.admin.describe_topics(names, request_timeout=connection.timeout_s)
        return dict(asked)

    def confirm_ids(self, asked: _Answers) -> None:
        """Waits for the answers. Raises StartAgain if a topic is not the one that it was."""
        for topic, answer in asked.items():
            try:
                same, cause = self._id_from(topic, answer) == self.ids[topic], "deleted and made anew"
            except TopicMissing:
                same, cause = False, "deleted"
            if not same:
                self._cluster.log.error("topic_lost", topic=topic, cause=f"it was {cause}", effect=self._losses[topic])
                raise StartAgain

    def _id_from(self, topic: str, answer: Future[Any]) -> str | None:
        """None from a broker that has no topic ids."""
        try:
            found = answer.result().topic_id
        except KafkaException as error:
            if error.args[0].code() == KafkaError.UNKNOWN_TOPIC_OR_PART:
                raise topic_missing(topic) from None
            self._cluster.reader.leaders_in_doubt = True
            raise self._cluster.connection.outage(f"describe the topic {topic}", error.args[0]) from None
        is_set = found and (found.get_most_significant_bits() or found.get_least_significant_bits())
        return str(found) if is_set else None

    def _note_ends(self, ends: EndOffsets) -> None:
        self.ends, self._for_ends = ends, replace(self._for_ends, answers={})


def _classic_defaults(kafka: Mapping[str, str]) -> dict[str, object]:
    """The newer group protocol takes these from the broker, and refuses them here."""
    timeout_ms = min(_SESSION_TIMEOUT_MS, int(kafka.get("max.poll.interval.ms", _SESSION_TIMEOUT_MS)))
    return {
        "partition.assignment.strategy": "cooperative-sticky",
        "session.timeout.ms": timeout_ms,
        "heartbeat.interval.ms": min(1000, int(kafka.get("session.timeout.ms", timeout_ms)) // 3),
    }
