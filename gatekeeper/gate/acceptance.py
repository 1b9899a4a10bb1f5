"""A partition's answer to the orders of `gatekeeper accept`. It is committed with the partition's next batch."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import datetime

from gatekeeper.judge.incidents.acceptance import baseline_of, drift_incident, following, with_baseline
from gatekeeper.judge.judge import Judge
from gatekeeper.state.checkpoint import Acceptance, Checkpoint
from gatekeeper.state.topic import OperatorCommand


def is_due(order: OperatorCommand, checkpoint: Checkpoint) -> bool:
    """An order for good is about one opening of an incident, and never accepts a later one under the same id."""
    standing = checkpoint.accepted.get(order.subject)
    if standing and standing.order == order.id:
        return False
    if order.undo:
        return standing is not None and standing.baseline is not None
    incident = drift_incident(checkpoint.state, order.subject)
    return order.until_ms is not None or (incident is not None and incident.since_offset == order.offset)


def apply_commands(
    checkpoint: Checkpoint, orders: Iterable[OperatorCommand], judge: Judge, timestamps_ms: Sequence[int], now_ms: int
) -> tuple[Checkpoint, int]:
    """The checkpoint to judge the next records from, and how many of them it holds for."""
    for order in orders:
        if is_due(order, checkpoint):
            checkpoint = _adopt(checkpoint, order, judge)
    count, size = len(timestamps_ms), judge.contract.window.size
    for field, standing in checkpoint.accepted.items():
        if standing.until_ms is None or standing.baseline is None or not count:
            continue
        inside = count
        if now_ms >= standing.until_ms:
            # A gate that is behind goes by when records were sent. The clock ends it for those with no such time.
            during = range(standing.from_ms, standing.until_ms)
            inside = next((row for row, stamp in enumerate(timestamps_ms) if stamp >= during.stop), count)
            inside = inside if any(stamp in during for stamp in timestamps_ms[:inside]) else 0
        if inside:
            count = min(count, inside + -(checkpoint.state.seen + inside) % size)
            # Said again each time, because a reloaded profile starts the field's baseline afresh.
            checkpoint = replace(checkpoint, state=following(judge, checkpoint.state, field))
        else:
            checkpoint = _ended(checkpoint, field, standing, judge)
    return checkpoint, count


def _adopt(checkpoint: Checkpoint, order: OperatorCommand, judge: Judge) -> Checkpoint:
    field, standing = order.subject, checkpoint.accepted.get(order.subject)
    if standing and (order.undo or (standing.until_ms is not None and standing.baseline is not None)):
        checkpoint = _ended(checkpoint, field, replace(standing, order=order.id, held=(0, 0)), judge)
    if order.undo:
        return checkpoint
    state, incident = checkpoint.state, drift_incident(checkpoint.state, field)
    held = (incident.since_offset if incident else checkpoint.next_offset), checkpoint.next_offset
    from_ms = int(datetime.fromisoformat(order.at).timestamp() * 1000)
    acceptance = Acceptance(order.id, held, baseline_of(judge, state, field), from_ms, order.until_ms)
    state = judge.accept(state, incident.id) if incident else state
    return replace(checkpoint, state=state, accepted={**checkpoint.accepted, field: acceptance})


def _ended(checkpoint: Checkpoint, field: str, standing: Acceptance, judge: Judge) -> Checkpoint:
    state = with_baseline(judge, checkpoint.state, field, standing.baseline)
    return replace(checkpoint, state=state, accepted={**checkpoint.accepted, field: replace(standing, baseline=None)})
