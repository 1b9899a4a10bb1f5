"""What a profile guards in each field, and where it is blind."""

from collections.abc import Iterator
from dataclasses import dataclass

from gatekeeper.contract.model import Contract
from gatekeeper.contract.profile import Role
from gatekeeper.judge.drift.catalogue import checks_of, known_fields
from gatekeeper.judge.drift.check import BLIND, margin_for
from gatekeeper.judge.drift.runs import NullRun, Run
from gatekeeper.judge.drift.shares import Nulls
from gatekeeper.judge.drift.steps import Jump


@dataclass(frozen=True)
class Coverage:
    field: str
    role: Role
    mode: str
    guards: tuple[str, ...] = ()
    warns: tuple[str, ...] = ()
    """The backtest did not support these."""
    blind: tuple[str, ...] = ()
    """History is too short for these, or already has what they look for."""


def coverage(contract: Contract) -> Iterator[Coverage]:
    profile = contract.profile
    assert profile
    known, margin = known_fields(contract.fields, profile.fields), margin_for(profile.windows)
    for name, (field, learned) in known.items():
        if field.drift.mode != "learned":
            yield Coverage(name, learned.role, str(field.drift.mode))
            continue
        guards: list[str] = [] if field.nullable else ["nulls"]
        warns: list[str] = []
        blind: list[str] = []
        for check in checks_of(name, known):
            limit = learned.limits.get(check.name)
            label = check.label
            if isinstance(check, Nulls | NullRun) and not field.nullable:
                continue
            if limit is None or check.limit(limit.worst, margin) == BLIND:
                # A measure that is not smooth has no jumps to look for, and its steps are checked anyway.
                blind += [] if isinstance(check, Jump) else [label]
            elif isinstance(check, Run | NullRun) and check.limit(limit.worst, margin) > profile.window_size:
                blind.append(f"{label} for under {check.limit(limit.worst, margin):,.0f} records")
            else:
                (guards if limit.stops else warns).append(label)
        if learned.role is Role.MEASURE and learned.scale is None:
            blind.append("level")
        blind = [label for label in blind if label not in guards or label == "level"]
        yield Coverage(
            name, learned.role, "learned", *(tuple(dict.fromkeys(labels)) for labels in (guards, warns, blind))
        )
