"""Checking the gate's output topics, creating those that are missing, and mending what may be mended."""

from collections.abc import Sequence
from concurrent.futures import Future
from itertools import zip_longest

from confluent_kafka import KafkaError, KafkaException
from confluent_kafka.admin import AlterConfigOpType, ConfigEntry, ConfigResource, NewPartitions, NewTopic, ResourceType

from gatekeeper.contract.model import Topics
from gatekeeper.errors import EnvironmentFailure, Outage
from gatekeeper.kafka.connection import DENIED, Connection, admin_answers
from gatekeeper.kafka.log_reader import LogReader
from gatekeeper.kafka.topic_settings import CLEANUP, NO_LIMIT, TIMESTAMP_LIMITS, TopicSettings, settings_or_refusals
from gatekeeper.kafka.topic_specs import (
    TopicRequest,
    TopicSpec,
    configs_command,
    output_requests,
    timestamps_advice,
    topics_command,
)
from gatekeeper.kafka.transport import Refused, TopicLayout
from gatekeeper.monitoring.logs import Logger
from gatekeeper.wording import counted

_AHEAD = TIMESTAMP_LIMITS[1]


class TopicAdmin:
    """Every admin call here may be denied. The gate then goes by metadata alone, which reading a topic allows.

    A failure that will pass is an Outage, after which any call may be made again.
    """

    def __init__(self, connection: Connection, reader: LogReader, topics: Topics, log: Logger) -> None:
        self.advice: list[str] = []
        """What `specs` has to say beside them."""
        self._connection = connection
        self._reader = reader
        self._topics = topics
        self._log = log

    def specs(self) -> list[TopicSpec]:
        """Each as the cluster says that it would create it or, where it will not say, as any should. Writes nothing."""
        requests = self._requests(*self._settings(self._topics.source))
        refusals = self._ask_to_create([request.best for request in requests], trial=True)
        specs, self.advice = [], []
        for request, refusal in zip(requests, refusals, strict=True):
            if refusal is None or self._reader.partition_count(request.least.name):
                specs.append(request.best)
            elif spec := self._negotiate(request, refusal):
                specs.append(spec)
                self.advice += (
                    f"The cluster refuses {each.key}={each.values[0]} on {spec.name}, so {each.effect}."
                    for each in request.unmet_by(spec)
                )
            else:
                specs.append(request.portable)
                said = request.advice if refusal.code() in DENIED else self._not_created(request, refusal)
                self.advice += [said] if said else []
        return specs

    def prepare(self) -> TopicLayout:
        """Create what is missing. Raises EnvironmentFailure with the commands for whatever is still wrong."""
        topics = self._topics
        (source,) = self._settings(topics.source)
        requests = self._requests(source)
        counts = {each.least.name: self._reader.partition_count(each.least.name) or 0 for each in requests}
        missing = [each for each in requests if not counts[each.least.name]]
        failed = self._create(missing)
        made = [name for name, count in counts.items() if not count and name not in failed]
        counts |= {name: self._reader.await_partitions(name) for name in made}
        present = [name for name in counts if name not in failed]
        settings = dict(zip(present, self._settings(*present), strict=True))
        problems, needed = [*failed.values()], requests[0].least.partitions
        if 0 < counts[topics.validated] < needed:
            problems.append(self.too_few_partitions(needed))
        if topics.quarantine in settings and settings[topics.quarantine].retention.compacted:
            problems.append(
                f"{topics.quarantine} is compacted, which would drop quarantined records. Change it with:\n"
                f"  {configs_command(topics.quarantine, {CLEANUP: 'delete'})}"
            )
        if problems:
            raise EnvironmentFailure("\n".join(problems))
        if counts[topics.validated] > needed:
            self._unsuitable(topics.validated, "it has more partitions than the source")
        self._check_validated(settings[topics.validated], source)
        if settings[topics.state].values.get(CLEANUP, "compact") != "compact":
            self._unsuitable(topics.state, "without compaction alone, state expires")
        batch_bytes = min(each.batch_bytes for each in settings.values())
        return TopicLayout(
            counts[topics.validated], counts[topics.quarantine], batch_bytes, settings[topics.state].batch_bytes
        )

    def grow_validated(self, partitions: int) -> int:
        """Follow a source that has gained partitions, where that is allowed. Returns how many there now are."""
        name, connection = self._topics.validated, self._connection
        if (self._reader.partition_count(name) or 0) < partitions:
            asked = connection.admin.create_partitions(
                [NewPartitions(name, partitions)], request_timeout=connection.timeout_s
            )
            (refusal,) = admin_answers(connection, f"add partitions to {name}", asked.values())
            if refusal is None:
                self._log.info("partitions_added", topic=name, partitions=partitions)
                return self._reader.await_partitions(name, partitions)
            self._log.debug("partitions_not_added", topic=name, error=refusal.str())
        return self._reader.partition_count(name) or 0

    def too_few_partitions(self, needed: int) -> str:
        name = self._topics.validated
        return (
            f"{name} has fewer partitions than the {needed} of {self._topics.source}, and a record keeps its partition."
            f" Add them with:\n  {topics_command('--alter', '--topic', name, '--partitions', str(needed))}"
        )

    def admit_timestamps(self, refusal: Refused) -> None:
        """Have the validated topic take the record that it has refused, or raise an Outage that says how."""
        name = self._topics.validated
        (settings,) = self._settings(name)
        if not self._lift_timestamp_limits(settings):
            raise Outage("kafka", f"{name} refuses a record's timestamp: {refusal}", timestamps_advice(name, settings))

    def _requests(self, source: TopicSettings) -> list[TopicRequest]:
        name = self._topics.source
        return output_requests(
            self._topics, len(self._reader.partitions(name)), self._reader.replica_count(name), source
        )

    def _create(self, requests: Sequence[TopicRequest]) -> dict[str, str]:
        """What to tell the operator about each topic that could not be made. One request does, unless it is refused."""
        failed, agreed = {}, []
        for request, refusal in zip(requests, self._ask_to_create([each.best for each in requests]), strict=True):
            if refusal is None:
                self._created(request, request.best)
            elif _already_there(refusal):
                continue
            elif spec := self._negotiate(request, refusal):
                agreed.append((request, spec))
            else:
                failed[request.least.name] = self._not_created(request, refusal)
        for (request, spec), refusal in zip(agreed, self._ask_to_create([spec for _, spec in agreed]), strict=True):
            if refusal is None:
                self._created(request, spec)
            elif not _already_there(refusal):
                failed[spec.name] = self._not_created(request, refusal)
        return failed

    def _negotiate(self, request: TopicRequest, refusal: KafkaError) -> TopicSpec | None:
        if refusal.code() in DENIED:
            return None
        if refusal.code() == KafkaError.INVALID_REPLICATION_FACTOR and self._broker_count() < request.least.replicas:
            # The source has that many replicas, so the brokers will be back. Fewer would be fewer for good.
            raise self._connection.outage(f"create {request.least.name}", refusal)
        return request.negotiated(self._allowed)

    def _allowed(self, specs: Sequence[TopicSpec]) -> list[bool]:
        return [refusal is None or _already_there(refusal) for refusal in self._ask_to_create(specs, trial=True)]

    def _ask_to_create(self, specs: Sequence[TopicSpec], *, trial: bool = False) -> list[KafkaError | None]:
        """The refusal of each, if any. A request may name a topic once, so variants of one go in several at a time."""
        connection = self._connection
        by_name: dict[str, list[int]] = {}
        for place, spec in enumerate(specs):
            by_name.setdefault(spec.name, []).append(place)
        futures: dict[int, Future[None]] = {}
        for row in zip_longest(*by_name.values()):
            batch = {place: specs[place] for place in row if place is not None}
            new = [NewTopic(each.name, each.partitions, each.replicas, config=each.config) for each in batch.values()]
            asked = connection.admin.create_topics(new, request_timeout=connection.timeout_s, validate_only=trial)
            futures |= {place: asked[spec.name] for place, spec in batch.items()}
        return admin_answers(connection, f"create {', '.join(by_name)}", [futures[place] for place in sorted(futures)])

    def _created(self, request: TopicRequest, spec: TopicSpec) -> None:
        self._log.info("topic_created", topic=spec.name, partitions=spec.partitions)
        log = self._log.bind(topic=spec.name)
        for wish in request.unmet_by(spec):
            used = spec.config.get(wish.key)
            log.warning("setting_refused", setting=wish.key, wanted=wish.values[0], used=used, effect=wish.effect)
        if spec.replicas != request.least.replicas:
            log.warning(
                "setting_refused",
                setting="replication.factor",
                wanted=str(request.least.replicas),
                used=str(spec.replicas) if spec.replicas > 0 else None,
                effect="it may have more or fewer replicas than the source",
            )

    def _not_created(self, request: TopicRequest, refusal: KafkaError) -> str:
        failed = f"{request.least.name} does not exist, and creating it failed ({refusal.str().rstrip('.')})."
        if refusal.code() in DENIED:
            advice = request.advice
            return f"{failed} Create it with:\n  {request.portable.command}" + (f"\n  {advice}" if advice else "")
        # No command would work, so none is given.
        needs = [f"{key}={value}" for key, value in request.least.config.items()]
        least = " and ".join([counted(request.least.partitions, "partition"), *needs])
        return f"{failed} It is refused even with only {least}, which the gate needs. Ask the cluster's owner for that."

    def _broker_count(self) -> int:
        try:
            return len(self._connection.admin.list_topics(self._topics.source, self._connection.timeout_s).brokers)
        except KafkaException as failure:
            raise self._connection.outage("list its brokers", failure.args[0]) from None

    def _check_validated(self, settings: TopicSettings, source: TopicSettings) -> None:
        name = self._topics.validated
        if settings.values.get("message.timestamp.type") == "LogAppendTime":
            self._unsuitable(name, "LogAppendTime replaces timestamps")
        kept_ms, source_ms = settings.retention.kept_ms, source.retention.kept_ms
        if source.values and kept_ms is not None and (source_ms is None or kept_ms < source_ms):
            self._unsuitable(name, "its retention is shorter than the source's, so an old record may expire at once")
        limits_ms = settings.timestamp_limits_ms
        # Waiting makes a record older, but brings none further ahead than the source allowed.
        if _AHEAD in limits_ms and limits_ms[_AHEAD] >= int(source.values.get(_AHEAD, 0)):
            del limits_ms[_AHEAD]
        if limits_ms and (limits_ms.keys() & settings.own.keys() or not self._lift_timestamp_limits(settings)):
            self._unsuitable(name, f"the gate may have to wait: {timestamps_advice(name, settings)}")

    def _lift_timestamp_limits(self, settings: TopicSettings) -> bool:
        """Only those that come from the broker. One that is set on the topic is somebody's decision."""
        name, connection = self._topics.validated, self._connection
        inherited = [key for key in settings.timestamp_limits_ms if key not in settings.own]
        if not inherited:
            return False
        entries = [ConfigEntry(key, NO_LIMIT, incremental_operation=AlterConfigOpType.SET) for key in inherited]
        resource = ConfigResource(ResourceType.TOPIC, name, incremental_configs=entries)
        asked = connection.admin.incremental_alter_configs([resource], request_timeout=connection.timeout_s)
        (refusal,) = admin_answers(connection, f"change the settings of {name}", asked.values())
        if refusal is None:
            self._log.info("timestamp_limits_lifted", topic=name, settings=inherited)
        return refusal is None

    def _unsuitable(self, topic: str, problem: str) -> None:
        self._log.warning("topic_unsuitable", topic=topic, problem=problem)

    def _settings(self, *topics: str) -> list[TopicSettings]:
        """Empty where they may not be seen."""
        found = settings_or_refusals(self._connection, topics) if topics else []
        for topic, each in zip(topics, found, strict=True):
            if isinstance(each, KafkaError):
                self._log.info("settings_unknown", topic=topic, error=each.str())
        return [TopicSettings() if isinstance(each, KafkaError) else each for each in found]


def _already_there(refusal: KafkaError | None) -> bool:
    """Another replica of the gate may be starting too."""
    return refusal is not None and refusal.code() == KafkaError.TOPIC_ALREADY_EXISTS
