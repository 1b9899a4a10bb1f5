"""Which records repeat the key of a validated record inside a rule's horizon.

Keys are remembered as 64-bit digests, never as values. A horizon in time runs on a clock that cannot go back past a
floor: the earliest time in the last full window, or an earlier window's if that was later. One absurd timestamp cannot
move such a floor, and forgetting the keys that lie a horizon below it can never change a verdict.
"""

from bisect import bisect_left
from collections import ChainMap
from collections.abc import Collection, Container, MutableMapping, Sequence
from datetime import timedelta

import numpy as np
import polars as pl
from numpy.typing import NDArray

from gatekeeper.avro.columns import OFFSET
from gatekeeper.contract.model import Contract, UniqueRule
from gatekeeper.judge.breaches import Violation
from gatekeeper.judge.claims import Claim, Claims, Numbers
from gatekeeper.judge.keys import CLOCK_MS, NO_KEY
from gatekeeper.judge.state import State, digest
from gatekeeper.reasons import Reason


def claims_name(rule: UniqueRule) -> str:
    """Claims stay valid for as long as the key's fields and types do, whatever else changes in the contract."""
    return digest(rule.name, rule.record, [(spec.path, str(spec.dtype)) for spec in rule.columns])


class Uniqueness:
    """All the uniqueness rules while one batch is judged. Only rows whose key occurs twice are looked at singly."""

    def __init__(self, contract: Contract, keys: pl.DataFrame, state: State) -> None:
        """`keys` are the rows' `key_columns`."""
        self._ledgers = [
            _Ledger(rule, keys[str(place)], keys, state) for place, rule in enumerate(contract.unique_rules)
        ]
        self._contested = sorted({row for ledger in self._ledgers for row in ledger.contested})
        self._floors_ms = np.zeros(keys.height, np.int64)
        self._settled = 0

    def duplicates(self, span: range, floor_ms: int, stopped: Container[int]) -> dict[int, list[Violation]]:
        """The duplicates in a span of rows, given which of them are stopped for other reasons."""
        return self._walk(span, floor_ms, stopped, [ChainMap({}, ledger.latest) for ledger in self._ledgers])

    def settle(self, span: range, floor_ms: int, stopped: Container[int]) -> dict[int, list[Violation]]:
        """The same, once `stopped` is final: the records that pass now claim their keys."""
        self._floors_ms[span.start : span.stop], self._settled = floor_ms, span.stop
        return self._walk(span, floor_ms, stopped, [ledger.latest for ledger in self._ledgers])

    def claims(self, stopped: Collection[int], floor_ms: int) -> dict[str, Claims]:
        """What to remember after the settled rows."""
        if not self._ledgers:
            return {}
        validated = np.ones(len(self._floors_ms), np.bool_)
        validated[list(stopped)] = False
        validated, floors_ms = validated[: self._settled], self._floors_ms[: self._settled]
        return {claims_name(each.rule): each.claims_after(validated, floors_ms, floor_ms) for each in self._ledgers}

    def _walk(
        self, span: range, floor_ms: int, stopped: Container[int], claimed: Sequence[MutableMapping[int, Claim]]
    ) -> dict[int, list[Violation]]:
        duplicates = {}
        # Rules are taken together, row by row, since a record that one rule stops claims no key of another.
        for row in self._contested[bisect_left(self._contested, span.start) : bisect_left(self._contested, span.stop)]:
            found, wanted = [], []
            for ledger, latest in zip(self._ledgers, claimed, strict=True):
                if row in ledger.contested:
                    key, position, offset, time_ms = ledger.contested[row]
                    claim = Claim(key, position, offset, max(time_ms, floor_ms))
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
        self._seen = state.seen
        self._claims = state.claims.get(claims_name(rule)) or Claims()
        self._within_ms = None if rule.within is None else rule.within // timedelta(milliseconds=1)
        positions = np.arange(state.seen, state.seen + len(keys))
        self._wanted = np.array([keys.to_numpy(), positions, places[OFFSET].to_numpy(), places[CLOCK_MS].to_numpy()])
        ordered = np.sort(self._wanted[0])
        self.latest = {claim.key: claim for claim in self._claims.on(ordered)}
        repeated = {*ordered[1:][ordered[1:] == ordered[:-1]].tolist(), *self.latest} - {NO_KEY}
        rows = np.flatnonzero(np.isin(self._wanted[0], list(repeated))).tolist() if repeated else []
        self.contested = dict(zip(rows, map(Claim._make, self._wanted[:, rows].T.tolist()), strict=True))

    def within_horizon(self, first: Claim, second: Claim) -> bool:
        in_time = self._within_ms is None or second.clock_ms - first.clock_ms <= self._within_ms
        return in_time and second.position - first.position <= self.rule.within_records

    def violation(self, first: Claim) -> Violation:
        rule = self.rule
        names = [spec.name for spec in rule.columns]
        detail = f"{f'{rule.name}: ' if rule.name else ''}the same {' and '.join(names)} came at offset {first.offset}"
        return Violation(Reason.DUPLICATE, rule.on_fail, detail, names[0] if len(names) == 1 else None, rule.name)

    def claims_after(self, validated: NDArray[np.bool_], floors_ms: Numbers, floor_ms: int) -> Claims:
        settled = self._wanted[:, : len(validated)].copy()
        np.maximum(settled[3], floors_ms, out=settled[3])
        claims = self._claims.followed_by(settled.compress(validated & (settled[0] != NO_KEY), axis=1))
        # Only a leading stretch is forgotten, so that a store can drop its oldest pieces whole.
        claims = claims.since(self._seen + len(validated) - self.rule.within_records)
        if self._within_ms is None:
            return claims
        live = claims.table[3] >= floor_ms - self._within_ms
        return claims.after(int(live.argmax()) if live.any() else len(claims))
