"""What `gatekeeper check` writes while it works: the file of verdicts, and a progress bar."""

import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

from gatekeeper.cli.writing import drafting, refuse_overwriting
from gatekeeper.files.options import OnProgress
from gatekeeper.wording import printable

QUIET_SECONDS = 0.5
"""A file that is done by then gets no bar."""


@contextmanager
def verdicts_file(path: Path | None, inputs: Sequence[Path]) -> Iterator[TextIO | None]:
    if path is None:
        yield None
        return
    refuse_overwriting(path, "--verdicts", inputs)
    with drafting(path, "--verdicts") as draft, draft.open("a", encoding="utf-8") as stream:
        yield stream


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
