"""The chart of a field over time: its values or its shares around a problem, for a subset and for the rest."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import polars as pl

from gatekeeper.console.evidence.axes import Bar, Tick, number_text, round_ticks, short_number_text, slot_bar
from gatekeeper.console.evidence.charts import FILLED, contract_range, is_instant
from gatekeeper.console.evidence.placing import DURING, PHASES, Edge, Placement, placed
from gatekeeper.console.evidence.stream_sample import STRETCHES, SampledVerdict, StreamSample
from gatekeeper.contract.model import Field
from gatekeeper.findings.reasons import Reason
from gatekeeper.wording import percent

WIDTH, HEIGHT = 600, 132
"""The units of a path. The style sheet keeps the height, and stretches the width to the screen."""
_CELL = 6, 4
"""Of the records of one verdict in a cell this wide and high, only the first is drawn."""
_MARKS = {
    SampledVerdict.UNKNOWN: "m-2 0h4",
    SampledVerdict.VALIDATED: "h.01",
    SampledVerdict.HELD_APART: "m-3 0h6m-3-3v6",
    SampledVerdict.HELD: "m-3-3l6 6m0-6l-6 6",
}
_LOG_FROM_RATIO = 20
_STRAY_SHARE = 0.005
_FEW = 10
_SLOTS = STRETCHES * 2 // 3
"""Fewer than there are stretches, so that none falls between two."""
_MOST_CATEGORIES, _LEAST_DEVIATIONS = 3, 3
_LEAST_CHANGE = 0.05
"""Beside a chart of numbers, the share of nulls is drawn only where it moved by this much."""
_OF_LACK = (Reason.NULL_SHARE, Reason.NULL_VALUE, Reason.NOT_FINITE, Reason.MISSING_FIELD, Reason.WRONG_TYPE)
_BREAKS = "breaks the field's rules"
_PEAKS = (0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1.0)
_LEAD_UNITS = (("days", 86_400_000), ("hours", 3_600_000), ("minutes", 60_000), ("seconds", 1000))
_PHASE, _NUMBER, _VERDICT = pl.col("phase"), pl.col("number"), pl.col("verdict")


@dataclass(frozen=True)
class CoursePanel:
    lane: str | None
    """Whose records it has, where the chart is by subset."""
    category: str | None
    """Whose share it has. None for a panel of values."""
    facts: str
    """What it shows, in words."""
    levels: Sequence[Tick]
    """The ticks of its upright axis, from the top."""
    marks: Sequence[tuple[SampledVerdict, str]] = ()
    """A path for each verdict."""
    bars: Sequence[Bar] = ()
    allowed: tuple[float, float] | None = None
    """The top and the height of the contract's range."""


@dataclass(frozen=True)
class Course:
    field: Field
    panels: Sequence[CoursePanel]
    ticks: Sequence[Tick]
    edges: Sequence[Edge]
    verdicts: Sequence[SampledVerdict]
    sampled: int
    caption: str
    """What the axes are."""
    range_text: str | None = None
    box = f"0 0 {WIDTH} {HEIGHT}"

    @property
    def widest_level(self) -> str:
        return max((tick.label for panel in self.panels for tick in panel.levels), key=len, default="")


