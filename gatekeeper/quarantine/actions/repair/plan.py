"""What a repair would do to each record of an episode, and why. Values in it are already masked."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import Any, NamedTuple

import polars as pl

from gatekeeper.columns.columns import OFFSET, TIMESTAMP_MS
from gatekeeper.contract.model import Contract, Field
from gatekeeper.contract.profile import Levels
from gatekeeper.findings.guesses import Guess, Renamed
from gatekeeper.findings.reasons import Reason
from gatekeeper.findings.record_kinds import text_only
from gatekeeper.findings.subset import Subset
from gatekeeper.judge.causes.sorting import Remedy
from gatekeeper.judge.subsets import members
from gatekeeper.quarantine.actions.repair.held import LOOSE, OWN, WAITING
from gatekeeper.quarantine.actions.repair.renames import LEAST_USUAL
from gatekeeper.quarantine.actions.repair.surroundings import PARTITION, TRUSTED, EpisodeScene
from gatekeeper.quarantine.actions.repair.weighing import FieldVerdict, SceneScales
from gatekeeper.quarantine.episode_names import WholeEpisode
from gatekeeper.wording import exact_time_text

REMEDY = "__gk_remedy"


def is_set(name: str) -> str:
    """The column of `fates` that is true where a field gets a new value. The one of the field's own name has it."""
    return f"__gk_set:{name}"


class Uncertainty(StrEnum):
    """Why records are unsure."""

    NOT_A_VALUE = "not_a_value"
    NO_REFERENCE = "no_reference"
    NO_CAUSE = "no_cause"
    LOST = "lost"
    AMBIGUOUS = "ambiguous"


class FieldCause(NamedTuple):
    field: str
    guess: Guess
    fixed: int
    """In how many records, whether they still wait or not."""
    usual: Levels | None
    before: Levels | None
    after: Levels | None

    @property
    def sentence(self) -> str:
        if isinstance(self.guess.conversion, Renamed):
            return f"{self.field} is sent as {self.guess.conversion.to}"
        return self.guess.sentence(self.field)


class Senders(NamedTuple):
    subset: Subset
    records: int
    """All the faulty ones, which are all of the subset."""
    sent_nothing_else: bool
    """No good record of the subset lies among them."""


@dataclass(frozen=True, eq=False)
class EpisodePlan:
    episode: WholeEpisode
    fates: pl.DataFrame
    """A row for each record, waiting or not: PARTITION, OFFSET, OWN, WAITING, REMEDY, and two columns for each fix."""
    causes: Sequence[FieldCause] = ()
    doubts: Mapping[tuple[Uncertainty, str | None], int] = field(default_factory=dict)
    """How many waiting records are unsure, by the reason and the field."""
    obstacle: str | None = None
    senders: Senders | None = None
    onsets: Mapping[int, int] = field(default_factory=dict)
    """By partition, the offset of the first record with the fault, held or not."""
    onset_ms: int | None = None
    has_escapes: bool = False
    left_outside: int = 0
    """Waiting records near it that a rule of its field stopped, and that the data does not show to have its fault."""
    may_be_real: bool = False
    """No fault was found in the episode's field, and some of the unsure records keep that field's rules."""
    is_named: bool = True
    """The header of each record names this incident, so `--incident` selects it."""

    def count(self, remedy: Remedy) -> int:
        """Of the waiting records."""
        return int((self.fates[WAITING] & (self.fates[REMEDY] == remedy.value)).sum())

    @property
    def loose(self) -> int:
        """How many of those to fix were stopped by a record rule, and held by no incident."""
        return int((self.fates[WAITING] & ~self.fates[OWN]).sum())

    @property
    def may_need_new_contract(self) -> bool:
        """No fault was found, and it is no drift, which could be accepted."""
        cause = self.episode.cause
        return cause.reason is not Reason.DRIFT and (Uncertainty.NO_CAUSE, cause.field) in self.doubts

    def as_json(self) -> dict[str, Any]:
        cause, senders = self.episode.cause, self.senders
        return {
            "episode": self.episode.name,
            "reason": cause.reason,
            "field": cause.field,
            "open": self.episode.is_open,
            "causes": [
                {
                    "field": one.field,
                    "cause": one.sentence,
                    "usual": one.usual,
                    "before": one.before,
                    "after": one.after,
                }
                for one in self.causes
            ],
            "sent_by": senders and senders.subset.label,
            "sent_nothing_else": senders and senders.sent_nothing_else,
            "onset_time": None if self.onset_ms is None else exact_time_text(self.onset_ms),
            "onsets": [{"partition": each, "offset": offset} for each, offset in self.onsets.items()],
            **{remedy.value: self.count(remedy) for remedy in (Remedy.FIX, Remedy.RELEASE, Remedy.UNSURE)},
            "outside_incident": self.loose,
            "left_outside": self.left_outside,
            "doubts": [{"doubt": why, "field": name, "records": count} for (why, name), count in self.doubts.items()],
            "escaped": self.has_escapes,
        }


