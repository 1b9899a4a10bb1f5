"""What is left of a window once traces have accounted for some of its values."""

from collections.abc import Iterable

import numpy as np

from gatekeeper.judge.records.rules import failed
from gatekeeper.judge.tracing.following import Followed
from gatekeeper.judge.tracing.tracer import FieldTracer
from gatekeeper.judge.windows.measure import WindowSample

SKEWING_SHARE = 0.04
"""Without a segment that has more of the records, a window has other quantiles."""


def rest_of(window: WindowSample, tracers: Iterable[FieldTracer], tried: Followed | None = None) -> WindowSample:
    """A trace that is only `tried` counts too. One accepted in all records does not, being normal now."""
    values, skewed = [], set()
    for tracer in tracers:
        own = [tried] if tried and tried.trace.field == tracer.watch.name else []
        if tracer.skipped is None and not own:
            continue
        past = [one for one in tracer.earlier if one.trace.end_offset is not None or one.trace.is_of_a_part]
        rows, stop = np.zeros(window.length, bool), tracer.outlook.own.stop
        for followed in filter(None, (*past, *tracer.open, *tracer.new, *own)):
            known = followed.faulty[:stop][-window.length :]
            rows[-len(known) :] |= known
            is_taken = followed is not tried and followed.trace.end_offset is None and not followed.lets_through
            if is_taken and tracer.watch.is_segment(followed.trace.subset) and known.mean() > SKEWING_SHARE:
                skewed.add(tracer.watch.name)
        if rows.any():
            values.append((tracer.watch.field.column, failed(tracer.watch.field), rows))
    return window.without(values, skewed)
