"""Putting a contract's default into a decoded record, where the writer's schema and every reader allow it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from gatekeeper.columns.columns import ColumnSpec
from gatekeeper.formats.avro.resolution import Resolution, obstacles
from gatekeeper.formats.avro.schema import Record, Schema, Union
from gatekeeper.formats.avro.soundness import unsound_values
from gatekeeper.formats.avro.values import to_raw
from gatekeeper.formats.avro.wire import RawValues, Step, in_branch


@dataclass(frozen=True)
class Patch:
    path: tuple[str, ...]
    raw: Any

    def applied_to(self, record: Any) -> Any:
        if not self.path:
            return self.raw
        holder = record
        for name in self.path[:-1]:
            holder = holder[name]
        holder[self.path[-1]] = self.raw
        return record


def plan_patch(schema: Schema, spec: ColumnSpec, readings: Sequence[Resolution]) -> Patch | None:
    """None where the writer lacks the field, its type cannot hold the default, or a reader could not read it."""
    if spec.replacement is None:
        return None
    steps: list[Step] = []
    for name in spec.path:
        if isinstance(schema, Union) and len(schema.non_null) == 1:
            steps.append(schema.non_null[0])
            schema = schema.branches[schema.non_null[0]]
        if not isinstance(schema, Record) or name not in schema.fields:
            return None
        steps.append(name)
        schema = schema.fields[name].schema
    for step in steps:
        if any(reading.never for reading in readings):
            # The reader fails on the record that holds the field, whatever the field's value.
            return None
        readings = [reading.parts[step] for reading in readings if step in reading.parts]
    for raw in _candidates(schema, spec, spec.replacement.value):
        cells = RawValues([0], [raw])
        blocked = any(next(obstacles(reading, schema, cells), None) for reading in readings)
        if not blocked and not unsound_values(schema, cells):
            return Patch(spec.path, raw)
    return None


def _candidates(schema: Schema, spec: ColumnSpec, value: object) -> Iterator[Any]:
    if isinstance(schema, Union):
        for index, branch in enumerate(schema.branches):
            yield from (in_branch(schema, index, raw) for raw in _candidates(branch, spec, value))
    elif value is None:
        if schema.kind == "null":
            yield None
    else:
        try:
            raw = to_raw(schema, spec, value)
        except ValueError:
            return
        yield raw
