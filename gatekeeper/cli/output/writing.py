"""Writing a command's result to the file that a flag names."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from gatekeeper.errors import UnusableInput
from gatekeeper.wording import printable


def refuse_overwriting(path: Path | None, flag: str, inputs: Iterable[Path | None]) -> None:
    if path is None:
        return
    for other in filter(None, inputs):
        if path.resolve() == other.resolve() or (path.exists() and other.exists() and path.samefile(other)):
            raise UnusableInput(printable(f"{flag} would overwrite {other}"), "name another file")


@contextmanager
def drafting(path: Path, flag: str, *, private: bool = False) -> Iterator[Path]:
    """Where to write. It takes the file's name once complete, so a failure leaves no half file and loses no older one.

    A device or a pipe, such as /dev/stdout, is yielded itself. A `private` file is for its owner's eyes only.
    """
    if path.exists() and not path.is_dir() and (not path.is_file() or path.absolute().is_relative_to("/dev")):
        yield path
        return
    target = path.resolve()
    draft = target.parent / f".{target.name}.{os.getpid()}.tmp"
    try:
        if target.is_dir():
            raise IsADirectoryError(0, "Is a directory")
        draft.touch(0o600 if private else 0o666)
    except OSError as error:
        problem = printable(f"{path} cannot be written: {error.strerror}")
        raise UnusableInput(problem, f"give {flag} a file in a folder that exists") from None
    try:
        yield draft
        if private or target.exists():
            draft.chmod(0o600 if private else target.stat().st_mode)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def write_file(path: Path, pieces: Iterable[bytes], flag: str) -> None:
    # Appending, since standard output may be a file that holds something already.
    with drafting(path, flag) as draft, draft.open("ab") as stream:
        stream.writelines(pieces)
