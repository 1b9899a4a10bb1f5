"""Which effects and subsets are worth trying on some records, and the story that comes of them."""

from collections.abc import Iterator, Sequence

import numpy as np

from gatekeeper.findings.subset import Subset, SubsetSource
from gatekeeper.judge.tracing import chances
from gatekeeper.judge.tracing.codes import NewCode
from gatekeeper.judge.tracing.effects import FieldRows
from gatekeeper.judge.tracing.fitting import SUBSET_COST, FaultStory, best_story
from gatekeeper.judge.tracing.groups import NO_GROUP
from gatekeeper.judge.tracing.outlook import Outlook, Tracing
from gatekeeper.judge.tracing.traces import Damage, Effect
from gatekeeper.judge.tracing.watches import KEYS
from gatekeeper.judge.windows.measure import Array

_ENOUGH_RECORDS = 10
_MOST_SUBSETS = 16
_MOST_TOGETHER = 8
"""More subsets than this that have one fault are traced as one scattered fault."""
_SURE = 8.0


class StorySearch:
    def __init__(self, tracing: Tracing, outlook: Outlook, field: FieldRows) -> None:
        self.field, self.outlook, self.watch = field, outlook, field.watch
        self._tracing = tracing

    def best(
        self, suspects: Array, subsets: Sequence[Subset | None], within: range, *, drastic: bool = False
    ) -> FaultStory | None:
        """A factor that was read off the suspects is read again off the records that it picks."""

        def effects(of: Array) -> list[Effect]:
            return [one for one in self.field.effects(of) if one.is_drastic or not drastic]

        found = best_story(self.field, effects(suspects), subsets, within)
        if found and found.effect.damage is Damage.RESCALED and not np.array_equal(found.faulty, suspects):
            again = [found.effect, *sorted({*effects(found.faulty)} - {*effects(suspects)}, key=repr)]
            return best_story(self.field, again, subsets, within)
        return found

    def around(self, row: int, suspects: Array, *, drastic: bool) -> FaultStory | None:
        """The story of one faulty record. Where a few subsets share its fault, as in a rollout, that of its own."""
        within = range(row, row + 1)
        found = self.best(suspects, self.subsets_of(row), within, drastic=drastic)
        if not found or found.subset or not (shared := self._shared(found, row)):
            return found
        subset, others = shared
        return best_story(self.field.without(others), [found.effect], [subset], within) or found

    def _shared(self, found: FaultStory, row: int) -> tuple[Subset, Array] | None:
        """The row's subset and the rows of the others, if a few of one divider explain more than all records."""
        batch, rows, first, end = self.outlook.batch, self.outlook.rows, found.faulty[0], found.faulty[-1] + 1
        evidence, best, most = self.field.gains([found.effect]).alone[0, first:end], None, found.best_gain
        for divider in self.watch.dividers:
            groups = batch.groups(divider.column).by_row[rows.start : rows.stop]
            totals = np.bincount(groups[first:end], evidence)
            is_faulty = totals > _SURE
            is_faulty[NO_GROUP] = False
            gain = (totals[is_faulty] - SUBSET_COST).sum()
            if is_faulty[groups[row]] and is_faulty.sum() <= _MOST_TOGETHER and totals.min() < -_SURE and gain > most:
                others = np.isin(groups, np.flatnonzero(is_faulty)) & (groups != groups[row])
                subset = self._tracing.subset(batch, divider, rows[row])
                assert subset
                best, most = (subset, others & (np.arange(len(rows)) >= first)), gain
        return best

    def is_producer(self, subset: Subset) -> bool:
        producer = self._tracing.contract.producer
        return subset.source is not SubsetSource.KEY and (
            subset.source is not SubsetSource.FIELD or bool(producer and producer.field == subset.name)
        )

    def subsets_of(self, row: int) -> list[Subset | None]:
        batch, place = self.outlook.batch, self.outlook.rows.start + row
        subsets = (self._tracing.subset(batch, divider, place) for divider in (*self.watch.dividers, KEYS))
        return [None, *(one for one in subsets if one and not batch.members(one, self.outlook.rows).all())]

    def odd_subsets(self, window: slice) -> Iterator[Subset]:
        """Those whose values in the window differ most from the others'."""
        batch, rows, field = self.outlook.batch, self.outlook.rows[window], self.field
        signs = field.scatter * field.sized, field.cells == chances.NULL, field.cells == chances.ZERO
        standard = [(own - own.mean()) / own.std() for kind in signs if (own := kind[window]).any() and own.std()]
        if not standard:
            return
        order, ranked = batch.subsets((*self.watch.dividers, KEYS), rows), []
        for group in np.flatnonzero(order.ends - order.starts >= _ENOUGH_RECORDS).tolist():
            own, divider = order.places[order.starts[group] : order.ends[group]], order.dividers[group]
            oddness = max(abs(kind[own].sum()) for kind in standard) / len(own) ** 0.5
            ranked.append((-oddness, (*self.watch.dividers, KEYS).index(divider), own[0], divider))
        for _, _, row, divider in sorted(ranked)[:_MOST_SUBSETS]:
            if subset := self._tracing.subset(batch, divider, rows[row]):
                yield subset

    def new_code(self, found: FaultStory) -> NewCode:
        batch, rows = self.outlook.batch, self.outlook.rows
        members = np.flatnonzero(batch.members(found.subset, rows))
        return NewCode.of(batch.groups(self.watch.name), rows.start + members, members.searchsorted(found.faulty))
