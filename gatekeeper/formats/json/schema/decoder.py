"""Decodes the bodies of one JSON Schema to the columns that a contract needs."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import repeat
from typing import Any

import polars as pl

from gatekeeper.columns.columns import WRITER, ColumnsBuilder, Expectation
from gatekeeper.findings.finding import Finding
from gatekeeper.formats.interface import Bodies, Unwritable
from gatekeeper.formats.json.decoder import JsonPlan, add_faults
from gatekeeper.formats.json.parsing import parse_bodies, parse_body
from gatekeeper.formats.json.reading import needs_exact_numbers
from gatekeeper.formats.json.schema.validation import SchemaValidator
from gatekeeper.formats.json.writers import JsonWriter
from gatekeeper.formats.json.writing import assigned


class KindChooser:
    """Tells which branch of a schema's top-level union a record is."""

    def __init__(self, branches: Sequence[SchemaValidator]) -> None:
        self._branches = branches

    def of(self, record: Any) -> int:
        """The first that takes it, or else the one that it comes closest to."""
        if len(self._branches) < 2:
            return 0
        for index, branch in enumerate(self._branches):
            if branch.accepts(record):
                return index
        found = [branch.violations(record) for branch in self._branches]
        distances = [(sum(one.keyword == "enum" or not one.path for one in own), len(own)) for own in found]
        return distances.index(min(distances))


class SchemaRecords:
    """A JSON Schema's PreparedSchema."""

    def __init__(
        self, kinds: Sequence[JsonWriter], chooser: KindChooser, expectation: Expectation, label: str | None
    ) -> None:
        self._plans = [JsonPlan(kind, expectation) for kind in kinds]
        self._chooser = chooser
        self._label = label
        self._exact = needs_exact_numbers(expectation)

    def decode(self, bodies: Bodies, batch: ColumnsBuilder) -> None:
        records = parse_bodies(list(bodies.unframed()), exact=self._exact)
        if len(self._plans) == 1 and records and Finding not in map(type, records):
            self._plans[0].add(bodies.rows, records, self._label, batch)
            return
        by_kind: defaultdict[int | None, list[int]] = defaultdict(list)
        for at, record in enumerate(records):
            by_kind[None if type(record) is Finding else self._chooser.of(record)].append(at)
        for kind, positions in by_kind.items():
            rows, own = [bodies.rows[at] for at in positions], [records[at] for at in positions]
            if kind is None:
                add_faults(rows, own, batch)
            else:
                self._plans[kind].add(rows, own, self._label, batch)

    def with_defaults(self, value: bytes, body_start: int, fields: Iterable[str]) -> bytes:
        body = value[body_start:]
        plan = self._plans[self._chooser.of(parse_body(body, exact=self._exact))]
        return value[:body_start] + assigned(body, plan.defaults(fields), plan.writer.declared)


class SealedRecords:
    """The values are ciphertext, so only what the schema says of all of them is judged."""

    def __init__(self, faults: Sequence[Finding], label: str | None) -> None:
        self._faults = faults
        self._label = label

    def decode(self, bodies: Bodies, batch: ColumnsBuilder) -> None:
        batch.add(
            bodies.rows, pl.Series(WRITER, [self._label], pl.String).new_from_index(0, len(bodies.rows)).to_frame()
        )
        for fault in self._faults:
            add_faults(bodies.rows, repeat(fault), batch)

    def with_defaults(self, value: bytes, body_start: int, fields: Iterable[str]) -> bytes:
        raise Unwritable((), "is encrypted")
