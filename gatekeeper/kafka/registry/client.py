"""The schema registry as one topic's reader sees it: its schemas by id, and its subjects."""

import time
from collections.abc import Callable, Coroutine
from concurrent.futures import Future, wait
from functools import partial
from typing import Any, Self

from gatekeeper.contract.model import Contract, ReaderSubject
from gatekeeper.errors import UnusableInput
from gatekeeper.formats.compatibility_modes import Mode
from gatekeeper.formats.interface import InvalidSchema, ReaderSchema
from gatekeeper.formats.wire import DEFAULT_WIRE, Wire
from gatekeeper.kafka.connection import Connection
from gatekeeper.kafka.registry.http import answer_to, in_background
from gatekeeper.kafka.registry.kinds import open_store
from gatekeeper.kafka.registry.lookups import SchemaLookups
from gatekeeper.kafka.registry.search import SchemaSearch
from gatekeeper.kafka.registry.store import RegisteredSchema
from gatekeeper.kafka.registry.subjects import Subjects
from gatekeeper.kafka.registry.trust import sample_of
from gatekeeper.kafka.run_settings import topics_of
from gatekeeper.monitoring.logs import Logger

_CLOSE_WITHIN_S = 2.0
_DENIED_HINT = "some registries also call a subject absent when they deny it"


class Registry(SchemaLookups):
    """Adds to the lookups by id the questions about subjects, each of which waits for its answer."""

    def __init__(
        self,
        connection: Connection,
        topic: str,
        group: str | None = None,
        *,
        wire: Wire | None = None,
        subject: str | None = None,
        validated: str | None = None,
        log: Logger | None = None,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        """With `group`, which is never joined, it may read the topic to see whether this is the topic's registry.

        Without a `wire` it speaks Confluent's protocol, and takes schemas of any format.
        """
        self.subjects = Subjects.beside(topic, validated or f"{topic}.validated", wire, subject)
        self.wire = wire or DEFAULT_WIRE
        self.api = open_store(connection, self.wire)
        sample = partial(sample_of, connection, topic, group, self.wire)
        super().__init__(SchemaSearch(self.api, self.subjects, sample, wire), log, clock)
        self.contract: Contract | None = None
        """The version that is being judged by, with all its readers."""
        self._writes: list[Future[Any]] = []

    @classmethod
    def of(cls, contract: Contract, connection: Connection, group: str, log: Logger | None = None) -> Self:
        topics, subject = topics_of(contract), contract.document.subject
        return cls(
            connection, topics.source, group, wire=contract.wire, subject=subject, validated=topics.validated, log=log
        )

    def close(self) -> None:
        """Gives up every lookup, and gives a registration that is under way a moment to end."""
        wait(self._writes, _CLOSE_WITHIN_S)
        while self._writes:
            self._writes.pop().cancel()
        super().close()

    def write(self, work: Coroutine[Any, Any, Any]) -> Future[Any]:
        """Starts work that `close` should not cut short."""
        self._writes = [*(each for each in self._writes if not each.done()), in_background(work)]
        return self._writes[-1]

    def newest(self) -> RegisteredSchema | None:
        """The latest version of the topic's subject. Raises RegistryError where no registry answers."""
        return answer_to(self.api.version(self.subjects.source))

    def reader(self, wanted: ReaderSubject) -> ReaderSchema:
        label = f"{wanted.subject} version {wanted.version}"
        stored = answer_to(self.api.version(wanted.subject, wanted.version))
        if stored is None:
            raise UnusableInput(
                f"the registry has no {label}", f"correct `reader_schemas` in the contract; {_DENIED_HINT}"
            )
        try:
            return ReaderSchema(label, answer_to(self.search.parse(stored)))
        except InvalidSchema as error:
            raise UnusableInput(f"{label} is not a usable schema: {error}") from None

    def full_name(self, subject: str) -> str:
        """The subject with the context that holds it, which the routes for versions and settings need."""
        newest = answer_to(self.api.version(subject))
        return (newest and newest.subject) or subject

    def versions(self, subject: str) -> list[int]:
        """The numbers of a subject's live versions, oldest first. A mistyped subject must not pass for a new one."""
        numbers = answer_to(self.api.version_numbers(self.full_name(subject)))
        if not numbers:
            hint = "check its name, which is usually TOPIC-value; a first schema has no history to be checked against"
            raise UnusableInput(f"the registry has no subject {subject}", hint)
        return numbers

    def mode(self, subject: str | None = None) -> Mode:
        """The compatibility mode in force for a subject, by default the topic's."""
        return answer_to(self.api.mode(self.full_name(subject or self.subjects.source)))
