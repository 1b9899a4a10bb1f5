"""The schema registry as one topic's reader sees it: each id is a schema, a verdict, or a wait."""

import time
from collections.abc import Callable, Collection, Coroutine, Iterable, Mapping
from concurrent.futures import FIRST_EXCEPTION, Future, wait
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

from cachetools import LRUCache

from gatekeeper.columns.columns import Fault, ReaderSchema
from gatekeeper.contract.model import Contract, ReaderSubject
from gatekeeper.errors import UnusableInput, backoff_s
from gatekeeper.findings.reasons import Reason
from gatekeeper.formats.avro.encryption import encrypted_fields
from gatekeeper.formats.avro.schema import InvalidSchema, Schema
from gatekeeper.formats.framing import SchemaId
from gatekeeper.formats.modes import Mode
from gatekeeper.kafka.connection import Connection
from gatekeeper.kafka.registry.api import RegisteredSchema, RegistryApi
from gatekeeper.kafka.registry.http import RegistryError, answer_to, in_background
from gatekeeper.kafka.registry.id_census import FLOOD_IDS, are_made_up, could_be_given, is_small
from gatekeeper.kafka.registry.search import SchemaSearch, SearchResult
from gatekeeper.kafka.registry.trust import Subjects, sample_of
from gatekeeper.kafka.settings import topics_of
from gatekeeper.limits import MAX_WRITERS
from gatekeeper.monitoring.logs import Logger
from gatekeeper.wording import listing

__all__ = ["MISS_TTL_S", "Registry", "RegistryError"]

MISS_TTL_S = 5.0
_LONGEST_MISS_S = 60.0
_MOST_MISSES = 50_000
_FIRST_ANSWER_S = 0.1
"""Most lookups end within this, so a new schema seldom costs a turn of the loop."""
_UNWANTED_AFTER_S = 15.0
_CLOSE_WITHIN_S = 2.0
_UNFRAMED_FOR_S = 60.0
_FRAMING_HINT = (
    "check the producer's framing: without a registry serializer, a value's first bytes only look like an id"
)
_DENIED_HINT = "some registries also call a subject absent when they deny it"


@dataclass(frozen=True)
class _Miss:
    at: float


_Answer = SearchResult | _Miss


@dataclass
class _Lookup:
    """The search for one id, which lasts through its failures."""

    running: Future[SearchResult | None] | None = None
    error: RegistryError | None = None
    failures: int = 0
    retry_at: float = 0.0
    wanted_at: float = 0.0


