"""Which records repeat the key of a validated record inside a rule's horizon.

Keys are remembered as 64-bit digests, never as values. A horizon in time runs on a clock with a floor: the earliest
time in the last full window, or an earlier window's if that was later. One absurd timestamp cannot move it. A record
that is a little late counts as on the floor, and each full window forgets the keys that lie a horizon below it.

A whole window from a wrong clock does move the floor, and nothing says which clock is the right one. So a time that is
far behind the floor is taken as it is, a claim that is far ahead of a record does not count against it, and a window
that is mostly far behind brings the floor down to it. Far is the horizon and an hour more.
"""

from collections.abc import Container, Mapping, Sequence, Set
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import numpy as np
import polars as pl

from gatekeeper.columns.columns import OFFSET, TIMESTAMP_MS, ColumnSpec, FieldType, in_record
from gatekeeper.contract.model import Contract, UniqueRule
from gatekeeper.findings.finding import FindingGroup
from gatekeeper.findings.record_kinds import RuleKind
from gatekeeper.judge.digests import claims_name
from gatekeeper.judge.records.claims import Claim, Claims, Numbers, as_claims
from gatekeeper.judge.records.key_digests import key_digests
from gatekeeper.judge.verdicts import RowFindings, places_within

CLOCK_MS = "__gk_clock_ms"
"""The column of a record's time: its Kafka timestamp or, in a file, its `event_time`."""
DUPLICATE = "__gk_duplicate"
"""The column that marks the records which broke a uniqueness rule."""
NO_KEY = 0
"""The digest where the rule does not apply or, as in SQL, any part of the key is null."""
_LATENESS_MS = 3_600_000
"""Beyond the horizon, how far out of order records can be and still come from one clock."""


