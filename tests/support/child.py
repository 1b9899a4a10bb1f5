"""Runs a process that writes to a file and cannot outlive the tests."""

import secrets
import signal
import socket
import subprocess
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TypeVar

from tests.support.waiting import wait_until

T = TypeVar("T")

_ports_given: set[int] = set()


def free_port() -> int:
    """Find a loopback port below the ephemeral range, where no outgoing connection can take it during a restart."""
    for _ in range(200):
        port = 20_000 + secrets.randbelow(12_000)  # `random` may be seeded alike in two test runs
        if port in _ports_given:
            continue
        with socket.socket() as probe:
            try:
                probe.bind(("127.0.0.1", port))
            except OSError:
                continue
        _ports_given.add(port)
        return port
    raise OSError("no free loopback port between 20000 and 32000")


class Child:
    """Starts at once. Standard output and error are appended to `log_file`."""

    def __init__(
        self,
        name: str,
        command: Sequence[str | Path],
        log_file: Path,
        cwd: Path | None = None,
        env: Mapping[str, str] | None = None,
    ) -> None:
        self._name = name
        self._log_file = log_file
        # In sessions of their own, neither process sees a terminal's Ctrl-C, so their owner decides how they end.
        with log_file.open("ab") as log:
            self._process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, cwd=cwd, env=env, start_new_session=True
            )
        self.pid = self._process.pid
        # The pipe closes however this process ends, even by SIGKILL, which no exit handler would see.
        self._watchdog = subprocess.Popen(
            ["sh", "-c", f"read -r _; kill -9 {self.pid}"],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )

    @property
    def output(self) -> str:
        return self._log_file.read_text(errors="replace")

    @property
    def running(self) -> bool:
        if self._process.poll() is None:
            return True
        self._dismiss_watchdog()
        return False

    def signal(self, number: int) -> None:
        if self.running:
            self._process.send_signal(number)

    def wait(self, timeout: float = 60.0) -> int:
        """Return the exit code, which is minus the signal's number for a process that a signal ended."""
        try:
            code = self._process.wait(timeout)
        except subprocess.TimeoutExpired:
            raise TimeoutError(self._with_tail(f"{self._name} still runs after {timeout:g} s")) from None
        self._dismiss_watchdog()
        return code

    def terminate(self, timeout: float = 30.0) -> int:
        """Send SIGTERM and return the exit code."""
        self.signal(signal.SIGTERM)
        return self.wait(timeout)

    def kill(self) -> int:
        self.signal(signal.SIGKILL)
        return self.wait()

    def wait_for(self, condition: Callable[[], T], timeout: float = 30.0, what: str = "the condition") -> T:
        """Like `wait_until`, but give up as soon as the process has ended, and show the end of its output."""

        def met() -> T:
            # Asked first, so that what a process did just before it ended still counts.
            was_running = self.running
            value = condition()
            if not value and not was_running:
                ending = f"{self._name} exited with {self._process.returncode} during the wait for {what}"
                raise ChildProcessError(self._with_tail(ending))
            return value

        try:
            return wait_until(met, timeout, what)
        except TimeoutError as error:
            raise TimeoutError(self._with_tail(str(error))) from None

    def _with_tail(self, problem: str) -> str:
        return "\n".join([f"{problem}; the output of {self._name} ends:", *self.output.splitlines()[-40:]])

    def _dismiss_watchdog(self) -> None:
        # The child's process id may be given to another process from here on.
        self._watchdog.kill()
        self._watchdog.wait()
        self._watchdog.stdin.close()
