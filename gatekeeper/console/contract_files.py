"""The contracts that a console serves, as their files are edited, added and removed.

Gates follow their files too. A console that did not would release records by rules that no longer hold, and go on
showing a field that has become sensitive.
"""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from gatekeeper.contract.loader import contract_files, load_contract
from gatekeeper.contract.model import Contract
from gatekeeper.contract.sources import EditWatch
from gatekeeper.errors import UnusableInput
from gatekeeper.kafka.run_settings import group_name, topics_of
from gatekeeper.monitoring.logs import Logger


class ServedContracts:
    def __init__(self, contracts: Sequence[Contract], paths: Sequence[Path], group: str | None, log: Logger) -> None:
        """`contracts` were loaded from `paths`, which are files and folders."""
        self._paths = [*map(_whole_path, paths)]
        self._served = {_whole_path(each.path): replace(each, path=_whole_path(each.path)) for each in contracts}
        self._group, self._log = group, log
        self._listed: list[Path] = []
        self._edits = EditWatch()
        self._errors: dict[Path, str] = {}

    @property
    def contracts(self) -> list[Contract]:
        return [*self._served.values()]

    @property
    def unusable(self) -> set[Path]:
        """The files that do not load as they are now."""
        return {*self._errors}

    def follow(self) -> bool:
        """Whether `contracts` has changed. A file that may be half written has to look the same at two calls."""
        try:
            files = contract_files(self._paths)
        except (UnusableInput, OSError):
            # A folder that is empty or unreadable is more likely being replaced than retired.
            return False
        before, self._listed = self._listed, files
        served = {file: self._served[file] for file in files if file in self._served}
        edited = self._edits.steady_edits({file: served[file].snapshot if file in served else None for file in files})
        if before != files or edited != [*self._edits.digests]:
            return False
        self._errors = {file: error for file, error in self._errors.items() if file in edited}
        for file in edited:
            if loaded := self._load(file, served):
                served[file] = loaded
        if not served or served == self._served:
            return False
        self._served = served
        return True

    def _load(self, file: Path, served: dict[Path, Contract]) -> Contract | None:
        """None where it is of no use. The last version then stays in force, as it does in a gate."""
        try:
            contract = load_contract(file)
            topics_of(contract)
            group_name(contract, self._group)
            for other in served.values():
                if other.name == contract.name and other.path != file:
                    raise UnusableInput(f"{other.path} is named {contract.name} too", "rename one")
        except Exception as error:  # noqa: BLE001 - a team's module may raise anything, and must not end the console
            if self._errors.get(file) != str(error):
                self._log.error("contract_reload_failed", file=str(file), error=str(error))
            self._errors[file] = str(error)
            return None
        self._errors.pop(file, None)
        self._log.info("contract_reloaded", contract=contract.name, version=contract.version)
        return contract


def _whole_path(path: Path) -> Path:
    """The commands on pages are run from any folder. Links stay, since a ConfigMap swaps them to change a file."""
    climbed = len(path.parts) - path.parts[::-1].index("..") if ".." in path.parts else 0
    return Path(*path.parts[:climbed]).resolve().joinpath(*path.parts[climbed:])
