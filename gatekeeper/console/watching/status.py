"""Whether a contract's gate is at work. It is `running` only where that is known."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import timedelta
from enum import StrEnum

from gatekeeper.console.watching.backlog import STALE_MS, SourceLook, UnreadBacklog, UnreadSample
from gatekeeper.contract.model import Contract
from gatekeeper.kafka.run_settings import topics_of
from gatekeeper.state.episodes import GroupState
from gatekeeper.wording import counted, duration, listing

SLACK_MS = 5000
"""For judging and committing a batch, beyond the waits that the contract allows."""
PROGRESS_MS = 10_000
"""Where members cannot be seen, a commit vouches for a gate this long: as long as a dead one would stay a member."""
_STILL = "Nothing is moving: the gate may have died, or be waiting for the registry or a topic. Its log says which."


class GateCondition(StrEnum):
    RUNNING = "running"
    BEHIND = "behind"
    HALTED = "halted"
    NOT_RUNNING = "not running"
    UNKNOWN = "unknown"


@dataclass(frozen=True)
class GateStatus:
    condition: GateCondition
    as_of_ms: int
    unread: int | None = None
    """How many records of the source have no verdict."""
    why: str = ""


@dataclass(frozen=True)
class GateSigns:
    """All that the status is told from."""

    as_of_ms: int
    look: SourceLook | None = None
    failure: str | None = None
    state: GroupState | None = None
    """None until it has been read."""
    samples: Mapping[int, UnreadSample] = field(default_factory=dict)
    is_up: bool | None = None
    """Known only of a gate in the console's own process."""


def allowance_ms(contract: Contract) -> int:
    """For how long a record may lie without a verdict under a gate that keeps up."""
    return (contract.window.max_wait + contract.window.max_doubt) // timedelta(milliseconds=1) + SLACK_MS


def status_of(contract: Contract, group: str, signs: GateSigns, now_ms: int) -> GateStatus:
    look, state, source = signs.look, signs.state, topics_of(contract).source
    if signs.failure:
        why = f"{signs.failure[0].upper()}{signs.failure[1:]}."
    elif look and abs(now_ms - look.as_of_ms) > STALE_MS:
        why = f"The last answer from Kafka is {_span(abs(now_ms - look.as_of_ms))} old."
    elif look and not look.extent.spans:
        why = f"The topic {source} does not exist. Is this the right cluster?"
    elif look is None or state is None:
        why = "The console is still reading the gate's state."
    elif not state.checkpoints:
        has = "has members, but none has" if look.members and look.members.members else "has never"
        why = f"The group {group} {has} stored a gate's state for {source}. Is --group right?"
    elif look.is_past_end:
        why = f"The group {group} stands beyond the end of {source}. Was the topic made anew?"
    else:
        backlog = UnreadBacklog.of(look, state, signs.samples)
        condition, why = _condition(contract, group, signs, backlog)
        return GateStatus(condition, signs.as_of_ms, backlog.records, why)
    return GateStatus(GateCondition.UNKNOWN, signs.as_of_ms, None, why)


def _condition(contract: Contract, group: str, signs: GateSigns, backlog: UnreadBacklog) -> tuple[GateCondition, str]:
    look, state, source = signs.look, signs.state, topics_of(contract).source
    assert look
    assert state
    members, unread, positions = look.members, _unread_text(backlog, source), look.positions_in(state)
    halted = [each for each, one in state.checkpoints.items() if one.halt and positions.get(each) == one.halt.offset]
    owned = members.owned.get(source, frozenset()) if members else frozenset()
    if signs.is_up is False or (members and members.is_stable and not owned):
        also = f", and {_partitions(halted)} halted" if halted else ""
        return GateCondition.NOT_RUNNING, f"No gate of the group {group} is reading{also}. {unread}"
    if halted:
        return GateCondition.HALTED, f"Nothing passes while {_partitions(halted)} halted. {unread}"
    unowned = sorted(look.extent.spans.keys() - owned) if members else []
    still_ms = math.inf if look.progressed_ms is None else look.as_of_ms - look.progressed_ms
    if backlog.waited_ms > allowance_ms(contract):
        doing = "The gate is moving on." if still_ms <= SLACK_MS else _STILL
        doing = f"{_partitions(unowned).capitalize()} without a gate." if unowned else doing
        return GateCondition.BEHIND, f"{unread} {doing}"
    if unowned:
        return GateCondition.UNKNOWN, f"In the group {group}, {_partitions(unowned)} without a gate just now. {unread}"
    if not backlog.is_age_known:
        return GateCondition.UNKNOWN, f"It is too soon to tell whether the gate keeps up. {unread}"
    if members:
        count = counted(members.members, "gate")
        return GateCondition.RUNNING, f"Every partition of {source} is being read, by {count}, and nothing is overdue."
    if signs.is_up or still_ms <= PROGRESS_MS:
        return GateCondition.RUNNING, f"The gate is giving verdicts, and nothing in {source} is overdue."
    return GateCondition.UNKNOWN, f"Kafka does not say who is in the group {group}, and no verdict is recent. {unread}"


def _unread_text(backlog: UnreadBacklog, source: str) -> str:
    if not backlog.records:
        return f"Nothing lies unread in {source}."
    records = f"{'' if backlog.is_counted else 'Up to '}{counted(backlog.records, 'record')}"
    waited = f"{'' if backlog.is_age_known else 'at least '}{_span(backlog.waited_ms)}"
    oldest = f", the oldest for {waited}" if backlog.waited_ms >= 1000 else ""
    return f"{records} {'lies' if backlog.records == 1 else 'lie'} unread in {source}{oldest}."


def _partitions(numbers: Iterable[int]) -> str:
    names = [*map(str, sorted(numbers))]
    return f"partition {names[0]} is" if len(names) == 1 else f"partitions {listing(names)} are"


def _span(span_ms: int) -> str:
    return duration(timedelta(seconds=span_ms // 1000))
