"""Whether one version of a contract may follow another, who has to be told, and how to get there without a break."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from typing import Literal

from gatekeeper.ci.diff.changes import MAJOR, MEANING, MINOR, PATCH, ContractChange, contract_changes, listed
from gatekeeper.contract.diagnostics import Diagnostic, Where
from gatekeeper.contract.document import Consumer, Deprecation
from gatekeeper.contract.model import Contract, Field
from gatekeeper.contract.versions import VersionStep, bump_between, bumped, rank
from gatekeeper.wording import duration, listing, nearest

_REVIEW_TIME = timedelta(days=14)
"""How long a pull request may stay open before the `since` that it was written with looks backdated."""
_USUAL_NOTICE = timedelta(days=30)
_NEED_NOTICE = ("removed", "optional", *MEANING)
_HOW_READ = ("type", "timezone", "epoch", "date_format")
VersionCode = Literal[
    "bump_too_small",  # The version rises less than the changes need.
    "version_falls",  # The version goes down.
    "removed_early",  # A field goes or changes its meaning by its `remove_after`, or that date is brought forward.
    "short_notice",  # The notice was not given or has not run out, or a deprecation's dates would cut it short.
    "required_at_once",  # A warning: a new field is required, so producers that do not send it yet are stopped.
    "backdated",  # A warning: a new deprecation's `since` is more than 14 days ago.
    "contract_removed",  # A contract is gone from the folder. It is a warning if it listed no consumers.
    "already_published",  # The catalog has this version, with other terms.
]
_WARNINGS = ("required_at_once", "backdated")
_Note = tuple[Where, VersionCode, str, str]
"""A place in the new contract, a code, a message and a hint."""


@dataclass(frozen=True)
class Affected:
    consumer: Consumer
    level: VersionStep
    fields: tuple[str, ...]


@dataclass(frozen=True)
class Migration:
    field: str
    successor: str
    steps: tuple[str, ...]


@dataclass(frozen=True)
class Review:
    old: Contract
    new: Contract
    changes: list[ContractChange]
    needs: VersionStep
    affected: list[Affected]
    migrations: list[Migration]
    diagnostics: Sequence[Diagnostic]

    @property
    def passed(self) -> bool:
        return not any(found.severity == "error" for found in self.diagnostics)


def review(old: Contract, new: Contract, today: date) -> Review:
    """The old contract's `change_policy` applies, so that a change cannot excuse itself by dropping it."""
    changes = contract_changes(old, new)
    needs = changes[0].level if changes else VersionStep.NONE
    notes = [*_version(old.version, new.version, changes, needs), *_timing(old, changes, today)]
    diagnostics = {
        Diagnostic(
            str(new.path), *new.place_of(where), code, message, hint, "warning" if code in _WARNINGS else "error"
        )
        for where, code, message, hint in notes
    }
    affected, migrations = list(_affected(old, new, changes)), list(_migrations(old, changes, today))
    return Review(old, new, changes, needs, affected, migrations, sorted(diagnostics))


def removal(old: Contract, file: str) -> Diagnostic:
    """For a contract that is gone from `file`: an error if it still lists consumers."""
    teams = [f"{each.team} ({each.contact})" if each.contact else each.team for each in old.consumers]
    message = f"{old.label} is gone" + (f", and {listing(teams, 100)} still read it" if teams else "")
    hint = "release a version without `consumers` first" if teams else "check that nobody reads its topic"
    return Diagnostic(file, 1, 1, "contract_removed", message, hint, "error" if teams else "warning")


def _version(old: str, new: str, changes: list[ContractChange], needs: VersionStep) -> Iterator[_Note]:
    hint = f"set the version to {bumped(old, needs)}"
    if rank(new) < rank(old):
        yield ("version",), "version_falls", f"{new} comes before {old}", hint
    elif (bump := bump_between(old, new)) < needs:
        causes = [change.field.name if change.field else change.key for change in changes if change.level == needs]
        step = f"{old} to {new} is a {bump} bump" if bump else f"the version is still {old}"
        message = f"the change to {listing(list(dict.fromkeys(causes)))} needs a {needs} bump, but {step}"
        yield ("version",), "bump_too_small", message, hint


def _timing(old: Contract, changes: list[ContractChange], today: date) -> Iterator[_Note]:
    """The changes to fields that come too soon for producers or consumers."""
    before, notice = listed(old), old.change_policy.notice
    for change in changes:
        if (field := change.field) is None:
            continue
        if change.key == "added":
            yield from _arrival(field, old)
        elif change.key == "deprecated":
            yield from _announcement(field, before[field.name].deprecated, notice, today)
        elif change.key in _NEED_NOTICE and change.level is MAJOR:
            yield from _break(change, field.name, _plan_for(before[field.name], before), notice, today)


def _arrival(field: Field, old: Contract) -> Iterator[_Note]:
    spec = field.column
    if spec.optional_steps or not spec.path or (spec.record and spec.record not in old.records):
        return
    # What a reader could not do without is in every validated record already.
    if all(None not in reader.schema.made_up_values(spec, None) for reader in old.readers):
        message = f"{field.name} is new and required, so every record of a producer that lacks it is quarantined"
        hint = "unless every producer sends it already, add it with `optional: true` and require it later"
        yield field.where, "required_at_once", message, hint


