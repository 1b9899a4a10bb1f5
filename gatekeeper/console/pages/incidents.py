"""The first page, a contract's page and an incident's."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from http import HTTPStatus
from urllib.parse import urlencode

from flask import Blueprint, Response, request

from gatekeeper.console.access.visitor import current_visitor
from gatekeeper.console.evidence.cache import EvidenceCache
from gatekeeper.console.jobs.desk import JobDesk
from gatekeeper.console.pages.episodes import PageSubject, by_need, standings, subject_named
from gatekeeper.console.pages.looking import WAIT_S, Look, look_at
from gatekeeper.console.pages.ranking import ContractRow, ranked
from gatekeeper.console.responses import page
from gatekeeper.console.watching.watch import ContractWatch
from gatekeeper.quarantine.actions.repair.action import RepairIncident
from gatekeeper.quarantine.filters import texts_of
from gatekeeper.quarantine.inspect.advice import NextStep, escaped_step, next_steps, selection_for
from gatekeeper.quarantine.inspect.history import decisions_about, is_accepted_by


def incident_routes(watches: Mapping[str, ContractWatch], evidence: EvidenceCache, desk: JobDesk | None) -> Blueprint:
    routes = Blueprint("incidents", __name__)

    @routes.get("/")
    def index() -> Response:
        if len(watches) == 1:
            return overview(next(iter(watches)))
        rows = ranked(
            ContractRow(watch.contract, watch.status(), watch.snapshot(), len(desk.unfinished(name)) if desk else 0)
            for name, watch in watches.items()
        )
        wanted = request.args.get("q", "").strip()
        return page(
            "index",
            rows=[row for row in rows if _is_called(row, wanted)],
            every=rows,
            wanted=wanted,
            conditions=Counter(row.gate.condition for row in rows),
        )

    @routes.get("/<name>")
    def overview(name: str) -> Response:
        look = look_at(watches, name)
        snapshot = look.snapshot
        expired = [(whole, count) for whole in reversed(snapshot.episodes) if (count := snapshot.expired(whole))]
        standing = standings(snapshot, look.summary.incidents)
        return look.page(
            "overview",
            summary=replace(look.summary, incidents=by_need(look.summary.incidents, standing)),
            links=_links(look),
            expired=expired,
            standings=standing,
            jobs=desk.unfinished(name) if desk else [],
        )

    @routes.get("/<name>/<slug>")
    def incident(name: str, slug: str) -> Response:
        look = look_at(watches, name)
        subject = subject_named(look.snapshot, look.summary, slug.lower())
        if subject is None:
            text = "Neither the quarantine nor the gate's state has it. If it has only just opened, it will show here."
            return look.message(HTTPStatus.NOT_FOUND, "No such incident", text)
        problem, visitor = subject.problem, current_visitor()
        whole = subject.episode.whole if subject.episode else None
        decisions = decisions_about(look.summary.decisions, problem.incident, whole) if whole else []
        is_unheard = bool(whole and whole.is_open) and is_accepted_by(decisions) and not look.is_gate_running
        return look.page(
            "problem",
            # A bare id may come to stand for another episode, and the page must not change its subject.
            source=f"{look.home}/{whole.name if whole else problem.slug}",
            subject=subject,
            links=_links(look),
            query=urlencode(texts_of(whole.selection() if whole else selection_for(look.summary, problem)), doseq=True),
            evidence=evidence.evidence(look.watch, subject.summary, problem, WAIT_S),
            escapes=whole and evidence.escaped(look.watch, whole, 0),
            escaped_line=whole and escaped_step(look.watch.contract, look.watch.group, whole.name).command,
            steps=[] if is_unheard else _steps(subject),
            bordering=[
                each for each in look.summary.others if each.beside and each.beside.incident == problem.incident
            ],
            decisions=decisions,
            is_unheard=is_unheard,
            jobs=desk.unfinished(name) if desk else [],
            may_act=desk is not None and visitor.may_act,
            record_link=partial("{}/records/{}/{}".format, look.home) if visitor.may_search else None,
        )

    return routes


def _links(look: Look) -> dict[str, str]:
    return {problem.slug: f"{look.home}/{problem.slug}" for problem in look.summary.problems}


def _is_called(row: ContractRow, text: str) -> bool:
    contract = row.contract
    names = contract.name, contract.owner.team, contract.topics.source if contract.topics else ""
    return any(text.casefold() in name.casefold() for name in names)


def _steps(subject: PageSubject) -> list[NextStep]:
    """The episode's own, and one repair for all where a fault has come and gone many times."""
    summary, steps = subject.summary, next_steps(subject.summary, subject.problem)
    if subject.episode and subject.episode.whole.waiting and not subject.problem.waiting:
        # Its waiting records are filed under another incident, so only a repair can select them by this name.
        repair = RepairIncident(summary.contract, summary.group, subject.episode.whole.name)
        steps.insert(0, NextStep.of("Work out a repair of the records that it shares with another incident", repair))
    waiting = sum(bool(each.whole.waiting) for each in subject.others)
    for place, step in enumerate(steps):
        if waiting and isinstance(step.action, RepairIncident):
            every = RepairIncident(summary.contract, summary.group, str(subject.problem.incident))
            purpose = f"Or do that for all {waiting + 1:,} episodes whose records wait"
            return [*steps[: place + 1], NextStep.of(purpose, every), *steps[place + 1 :]]
    return steps
