"""Remembers what the registry said of each schema id: it is a schema, a verdict, or a reason to wait."""

import time
from collections.abc import Callable, Collection, Iterable, Mapping
from concurrent.futures import FIRST_EXCEPTION, Future, wait
from dataclasses import dataclass

from cachetools import LRUCache

from gatekeeper.errors import GatekeeperError, backoff_s
from gatekeeper.findings.finding import Finding
from gatekeeper.findings.record_kinds import ReadingKind
from gatekeeper.formats.framing import SchemaId
from gatekeeper.formats.interface import ParsedSchema
from gatekeeper.kafka.registry.http import RegistryError, in_background
from gatekeeper.kafka.registry.id_census import FLOOD_IDS, are_made_up, could_be_given, is_small
from gatekeeper.kafka.registry.search import SchemaSearch, SearchResult
from gatekeeper.kafka.registry.store import RegisteredSchema
from gatekeeper.limits import MAX_WRITERS
from gatekeeper.monitoring.logs import Logger
from gatekeeper.wording import listing

MISS_TTL_S = 5.0
_LONGEST_MISS_S = 60.0
_MOST_MISSES = 50_000
_FIRST_ANSWER_S = 0.1
"""Most lookups end within this, so a new schema seldom costs a turn of the loop."""
_UNWANTED_AFTER_S = 15.0
_UNFRAMED_FOR_S = 60.0
_WIDE_ID_HINT = "Apicurio's 8-byte ids read as 0; for those, write `wire: {framing: apicurio, id: global, id_bytes: 8}`"
_FRAMING_HINT = (
    "check the producer's framing: without a registry serializer, a value's first bytes only look like an id"
)


@dataclass(frozen=True)
class _Miss:
    """The registry's word that it has no such id."""

    at: float


_Answer = SearchResult | _Miss


@dataclass
class _Lookup:
    """The search for one id, with its failed attempts so far."""

    running: Future[SearchResult | None] | None = None
    error: RegistryError | None = None
    failures: int = 0
    retry_at: float = 0.0
    wanted_at: float = 0.0


