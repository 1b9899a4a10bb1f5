"""What a registry's tags and rules say about a schema's fields: which are encrypted, and which are personal."""

import re
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from gatekeeper.errors import UnusableInput
from gatekeeper.formats.interface import Encryption, Encrypts, InvalidSchema, WrittenField
from gatekeeper.kafka.registry.store import RegisteredSchema
from gatekeeper.learn.personal import is_personal_tag

_MOST_WILDCARDS = 4
"""Each one multiplies the time that a failing match takes by the length of the name."""
_NOT_CONFLUENTS = "its rule set or its tags are not in Confluent's form"


def encryption_of(stored: RegisteredSchema) -> Encryption:
    """What a serializer encrypts when it runs the schema's rules. Raises InvalidSchema."""
    try:
        rules = stored.definition.get("ruleSet") or {}
        by_field = [set(rule.get("tags") or ()) for rule in _active_rules(rules, "domainRules", "ENCRYPT")]
        whole = bool(_active_rules(rules, "encodingRules", "ENCRYPT_PAYLOAD"))
    except (AttributeError, TypeError):
        raise InvalidSchema(_NOT_CONFLUENTS) from None
    wanted = set().union(*by_field)
    has_tag = _tagged(stored, wanted.__contains__)
    # A rule with no tags takes every field.
    return Encryption((has_tag if all(by_field) else lambda name, tags: True) if by_field else None, whole)


def personal_fields(stored: RegisteredSchema | None) -> Callable[[WrittenField], bool]:
    """Says whether a field is tagged PII, in its schema's text or beside it."""
    with _as_unusable():
        has_tag = _tagged(stored or RegisteredSchema({}), is_personal_tag)

    def is_personal(written: WrittenField) -> bool:
        with _as_unusable():
            return any(map(is_personal_tag, written.tags)) or any(has_tag(name, ()) for name in written.tag_names)

    return is_personal


@contextmanager
def _as_unusable() -> Iterator[None]:
    """To go on would write down values that may be personal."""
    try:
        yield
    except InvalidSchema as error:
        raise UnusableInput(f"the schema's tags cannot be read: {error}", "learn from a file") from None


def _tagged(stored: RegisteredSchema, is_wanted: Callable[[str], bool]) -> Encrypts:
    try:
        tagged = (stored.definition.get("metadata") or {}).get("tags") or {}
        paths = [str(path) for path, tags in tagged.items() if any(map(is_wanted, tags or ()))]
    except (AttributeError, TypeError):
        raise InvalidSchema(_NOT_CONFLUENTS) from None
    if any(len(re.findall(r"\*\*?", path)) > _MOST_WILDCARDS for path in paths):
        raise InvalidSchema(f"a path in its tags has more than {_MOST_WILDCARDS} wildcards")
    patterns, names = [path for path in paths if "*" in path or "?" in path], set(paths)

    def has_tag(name: str, tags: Collection[str]) -> bool:
        try:
            return any(map(is_wanted, tags)) or name in names or any(_matches(name, each) for each in patterns)
        except re.error:
            raise InvalidSchema("a path in its tags is not a name with wildcards") from None

    return has_tag


def _matches(name: str, pattern: str) -> bool:
    # Its package is large, and few schemas have a wildcard.
    from confluent_kafka.schema_registry.wildcard_matcher import wildcard_match

    return wildcard_match(name, pattern)


def _active_rules(rules: Mapping[str, Any], phase: str, kind: str) -> list[Mapping[str, Any]]:
    return [
        rule
        for rule in rules.get(phase) or ()
        if str(rule.get("type")).upper() == kind
        and rule.get("mode") != "READ"
        and not rule.get("disabled")
        and rules.get("enableAt") != "NONE"
    ]
