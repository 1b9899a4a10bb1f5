"""What every page of a contract begins with: finding the contract, and its latest figures."""

from collections.abc import Mapping
from dataclasses import dataclass
from http import HTTPStatus
from typing import Any
from urllib.parse import quote

from flask import Response, abort

from gatekeeper.console.responses import message, page
from gatekeeper.console.watching.snapshot import QuarantineSnapshot
from gatekeeper.console.watching.status import GateCondition
from gatekeeper.console.watching.watch import ContractWatch
from gatekeeper.quarantine.inspect.summary import Summary
from gatekeeper.wording import moment

WAIT_S = 0.25
"""How long a page waits for fresh figures, and again for evidence. What comes later arrives with its next update."""


@dataclass(frozen=True)
class Look:
    """One request's view of a contract."""

    watch: ContractWatch
    snapshot: QuarantineSnapshot
    summary: Summary

    @property
    def home(self) -> str:
        return home_of(self.watch)

    @property
    def is_gate_running(self) -> bool:
        return self.watch.status().condition is GateCondition.RUNNING

    def page(self, template: str, status: int = HTTPStatus.OK, **values: Any) -> Response:
        own = {"watch": self.watch, "summary": self.summary, "home": self.home, "notice": notice_of(self.snapshot)}
        return page(template, status, **own | values)

    def message(self, status: int, title: str, text: str) -> Response:
        return self.page("message", status, title=title, text=text)


def watch_of(watches: Mapping[str, ContractWatch], name: str) -> ContractWatch:
    """Ends the request with a page of its own where there is no such contract."""
    if name not in watches:
        abort(message(HTTPStatus.NOT_FOUND, "No such page", "The console has no contract of that name."))
    return watches[name]


def look_at(watches: Mapping[str, ContractWatch], name: str) -> Look:
    """Ends the request with a page of its own where there is no such contract, or no figures yet."""
    watch = watch_of(watches, name)
    snapshot = watch.snapshot(WAIT_S)
    if snapshot.summary is None:
        title = "The quarantine cannot be read" if snapshot.failure else "Reading the quarantine"
        abort(message(HTTPStatus.SERVICE_UNAVAILABLE, title, notice_of(snapshot) or "", watch=watch))
    return Look(watch, snapshot, snapshot.summary)


def home_of(watch: ContractWatch) -> str:
    return f"/{quote(watch.contract.name)}"


def notice_of(snapshot: QuarantineSnapshot) -> str | None:
    """Why its figures are not those of this moment."""
    if snapshot.summary is None:
        return (
            f"{sentence(snapshot.failure)} The console goes on trying." if snapshot.failure else "It is being counted."
        )
    old = f"These figures are from {moment(snapshot.as_of_ms):%H:%M:%S} UTC."
    if snapshot.failure:
        return f"{old} {sentence(snapshot.failure)} The console goes on trying."
    return f"{old} Newer ones are being counted." if snapshot.counting else None


def sentence(text: str) -> str:
    """An error's words begin in lower case and have no full stop."""
    return f"{text[:1].upper()}{text[1:].removesuffix('.')}."
