"""Threads that take turns at long work, so that no piece of it holds up the rest."""

import threading
from collections import deque
from collections.abc import Callable, Iterator

from gatekeeper.monitoring.logs import Logger

Chore = Callable[[], Iterator[None]]
"""It yields wherever another may have a turn, holding no lock and no reader."""


class ChoreLane:
    def __init__(self, name: str, threads: int, log: Logger) -> None:
        self._log = log
        self._changed = threading.Condition()
        self._queue: deque[Chore] = deque()
        self._begun: dict[Chore, Iterator[None]] = {}
        self._again: set[Chore] = set()
        self._is_stopping = False
        self._threads = [threading.Thread(target=self._work, name=name, daemon=True) for _ in range(threads)]

    def start(self) -> None:
        for thread in self._threads:
            thread.start()

    def ask(self, chore: Chore, *, urgent: bool = False) -> None:
        """One that is under way is done once more afterwards. An urgent one goes to the front of the queue."""
        with self._changed:
            if chore in self._begun:
                self._again.add(chore)
            elif urgent and chore in self._queue:
                self._queue.remove(chore)
                self._queue.appendleft(chore)
            elif chore not in self._queue:
                (self._queue.appendleft if urgent else self._queue.append)(chore)
                self._changed.notify()

    def stop(self) -> None:
        """Returns at once."""
        with self._changed:
            self._is_stopping = True
            self._changed.notify_all()

    def join(self) -> None:
        for thread in self._threads:
            thread.join()

    def _work(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._queue or self._is_stopping)
                if self._is_stopping:
                    return
                chore = self._queue.popleft()
                steps = self._begun[chore] = self._begun.get(chore) or chore()
            has_more = self._step(steps)
            with self._changed:
                if not has_more:
                    del self._begun[chore]
                if has_more or chore in self._again:
                    self._queue.append(chore)
                if not has_more:
                    self._again.discard(chore)

    def _step(self, steps: Iterator[None]) -> bool:
        try:
            next(steps)
        except StopIteration:
            return False
        except Exception:  # noqa: BLE001 - the thread has other contracts to serve
            self._log.exception("watch_failed")
            return False
        return True
