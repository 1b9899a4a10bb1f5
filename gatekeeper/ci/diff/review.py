"""Whether one version of a contract may follow another, who has to be told, and how to get there without a break."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from typing import Literal

from gatekeeper.ci.diff.changes import MEANING, ContractChange, field_changes, listed_fields
from gatekeeper.ci.diff.terms import term_changes
from gatekeeper.contract.diagnostics import Diagnostic, Severity, Where
from gatekeeper.contract.document import Consumer, Deprecation
from gatekeeper.contract.model import Contract, Field
from gatekeeper.contract.versions import VersionStep, bump_between, bumped, rank
from gatekeeper.formats.avro.schema import fields_at, root_of
from gatekeeper.wording import duration, listing, nearest

_REVIEW_TIME = timedelta(days=14)
"""How long a pull request may stay open before the `since` that it was written with looks backdated."""
_NEED_NOTICE = ("removed", "optional", *MEANING)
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
_USUAL_NOTICE = timedelta(days=30)


@dataclass(frozen=True)
class Affected:
    consumer: Consumer
    level: VersionStep
    fields: tuple[str, ...]


@dataclass(frozen=True)
class Migration:
    """The expand-and-contract steps that replace a field."""

    field: str
    successor: str
    steps: tuple[str, ...]


@dataclass(frozen=True)
class Review:
    old: Contract
    new: Contract
    changes: tuple[ContractChange, ...]
    needs: VersionStep
    affected: tuple[Affected, ...]
    migrations: tuple[Migration, ...]
    diagnostics: tuple[Diagnostic, ...]

    @property
    def passed(self) -> bool:
        return not any(found.severity == "error" for found in self.diagnostics)


def review(old: Contract, new: Contract, today: date) -> Review:
    changes = sorted([*field_changes(old, new), *term_changes(old, new)], key=lambda change: -change.level)
    needs = changes[0].level if changes else VersionStep.NONE
    policy = _Policy(old, new, today)
    diagnostics = [*policy.version(changes, needs), *(found for change in changes for found in policy.timing(change))]
    return Review(
        old,
        new,
        tuple(changes),
        needs,
        tuple(_affected(old, new, changes)),
        tuple(_migrations(old, changes, today)),
        tuple(sorted(set(diagnostics))),
    )


def removal(old: Contract, file: str) -> Diagnostic:
    """For a contract that is gone from `file`: an error if it still lists consumers."""
    teams = [f"{each.team} ({each.contact})" if each.contact else each.team for each in old.consumers]
    message = f"{old.label} is gone" + (f", and {listing(teams, 100)} still read it" if teams else "")
    hint = "release a version without `consumers` first" if teams else "check that nobody reads its topic"
    return Diagnostic(file, 1, 1, "contract_removed", message, hint, "error" if teams else "warning")


class _Policy:
    """The old contract's terms apply, so that a change cannot excuse itself by dropping them."""

    def __init__(self, old: Contract, new: Contract, today: date) -> None:
        self._old = old
        self._new = new
        self._today = today
        self._before = listed_fields(old)

    def version(self, changes: list[ContractChange], needs: VersionStep) -> Iterator[Diagnostic]:
        old, new = self._old.version, self._new.version
        hint = f"set the version to {bumped(old, needs)}"
        if rank(new) < rank(old):
            yield self._diagnostic(("version",), "version_falls", f"{new} comes before {old}", hint)
        elif (bump := bump_between(old, new)) < needs:
            causes = [change.field.name if change.field else change.key for change in changes if change.level == needs]
            step = f"{old} to {new} is a {bump} bump" if bump else f"the version is still {old}"
            message = f"the change to {listing(list(dict.fromkeys(causes)))} needs a {needs} bump, but {step}"
            yield self._diagnostic(("version",), "bump_too_small", message, hint)

    def timing(self, change: ContractChange) -> Iterator[Diagnostic]:
        if change.field is None:
            return
        if change.key == "added":
            yield from self._added_field(change.field)
        elif change.key == "deprecated" and change.field.deprecated:
            yield from self._deprecation(change.field, change.field.deprecated)
        elif change.key in _NEED_NOTICE and change.level is VersionStep.MAJOR:
            yield from self._breaking_change(change, self._before[change.field.name])

    def _added_field(self, field: Field) -> Iterator[Diagnostic]:
        spec = field.column
        if spec.optional_steps or not spec.path or (spec.record and spec.record not in self._old.records):
            return
        # What a reader could not do without is in every validated record already.
        read = [each for reader in self._old.readers for each in fields_at(root_of(reader.schema), spec.path[:-1])]
        if not any(each.name == spec.path[-1] and not each.has_default for each in read):
            message = f"{field.name} is new and required, so every record of a producer that lacks it is quarantined"
            hint = "unless every producer sends it already, add it with `optional: true` and require it later"
            yield self._diagnostic(field.where, "required_at_once", message, hint, "warning")

    def _deprecation(self, field: Field, plan: Deprecation) -> Iterator[Diagnostic]:
        notice, was = self._old.change_policy.notice, self._before[field.name].deprecated
        where = (*field.where, "deprecated")
        if was and was.remove_after and (plan.remove_after or date.min) < was.remove_after >= self._today:
            message = f"{field.name} was promised until {was.remove_after}"
            yield self._diagnostic(where, "removed_early", message, "keep that `remove_after`, or a later one")
        if notice is None:
            return
        if plan.remove_after and plan.remove_after < (earliest := _days_after(plan.since, notice)):
            message = f"{field.name} gets {(plan.remove_after - plan.since).days}d of notice, not {duration(notice)}"
            yield self._diagnostic(where, "short_notice", message, f"set `remove_after` to {earliest} or later")
        if was and plan.since < was.since:
            message = f"{field.name} was deprecated on {was.since}, and an earlier date would cut the notice short"
            yield self._diagnostic(where, "short_notice", message, f"keep `since: {was.since}`")
        elif was is None and self._today - plan.since > _REVIEW_TIME:
            message = f"{field.name} is deprecated only now, but its notice would count from {plan.since}"
            yield self._diagnostic(where, "backdated", message, f"write `since: {self._today}`", "warning")

    def _breaking_change(self, change: ContractChange, was: Field) -> Iterator[Diagnostic]:
        plan, notice = self._deprecation_of(was), self._old.change_policy.notice
        what = f"{was.name} is removed" if change.key == "removed" else f"{was.name} changes its `{change.key}`"
        if plan and plan.remove_after and self._today <= plan.remove_after:
            message = f"{what}, but was promised until {plan.remove_after}"
            yield self._diagnostic(
                change.where, "removed_early", message, "keep it as it was until that day has passed"
            )
        elif notice and plan is None:
            message = f"{what} unannounced, and change_policy asks for {duration(notice)} of notice"
            yield self._diagnostic(
                change.where, "short_notice", message, "release a version that marks it `deprecated` first"
            )
        elif notice and plan and self._today < (earliest := _days_after(plan.since, notice)):
            message = f"{what}, but the {duration(notice)} of notice that began on {plan.since} have not run out"
            yield self._diagnostic(change.where, "short_notice", message, f"keep it as it was until {earliest}")

    def _deprecation_of(self, field: Field) -> Deprecation | None:
        """A field is deprecated along with whatever holds it."""
        holders = [self._before[name] for name in sorted(field.names, key=len, reverse=True) if name in self._before]
        return next((holder.deprecated for holder in holders if holder.deprecated), None)

    def _diagnostic(
        self, where: Where, code: VersionCode, message: str, hint: str, severity: Severity = "error"
    ) -> Diagnostic:
        return Diagnostic(str(self._new.path), *self._new.place_of(where), code, message, hint, severity)


