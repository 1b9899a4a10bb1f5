"""The files that a contract was loaded from, and whether they have changed since."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Snapshot:
    files: tuple[Path, ...] = ()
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
