"""Starting a console with all that works behind its pages, and stopping it again."""

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from wsgiref.types import StartResponse, WSGIEnvironment

from flask import Flask

from gatekeeper.console.access.guard import Access
from gatekeeper.console.access.settings import SignInSettings
from gatekeeper.console.app import IS_RELOADING, console_app
from gatekeeper.console.commands import Invocation
from gatekeeper.console.contract_files import ServedContracts
from gatekeeper.console.evidence.cache import EvidenceCache
from gatekeeper.console.jobs.desk import JobDesk
from gatekeeper.console.jobs.runner import JobTurns
from gatekeeper.console.watching.lookout import Lookout
from gatekeeper.contract.model import Contract
from gatekeeper.errors import UnusableInput
from gatekeeper.http_server import serving
from gatekeeper.kafka.connection import Connection
from gatekeeper.monitoring.logs import Logger

_THREADS = 16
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
    site = _Site(connection, served, settings, access, log)
    with site.open(), serving(site, host, settings.port, threads=_THREADS) as port:
        address = f"http://{f'[{host}]' if ':' in host else host}:{port}/"
        yield RunningConsole(address, access.link(address), access.warning)


class _Site:
    """The app and all that works behind it. A change of contracts replaces them whole, and only sessions last."""

    def __init__(
        self, connection: Connection, served: ServedContracts, settings: ConsoleSettings, access: Access, log: Logger
    ) -> None:
        self._connection, self._served, self._settings, self._access, self._log = (
            connection,
            served,
            settings,
            access,
            log,
        )
        self._parts, self._turns = ExitStack(), JobTurns()
        self._stop = threading.Event()
        self._app: Flask

    def __call__(self, environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        return self._app(environ, start_response)

    @contextmanager
    def open(self) -> Iterator[None]:
        with self._parts:
            self._start()
            follower = threading.Thread(target=self._follow, name="contracts", daemon=True)
            follower.start()
            try:
                yield
            finally:
                self._stop.set()
                follower.join()

    def _start(self) -> None:
        settings, log, enter = self._settings, self._log, self._parts.enter_context
        contracts, describe = self._served.contracts, settings.describe
        watches = enter(
            Lookout(self._connection, contracts, settings.group, log, describe, settings.gate_is_up)
        ).watches
        evidence = enter(EvidenceCache(log))
        desk = enter(JobDesk(watches, self._turns, log, settings.approve_over, describe)) if settings.actions else None
        invocation = Invocation(settings.connection_words, settings.command_prefix)
        self._app = console_app(watches, self._access, evidence, desk, invocation, log)

    def _follow(self) -> None:
        is_due = False
        while not self._stop.wait(max(_LOOK_EVERY_S, _S_PER_CONTRACT * len(self._served.contracts))):
            try:
                if is_due := self._served.follow() or is_due:
                    # The old parts go first, so that no job runs twice and no index is in memory twice.
                    self._app.config[IS_RELOADING] = True
                    self._parts.close()
                    self._start()
                    is_due = False
            except Exception:  # noqa: BLE001 - the pages say that it is loading, and the next turn tries again
                self._log.exception("console_reload_failed")
