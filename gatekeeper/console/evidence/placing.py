"""Where sampled records and a problem's edges go along a chart: by time or, where that says nothing, by offset."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import polars as pl

from gatekeeper.console.evidence.axes import Tick, round_ticks, time_ticks
from gatekeeper.console.evidence.extent import ProblemExtent
from gatekeeper.console.evidence.stream_sample import StreamSample
from gatekeeper.wording import moment

PHASES, DURING = ("before", "during", "after"), 1
_LEAST_SPAN_MS = 3000
_SLOTS = 24
_INSET = 0.01
"""Of the width, at either end, so that no mark is cut."""
_OFFSET, _TIME, _PARTITION = pl.col("offset"), pl.col("time_ms"), pl.col("partition")


@dataclass(frozen=True)
class Edge:
    x: float
    label: str
    where: str

    @property
    def anchor(self) -> str:
        """On a phone, a letter takes up to this much of the width."""
        return "start" if self.x + 2.6 * len(self.label) < 98 else "end"


@dataclass(frozen=True)
class Placement:
    rows: pl.DataFrame
    """The sample's, with `x` from 0 to 1 and the `phase`."""
    ticks: Sequence[Tick]
    edges: Sequence[Edge]
    caption: str


def placed(sample: StreamSample) -> Placement | None:
    """None where the sample has nothing from while the problem lasted."""
    extent, rows = sample.extent, sample.rows
    for partition, own in extent.partitions.items():
        lead = rows.filter(partition == _PARTITION)
        if lead.filter(_OFFSET.is_between(own.start, own.last)).height:
            by_time = _by_time(sample, lead) if _is_spread_in_time(lead, own.start, own.last) else None
            return by_time or _by_offset(sample, partition)
    return None


def _is_spread_in_time(rows: pl.DataFrame, start: int, last: int) -> bool:
    """Not where they came in a few bursts, out of order or without timestamps, or the problem would be a sliver."""
    if rows["time_ms"].has_nulls() or (span_ms := _width(rows, _TIME)) < _LEAST_SPAN_MS:
        return False
    slots = rows.select(((_TIME - _TIME.min()) / span_ms * _SLOTS).floor().n_unique()).item()
    order = rows.select(pl.corr(_OFFSET.rank(), _TIME.rank())).item()
    during = rows.filter(_OFFSET.is_between(start, last))
    is_wide = 4 * _width(during, _TIME) / span_ms >= _width(during, _OFFSET) / max(1, _width(rows, _OFFSET))
    return bool(3 * slots >= min(_SLOTS, rows.height) and order > 0.8 and is_wide)


def _width(rows: pl.DataFrame, column: pl.Expr) -> int:
    return int(rows.select(column.max() - column.min()).item())


def _by_time(sample: StreamSample, lead: pl.DataFrame) -> Placement | None:
    extent, rows = sample.extent, sample.rows.drop_nulls("time_ms")
    owns = extent.partitions.items()
    since = rows.filter(
        pl.any_horizontal((each == _PARTITION) & _OFFSET.is_between(own.start, own.last) for each, own in owns)
    )
    start_ms, last_ms = since.select(start=_TIME.min(), last=_TIME.max()).row(0)
    first_ms = start_ms if extent.first_ms is None else extent.first_ms
    last_ms = max(last_ms, first_ms, extent.last_ms or 0)
    has_onset = start_ms < first_ms and any(own.onset is not None for _, own in owns)
    low, high = lead.select(low=_TIME.min(), high=_TIME.max()).row(0)
    span_ms = high - low
    if first_ms < low - 4 * span_ms or last_ms > high + 4 * span_ms:
        return None
    low, high = min(low, start_ms, first_ms), max(high, last_ms)
    inset_ms = round((high - low) * _INSET)
    low, span_ms = low - inset_ms, high - low + 2 * inset_ms
    by_time = pl.when(min(start_ms, first_ms) > _TIME).then(0).when((last_ms >= _TIME) | (not extent.has_last)).then(1)
    phase = pl.coalesce(
        *(pl.when(each == _PARTITION).then(_phase(extent, each)) for each in _sampled(rows, extent)), by_time, 2
    )
    rows = rows.filter(_TIME.is_between(low, low + span_ms)).with_columns(x=(_TIME - low) / span_ms, phase=phase)
    form = "%H:%M:%S" if moment(min(start_ms, first_ms)).date() == moment(last_ms).date() else "%d %b %H:%M:%S"
    edges = [
        Edge(round(100 * (time_ms - low) / span_ms, 2), label, moment(time_ms).strftime(form))
        for label, time_ms in _edges(extent, start_ms if has_onset else None, first_ms, last_ms)
    ]
    partitions = [str(each) for each in rows["partition"].unique().sort()]
    among = f", in partition{'s' * (len(partitions) > 1)} {', '.join(partitions)} of {sample.partitions}"
    caption = f"By when they were produced (UTC){among * (len(partitions) < sample.partitions)}."
    return Placement(rows, time_ticks(low, span_ms), edges, caption)


