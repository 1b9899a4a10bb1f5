"""Grades the differences between two contracts, and finds those in their fields.

A change is major when a consumer loses something that it could rely on, minor when it is promised more or offered
something new, and a patch when the records that reach it mean what they did.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from gatekeeper.contract.diagnostics import Where
from gatekeeper.contract.document import Deprecation
from gatekeeper.contract.model import Contract, Field
from gatekeeper.contract.versions import VersionStep
from gatekeeper.findings.reasons import Action
from gatekeeper.wording import counted, duration, listing, show

Grade = Callable[[Any, Any], VersionStep]
"""From a key's old value and its new one, which differ. None stands for a key that is not there."""
MEANING = ("type", "unit", "timezone", "epoch", "scale", "nullable")
"""Keys whose change makes the same field say something else."""
_VALUE_RULES = ("min", "max", "min_length", "max_length", "max_null_share", "pattern", "varies")
_KEYS_WITH_VALUES = ("sentinels", "default")


@dataclass(frozen=True)
class ContractChange:
    level: VersionStep
    key: str
    """What changed: a key such as `unit` or `guarantees.late`, or `added` or `removed` for a whole field."""
    text: str
    where: Where
    """Its place in the new contract."""
    field: Field | None = None
    concerns: tuple[Field, ...] = ()
    """The fields whose consumers are affected. Empty where all consumers are."""


def always(level: VersionStep) -> Grade:
    return lambda old, new: level


def promise(old: Any, new: Any) -> VersionStep:
    """For a key whose two values cannot be compared, such as a pattern: only stating it for the first time is safe."""
    return VersionStep.MINOR if old is None or old is False else VersionStep.MAJOR


def floor(old: Any, new: Any) -> VersionStep:
    """For a lower limit, which promises more as it rises."""
    return VersionStep.MINOR if old is None or (new is not None and new > old) else VersionStep.MAJOR


def ceiling(old: Any, new: Any) -> VersionStep:
    return VersionStep.MINOR if old is None or (new is not None and new < old) else VersionStep.MAJOR


def strictest(value: object) -> Grade:
    """For a key of which one value promises something, and the others do not."""
    return lambda old, new: (
        VersionStep.MAJOR if old == value else VersionStep.MINOR if new == value else VersionStep.PATCH
    )


def action(old: Action | None, new: Action | None) -> VersionStep:
    """For `on_fail`. None stands for a rule that is not there, which to a consumer is the same as one that warns."""
    before, after = (2 if each and each.stops else 1 if each is Action.DEFAULT else 0 for each in (old, new))
    return VersionStep.PATCH if before == after else VersionStep.MINOR if after > before else VersionStep.MAJOR


def graded(
    old: Mapping[str, Any], new: Mapping[str, Any], grades: Mapping[str, Grade]
) -> Iterator[tuple[VersionStep, str, str]]:
    """The level, key and words of each difference. A key is graded by the longest start of it that has a grade."""
    for key in {**old, **new}:
        before, after = old.get(key), new.get(key)
        if before != after:
            steps = key.split(".")
            starts = (".".join(steps[:length]) for length in range(len(steps), 0, -1))
            grade = next((grades[start] for start in starts if start in grades), always(VersionStep.MAJOR))
            yield grade(before, after), key, _words(key, before, after)


