"""The pages under `/CONTRACT/actions`: the list, the forms, and each job from its plan to its result."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from http import HTTPStatus
from urllib.parse import quote, urlencode

from flask import Blueprint, Response, abort, request
from werkzeug.datastructures import MultiDict

from gatekeeper.console.access.visitor import current_visitor, require_operator, require_search
from gatekeeper.console.jobs import steps
from gatekeeper.console.jobs.desk import JobDesk
from gatekeeper.console.jobs.discretion import Discretion
from gatekeeper.console.jobs.job import Job, JobSignature, JobState, JobTrouble
from gatekeeper.console.jobs.request import PARAMETERS, ActionKind, ActionRequest
from gatekeeper.console.pages.looking import watch_of
from gatekeeper.console.responses import message, page
from gatekeeper.console.watching.watch import ContractWatch
from gatekeeper.errors import UnusableInput
from gatekeeper.limits import MAX_NOTE_CHARS
from gatekeeper.quarantine.filters import FILTERS
from gatekeeper.quarantine.inspect.masking import MASK

_NOT_PARAMETERS = ("kind", "csrf_token")
_OPEN_FILTERS = {*FILTERS} - {"key", "header"}


def action_routes(desk: JobDesk, watches: Mapping[str, ContractWatch]) -> Blueprint:
    """Templates that import `action_parts.html` do so `with context`."""
    routes, pages = Blueprint("actions", __name__), _ActionPages(desk, watches)
    routes.app_context_processor(lambda: {"request_of": ActionRequest.of})
    routes.get("/<name>/actions")(pages.listing)
    routes.post("/<name>/actions")(pages.plan)
    routes.get("/<name>/actions/new")(pages.form)
    routes.get("/<name>/actions/<job_id>")(pages.job)
    routes.post("/<name>/actions/<job_id>/<any(apply, approve, reject, withdraw, retry, again):step>")(pages.step)
    return routes


class _ActionPages:
    def __init__(self, desk: JobDesk, watches: Mapping[str, ContractWatch]) -> None:
        self._desk, self._watch = desk, partial(watch_of, watches)

    def listing(self, name: str) -> Response:
        subject, watch = require_search().subject, self._watch(name)
        board = self._desk.loaded(name, 0.5)
        drafts = [job for job in board.jobs() if job.state is JobState.PLANNED and job.planned.subject == subject]
        jobs, over = self._desk.jobs(name), self._desk.approve_over
        return page("action_list", watch=watch, board=board, jobs=jobs, drafts=drafts, approve_over=over)

    def form(self, name: str) -> Response:
        require_operator()
        return _form_page(self._watch(name), _request_in(request.args))

    def plan(self, name: str) -> Response:
        by = self._signature(name)
        return _see(name, self._desk.plan(name, _request_in(request.form), by))

    def job(self, name: str, job_id: str) -> Response:
        require_search()
        return self._job_page(name, self._job(name, job_id))

    def step(self, name: str, job_id: str, step: str) -> Response:
        by, desk, form = self._signature(name), self._desk, request.form
        job, digest = self._job(name, job_id), form.get("digest", "")
        taken: Mapping[str, Callable[[], Job]] = {
            "apply": partial(desk.submit, name, job_id, by, digest, form.get("note", "")),
            "approve": partial(desk.approve, name, job_id, by, digest),
            "reject": partial(desk.reject, name, job_id, by, form.get("remark", "")),
            "withdraw": partial(desk.withdraw, name, job_id, by),
            "retry": partial(desk.go_on, name, job_id, by),
            "again": partial(desk.plan_again, name, job, by),
        }
        try:
            return _see(name, taken[step]())
        except UnusableInput as mistake:
            status, refusal = HTTPStatus.UNPROCESSABLE_ENTITY, (mistake.plain, mistake.hint)
        except steps.StepForbidden as forbidden:
            status, refusal = HTTPStatus.FORBIDDEN, (forbidden.plain, forbidden.hint)
        except steps.StepTooLate as late:
            status, refusal = HTTPStatus.CONFLICT, (late.plain, late.hint)
        return self._job_page(name, self._job(name, job_id), status, refusal)

    def _job_page(
        self, name: str, job: Job, status: int = HTTPStatus.OK, refusal: tuple[str, str | None] | None = None
    ) -> Response:
        watch, board, visitor = self._watch(name), self._desk.boards[name], current_visitor()
        is_author = job.typed is not None and visitor.may_act and visitor.subject == job.planned.subject
        trouble = job.trouble if is_author or not job.trouble else job.trouble.for_others(watch.contract)
        if job.state is JobState.UNPLANNED and job.typed and is_author:
            return _form_page(watch, job.typed, trouble)
        shown, command = _shown(watch, job)
        is_planned = job.state is JobState.PLANNED
        return page(
            "job",
            status,
            watch=watch,
            job=job,
            board=board,
            trouble=trouble,
            refusal=refusal,
            shown=shown,
            command_text=command,
            is_masked=shown is not None and any(MASK in text for _, text in shown.pairs),
            grounds=self._desk.grounds(name, job, visitor.subject) if is_planned else job.grounds,
            approve_over=self._desk.approve_over,
            why_not_approver=steps.why_not_approver(job, visitor.subject, verified=visitor.verified),
            is_own=steps.is_own(job, visitor.subject),
            may_go_on=steps.may_go_on(job, board.now_ms),
            expires_ms=job.cleared_ms + steps.DAY_MS,
            records_query=_waiting_query(shown) if shown else "",
            most_chars={"note": MAX_NOTE_CHARS, "remark": steps.MAX_REMARK_CHARS},
        )

    def _job(self, name: str, job_id: str) -> Job:
        watch = self._watch(name)
        if job := self._desk.look_at(name, job_id):
            return job
        if not (board := self._desk.boards[name]).is_loaded:
            why = f" The last attempt failed: {board.trouble.text}." if board.trouble else ""
            text = f"The console has not read this contract's jobs from Kafka yet.{why}"
            abort(message(HTTPStatus.SERVICE_UNAVAILABLE, "Reading the jobs", text, watch=watch))
        text = (
            "A plan that nobody applied is kept for an hour, and not over a restart or a change of its contract."
            " What old jobs did is under History."
        )
        return abort(message(HTTPStatus.NOT_FOUND, "No such plan or job", text, watch=watch))

    def _signature(self, name: str) -> JobSignature:
        visitor = require_operator()
        self._watch(name)
        return JobSignature(
            visitor.name, visitor.subject, visitor.verified, visitor.via, self._desk.boards[name].now_ms
        )


def _request_in(given: MultiDict[str, str]) -> ActionRequest:
    try:
        kind = ActionKind(given.get("kind", ""))
    except ValueError:
        abort(message(HTTPStatus.BAD_REQUEST, "No such action", f"The kinds of action are {', '.join(ActionKind)}."))
    return ActionRequest.typed(kind, {name: texts for name, texts in given.lists() if name not in _NOT_PARAMETERS})


def _form_page(watch: ContractWatch, asked: ActionRequest, trouble: JobTrouble | None = None) -> Response:
    return page("action_form", watch=watch, asked=asked, parameters=PARAMETERS[asked.kind], trouble=trouble)


def _shown(watch: ContractWatch, job: Job) -> tuple[ActionRequest | None, str | None]:
    """The request as anyone may see it, and its command. SQL that has not made a plan could hold anything."""
    if job.seal is None:
        return None, None
    try:
        shown = Discretion(watch.contract).shown(job.request)
        note = " ".join(job.note.split()) or "WHY"
        return shown, replace(shown.action(watch.contract, watch.group), note=note).command()
    except UnusableInput:
        # The contract has changed since the job was stored.
        return None, None


def _waiting_query(shown: ActionRequest) -> str:
    return urlencode([*(each for each in shown.pairs if each[0] in _OPEN_FILTERS), ("waiting", "1")])


def _see(name: str, job: Job) -> Response:
    return Response(status=HTTPStatus.SEE_OTHER, headers={"Location": f"/{quote(name)}/actions/{job.id}"})
