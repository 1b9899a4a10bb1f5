"""Holding back only the partitions that have reached a schema id which the registry cannot answer for yet."""

from collections.abc import Collection

from gatekeeper.gate.batch import Batch
from gatekeeper.gate.partition import Partition
from gatekeeper.judge.windows.bounds import in_whole_windows
from gatekeeper.kafka.registry.client import Registry


def judgeable(
    due: list[tuple[Partition, int]], owned: Collection[Partition], registry: Registry, window_size: int
) -> Batch | None:
    """The due records whose schemas are at hand. They are fetched here, so that no transaction waits for one."""
    held = [partition for partition in owned if partition.awaited_ids]
    if not due and not held:
        return None
    batch = Batch(due)
    wanted = {*batch.grouped.schema_ids, *(each for partition in held for each in partition.awaited_ids)}
    recurring = [schema_id for (schema_id, _), rows in batch.grouped.rows.items() if len(rows) > 1]
    unresolved = registry.unresolved(wanted, recurring)
    counts = [count for _, count in due]
    for place, first_rows in enumerate(batch.first_rows_by_id() if unresolved else ()):
        partition = due[place][0]
        if rows := [row for schema_id, row in first_rows.items() if schema_id in unresolved]:
            # Only whole windows go ahead, since an outage must not bring about an early verdict.
            counts[place] = in_whole_windows(partition.checkpoint.state.seen, min(rows), window_size)
            if not counts[place]:
                partition.awaited_ids = frozenset(first_rows)
                held.append(partition)
    for partition in held:
        open_ids = partition.awaited_ids & unresolved.keys()
        if not open_ids:
            partition.awaited_ids, partition.outage = frozenset(), None
        elif error := next(filter(None, map(unresolved.get, open_ids)), None):
            partition.wait_for(error)
    left = [(partition, count) for (partition, _), count in zip(due, counts, strict=True) if not partition.awaited_ids]
    return batch if left == due and due else Batch(left) if left else None