@dataclass(frozen=True)
class _ValueAxis:
    low: float
    high: float
    floor: float | None = None
    """Set on a logarithmic axis, which is linear below this size, so that it has room for zero and both signs."""

    def y(self, value: float) -> float:
        """In percent from the top, with room for a mark at either end."""
        low, high = self._scaled(self.low), self._scaled(self.high)
        return round(95 - 90 * min(max((self._scaled(value) - low) / (high - low), 0.0), 1.0), 2)

    def _scaled(self, value: float) -> float:
        if self.floor is None:
            return value
        return math.copysign(math.log10(abs(value) + self.floor) - math.log10(self.floor), value)

    def levels(self) -> list[Tick]:
        if self.floor is None:
            values = round_ticks(self.low, self.high)
            marks = [(value, short_number_text(value, (self.high - self.low) / 6)) for value in values]
        else:
            powers = range(math.ceil(math.log10(self.floor)), math.floor(math.log10(max(-self.low, self.high))) + 1)
            values = [0.0, *(sign * 10.0**power for power in reversed(powers) for sign in (1, -1))]
            marks = [(each, short_number_text(each, abs(each))) for each in values if self.low <= each <= self.high]
        ticks: list[Tick] = []
        for value, label in marks:
            if all(abs(self.y(value) - other.x) >= 11 for other in ticks):
                ticks.append(Tick(self.y(value), label))
        return sorted(ticks, key=lambda tick: tick.x)


def course(field: Field, reason: Reason, sample: StreamSample, subset_label: str | None = None) -> Course | None:
    """None where the sample has none of the problem's records. With `subset_label` it is drawn by subset."""
    placement = placed(sample)
    if placement is None:
        return None
    rows, unit = _with_leads(placement.rows) if is_instant(field) else (placement.rows, None)
    rows = _with_held_apart(rows, has_subset=sample.extent.subset is not None)
    lanes: list[tuple[str | None, pl.DataFrame]] = [(None, rows)]
    if subset_label and rows["member"].any():
        lanes = [(subset_label, rows.filter("member")), ("The rest", rows.filter(~pl.col("member")))]
        lanes = [(name, own) for name, own in lanes if own.height]
    subject = lanes[0][1]
    changes, during = _changes(subject), subject.filter(_PHASE == DURING)
    has_values = 2 * during["number"].count() > during.height and (reason not in _OF_LACK or not changes)
    scale = _scale(field, subject, rows) if has_values else None
    least = _LEAST_CHANGE if scale else 0.0
    panels = [*_value_panels(field, lanes, scale)] if scale else []
    if scale and len(lanes) > 1 and (subset := sample.extent.subset) and subset.name and subset.name == field.drift.by:
        # The median of a mix leaps from one segment's level to another's, and would look like a second fault.
        panels[-1] = replace(panels[-1], facts="each segment at its own level")
    for category in [each for each, change in changes if change >= least] or ([] if scale else [_commonest(subject)]):
        panels += _share_panels(lanes, category)
    present = set(rows["verdict"])
    return Course(
        field,
        panels,
        placement.ticks,
        placement.edges,
        [each for each in SampledVerdict if each in present],
        rows.select(pl.struct("partition", "offset").n_unique()).item(),
        " ".join(_caption(sample, placement, scale, unit)),
        _range_text(field) if any(panel.allowed for panel in panels) else None,
    )


def _with_held_apart(rows: pl.DataFrame, *, has_subset: bool) -> pl.DataFrame:
    """Drawn alike, another incident's records would look like this one coming back."""
    is_own = (_PHASE == DURING) & (pl.col("member") | (not has_subset))
    is_apart = (SampledVerdict.HELD.value == _VERDICT) & ~is_own
    return rows.with_columns(
        verdict=pl.when(is_apart).then(pl.lit(SampledVerdict.HELD_APART.value)).otherwise(_VERDICT)
    )


def _with_leads(rows: pl.DataFrame) -> tuple[pl.DataFrame, str]:
    """Times only rise with time. How far each is ahead of its record's shows a wrong zone or unit at once."""
    rows = rows.with_columns(number=_NUMBER - pl.col("time_ms"))
    typical_ms = rows.select(_NUMBER.abs().quantile(0.9)).item() or 0
    unit, size_ms = next((each for each in _LEAD_UNITS if typical_ms >= 2 * each[1]), _LEAD_UNITS[-1])
    return rows.with_columns(_NUMBER / size_ms), unit


