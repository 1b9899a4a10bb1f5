"""How an incident stands, in a word or two. One whose records still wait is never called settled."""

from typing import Literal, NamedTuple

from gatekeeper.quarantine.episode_names import WholeEpisode
from gatekeeper.quarantine.inspect.summary import Problem, ProblemStatus


class Standing(NamedTuple):
    word: str
    tone: Literal["open", "warning", "closed"]
    """The class of its badge."""
    meaning: str


_OPEN = Standing("open", "open", "It has not closed, so the gate goes on holding such records.")
_WARNING = Standing("warning", "warning", "It has not closed.")
_WAITING = Standing("records wait", "warning", "It has stopped holding records, and some still wait for a decision.")
_UNKNOWN = Standing("unknown", "warning", "The group has no state, so it is not known whether it is open.")
_EXPIRED = Standing("expired", "warning", "Records of it left the quarantine before anyone dealt with them.")
_FORWARDED = Standing("forwarded", "warning", "It has closed. It held nothing, so consumers got its records.")
_SETTLED = Standing("settled", "closed", "It has closed, and none of its records waits.")


def standing_of(problem: Problem, *, waiting: int = 0, expired: int = 0) -> Standing:
    """`waiting` counts its records that are filed under another incident too."""
    match problem.status:
        case ProblemStatus.OPEN:
            return _OPEN
        case ProblemStatus.UNKNOWN:
            return _UNKNOWN
    is_warning = problem.status is ProblemStatus.WARNING
    return _WARNING if is_warning else _WAITING if waiting or problem.waiting else _EXPIRED if expired else _SETTLED


def standing_of_episode(whole: WholeEpisode, expired: int, *, has_state: bool) -> Standing:
    if whole.is_holding:
        return _OPEN
    if not has_state:
        return _UNKNOWN
    if whole.waiting or whole.is_open or expired:
        return _WAITING if whole.waiting else _WARNING if whole.is_open else _EXPIRED
    return _SETTLED if any(part.action.stops for part in whole.parts) else _FORWARDED
