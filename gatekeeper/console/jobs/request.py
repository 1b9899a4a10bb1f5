"""What an operator asks for, as the texts of a form, and the action that those texts stand for."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import timedelta
from enum import StrEnum
from typing import Any, Self
from urllib.parse import urlencode

from gatekeeper.contract.model import Contract
from gatekeeper.errors import UnusableInput
from gatekeeper.quarantine.actions.accept import Accept
from gatekeeper.quarantine.actions.acceptable import parse_period
from gatekeeper.quarantine.actions.action import OperatorAction
from gatekeeper.quarantine.actions.dismiss import Dismiss
from gatekeeper.quarantine.actions.redrive.action import Redrive
from gatekeeper.quarantine.actions.redrive.request import RedriveRequest
from gatekeeper.quarantine.actions.repair.action import RepairIncident
from gatekeeper.quarantine.actions.repair.fixes import Fix, check_targets
from gatekeeper.quarantine.actions.resume import Resume
from gatekeeper.quarantine.entries import Selection
from gatekeeper.quarantine.episode_names import WholeEpisode, checked_name, incident_of
from gatekeeper.quarantine.filters import FILTERS, selection_of, texts_of, with_episodes
from gatekeeper.wording import listing

_YES = "yes"
_NAME = re.compile(r"[0-9a-f]{8}(\.[0-9a-f]+)?")


class ActionKind(StrEnum):
    """The values are stored."""

    REPAIR = "repair"
    FIX = "fix"
    RELEASE = "release"
    ACCEPT = "accept"
    DISMISS = "dismiss"
    RESUME = "resume"


_RELEASING = (*FILTERS, "where", "drop-header", "dismissed", "force")
PARAMETERS: Mapping[ActionKind, Sequence[str]] = {
    ActionKind.REPAIR: ("incident",),
    ActionKind.FIX: ("fix", *_RELEASING),
    ActionKind.RELEASE: _RELEASING,
    ActionKind.ACCEPT: ("incident", "field", "for", "force", "undo"),
    ActionKind.DISMISS: FILTERS,
    ActionKind.RESUME: ("partition",),
}
"""Each is the flag of the same name."""
_SWITCHES = ("dismissed", "force", "undo")
_VERBATIM = ("key", "header")
"""A space at either end of these is part of the value."""


@dataclass(frozen=True)
class ActionRequest:
    """It may make no sense, so that a form can show it again as it was typed. `checked` finds that out."""

    kind: ActionKind
    texts: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """By parameter. None is empty."""

    @classmethod
    def typed(cls, kind: ActionKind, texts: Mapping[str, Sequence[str]]) -> Self:
        """From a form, where an empty box stands for nothing, and each line of `fix` is a fix."""
        kept: dict[str, Sequence[str]] = {}
        for name, own in texts.items():
            parts = [line for text in own for line in text.split("\n")] if name == "fix" else own
            if found := tuple(filter(None, parts if name in _VERBATIM else map(str.strip, parts))):
                kept[name] = found
        return cls(kind, kept)

    @classmethod
    def of(cls, action: OperatorAction[Any]) -> Self:
        """All but its note."""
        own: Mapping[str, object]
        match action:
            case RepairIncident():
                kind, own = ActionKind.REPAIR, {"incident": action.name}
            case Redrive(request=asked):
                kind = ActionKind.FIX if asked.fixes else ActionKind.RELEASE
                own = {
                    "fix": [fix.text for fix in asked.fixes],
                    **_filter_texts(asked.selection),
                    "where": asked.where,
                    "drop-header": sorted(asked.dropped_headers),
                    "dismissed": asked.dismissed,
                    "force": asked.force,
                }
            case Accept():
                period = action.period and f"{action.period // timedelta(milliseconds=1)}ms"
                own = {"incident": action.incident, "field": action.field, "for": period}
                kind, own = ActionKind.ACCEPT, {**own, "force": action.force, "undo": action.undo}
            case Dismiss():
                kind, own = ActionKind.DISMISS, _filter_texts(action.selection)
            case Resume():
                kind, own = ActionKind.RESUME, {"partition": action.partition}
            case _:
                raise TypeError(f"the console cannot plan a {type(action).__name__}")
        return cls(kind, {name: texts for name, value in own.items() if (texts := _as_texts(value))})

    @property
    def pairs(self) -> list[tuple[str, str]]:
        """The fields of a form that asks for it."""
        return [("kind", self.kind.value), *((name, text) for name, own in self.texts.items() for text in own)]

    @property
    def query(self) -> str:
        """For a link to its form, at `/CONTRACT/actions/new`."""
        return urlencode(self.pairs)

    @property
    def title(self) -> str:
        """It has nothing that was typed but ids, so it may be shown before the request is checked."""
        names = listing([name for name in self.incidents if _NAME.fullmatch(name)], 3)
        match self.kind:
            case ActionKind.RESUME:
                return "Resume after a halt"
            case ActionKind.REPAIR:
                return f"Repair {names or 'an incident'}"
            case ActionKind.ACCEPT:
                return f"{'Undo the accept of' if self.has('undo') else 'Accept'} {names or 'a drift'}"
            case _:
                return f"{self.kind.capitalize()} records{names and ' of '}{names}"

    @property
    def incidents(self) -> Sequence[str]:
        return self.texts.get("incident", ())

    @property
    def incidents_with_episodes(self) -> set[str]:
        """The ids whose episodes `action` has to be given. A repair and an accept look up their own."""
        selects = self.kind not in (ActionKind.REPAIR, ActionKind.ACCEPT)
        names_one = any(incident_of(name) != name for name in self.incidents)
        return set(map(incident_of, self.incidents)) if selects and names_one else set()

    def has(self, name: str) -> bool:
        return name in self.texts

    def checked(self, contract: Contract, group: str) -> Self:
        """With `2h` pinned to a time, so that it selects the same records later. Raises UnusableInput."""
        if strays := sorted(self.texts.keys() - {*PARAMETERS[self.kind]}):
            raise UnusableInput(
                f"{self.kind} takes no {listing(strays)}", f"it takes {listing(PARAMETERS[self.kind], 20)}"
            )
        for name in ("offsets", "since", "until"):
            self._one(name)
        for name in _SWITCHES:
            if self._one(name) not in (None, _YES):
                raise UnusableInput(f"{name} is a switch", f"give it as {name}={_YES}, or leave it out")
        if self.kind is ActionKind.FIX and not self.has("fix"):
            raise UnusableInput("no fix is given", "write FIELD = SQL, such as temp = (temp - 32) / 1.8")
        pinned = self.of(self.action(contract, group))
        # The period stays in the unit that it was typed in.
        return replace(pinned, texts={**pinned.texts, **{name: self.texts[name] for name in {"for"} & {*self.texts}}})

    def action(
        self, contract: Contract, group: str, episodes: Collection[WholeEpisode] | None = None
    ) -> OperatorAction[Any]:
        """Its note is a placeholder. Without the `episodes` that it needs, it can only show itself as a command."""
        match self.kind:
            case ActionKind.REPAIR:
                if (name := self._incident()) is None:
                    raise UnusableInput("no incident is named", "give its id, or ID.SUFFIX for one episode")
                return RepairIncident(contract, group, name, note="WHY")
            case ActionKind.ACCEPT:
                subject, period = (self._incident(), self._one("field")), parse_period(self._one("for"))
                return Accept(contract, group, *subject, period, self.has("undo"), self.has("force"), note="WHY")
            case ActionKind.RESUME:
                self._one("partition")
                return Resume(contract, group, min(selection_of(self.texts).partitions, default=None), note="WHY")
            case ActionKind.DISMISS:
                return Dismiss(contract, group, self._selection(episodes), note="WHY")
            case ActionKind.FIX | ActionKind.RELEASE:
                fixes, dropped = tuple(map(Fix.parse, self.texts.get("fix", ()))), self.texts.get("drop-header", ())
                check_targets(fixes, contract)
                switches = self.has("dismissed"), self.has("force")
                asked = RedriveRequest(
                    self._selection(episodes), self._one("where"), fixes, frozenset(dropped), *switches
                )
                return Redrive(contract, group, asked, note="WHY")

    def _selection(self, episodes: Collection[WholeEpisode] | None) -> Selection:
        selection = selection_of(self.texts)
        return selection if episodes is None else with_episodes(selection, episodes)

    def _incident(self) -> str | None:
        name = self._one("incident")
        return None if name is None else checked_name(name, "the incident")

    def _one(self, name: str) -> str | None:
        own = self.texts.get(name, ())
        if len(own) > 1:
            raise UnusableInput(f"{self.kind} takes only one {name}", "make a plan for each")
        return own[0] if own else None


def _filter_texts(selection: Selection) -> dict[str, list[str]]:
    """An empty key is spelt out, since a form's empty box would select every key."""
    return {name: [text or "hex:" for text in own] for name, own in texts_of(selection).items()}


def _as_texts(value: object) -> tuple[str, ...]:
    if isinstance(value, bool):
        return (_YES,) * value
    return tuple(value) if isinstance(value, list) else () if value is None else (str(value),)