def _caption(sample: StreamSample, placement: Placement, scale: _ValueAxis | None, unit: str | None) -> Iterator[str]:
    yield placement.caption
    if name := sample.extent.latest_of_several:
        yield f"This is the latest episode, {name}."
    if scale and unit:
        yield f"Each value is drawn as {unit} ahead of its record's timestamp."
    if scale and scale.floor:
        yield "The values' axis is logarithmic."
    if sample.from_outputs:
        yield "Where the source has expired, they come from the validated topic and the quarantine."


def _range_text(field: Field) -> str:
    low, high = (None if end is None else number_text(float(end)) for end in (field.min, field.max))
    return f"at most {high}" if low is None else f"at least {low}" if high is None else f"{low} to {high}"


def _scale(field: Field, subject: pl.DataFrame, rows: pl.DataFrame) -> _ValueAxis | None:
    """A stray value must not squeeze all the others into a line, and a few held ones must not be taken for strays."""
    is_own = (_PHASE == DURING) & (SampledVerdict.HELD.value == _VERDICT)
    groups = [own["number"] for own in rows.drop_nulls("number").with_columns(own=is_own).partition_by("own", "member")]
    if not groups:
        return None
    ends = [_quantile(each, share) for each in groups for share in (_STRAY_SHARE, 1 - _STRAY_SHARE)]
    low, high = min(ends), max(ends)
    if floor := None if is_instant(field) else _log_floor(subject, groups, max(-low, high)):
        # Out to the next power of ten, so that there is a tick on either side of the values.
        low = 10.0 ** math.floor(math.log10(low)) if low > floor else low
        above = 10.0 ** math.ceil(math.log10(high)) if high > floor else high
        return _ValueAxis(low, max(above if above < 3 * high else high, low + floor), floor)
    reach = max(high - low, abs(high) * 1e-6, 1e-300) if high > low else max(1.0, abs(high) / 10)
    bounds = () if is_instant(field) else contract_range(field) or ()
    near = [end for end in bounds if low - reach <= end <= high + reach]
    return _ValueAxis(min([low, *near]) - reach / 20, max([high, *near]) + reach / 20)


def _log_floor(subject: pl.DataFrame, groups: Sequence[pl.Series], largest: float) -> float | None:
    """None where a linear axis shows both the usual values and the changed ones."""
    sizes = [own for each in groups if len(own := each.abs().filter(each != 0))]
    if not sizes:
        return None
    typical, nonzero = min(_quantile(each, 0.5) for each in sizes), subject.filter(_NUMBER != 0)
    during, usual = (nonzero.filter(own)["number"].abs() for own in (_PHASE == DURING, _PHASE != DURING))
    has_shrunk = len(during) and len(usual) and _quantile(usual, 0.05) > _LOG_FROM_RATIO * _quantile(during, 0.05)
    if largest <= _LOG_FROM_RATIO * typical and not has_shrunk:
        return None
    return max(min(_quantile(each, 0.02) for each in sizes) / 10, 1e-300)


def _quantile(values: pl.Series, share: float) -> float:
    return values.quantile(share) or 0.0


