"""How much likelier each record is if a fault has some effect on it, given its size, its neighbours and its digits.

A smooth measure shows a fault best where it starts and ends, as a jump from the value before. So the evidence in a
record depends on whether its segment's last value had the fault too.
"""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from gatekeeper.contract.value_models import BIN_WIDTH, BINS, Magnitudes
from gatekeeper.findings.subset import Subset, SubsetSource
from gatekeeper.judge.caching import cached_attribute
from gatekeeper.judge.conversions import CONVERSIONS
from gatekeeper.judge.tracing import chances
from gatekeeper.judge.tracing.cells import BatchCells
from gatekeeper.judge.tracing.chances import Symptom
from gatekeeper.judge.tracing.screen import of_broken
from gatekeeper.judge.tracing.traces import Damage, Effect, FieldLevels, Ticks
from gatekeeper.judge.tracing.watches import Watch
from gatekeeper.judge.windows.measure import Array

_MOST = 12.0
_RULED_OUT = -9.0
_WITHOUT_THE_CODE = -0.05
"""Codes come in spells, so it takes some hundreds of records to show that one is gone."""
_WEIGHT_OF_SIZE = 0.3
"""Steps alone would never end a fault whose last jump was missed."""
_CONVERSIONS = [Effect(Damage.RESCALED, one.factor, one.offset) for one in CONVERSIONS if one.common]
_ROUGH_CONVERSIONS = [Effect(Damage.RESCALED, one.spellings[0]) for one in CONVERSIONS if one.common and one.spellings]
"""As 2.2 for pounds. Their values lie on steps of their own."""
_HALF_TICK = 0.5001
_SHORTENED = 3e-4
"""How far off a factor may be that was written with four digits."""
_FIRST_VALUES = 20
_ODD_DENSITY = 1e-5
_LARGEST_WHOLE = 2.0**50


class Gains(NamedTuple):
    """Evidence in nats, with a row for each effect and a column for each record."""

    alone: Array
    """Without regard to its neighbours."""
    both: Array
    """That it and the value before have the fault, against neither."""
    first: Array
    """That only it has."""
    after: Array
    """That only the value before has."""
    changed: Array
    """False where the effect would have left a value as it is, or cannot have given it."""


def previous_rows(usable: Array, groups: Array | None) -> Array:
    """For each usable row, the last usable one of its group before it, or else -1."""
    order, before = np.flatnonzero(usable), np.full(len(usable), -1)
    if groups is None:
        before[order[1:]] = order[:-1]
        return before
    order = order[groups[order].argsort(kind="stable")]
    same = groups[order[1:]] == groups[order[:-1]]
    before[order[1:][same]] = order[:-1][same]
    return before


def size_density(by_bin: Array, scatter: Array, values: Array) -> Array:
    """Densities are of the logarithm of a value's size."""
    density: Array = by_bin.take(chances.bins_of(scatter) + (values < 0) * np.int16(BINS)) / BIN_WIDTH
    return density


def step_density(magnitudes: Magnitudes, values: Array, earlier: Array) -> Array:
    """Student's t with two degrees of freedom, whose tails leave room for the odd large step."""
    if magnitudes.by_difference:
        steps, weight = values - earlier, np.abs(values)
    else:
        steps, weight = np.log(np.abs(values / earlier)), values * earlier > 0
    spread = 2 + np.square((steps / magnitudes.step).clip(-1e30, 1e30))
    density: Array = weight / (magnitudes.step * spread * np.sqrt(spread))
    return density


def has_more_decimals(values: Array, tick: float) -> Array:
    """A 32-bit float is only near the decimal that it stands for."""
    ticks = values / tick
    finer: Array = np.abs(ticks - ticks.round()) > 1e-6 + np.abs(ticks) * 2e-7
    return finer


def _off_multiple(ticks: Array, step: float) -> Array:
    """How far each is from the nearest multiple."""
    # For whole steps this is as exact as `fmod`, which takes thirty times as long.
    if step % 1 == 0 and np.fmax.reduce(ticks) < _LARGEST_WHOLE:
        off: Array = np.abs(ticks - np.rint(ticks / step) * step)
    else:
        past = np.fmod(ticks, step)
        off = np.minimum(past, step - past)
    return off


