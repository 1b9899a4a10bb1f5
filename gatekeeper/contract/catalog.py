"""The catalog: a folder with every published version of every contract, which are found by name and pin.

NAME/VERSION holds the contract and the files that it names, byte for byte, and a manifest with their digests.
"""

import hashlib
import json
from dataclasses import dataclass
from datetime import date
from pathlib import Path

from pydantic import BaseModel, ConfigDict, ValidationError

from gatekeeper.charsets import read_text
from gatekeeper.contract.diagnostics import ContractError
from gatekeeper.contract.loader import load_contract
from gatekeeper.contract.model import Contract
from gatekeeper.contract.versions import is_version, rank, selects
from gatekeeper.errors import GatekeeperError, UnusableInput
from gatekeeper.limits import MAX_CONTRACT_BYTES
from gatekeeper.wording import did_you_mean, listing, printable

CATALOG_FORMAT = 1
MANIFEST = "published.json"
_RESTORE = "restore it from the catalog's history, and publish a change as a new version"


class CatalogError(ContractError):
    """The catalog has no such contract, or what it has cannot be trusted."""

    def __init__(self, message: str, hint: str) -> None:
        GatekeeperError.__init__(self, printable(message), printable(hint))
        self.diagnostics = ()


class Manifest(BaseModel):
    """It repeats what a listing shows, so that listing a catalog loads no contract and runs nobody's code."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    format: int
    name: str
    version: str
    published: date
    team: str
    on_call: str | None = None
    topic: str | None = None
    description: str | None = None
    deprecated: dict[str, date | None] = {}
    """Each deprecated field, and the day after which it may go."""
    contract: str
    files: dict[str, str]
    """The SHA-256 of each file, by its path in the version's folder."""


@dataclass(frozen=True)
class Published:
    folder: Path
    manifest: Manifest

    @property
    def path(self) -> Path:
        return self.folder / self.manifest.contract

    def load(self) -> Contract:
        return load_contract(self.verified_path())

    def verified_path(self) -> Path:
        for name in {self.manifest.contract, *self.manifest.files}:
            file = self.folder / name
            if not file.is_file():
                raise CatalogError(f"{file} was published, and is gone", _RESTORE)
            if digest(file.read_bytes()) != self.manifest.files.get(name):
                raise CatalogError(f"{file} has changed since it was published", _RESTORE)
        return self.path


class Catalog:
    def __init__(self, root: Path) -> None:
        if not root.is_dir():
            raise CatalogError(f"there is no catalog at {root}", "name the folder that `gatekeeper publish` wrote to")
        self.root = root

    def names(self) -> list[str]:
        return sorted(folder.name for folder in _folders(self.root) if self.versions(folder.name))

    def versions(self, name: str) -> list[str]:
        """Oldest first. The name is looked for among the folders, and so is never taken for a path."""
        homes = [folder for folder in _folders(self.root) if folder.name == name]
        found = [inner for home in homes for inner in _folders(home) if (inner / MANIFEST).is_file()]
        return sorted((folder.name for folder in found if is_version(folder.name)), key=rank)

    def find(self, name: str, pin: str | None) -> Published:
        """The newest version that the pin selects. Without a pin, the newest that is not a pre-release."""
        versions = self.known_versions(name)
        if pin is not None and not is_version(pin):
            raise CatalogError(f"{pin!r} is not a pin", "write a version or its start: 2, 2.1 or 2.1.0")
        fitting = [each for each in versions if (rank(each)[1] if pin is None else selects(pin, each))]
        if not fitting:
            wanted = f"release of {name}" if pin is None else f"{name}@{pin}"
            raise CatalogError(
                f"the catalog at {self.root} has no {wanted}: it was never published, or has been withdrawn",
                f"it has {listing(versions[::-1])}; pin one of those, or update your copy of the catalog",
            )
        return self.entry(name, fitting[-1])

    def known_versions(self, name: str) -> list[str]:
        if versions := self.versions(name):
            return versions
        names = self.names()
        hint = did_you_mean(name, names, f"it has {listing(names) or 'nothing'}; `gatekeeper publish` adds one")
        raise CatalogError(f"the catalog at {self.root} has no contract named {name}", hint)

    def entry(self, name: str, version: str) -> Published:
        file = self.root / name / version / MANIFEST
        try:
            data = json.loads(read_text(file, MAX_CONTRACT_BYTES))
        except (ValueError, RecursionError) as error:
            raise CatalogError(f"{file} is damaged: {error}", _RESTORE) from None
        stated = data.get("format") if isinstance(data, dict) else None
        if isinstance(stated, int) and stated > CATALOG_FORMAT:
            message = f"{file} has format {stated}, and this release reads up to {CATALOG_FORMAT}"
            raise CatalogError(message, "upgrade Gatekeeper")
        try:
            manifest = Manifest.model_validate(data)
        except ValidationError as failure:
            first = failure.errors()[0]
            place = ".".join(map(str, first["loc"])) or "its top"
            raise CatalogError(f"{file} is damaged at {place}: {first['msg']}", _RESTORE) from None
        if (manifest.name, manifest.version) != (name, version):
            raise CatalogError(f"{file.parent} holds {manifest.name}@{manifest.version}", _RESTORE)
        if any(Path(each).anchor or ".." in Path(each).parts for each in (manifest.contract, *manifest.files)):
            raise CatalogError(f"{file} names a file outside its folder", _RESTORE)
        return Published(file.parent, manifest)


def published_files(arguments: list[Path], root: Path | None) -> list[Path]:
    """The contracts that `run` is given. With a catalog they are names, and only what is published is found."""
    if root is None:
        for argument in arguments:
            if "@" in argument.name and not argument.exists() and argument.suffix not in (".yaml", ".yml"):
                raise UnusableInput(f"{argument} is not a file", "for a published contract, add --catalog FOLDER")
        return arguments
    files = []
    for argument in arguments:
        name, _, pin = str(argument).partition("@")
        if not pin:
            raise UnusableInput(
                f"{argument} is not NAME@VERSION", "with --catalog, name a version, such as rides@2.1.0"
            )
        files.append(Catalog(root).find(name, pin).verified_path())
    return files


def is_published_in(root: Path, file: Path) -> bool:
    folders = file.resolve().parents
    return any(folder.parent.parent == root.resolve() and (folder / MANIFEST).exists() for folder in folders)


def verify_if_published(contract: Contract) -> None:
    """Raises CatalogError where the contract's file lies in a catalog, and is not what was published."""
    for folder in contract.path.absolute().parents:
        if is_version(folder.name) and folder.parent.name == contract.name and (folder / MANIFEST).is_file():
            Catalog(folder.parent.parent).entry(contract.name, folder.name).verified_path()


def digest(content: bytes) -> str:
    """Line ends are left out of it, since git may change them when it checks a catalog out."""
    return hashlib.sha256(content.replace(b"\r\n", b"\n")).hexdigest()


def _folders(parent: Path) -> list[Path]:
    return [child for child in parent.iterdir() if child.is_dir() and not child.name.startswith(".")]