def plan_for(contract: Contract, scene: EpisodeScene, earlier: Sequence[EpisodePlan]) -> EpisodePlan:
    """It leaves out the records that the `earlier` plans have."""
    scales, episode = SceneScales(contract, scene), scene.records.episode
    rows, verdicts = scales.rows, scales.verdicts()
    main = verdicts[0] if verdicts else None
    unanswered = rows[OWN] & main.remedies.is_null() if main else rows[OWN]
    blocked = [((Uncertainty.NOT_A_VALUE, episode.cause.field), unanswered), *_blocked(verdicts)]
    unsure, doubts, free = unanswered & False, Counter[tuple[Uncertainty, str | None]](), _free(rows, earlier)
    for why, mask in blocked:
        doubts[why] += int((mask & ~unsure & free & rows[OWN] & rows[WAITING]).sum())
        unsure |= mask
    changes = _changes(verdicts, ~unsure)
    fixed = pl.select(pl.any_horizontal(unsure & False, *(mask for mask, _ in changes.values()))).to_series()
    remedy = pl.when(unsure).then(pl.lit(Remedy.UNSURE.value)).when(fixed).then(pl.lit(Remedy.FIX.value))
    fates = rows.select(
        PARTITION,
        OFFSET,
        OWN,
        WAITING,
        remedy.otherwise(pl.lit(Remedy.RELEASE.value)).alias(REMEDY),
        *(mask.alias(is_set(name)) for name, (mask, _) in changes.items()),
        *(pl.when(mask).then(values).alias(name) for name, (mask, values) in changes.items()),
    )
    # A record that no incident holds is of this fault only if undoing the fault mends it.
    planned = free & (rows[OWN] | (fixed & rows[LOOSE].is_not_null()))
    causes = [*dict.fromkeys(each for verdict in verdicts if (each := _cause(contract, verdict, planned)))]
    plan = EpisodePlan(episode, fates.filter(planned), causes, +doubts, scene.obstacle, is_named=scene.records.is_named)
    beside = rows[LOOSE].eq_missing(episode.cause.field or "") & rows[WAITING] & free & ~planned
    plan = replace(plan, left_outside=int(beside.sum()))
    return _with_origin(plan, contract, rows, main, planned, scales.escaped()) if main else plan


def _free(rows: pl.DataFrame, plans: Sequence[EpisodePlan]) -> pl.Series:
    places = rows.select(PARTITION, OFFSET)
    near = pl.col(OFFSET).is_between(rows[OFFSET].min(), rows[OFFSET].max())
    taken = pl.concat([places.clear(), *(plan.fates.select(PARTITION, OFFSET).filter(near) for plan in plans)])
    return places.join(taken.with_columns(taken=True), places.columns, "left", maintain_order="left")["taken"].is_null()