class Registry:
    """It is not safe to share between threads. Requests run in the background, and only their results reach it."""

    def __init__(
        self,
        connection: Connection,
        topic: str,
        group: str | None = None,
        *,
        validated: str | None = None,
        log: Logger | None = None,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        """With `group`, which is never joined, it may read the topic to see whether this is the topic's registry."""
        self.subjects = Subjects(f"{topic}-value", f"{validated or f'{topic}.validated'}-value")
        self.api = RegistryApi(connection)
        self.search = SchemaSearch(self.api, self.subjects, partial(sample_of, connection, topic, group))
        self.contract: Contract | None = None
        """The version that is being judged by, with all its readers."""
        self._log = log
        self._clock = clock
        self._known: LRUCache[SchemaId, SearchResult] = LRUCache(MAX_WRITERS)
        self._misses: LRUCache[SchemaId, _Miss] = LRUCache(_MOST_MISSES)
        # Ids that have resolved, or that several records of one batch carried.
        self._likely: LRUCache[SchemaId, bool] = LRUCache(_MOST_MISSES)
        self._attempts: dict[SchemaId, _Lookup] = {}
        # The answers for the latest ids of `unresolved` and of `fetch_all`, which outlast the caches.
        self._for_loop: dict[SchemaId, _Answer] = {}
        self._fetched: dict[SchemaId, _Answer] = {}
        self._writes: list[Future[Any]] = []
        self._failures = 0
        self._unframed_until = self._gathered_at = float("-inf")
        self._hinted = False
        self._announced: set[frozenset[str]] = set()

    @classmethod
    def of(cls, contract: Contract, connection: Connection, group: str, log: Logger | None = None) -> Self:
        topics = topics_of(contract)
        return cls(connection, topics.source, group, validated=topics.validated, log=log)

    def close(self) -> None:
        """Gives up every lookup, and gives a registration that is under way a moment to end."""
        wait(self._writes, _CLOSE_WITHIN_S)
        for running in filter(None, [*self._writes, *(attempt.running for attempt in self._attempts.values())]):
            running.cancel()
        self._attempts, self._writes = {}, []

    def unresolved(
        self, ids: Collection[SchemaId], recurring: Iterable[SchemaId] = ()
    ) -> dict[SchemaId, RegistryError | None]:
        """The ids that have no answer yet: None where it is still to come, or else the error for which they wait.

        It neither raises nor waits for a slow registry. Until the next call, `lookup` has the other ids in memory.
        `recurring` are the ids that more than one record carries.
        """
        self._likely.update(dict.fromkeys(filter(could_be_given, recurring), True))
        self._for_loop, left = self._advance(ids, self._for_loop)
        return left

    def take_failures(self) -> int:
        """How many attempts have failed since the last call."""
        failures, self._failures = self._failures, 0
        return failures

    def fetch_all(self, ids: Collection[SchemaId], within_s: float | None = None) -> None:
        """Waits for every answer, and raises the first RegistryError.

        With `within_s` it keeps to each id's back-off. What is unfinished then goes on, for a later call to collect.
        """
        if within_s is None:
            for failed in [each for each in ids if each in self._attempts and self._attempts[each].error]:
                self._give_up(failed)
        deadline = time.monotonic() + (float("inf") if within_s is None else within_s)
        while True:
            self._fetched, left = self._advance(ids, self._fetched)
            if error := next(filter(None, left.values()), None):
                raise error
            if not left:
                return
            if (left_s := deadline - time.monotonic()) <= 0:
                raise RegistryError(f"the registry has not yet answered for schema {next(iter(left))}")
            running = filter(None, (self._attempts[each].running for each in left))
            wait(list(running), min(1.0, left_s), FIRST_EXCEPTION)

    def lookup(self, schema_id: SchemaId) -> Schema | Fault:
        """The schema, or why no record with this id can be read. Raises RegistryError where it cannot tell."""
        if found := self.found(schema_id):
            return found.parsed
        hint = "Apicurio's 8-byte ids read as 0" if schema_id == 0 else _FRAMING_HINT
        return Fault(Reason.UNKNOWN_SCHEMA, f"the registry has no usable schema with id {schema_id}; {hint}")

    def found(self, schema_id: SchemaId) -> SearchResult | None:
        answer = self._for_loop.get(schema_id) or self._fetched.get(schema_id) or self._known.get(schema_id)
        if answer is None:
            kept = self._fetched
            self.fetch_all([schema_id])
            answer, self._fetched = self._fetched[schema_id], kept
        return answer if isinstance(answer, SearchResult) else None

    def write(self, work: Coroutine[Any, Any, Any]) -> Future[Any]:
        """Starts work that `close` should not cut short."""
        self._writes = [*(each for each in self._writes if not each.done()), in_background(work)]
        return self._writes[-1]

    def newest(self) -> RegisteredSchema | None:
        """The latest version of the topic's subject. Raises RegistryError where no registry answers."""
        return answer_to(self.api.version(self.subjects.source))

    def probe(self) -> bool:
        return self.newest() is not None

    def latest(self) -> Schema | None:
        return self.reader(ReaderSubject(self.subjects.source, "latest")).schema if self.probe() else None

    def announce_encryption(self, found: SearchResult, log: Logger) -> None:
        """Once for each set of fields. A producer can take a field out of every rule this way, so it is a warning."""
        names = [] if isinstance(found.parsed, Fault) else encrypted_fields(found.parsed)
        if names and frozenset(names) not in self._announced:
            self._announced.add(frozenset(names))
            log.warning(
                "fields_encrypted",
                schema_id=str(found.stored.id or found.stored.guid),
                fields="the whole value" if names == ["$"] else listing(names, 20),
                effect="no value rule, drift check, default or fix touches ciphertext",
            )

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
            raise UnusableInput(f"{label} is not a usable Avro schema: {error}") from None

    def full_name(self, subject: str) -> str:
        """With the context that the registry finds it in. Lists of versions and settings look in no other."""
        newest = answer_to(self.api.version(subject))
        return (newest and newest.subject) or subject

    def versions(self, subject: str) -> list[int]:
        """The numbers of a subject's live versions, oldest first. A mistyped subject must not pass for a new one."""
        numbers = answer_to(self.api.numbers(self.full_name(subject)))
        if not numbers:
            hint = "check its name, which is usually TOPIC-value; a first schema has no history to be checked against"
            raise UnusableInput(f"the registry has no subject {subject}", hint)
        return numbers

    def mode(self, subject: str | None = None) -> Mode:
        """The compatibility mode in force for a subject, by default the topic's."""
        return answer_to(self.api.mode(self.full_name(subject or self.subjects.source)))

    def _advance(
        self, ids: Collection[SchemaId], before: Mapping[SchemaId, _Answer]
    ) -> tuple[dict[SchemaId, _Answer], dict[SchemaId, RegistryError | None]]:
        """Gives the answers that there are for `ids`, and the ids that are left. `before` are the last call's."""
        now = self._clock()
        asking = any(each in self._attempts and not self._attempts[each].error for each in ids)
        # A batch is judged a turn after its last answer, and must still have the first ones then.
        gathering = asking or now - self._gathered_at < MISS_TTL_S
        self._gathered_at = now if asking else float("-inf")
        answers, left = {}, {}
        for schema_id in ids:
            if answer := self._remembered(schema_id, before.get(schema_id), now, gathering):
                answers[schema_id] = answer
            else:
                left[schema_id] = self._attempts.setdefault(schema_id, _Lookup())
                left[schema_id].wanted_at = now
        for unwanted in [each for each, one in self._attempts.items() if now - one.wanted_at > _UNWANTED_AFTER_S]:
            self._give_up(unwanted)
        if left and (started := self._start(left, now)):
            wait(started, _FIRST_ANSWER_S)
        for schema_id, attempt in left.items():
            if attempt.running and attempt.running.done() and (answer := self._collect(schema_id, attempt)):
                answers[schema_id] = answer
        return answers, {each: attempt.error for each, attempt in left.items() if each not in answers}

    def _remembered(self, schema_id: SchemaId, held: _Answer | None, now: float, gathering: bool) -> _Answer | None:
        answer = self._known.get(schema_id) or held or self._misses.get(schema_id)
        if not isinstance(answer, _Miss) or now - answer.at < MISS_TTL_S:
            return answer
        # A batch must not outlast what it has learnt while it waits for its other ids, or it might never be judged.
        may_have_come = self._is_likely(schema_id) and now - answer.at >= _LONGEST_MISS_S
        return answer if held and gathering and not may_have_come else None

    def _is_likely(self, schema_id: SchemaId) -> bool:
        return is_small(schema_id) or schema_id in self._likely

    def _start(self, left: Mapping[SchemaId, _Lookup], now: float) -> list[Future[SearchResult | None]]:
        """Gives the first attempts among those that it starts. Nobody waits for a retry."""
        due = {each: attempt for each, attempt in left.items() if not attempt.running and attempt.retry_at <= now}
        if due and are_made_up(left):
            self._unframed_until = now + _UNFRAMED_FOR_S
        flood, unframed = len(left) >= FLOOD_IDS, now < self._unframed_until
        for schema_id, attempt in due.items():
            again, likely = bool(attempt.error), self._is_likely(schema_id)
            search = self.search.find(schema_id, again=again, flood=flood, unframed=unframed, likely=likely)
            attempt.running = in_background(search)
        return [attempt.running for attempt in due.values() if attempt.running and not attempt.error]

    def _collect(self, schema_id: SchemaId, attempt: _Lookup) -> _Answer | None:
        assert attempt.running
        ended, attempt.running, now = attempt.running, None, self._clock()
        if error := ended.exception():
            unforeseen = f"schema {schema_id} cannot be looked up: {type(error).__name__}"
            attempt.error = error if isinstance(error, RegistryError) else RegistryError(unforeseen)
            attempt.failures += 1
            attempt.retry_at = now + backoff_s(attempt.failures)
            self._failures += 1
            return None
        del self._attempts[schema_id]
        if found := ended.result():
            self._misses.pop(schema_id, None)
            self._known[schema_id], self._likely[schema_id] = found, True
            if self._log:
                self.announce_encryption(found, self._log)
            return found
        self._misses[schema_id] = miss = _Miss(now)
        if self._log and not self._hinted and len(self._misses) >= FLOOD_IDS:
            self._hinted = True
            self._log.warning("many_unknown_ids", ids=len(self._misses), hint=_FRAMING_HINT)
        return miss

    def _give_up(self, schema_id: SchemaId) -> None:
        if running := self._attempts.pop(schema_id).running:
            running.cancel()
