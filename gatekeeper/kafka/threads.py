"""Runs a call that may never return, without holding up the caller or the process's exit."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from typing import TypeVar

_Result = TypeVar("_Result")


def in_daemon_thread(
    name: str, work: Callable[[], _Result], *, expected: type[Exception], otherwise: _Result
) -> Future[_Result]:
    """The result is `otherwise` if the work raises. Python prints the traceback of any error but the expected one.

    An executor would not do, since the interpreter waits for its threads when it exits.
    """
    future: Future[_Result] = Future()
    # A waiter that times out cancels what it waited for, unless that is running.
    future.set_running_or_notify_cancel()

    def run() -> None:
        result = otherwise
        try:
            with suppress(expected):
                result = work()
        finally:
            future.set_result(result)

    threading.Thread(target=run, name=name, daemon=True).start()
    return future


def begun_beside(name: str, work: Callable[[], None]) -> Callable[[], None]:
    """Returns a call that waits for the work, and raises whatever that has raised."""
    future: Future[None] = Future()

    def run() -> None:
        try:
            future.set_result(work())
        except BaseException as error:  # noqa: BLE001 (the waiter gets it)
            future.set_exception(error)

    threading.Thread(target=run, name=name, daemon=True).start()
    return future.result


@contextmanager
def running_beside(name: str, run: Callable[[], None], stop: threading.Event, within_s: float = 2.0) -> Iterator[None]:
    """Runs a loop for the length of the block. One that is stuck in a call when `stop` is set is left behind."""
    thread = threading.Thread(target=run, name=name, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join(within_s)
