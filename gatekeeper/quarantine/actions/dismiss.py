"""Giving up on quarantined records: they stay in their topic, and no longer count as waiting."""

from collections import Counter
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import islice

from gatekeeper.contract.model import Contract
from gatekeeper.errors import UnusableInput
from gatekeeper.findings.reasons import Reason
from gatekeeper.kafka.connection import Connection
from gatekeeper.kafka.log_reader import LogReader
from gatekeeper.kafka.settings import topics_of
from gatekeeper.quarantine.actions.redrive.request import RedriveRequest
from gatekeeper.quarantine.actions.redrive.survey import survey
from gatekeeper.quarantine.entries import Selection, stored_spans
from gatekeeper.state.ledger import Ledger, Outcome
from gatekeeper.state.ledger_writer import LedgerWriter

_PAGE_RECORDS = 10_000


@dataclass(frozen=True)
class Dismissal:
    applied: bool
    reasons: Counter[Reason]
    """How many records were dismissed, or would be, by the reason that they were quarantined for."""
    earlier: Counter[Outcome]
    """Selected records that were dealt with before."""


def dismiss(
    connection: Connection, contract: Contract, group: str, selection: Selection, note: str, *, apply: bool
) -> Dismissal:
    like = RedriveRequest(selection, note=note).manner(contract)
    if not like.note:
        raise UnusableInput("--note is empty", "say why these records are not needed; it is kept with your name")
    topics = topics_of(contract)
    with ExitStack() as stack:
        reader = stack.enter_context(LogReader(connection, group))
        spans = stored_spans(reader, topics)
        writer = stack.enter_context(LedgerWriter(connection, reader, contract)) if apply else None
        ledger = writer.ledger if writer else Ledger.load(reader, topics)
        found = survey(reader, topics, spans, ledger, selection.matches, contract.window.size)
        places = ((shelf.partition, offset) for shelf in found.shelves for offset in shelf.wanted)
        while writer and (page := list(islice(places, _PAGE_RECORDS))):
            writer.commit([], {Outcome.DISMISSED: page}, like)
    return Dismissal(apply, found.reasons, found.earlier)
