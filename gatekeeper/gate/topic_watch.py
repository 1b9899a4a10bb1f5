"""Noticing that one of a gate's topics was deleted, or made anew.

A consumer goes on from its old offset in a new topic of the same name, with no error. Only the topic's id shows it.
"""

from collections.abc import Mapping
from concurrent.futures import Future
from contextlib import suppress
from typing import Any

from gatekeeper.contract.model import Topics
from gatekeeper.errors import Outage, StartAgain, TopicMissing
from gatekeeper.kafka.log_reader import LogReader
from gatekeeper.kafka.settings import Settings
from gatekeeper.monitoring.logs import Logger

_ASK_EVERY_S = 2.0


class TopicWatch:
    def __init__(self, reader: LogReader, topics: Topics, settings: Settings, log: Logger) -> None:
        self._reader = reader
        self._losses = _losses(topics, settings) if settings.manage_topics else {}
        self._log = log
        self._asked: Mapping[str, Future[Any]] = {}
        self._ask_at = 0.0
        try:
            self.ids = {topic: reader.topic_id_from(topic, answer) for topic, answer in self.ask().items()}
        except TopicMissing as missing:
            # It was there a moment ago, so this broker has yet to hear of it.
            raise Outage("kafka", missing.message) from None

    def ask(self) -> Mapping[str, Future[Any]]:
        """Returns at once. The answer vouches for every record that was fetched before the question."""
        return self._reader.ask_topic_ids(self._losses)

    def confirm(self, asked: Mapping[str, Future[Any]]) -> None:
        """Waits for the answer. Raises StartAgain if a topic is not the one that it was."""
        for topic, answer in asked.items():
            try:
                same, cause = self._reader.topic_id_from(topic, answer) == self.ids[topic], "deleted and made anew"
            except TopicMissing:
                same, cause = False, "deleted"
            if not same:
                self._log.error("topic_lost", topic=topic, cause=f"it was {cause}", effect=self._losses[topic])
                raise StartAgain

    def ask_again(self) -> None:
        """The client that was asked has gone."""
        self._asked = {}

    def poll(self, now: float) -> None:
        """For a gate that has no batch to ask about. It never waits."""
        if self._asked and all(answer.done() for answer in self._asked.values()):
            asked, self._asked = self._asked, {}
            with suppress(Outage):
                self.confirm(asked)
        if not self._asked and now >= self._ask_at:
            self._asked, self._ask_at = self.ask(), now + _ASK_EVERY_S


def _losses(topics: Topics, settings: Settings) -> dict[str, str]:
    """The topics to watch, each with what follows if it is lost."""
    source = {topics.source: "records that had no verdict went with it; a new topic is read from its beginning"}
    if settings.shadow:
        return source
    return source | {
        topics.validated: "its records went with it; the gate makes it again and goes on",
        topics.quarantine: "its records went with it; the gate makes it again and goes on",
        topics.state: "the gate goes on from the group's offsets, with no windows, keys, accepted changes or ledger",
    }
