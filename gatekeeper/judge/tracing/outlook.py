"""What tracing goes by: a contract's watches with their screens, and the rows that are evidence for one span."""

from collections.abc import Iterable
from dataclasses import dataclass

import polars as pl

from gatekeeper.contract.model import Contract
from gatekeeper.findings.subset import Subset, SubsetSource
from gatekeeper.judge.caching import cached_attribute
from gatekeeper.judge.drift.checks.check import margin_for
from gatekeeper.judge.subsets import Divider
from gatekeeper.judge.tracing.cells import BatchCells
from gatekeeper.judge.tracing.groups import NO_GROUP
from gatekeeper.judge.tracing.screen import FieldScreen
from gatekeeper.judge.tracing.sieve.batch import BatchSieve, PartitionArrival
from gatekeeper.judge.tracing.sieve.packing import SieveLanes
from gatekeeper.judge.tracing.watches import view_of, watches_of
from gatekeeper.judge.windows.measure import Array


class Tracing:
    """A contract's watches, prepared once. It holds no state of any stream."""

    def __init__(self, contract: Contract) -> None:
        self.contract = contract
        self.watches = {watch.name: watch for watch in watches_of(contract)}
        self.first_levels = {name: watch.first_levels for name, watch in self.watches.items()}
        self.measures = {name: watch for name, watch in self.watches.items() if watch.magnitudes}
        known = {f"field:{name}": watch.known_codes for name, watch in self.watches.items() if watch.model.codes}
        # A producer is no less normal for being new.
        known.pop(f"field:{contract.producer.field}" if contract.producer else "", None)
        margin = margin_for(max(1, contract.profile.records // 100)) if contract.profile else 1
        self.screens = {
            name: FieldScreen(watch, margin, known, contract.window.size) for name, watch in self.watches.items()
        }
        self._known = known
        self._sensitive = {field.name for field in contract.fields if field.column.sensitive}
        self._hides_values = contract.has_sensitive_field

    @cached_attribute
    def _lanes(self) -> SieveLanes:
        return SieveLanes(self.screens)

    def sieve(self, frame: pl.DataFrame, new: pl.DataFrame, arrivals: Iterable[PartitionArrival]) -> BatchSieve:
        return BatchSieve(self._lanes, frame, new, arrivals, self.contract.window.size)

    def subset(self, batch: BatchCells, divider: Divider, row: int) -> Subset | None:
        """That of a record, if it has a value there."""
        groups = batch.groups(divider.column)
        if (group := groups.by_row.item(row)) == NO_GROUP:
            return None
        value, digest, shown = groups.value(group), groups.digest(group), True
        if divider.source is SubsetSource.FIELD:
            is_known = not isinstance(value, str | bytes) or digest in self._known.get(view_of(divider), ())
            shown = divider.name not in self._sensitive and (is_known or not self._hides_values)
        return divider.subset(value, shown=shown)


@dataclass(frozen=True)
class Outlook:
    """The rows of a batch that are evidence for one span."""

    batch: BatchCells
    rows: range
    span: range
    """Those that are to get verdicts."""

    @cached_attribute
    def own(self) -> slice:
        """The span's place among the rows."""
        return slice(self.span.start - self.rows.start, self.span.stop - self.rows.start)

    @cached_attribute
    def offsets(self) -> Array:
        return self.batch.offsets[self.rows.start : self.rows.stop]