def _blocked(verdicts: Sequence[FieldVerdict]) -> Iterator[tuple[tuple[Uncertainty, str], pl.Series]]:
    """The records that are unsure, for one field at a time. Two verdicts on one field have to agree."""
    for number, verdict in enumerate(verdicts):
        yield (_doubt(verdict), verdict.field.name), verdict.has(Remedy.UNSURE)
        for earlier in (each for each in verdicts[:number] if each.field is verdict.field):
            both = verdict.remedies.is_not_null() & earlier.remedies.is_not_null()
            yield (Uncertainty.AMBIGUOUS, verdict.field.name), both & verdict.values.ne_missing(earlier.values)


def _doubt(verdict: FieldVerdict) -> Uncertainty:
    if cause := verdict.found.cause:
        return Uncertainty.AMBIGUOUS if cause.conversion or verdict.has(Remedy.FIX).any() else Uncertainty.LOST
    return Uncertainty.NO_REFERENCE if verdict.trusted < LEAST_USUAL else Uncertainty.NO_CAUSE


def _changes(verdicts: Sequence[FieldVerdict], settled: pl.Series) -> dict[str, tuple[pl.Series, pl.Series]]:
    """By field, where it changes and to what."""
    changes: dict[str, tuple[pl.Series, pl.Series]] = {}
    for verdict in verdicts:
        if (mask := verdict.has(Remedy.FIX) & settled).any():
            earlier, values = changes.get(verdict.field.name, (mask, verdict.values))
            changes[verdict.field.name] = earlier | mask, values.zip_with(earlier, verdict.values)
    return changes


def _cause(contract: Contract, verdict: FieldVerdict, planned: pl.Series) -> FieldCause | None:
    found, fixed = verdict.found, int((verdict.has(Remedy.FIX) & planned).sum())
    guess, _ = _hidden(contract, verdict.field, found.cause, None)
    if guess is None or not (fixed or (verdict.has(Remedy.UNSURE) & planned).any()):
        return None
    return FieldCause(verdict.field.name, guess, fixed, found.usual, found.before, found.after)


def _hidden(
    contract: Contract, about: Field, guess: Guess | None, subset: Subset | None
) -> tuple[Guess | None, Subset | None]:
    sensitive = [each.name for each in contract.fields if each.column.sensitive]
    found = replace(text_only(Reason.DRIFT, "", about.name), guess=guess, subset=subset).hiding(sensitive)
    return found.guess, found.subset


def _with_origin(
    plan: EpisodePlan,
    contract: Contract,
    rows: pl.DataFrame,
    main: FieldVerdict,
    planned: pl.Series,
    escaped: pl.Series,
) -> EpisodePlan:
    """With who sent the faulty records, and since when."""
    faulty = main.has(Remedy.FIX if main.has(Remedy.FIX).any() else Remedy.UNSURE) & planned
    touched = rows.filter(faulty | escaped)
    onsets = dict(touched.group_by(PARTITION, maintain_order=True).agg(pl.col(OFFSET).min()).iter_rows())
    first_ms, last_ms = touched.select(first=pl.col(TIMESTAMP_MS).min(), last=pl.col(TIMESTAMP_MS).max()).row(0)
    may_be_real = not main.found.cause and (faulty & rows[WAITING] & ~main.breaks_rules).any()
    plan = replace(plan, onsets=onsets, onset_ms=first_ms, has_escapes=escaped.any(), may_be_real=may_be_real)
    # Where both name the same subset, the gate's may say which value that is.
    is_episodes = main.found.subset in (None, plan.episode.subset)
    _, subset = _hidden(contract, main.field, None, plan.episode.subset if is_episodes else main.found.subset)
    if subset is None or not faulty.any() or not (sent := members(subset, rows)).filter(faulty).all():
        return plan
    good = rows.filter(sent & (rows[TRUSTED] | main.has(Remedy.RELEASE)) & ~escaped)
    alone = first_ms is not None and not good[TIMESTAMP_MS].is_between(first_ms, last_ms, closed="none").any()
    return replace(plan, senders=Senders(subset, int(faulty.sum()), alone and not escaped.any()))