def _announcement(field: Field, was: Deprecation | None, notice: timedelta | None, today: date) -> Iterator[_Note]:
    plan, where = field.deprecated, (*field.where, "deprecated")
    if plan is None:
        return
    if was and was.remove_after and (plan.remove_after or date.min) < was.remove_after >= today:
        message = f"{field.name} was promised until {was.remove_after}"
        yield where, "removed_early", message, "keep that `remove_after`, or a later one"
    if notice is None:
        return
    if plan.remove_after and plan.remove_after < (earliest := _days_after(plan.since, notice)):
        message = f"{field.name} gets {(plan.remove_after - plan.since).days}d of notice, not {duration(notice)}"
        yield where, "short_notice", message, f"set `remove_after` to {earliest} or later"
    if was and plan.since < was.since:
        message = f"{field.name} was deprecated on {was.since}, and an earlier date would cut the notice short"
        yield where, "short_notice", message, f"keep `since: {was.since}`"
    elif was is None and today - plan.since > _REVIEW_TIME:
        message = f"{field.name} is deprecated only now, but its notice would count from {plan.since}"
        yield where, "backdated", message, f"write `since: {today}`"


def _break(
    change: ContractChange, name: str, plan: Deprecation | None, notice: timedelta | None, today: date
) -> Iterator[_Note]:
    what = f"{name} is removed" if change.key == "removed" else f"{name} changes its `{change.key}`"
    if plan and plan.remove_after and today <= plan.remove_after:
        message = f"{what}, but was promised until {plan.remove_after}"
        yield change.where, "removed_early", message, "keep it as it was until that day has passed"
    elif notice and plan is None:
        message = f"{what} unannounced, and change_policy asks for {duration(notice)} of notice"
        yield change.where, "short_notice", message, "release a version that marks it `deprecated` first"
    elif notice and plan and today < (earliest := _days_after(plan.since, notice)):
        message = f"{what}, but the {duration(notice)} of notice that began on {plan.since} have not run out"
        yield change.where, "short_notice", message, f"keep it as it was until {earliest}"


def _plan_for(field: Field, fields: dict[str, Field]) -> Deprecation | None:
    """A field's own deprecation, or else that of the nearest field that holds it."""
    holders = [fields[name] for name in sorted(field.names, key=len, reverse=True) if name in fields]
    return next((holder.deprecated for holder in holders if holder.deprecated), None)


def _affected(old: Contract, new: Contract, changes: list[ContractChange]) -> Iterator[Affected]:
    """Both lists count, so that deleting a consumer in the same change does not hide it."""
    # Of the minor changes, only a deprecation, a new value and a looser limit ask anything of a consumer.
    felt = [change for change in changes if change.level is MAJOR or change.key in ("deprecated", "values", "limits")]
    entries: dict[tuple[str, str | None], list[Consumer]] = {}
    for consumer in (*old.consumers, *new.consumers):
        entries.setdefault((consumer.team, consumer.use), []).append(consumer)
    for versions in entries.values():
        hits = [
            (change, read)
            for change in felt
            if (read := [field.name for field in change.reaches if any(map(field.is_read_by, versions))])
            or not change.reaches
        ]
        if hits:
            fields = dict.fromkeys(name for _, read in hits for name in read)
            yield Affected(versions[-1], max(change.level for change, _ in hits), tuple(fields))


def _migrations(old: Contract, changes: Sequence[ContractChange], today: date) -> Iterator[Migration]:
    """For each field that is renamed, or that changes its meaning under the same name, in a single step."""
    fields = [(change.key, change.field) for change in changes if change.field and change.level > PATCH]
    removed = [field for key, field in fields if key == "removed"]
    added = {field.name: field for key, field in fields if key == "added"}
    before = listed(old)
    for was in removed:
        if successor := _successor(was, added, alone=len(removed) == 1):
            del added[successor]
            yield _migration(old, was.name, successor, today)
    for now in dict.fromkeys(field for key, field in fields if key in ("unit", "type", "timezone", "epoch", "format")):
        was = before[now.name]
        stem = now.name.removesuffix("[]")
        if was.unit and now.unit and was.unit != now.unit:
            suffix = re.sub(r"\W+", "_", now.unit).strip("_")
            yield _migration(old, now.name, f"{stem}_{suffix or 'v2'}", today)
        elif any(getattr(was.column, key) != getattr(now.column, key) for key in _HOW_READ):
            yield _migration(old, now.name, f"{stem}_v2", today)


def _successor(was: Field, added: dict[str, Field], alone: bool) -> str | None:
    if was.deprecated and was.deprecated.use:
        return was.deprecated.use if was.deprecated.use in added else None
    alike = [name for name, now in added.items() if now.column.type == was.column.type]
    return nearest(was.name, added) or (alike[0] if alone and len(alike) == 1 else None)


def _migration(old: Contract, name: str, successor: str, today: date) -> Migration:
    last_day = _days_after(today, old.change_policy.notice or _USUAL_NOTICE)
    expanded = bumped(old.version, MINOR)
    steps = (
        f"In {expanded}, add {successor} with `optional: true`. Keep {name} as it is, with"
        f" `deprecated: {{since: {today}, remove_after: {last_day}, use: {successor}}}`.",
        "Deploy producers that send both. Records of the old ones still pass.",
        f"In {bumped(expanded, MINOR)}, once every producer sends {successor}, remove its `optional`.",
        f"Move each consumer to {successor}.",
        f"In {bumped(old.version, MAJOR)}, after {last_day}, remove {name}. Only then stop sending it.",
    )
    return Migration(name, successor, steps)


def _days_after(day: date, span: timedelta) -> date:
    """A part of a day counts as a whole one."""
    days = -(-span // timedelta(days=1))
    return date.fromordinal(min(day.toordinal() + days, date.max.toordinal()))