class SchemaLookups:
    """It is not safe to share between threads. Requests run in the background, and only their results reach it."""

    def __init__(self, search: SchemaSearch, log: Logger | None, clock: Callable[[], float]) -> None:
        self.search = search
        self._log = log
        self._clock = clock
        self._known: LRUCache[SchemaId, SearchResult] = LRUCache(MAX_WRITERS)
        self._misses: LRUCache[SchemaId, _Miss] = LRUCache(_MOST_MISSES)
        # Ids that have resolved, or that several records of one batch carried.
        self._likely: LRUCache[SchemaId, bool] = LRUCache(_MOST_MISSES)
        self._lookups: dict[SchemaId, _Lookup] = {}
        # The answers for the latest ids of `unresolved` and of `fetch_all`, which outlast the caches.
        self._for_loop: dict[SchemaId, _Answer] = {}
        self._fetched: dict[SchemaId, _Answer] = {}
        self._failures = 0
        self._unframed_until = self._gathered_at = float("-inf")
        self._hinted = False
        self._announced: set[frozenset[str]] = set()

    def close(self) -> None:
        for schema_id in list(self._lookups):
            self._give_up(schema_id)

    def unresolved(
        self, ids: Collection[SchemaId], recurring: Iterable[SchemaId] = ()
    ) -> dict[SchemaId, RegistryError | None]:
        """The ids that have no answer yet: None where it is still to come, or else the error for which they wait.

        It neither raises nor waits for a slow registry. Until the next call, `lookup` has the other ids in memory.
        `recurring` are the ids that more than one record carries.
        """
        self._likely.update({each: True for each in recurring if each in self._likely or could_be_given(each)})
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
            for failed in [each for each in ids if each in self._lookups and self._lookups[each].error]:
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
            running = filter(None, (self._lookups[each].running for each in left))
            wait(list(running), min(1.0, left_s), FIRST_EXCEPTION)

    def lookup(self, schema_id: SchemaId) -> ParsedSchema | Finding:
        """The schema, or why no record with this id can be read. Raises RegistryError where it cannot tell."""
        if found := self.found(schema_id):
            return found.parsed
        hint = _WIDE_ID_HINT if schema_id == 0 else _FRAMING_HINT
        return ReadingKind.UNKNOWN_SCHEMA.finding(schema_id=str(schema_id), hint=hint)

    def found(self, schema_id: SchemaId) -> SearchResult | None:
        """None where no schema has the id. It waits for the registry unless the answer is in memory."""
        answer = self._for_loop.get(schema_id) or self._fetched.get(schema_id) or self._known.get(schema_id)
        if answer is None:
            kept = self._fetched
            self.fetch_all([schema_id])
            answer, self._fetched = self._fetched[schema_id], kept
        return answer if isinstance(answer, SearchResult) else None

    def any_writer(self) -> RegisteredSchema | None:
        """The schema of one of the ids that have been found."""
        return next((found.stored for found in self._known.values()), None)

    def announce_encryption(self, found: SearchResult, log: Logger) -> None:
        """Warns once for each set of encrypted fields, since encrypting a field takes it out of every rule."""
        names = [] if isinstance(found.parsed, Finding) else found.parsed.encrypted_fields
        if names and frozenset(names) not in self._announced:
            self._announced.add(frozenset(names))
            log.warning(
                "fields_encrypted",
                schema_id=str(found.stored.id or found.stored.guid),
                fields="the whole value" if "$" in names else listing(names, 20),
                effect="no value rule, drift check, default or fix touches ciphertext",
            )

    def _advance(
        self, ids: Collection[SchemaId], before: Mapping[SchemaId, _Answer]
    ) -> tuple[dict[SchemaId, _Answer], dict[SchemaId, RegistryError | None]]:
        """Gives the answers that there are for `ids`, and the ids that are left. `before` are the last call's."""
        now = self._clock()
        asking = any(each in self._lookups and not self._lookups[each].error for each in ids)
        # A batch is judged one turn of the loop after its last answer comes, and still needs its first ones then.
        gathering = asking or now - self._gathered_at < MISS_TTL_S
        self._gathered_at = now if asking else float("-inf")
        answers, left = {}, {}
        for schema_id in ids:
            if answer := self._remembered(schema_id, before.get(schema_id), now, gathering):
                answers[schema_id] = answer
            else:
                left[schema_id] = self._lookups.setdefault(schema_id, _Lookup())
                left[schema_id].wanted_at = now
        for unwanted in [each for each, one in self._lookups.items() if now - one.wanted_at > _UNWANTED_AFTER_S]:
            self._give_up(unwanted)
        if left and (started := self._start(left, now)):
            wait(started, _FIRST_ANSWER_S)
        for schema_id, lookup in left.items():
            if lookup.running and lookup.running.done() and (answer := self._collect(schema_id, lookup)):
                answers[schema_id] = answer
        return answers, {each: lookup.error for each, lookup in left.items() if each not in answers}

    def _remembered(self, schema_id: SchemaId, held: _Answer | None, now: float, gathering: bool) -> _Answer | None:
        answer = self._known.get(schema_id) or held or self._misses.get(schema_id)
        if not isinstance(answer, _Miss) or now - answer.at < MISS_TTL_S:
            return answer
        # A miss is kept past its time while the batch waits for other ids, or the batch might never be judged.
        may_have_come = self._is_likely(schema_id) and now - answer.at >= _LONGEST_MISS_S
        return answer if held and gathering and not may_have_come else None

    def _is_likely(self, schema_id: SchemaId) -> bool:
        return is_small(schema_id) or schema_id in self._likely

    def _start(self, left: Mapping[SchemaId, _Lookup], now: float) -> list[Future[SearchResult | None]]:
        """Starts the lookups that are due. It gives only the first attempts, since nobody waits for a retry."""
        due = {each: lookup for each, lookup in left.items() if not lookup.running and lookup.retry_at <= now}
        if due and are_made_up(left):
            self._unframed_until = now + _UNFRAMED_FOR_S
        flood, unframed = len(left) >= FLOOD_IDS, now < self._unframed_until
        for schema_id, lookup in due.items():
            again, likely = bool(lookup.error), self._is_likely(schema_id)
            search = self.search.find(schema_id, again=again, flood=flood, unframed=unframed, likely=likely)
            lookup.running = in_background(search)
        return [lookup.running for lookup in due.values() if lookup.running and not lookup.error]

    def _collect(self, schema_id: SchemaId, lookup: _Lookup) -> _Answer | None:
        assert lookup.running
        ended, lookup.running, now = lookup.running, None, self._clock()
        if error := ended.exception():
            lookup.error = error if isinstance(error, RegistryError) else _unforeseen(schema_id, error)
            lookup.failures += 1
            lookup.retry_at = now + backoff_s(lookup.failures)
            self._failures += 1
            return None
        del self._lookups[schema_id]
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
        if running := self._lookups.pop(schema_id).running:
            running.cancel()


def _unforeseen(schema_id: SchemaId, error: BaseException) -> RegistryError:
    cause, hint = (error.message, error.hint) if isinstance(error, GatekeeperError) else (type(error).__name__, None)
    return RegistryError(f"schema {schema_id} cannot be looked up", hint=hint, cause=cause)