def _affected(old: Contract, new: Contract, changes: list[ContractChange]) -> Iterator[Affected]:
    """Both lists count, so that deleting a consumer in the same change does not hide it."""
    felt = [change for change in changes if _affects_consumers(change)]
    entries: dict[tuple[str, str | None], list[Consumer]] = {}
    for consumer in (*old.consumers, *new.consumers):
        entries.setdefault((consumer.team, consumer.use), []).append(consumer)
    for versions in entries.values():
        hits = [
            (change, read)
            for change in felt
            if (read := [field.name for field in change.concerns if any(_reads(each, field) for each in versions)])
            or not change.concerns
        ]
        if hits:
            fields = dict.fromkeys(name for _, read in hits for name in read)
            yield Affected(versions[-1], max(change.level for change, _ in hits), tuple(fields))


def _affects_consumers(change: ContractChange) -> bool:
    """Of the minor changes, only a deprecation and a new value ask anything of a consumer."""
    return change.level is VersionStep.MAJOR or change.key in ("deprecated", "values")


def _reads(consumer: Consumer, field: Field) -> bool:
    if consumer.fields is None:
        return True
    inside = (f"{field.name}.", f"{field.name}[]")
    return any(name in field.names or name.startswith(inside) for name in consumer.fields)


def _migrations(old: Contract, changes: Sequence[ContractChange], today: date) -> Iterator[Migration]:
    """For each field that is renamed, or that changes its meaning under the same name, in a single step."""
    fields = [(change.key, change.field) for change in changes if change.field and change.level > VersionStep.PATCH]
    removed = [field for key, field in fields if key == "removed"]
    added = {field.name: field for key, field in fields if key == "added"}
    before = listed_fields(old)
    for was in removed:
        if successor := _successor(was, added, alone=len(removed) == 1):
            del added[successor]
            yield _migration(old, was.name, successor, today)
    for now in dict.fromkeys(field for key, field in fields if key in ("unit", "type", "timezone", "epoch")):
        was = before[now.name]
        if was.unit and now.unit and was.unit != now.unit:
            suffix = re.sub(r"\W+", "_", now.unit).strip("_")
        elif any(getattr(was.column, key) != getattr(now.column, key) for key in ("type", "timezone", "epoch")):
            suffix = ""
        else:
            continue
        yield _migration(old, now.name, f"{now.name.removesuffix('[]')}_{suffix or 'v2'}", today)


def _successor(was: Field, added: dict[str, Field], alone: bool) -> str | None:
    if was.deprecated and was.deprecated.use:
        return was.deprecated.use if was.deprecated.use in added else None
    alike = [name for name, now in added.items() if now.column.type == was.column.type]
    return nearest(was.name, added) or (alike[0] if alone and len(alike) == 1 else None)


def _migration(old: Contract, name: str, successor: str, today: date) -> Migration:
    last_day = _days_after(today, old.change_policy.notice or _USUAL_NOTICE)
    expanded = bumped(old.version, VersionStep.MINOR)
    steps = (
        f"In {expanded}, add {successor} with `optional: true`. Keep {name} as it is, with"
        f" `deprecated: {{since: {today}, remove_after: {last_day}, use: {successor}}}`.",
        "Deploy producers that send both. Records of the old ones still pass.",
        f"In {bumped(expanded, VersionStep.MINOR)}, once every producer sends {successor}, remove its `optional`.",
        f"Move each consumer to {successor}.",
        f"In {bumped(old.version, VersionStep.MAJOR)}, after {last_day}, remove {name}. Only then stop sending it.",
    )
    return Migration(name, successor, steps)


def _days_after(day: date, span: timedelta) -> date:
    """A part of a day counts as a whole one."""
    days = -(-span // timedelta(days=1))
    return date.fromordinal(min(day.toordinal() + days, date.max.toordinal()))
