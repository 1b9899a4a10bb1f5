"""One field's fixed checks: thresholds that a policy names, whatever the field's own history says."""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import timedelta
from functools import partial
from itertools import accumulate, chain, pairwise

from gatekeeper.contract.document import Thresholds
from gatekeeper.contract.model import Field
from gatekeeper.contract.profile import FieldProfile, Levels, Role, Slice, Summary, Trailing, Training, kind_of
from gatekeeper.findings.figures import Withheld
from gatekeeper.findings.finding import Finding
from gatekeeper.findings.guesses import Guess
from gatekeeper.findings.window_kinds import WindowKind
from gatekeeper.judge import conversions, guesses
from gatekeeper.judge.digests import fixed_checks_digest
from gatekeeper.judge.drift.checks.digested import with_digests
from gatekeeper.judge.drift.distances import bin_counts, mean_ratio, psi, relative_shift
from gatekeeper.judge.windows.measure import FieldSample, WindowSample, at_share, quantile
from gatekeeper.judge.windows.rules import NOTHING_FOUND, Assessment, Level

_SLICES = 6
"""The trailing time is kept in this many parts, and the oldest drops out whole."""
_QUANTILES = {"p5": 0.05, "median": 0.5, "p95": 0.95}
_RANKS = 64
"""No point stands for more than this fraction of the values, unless they are equal. That leaves about 130 at most."""


class FixedChecks:
    def __init__(self, field: Field, learned: FieldProfile | None, *, hide_values: bool = False) -> None:
        self.field = field
        self._hide_values = hide_values
        self._trailing_ms = field.drift.trailing // timedelta(milliseconds=1)
        self._training = learned.training if learned else None
        if self._training and field.column.sensitive:
            self._training = Training(self._training.null_share)
        self._digested = learned.digest_training if learned and not field.column.sensitive else None
        is_measure = learned.role is Role.MEASURE if learned else kind_of(field.column) == "number"
        self._is_measure = is_measure and not field.column.sensitive
        self.rule_digest = fixed_checks_digest(field, self._digested or self._training, self._is_measure)

    def training(self, trailing: Trailing) -> Training | None:
        return trailing.training or self._training

    def current(self, window: WindowSample, trailing: Trailing) -> Trailing:
        """Without the slices that have passed. A held baseline stays, or a fault would only have to outlast it."""
        at_ms = window.at_ms
        if trailing.held or at_ms is None:
            return trailing
        slack_ms = self._trailing_ms // _SLICES
        slices = tuple(
            one for one in trailing.slices if -slack_ms <= at_ms - one.from_ms < self._trailing_ms + slack_ms
        )
        if len(slices) == len(trailing.slices):
            return trailing
        return replace(trailing, slices=slices, quantiles=_quantiles_of(slices))

    def assess(self, window: WindowSample, trailing: Trailing) -> Assessment:
        if trailing.settling:
            return NOTHING_FOUND
        sample, level, warning = window.of(self.field.column), Level.CLEAR, None
        failed: dict[str, Finding] = {}
        for check, reading, limits, finding in self._readings(sample, trailing):
            if limits.stop is not None and reading > limits.stop:
                failed[check] = finding(self.field.name, limit=limits.stop)
            elif limits.warn is not None and reading > limits.warn:
                warning = warning or finding(self.field.name, limit=limits.warn)
            # A reading more than halfway from no change to the limit keeps an open incident open.
            no_change = 1 if check.endswith("ratio") else 0
            if limits.stop is not None and reading > (limits.stop + no_change) / 2:
                level = Level.BORDERLINE
        if not failed:
            return Assessment(level, warning)
        guess = guesses.of_nulls(sample) if "null_ratio" in failed else self._guess(sample, trailing)
        return Assessment(Level.FAILED, replace(next(iter(failed.values())), guess=guess), checks=tuple(failed))

    def _readings(
        self, sample: FieldSample, trailing: Trailing
    ) -> Iterator[tuple[str, float, Thresholds, Callable[..., Finding]]]:
        """Each check's name, reading and thresholds, and what makes its finding, given the field and the limit."""
        settings, training = self.field.drift, self.training(trailing)
        if self.field.nullable and sample.total >= sample.enough:
            usual = training.null_share if training else _null_share(trailing.slices)
            if usual is not None and sample.nulls:
                # Where less than one null is expected, a single one would otherwise be any number of times too many.
                ratio = sample.nulls / max(usual * sample.total, 1)
                finding = partial(WindowKind.NULL_RATIO.finding, nulls=sample.nulls, total=sample.total, ratio=ratio)
                yield "null_ratio", ratio, Thresholds(stop=settings.null_ratio), finding
        if sample.count < sample.enough:
            return
        if self._is_measure and trailing.quantiles:
            for (check, share), before in zip(_QUANTILES.items(), trailing.quantiles, strict=True):
                now = at_share(sample.ordered, share)
                if shift := relative_shift(now, before):
                    finding = partial(WindowKind.QUANTILE_SHIFT.finding, quantile=check, now=now, before=before)
                    finding = partial(finding, shift=abs(shift), trailing_ms=self._trailing_ms)
                    yield check, abs(shift), getattr(settings, check), finding
        if training and self._is_measure and (found := mean_ratio(sample, training)) is not None:
            finding = partial(WindowKind.MEAN_RATIO.finding, ratio=found, training_mean=training.mean)
            yield "mean_ratio", max(found, 1 / max(found, 1e-9)), Thresholds(stop=settings.mean_ratio), finding
        if self._digested and not trailing.training:
            sample, training = with_digests(sample), self._digested
        if training and sample.count >= settings.min_sample and (index := psi(sample, training)):
            yield "psi", index, settings.psi, partial(WindowKind.PSI.finding, psi=index)

    def _guess(self, sample: FieldSample, trailing: Trailing) -> Guess | None:
        if self._digested:
            return guesses.stuck(Withheld.MAYBE_SENSITIVE) if len(sample.counts) == 1 else None
        if stuck := guesses.of_constant(sample, self._hide_values):
            return stuck
        training, usual = self.training(trailing), trailing.quantiles
        if training and training.codes:
            grown = bin_counts(sample, training)[-1] / sample.count > 2 * training.shares[-1] + 0.1
            new = [code for code in sample.commonest_first() if grown and code not in training.codes]
            return guesses.recoded(sample, training, new, hide_values=self._hide_values)
        if not usual:
            return None
        low, middle, high = (quantile(sample.ordered, share) for share in _QUANTILES.values())
        by_ratio = 0 < 3 * usual[0] < usual[1] < usual[2] / 2
        best = conversions.best_fit(self.field, [(low, middle, high)], usual, by_ratio)
        return guesses.converted(self.field, best[1]) if best else None

    def after_pass(self, window: WindowSample, trailing: Trailing) -> Trailing:
        """The baseline after a full window that passed."""
        sample = window.of(self.field.column)
        if trailing.settling:
            trailing = Trailing(training=self._retrained(sample), settling=trailing.settling - 1)
        summary = summary_of(sample.ordered) if self._is_measure else ()
        slices = self.current(window, replace(trailing, held=0)).slices
        at_ms = window.at_ms if window.at_ms is not None else slices[-1].from_ms if slices else 0
        new = Slice(at_ms, sample.total, sample.nulls, summary)
        if slices and at_ms - slices[-1].from_ms < self._trailing_ms / _SLICES:
            slices, new = slices[:-1], joined([slices[-1], new], slices[-1].from_ms)
        slices = (*slices, new)
        return replace(trailing, slices=slices, quantiles=_quantiles_of(slices), held=0)

    def _retrained(self, sample: FieldSample) -> Training | None:
        """After a change was declared real, the window stands in for the training data."""
        if self._training is None or not sample.total:
            return None
        training = Training(sample.nulls / sample.total)
        if not self._training.shares or not sample.count:
            return training
        if self._is_measure:
            edges = tuple(dict.fromkeys(quantile(sample.ordered, tenth / 10) for tenth in range(1, 10)))
            training = replace(training, mean=sample.mean, edges=edges)
        else:
            training = replace(training, codes=self._training.codes)
        return replace(training, shares=tuple(count / sample.count for count in bin_counts(sample, training)))


