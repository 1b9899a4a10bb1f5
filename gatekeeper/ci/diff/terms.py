"""How everything outside a contract's fields changed: its guarantees, rules, readers and settings."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from datetime import timedelta
from typing import Any

from gatekeeper.ci.diff.changes import (
    ContractChange,
    Grade,
    action,
    always,
    ceiling,
    flattened,
    floor,
    graded,
    listed_fields,
    promise,
    strictest,
)
from gatekeeper.columns.columns import ColumnSpec, path_or_value
from gatekeeper.contract.diagnostics import Where
from gatekeeper.contract.model import Contract
from gatekeeper.contract.profile import profile_text
from gatekeeper.contract.sources import team_modules
from gatekeeper.contract.versions import VersionStep
from gatekeeper.findings.reasons import Action
from gatekeeper.formats.avro.compatibility.breaks import breaks
from gatekeeper.formats.avro.compatibility.hazards import hazards, types_in
from gatekeeper.formats.avro.schema import Record, Schema, describe, root_of
from gatekeeper.formats.modes import Mode
from gatekeeper.wording import duration

_GRADES: dict[str, Grade] = {
    **dict.fromkeys(("description", "owner", "consumers", "topic", "window"), always(VersionStep.PATCH)),
    **dict.fromkeys(("event_time", "topic.validated", "pandera"), promise),
    **dict.fromkeys(("unknown_fields", "tombstones", "other_records"), strictest("quarantine")),
    **dict.fromkeys(("guarantees.freshness", "guarantees.max_silence", "guarantees.late.after"), ceiling),
    **dict.fromkeys(("guarantees.volume.min", "guarantees.completeness.min", "change_policy.notice"), floor),
    **dict.fromkeys(("guarantees.volume.max", "window.max_fail_share"), ceiling),
    **dict.fromkeys(("guarantees.volume.per", "guarantees.completeness.per"), promise),
    "guarantees.late.on_fail": action,
    "field_order": strictest("exact"),
    "compatibility": lambda old, new: (
        VersionStep.MINOR if (new or Mode.NONE).covers(old or Mode.NONE) else VersionStep.MAJOR
    ),
}
_COMPARED_APART = {"format", "version", "fields", "rules", "records", "reader_schemas", "profile", "drift"}


@dataclass(frozen=True)
class _Rule:
    label: str
    says: str
    """Two rules that say the same are one rule, whatever their names."""
    on_fail: Action
    columns: tuple[ColumnSpec, ...]
    where: Where
    horizon: tuple[int, timedelta | None] | None = None


def term_changes(old: Contract, new: Contract) -> Iterator[ContractChange]:
    for level, key, words in graded(_settings(old), _settings(new), _GRADES):
        yield ContractChange(level, key, words, tuple(key.split(".", 2)))
    yield from _records(old, new)
    yield from _rules(old, new)
    yield from _readers(old, new)
    if old.profile and new.profile and profile_text(old.profile) != profile_text(new.profile):
        yield ContractChange(VersionStep.PATCH, "profile", "the profile is learned again", ("profile",))
    elif bool(old.profile) != bool(new.profile):
        level = VersionStep.MINOR if new.profile else VersionStep.MAJOR
        yield ContractChange(level, "profile", f"the profile is {'added' if new.profile else 'removed'}", ("profile",))
    old_code, new_code = (team_modules(each.document, each.path.parent) for each in (old, new))
    if old.team_schema and new.team_schema and old_code != new_code:
        text = "the pandera code changed, and only a person can tell whether it now promises less"
        yield ContractChange(VersionStep.MINOR, "pandera", text, ("pandera",))


def _settings(contract: Contract) -> dict[str, Any]:
    stated = contract.document.model_dump(exclude=_COMPARED_APART)
    stated["topic"] = asdict(contract.topics) if contract.topics else None
    return {key: value for key, value in flattened(stated).items() if value is not None}


def _records(old: Contract, new: Contract) -> Iterator[ContractChange]:
    for name in dict.fromkeys((*old.records, *new.records)):
        if name not in new.records:
            yield ContractChange(VersionStep.MAJOR, "records", f"the record {name} is removed", ("records",))
        elif name not in old.records:
            yield ContractChange(VersionStep.MINOR, "records", f"the record {name} is added", ("records", name))
    before, after = listed_fields(old), listed_fields(new)
    reordered = [name for name in before if name in after] != [name for name in after if name in before]
    if reordered and old.field_order == new.field_order == "exact":
        yield ContractChange(VersionStep.MAJOR, "field_order", "the fields come in another order", ("fields",))


def _rules(old: Contract, new: Contract) -> Iterator[ContractChange]:
    before, after = _rules_of(old), _rules_of(new)
    kept = listed_fields(new)
    fields = listed_fields(old) | kept

    def change(level: VersionStep, rule: _Rule, words: str) -> ContractChange:
        concerns = tuple(fields[column.name] for column in rule.columns if column.name in fields)
        return ContractChange(level, "rules", f"{rule.label} {words}", rule.where, None, concerns)

    for was in before:
        alike = [rule for rule in after if rule.says == was.says or rule.label == was.label]
        now = max(alike, key=lambda rule: (rule.says == was.says, rule.label == was.label), default=None)
        if now is None or (now.says != was.says and any(rule.says == now.says for rule in before)):
            # A rule cannot outlive its field, and those who read only the fields that stay have lost nothing.
            orphaned = any(column.name not in kept for column in was.columns)
            level = VersionStep.PATCH if orphaned else action(was.on_fail, None)
            yield change(level, replace(was, where=was.where[:-1]), "is removed")
            continue
        after.remove(now)
        if now.says != was.says:
            yield change(action(was.on_fail, None), now, f"was `{was.says}`, now `{now.says}`")
        elif was.horizon and now.horizon and was.horizon != now.horizon:
            longer = now.horizon[0] >= was.horizon[0] and (now.horizon[1] or timedelta.max) >= (
                was.horizon[1] or timedelta.max
            )
            level = action(None, was.on_fail) if longer else action(was.on_fail, None)
            yield change(level, now, f"held within {_horizon(was.horizon)}, now {_horizon(now.horizon)}")
        # A field's own `unique` takes the field's action, whose change is told already.
        if was.on_fail != now.on_fail and "rules" in (was.where[-2], now.where[-2]):
            yield change(action(was.on_fail, now.on_fail), now, f"had on_fail {was.on_fail}, now {now.on_fail}")
        if was.label != now.label:
            yield change(VersionStep.PATCH, now, f"was {was.label}")
    for now in after:
        yield change(action(None, now.on_fail), now, "is added")


def _rules_of(contract: Contract) -> list[_Rule]:
    document, fields = contract.document, listed_fields(contract)
    places: dict[str, Where] = {rule.name: ("rules", index) for index, rule in enumerate(document.rules)}
    for record, section in document.records.items():
        places |= {rule.name: ("records", record, "rules", index) for index, rule in enumerate(section.rules)}
    rules = []
    for sql in contract.sql_rules:
        says = (f"{sql.record}: " if sql.record else "") + sql.predicate.text.strip()
        rules.append(_Rule(f"the rule {sql.name}", says, sql.on_fail, sql.predicate.columns, places[sql.name]))
    for key in contract.unique_rules:
        names = ", ".join(sorted(column.name for column in key.columns))
        says = f"{f'{key.record}: ' if key.record else ''}unique {names}"
        label, where = (
            (f"the rule {key.name}", places[key.name]) if key.name else (says, (*fields[names].where, "unique"))
        )
        rules.append(_Rule(label, says, key.on_fail, key.columns, where, (key.within_records, key.within)))
    return rules


def _horizon(horizon: tuple[int, timedelta | None]) -> str:
    return duration(horizon[1]) if horizon[1] else f"{horizon[0]:,} records"


def _readers(old: Contract, new: Contract) -> Iterator[ContractChange]:
    """A reader schema promises that it can read what is validated. One that replaces it has to keep that true."""

    def change(level: VersionStep, text: str) -> ContractChange:
        return ContractChange(level, "reader_schemas", text, ("reader_schemas",))

    labels = {reader.label for reader in old.readers}
    for was in old.readers:
        same_label = [now for now in new.readers if now.label == was.label]
        problems = {
            now: _why_unreadable(root_of(was.schema), root_of(now.schema)) for now in (*same_label, *new.readers)
        }
        successor = next((now for now, problem in problems.items() if not problem), None)
        if successor is None and same_label:
            yield change(
                VersionStep.MAJOR, f"a consumer on the former {was.label} is no longer safe: {problems[same_label[0]]}"
            )
        elif successor is None:
            yield change(VersionStep.MAJOR, f"the reader {was.label} is removed")
        elif not same_label:
            yield change(VersionStep.PATCH, f"the reader {was.label} gives way to {successor.label}")
        elif _outline(root_of(was.schema)) != _outline(root_of(same_label[0].schema)):
            yield change(
                VersionStep.MINOR, f"the reader {was.label} changed, and its former self can still read the topic"
            )
    known = [_outline(root_of(reader.schema)) for reader in old.readers]
    for now in new.readers:
        if now.label not in labels:
            yield change(
                VersionStep.PATCH if _outline(root_of(now.schema)) in known else VersionStep.MINOR,
                f"the reader {now.label} is added",
            )
    for subject in dict.fromkeys((*old.reader_subjects, *new.reader_subjects)):
        label = f"the reader {subject.subject} version {subject.version}"
        if subject not in new.reader_subjects:
            yield change(VersionStep.MAJOR, f"{label} is removed")
        elif subject not in old.reader_subjects:
            yield change(VersionStep.MINOR, f"{label} is added")


def _why_unreadable(was: Schema, now: Schema) -> str | None:
    # By Java's rules a schema with an ambiguous alias cannot read even itself, and that is no change.
    if _outline(was) == _outline(now):
        return None
    problems = [(each.path, each.problem) for each in breaks(was, now)]
    problems += [
        (each.path, each.problem) for each in hazards(now, was) if each.code in ("logical_type", "decimal_scale")
    ]
    return f"{path_or_value(problems[0][0])} {problems[0][1]}" if problems else None


def _outline(schema: Schema) -> list[object]:
    """All of a schema that a reader acts on, without its layout and its `doc`."""
    outline: list[object] = []
    for path, node in types_in(schema):
        if isinstance(node, Record):
            fields = node.fields.values()
            parts = [(f.name, describe(f.schema), f.aliases, f.has_default, repr(f.default)) for f in fields]
            outline.append((path, node.name, node.aliases, parts))
        else:
            outline.append((path, describe(node) if node.kind in ("array", "map", "union") else node))
    return outline
