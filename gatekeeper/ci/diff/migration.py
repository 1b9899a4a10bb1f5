"""The expand-and-contract steps that replace a field without a break."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date, timedelta

from gatekeeper.ci.diff.changes import ContractChange
from gatekeeper.ci.diff.fields import listed
from gatekeeper.contract.model import Contract, Field
from gatekeeper.contract.versions import VersionStep, bumped
from gatekeeper.wording import nearest

_USUAL_NOTICE = timedelta(days=30)


@dataclass(frozen=True)
class Migration:
    field: str
    successor: str
    steps: tuple[str, ...]


def migrations(old: Contract, changes: Sequence[ContractChange], today: date) -> Iterator[Migration]:
    """For each field that is renamed, or that changes its meaning under the same name, in a single step."""
    fields = [(change.key, change.field) for change in changes if change.field and change.level > VersionStep.PATCH]
    removed = [field for key, field in fields if key == "removed"]
    added = {field.name: field for key, field in fields if key == "added"}
    before = listed(old)
    for was in removed:
        if successor := _successor(was, added, alone=len(removed) == 1):
            del added[successor]
            yield _migration(old, was.name, successor, today)
    for now in dict.fromkeys(field for key, field in fields if key in ("unit", "type", "timezone", "epoch")):
        was = before[now.name]
        if was.unit and now.unit and was.unit != now.unit:
            suffix = re.sub(r"\W+", "_", now.unit).strip("_")
        elif (was.column.type, was.column.timezone, was.column.epoch) != (
            now.column.type,
            now.column.timezone,
            now.column.epoch,
        ):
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
    last_day = days_after(today, old.change_policy.notice or _USUAL_NOTICE)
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


def days_after(day: date, span: timedelta) -> date:
    """A part of a day counts as a whole one."""
    days = -(-span // timedelta(days=1))
    return date.fromordinal(min(day.toordinal() + days, date.max.toordinal()))
