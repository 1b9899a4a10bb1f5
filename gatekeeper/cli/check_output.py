"""What `gatekeeper check` writes while it works: the file of verdicts, and a progress bar."""

import os
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

from gatekeeper.errors import UnusableInput
from gatekeeper.files.options import OnProgress
from gatekeeper.wording import printable

QUIET_SECONDS = 0.5
"""A file that is done by then gets no bar."""


@contextmanager
def verdicts_file(path: Path | None, inputs: Sequence[Path]) -> Iterator[TextIO | None]:
    """It takes its name only once it is complete, so a failure leaves neither half a file nor a lost older one."""
    if path is None:
        yield None
        return
    for other in inputs:
        if path.exists() and other.exists() and path.samefile(other):
            raise UnusableInput(printable(f"--verdicts would overwrite {other}"), "name a new file")
    # A device or a pipe, such as /dev/stdout, must not be replaced.
    direct = path.exists() and (not path.is_file() or path.absolute().is_relative_to("/dev"))
    target = path if direct else path.resolve()
    draft = target if direct else target.with_name(f".{target.name}.{os.getpid()}.tmp")
    try:
        stream = draft.open("a" if direct else "w", encoding="utf-8")
    except OSError as error:
        problem = printable(f"{path}: it cannot be written: {error.strerror}")
        raise UnusableInput(problem, "give --verdicts a file in a folder that exists") from None
    try:
        with stream:
            yield stream
        if not direct:
            draft.replace(target)
    finally:
        if not direct:
            draft.unlink(missing_ok=True)


@contextmanager
def progress_bar(label: str) -> Iterator[OnProgress | None]:
    if not sys.stderr.isatty():
        yield None
        return
    columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn(), TimeRemainingColumn()
    progress = Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False)
    task, start = progress.add_task(printable(label), total=1), time.monotonic()

    def advance(share: float) -> None:
        progress.update(task, completed=share)
        if share < 1 and time.monotonic() - start > QUIET_SECONDS:
            progress.start()

    try:
        yield advance
    finally:
        if progress.live.is_started:
            progress.stop()
