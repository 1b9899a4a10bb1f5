"""Which records repeat the key of a validated record inside a rule's horizon.

Keys are remembered as 64-bit digests, never as values. A horizon in time runs on a clock with a floor: the earliest
time in the last full window, or an earlier window's if that was later. One absurd timestamp cannot move it. A record
that is a little late counts as on the floor, and each full window forgets the keys that lie a horizon below it.

A whole window from a wrong clock does move the floor, and nothing says which clock is the right one. So a time that is
far behind the floor is taken as it is, a claim that is far ahead of a record does not count against it, and a window
that is mostly far behind brings the floor down to it. Far is the horizon and an hour more.
"""

from bisect import bisect_left
from collections import ChainMap
from collections.abc import Container, MutableMapping, Sequence, Set
from datetime import timedelta
from typing import Any

import numpy as np
import polars as pl

from gatekeeper.columns.columns import OFFSET
from gatekeeper.contract.model import Contract, UniqueRule
from gatekeeper.findings.finding import Finding
from gatekeeper.findings.record_kinds import RuleKind
from gatekeeper.judge.digests import claims_name
from gatekeeper.judge.records.claims import Claim, Claims
from gatekeeper.judge.records.keys import CLOCK_MS, NO_KEY
from gatekeeper.judge.state import State

_LATENESS_MS = 3_600_000
"""Beyond the horizon, how far out of order records can be and still come from one clock."""


class Uniqueness:
    """All the uniqueness rules while one batch is judged. Only rows whose key occurs twice are looked at singly."""

    def __init__(self, contract: Contract, keys: pl.DataFrame, state: State) -> None:
        """`keys` are the rows' `key_columns`."""
        self._ledgers = [
            _Ledger(rule, keys[str(place)], keys, state) for place, rule in enumerate(contract.unique_rules)
        ]
        self._contested = sorted({row for ledger in self._ledgers for row in ledger.contested})
        self.floor_ms = state.clock_floor_ms

    @property
    def claims(self) -> dict[str, Claims]:
        """What to remember after the rows that `keep` was given."""
        return {claims_name(ledger.rule): ledger.claims for ledger in self._ledgers}

    def duplicates(self, span: range, stopped: Container[int]) -> dict[int, list[Finding]]:
        """The duplicates in a span of rows, given which of them are stopped for other reasons."""
        return self._walk(span, stopped, [ChainMap({}, ledger.latest) for ledger in self._ledgers])

    def settle(self, span: range, stopped: Container[int]) -> dict[int, list[Finding]]:
        """The same, once `stopped` is final: the records that pass now claim their keys."""
        return self._walk(span, stopped, [ledger.latest for ledger in self._ledgers])

    def keep(self, span: range, stopped: Set[int]) -> None:
        """Remember the keys of a settled span. `stopped` now has its duplicates too."""
        if self._ledgers:
            left_out = [row - span.start for row in span if row in stopped] if stopped else []
            for ledger in self._ledgers:
                ledger.keep(span, left_out, self.floor_ms)

    def end_window(self, times_ms: pl.Series) -> None:
        """Move the clock with a full window. Keys expire only here, so that it does not matter where batches end."""
        earliest_ms: Any = times_ms.min()
        timed = [ledger for ledger in self._ledgers if ledger.within_ms is not None]
        if earliest_ms >= self.floor_ms:
            self.floor_ms = earliest_ms
        elif timed and earliest_ms < (far_ms := self.floor_ms - min(ledger.far_ms for ledger in timed)):
            known_ms = times_ms.filter(times_ms > 0).to_numpy()
            if 2 * np.count_nonzero(known_ms < far_ms) > len(known_ms):
                self.floor_ms = int(known_ms.min())
        for ledger in timed:
            ledger.claims = ledger.claims.from_time(self.floor_ms - (ledger.within_ms or 0))

    def _walk(
        self, span: range, stopped: Container[int], claimed: Sequence[MutableMapping[int, Claim]]
    ) -> dict[int, list[Finding]]:
        duplicates = {}
        # Rules are taken together, row by row, since a record that one rule stops claims no key of another.
        for row in self._contested[bisect_left(self._contested, span.start) : bisect_left(self._contested, span.stop)]:
            found, wanted = [], []
            for ledger, latest in zip(self._ledgers, claimed, strict=True):
                if row in ledger.contested:
                    key, position, offset, time_ms = ledger.contested[row]
                    claim = Claim(key, position, offset, ledger.clock_ms(time_ms, self.floor_ms))
                    wanted.append((latest, key, claim))
                    if key in latest and ledger.within_horizon(latest[key], claim):
                        found.append(ledger.violation(latest[key]))
            if found:
                duplicates[row] = found
            if row not in stopped and not any(violation.action.stops for violation in found):
                for latest, key, claim in wanted:
                    latest[key] = claim
        return duplicates


class _Ledger:
    """The keys of one rule."""

    def __init__(self, rule: UniqueRule, keys: pl.Series, places: pl.DataFrame, state: State) -> None:
        self.rule = rule
        names = [spec.name for spec in rule.columns]
        field = names[0] if len(names) == 1 else None
        self._duplicate = RuleKind.DUPLICATE.finding(field, rule=rule.name, action=rule.on_fail, fields=names)
        self._seen = state.seen
        self.claims = state.claims.get(claims_name(rule)) or Claims()
        self.within_ms = None if rule.within is None else rule.within // timedelta(milliseconds=1)
        self.far_ms = (self.within_ms or 0) + _LATENESS_MS
        positions = np.arange(state.seen, state.seen + len(keys))
        self._wanted = np.array([keys.to_numpy(), positions, places[OFFSET].to_numpy(), places[CLOCK_MS].to_numpy()])
        ordered = np.sort(self._wanted[0])
        self.latest = {claim.key: claim for claim in self.claims.on(ordered)}
        repeated = {*ordered[1:][ordered[1:] == ordered[:-1]].tolist(), *self.latest} - {NO_KEY}
        rows = np.flatnonzero(np.isin(self._wanted[0], list(repeated))).tolist() if repeated else []
        self.contested = dict(zip(rows, map(Claim._make, self._wanted[:, rows].T.tolist()), strict=True))

    def clock_ms(self, time_ms: int, floor_ms: int) -> int:
        """A record that has no time has 0 or less, and counts as on the floor."""
        return time_ms if 0 < time_ms < floor_ms - self.far_ms else max(time_ms, floor_ms)

    def within_horizon(self, first: Claim, second: Claim) -> bool:
        in_time = self.within_ms is None or -self.far_ms <= second.clock_ms - first.clock_ms <= self.within_ms
        remembered = first.position >= self.claims.expired_to
        return in_time and remembered and second.position - first.position <= self.rule.within_records

    def violation(self, first: Claim) -> Finding:
        return self._duplicate.with_figures(first_offset=first.offset)

    def keep(self, span: range, left_out: Sequence[int], floor_ms: int) -> None:
        """`left_out` counts from the span's first row."""
        wanted = self._wanted[:, span.start : span.stop]
        claiming = wanted[0] != NO_KEY
        claiming[left_out] = False
        fresh = wanted.compress(claiming, axis=1)
        # As `clock_ms` does for one.
        times_ms = fresh[3]
        np.maximum(times_ms, floor_ms, out=times_ms, where=(times_ms <= 0) | (times_ms >= floor_ms - self.far_ms))
        self.claims = self.claims.followed_by(fresh).since(self._seen + span.stop - self.rule.within_records)
