"""The programs that are measured: how each is started, and what it is expected to stop."""

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal

from benchmarks.loop.backlog import learn
from benchmarks.loop.job import Job
from benchmarks.loop.stage import Stage
from benchmarks.loop.workload import contract_text
from benchmarks.shapes import Shape

Command = list[str | Path]


@dataclass(frozen=True)
class Contender:
    name: str
    command: Callable[[Stage, Shape, Sequence[Job]], Command]
    """Only the gate takes more than one job."""
    stops: Literal["bad", "none", "all"] = "bad"
    folder: Path | None = None
    """Its working directory, if not this process's."""
    transport: Literal["python"] | None = None
    """Without one, a gate has that which GATEKEEPER_TRANSPORT asks for."""


def _gate(stage: Stage, shape: Shape, jobs: Sequence[Job]) -> Command:
    learn(stage, shape)
    command: Command = [sys.executable, "-m", "gatekeeper", "run"]
    for job in jobs:
        topics = {"source": job.source, "validated": job.validated, "quarantine": job.quarantine}
        contract = stage.folder / f"{job.group}.yaml"
        contract.write_text(contract_text(shape, job.group, topics | {"state": f"{job.group}.state"}, job.max_wait_ms))
        command.append(contract)
    command += ["--bootstrap-servers", stage.bootstrap, "--schema-registry", stage.registry_url]
    return [*command, "--group", "{name}", "--listen", "127.0.0.1:0", *(["--until-end"] if jobs[0].records else [])]


def _copy(module: str, stage: Stage, _: Shape, jobs: Sequence[Job]) -> Command:
    return [sys.executable, "-m", f"benchmarks.loop.{module}", jobs[0].save(stage.folder)]


GATE = Contender("gate", _gate)
PYTHON_GATE = Contender("gate-python", _gate, transport="python")
FLOOR = Contender("floor", partial(_copy, "floor"), stops="none")
LIMIT = Contender("limit", partial(_copy, "limit"), stops="none")


def gate_in(checkout: str) -> Contender:
    """The gate of another checkout, to pair a change with what it replaces."""
    return Contender(f"gate@{checkout}", _gate, folder=Path(checkout))


def adding_headers(copy: Contender, headers_file: Path) -> Contender:
    return Contender(f"{copy.name}+headers", lambda *run: [*copy.command(*run), headers_file], stops="all")
