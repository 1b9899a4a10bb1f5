"""How far a command has come, shown only on a terminal and gone at the end."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import typer
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

from gatekeeper.files.options import OnProgress
from gatekeeper.wording import printable

QUIET_SECONDS = 0.5
"""A file that is done by then gets no bar."""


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


@contextmanager
def progress_line() -> Iterator[Callable[[str], None]]:
    """For work whose end is not known. Each text replaces the last."""

    def show(text: str) -> None:
        if sys.stderr.isatty():
            typer.echo(f"\r\x1b[K{text}", nl=False, err=True)

    try:
        yield show
    finally:
        show("")
