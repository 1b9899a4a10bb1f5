"""Makes the columns of one kind of record, from the compiled decoder's lanes or from fastavro's values."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress

import numpy as np
import polars as pl

from gatekeeper.columns.columns import ENCRYPTED, RECORD, WRITER, ColumnsBuilder, Expectation
from gatekeeper.formats.avro.decode.extraction import extract
from gatekeeper.formats.avro.decode.lanes import columns_of_lanes
from gatekeeper.formats.avro.decode.table import DecodeTable, Outcome, build_table
from gatekeeper.formats.avro.fit import Fit
from gatekeeper.formats.avro.rewrite import plan_patch
from gatekeeper.formats.avro.schema import Schema
from gatekeeper.formats.avro.wire import (
    RawValues,
)
from gatekeeper.formats.interface import Bodies


class BranchPlan:
    """Decodes one kind of record: a writer's whole schema, or the branch of its top-level union numbered `branch`."""

    def __init__(
        self, schema: Schema, label: str | None, expectation: Expectation, branch: int | None, guarded: bool
    ) -> None:
        self._schema = schema
        self._label = label
        self._branch = branch
        self._guarded = guarded
        self._expectation = expectation
        self._fit = fit = Fit(schema, expectation)
        self._encrypted = json.dumps(list(fit.encrypted)) if fit.encrypted else None
        self.faults = fit.faults
        self.patches = {spec.name: patch for spec in fit.specs if (patch := plan_patch(schema, spec, fit.resolutions))}

    def add_compiled(self, bodies: Bodies, batch: ColumnsBuilder) -> dict[int, int]:
        """Adds the records that the compiled decoder finds plainly fine, and gives the others' outcomes by position."""
        from gatekeeper.formats.avro import _native

        own = bodies.unframed()
        outcomes, capsules = _native.decode(self.table.packed, own.data, own.starts.tobytes(), own.sizes.tobytes())
        rows, others = bodies.rows, {}
        if outcomes.count(Outcome.FINE) < len(outcomes):
            found = np.frombuffer(outcomes, np.uint8)
            others = {position: outcomes[position] for position in np.flatnonzero(found).tolist()}
            rows = list(compress(rows, (found == Outcome.FINE).tolist()))
        if rows:
            lanes = [pl.Series(_ArrowArray(pair)) for pair in capsules]
            every_row = pl.Series([True]).new_from_index(0, len(rows))
            unusable: set[int] = set()
            columns = [
                one for source in self.table.sources for one in columns_of_lanes(source, lanes, every_row, unusable)
            ]
            if not unusable:
                self._add(rows, columns, batch)
                return others
            fine = [position for position, outcome in enumerate(outcomes) if not outcome]
            others = dict(sorted((others | {fine[row]: Outcome.REFERRED for row in unusable}).items()))
            self.add_compiled(bodies.at([position for position in fine if position not in others]), batch)
        return others

    def add_raw(self, records: RawValues, batch: ColumnsBuilder) -> None:
        """Adds records that fastavro has read."""
        columns = []
        own_faults = dict.fromkeys(self._fit.unreadable_values(records))
        for spec in self._fit.specs:
            extracted, faults = extract(self._schema, records.values, spec, self._expectation)
            columns += extracted
            own_faults |= dict.fromkeys((records.rows[position], fault) for position, fault in faults)
        self._add(records.rows, columns, batch)
        for row, fault in own_faults:
            batch.faults[row].append(fault)

    @cached_property
    def table(self) -> DecodeTable:
        fit = self._fit
        return build_table(
            self._schema, fit.specs, fit.resolutions, self._expectation, guarded=self._guarded, branch=self._branch
        )

    def _add(self, rows: Sequence[int], columns: list[pl.Series], batch: ColumnsBuilder) -> None:
        constants = [pl.Series(WRITER, [self._label]), pl.Series(RECORD, [self._fit.record], pl.String)]
        constants += [pl.Series(ENCRYPTED, [self._encrypted])] if self._encrypted else []
        constants += [pl.Series(spec.replaceable, [True]) for spec in self._fit.specs if spec.name in self.patches]
        batch.add(rows, pl.DataFrame([*(column.new_from_index(0, len(rows)) for column in constants), *columns]))
        if self.faults:
            for row in rows:
                batch.faults[row] += self.faults


@dataclass(frozen=True)
class _ArrowArray:
    capsules: tuple[object, object]

    def __arrow_c_array__(self, requested_schema: object | None = None) -> tuple[object, object]:
        return self.capsules
