"""Planning and applying a job's action, and turning what goes wrong into words for a page."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from gatekeeper.console.jobs.account import JobAccount, JobCounts, account_of
from gatekeeper.console.jobs.job import Job, JobState, JobTrouble
from gatekeeper.console.watching.watch import ContractWatch
from gatekeeper.errors import GatekeeperError, UnusableInput
from gatekeeper.kafka.connection import ClientError, Connection
from gatekeeper.monitoring.logs import Logger
from gatekeeper.quarantine.actions.action import OnProgress, OperatorAction
from gatekeeper.quarantine.actions.seal import PlanSeal
from gatekeeper.quarantine.entries import open_reader
from gatekeeper.quarantine.episode_names import read_episodes
from gatekeeper.state.decisions import Actor, DecisionKind, read_decisions
from gatekeeper.state.ledger import Outcome
from gatekeeper.wording import moment


def plan_of(watch: ContractWatch, job: Job, describe: bool, on_progress: OnProgress) -> tuple[PlanSeal, JobAccount]:
    """For a job that has a seal it is that plan again, or PlanChanged."""
    with own_connection(watch, job) as connection:
        action = _action(watch, connection, job, describe)
        report = action.plan(connection, on_progress)
    return report.seal, account_of(action, report, applied=False)


def result_of(watch: ContractWatch, job: Job, describe: bool, on_progress: OnProgress, now_ms: int) -> JobAccount:
    """Apply it. Its attempts make one decision, which has the time of the first that wrote anything."""
    by, approver = job.submitted, job.approved and job.approved.name
    assert by
    actor = Actor(by.name, moment(now_ms), by.verified, by.via, by.subject, approver or "")
    with own_connection(watch, job) as connection:
        action = replace(_action(watch, connection, job, describe), note=job.note)
        report = action.apply(connection, actor, on_progress)
    return account_of(action, report, applied=True)


def done_so_far(watch: ContractWatch, job: Job) -> JobCounts | None:
    """For a job that stopped. None if the decisions cannot be read."""
    try:
        return done_by(watch, job)
    except (GatekeeperError, ClientError):
        return None


def done_by(watch: ContractWatch, job: Job) -> JobCounts:
    """What the decisions say that it has done."""
    with own_connection(watch, job) as connection, open_reader(connection, watch.group) as reader:
        decisions = read_decisions(reader, watch.contract, watch.group, skip_damaged=True)
    own = [each for each in decisions if job.id in each.id]
    done = sum((Counter(each.outcomes) for each in own), Counter[Outcome]())
    told = sum(len(each.offsets) for each in own if each.kind in (DecisionKind.ACCEPT, DecisionKind.RESUME))
    settled = (done[each] for each in (Outcome.FIXED, Outcome.REDRIVEN, Outcome.SUPERSEDED, Outcome.DISMISSED))
    return replace(JobCounts(*settled), partitions=told)


@contextmanager
def own_connection(watch: ContractWatch, job: Job | None = None) -> Iterator[Connection]:
    """It shares no client with the pages, and keeps none open between jobs."""
    connection = watch.connection.fresh()
    # A job that runs was stored a moment ago, so a broker that is silent now is away, and is no wrong setting.
    connection.reached = job is not None and job.state is JobState.RUNNING
    try:
        yield connection
    finally:
        connection.forget_admin()


def trouble_of(error: BaseException, log: Logger, event: str, known: JobTrouble | None = None) -> JobTrouble:
    """The whole of it goes to the log, unless it is `known` already. A mistake does not: it may quote a key or SQL."""
    if not isinstance(error, GatekeeperError):
        trouble = JobTrouble("the console met an error that it does not know", "its log has the details")
    else:
        trouble = JobTrouble(error.plain, error.hint, isinstance(error, UnusableInput))
    if trouble != known and not trouble.is_mistake:
        own: dict[str, Any] = {"cause": error.message} if isinstance(error, GatekeeperError) else {"exc_info": error}
        log.warning(event, **own)
    return trouble


def _action(watch: ContractWatch, connection: Connection, job: Job, describe: bool) -> OperatorAction[Any]:
    contract, group, episodes = watch.contract, watch.group, None
    # The watch's episodes may be seconds old, and would then leave out a partition that the fault has just reached.
    if incidents := job.request.incidents_with_episodes:
        with open_reader(connection, group) as reader:
            episodes = read_episodes(reader, contract, group, incidents)
    return replace(job.request.action(contract, group, episodes), seal=job.seal, run=job.id, describe_topics=describe)
