"""Which records repeat the key of a validated record inside a rule's horizon.

Keys are remembered as 64-bit digests, never as values. A horizon in time runs on a clock that cannot go back past a
floor: the earliest time in the last full window, or an earlier window's if that was later. One absurd timestamp cannot
move such a floor, and forgetting the keys that lie a horizon below it can never change a verdict.
"""

import hashlib
from bisect import bisect_left
from collections import ChainMap
from collections.abc import Container, MutableMapping, Sequence
from datetime import timedelta
from typing import NamedTuple

import polars as pl

from gatekeeper.avro.columns import OFFSET, TIMESTAMP_MS, ColumnSpec
from gatekeeper.contract.model import Contract, UniqueRule
from gatekeeper.judge.record_rules import in_record
from gatekeeper.judge.state import State, digest
from gatekeeper.judge.verdicts import Violation
from gatekeeper.reasons import Reason

CLAIM_SCHEMA = pl.Schema({"key": pl.UInt64, "position": pl.Int64, "offset": pl.Int64, "clock_ms": pl.Int64})


class _Claim(NamedTuple):
    position: int
    offset: int
    clock_ms: int


def claims_name(rule: UniqueRule) -> str:
    """Claims stay valid for as long as the key's fields and types do, whatever else changes in the contract."""
    return digest(rule.name, rule.record, [(spec.path, str(spec.dtype)) for spec in rule.columns])


def clock_ms(contract: Contract) -> pl.Expr:
    """A record's time: its Kafka timestamp or, in a file, its `event_time`."""
    event_ms = [pl.col(contract.event_time.name).to_physical() // 1000] if contract.event_time else []
    return pl.coalesce(TIMESTAMP_MS, *event_ms, 0)


class Uniqueness:
    """All the uniqueness rules while one batch is judged. Only rows whose key occurs twice are looked at singly."""

    def __init__(self, contract: Contract, frame: pl.DataFrame, state: State) -> None:
        self._ledgers = [_Ledger(rule, frame, clock_ms(contract), state) for rule in contract.unique_rules]
        self._contested = sorted({row for ledger in self._ledgers for row in ledger.contested})
        self._floors_ms: list[int] = []

    def duplicates(self, span: range, floor_ms: int, stopped: Container[int]) -> dict[int, list[Violation]]:
        """The duplicates in a span of rows, given which of them are stopped for other reasons."""
        return self._walk(span, floor_ms, stopped, [ChainMap({}, ledger.latest) for ledger in self._ledgers])

    def settle(self, span: range, floor_ms: int, stopped: Container[int]) -> dict[int, list[Violation]]:
        """The same, once `stopped` is final: the records that pass now claim their keys."""
        self._floors_ms += [floor_ms] * len(span)
        return self._walk(span, floor_ms, stopped, [ledger.latest for ledger in self._ledgers])

    def claims(self, stopped: Container[int], floor_ms: int) -> dict[str, pl.DataFrame]:
        """What to remember after the settled rows."""
        if not self._ledgers:
            return {}
        validated = pl.Series([row not in stopped for row in range(len(self._floors_ms))], dtype=pl.Boolean)
        floors_ms = pl.Series(self._floors_ms, dtype=pl.Int64)
        return {claims_name(each.rule): each.claims_after(validated, floors_ms, floor_ms) for each in self._ledgers}

    def _walk(
        self, span: range, floor_ms: int, stopped: Container[int], claimed: Sequence[MutableMapping[int, _Claim]]
    ) -> dict[int, list[Violation]]:
        duplicates = {}
        # Rules are taken together, row by row, since a record that one rule stops claims no key of another.
        for row in self._contested[bisect_left(self._contested, span.start) : bisect_left(self._contested, span.stop)]:
            found, wanted = [], []
            for ledger, latest in zip(self._ledgers, claimed, strict=True):
                if row in ledger.contested:
                    key, position, offset, time_ms = ledger.contested[row]
                    claim = _Claim(position, offset, max(time_ms, floor_ms))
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

    def __init__(self, rule: UniqueRule, frame: pl.DataFrame, times_ms: pl.Expr, state: State) -> None:
        self.rule = rule
        self._seen = state.seen
        self._claims = state.claims.get(claims_name(rule), CLAIM_SCHEMA.to_frame())
        self._within_ms = None if rule.within is None else rule.within // timedelta(milliseconds=1)
        positions = pl.int_range(state.seen, state.seen + frame.height)
        self._rows = frame.select(key=_keys(rule, frame), position=positions, offset=OFFSET, clock_ms=times_ms)
        keys = self._rows["key"]
        known = self._claims.filter(pl.col("key").is_in(keys.implode()))
        self.latest = {key: _Claim(*claim) for key, *claim in known.iter_rows()}
        contested = self._rows.filter(keys.is_not_null() & (keys.is_duplicated() | keys.is_in(known["key"].implode())))
        self.contested = {row[1] - state.seen: row for row in contested.iter_rows()}

    def within_horizon(self, first: _Claim, second: _Claim) -> bool:
        in_time = self._within_ms is None or second.clock_ms - first.clock_ms <= self._within_ms
        return in_time and second.position - first.position <= self.rule.within_records

    def violation(self, first: _Claim) -> Violation:
        rule = self.rule
        names = [spec.name for spec in rule.columns]
        detail = f"{f'{rule.name}: ' if rule.name else ''}the same {' and '.join(names)} came at offset {first.offset}"
        return Violation(Reason.DUPLICATE, rule.on_fail, detail, names[0] if len(names) == 1 else None, rule.name)

    def claims_after(self, validated: pl.Series, floors_ms: pl.Series, floor_ms: int) -> pl.DataFrame:
        settled = self._rows[: len(validated)].with_columns(clock_ms=pl.max_horizontal("clock_ms", floors_ms))
        fresh = settled.filter(validated & settled["key"].is_not_null())
        claims = pl.concat([self._claims, fresh], rechunk=self._claims.n_chunks() > 64)
        # Only a leading stretch is forgotten, so that a store can drop its oldest pieces whole.
        claims = claims[claims["position"].search_sorted(self._seen + len(validated) - self.rule.within_records) :]
        if self._within_ms is None:
            return claims
        live = claims["clock_ms"] >= floor_ms - self._within_ms
        return claims[live.arg_max() if live.any() else claims.height :]


def _keys(rule: UniqueRule, frame: pl.DataFrame) -> pl.Series:
    """Null where the rule does not apply or, as in SQL, any part of the key is null."""
    parts = [_key_part(spec) for spec in rule.columns]
    usable = pl.all_horizontal(in_record(rule.record), *(part.is_not_null() for part in parts))
    rows = frame.select(
        usable.alias("usable"), *(part.alias(str(index)) for index, part in enumerate(parts))
    ).iter_rows()
    # polars has a faster hash, but it may change between releases, and these digests are stored.
    # So may `repr`, which prints a character or escapes it by the Unicode tables of the Python that runs.
    keys = [
        int.from_bytes(hashlib.blake2b(ascii(row[1:]).encode(), digest_size=8).digest()) if row[0] else None
        for row in rows
    ]
    return pl.Series(keys, dtype=pl.UInt64)


def _key_part(spec: ColumnSpec) -> pl.Expr:
    value = pl.col(spec.name).to_physical()
    # Minus zero equals zero, and is spelt differently.
    return pl.when(value == 0).then(0.0).otherwise(value) if spec.dtype.is_float() else value
