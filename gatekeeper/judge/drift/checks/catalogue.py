"""Which checks suit a field, given its role and what was learned about it."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property

from gatekeeper.contract.model import Field
from gatekeeper.contract.profile import FieldProfile, Role, kind_of
from gatekeeper.judge.drift.checks import grids, pairs, sequence, shares
from gatekeeper.judge.drift.checks.check import Check


class ProfiledFields(dict[str, tuple[Field, FieldProfile]]):
    """The fields of a contract that its profile describes, by name."""

    def __init__(self, fields: tuple[Field, ...], profiles: Mapping[str, FieldProfile]) -> None:
        for field in fields:
            if field.name in profiles and profiles[field.name].kind == kind_of(field.column):
                self[field.name] = field, profiles[field.name]

    @cached_property
    def pair_checks(self) -> Mapping[str, list[Check]]:
        """By field. The profile lists a pair under its first field only, but both get the check."""
        columns = {name: field.column for name, (field, _) in self.items()}
        usable = {name: self[name][1] for name, column in columns.items() if not (column.sensitive or column.repeated)}
        numbers = {name for name, learned in usable.items() if learned.kind == "number"}
        combinable = numbers | {
            name for name, learned in usable.items() if learned.known_codes or learned.kind == "instant"
        }
        checks: defaultdict[str, list[Check]] = defaultdict(list)
        for name, learned in usable.items():
            for line in learned.lines:
                if (pair := {name, line.other}) <= numbers:
                    for owner in pair:
                        checks[owner].append(pairs.OffLine(columns[name], columns[line.other], owner == name, line))
            for exclusion in learned.exclusions:
                if (pair := {name, exclusion.other}) <= combinable:
                    both, profiles = (columns[name], columns[exclusion.other]), (learned, usable[exclusion.other])
                    for owner in pair:
                        checks[owner].append(pairs.UnseenCombinations(*both, owner == name, exclusion, profiles))
        return checks


def checks_of(name: str, known: ProfiledFields, *, hide_values: bool = False) -> Iterator[Check]:
    """Learning takes the readings of all these. The judge uses those for which the profile has a limit."""
    field, learned = known[name]
    yield from (shares.Nulls(), sequence.NullRun())
    if learned.kind == "other":
        return
    codes, digested = learned.known_codes, bool(learned.digests)
    usual = codes[0] if learned.role is Role.CODE and codes else learned.usual
    # A run warns only from twice history's longest, so shorter ones need not be looked for.
    least = {name: 2 * limit.worst for name, limit in learned.limits.items()}
    run = sequence.Run(usual, of_usual=False, hide_values=hide_values, digested=digested)
    yield replace(run, least=least.get(run.name, 0))
    if learned.grid and learned.kind == "number":
        yield grids.CoarserGrid(learned.grid)
    # The rest would put values into state or messages.
    if field.column.sensitive:
        return
    if usual is not None:
        yield sequence.Run(usual, of_usual=True, least=least.get("usual run", 0), digested=digested)
    if learned.kind == "number":
        yield from _number_checks(learned)
    elif learned.kind == "instant" and not field.column.repeated:
        yield shares.ZoneShift()
        if learned.hours:
            yield shares.OddHours(frozenset(learned.hours))
    elif learned.kind == "text" and not codes:
        yield shares.EmptyText()
    yield from _code_checks(learned, hide_values)
    yield from known.pair_checks.get(name, ())


def _code_checks(learned: FieldProfile, hide_values: bool) -> Iterator[Check]:
    codes, training, digested = learned.known_codes, learned.code_training, bool(learned.digests)
    if codes and learned.kind != "flag" and not learned.domain:
        yield shares.NewCodes(codes, hide_values, digested=digested)
    elif len(codes) == 1 and learned.kind == "flag":
        yield shares.NewFlag(codes)
    yield from (shares.CodeShare(code, digested=digested) for code in codes[: learned.common_codes])
    if len(training.codes) > 1:
        yield shares.CodesSwapped(tuple(zip(training.codes, training.shares, strict=False)), digested=digested)


def _number_checks(learned: FieldProfile) -> Iterator[Check]:
    scale = learned.scale
    if learned.domain:
        yield shares.OffCalendar(*learned.domain)
    if learned.role in (Role.MEASURE, Role.COUNTER, Role.ID):
        yield shares.Zeros()
        if not (scale and scale.crosses_zero):
            yield shares.Sign(negative=not scale or scale.levels[1] > 0)
    if learned.role in (Role.MEASURE, Role.OTHER) and not scale:
        yield shares.Stirring()
    if learned.grid and len(learned.grid.values) > 1:
        yield grids.ConvertedValues(learned.grid)
    if scale:
        yield from (shares.FarValues(scale), sequence.Step(scale), sequence.Jump(scale))
        if not scale.crosses_zero:
            yield shares.TinyValues(scale)
        # A measure that rests at one value loses its spread whenever it does.
        if not scale.by_ratio and not learned.usual:
            yield sequence.LostSpread()
        below, above = scale.levels[1] - scale.low, scale.high - scale.levels[1]
        if scale.levels[0] < 0 < scale.levels[2] and max(below, above) > 2 * min(below, above):
            yield sequence.TailSide(upwards=above > below)
