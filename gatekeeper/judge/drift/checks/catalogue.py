"""Which checks suit a field, given its role and what was learned about it."""

from collections.abc import Iterator, Mapping
from functools import cached_property

from gatekeeper.contract.model import Field
from gatekeeper.contract.profile import FieldProfile, Role, kind_of
from gatekeeper.judge.drift.checks.check import Check
from gatekeeper.judge.drift.checks.grids import CoarserGrid, ConvertedValues
from gatekeeper.judge.drift.checks.sequence import Jump, LostSpread, NullRun, Run, Step, TailSide
from gatekeeper.judge.drift.checks.shares import (
    CodeShare,
    CodesSwapped,
    EmptyText,
    FarValues,
    NewCodes,
    Nulls,
    OddHours,
    OffCalendar,
    OffLine,
    Sign,
    TinyValues,
    UnseenCombinations,
    Zeros,
    ZoneShift,
    has_tokens,
)


class ProfiledFields(dict[str, tuple[Field, FieldProfile]]):
    """The fields of a contract that its profile describes."""

    @cached_property
    def paired(self) -> dict[str, list[str]]:
        """For each field that is in a pair, the fields whose profiles hold its pairs."""
        holders: dict[str, dict[str, None]] = {}
        for first, (_, learned) in self.items():
            for other in [line.other for line in learned.lines] + [one.other for one in learned.exclusions]:
                for name in (first, other):
                    holders.setdefault(name, {})[first] = None
        return {name: list(firsts) for name, firsts in holders.items()}


def profiled_fields(fields: tuple[Field, ...], profiles: Mapping[str, FieldProfile]) -> ProfiledFields:
    return ProfiledFields(
        (field.name, (field, profiles[field.name]))
        for field in fields
        if field.name in profiles and profiles[field.name].kind == kind_of(field.column)
    )


def checks_of(name: str, known: ProfiledFields, *, hide_values: bool = False) -> Iterator[Check]:
    """Learning takes the readings of all these. The judge uses those for which the profile has a limit."""
    field, learned = known[name]
    yield from (Nulls(), NullRun())
    if learned.kind == "other":
        return
    usual = learned.codes[0] if learned.role is Role.CODE and learned.codes else learned.usual
    # A run warns from twice its worst on.
    least = {name: 2 * limit.worst for name, limit in learned.limits.items()}
    yield Run(usual, of_usual=False, least=least.get("run", 0), hide_values=hide_values)
    if learned.grid and learned.kind == "number":
        yield CoarserGrid(learned.grid)
    # The rest would put values into state or messages.
    if field.column.sensitive:
        return
    if usual is not None:
        yield Run(usual, of_usual=True, least=least.get("usual run", 0))
    if learned.kind == "number":
        yield from _number_checks(learned)
    elif learned.kind == "instant" and not field.column.repeated:
        yield ZoneShift()
        if learned.hours:
            yield OddHours(frozenset(learned.hours))
    elif learned.kind == "text" and not learned.codes:
        yield EmptyText()
    if learned.codes and learned.kind != "flag" and not learned.domain:
        yield NewCodes(learned.codes, hide_values)
    yield from map(CodeShare, learned.codes[: learned.common_codes])
    if len(learned.training.codes) > 1:
        yield CodesSwapped(tuple(zip(learned.training.codes, learned.training.shares, strict=False)))
    yield from _pair_checks(name, known)


def _number_checks(learned: FieldProfile) -> Iterator[Check]:
    scale = learned.scale
    if learned.domain:
        yield OffCalendar(*learned.domain)
    if learned.role in (Role.MEASURE, Role.COUNTER, Role.ID):
        yield Zeros()
        if not (scale and scale.crosses_zero):
            yield Sign(negative=not scale or scale.levels[1] > 0)
    if learned.grid and len(learned.grid.values) > 1:
        yield ConvertedValues(learned.grid)
    if scale:
        yield from (FarValues(scale), Step(scale), Jump(scale))
        if not scale.crosses_zero:
            yield TinyValues(scale)
        # A measure that rests at one value loses its spread whenever it does.
        if not scale.by_ratio and not learned.usual:
            yield LostSpread()
        below, above = scale.levels[1] - scale.low, scale.high - scale.levels[1]
        if scale.levels[0] < 0 < scale.levels[2] and max(below, above) > 2 * min(below, above):
            yield TailSide(upwards=above > below)


def _pair_checks(name: str, known: ProfiledFields) -> Iterator[Check]:
    def usable(*names: str) -> bool:
        columns = [known[one][0].column for one in names if one in known]
        return name in names and len(columns) == 2 and not any(c.sensitive or c.repeated for c in columns)

    for first in known.paired.get(name, ()):
        field, learned = known[first]
        for line in learned.lines:
            if usable(first, line.other) and learned.kind == known[line.other][1].kind == "number":
                yield OffLine(field.column, known[line.other][0].column, first == name, line)
        for exclusion in learned.exclusions:
            if usable(first, exclusion.other):
                second, its = known[exclusion.other]
                if has_tokens(learned) and has_tokens(its):
                    yield UnseenCombinations(field.column, second.column, first == name, exclusion, (learned, its))
