"""Threads whose work may never return, and which hold up neither each other nor the process's exit."""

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
    errors: list[BaseException] = []

    def run() -> None:
        try:
            work()
        except BaseException as error:  # noqa: BLE001 (the waiter gets it)
            errors.append(error)

    def wait() -> None:
        thread.join()
        # A future would keep the error, whose frames keep the future: a cycle that holds all that the work had.
        if errors:
            raise errors.pop()

    thread = threading.Thread(target=run, name=name, daemon=True)
    thread.start()
    return wait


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


class Turns:
    """Lets one thread work at a time. One that takes too long, as a team's own check may, holds up the others once."""

    def __init__(self, longest_s: float) -> None:
        self._longest_s, self._free = longest_s, threading.Condition()
        self._holder: object = None

    @contextmanager
    def taken(self) -> Iterator[None]:
        mine = object()
        with self._free:
            while (holder := self._holder) and (self._free.wait(self._longest_s) or self._holder is not holder):
                continue
            self._holder = mine
        try:
            yield
        finally:
            with self._free:
                if self._holder is mine:
                    self._holder = None
                    self._free.notify()
