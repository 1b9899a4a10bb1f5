"""Searching a quarantine, one record's page, and the export."""

import threading
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from http import HTTPStatus
from itertools import chain, islice
from typing import Literal
from urllib.parse import urlencode

from flask import Blueprint, Response, abort, request

from gatekeeper.console.access.visitor import require_search
from gatekeeper.console.pages.looking import Look, look_at
from gatekeeper.console.pages.paging import PAGE_ROWS, Pager, page_number
from gatekeeper.console.pages.record_views import halting_record, viewer_for, views_of
from gatekeeper.console.pages.searches import RecordSearch, SearchReader
from gatekeeper.console.watching.watch import ContractWatch
from gatekeeper.errors import UnusableInput
from gatekeeper.findings.reasons import Reason
from gatekeeper.quarantine.actions.action import command_line, flags, selection_flags
from gatekeeper.quarantine.entries import Selection
from gatekeeper.quarantine.filters import selection_of, with_episodes
from gatekeeper.quarantine.inspect.export import export_chunks

_MEDIA_TYPES = {"csv": "text/csv", "jsonl": "application/jsonl"}
_MOST_EXPORTS = 2
"""At a time. Each keeps one of the server's threads for as long as its download takes."""


def record_routes(watches: Mapping[str, ContractWatch]) -> Blueprint:
    routes = Blueprint("records", __name__)
    searches, exports = SearchReader(), threading.BoundedSemaphore(_MOST_EXPORTS)

    @routes.before_request
    def only_for_those_who_may() -> None:
        require_search()

    @routes.get("/<name>/records")
    def records(name: str) -> Response:
        look, search = _fresh_look(watches, name), RecordSearch({}, False, {})
        try:
            search = searches.read(request.args, look.watch.contract)
            selection, number = _selection(look, search), page_number()
        except UnusableInput as mistake:
            return look.page("records", HTTPStatus.BAD_REQUEST, search=search, reasons=[*Reason], mistake=mistake)
        found = look.watch.search(selection, waiting=search.waiting, start=(number - 1) * PAGE_ROWS, limit=PAGE_ROWS)
        words = [*selection_flags(selection.shown(look.watch.contract)), *flags({"--waiting": search.waiting})]
        return look.page(
            "records",
            search=search,
            reasons=[*Reason],
            mistake=None,
            **views_of(look, found.entries),
            pager=Pager(number, found.total, search.shown),
            query=urlencode(search.shown, doseq=True),
            filters=urlencode({name: texts for name, texts in search.shown.items() if name != "waiting"}, doseq=True),
            line=command_line(look.watch.contract, look.watch.group, "quarantine list", words),
        )

    @routes.get("/<name>/records/<int(max=2147483647):partition>/<int(max=9223372036854775807):offset>")
    def record(name: str, partition: int, offset: int) -> Response:
        look = _fresh_look(watches, name)
        halt = look.summary.halts.get(partition)
        halt = halt if halt and halt.offset == offset else None
        entry = halting_record(look.watch, partition, halt) if halt else look.watch.record(partition, offset)
        if entry is None:
            text = f"Offset {offset} of partition {partition} was never quarantined, or has expired."
            return look.message(HTTPStatus.NOT_FOUND, "No such record", text)
        settled = look.summary.ledger.entry(partition, offset)
        words = selection_flags(Selection(partitions=frozenset({partition}), first_offset=offset, last_offset=offset))
        return look.page(
            "record",
            **views_of(look, [entry]),
            halt=halt,
            decision=next((each for each in look.summary.decisions if settled and each.id == settled.run), None),
            filters=urlencode({"partition": partition, "offsets": offset}),
            line=command_line(look.watch.contract, look.watch.group, "quarantine show", words),
        )

    @routes.get("/<name>/records/export.<any(csv, jsonl):kind>")
    def export(name: str, kind: Literal["csv", "jsonl"]) -> Response:
        look = _fresh_look(watches, name)
        search = searches.read(request.args, look.watch.contract)
        selection = _selection(look, search)
        if not exports.acquire(blocking=False):
            text = f"{_MOST_EXPORTS} exports are under way. Try again when one has ended."
            return look.message(HTTPStatus.TOO_MANY_REQUESTS, "The console is busy", text)
        with ExitStack() as stack:
            stack.callback(exports.release)
            entries = look.watch.entries(selection, waiting=search.waiting)
            response = Response(_begun(export_chunks(kind, entries, viewer_for(look))), mimetype=_MEDIA_TYPES[kind])
            response.headers.set("Content-Disposition", "attachment", filename=f"quarantine.{kind}")
            response.call_on_close(stack.pop_all().close)
        return response

    return routes


def _fresh_look(watches: Mapping[str, ContractWatch], name: str) -> Look:
    """Records are fetched from Kafka, and waiting for one that is known to be away would only tie up a thread."""
    look = look_at(watches, name)
    if look.snapshot.failure:
        text = "This page shows them as soon as they can be read."
        abort(look.message(HTTPStatus.SERVICE_UNAVAILABLE, "Records cannot be shown just now", text))
    return look


def _selection(look: Look, search: RecordSearch) -> Selection:
    return with_episodes(selection_of(search.texts), look.snapshot.episodes)


def _begun(chunks: Iterator[bytes]) -> Iterator[bytes]:
    """A failure at the start is then a page. A later one cuts the download, which the browser reports."""
    return chain([*islice(chunks, 2)], chunks)
