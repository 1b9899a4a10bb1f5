"""Finds the schema with one id, or that there is none, at a bounded rate of requests."""

import asyncio
import re
from collections import deque
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

from confluent_kafka.schema_registry.wildcard_matcher import wildcard_match

from gatekeeper.findings.finding import Extent, Finding
from gatekeeper.findings.record_kinds import ReadingKind
from gatekeeper.formats.framing import SchemaId
from gatekeeper.formats.interface import Encryption, InvalidSchema, ParsedSchema
from gatekeeper.formats.known import format_in_registry
from gatekeeper.kafka.registry.api import RegisteredSchema, RegistryApi, context_of
from gatekeeper.kafka.registry.http import RegistryError, unless_refused
from gatekeeper.kafka.registry.id_census import IdCensus, is_plausible
from gatekeeper.kafka.registry.trust import RegistryTrust, Subjects, TopicSample
from gatekeeper.limits import MAX_LOOKUPS_PER_S

_REPLICA_LAG_S = 0.5
_NO_GUIDS_S = 5.0
_BURST = 10
_AT_ONCE = 32
_MOST_WILDCARDS = 4
"""Each one multiplies the time that a failing match takes by the length of the name."""


@dataclass(frozen=True)
class SearchResult:
    stored: RegisteredSchema
    parsed: ParsedSchema | Finding


class _RateLimit:
    """Lets requests start in the order of their arrival, evenly spaced after a short burst."""

    def __init__(self, share: float) -> None:
        self._gap_s = 1 / (share * MAX_LOOKUPS_PER_S)
        self._free_at = 0.0
        self.in_flight = asyncio.Semaphore(_AT_ONCE)

    async def turn(self) -> None:
        now = asyncio.get_running_loop().time()
        self._free_at = max(self._free_at, now - _BURST * self._gap_s) + self._gap_s
        await asyncio.sleep(self._free_at - now)


