"""Reads the rules that Confluent stores beside a schema, as far as they change the bytes on the topic."""

import re
from collections.abc import Collection, Mapping
from typing import Any

from confluent_kafka.schema_registry.wildcard_matcher import wildcard_match

from gatekeeper.formats.interface import Encryption, InvalidSchema
from gatekeeper.kafka.registry.api import RegisteredSchema

_MOST_WILDCARDS = 4
"""Each one multiplies the time that a failing match takes by the length of the name."""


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
