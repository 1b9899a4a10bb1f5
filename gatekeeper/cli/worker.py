"""A worker of `gatekeeper run --workers`: how its parent starts it, and what it then does."""

import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, TextIO, cast

from gatekeeper.cli.exits import Exit
from gatekeeper.cli.running import RunRequest, ready_to_run
from gatekeeper.errors import GatekeeperError
from gatekeeper.gate.workers.link import ParentLink
from gatekeeper.gate.workers.messages import Report
from gatekeeper.gate.workers.process import WorkerProcess
from gatekeeper.kafka.connection import Connection
from gatekeeper.kafka.msk.iam import MSK_IAM_KEY, with_msk_iam
from gatekeeper.kafka.run_settings import own_name, worker_properties
from gatekeeper.monitoring.logs import Logger, line_writer, make_logger

if TYPE_CHECKING:
    from gatekeeper.gate.workers.pool import Launch


@dataclass(frozen=True)
class _WorkerJob:
    request: RunRequest
    index: int
    name: str
    kafka: Mapping[str, str]
    """Read once, by the parent: their file may be a pipe, and a new worker must not differ from the others."""
    registry: Mapping[str, str]

    def connection(self) -> Connection:
        region = self.kafka.get(MSK_IAM_KEY)
        return Connection(with_msk_iam(self.kafka, region) if region else self.kafka, self.registry)


def launcher(request: RunRequest, connection: Connection) -> "Launch":
    name, write_log = own_name(), line_writer(sys.stderr)
    # As plain text, since MSK's region carries its tokens, and each process gets its own.
    kafka = {key: str(value) for key, value in connection.kafka.items()}

    def launch(index: int, on_report: Callable[[WorkerProcess, Report], None]) -> WorkerProcess:
        job = _WorkerJob(request, index, f"{name}.{index}", worker_properties(kafka, index), connection.registry)
        # The index is there only for whoever reads a list of processes.
        arguments = ["-c", f"from {__name__} import main; main()", f"worker-{index}"]
        return WorkerProcess(arguments, job, write_log, on_report)

    return launch


def main() -> None:
    link = ParentLink(int(sys.argv[-1]))
    job: _WorkerJob = link.job
    connection, request = job.connection(), job.request
    log = make_logger(cast(TextIO, link), connection.redact, request.as_json, request.log_level).bind(worker=job.index)
    try:
        link.take_leave(halted=_work(job, link, connection, log))
    except GatekeeperError as failure:
        link.take_leave(failure=failure)
    except BaseException:
        # A bare traceback would break up the log. A panic of polars is no Exception.
        log.exception("worker_crashed")
        sys.exit(Exit.ENVIRONMENT)
    if link.is_orphan:
        log.warning("worker_orphaned")


def _work(job: _WorkerJob, link: ParentLink, connection: Connection, log: Logger) -> bool:
    """Whether a partition is halted at the end."""
    from gatekeeper.gate.runner import GateRunner

    settings, begin = job.request.settings(job.name), link.await_begin()
    paths, contracts = job.request.load(begin.files)
    runner = GateRunner(contracts, connection, settings, log, paths, footings=begin.footings)
    link.serve(runner.report, runner.ask_to_stop, runner.reload)
    with ready_to_run(runner, connection, settings, log):
        runner.run()
    return runner.halted
