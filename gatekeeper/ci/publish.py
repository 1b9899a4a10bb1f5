"""Adding a version to the catalog, whole or not at all, once it may follow the one before it."""

import os
import tempfile
from dataclasses import dataclass, replace
from datetime import date
from pathlib import Path
from typing import Literal

from gatekeeper.ci.diff.review import Review, review
from gatekeeper.contract.catalog import CATALOG_FORMAT, MANIFEST, Catalog, Manifest, digest
from gatekeeper.contract.diagnostics import ContractError, Diagnostic
from gatekeeper.contract.loader import load_contract
from gatekeeper.contract.model import Contract
from gatekeeper.contract.sources import named_files
from gatekeeper.contract.versions import bumped, rank
from gatekeeper.errors import UnusableInput


@dataclass(frozen=True)
class Publication:
    contract: Contract
    outcome: Literal["published", "unchanged", "refused"]
    review: Review | None
    """Against the version before it, where there is one."""


def publish(contract: Contract, catalog: Catalog, today: date) -> Publication:
    """A fix to an older line, such as 1.2.1 after 2.0.0, is held against the newest version below it."""
    versions = catalog.versions(contract.name)
    not_above = [version for version in versions if rank(version) <= rank(contract.version)]
    checked = None
    if versions:
        previous = not_above[-1] if not_above else versions[0]
        checked = review(catalog.entry(contract.name, previous).load(), contract, today)
        if rank(previous) == rank(contract.version):
            return _again(checked)
        if not checked.passed:
            return Publication(contract, "refused", checked)
    _write(contract, catalog.root, today)
    return Publication(contract, "published", checked)


def _again(checked: Review) -> Publication:
    """A pipeline may publish on every merge, so a version that says the same as before is no failure."""
    contract = checked.new
    if not checked.changes:
        return Publication(contract, "unchanged", None)
    found = Diagnostic(
        str(contract.path),
        *contract.place_of(("version",)),
        "already_published",
        f"{contract.label} is in the catalog with other terms, and a published version never changes",
        f"set the version to {bumped(contract.version, checked.needs)}",
    )
    others = [each for each in checked.diagnostics if each.code != "bump_too_small"]
    return Publication(contract, "refused", replace(checked, diagnostics=(found, *others)))


def _write(contract: Contract, root: Path, today: date) -> None:
    own, files = _layout(contract)
    manifest = Manifest(
        format=CATALOG_FORMAT,
        name=contract.name,
        version=contract.version,
        published=today,
        team=contract.owner.team,
        on_call=contract.owner.on_call,
        topic=contract.topics.validated if contract.topics else None,
        description=contract.description,
        deprecated={field.name: field.deprecated.remove_after for field in contract.fields if field.deprecated},
        contract=own,
        files={name: digest(content) for name, content in sorted(files.items())},
    )
    target = root / contract.name / contract.version
    with tempfile.TemporaryDirectory(prefix=".publishing-", dir=root) as scratch:
        # The scratch folder itself is private to its user, and a published one must not be.
        staged = Path(scratch, "version")
        for name, content in files.items():
            (staged / name).parent.mkdir(parents=True, exist_ok=True)
            (staged / name).write_bytes(content)
        (staged / MANIFEST).write_text(manifest.model_dump_json(indent=2) + "\n", encoding="utf-8")
        try:
            load_contract(staged / own)
        except ContractError as error:
            message = f"a copy of {contract.path} would not load: {error.diagnostics[0].message}"
            raise UnusableInput(message, "name each of its files by a plain path from the contract") from None
        target.parent.mkdir(exist_ok=True)
        try:
            # A rename never replaces a folder that holds anything, so of two publishers only one succeeds.
            staged.rename(target)
        except OSError:
            if not target.exists():
                raise
            raise UnusableInput(f"{target} exists already", "if it was published just now, run this again") from None


def _layout(contract: Contract) -> tuple[str, dict[str, bytes]]:
    """The files keep their places around the contract, so that its text need not change."""
    names = [contract.path.name, *named_files(contract.document, contract.path.parent)]
    if absolute := [name for name in names if Path(name).anchor]:
        raise UnusableInput(f"{contract.path} names {absolute[0]}, which only this machine has", "use a relative path")
    folder = contract.path.parent.resolve()
    ups = max(Path(os.path.normpath(name)).parts.count("..") for name in names)
    home = Path(*folder.parts[max(1, len(folder.parts) - ups) :])
    places = [Path(os.path.normpath(home / name)) for name in names]
    if clash := [place for place in places if place.parts[0] in ("..", MANIFEST)]:
        raise UnusableInput(f"{contract.path} names {clash[0]}, which a catalog cannot hold", "rename or move the file")
    files = {place.as_posix(): (folder / name).read_bytes() for place, name in zip(places, names, strict=True)}
    return places[0].as_posix(), files