def joined(slices: Sequence[Slice], from_ms: int) -> Slice:
    values, nulls = sum(one.values for one in slices), sum(one.nulls for one in slices)
    return Slice(from_ms, values, nulls, merged(one.summary for one in slices))


def _quantiles_of(slices: tuple[Slice, ...]) -> Levels | None:
    found = quantiles((one.summary for one in slices), list(_QUANTILES.values()))
    return (found[0], found[1], found[2]) if found else None


def _null_share(slices: tuple[Slice, ...]) -> float | None:
    values = sum(one.values for one in slices)
    return sum(one.nulls for one in slices) / values if values else None


def summary_of(ordered: Sequence[float]) -> Summary:
    """A bounded stand-in for sorted numbers, which merges with others and still gives their quantiles."""
    count = len(ordered)
    parts = min(count, _RANKS)
    ends = [count * part // parts for part in range(parts + 1)] if count else []
    return merged([tuple((ordered[(a + b) // 2], b - a) for a, b in pairwise(ends))])


def merged(summaries: Iterable[Summary]) -> Summary:
    points = sorted(chain.from_iterable(summaries))
    most = sum(count for _, count in points) / _RANKS
    kept: list[tuple[float, int]] = []
    for value, count in points:
        last, weight = kept[-1] if kept else (0, 0)
        if weight and value == last:
            kept[-1] = last, weight + count
        # Zero stays exact: a relative change against almost zero would be enormous.
        elif weight and weight + count <= most and value and last:
            kept[-1] = float(f"{(last * weight + value * count) / (weight + count):.6g}"), weight + count
        else:
            kept.append((value, count))
    return tuple(kept)


def quantiles(summaries: Iterable[Summary], shares: Sequence[float]) -> list[float]:
    """The quantiles of all the summaries together, for shares below 1. Nothing where they are empty."""
    points = sorted(chain.from_iterable(summaries))
    passed = list(accumulate(count for _, count in points))
    return [points[bisect_right(passed, share * passed[-1])][0] for share in shares] if points else []
