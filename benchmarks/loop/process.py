"""Starts a contender on topics of its own, and reads what it uses from outside, through Linux's /proc."""

import os
import re
import secrets
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from benchmarks.loop.backlog import Backlog
from benchmarks.loop.contenders import Contender
from benchmarks.loop.job import Job
from benchmarks.loop.stage import Stage
from tests.support.child import Child


@dataclass(frozen=True)
class Usage:
    wall_s: float
    cpu_s: float
    """User and system time, of all threads."""
    peak_mb: float

    @property
    def ended(self) -> bool:
        """Only a process that has ended has no memory."""
        return not self.peak_mb

    def cpu_share_since(self, earlier: Self) -> float:
        return (self.cpu_s - earlier.cpu_s) / (self.wall_s - earlier.wall_s)


@dataclass(frozen=True)
class Process:
    child: Child
    jobs: list[Job]
    began: float

    def usage(self) -> Usage:
        """Since its start. The process may have ended, provided that nobody has yet asked whether it runs."""
        folder = Path(f"/proc/{self.child.pid}")
        user, system = (folder / "stat").read_text().rpartition(")")[2].split()[11:13]
        peak = re.search(r"VmHWM:\s*(\d+)", (folder / "status").read_text())
        cpu_s = (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")
        return Usage(time.monotonic() - self.began, cpu_s, int(peak[1]) * 1024 / 1e6 if peak else 0)


@contextmanager
def running(
    stage: Stage,
    contender: Contender,
    backlog: Backlog,
    *,
    contracts: int = 1,
    live_wait_ms: int | None = None,
    prefix: Sequence[str] = (),
) -> Iterator[Process]:
    """With `live_wait_ms` as its `max_wait`, the contender stays for more records. Afterwards its topics are gone."""
    name = f"run-{secrets.token_hex(3)}"
    jobs = [
        Job(
            stage.bootstrap,
            stage.registry_url,
            group,
            backlog.topic,
            f"{group}.validated",
            f"{group}.quarantine",
            backlog.shape.name,
            dict(backlog.shape.fields),
            None if live_wait_ms else backlog.count,
            live_wait_ms or 1000,
        )
        for group in (f"{name}-{number}" for number in range(contracts))
    ]
    command = [*prefix, *contender.command(stage, backlog.shape, jobs)]
    stage.create_topics([topic for job in jobs for topic in (job.validated, job.quarantine)], len(backlog.labels))
    # A developer's own settings must not reach the gate, but for the choice of decoder and of transport.
    env = {key: value for key, value in os.environ.items() if not re.match("GATEKEEPER_(?!DECODER|TRANSPORT)", key)}
    env |= {"GATEKEEPER_TRANSPORT": contender.transport} if contender.transport else {}
    began = time.monotonic()
    child = Child(contender.name, command, stage.folder / f"{name}.log", contender.folder, env)
    try:
        yield Process(child, jobs, began)
    finally:
        child.kill()
        stage.delete_topics(name)


def machine_ticks() -> tuple[int, int]:
    """How long all cores have run, and how long a virtual machine's have waited for their host."""
    user, nice, system, _, _, irq, softirq, stolen = map(int, Path("/proc/stat").read_text().split()[1:9])
    return user + nice + system + irq + softirq, stolen
