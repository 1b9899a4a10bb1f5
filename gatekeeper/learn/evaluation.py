"""How well a profile does: a backtest on the last third of history, and what it guards in each field."""

import dataclasses
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from gatekeeper.columns.columns import OFFSET
from gatekeeper.contract.document import Guarantees
from gatekeeper.contract.model import Contract
from gatekeeper.contract.profile import Profile, Role
from gatekeeper.findings.reasons import Action, Reason
from gatekeeper.judge.drift.checks.catalogue import ProfiledFields, checks_of
from gatekeeper.judge.drift.checks.check import UNREACHABLE, margin_for
from gatekeeper.judge.drift.checks.sequence import Jump, NullRun, Run
from gatekeeper.judge.drift.checks.shares import Nulls
from gatekeeper.judge.incidents.halts import without_halts
from gatekeeper.judge.judge import Judge
from gatekeeper.judge.state import Incident, State
from gatekeeper.learn.history import Stretch

_WINDOWS_PER_CALL = 20
_STOPS_TO_DISTRUST = 2
"""One stop may be a real fault, and the final limit allows for it. A second says that the check cannot be bounded."""


@dataclass
class Backtest:
    """What drift checks that were fitted to the first two thirds of history did to the rest."""

    records: int = 0
    stopped: int = 0
    by_field: Counter[str] = dataclasses.field(default_factory=Counter)
    """The records that each field's drift checks stopped."""
    incidents: list[tuple[int, Incident]] = dataclasses.field(default_factory=list)
    """Those that stop records, with their partition."""

    def distrusted(self) -> set[tuple[str | None, str]]:
        """By field and name, the checks that the backtest does not support."""
        stops = Counter((one.cause.field, check) for _, one in self.incidents for check in one.checks)
        return {check for check, count in stops.items() if count >= _STOPS_TO_DISTRUST}


def split_history(stretches: Sequence[Stretch]) -> tuple[list[Stretch], list[Stretch]]:
    """Each partition's first two thirds, and its rest."""
    left = Counter[int]()
    for stretch in stretches:
        left[stretch.partition] += len(stretch.columns) * 2 // 3
    earlier, later = [], []
    for stretch in stretches:
        count = len(stretch.columns)
        cut = min(count, left[stretch.partition])
        left[stretch.partition] -= cut
        earlier += [Stretch(stretch.partition, stretch.columns.slice(0, cut))] if cut else []
        later += [Stretch(stretch.partition, stretch.columns.slice(cut, count))] if cut < count else []
    return earlier, later


def backtest(
    contract: Contract,
    profile: Profile,
    mode: Literal["learned", "fixed"],
    earlier: Sequence[Stretch],
    later: Sequence[Stretch],
) -> Backtest:
    judge, outcome = Judge(_for_backtest(contract, profile, mode)), Backtest()
    ends = {one.partition: one.columns.frame[OFFSET][-1] for one in earlier}
    step = contract.window.size * _WINDOWS_PER_CALL
    for stretch in later:
        partition, columns = stretch.partition, stretch.columns
        # Transaction markers take offsets too.
        adjoins = 0 < columns.frame[OFFSET][0] - ends.get(partition, -(2**62)) <= contract.window.size
        state = judge.first_state(partition) if adjoins else State()
        for start in range(0, len(columns), step):
            verdicts, state = judge.judge(columns.slice(start, start + step), state)
            outcome.records += verdicts.count
            for found in verdicts.violations.values():
                outcome.stopped += found[0].action.stops
                drifting = (one.field for one in found if one.reason is Reason.DRIFT and one.action.stops)
                outcome.by_field.update(filter(None, drifting))
            opened = [change.incident for change in verdicts.changes if change.opened]
            outcome.incidents += [(partition, incident) for incident in opened if incident.action.stops]
    return outcome


def _for_backtest(contract: Contract, profile: Profile, mode: str) -> Contract:
    """With only the rules of single fields. Nothing halts, and all drift quarantines, so that it is counted."""
    settings = {"mode": mode, "on_fail": Action.QUARANTINE}
    fields = tuple(
        one if one.drift.mode == "none" else replace(one, drift=one.drift.model_copy(update=settings))
        for one in without_halts(contract).fields
    )
    single_fields = replace(contract, sql_rules=(), unique_rules=(), team_schema=None, guarantees=Guarantees())
    return replace(single_fields, fields=fields, profile=profile)


@dataclass(frozen=True)
class Coverage:
    """The labels of one field's checks, by what they can do."""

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
    known, margin = ProfiledFields(contract.fields, profile.fields), margin_for(profile.windows)
    for name, (field, learned) in known.items():
        if field.drift.mode != "learned":
            yield Coverage(name, learned.role, str(field.drift.mode))
            continue
        guards: list[str] = [] if field.nullable else ["nulls"]
        warns: list[str] = []
        blind: list[str] = []
        for check in checks_of(name, known):
            if isinstance(check, Nulls | NullRun) and not field.nullable:
                continue
            limit, label = learned.limits.get(check.name), check.label
            if limit is None or (highest := check.limit(limit.worst, margin)) == UNREACHABLE:
                # A measure that is not smooth has no jumps to look for, and its steps are checked anyway.
                blind += [] if isinstance(check, Jump) else [label]
            elif isinstance(check, Run | NullRun) and highest > profile.window_size:
                blind.append(f"{label} for under {highest:,.0f} records")
            else:
                (guards if limit.stops else warns).append(label)
        if learned.role is Role.MEASURE and learned.scale is None:
            blind.append("level")
        blind = [label for label in blind if label not in guards or label == "level"]
        each_once = (tuple(dict.fromkeys(labels)) for labels in (guards, warns, blind))
        yield Coverage(name, learned.role, "learned", *each_once)
