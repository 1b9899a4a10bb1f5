"""Trying the checks on history: fitted to its first two thirds, and judged on the rest as the gate would."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from gatekeeper.columns.columns import OFFSET
from gatekeeper.contract.document import Guarantees
from gatekeeper.contract.model import Contract
from gatekeeper.contract.profile import Profile
from gatekeeper.findings.reasons import Action, Reason
from gatekeeper.judge.incidents.halts import without_halts
from gatekeeper.judge.judge import Judge
from gatekeeper.judge.state import Incident, State
from gatekeeper.learn.history import Stretch

_WINDOWS_PER_CALL = 20
_STOPS_TO_DISTRUST = 2
"""One stop may be a real fault, and the final limit allows for it. A second says that the check cannot be bounded."""


@dataclass
class Trial:
    records: int = 0
    stopped: int = 0
    by_field: Counter[str] = field(default_factory=Counter)
    """The records that each field's drift checks stopped."""
    incidents: list[tuple[int, Incident]] = field(default_factory=list)
    """Those that stop records, with their partition."""

    def distrusted(self) -> set[tuple[str | None, str]]:
        """By field and name, the checks that the trial does not support."""
        stops = Counter((one.cause.field, check) for _, one in self.incidents for check in one.checks)
        return {check for check, count in stops.items() if count >= _STOPS_TO_DISTRUST}


def split(stretches: Sequence[Stretch]) -> tuple[list[Stretch], list[Stretch]]:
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


def trial(
    contract: Contract,
    profile: Profile,
    mode: Literal["learned", "fixed"],
    earlier: Sequence[Stretch],
    later: Sequence[Stretch],
) -> Trial:
    judge, outcome = Judge(_for_trial(contract, profile, mode)), Trial()
    ends: Mapping[int, int] = {one.partition: one.columns.frame[OFFSET][-1] for one in earlier}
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
                outcome.by_field.update(
                    v.field for v in found if v.reason is Reason.DRIFT and v.action.stops and v.field
                )
            opened = [change.incident for change in verdicts.changes if change.opened]
            outcome.incidents += [(partition, incident) for incident in opened if incident.action.stops]
    return outcome


def _for_trial(contract: Contract, profile: Profile, mode: str) -> Contract:
    """With the rules of single fields only, and none that halts."""
    fields = tuple(
        replace(
            one,
            drift=one.drift.model_copy(update={"mode": mode, "on_fail": Action.QUARANTINE})
            if one.drift.mode != "none"
            else one.drift,
        )
        for one in without_halts(contract).fields
    )
    return replace(
        contract,
        fields=fields,
        profile=profile,
        sql_rules=(),
        unique_rules=(),
        team_schema=None,
        guarantees=Guarantees(),
    )
