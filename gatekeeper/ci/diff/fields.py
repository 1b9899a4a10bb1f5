"""How the fields of a contract changed."""

from collections.abc import Iterator
from typing import Any

from gatekeeper.ci.diff.changes import (
    ContractChange,
    Grade,
    action,
    always,
    ceiling,
    flat,
    floor,
    graded,
    promise,
    spelt,
)
from gatekeeper.contract.document import Deprecation
from gatekeeper.contract.model import Contract, Field
from gatekeeper.contract.versions import VersionStep
from gatekeeper.findings.reasons import Action
from gatekeeper.wording import counted

MEANING = ("type", "unit", "timezone", "epoch", "scale", "nullable")
"""Keys whose change makes the same field say something else."""
_GRADES: dict[str, Grade] = {
    **dict.fromkeys(MEANING, always(VersionStep.MAJOR)),
    **dict.fromkeys(("unit", "pattern", "varies"), promise),
    **dict.fromkeys(("min", "min_length"), floor),
    **dict.fromkeys(("max", "max_length", "max_null_share"), ceiling),
    **dict.fromkeys(("description", "drift"), always(VersionStep.PATCH)),
    "optional": lambda old, new: VersionStep.MAJOR if new else VersionStep.MINOR,
    "sensitive": always(VersionStep.MINOR),
    "on_fail": action,
}
_VALUE_RULES = ("min", "max", "min_length", "max_length", "max_null_share", "pattern", "varies")
_HOLD_VALUES = ("sentinels", "default")


def field_changes(old: Contract, new: Contract) -> Iterator[ContractChange]:
    before, after = listed(old), listed(new)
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


def listed(contract: Contract) -> dict[str, Field]:
    return {field.name: field for field in contract.fields if not field.implied}


def _differences(was: Field, now: Field) -> Iterator[tuple[VersionStep, str, str]]:
    before, after, grades = _facts(was), _facts(now), dict(_GRADES)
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
        yield level, key, _masked(key, before[key], after[key]) if hidden and key in _HOLD_VALUES else words
    yield from _values(was.values, now.values, hidden)
    if was.deprecated != now.deprecated:
        yield _deprecation(was.deprecated, now.deprecated)


def _facts(field: Field) -> dict[str, Any]:
    column = field.column
    return {
        **{key: getattr(column, key) for key in ("type", "timezone", "epoch", "scale", "sensitive")},
        **{key: getattr(field, key) for key in ("unit", "nullable", *_VALUE_RULES, "on_fail", "description")},
        "optional": bool(column.optional_steps),
        "sentinels": frozenset(field.sentinels),
        "default": field.default and field.default.value,
        **flat({"drift": field.drift.model_dump()}),
    }


def _masked(key: str, old: Any, new: Any) -> str:
    """The words for a change to a sensitive field's sentinels or default."""
    if key == "default":
        return f"default is {'now stated' if old is None else 'no longer stated' if new is None else 'changed'}"
    moves = (("no longer include", old - new), ("now include", new - old))
    return "sentinels " + ", and ".join(f"{verb} {_count(values)}" for verb, values in moves if values)


def _count(values: frozenset[Any]) -> str:
    return counted(len(values), "sensitive value")


def _values(
    old: tuple[Any, ...] | None, new: tuple[Any, ...] | None, hidden: bool
) -> Iterator[tuple[VersionStep, str, str]]:
    told = _count if hidden else spelt
    if old is None or new is None:
        before, after = ({"values": None if each is None else told(frozenset(each))} for each in (old, new))
        yield from graded(before, after, {"values": promise})
        return
    if lost := frozenset(old).difference(new):
        yield VersionStep.MAJOR, "values", f"values no longer include {told(lost)}"
    if gained := frozenset(new).difference(old):
        yield VersionStep.MINOR, "values", f"values now include {told(gained)}"


def _deprecation(old: Deprecation | None, new: Deprecation | None) -> tuple[VersionStep, str, str]:
    if new is None:
        return VersionStep.MINOR, "deprecated", "no longer deprecated"
    words = f"deprecated since {new.since}"
    words += f", to go after {new.remove_after}" if new.remove_after else ""
    words += f"; use {new.use}" if new.use else ""
    if old and old.remove_after and (new.remove_after is None or new.remove_after < old.remove_after):
        return VersionStep.MAJOR, "deprecated", f"{words} (it was promised until {old.remove_after})"
    return VersionStep.MINOR, "deprecated", words
