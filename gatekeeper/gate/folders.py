"""Noticing the contracts that are put into, or taken from, the folders that a process runs."""

import os
from collections.abc import Collection, Sequence
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from gatekeeper.contract.loader import contract_files, load_contract
from gatekeeper.contract.model import Contract
from gatekeeper.contract.sources import EditWatch
from gatekeeper.errors import UnusableInput
from gatekeeper.kafka.threads import in_daemon_thread
from gatekeeper.monitoring.logs import Logger

_LOOK_EVERY_S = 1.0
_RETRY_EVERY_S = 10.0
"""What an unusable file lacks may be another file, such as its profile."""
Changes = tuple[set[Path], list[Contract]]
"""The files whose contracts should stop, or else the contracts to start."""


@dataclass(frozen=True)
class _RefusedFile:
    error: str
    digest: str
    retry_at: float


class FolderWatch:
    """A change counts once it has been seen twice: a file may be half written, or away while an editor saves it."""

    def __init__(self, paths: Sequence[Path], log: Logger) -> None:
        """`paths` are the files and folders that the process was given."""
        self._folders = [path for path in paths if path.is_dir()]
        self._files = [path for path in paths if path not in self._folders]
        self._log = log
        self._look_at = 0.0
        self._looking: Future[Changes] | None = None
        self.is_changing = False
        """Whether a file that may yet be started has been seen."""
        self._absent: set[Path] = set()
        self._edits = EditWatch()
        self._refusals: dict[Path, _RefusedFile] = {}

    @property
    def unusable(self) -> dict[Path, str]:
        return {file: refusal.error.partition("\n")[0] for file, refusal in self._refusals.items()}

    def poll(self, running: Sequence[Contract], stuck: Collection[Path], now: float) -> Changes | None:
        """It never waits: a disk, or the import of a team's module, may take any time.

        A contract that is `stuck`, unable to start, has no gate to reload it. An edit removes it and adds it again.
        """
        if self._looking is None and now >= self._look_at:
            self._look_at, look = now + _LOOK_EVERY_S, partial(self._look, running, stuck, now)
            # A folder that cannot be read just now has not lost its contracts.
            self._looking = in_daemon_thread("folders", look, expected=OSError, otherwise=(set(), []))
        if self._looking is None or not self._looking.done():
            return None
        looked, self._looking = self._looking, None
        self.is_changing = bool(self._edits.digests.keys() - self._refusals.keys())
        return looked.result()

    def _look(self, running: Sequence[Contract], stuck: Collection[Path], now: float) -> Changes:
        absent = {each.path for each in running if self._is_in_a_folder(each.path) and not each.path.exists()}
        gone, self._absent = absent & self._absent, absent
        snapshots = {each.path: each.snapshot for each in running if each.path in stuck}
        taken = {os.path.realpath(each.path) for each in running}
        new = {file: None for file in self._listed() if os.path.realpath(file) not in taken}
        steady = self._edits.steady_edits({**new, **snapshots})
        self._refusals = {file: refusal for file, refusal in self._refusals.items() if file in self._edits.digests}
        if gone:
            return gone, []
        loaded = [contract for file in steady if file not in absent and (contract := self._load(file, now))]
        replaced = {contract.path for contract in loaded} & snapshots.keys()
        return replaced, [] if replaced else loaded

    def refuse(self, file: Path, error: Exception, now: float) -> None:
        before = self._refusals.get(file)
        if before is None or before.error != str(error):
            self._log.error("contract_not_added", file=str(file), error=str(error))
        self._refusals[file] = _RefusedFile(str(error), self._edits.digests[file], now + _RETRY_EVERY_S)

    def _load(self, file: Path, now: float) -> Contract | None:
        refusal = self._refusals.get(file)
        if refusal and refusal.digest == self._edits.digests[file] and now < refusal.retry_at:
            return None
        try:
            return load_contract(file)
        except Exception as error:  # noqa: BLE001 - no new file may end the contracts that run
            self.refuse(file, error, now)
            return None

    def _is_in_a_folder(self, file: Path) -> bool:
        return file not in self._files and any(file.is_relative_to(folder) for folder in self._folders)

    def _listed(self) -> list[Path]:
        files = list(self._files)
        for folder in self._folders:
            # An empty folder is refused only at the start.
            with suppress(UnusableInput, OSError):
                files += contract_files([folder]) if folder.is_dir() else []
        return files
