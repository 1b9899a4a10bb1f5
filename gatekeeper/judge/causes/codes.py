"""Finds what happened to a field that is no measure: its values were lost, or a code was given a new name."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from gatekeeper.contract.model import Contract, Field
from gatekeeper.findings.guesses import GuessKind
from gatekeeper.judge import guesses
from gatekeeper.judge.causes.accounts import ENOUGH_NATS, PLAIN_LOSS_NATS, Explanation, RowAccount, dividers
from gatekeeper.judge.causes.evidence import PooledRows
from gatekeeper.judge.causes.extent import support
from gatekeeper.judge.causes.stories import MOST_NATS, null_evidence
from gatekeeper.judge.windows.measure import Array
from gatekeeper.wording import nearest

_RENAMED_NATS, _SPELT_ALIKE_NATS = 10, 8


@dataclass(frozen=True, eq=False)
class CodeSearch:
    contract: Contract
    field: Field
    rows: PooledRows
    reference: Array
    """The places of the rows that show what is usual."""

    @cached_property
    def _codes(self) -> Array:
        return self.rows.groups(self.field.name)

    @cached_property
    def _column(self) -> pl.Series:
        return self.rows.column(self.field.name)

    def _counts(self, chosen: Array) -> Array:
        return np.bincount(self._codes[chosen], minlength=self._codes.max() + 1)

    def _value(self, code: int) -> object:
        return self._column[int((self._codes == code).argmax())]

    def explanation(self) -> Explanation | None:
        return (self._of_new_code() if self._has_codes else None) or self._of_nulls()

    @property
    def _has_codes(self) -> bool:
        return self.field.values is not None or self._column.dtype == pl.String

    def _of_nulls(self) -> Explanation | None:
        nulls = self._column.is_null().to_numpy()
        evidence = null_evidence(nulls, nulls[self.reference])
        held = np.flatnonzero(self.rows.held)
        (total,), (reach,) = support(evidence[held][None], self.rows.take(held))
        (by_chance,), _ = support(evidence[self.reference][None], self.rows.take(self.reference))
        if total < ENOUGH_NATS + 1.5 * by_chance:
            return None
        is_plain = total > PLAIN_LOSS_NATS + 6 * by_chance
        cause = (GuessKind.NOT_FILLED_IN if reach.share > 0.95 else GuessKind.PARTLY_LOST).guess()
        return Explanation(
            cause, lambda: iter([RowAccount(evidence, np.zeros(len(nulls), bool))]), self._sound, is_plain
        )

    def _sound(self, good: Array, _strictly: bool) -> Array:
        """A code that the trusted records lack is suspect, unless new values are common, as ids are."""
        if not self._has_codes:
            return good
        usual = self._counts(self.reference)
        unknown = (usual == 0)[self._codes] & (self._codes > 0)
        expected = np.count_nonzero(usual == 1) / len(self.reference)
        return good if expected > 0.05 and unknown[good].sum() <= 1.5 * expected * good.sum() else good & ~unknown

    def _of_new_code(self) -> Explanation | None:
        usual, held = self._counts(self.reference), self._counts(self.rows.held)
        excess = held * np.log((held + 0.5) / held.sum() / ((usual + 0.5) / usual.sum()))
        excess[0] = 0
        new = int(excess.argmax())
        if held[new] < 3 or excess[new] < ENOUGH_NATS / 2 or usual[new] > held[new] / 3:
            return None
        is_new, old = self._codes == new, self._replaced(new)
        evidence = np.where(is_new, MOST_NATS, np.where(self._codes == old, -MOST_NATS, 0.0))
        if old is None or self.field.column.sensitive:
            return Explanation(None, lambda: iter([RowAccount(evidence, ~is_new)]), self._sound)
        hide = self.contract.has_sensitive_field
        cause = guesses.renamed([self._value(new)], (), self._value(old), hide_values=hide)
        undone = self._column.gather(np.full(len(is_new), (self._codes == old).argmax()))
        return Explanation(cause, lambda: iter([RowAccount(evidence, ~is_new, undone)]), self._sound)

    def _replaced(self, new: int) -> int | None:
        """The one code that lost as many records as the new one has."""
        learned = self.contract.profile and self.contract.profile.fields.get(self.field.name)
        if self._value(new) in (*(self.field.values or ()), *((learned and learned.codes) or ())):
            return None
        is_new = self._codes == new
        during, before = self.rows.within(is_new), self.reference[~is_new[self.reference]]
        eligible = np.ones(len(is_new), bool)
        for divider in dividers(self.contract, self.field, self.rows):
            groups = self.rows.groups(divider.column)
            own = groups == groups[is_new.argmax()]
            if own[is_new].all() and own[before].sum() >= 30:
                eligible, during, before = eligible & own, during & own, before[own[before]]
        if len(before) < 2:
            return None
        usual, now = self._counts(before), self._counts(during)
        gained, now[new] = now[new], 0
        # Codes that come in runs, as seasons do, give fewer independent records.
        repeats = (self._codes[before][1:] == self._codes[before][:-1]).mean()
        chance = ((usual / usual.sum()) ** 2).sum()
        worth = min(1, (1 - repeats) / (1 - chance)) if chance < 1 else 0
        lost = _deviance(now, now.sum(), usual) * (now * usual.sum() < usual * now.sum())
        alone = _deviance(now + gained, now.sum() + gained, usual)
        # Where no other code is left, as when there was only one, the new code's own share is all the evidence.
        alike = self._spelt_alike(new, np.flatnonzero(usual), len(usual))
        early, *later = map(self._counts, np.array_split(before, min(3, len(before))))
        wandering = np.max([_deviance(one, one.sum(), early) for one in later], axis=0)
        nats = worth * (lost - alone) / np.maximum(1, wandering / 3) + alike
        nats[usual == 0], nats[0] = -np.inf, -np.inf
        second, best = np.argsort(nats, kind="stable")[-2:]
        # Shares move by themselves, so a code that is still sent needs a like name, and so does one of two that fell.
        is_doubtful = now[best] > 0.1 * gained or worth * np.delete(lost - alone, best).max() > 4
        # One that had gone before the new code came, as a species does in winter, was not replaced by it.
        latest = self._codes[: is_new.argmax()][eligible[: is_new.argmax()]][-int(5 * during.sum() / gained) :]
        is_doubtful |= best not in latest
        if nats[best] < _RENAMED_NATS or (is_doubtful and not alike[best]):
            return None
        others = np.delete(lost * (now == 0), best).max(initial=0)
        sure = nats[best] >= _RENAMED_NATS + max(0, nats[second]) / 2 and nats[best] - nats[second] >= 6
        return int(best) if sure and worth * others < _RENAMED_NATS + worth * lost[best] / 4 else None

    def _spelt_alike(self, new: int, known: Sequence[int] | Array, count: int) -> Array:
        bonus, text = np.zeros(count), self._value(new)
        if isinstance(text, str) and len(known) <= 1000:
            firsts = np.zeros(count, np.intp)
            firsts[self._codes] = np.arange(len(self._codes))
            names = dict(zip(self._column.gather(firsts[known]).fill_null("").to_list(), known, strict=True))
            inside = [name for name in names if name and name.casefold() in text.casefold()]
            if name := max(inside, key=len, default=None) or nearest(text, names):
                bonus[names[name]] = _SPELT_ALIKE_NATS * (1 + (_letters(name) == _letters(text)))
        return bonus


def _letters(code: str) -> str:
    return re.sub(r"[\s_]", "", code.casefold())


def _deviance(counts: Array, total: int, usual: Array) -> Array:
    """For each code, the evidence that its share of `total` is not its usual one."""
    table = np.array([[counts, total - counts], [usual, usual.sum() - usual]], np.float64)
    expected = table.sum(axis=0) * table.sum(axis=1, keepdims=True) / (total + usual.sum())
    found: Array = (table * np.log(np.maximum(table, 1e-9) / np.maximum(expected, 1e-9))).sum(axis=(0, 1))
    return found
