"""Samples of a stream made without a broker."""

import re

import polars as pl

from gatekeeper.console.evidence.extent import PartitionExtent, ProblemExtent
from gatekeeper.console.evidence.stream_sample import SAMPLE_SCHEMA, StreamSample
from tests.support.scenes import START_MS

FIRST, LAST = 400, 799


def row(offset, number=None, category=None, *, held=None, step_ms=1000, **more):
    is_held = FIRST <= offset <= LAST if held is None else held
    return {
        "partition": 0,
        "offset": offset,
        "time_ms": START_MS + step_ms * offset,
        "verdict": "bad" if is_held else "good",
        "member": False,
        "breaks": False,
        "number": number,
        "category": category or ("null" if number is None else "has a value"),
    } | more


def sample(rows, onset=None, first=FIRST, last=LAST, **more):
    times_ms = [each["time_ms"] for each in rows if each["partition"] == 0 and first <= each["offset"] <= last]
    ends_ms = (None, None) if None in times_ms or not times_ms else (min(times_ms), max(times_ms))
    extent = ProblemExtent({0: PartitionExtent(first, last, onset)}, *ends_ms, **more)
    return StreamSample(pl.DataFrame(rows, schema=SAMPLE_SCHEMA), extent)


def points(panel, verdict):
    return [(int(x), int(y)) for x, y in re.findall(r"M(-?\d+) (-?\d+)", dict(panel.marks).get(verdict, ""))]
