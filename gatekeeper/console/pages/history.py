"""The page of every decision about a contract's records."""

from collections.abc import Mapping
from http import HTTPStatus

from flask import Blueprint, Response, request

from gatekeeper.console.pages.looking import look_at
from gatekeeper.console.pages.paging import PAGE_ROWS, Pager, page_number
from gatekeeper.console.watching.watch import ContractWatch
from gatekeeper.quarantine.actions.action import command_line, flags
from gatekeeper.quarantine.episode_names import checked_name, incident_of, named
from gatekeeper.quarantine.inspect.history import decisions_about


def history_routes(watches: Mapping[str, ContractWatch]) -> Blueprint:
    routes = Blueprint("history", __name__)

    @routes.get("/<name>/history")
    def history(name: str) -> Response:
        look, number = look_at(watches, name), page_number()
        decisions, chosen = look.summary.decisions, request.args.get("incident")
        if chosen:
            chosen = checked_name(chosen, "incident")
            wholes = named(chosen, look.snapshot.episodes)
            decisions = decisions_about(decisions, incident_of(chosen), wholes[0] if "." in chosen else None)
            if not (wholes or decisions):
                return look.message(HTTPStatus.NOT_FOUND, "No such incident", f"Nothing is known of {chosen}.")
        pager = Pager(number, len(decisions), {"incident": [chosen]} if chosen else {})
        return look.page(
            "history",
            decisions=decisions[pager.start : pager.start + PAGE_ROWS],
            pager=pager,
            chosen=chosen,
            line=command_line(
                look.watch.contract, look.watch.group, "quarantine history", flags({"--incident": chosen})
            ),
        )

    return routes
