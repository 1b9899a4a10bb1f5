"""Trials and clean runs as the figures of the table. A share of records is that of each stream, averaged."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import astuple, dataclass, field
from statistics import fmean

from benchmarks.detection.trials import Trial

_GROSS_KINDS = "gross", "producer", "segment", "rare"
_SCALES = "×100", "÷100", "×12"


@dataclass
class Scores:
    """Of some streams, served one way."""

    shares: defaultdict[str, dict[str, float]] = field(default_factory=lambda: defaultdict(dict))
    """Of clean records, by measure and stream."""
    trials: list[Trial] = field(default_factory=list)

    def only(self, streams: Iterable[str]) -> "Scores":
        names = set(streams)
        shares = {measure: {name: own[name] for name in names & own.keys()} for measure, own in self.shares.items()}
        return Scores(defaultdict(dict, shares), [trial for trial in self.trials if trial.stream in names])

    def clean(self, measure: str) -> str:
        return f"{fmean(own.values()):.3%}" if (own := self.shares[measure]) else ""

    def worst(self, measure: str) -> str:
        if not (own := self.shares[measure]):
            return ""
        name = max(sorted(own), key=own.__getitem__)
        return f"{own[name]:.2%}" + f" ({name})" * bool(own[name])

    def holds(self, kind: str, *figures: str) -> str:
        """Some of `leaked`, `good`, `exact`, `caught` and `stopped`, and how many faults they are of."""
        if not (trials := self._of(kind)):
            return ""
        texts = {
            "leaked": f"{_by_stream(trials, lambda one: one.leaked, lambda one: one.faulty):.1%}",
            "good": f"{100 * _by_stream(trials, lambda one: one.good, lambda one: one.faulty):.1f}",
            "exact": f"{_by_stream(trials, lambda one: not (one.leaked or one.good), lambda _: 1):.0%}",
            "caught": f"{_by_stream(trials, lambda one: one.caught, lambda _: 1):.1%}",
            "stopped": f"{_by_stream(trials, lambda one: one.good > 0, lambda _: 1):.1%}",
        }
        return f"{' / '.join(map(texts.__getitem__, figures))} (of {len(trials)})"

    def named(self) -> str:
        return _rate(one.is_named for one in self._of(*_GROSS_KINDS) if one.fault.name in _SCALES and one.caught)

    def named_rightly(self) -> str:
        return _rate(_is_right(one) for one in self.trials if one.conversions)

    def subset_named(self) -> str:
        return _rate(one.names_subset for one in self.trials if one.subset and one.caught)

    def escaped(self) -> str:
        """Of the faults that were caught, since only an incident can be asked about."""
        trials = [one for one in self._of(*_GROSS_KINDS) if one.caught]
        found = sum(one.aftermath.listed_rightly for one in trials)
        totals = sum(one.leaked for one in trials), sum(one.aftermath.listed for one in trials)
        return " / ".join(_share(found, total) for total in totals) if trials else ""

    def settled(self) -> str:
        own = [one.aftermath for one in self.trials if one.fault.can_be_undone]
        return _share(sum(one.released for one in own), sum(one.held for one in own))

    def wrong(self) -> str:
        own = [one.aftermath for one in self.trials if one.kind != "harmless"]
        return _share(sum(one.wrong for one in own), sum(one.released for one in own), digits=3)

    def _of(self, *kinds: str) -> list[Trial]:
        return [trial for trial in self.trials if trial.kind in kinds]


def _by_stream(trials: Iterable[Trial], part: Callable[[Trial], float], whole: Callable[[Trial], float]) -> float:
    streams = defaultdict(list)
    for trial in trials:
        streams[trial.stream].append(trial)
    return fmean(sum(map(part, own)) / max(1, sum(map(whole, own))) for own in streams.values())


def _is_right(trial: Trial) -> bool:
    """Within a thousandth, since ×1.609344 is the right guess for ×1.609."""
    right = trial.fault.conversion
    pairs = (zip(astuple(named), astuple(right), strict=True) for named in trial.conversions) if right else ()
    return bool(right) and all(math.isclose(a, b, rel_tol=1e-3) for pair in pairs for a, b in pair)


def _rate(outcomes: Iterable[bool]) -> str:
    listed = list(outcomes)
    return _share(sum(listed), len(listed))


def _share(part: int, whole: int, digits: int = 1) -> str:
    return f"{part / whole:.{digits}%} of {whole:,}" if whole else ""
