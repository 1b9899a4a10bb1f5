"""One worker's process, as its parent sees it. No call waits for it, so one that is frozen holds nothing up."""

import multiprocessing
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from queue import SimpleQueue

from gatekeeper.gate.workers.messages import Ask, Begin, Farewell, Report

_LAST_WORDS_S = 1.0


def handled_signals() -> tuple[signal.Signals, ...]:
    return signal.SIGTERM, signal.SIGINT, signal.SIGHUP


class WorkerProcess:
    def __init__(
        self,
        arguments: Sequence[str],
        job: object,
        write_log: Callable[[str], None],
        on_report: Callable[["WorkerProcess", Report], None],
    ) -> None:
        """`arguments` are Python's, and get the number of a socket after them. `job` goes by that, as it has secrets.

        The two callbacks are called on a thread of this worker's. Raises OSError if the system has no room for it.
        """
        self.report = Report()
        self.farewell: Farewell | None = None
        self.asked_at: float | None = None
        """Of the question that it has yet to answer."""
        self.silent_s = 0.0
        self.was_told_to_begin = self.was_told_of_stuck = False
        self.is_forgotten = False
        """Its counts are in the totals for good, so a report that comes late would add them again."""
        self._is_writing_log = False
        self._write_log, self._on_report = write_log, on_report
        self._channel, theirs = multiprocessing.Pipe()
        # The mask is inherited, so a Ctrl-C or a SIGHUP cannot end the worker before it has its handlers.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, handled_signals())
        try:
            self._process = subprocess.Popen(
                [sys.executable, "-P", *arguments, str(theirs.fileno())],
                pass_fds=[theirs.fileno()],
                env={**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)},
            )
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
            theirs.close()
        self.pid = self._process.pid
        self._outbox: SimpleQueue[object] = SimpleQueue()
        self._outbox.put(job)
        self._listener = threading.Thread(target=self._listen, name="from worker", daemon=True)
        self._listener.start()
        threading.Thread(target=self._speak, name="to worker", daemon=True).start()

    def begin(self, begin: Begin) -> None:
        self.was_told_to_begin = True
        self._outbox.put(begin)

    def ask(self, ask: Ask, now: float) -> None:
        """One question is open at a time, so they do not pile up for a worker that is frozen."""
        if self.asked_at is None:
            self.asked_at = now
            self.was_told_of_stuck |= any(ask.stuck_elsewhere.values())
            self._outbox.put(ask)

    def count_silence(self, elapsed_s: float) -> None:
        """While nobody reads the log, its answer waits behind a line, which is no fault of the worker's."""
        if self.asked_at is not None and not self._is_writing_log:
            self.silent_s += elapsed_s

    def send_signal(self, number: int) -> None:
        self._process.send_signal(number)

    def exit_code(self) -> int | None:
        """None while it runs, and minus the signal's number if one ended it. By then all that it said is heard."""
        if (code := self._process.poll()) is not None:
            # A process that a team's own check has forked could hold the socket open for good.
            self._listener.join(_LAST_WORDS_S)
            if self._is_writing_log or (self._listener.is_alive() and self._channel.poll()):
                return None
            self._outbox.put(None)
        return code

    def _speak(self) -> None:
        with suppress(OSError):
            while (message := self._outbox.get()) is not None:
                self._channel.send(message)

    def _listen(self) -> None:
        with suppress(EOFError, OSError):
            while True:
                match self._channel.recv():
                    case Report() as report:
                        self._on_report(self, report)
                    case Farewell() as farewell:
                        self.farewell = farewell
                    case line:
                        self._is_writing_log = True
                        with suppress(OSError):
                            self._write_log(line)
                        self._is_writing_log = False
