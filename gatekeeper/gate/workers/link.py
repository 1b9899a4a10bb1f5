"""A worker's line to its parent: it takes the job, answers questions, carries the log, and notices the parent's end."""

import os
import signal
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any

from gatekeeper.errors import EnvironmentFailure, GatekeeperError, NeedsNewProcess, UnusableInput
from gatekeeper.gate.workers.messages import STOP_WITHIN_S, Ask, Begin, Farewell, Report
from gatekeeper.gate.workers.process import handled_signals


class ParentLink:
    """It is made before anything heavy is imported, so that a worker that is loading is not taken for a frozen one."""

    def __init__(self, descriptor: int) -> None:
        os.set_inheritable(descriptor, False)
        self._channel = Connection(descriptor)
        self._sending = threading.Lock()
        self._answering = threading.Lock()
        self._answer: Callable[[Ask], Report] = lambda _: Report()
        self._begin = Begin({}, None)
        self._may_begin = threading.Event()
        self.was_told_to_stop = self.is_orphan = False
        # A Ctrl-C reaches every process of the terminal's job, and it is for the parent to say what follows.
        signal.signal(signal.SIGINT, lambda *_: None)
        signal.signal(signal.SIGHUP, lambda *_: None)
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, handled_signals())
        try:
            self.job: Any = self._channel.recv()
        except (EOFError, OSError):
            sys.exit()
        threading.Thread(target=self._listen, name="parent", daemon=True).start()

    def await_begin(self) -> Begin:
        self._may_begin.wait()
        return self._begin

    def serve(self, answer: Callable[[Ask], Report], stop: Callable[[], None], reload: Callable[[], None]) -> None:
        """Until this is called there is nothing to finish, and SIGTERM ends the process at once."""

        def on_sigterm(*_: object) -> None:
            # systemd signals every process, and then the parent does too. So a second signal is no reason to hurry.
            self.was_told_to_stop = True
            stop()

        self._answer = answer
        signal.signal(signal.SIGTERM, on_sigterm)
        signal.signal(signal.SIGHUP, lambda *_: reload())

    def take_leave(self, *, halted: bool = False, failure: GatekeeperError | None = None) -> None:
        self._report(Ask({}))
        if failure:
            # Not every class can be unpickled, and some would have the parent import a heavy module.
            kinds = UnusableInput, NeedsNewProcess, EnvironmentFailure
            failure = next((kind for kind in kinds if isinstance(failure, kind)), EnvironmentFailure)(str(failure))
        self._send(Farewell(self.was_told_to_stop, halted, failure))

    def write(self, line: str) -> None:
        """The log's stream. Processes that shared one would mix their long lines, or leave half of one as they die."""
        if not self._send(line):
            sys.stderr.write(line)

    def flush(self) -> None:
        sys.stderr.flush()

    def isatty(self) -> bool:
        return sys.stderr.isatty()

    def _send(self, message: object) -> bool:
        with self._sending, suppress(OSError):
            self._channel.send(message)
            return True
        return False

    def _report(self, ask: Ask) -> None:
        """In one piece, or an older report could overtake a newer one, and its counts would seem to have fallen."""
        with self._answering:
            self._send(self._answer(ask))

    def _listen(self) -> None:
        with suppress(EOFError, OSError):
            while True:
                message = self._channel.recv()
                if isinstance(message, Begin):
                    self._begin = message
                    self._may_begin.set()
                else:
                    self._report(message)
        # The socket closes however the parent ends. The alarm has no handler, so it ends a stop that hangs.
        self.is_orphan = True
        signal.alarm(int(STOP_WITHIN_S) + 2)
        signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)
