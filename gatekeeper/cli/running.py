"""What `gatekeeper run` was asked, and the gates that follow from it, alike in a single process and a worker."""

import gc
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from gatekeeper.contract.model import Contract
    from gatekeeper.gate.runner import GateRunner
    from gatekeeper.kafka.connection import Connection
    from gatekeeper.kafka.run_settings import Settings, Start
    from gatekeeper.monitoring.logs import Logger

_OBJECTS_BEFORE_COLLECTING = 100_000
"""More than a batch of Protobuf or JSON is parsed into, so that those are gone before the collector looks at them."""


@dataclass(frozen=True)
class RunRequest:
    """The flags as they were given. It takes no heavy library to hold them, only to act on them."""

    contracts: Sequence[Path]
    catalog: Path | None
    group: str | None
    start: str
    until_end: bool
    shadow: bool
    register_schemas: bool
    breaker: int | None
    wait: bool
    console_url: str | None
    as_json: bool
    log_level: int

    def load(self, only: Sequence[Path] | None = None) -> tuple[list[Path], list["Contract"]]:
        """The files and folders to follow, and the contracts that are in them, or in `only` these files."""
        from gatekeeper.contract.catalog import published_files
        from gatekeeper.contract.loader import load_contracts

        paths = published_files(list(self.contracts), self.catalog)
        return paths, load_contracts(paths if only is None else only)

    def settings(self, worker: str | None = None) -> "Settings":
        from gatekeeper.kafka.run_settings import Settings
        from gatekeeper.quarantine.filters import parse_time_ms

        start = self.start
        first: Start = (
            "earliest" if start == "earliest" else "latest" if start == "latest" else parse_time_ms(start, "--start")
        )
        switches = self.until_end, self.shadow, self.register_schemas, self.breaker, self.wait
        return Settings(self.group, first, *switches, console_url=self.console_url, worker=worker)


@contextmanager
def ready_to_run(runner: "GateRunner", connection: "Connection", settings: "Settings", log: "Logger") -> Iterator[None]:
    """Tunes the garbage collector, and watches the quarantine beside the gates for the length of the block."""
    from gatekeeper.quarantine.backlog_watch import watching_backlog
    from gatekeeper.quarantine.retention import watching_expiry

    # What start-up allocated stays for good. Left in, it makes each full collection take tens of milliseconds.
    gc.freeze()
    gc.set_threshold(_OBJECTS_BEFORE_COLLECTING)
    watched = runner.metrics, connection, settings, log
    with watching_expiry(*watched), watching_backlog(*watched):
        yield