def _value_panels(
    field: Field, lanes: Sequence[tuple[str | None, pl.DataFrame]], scale: _ValueAxis
) -> Iterator[CoursePanel]:
    allowed = None
    if not is_instant(field) and (bounds := contract_range(field)):
        top, bottom = (0.0 if end > scale.high else 100.0 if end < scale.low else scale.y(end) for end in bounds[::-1])
        allowed = (top, round(bottom - top, 2)) if bottom > top else None
    for lane, rows in lanes:
        rows = rows.drop_nulls("number")
        cells: dict[str, dict[tuple[int, int], str]] = {verdict: {} for verdict in _MARKS}
        for share, value, verdict in rows.select("x", "number", "verdict").iter_rows():
            x, y = round(share * WIDTH), round(scale.y(value) * HEIGHT / 100)
            cells[verdict].setdefault((x // _CELL[0], y // _CELL[1]), f"M{x} {y}{_MARKS[verdict]}")
        marks = [(verdict, "".join(cells[verdict].values())) for verdict in _MARKS if cells[verdict]]
        facts = _by_phase(rows, _NUMBER.quantile(0.5), number_text)
        yield CoursePanel(
            lane, None, f"sample median {facts}" if facts else "no values", scale.levels(), marks, (), allowed
        )


def _has(category: str) -> pl.Expr:
    return pl.col("breaks") if category == _BREAKS else pl.col("category") == category


def _changes(rows: pl.DataFrame) -> list[tuple[str, float]]:
    """The few categories whose shares differ most surely during the problem, with by how much. Risers are first."""
    during, usual = rows.filter(_PHASE == DURING), rows.filter(_PHASE != DURING)
    now, then = Counter(during["category"]), Counter(usual["category"])
    now[_BREAKS], then[_BREAKS] = sum(during["breaks"]), sum(usual["breaks"])
    sizes = max(1, during.height), max(1, usual.height)
    moved = {each: now[each] / sizes[0] - then[each] / sizes[1] for each in sorted(now | then) if each != FILLED}

    def deviations(category: str) -> float:
        """By these, a rare new code outweighs the wobble of a common one."""
        share = (now[category] + then[category]) / sum(sizes)
        return moved[category] / math.sqrt(share * (1 - share) * (1 / sizes[0] + 1 / sizes[1]))

    sure = {each: deviations(each) for each, change in moved.items() if change}
    # Only where each bad value is different, as under a pattern, does what they have in common say more.
    if (broken := sure.pop(_BREAKS, 0)) > 1.5 * max([0, *sure.values()]) and FILLED not in now | then:
        sure[_BREAKS] = broken
    ranked = sorted(sure, key=lambda each: (-abs(sure[each]), -sure[each]))
    # A category that takes over leaves less to every other one, which is no news.
    others = [
        each
        for each in ranked[1:_MOST_CATEGORIES]
        if abs(sure[each]) >= max(_LEAST_DEVIATIONS, abs(sure[ranked[0]]) * (0.25 if sure[each] > 0 else 0.7))
    ]
    return [(each, abs(moved[each])) for each in sorted([*ranked[:1], *others], key=lambda each: moved[each] < 0)]


def _commonest(rows: pl.DataFrame) -> str:
    return str(rows["category"].mode().sort()[0])


def _share_panels(lanes: Sequence[tuple[str | None, pl.DataFrame]], category: str) -> Iterator[CoursePanel]:
    slot = (pl.col("x") * _SLOTS).floor().clip(0, _SLOTS - 1).cast(pl.Int64).alias("slot")
    shares = [(_has(category) & (each.value == _VERDICT)).mean().alias(each.value) for each in reversed(_MARKS)]
    tables = [rows.group_by(slot).agg(*shares).sort("slot").rows() for _, rows in lanes]
    highest = max(sum(row[1:]) for table in tables for row in table)
    peak = next((each for each in _PEAKS if each >= highest), 1.0)
    for (lane, rows), table in zip(lanes, tables, strict=True):
        bars = []
        for number, *parts in table:
            bars.append(slot_bar(number, _SLOTS, 0, 1, "sampled", ""))
            floor = 0.0
            for verdict, share in zip(reversed(_MARKS), parts, strict=True):
                bars += [slot_bar(number, _SLOTS, floor, share / peak, verdict, "")] if share else []
                floor += share / peak
        facts = _by_phase(rows, _has(category).mean(), percent)
        yield CoursePanel(lane, category, facts, [Tick(0, percent(peak)), Tick(100, "0")], bars=bars)


def _by_phase(rows: pl.DataFrame, figure: pl.Expr, text: Callable[[float], str]) -> str:
    """A handful of records before or after says nothing."""
    figures = rows.filter((_PHASE == DURING) | (pl.len().over("phase") >= _FEW)).group_by("phase").agg(figure).rows()
    return ", ".join(f"{text(value)} {PHASES[phase]}" for phase, value in sorted(figures))
