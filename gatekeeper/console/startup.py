"""Starting a console with all that works behind its pages, and stopping it again."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace

from gatekeeper.console.access.guard import Access
from gatekeeper.console.access.settings import SignInSettings
from gatekeeper.console.app import console_app
from gatekeeper.console.commands import Invocation
from gatekeeper.console.evidence.cache import EvidenceCache
from gatekeeper.console.jobs.desk import JobDesk
from gatekeeper.console.watching.lookout import Lookout
from gatekeeper.contract.model import Contract
from gatekeeper.errors import UnusableInput
from gatekeeper.http_server import serving
from gatekeeper.kafka.connection import Connection
from gatekeeper.monitoring.logs import Logger

_THREADS = 16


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
    describe: bool = True
    """Turn it off for a broker that answers no admin call."""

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
    _require_distinct_names(contracts)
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
    # The commands on its pages are run from any folder.
    placed = [replace(contract, path=contract.path.absolute()) for contract in contracts]
    with ExitStack() as stack:
        watches = stack.enter_context(Lookout(connection, placed, settings.group, log, settings.describe)).watches
        evidence = stack.enter_context(EvidenceCache(log))
        desk = None
        if settings.actions:
            desk = stack.enter_context(JobDesk(watches, log, settings.approve_over, settings.describe))
        invocation = Invocation(settings.connection_words, settings.command_prefix)
        app = console_app(watches, access, evidence, desk, invocation, log)
        port = stack.enter_context(serving(app, host, settings.port, threads=_THREADS))
        address = f"http://{f'[{host}]' if ':' in host else host}:{port}/"
        yield RunningConsole(address, access.link(address), access.warning)


def _require_distinct_names(contracts: Sequence[Contract]) -> None:
    seen: dict[str, Contract] = {}
    for contract in contracts:
        if (other := seen.setdefault(contract.name, contract)) is not contract:
            problem = f"{other.path} and {contract.path} are both named {contract.name}"
            raise UnusableInput(problem, "leave one out, or rename it")