class SchemaSearch:
    def __init__(self, api: RegistryApi, subjects: Subjects, sample: Callable[[], TopicSample]) -> None:
        self._api = api
        self._subject = subjects.source
        # Neither stray ids nor failing ones may hold up a producer's new schema.
        self._plausible, self._strays, self._retries = _RateLimit(0.45), _RateLimit(0.45), _RateLimit(0.1)
        self._census = IdCensus(api, subjects.source, _REPLICA_LAG_S, self._strays.turn)
        self._resolved: deque[SchemaId] = deque(maxlen=4)
        self._sought: dict[SchemaId, None] = {}
        self._trust = RegistryTrust(
            api, subjects, lambda: [*self._resolved, *self._sought], sample, partial(self.parse, as_written=True)
        )
        self._no_guids_until = 0.0

    async def find(
        self, schema_id: SchemaId, *, again: bool, flood: bool, unframed: bool, likely: bool
    ) -> SearchResult | None:
        """None where no schema has the id. Raises RegistryError where that cannot be told.

        `again` marks a retry, and `flood` that many ids lack an answer at once, as when values have no frame.
        A `likely` id is not taken for one of a flood's made-up ones, and never queues behind them.
        """
        if isinstance(schema_id, int) and schema_id >= 2**31:
            return None
        self._sought[schema_id] = None
        try:
            ahead = likely or (is_plausible(schema_id) and not flood)
            limit = self._strays if not ahead else self._retries if again else self._plausible
            ruled_out = flood and await self._census.rules_out(schema_id)
            stored = None if ruled_out else await self._ask(schema_id, limit)
            if stored is None and not flood and (is_plausible(schema_id) or not isinstance(schema_id, int)):
                # A replica may not have heard of a schema that was registered a moment ago. A census waits for that.
                await asyncio.sleep(_REPLICA_LAG_S)
                stored = await self._ask(schema_id, limit)
            if stored is None:
                await self._trust.confirm_absent(schema_id, unframed=unframed, likely=likely)
                return None
            self._resolved.appendleft(schema_id)
            return await self.parsed(stored, schema_id)
        finally:
            self._sought.pop(schema_id, None)

    async def parsed(self, stored: RegisteredSchema, schema_id: SchemaId) -> SearchResult:
        try:
            return SearchResult(stored, await self.parse(stored, as_written=True))
        except InvalidSchema as error:
            found = ReadingKind.UNUSABLE_SCHEMA.finding(
                extent=Extent.SCHEMA, schema_id=str(schema_id), problem=str(error)
            )
            return SearchResult(stored, found)
        except RegistryError as error:
            raise error.with_remark(f"needed for schema {schema_id}") from None

    async def parse(self, stored: RegisteredSchema, *, as_written: bool = False) -> ParsedSchema:
        """With `as_written` it describes the bytes on the topic, and otherwise what a consumer has decrypted."""
        body_format = format_in_registry(stored.definition.get("schemaType"))
        referred = await self._api.references(stored, await self.context(stored)) if stored.references else []
        texts, encryption = [each.text for each in referred], encryption_of(stored) if as_written else None
        # In a thread, since a large schema would keep every contract's requests waiting.
        return await asyncio.to_thread(body_format.parse, stored.text, texts, encryption)

    async def context(self, stored: RegisteredSchema) -> str:
        """The registry context that holds a schema. Only the newer Confluent versions give it with the schema."""
        if stored.subject is not None:
            return context_of(stored.subject)
        if stored.id is not None and (holders := await self._api.subjects_of(stored.id, self._subject)):
            return context_of(holders[0])
        newest = await unless_refused(self._api.version(self._subject))
        return context_of(newest.subject if newest else None)

    async def _ask(self, schema_id: SchemaId, limit: _RateLimit) -> RegisteredSchema | None:
        now, by_guid = asyncio.get_running_loop().time, not isinstance(schema_id, int)
        async with limit.in_flight:
            if by_guid and now() < self._no_guids_until:
                return None
            await limit.turn()
            try:
                return await self._api.schema(schema_id, self._subject)
            except RegistryError as error:
                refusal = error.with_remark(f"asked for schema {schema_id}")
            # A registry from before GUIDs has no such route, and any stray value that starts with 1 would ask for it.
            if not by_guid or refusal.status != 404:
                raise refusal
            if await self._trust.confirm_no_guids(schema_id, refusal):
                self._no_guids_until = now() + _NO_GUIDS_S
            return None


def encryption_of(stored: RegisteredSchema) -> Encryption:
    """What a serializer encrypts when it runs the schema's rules. Raises InvalidSchema."""
    try:
        rules = stored.definition.get("ruleSet") or {}
        by_field = [set(rule.get("tags") or ()) for rule in _active_rules(rules, "domainRules", "ENCRYPT")]
        whole = bool(_active_rules(rules, "encodingRules", "ENCRYPT_PAYLOAD"))
        tagged = (stored.definition.get("metadata") or {}).get("tags") or {}
        wanted = set().union(*by_field)
        paths = [str(path) for path, tags in tagged.items() if wanted and not wanted.isdisjoint(tags)]
    except (AttributeError, TypeError):
        raise InvalidSchema("its rule set or its tags are not in Confluent's form") from None
    if any(len(re.findall(r"\*\*?", path)) > _MOST_WILDCARDS for path in paths):
        raise InvalidSchema(f"a path in its tags has more than {_MOST_WILDCARDS} wildcards")
    patterns, names = [path for path in paths if "*" in path or "?" in path], set(paths)

    def encrypts(name: str, tags: Collection[str]) -> bool:
        # A rule with no tags takes every field.
        if not all(by_field) or not wanted.isdisjoint(tags) or name in names:
            return True
        try:
            return any(wildcard_match(name, pattern) for pattern in patterns)
        except re.error:
            raise InvalidSchema("a path in its tags is not a name with wildcards") from None

    return Encryption(encrypts if by_field else None, whole)


def _active_rules(rules: Mapping[str, Any], phase: str, kind: str) -> list[Mapping[str, Any]]:
    return [
        rule
        for rule in rules.get(phase) or ()
        if str(rule.get("type")).upper() == kind
        and rule.get("mode") != "READ"
        and not rule.get("disabled")
        and rules.get("enableAt") != "NONE"
    ]