def flattened(values: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested mappings as one, under keys such as `volume.min`."""
    found: dict[str, Any] = {}
    for key, value in values.items():
        found |= flattened(value, f"{prefix}{key}.") if isinstance(value, dict) else {f"{prefix}{key}": value}
    return found


def _words(key: str, old: Any, new: Any) -> str:
    if key.endswith(("description", "consumers")):
        return f"{key} edited"
    if old is None:
        return f"{key} is now {_spelt(new)}"
    return (
        f"{key} is no longer stated (was {_spelt(old)})"
        if new is None
        else f"{key} was {_spelt(old)}, now {_spelt(new)}"
    )


def _spelt(value: Any) -> str:
    if isinstance(value, timedelta):
        return duration(value)
    if isinstance(value, frozenset):
        return listing(sorted(map(_spelt, value))) or "none"
    return str(value) if isinstance(value, str) and value.strip() else show(value)


_FIELD_GRADES: dict[str, Grade] = {
    **dict.fromkeys(MEANING, always(VersionStep.MAJOR)),
    **dict.fromkeys(("unit", "pattern", "varies"), promise),
    **dict.fromkeys(("min", "min_length"), floor),
    **dict.fromkeys(("max", "max_length", "max_null_share"), ceiling),
    **dict.fromkeys(("description", "drift"), always(VersionStep.PATCH)),
    "optional": lambda old, new: VersionStep.MAJOR if new else VersionStep.MINOR,
    "sensitive": always(VersionStep.MINOR),
    "on_fail": action,
}


def field_changes(old: Contract, new: Contract) -> Iterator[ContractChange]:
    before, after = listed_fields(old), listed_fields(new)
    for name, was in before.items():
        if name not in after:
            yield ContractChange(VersionStep.MAJOR, "removed", f"{name} is removed", was.where, was, (was,))
    for name, now in after.items():
        if name not in before:
            text = f"{name} is added, {'optional' if now.column.optional_steps else 'required'}"
            yield ContractChange(VersionStep.MINOR, "added", text, now.where, now, (now,))
            continue
        for level, key, words in _differences(before[name], now):
            yield ContractChange(level, key, f"{name}: {words}", (*now.where, *key.split(".")), now, (now,))


def listed_fields(contract: Contract) -> dict[str, Field]:
    return {field.name: field for field in contract.fields if not field.implied}


def _differences(was: Field, now: Field) -> Iterator[tuple[VersionStep, str, str]]:
    before, after, grades = _field_keys(was), _field_keys(now), dict(_FIELD_GRADES)
    if was.column.type != now.column.type:
        # A date and a number have no order.
        grades |= dict.fromkeys(("min", "max"), always(VersionStep.MAJOR))
    elif was.on_fail is now.on_fail is Action.WARN:
        grades |= dict.fromkeys(_VALUE_RULES, always(VersionStep.PATCH))
    if was.on_fail is not Action.DEFAULT or now.on_fail is not Action.DEFAULT:
        grades["default"] = promise if now.column.optional_steps else always(VersionStep.PATCH)
    if not was.nullable and set(was.sentinels) <= set(now.sentinels):
        grades["sentinels"] = always(VersionStep.MINOR)
    drift_actions = [None if field.drift.mode == "none" else field.drift.on_fail for field in (was, now)]
    grades["drift.mode"] = grades["drift.on_fail"] = always(action(*drift_actions))
    hidden = was.column.sensitive or now.column.sensitive
    for level, key, words in graded(before, after, grades):
        yield level, key, _masked(key, before[key], after[key]) if hidden and key in _KEYS_WITH_VALUES else words
    yield from _value_changes(was.values, now.values, hidden)
    if was.deprecated != now.deprecated:
        yield _deprecation(was.deprecated, now.deprecated)


def _field_keys(field: Field) -> dict[str, Any]:
    column = field.column
    return {
        **{key: getattr(column, key) for key in ("type", "timezone", "epoch", "scale", "sensitive")},
        **{key: getattr(field, key) for key in ("unit", "nullable", *_VALUE_RULES, "on_fail", "description")},
        "optional": bool(column.optional_steps),
        "sentinels": frozenset(field.sentinels),
        "default": field.default and field.default.value,
        **flattened({"drift": field.drift.model_dump()}),
    }


def _masked(key: str, old: Any, new: Any) -> str:
    """The words for a change to a sensitive field's sentinels or default."""
    if key == "default":
        return f"default is {'now stated' if old is None else 'no longer stated' if new is None else 'changed'}"
    moves = (("no longer include", old - new), ("now include", new - old))
    return "sentinels " + ", and ".join(f"{verb} {_count(values)}" for verb, values in moves if values)


def _count(values: frozenset[Any]) -> str:
    return counted(len(values), "sensitive value")


def _value_changes(
    old: tuple[Any, ...] | None, new: tuple[Any, ...] | None, hidden: bool
) -> Iterator[tuple[VersionStep, str, str]]:
    worded = _count if hidden else _spelt
    if old is None or new is None:
        before, after = ({"values": None if each is None else worded(frozenset(each))} for each in (old, new))
        yield from graded(before, after, {"values": promise})
        return
    if lost := frozenset(old).difference(new):
        yield VersionStep.MAJOR, "values", f"values no longer include {worded(lost)}"
    if gained := frozenset(new).difference(old):
        yield VersionStep.MINOR, "values", f"values now include {worded(gained)}"


def _deprecation(old: Deprecation | None, new: Deprecation | None) -> tuple[VersionStep, str, str]:
    if new is None:
        return VersionStep.MINOR, "deprecated", "no longer deprecated"
    words = f"deprecated since {new.since}"
    words += f", to go after {new.remove_after}" if new.remove_after else ""
    words += f"; use {new.use}" if new.use else ""
    if old and old.remove_after and (new.remove_after is None or new.remove_after < old.remove_after):
        return VersionStep.MAJOR, "deprecated", f"{words} (it was promised until {old.remove_after})"
    return VersionStep.MINOR, "deprecated", words
