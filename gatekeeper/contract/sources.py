"""The files that a contract is made of, and whether they have changed since it was loaded."""

import ast
import hashlib
import warnings
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from gatekeeper.contract.document import Document


@dataclass(frozen=True)
class Snapshot:
    files: tuple[Path, ...] = ()
    """The contract's own file first."""
    digest: str = ""
    """Of their content when they were loaded."""

    @classmethod
    def of(cls, path: Path, content: bytes, others: Iterable[Path]) -> "Snapshot":
        """`content` is read before the contract is parsed, so that an edit in between shows as a change."""
        files = tuple(others)
        return cls((path, *files), _digest([content, *map(content_of, files)]))

    def digest_now(self) -> str:
        """Links are followed, so one that is swapped counts as an edit."""
        return _digest(map(content_of, self.files))


class EditWatch:
    """An edit counts once two looks in a row have found it, since a file may be half written."""

    def __init__(self) -> None:
        self.digests: dict[Path, str] = {}
        """Of the files that differed from their snapshots at the last look."""

    def steady_edits(self, snapshots: Mapping[Path, Snapshot | None]) -> list[Path]:
        """A file that has no snapshot is new, which is an edit too."""
        before, found = self.digests, {}
        for file, given in snapshots.items():
            snapshot = given or Snapshot((file,))
            if (digest := snapshot.digest_now()) != snapshot.digest:
                found[file] = digest
        self.digests = found
        return [file for file, digest in found.items() if before.get(file) == digest]


def content_of(file: Path, most_bytes: int = 2**26) -> bytes:
    """Empty where there is no such file. Reading a pipe would leave nothing for the parser."""
    try:
        if not file.is_file():
            return b""
        with file.open("rb") as opened:
            return opened.read(most_bytes)
    except (OSError, ValueError):
        return b""


def _digest(contents: Iterable[bytes]) -> str:
    return hashlib.blake2b(b"\0".join(contents), digest_size=8).hexdigest()


def named_files(document: Document, folder: Path) -> list[str]:
    """All but the contract's own, as paths from its folder."""
    files = [name for reader in document.reader_schemas if reader.file for name in (reader.file, *reader.references)]
    return [*files, *filter(None, [document.profile]), *team_modules(document, folder)]


def team_modules(document: Document, folder: Path) -> dict[str, bytes]:
    return modules_beside(document.pandera, lambda name: _bytes_of(folder / name)) if document.pandera else {}


def modules_beside(reference: str, read: Callable[[str], bytes | None]) -> dict[str, bytes]:
    """The module of a `pandera` key and all that it imports, as far as `read` finds them in the contract's folder."""
    found: dict[str, bytes] = {}
    waiting, seen = [reference.partition(":")[0].removesuffix(".py")], set()
    while waiting:
        module = waiting.pop()
        if module in seen or not module:
            continue
        seen.add(module)
        package, stem = module.rpartition(".")[0], module.replace(".", "/")
        waiting.append(package)
        for file, home in ((f"{stem}.py", package), (f"{stem}/__init__.py", module)):
            if (source := read(file)) is not None:
                found[file] = source
                waiting += _imports(source, home)
    return found


def _imports(source: bytes, package: str) -> list[str]:
    try:
        with warnings.catch_warnings(action="ignore"):
            nodes = list(ast.walk(ast.parse(source)))
    except (SyntaxError, ValueError):
        return []
    modules = [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    for node in nodes:
        if isinstance(node, ast.ImportFrom):
            steps = package.split(".")
            start = steps[: len(steps) - node.level + 1] if node.level else []
            modules += [".".join(filter(None, [*start, node.module, alias.name])) for alias in node.names]
    return modules


def _bytes_of(file: Path) -> bytes | None:
    return file.read_bytes() if file.is_file() else None