class FieldRows:
    """One field in some rows, less those whose fault is already traced."""

    def __init__(
        self, watch: Watch, batch: BatchCells, levels: FieldLevels, rows: range, skipped: Array | None
    ) -> None:
        self.watch, self.batch, self.rows = watch, batch, rows
        self._levels, self._own, self._source = levels, slice(rows.start, rows.stop), batch.of(watch)
        cells, scatter = self._source.read(levels, rows)
        self.cells = chances.without(cells, skipped)
        self.skipped = skipped
        self._aside = np.zeros(len(rows), bool)
        self._follows = watch.magnitudes.follows if watch.magnitudes else 0
        self.sized = self.cells < chances.ZERO
        self.scatter = np.zeros(len(rows)) if scatter is None else scatter - levels.level
        broken = np.zeros(len(rows), bool) if self._source.broken is None else self._source.broken[self._own]
        self.broken = broken if skipped is None else broken & ~skipped

    @cached_attribute
    def values(self) -> Array:
        """1 where a row is not sized."""
        return np.where(self.sized, self._source.numbers[self._own], 1)

    @cached_attribute
    def before(self) -> Array:
        segments = self._source.segments
        return previous_rows(self.sized & ~self._aside, segments.by_row[self._own] if segments else None)

    def without(self, rows: Array | None) -> "FieldRows":
        """The same, but that no step leads to or from these rows. Their own sizes still count."""
        if rows is None:
            return self
        other = FieldRows(self.watch, self.batch, self._levels, self.rows, self.skipped)
        other._aside = self._aside | rows
        return other

    def look_normal_without(self, effect: Effect) -> Array:
        """False for the values that are still odd once a rescaling is undone."""
        assert self.watch.tables.chances
        undone = (self.values - effect.offset) / effect.factor
        scatter = self.scatter + np.log(np.maximum(np.abs(undone / self.values), 1e-100))
        normal: Array = ~self.sized | (size_density(self.watch.tables.chances.by_bin, scatter, undone) > _ODD_DENSITY)
        return normal

    def effects(self, suspects: Array) -> Iterator[Effect]:
        """Those worth trying, given some rows that look faulty. Of two that fit alike, the first wins."""
        watch, cells = self.watch, self.cells
        if Symptom.NULL in watch.tables.symptoms and (cells == chances.NULL).any():
            yield Effect(Damage.NULL)
        if new := self.new_codes(suspects):
            yield from (Effect(Damage.NEW_CODE, code=code) for code in (*new, None))
        if watch.magnitudes:
            yield from self._of_measure(suspects[self.sized[suspects]])
        if self.broken.any():
            yield Effect(Damage.BROKEN_RULES)

    def new_codes(self, suspects: Array) -> dict[str, int]:
        """The digests of the commonest few among some rows, each with the last row that has it."""
        if not len(rows := suspects[self.cells[suspects] == chances.NEW_CODE]):
            return {}
        groups = self.batch.groups(self.watch.name)
        digests = [*map(groups.digest, groups.by_row[self._own][rows].tolist())]
        last = dict(zip(digests, rows.tolist(), strict=True))
        return {code: last[code] for code, _ in Counter(digests).most_common(3)}

    def _of_measure(self, suspects: Array) -> Iterator[Effect]:
        if Symptom.ZERO in self.watch.tables.symptoms and (self.cells == chances.ZERO).any():
            yield Effect(Damage.ZERO)
        steps = (self.scatter - self.scatter[self.before]) * (self.before >= 0)
        # The largest steps up and down may be where the fault starts, or where it ends.
        factors = [sign * step for step in (steps.max(), steps.min()) for sign in (1, -1)]
        if len(suspects):
            distinct, counts = np.unique(self.values[suspects], return_counts=True)
            yield Effect(Damage.STUCK, offset=float(distinct[counts.argmax()]))
            others = np.delete(self.scatter, suspects)[np.delete(self.sized, suspects)]
            beside = np.median(self.scatter[suspects]) - (np.median(others) if len(others) else 0)
            factors += [self.scatter[suspects].mean(), beside, steps[suspects[0]]]
        fitted = [Effect(Damage.RESCALED, float(f"{math.exp(one):.4g}")) for one in factors if 0.1 < abs(one) < 100]
        listed = [effect for effect in _CONVERSIONS if self.watch.is_temperature or not effect.offset]
        yield from (*listed, *fitted)
        if self.watch.tick:
            yield from (Effect(Damage.ROUNDED, step) for step in (10, 100, 1000, 10_000))
            for effect in (*listed, *_ROUGH_CONVERSIONS):
                if effect.factor > 1.5:
                    yield Effect(effect.damage, effect.factor, effect.offset, Ticks.COARSER)
            # A producer may have added a decimal long ago, which is no fault.
            is_new = self._is_finer.any() and self._is_finer[self.sized][:_FIRST_VALUES].mean() < 0.5
            for effect in (
                (*listed, *fitted) if is_new and self.watch.magnitudes and self.watch.magnitudes.is_rounded else ()
            ):
                yield Effect(effect.damage, effect.factor, effect.offset, Ticks.FINER)

    def gains(self, effects: Sequence[Effect], weight_of_sizes: float = 1) -> Gains:
        shape = len(effects), len(self.rows)
        gains = Gains(np.zeros(shape), np.zeros(shape), np.zeros(shape), np.zeros(shape), np.zeros(shape, bool))
        rescaling = [number for number, effect in enumerate(effects) if effect.damage is Damage.RESCALED]
        if rescaling:
            for whole, part in zip(
                gains, self._of_rescalings([effects[at] for at in rescaling], weight_of_sizes), strict=True
            ):
                whole[rescaling] = part
        share = self.watch.fail_share
        of_rules = of_broken(self.broken, share).clip(0) if share is not None and self.broken.any() else None
        for number, effect in enumerate(effects):
            evidence, changed = self._by_itself(effect)
            gains.changed[number] |= changed
            # An effect that explains why records break their rules says more than that they do.
            if effect.damage is not Damage.BROKEN_RULES and of_rules is not None:
                evidence = evidence + of_rules * gains.changed[number]
            for kind in (gains.alone, gains.both, gains.first):
                kind[number] += evidence
        if self.skipped is not None:
            gains.changed[:, self.skipped] = False
        return gains

    def _by_itself(self, effect: Effect) -> tuple[Array, Array]:
        """The evidence that does not rest on a value's size, and which values only the effect's own rule picks."""
        cells, model = self.cells, self.watch.model
        if effect.damage is Damage.RESCALED:
            return self._of_digits(effect)
        has_value = (cells != chances.NOTHING) & (cells != chances.NULL)
        match effect.damage:
            case Damage.NULL:
                hit, weight = cells == chances.NULL, chances.evidence_of_missing(model.null_share)
            case Damage.ZERO:
                hit, weight = cells == chances.ZERO, chances.evidence_of_zero(model.zero_share) + 0.05
            case Damage.STUCK:
                hit = self.sized & (self.values == effect.offset)
                # In a smooth measure, a value that is rare says little once it has come.
                rarity = -np.log(self._clean * BIN_WIDTH).clip(-_MOST, 0) * (1 - self._follows)
                return np.where(hit, np.maximum(rarity, 3 - self._follows), _RULED_OUT * has_value), hit
            case Damage.ROUNDED:
                return (evidence := self._on_steps(effect)), has_value & (evidence >= 0)
            case Damage.NEW_CODE:
                hit = cells == chances.NEW_CODE
                if effect.code:
                    hit &= self.batch.members(Subset(SubsetSource.FIELD, self.watch.name, effect.code), self.rows)
                return np.where(hit, 5 if effect.code else 4, _WITHOUT_THE_CODE * has_value), hit
            case Damage.BROKEN_RULES:
                counted = (cells != chances.NOTHING) | self.broken
                counted &= True if self.skipped is None else ~self.skipped
                return of_broken(self.broken, self.watch.fail_share or 0) * counted, counted
        return np.where(hit, weight, _RULED_OUT * has_value), hit

    def _of_digits(self, effect: Effect) -> tuple[Array, Array]:
        """A rescaling may leave values on coarser or finer steps, or round small ones to zero."""
        tick, zeros = self.watch.tick, self.cells == chances.ZERO
        # The size of a new segment's value says nothing, so it is held with its neighbours.
        changed = (self.cells == chances.UNPLACED) | (zeros & bool(effect.offset))
        if effect.ticks is Ticks.COARSER:
            return self._on_steps(effect), changed
        if effect.ticks is Ticks.FINER:
            return np.where(self._is_finer, 1.5, -4) * self.sized, changed
        if not tick or not 0 < effect.factor < 1 or effect.offset or not zeros.any():
            return np.zeros(len(zeros)), changed
        assert self.watch.tables.chances
        assert self.watch.magnitudes
        usual = (np.log(np.abs(self.values)) - self.scatter)[self.sized]
        least = usual.min() if len(usual) and self.watch.segment else self.watch.magnitudes.centre + self._levels.level
        lost = self.watch.tables.chances.share_below(np.array(math.log(tick / 2 / effect.factor) - least))
        evidence = chances.evidence_of_lost(self.watch.model.zero_share, lost)
        return evidence * zeros - evidence * (self.cells == chances.ORDINARY), changed | (zeros & (evidence > 0.02))

    def _on_steps(self, effect: Effect) -> Array:
        assert self.watch.tick
        assert self.watch.learned
        assert self.watch.learned.grid
        ticks = np.abs(self.values - effect.offset) / self.watch.tick
        slack = ticks * _SHORTENED if round(effect.factor, 1) != effect.factor else np.float64(0)
        chance = self.watch.learned.grid.chances.get(
            f"{effect.factor:g}{effect.offset:+g}".removesuffix("+0"), 1 / effect.factor
        )
        fits = _off_multiple(ticks, effect.factor) <= _HALF_TICK + slack
        evidence: Array = np.where(fits, -np.log(chance * (1 + 2 * slack)).clip(-2, 0), _RULED_OUT) * self.sized
        return evidence

    @cached_attribute
    def _clean(self) -> Array:
        assert self.watch.tables.chances
        by_bin = self.watch.tables.chances.clean(round(-self._levels.level / BIN_WIDTH))
        return size_density(by_bin, self.scatter, self.values)

    @cached_attribute
    def _is_finer(self) -> Array:
        finer: Array = self.sized & has_more_decimals(self.values, self.watch.tick or 1)
        return finer

    def _of_rescalings(self, effects: Sequence[Effect], weight_of_sizes: float) -> Gains:
        magnitudes, known, values = self.watch.magnitudes, self.watch.tables.chances, self.values
        assert magnitudes
        assert known
        factors, offsets = (np.array([[getattr(one, name)] for one in effects]) for name in ("factor", "offset"))
        undone = (values - offsets) / factors
        undone[np.abs(undone) < 1e-150] = 1e-150
        stretch = np.abs(values / undone / factors)
        clean = self._clean
        faulty = size_density(known.by_bin, self.scatter + np.log(np.abs(undone / values)), undone)
        faulty *= np.where(offsets == 0, 1, stretch)
        alone = np.log(faulty / clean).clip(-_MOST, _MOST) * self.sized
        if not magnitudes.follows:
            both = (np.log(faulty) - np.log(clean)).clip(-_MOST, _MOST) * self.sized
            return Gains(alone, both, both, np.zeros(both.shape), self.sized)
        follows, before = magnitudes.follows * (self.before >= 0), self.before

        def density(now: Array, earlier: Array, of_size: Array, weight: Array | int) -> Array:
            found: Array = np.log(follows * step_density(magnitudes, now, earlier) * weight + (1 - follows) * of_size)
            return found

        neither = density(values, values[before], clean, 1)
        of_size = alone.clip(-6, 6) * follows * _WEIGHT_OF_SIZE * weight_of_sizes
        both = (density(undone, undone[:, before], faulty, stretch) - neither).clip(-_MOST, _MOST) + of_size
        # A value that repeats the last is as likely to in any unit.
        both = np.where((values == values[before]) & (follows > 0.5), of_size, both)
        first = (density(undone, values[before], faulty, stretch) - neither).clip(-_MOST, _MOST) + of_size
        after = (density(values, undone[:, before], clean, 1) - neither).clip(-_MOST, _MOST)
        return Gains(alone, both * self.sized, first * self.sized, after * self.sized, self.sized)