def _by_offset(sample: StreamSample, partition: int) -> Placement:
    extent, own = sample.extent, sample.extent.partitions[partition]
    rows = sample.rows.filter(partition == _PARTITION)
    low, high = rows.select(low=_OFFSET.min(), high=_OFFSET.max()).row(0)
    inset = max(0.5, (high - low) * _INSET)
    start, span = low - inset, high - low + 2 * inset

    def share(offset: float) -> float:
        return float((offset - start) / span)

    rows = rows.with_columns(x=(_OFFSET - low + inset) / span, phase=_phase(extent, partition))
    caption = f"By their offsets in partition {partition}, since their timestamps do not spread them out."
    rest = sample.rows.filter((partition != _PARTITION) & ~pl.col("member"))
    if extent.subset and rows["member"].all() and rest.height:
        other = rest["partition"][0]
        spread = (_OFFSET.rank("dense") - 0.5) / _OFFSET.n_unique()
        phase = (pl.col("x") >= share(own.start)).cast(pl.Int32) + ((pl.col("x") > share(own.last)) & extent.has_last)
        rows = pl.concat([rows, rest.filter(other == _PARTITION).with_columns(x=spread).with_columns(phase=phase)])
        caption += f" The rest is from partition {other}, in its own order."
    edges = [
        Edge(round(100 * share(offset), 2), label, f"offset {offset}")
        for label, offset in _edges(extent, own.onset, own.first, own.last)
        if 0 <= share(offset) <= 1
    ]
    marks = [int(each) for each in round_ticks(0, high - low + 1)] if high > low else []
    step = max(1, marks[1] - marks[0]) if len(marks) > 1 else 1
    step *= 1 + len(str(high)) // 7
    ticks = [Tick(round(100 * share(each), 2), str(each)) for each in range(-(-low // step) * step, high + 1, step)]
    # At an edge a label has to shift inwards, and on a phone it would meet its neighbour.
    return Placement(rows, [tick for tick in ticks if tick.anchor == "middle" or len(ticks) < 3], edges, caption)


def _sampled(rows: pl.DataFrame, extent: ProblemExtent) -> list[int]:
    return [each for each in rows["partition"].unique() if each in extent.partitions]


def _phase(extent: ProblemExtent, partition: int) -> pl.Expr:
    own = extent.partitions[partition]
    return (own.start <= _OFFSET).cast(pl.Int32) + ((own.last < _OFFSET) & extent.has_last)


def _edges(extent: ProblemExtent, onset: int | None, first: int, last: int) -> Iterator[tuple[str, int]]:
    if onset is not None:
        yield "Onset", onset
    yield f"First {extent.verb}", first
    if extent.has_last and (extent.is_episode or last > first):
        yield "End" if extent.is_episode and not extent.is_open else f"Last {extent.verb}", last
