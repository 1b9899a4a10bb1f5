"""Starting a console with all that works behind its pages, and stopping it again."""

import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from wsgiref.types import StartResponse, WSGIEnvironment

from flask import Flask

from gatekeeper.console.access.guard import Access
from gatekeeper.console.access.settings import SignInSettings
from gatekeeper.console.app import RELOADING, console_app
from gatekeeper.console.commands import Invocation
from gatekeeper.console.contract_files import ServedContracts
from gatekeeper.console.evidence.cache import EvidenceCache
from gatekeeper.console.jobs.desk import JobDesk
from gatekeeper.console.watching.lookout import Lookout
from gatekeeper.console.watching.watch import ContractWatch
from gatekeeper.contract.model import Contract
from gatekeeper.errors import UnusableInput
from gatekeeper.http_server import serving
from gatekeeper.kafka.connection import Connection
from gatekeeper.kafka.threads import running_beside
from gatekeeper.monitoring.logs import Logger

_THREADS = 16
_STOP_WITHIN_S = 15.0
_LOOK_EVERY_S, _S_PER_CONTRACT = 1.0, 0.02


@dataclass(frozen=True)
class ConsoleSettings:
    host: str = "127.0.0.1"
    port: int = 9465
    host_names: Sequence[str] = ()
    group: str | None = None
    actions: bool = False
    approve_over: int | None = None
    sign_in: SignInSettings = field(default_factory=SignInSettings)
    connection_words: Sequence[str] = ()
    """The flags that the commands on its pages end with."""
    command_prefix: str | None = None
    paths: Sequence[Path] = ()
    """The files and folders that it follows. Without them, it follows the files of its contracts."""
    describe: bool = True
    """Turn it off for a broker that answers no admin call."""
    gate_is_up: Callable[[], bool] | None = None
    """For a gate in the same process, where the broker cannot say who is in its group."""

    def __post_init__(self) -> None:
        if self.approve_over is not None and not self.actions:
            raise UnusableInput("--approve-over is given, but the console is read-only", "add --actions")


@dataclass(frozen=True)
class RunningConsole:
    address: str
    link: str
    """What to open: the address, or a one-time link that makes its user an operator."""
    warning: str | None


@contextmanager
def serving_console(
    connection: Connection,
    contracts: Sequence[Contract],
    settings: ConsoleSettings,
    log: Logger,
    announce: Callable[[str], None] | None = None,
) -> Iterator[RunningConsole]:
    """`announce` is given a new one-time link whenever the last has been used."""
    host, needs_approval = settings.host, settings.approve_over is not None
    access = Access(
        host,
        settings.host_names,
        settings.sign_in,
        actions=settings.actions,
        approval=needs_approval,
        log=log,
        announce=announce,
    )
    served = ServedContracts(contracts, settings.paths or [each.path for each in contracts], settings.group, log)
    invocation, describe = Invocation(settings.connection_words, settings.command_prefix), settings.describe
    with ExitStack() as stack:
        enter, stop = stack.enter_context, threading.Event()
        lookout = enter(Lookout(connection, served.contracts, settings.group, log, describe, settings.gate_is_up))
        evidence = enter(EvidenceCache(log))
        desk = enter(JobDesk(lookout.watches, log, settings.approve_over, describe)) if settings.actions else None
        site = _Site(lookout, desk, lambda watches: console_app(watches, access, evidence, desk, invocation, log))
        enter(running_beside("contracts", partial(site.follow, served, stop, log), stop, _STOP_WITHIN_S))
        port = enter(serving(site, host, settings.port, threads=_THREADS))
        address = f"http://{f'[{host}]' if ':' in host else host}:{port}/"
        yield RunningConsole(address, access.link(address), access.warning)


@dataclass
class _Site:
    """The app of the contracts as they are now. A change makes a new one, around the same parts."""

    lookout: Lookout
    desk: JobDesk | None
    new_app: Callable[[Mapping[str, ContractWatch]], Flask]

    def __post_init__(self) -> None:
        self._watches = self.lookout.watches
        self._app = self.new_app(self._watches)

    def __call__(self, environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        return self._app(environ, start_response)

    def follow(self, served: ServedContracts, stop: threading.Event, log: Logger) -> None:
        is_due = False
        while not stop.wait(max(_LOOK_EVERY_S, _S_PER_CONTRACT * len(served.contracts))):
            try:
                if is_due := served.follow() or is_due:
                    self._serve(served.contracts)
                    is_due = False
                unusable = served.unusable
                for watch in self._watches.values():
                    watch.has_unusable_edit = watch.contract.path in unusable
            except Exception:
                log.exception("console_reload_failed")

    def _serve(self, contracts: Sequence[Contract]) -> None:
        self.lookout.serve(contracts)
        watches = self.lookout.watches
        self._app.config[RELOADING] = {name for name, old in self._watches.items() if watches.get(name) is not old}
        if self.desk:
            self.desk.serve(watches)
        self._watches, self._app = watches, self.new_app(watches)
