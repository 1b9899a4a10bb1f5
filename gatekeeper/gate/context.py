"""What the gates of one contract share, as a process replaces one with the next."""

import threading
from collections.abc import Collection, Mapping
from contextlib import suppress

from gatekeeper.clock import Clock
from gatekeeper.contract.model import Contract
from gatekeeper.errors import Outage
from gatekeeper.gate.progress import FinishLine, Waiting
from gatekeeper.gate.workers.messages import Footing
from gatekeeper.kafka.run_settings import Settings, topics_of
from gatekeeper.kafka.transport import TopicReader
from gatekeeper.monitoring.logs import Logger
from gatekeeper.monitoring.metrics import ContractMetrics, Metrics, Status

_TRIES_AT_START = 8


class GateContext:
    """Nothing here bears on a verdict. That comes from the broker, as it does after a restart."""

    def __init__(self, contract: Contract, settings: Settings, metrics: Metrics, clock: Clock, log: Logger) -> None:
        self.contract = contract
        """The one in force, which its file may no longer hold."""
        self.topics = topics_of(contract)
        self.settings = settings
        self.clock = clock
        self.log = log.bind(contract=contract.name)
        status = Status(contract, settings.shadow, console_url=settings.console_url)
        self.metrics = ContractMetrics(metrics, status, clock)
        self.waiting = Waiting(self.log)
        self.origins = Origins(self.topics.source, settings)
        self.reload_asked = threading.Event()


class Origins:
    """Where the source stood when the process began. A later gate that asked again would skip ahead."""

    def __init__(self, topic: str, settings: Settings) -> None:
        self.first_offsets: Mapping[int, int] | None = None
        """Where `--start` put each partition. Empty once the group has run, so a new partition is read whole."""
        self.finish = FinishLine()
        self.topic_id: str | None = None
        self.deleted_topic_ids: set[str] = set()
        self._cluster_id: str | None = None
        self._topic = topic
        self._settings = settings

    def note(self, reader: TopicReader, topic_id: str | None) -> None:
        """Each gate calls this as it starts. Only what is not known yet is asked."""
        # Another id in the same cluster is a topic that was made anew. In another cluster it may be a mirror.
        if self.topic_id and topic_id != self.topic_id and reader.cluster_id == self._cluster_id:
            self.deleted_topic_ids.add(self.topic_id)
            self.first_offsets, self.finish.offsets = {}, None
        self._cluster_id, self.topic_id = reader.cluster_id, topic_id
        if self.finish.offsets is None:
            until_end = self._settings.until_end
            self.finish.offsets = reader.ends(self._topic, reader.partitions(self._topic)) if until_end else {}
        if self.first_offsets is None:
            self.first_offsets = self._offsets_of_first_run(reader)

    def footing(self, *, has_run: bool) -> Footing | None:
        """What another worker needs to start from the same place. None until a gate has found it out."""
        first_offsets, ends = self.first_offsets, self.finish.offsets
        if first_offsets is None or ends is None:
            return None
        deleted = frozenset(self.deleted_topic_ids)
        return Footing(first_offsets, ends, self._cluster_id, self.topic_id, deleted, has_run)

    def adopt(self, footing: Footing) -> None:
        self.first_offsets, self.finish.offsets = footing.first_offsets, footing.ends
        self._cluster_id, self.topic_id = footing.cluster_id, footing.topic_id
        self.deleted_topic_ids = set(footing.deleted_topic_ids)

    def _offsets_of_first_run(self, reader: TopicReader) -> dict[int, int]:
        start, numbers = self._settings.start, reader.partitions(self._topic)
        if start == "earliest" or self._has_run(reader, numbers):
            return {}
        if isinstance(start, int):
            return reader.at_time(self._topic, numbers, start)
        return reader.ends(self._topic, numbers)

    def _has_run(self, reader: TopicReader, numbers: Collection[int]) -> bool:
        """After a crash the answer is held back until the dead gate's transaction has timed out."""
        for _ in range(_TRIES_AT_START - 1):
            with suppress(Outage):
                return bool(reader.committed(self._topic, numbers))
        return bool(reader.committed(self._topic, numbers))