def clock_ms(contract: Contract) -> pl.Expr:
    """Gives the column CLOCK_MS."""
    event_ms = [pl.col(contract.event_time.name).to_physical() // 1000] if contract.event_time else []
    return pl.coalesce(TIMESTAMP_MS, *event_ms, 0).alias(CLOCK_MS)


class _PreparedRule:
    def __init__(self, rule: UniqueRule) -> None:
        self.claims_name = claims_name(rule)
        self.within_records = rule.within_records
        self.within_ms = None if rule.within is None else rule.within // timedelta(milliseconds=1)
        self.far_ms = (self.within_ms or 0) + _LATENESS_MS
        self.stops = rule.on_fail.stops
        names = [spec.name for spec in rule.columns]
        only_field = names[0] if len(names) == 1 else None
        self.finding = RuleKind.DUPLICATE.finding(only_field, rule=rule.name, action=rule.on_fail, fields=names)


@dataclass(frozen=True)
class RowKeys:
    """What some rows would claim."""

    digests: Sequence[Numbers] = ()
    """For each rule."""
    places: Sequence[Numbers] = ()
    """Their offsets and their CLOCK_MS, if there is a rule."""

    def slice(self, first: int, count: int) -> "RowKeys":
        return RowKeys(*([each[first : first + count] for each in columns] for columns in (self.digests, self.places)))


class UniqueKeys:
    """A contract's uniqueness rules, prepared once."""

    def __init__(self, contract: Contract) -> None:
        self.rules = [*map(_PreparedRule, contract.unique_rules)]
        self._columns = [pl.col(OFFSET), clock_ms(contract)]
        self._columns += (_key(rule).alias(str(place)) for place, rule in enumerate(contract.unique_rules))

    def columns(self, frame: pl.DataFrame) -> RowKeys:
        if not self.rules:
            return RowKeys()
        offsets, times_ms, *keys = frame.select_seq(self._columns).get_columns()
        return RowKeys([*map(_digests, keys)], [offsets.to_numpy(), times_ms.to_numpy()])


def _digests(keys: pl.Series) -> Numbers:
    if not keys.has_nulls():
        return key_digests(keys)
    digests = np.full(len(keys), NO_KEY, np.int64)
    digests[keys.is_not_null().to_numpy()] = key_digests(keys.drop_nulls())
    return digests


def _key(rule: UniqueRule) -> pl.Expr:
    """One text or whole number. All parts but the last come after their length, so that no two keys are spelt alike."""
    *firsts, last = map(_key_part, rule.columns)
    texts = [part.cast(pl.String) for part in firsts]
    parts = [piece for text in texts for piece in (text.str.len_bytes().cast(pl.String), text)]
    joined = pl.concat_str([*parts, last.cast(pl.String)], separator=":") if parts else last
    return pl.when(in_record(rule.record)).then(joined)


def _key_part(spec: ColumnSpec) -> pl.Expr:
    """Text, or a whole number, since every release spells those alike."""
    value = pl.col(spec.name)
    if spec.dtype == pl.String:
        return value
    if spec.dtype == pl.Binary:
        return value.bin.encode("hex")
    if spec.type is FieldType.DECIMAL:
        # The sign keeps a value's true text apart from the unscaled digits of another.
        return pl.coalesce("=" + pl.col(spec.exact), value.to_physical().cast(pl.String))
    if spec.dtype.is_float():
        # Minus zero equals zero, and one NaN another, though their bits differ.
        value = pl.when(value == 0).then(0.0).when(value.is_nan()).then(float("nan")).otherwise(value)
        value = value.reinterpret(dtype=pl.Int64)
    return value.to_physical().cast(pl.Int64)


class Uniqueness:
    """All the uniqueness rules while one batch is judged. Only rows whose key occurs twice are looked at singly."""

    def __init__(
        self, unique: UniqueKeys, keys: RowKeys, claims: Mapping[str, Claims], seen: int, floor_ms: int
    ) -> None:
        """`keys` are the rows' `UniqueKeys.columns`. The rest is the partition's state before them."""
        self._by_rule = [
            _RuleKeys(rule, digests, keys.places, claims.get(rule.claims_name) or Claims(), seen)
            for rule, digests in zip(unique.rules, keys.digests, strict=True)
        ]
        self._contested = sorted({row for each in self._by_rule for row in each.contested})
        """The rows whose key is claimed already, or comes twice in the batch."""
        self.floor_ms = floor_ms

    @property
    def claims(self) -> dict[str, Claims]:
        """What to remember after the rows that `keep` was given."""
        return {each.rule.claims_name: each.claims() for each in self._by_rule}

    def duplicates(self, span: range, stopped: Container[int]) -> RowFindings:
        """The duplicates in a span of rows, given which of them are stopped for other reasons."""
        return self._find_duplicates(span, stopped, [{} for _ in self._by_rule])

    def settle(self, span: range, stopped: Container[int]) -> RowFindings:
        """`duplicates`, once `stopped` is final: the records that pass now claim their keys."""
        return self._find_duplicates(span, stopped, [each.latest for each in self._by_rule])

    def keep(self, span: range, stopped: Set[int]) -> None:
        """Remember the keys of a settled span. `stopped` now has its duplicates too."""
        if self._by_rule:
            fewer, more = (stopped, span) if len(stopped) < len(span) else (span, stopped)
            left_out = [*filter(more.__contains__, fewer)]
            for each in self._by_rule:
                each.keep(span, left_out, self.floor_ms)

    def end_window(self, times_ms: pl.Series) -> None:
        """Move the clock with a full window. Keys expire only here, so that it does not matter where batches end."""
        earliest_ms: Any = times_ms.min()
        timed = [each for each in self._by_rule if each.rule.within_ms is not None]
        if earliest_ms >= self.floor_ms:
            self.floor_ms = earliest_ms
        elif timed and earliest_ms < (far_ms := self.floor_ms - min(each.rule.far_ms for each in timed)):
            known_ms = times_ms.filter(times_ms > 0).to_numpy()
            if 2 * np.count_nonzero(known_ms < far_ms) > len(known_ms):
                self.floor_ms = int(known_ms.min())
        for each in timed:
            each.forget_before(self.floor_ms - (each.rule.within_ms or 0))

    def _find_duplicates(
        self, span: range, stopped: Container[int], claimed: Sequence[dict[int, Claim]]
    ) -> RowFindings:
        """`claimed` takes each rule's new claims, by key."""
        if not (rows := self._contested[places_within(self._contested, span)]):
            return RowFindings()
        first_offsets: list[dict[int, int]] = [{} for _ in self._by_rule]
        rules = [*zip(self._by_rule, claimed, first_offsets, strict=True)]
        # Rules are taken together, row by row, since a record that one rule stops claims no key of another.
        for row in rows:
            passes = row not in stopped
            for each, new, firsts in rules:
                if claim := each.contested.get(row):
                    first = new.get(claim.key) or each.latest.get(claim.key)
                    if first and each.within_horizon(first, claim, self.floor_ms):
                        firsts[row], passes = first.offset, passes and not each.rule.stops
            for each, new, _ in rules if passes else ():
                if claim := each.contested.get(row):
                    new[claim.key] = Claim(*claim[:-1], each.clock_ms(claim.clock_ms, self.floor_ms))
        return RowFindings(
            [
                FindingGroup(each.rule.finding, [*firsts], {"first_offset": [*firsts.values()]})
                for each, _, firsts in rules
                if firsts
            ]
        )


class _RuleKeys:
    """One rule's claims, and those that the rows of a batch would make."""

    def __init__(
        self, rule: _PreparedRule, keys: Numbers, places: Sequence[Numbers], claims: Claims, seen: int
    ) -> None:
        self.rule = rule
        self._claims = claims
        self._seen = seen
        self._wanted = np.array([keys, np.arange(seen, seen + len(keys)), *places])
        self._kept: list[tuple[range, int]] = []
        """The spans that are settled but not yet in `_claims`, each with the clock's floor at its time."""
        self._left_out: list[int] = []
        ordered = np.sort(keys)
        self.latest = {claim.key: claim for claim in claims.of_keys(ordered)}
        repeated = {*ordered[1:][ordered[1:] == ordered[:-1]].tolist(), *self.latest} - {NO_KEY}
        rows = np.flatnonzero(np.isin(keys, list(repeated), kind="sort")).tolist() if repeated else []
        self.contested = dict(zip(rows, as_claims(self._wanted[:, rows]), strict=True)) if rows else {}

    def clock_ms(self, time_ms: int, floor_ms: int) -> int:
        """The time at which a record counts: see the top of the module. One without a time counts as on the floor."""
        return time_ms if 0 < time_ms < floor_ms - self.rule.far_ms else max(time_ms, floor_ms)

    def within_horizon(self, first: Claim, second: Claim, floor_ms: int) -> bool:
        """`second` has its record's own time."""
        rule = self.rule
        if first.position < self._claims.expired_to or second.position - first.position > rule.within_records:
            return False
        if rule.within_ms is None:
            return True
        return -rule.far_ms <= self.clock_ms(second.clock_ms, floor_ms) - first.clock_ms <= rule.within_ms

    def keep(self, span: range, left_out: Sequence[int], floor_ms: int) -> None:
        """Spans follow one another. They are only noted, so that many windows share the work."""
        self._kept.append((span, floor_ms))
        self._left_out += left_out

    def forget_before(self, time_ms: int) -> None:
        self._claims = self.claims().from_time(time_ms)

    def claims(self) -> Claims:
        """After all the spans that were kept."""
        if self._kept:
            start, end = self._kept[0][0].start, self._kept[-1][0].stop
            wanted = self._wanted[:, start:end]
            for span, floor_ms in self._kept:
                # `clock_ms`, for all the rows at once.
                times_ms = self._wanted[3, span.start : span.stop]
                if span and times_ms.min() < floor_ms:
                    is_near = (times_ms <= 0) | (times_ms >= floor_ms - self.rule.far_ms)
                    np.maximum(times_ms, floor_ms, out=times_ms, where=is_near)
            claiming = wanted[0] != NO_KEY
            claiming[np.array(self._left_out, np.intp) - start] = False
            claims = self._claims.followed_by(wanted.compress(claiming, axis=1))
            self._claims = claims.since(self._seen + end - self.rule.within_records)
            self._kept, self._left_out = [], []
        return self._claims
