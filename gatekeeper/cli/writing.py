"""Writing a command's result to the file that a flag names."""

import os
from collections.abc import Iterable
from pathlib import Path

from gatekeeper.errors import UnusableInput
from gatekeeper.wording import printable


def refuse_overwriting(path: Path | None, flag: str, inputs: Iterable[Path | None]) -> None:
    for other in filter(None, inputs) if path else ():
        if path and (path.resolve() == other.resolve() or (path.exists() and other.exists() and path.samefile(other))):
            raise UnusableInput(printable(f"{flag} would overwrite {other}"), "name another file")


def write_file(path: Path, data: bytes, flag: str) -> None:
    """The file takes its name only once it is complete. A device or a pipe is written to, not replaced."""
    target = path.resolve()
    draft = target.with_name(f".{target.name}.{os.getpid()}.tmp") if target.name else target
    try:
        if path.exists() and (not path.is_file() or path.absolute().is_relative_to("/dev")):
            with path.open("ab") as stream:
                stream.write(data)
            return
        try:
            draft.write_bytes(data)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except (FileNotFoundError, IsADirectoryError, NotADirectoryError, PermissionError) as error:
        problem = printable(f"{path} cannot be written: {error.strerror}")
        raise UnusableInput(problem, f"give {flag} a file in a folder that exists") from None
