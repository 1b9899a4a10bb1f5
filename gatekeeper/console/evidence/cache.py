"""Evidence and escapes for pages that are asked for again and again: read in the background, and kept."""

import math
import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Hashable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Generic, Self, TypeVar

from gatekeeper.console.evidence.escapes import EscapeView, escape_view
from gatekeeper.console.evidence.reading import Evidence, EvidenceReader
from gatekeeper.errors import GatekeeperError
from gatekeeper.monitoring.logs import Logger
from gatekeeper.quarantine.episode_names import WholeEpisode
from gatekeeper.quarantine.inspect.summary import Problem, Summary

if TYPE_CHECKING:
    from gatekeeper.console.watching.watch import ContractWatch

_Value = TypeVar("_Value")
_MOST_ENTRIES = 32
_REST_PER_WORK = 4
"""After a reading, none of the same starts for this many times as long as it took."""
_UNEXPECTED = "the console failed, and its log says how"


@dataclass(frozen=True)
class Pace:
    """How long a value is kept before it is read again, if anyone asks."""

    changing_s: float
    """While it is open, has changed, or could not be read."""
    settled_s: float
    """Otherwise. More records follow an episode that has ended, and older ones expire."""


@dataclass(frozen=True)
class Reading(Generic[_Value]):
    value: _Value | None = None
    failure: str | None = None
    """In plain words. A value beside it is incomplete or, in what `Refresher.latest` gives, may be an earlier one."""
    is_old: bool = False


@dataclass
class _Slot(Generic[_Value]):
    reading: Reading[_Value] | None = None
    stamp: Hashable = None
    read_at: float = -math.inf
    took_s: float = 0.0
    work: Future[None] | None = None


class _Closing(Exception):
    """Ends a reading that nobody waits for any more."""


class Refresher(Generic[_Value]):
    """Keeps the latest value of a few keys. Each is read by one thread at a time, however many ask."""

    def __init__(self, name: str, threads: int, pace: Pace, log: Logger, clock: Callable[[], float]) -> None:
        self._name, self._pace, self._log, self._clock = name, pace, log, clock
        self._pool = ThreadPoolExecutor(threads, name)
        self._slots: OrderedDict[Hashable, _Slot[_Value]] = OrderedDict()
        self._lock = threading.Lock()
        self._is_closing = False

    def latest(
        self, key: Hashable, stamp: Hashable, read: Callable[[], Reading[_Value]], timeout_s: float, *, is_open: bool
    ) -> Reading[_Value] | None:
        """It waits only for a key's first reading. Another `stamp` than that of the last says that it has changed."""
        with self._lock:
            slot = self._slots.setdefault(key, _Slot())
            self._slots.move_to_end(key)
            if len(self._slots) > _MOST_ENTRIES and (dropped := self._slots.popitem(last=False)[1].work):
                dropped.cancel()
            if not self._is_closing and (slot.work is None or slot.work.done()) and self._is_due(slot, stamp, is_open):
                slot.work = self._pool.submit(self._refresh, slot, stamp, read)
            work = slot.work
        if work and slot.reading is None:
            wait([work], timeout_s)
        return slot.reading

    def check_open(self) -> None:
        """For a reading to call between its steps."""
        if self._is_closing:
            raise _Closing

    def close(self) -> None:
        with self._lock:
            self._is_closing = True
        self._pool.shutdown(cancel_futures=True)

    def _is_due(self, slot: _Slot[_Value], stamp: Hashable, is_open: bool) -> bool:
        if slot.reading is None:
            return True
        age_s = self._clock() - slot.read_at
        if slot.reading.failure:
            return age_s >= self._pace.changing_s
        kept_s = self._pace.changing_s if is_open or stamp != slot.stamp else self._pace.settled_s
        return age_s >= max(kept_s, _REST_PER_WORK * slot.took_s)

    def _refresh(self, slot: _Slot[_Value], stamp: Hashable, read: Callable[[], Reading[_Value]]) -> None:
        started_at = self._clock()
        try:
            reading = read()
        except _Closing:
            return
        except GatekeeperError as error:
            self._log.warning("evidence_failed", part=self._name, error=error.message)
            reading = Reading(failure=error.plain)
        except Exception:  # noqa: BLE001 - in a pool's thread nobody would hear of it, and the page would wait for ever
            self._log.exception("evidence_failed", part=self._name)
            reading = Reading(failure=_UNEXPECTED)
        earlier = slot.reading
        if reading.failure and earlier and earlier.value and (earlier.is_old or not earlier.failure):
            reading = Reading(earlier.value, reading.failure, is_old=True)
        with self._lock:
            slot.reading, slot.stamp, slot.read_at = reading, stamp, self._clock()
            slot.took_s = slot.read_at - started_at


class EvidenceCache:
    """Leave it before the watches that it was given are closed, since it waits for its threads to let go of them."""

    def __init__(self, log: Logger, clock: Callable[[], float] = time.monotonic) -> None:
        self._log = log
        self._evidence = Refresher[Evidence]("evidence", 2, Pace(5, 60), log, clock)
        # One at a time, since each may take a fifth of the console's memory.
        self._escapes = Refresher[EscapeView]("escapes", 1, Pace(20, 300), log, clock)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._evidence.close()
        self._escapes.close()

    def evidence(self, watch: "ContractWatch", summary: Summary, problem: Problem, timeout_s: float) -> Evidence | None:
        """None while it is first being read. Its samples' statuses are always those of `summary`."""

        def read() -> Reading[Evidence]:
            as_of_ms = round(time.time() * 1000)
            with watch.reader() as reader:
                on_step = self._evidence.check_open
                found = EvidenceReader(reader, watch.registry, summary, on_step).evidence(problem)
            for error in found.failures:
                self._log.warning("evidence_failed", part="evidence", error=error.message)
            return Reading(replace(found, as_of_ms=as_of_ms), found.failures[0].plain if found.failures else None)

        wholes = problem.origin.wholes
        key = summary.contract, summary.selection, problem.slug
        stamp, is_open = (problem.records, *map(_stamp, wholes)), any(each.is_open for each in wholes)
        reading = self._evidence.latest(key, stamp, read, timeout_s, is_open=is_open)
        if reading is None:
            return None
        if reading.value is None:
            return Evidence(notes=[f"Records and charts cannot be shown, because {reading.failure}."])
        found = reading.value.as_of(summary)
        old = f"The charts and samples are from earlier, because {reading.failure}."
        return replace(found, notes=[*found.notes, old]) if reading.is_old else found

    def escaped(self, watch: "ContractWatch", whole: WholeEpisode, timeout_s: float) -> EscapeView | None:
        """None while it is first being worked out."""

        def read() -> Reading[EscapeView]:
            spans = watch.snapshot().spans_of(whole)
            return Reading(escape_view(watch.connection, watch.contract, watch.group, whole, spans))

        key = watch.contract, whole.name
        reading = self._escapes.latest(key, _stamp(whole), read, timeout_s, is_open=whole.is_open)
        if reading is None:
            return None
        if reading.value is None:
            return EscapeView(obstacle=f"It cannot be worked out now, because {reading.failure}.")
        old = f"This could not be worked out again, because {reading.failure}."
        return replace(reading.value, note=old) if reading.is_old else reading.value


def _stamp(whole: WholeEpisode) -> Hashable:
    return tuple((part.place, part.records, part.end) for part in whole.parts)
