"""History as a contract's rules see it, with each field's values at hand."""

from collections.abc import Iterator, Sequence
from functools import cached_property

import polars as pl

from gatekeeper.columns.columns import TIMESTAMP_MS, ColumnSpec
from gatekeeper.contract.model import Contract
from gatekeeper.contract.profile import kind_of
from gatekeeper.judge.drift.field_values import LARGEST
from gatekeeper.judge.records.rules import SOUND, RecordRules
from gatekeeper.learn.history import Stretch

VALUE, PARTITION = "value", "__gk_partition"


class Past:
    def __init__(self, contract: Contract, stretches: Sequence[Stretch]) -> None:
        rules = RecordRules(contract)
        self.contract = contract
        self.frames = [
            rules.examine(one.columns).frame.with_columns(pl.lit(one.partition).alias(PARTITION)) for one in stretches
        ]
        """One for each stretch, with sentinels as nulls."""

    @cached_property
    def sound(self) -> pl.DataFrame:
        return pl.concat(self.frames).filter(SOUND)

    def values(self, column: ColumnSpec) -> pl.DataFrame:
        """The field's VALUE, null or not, beside its PARTITION, in order. NaN and infinity are left out."""
        sound = self.sound
        frame = pl.DataFrame({PARTITION: sound[PARTITION], VALUE: sound[column.name]}).filter(sound[column.applies])
        if column.repeated:
            frame = frame.filter(pl.col(VALUE).list.len() > 0).explode(VALUE)
        if kind_of(column) != "number" or frame[VALUE].dtype.is_integer():
            return frame
        frame = frame.with_columns(pl.col(VALUE).cast(pl.Float64))
        finite = frame.filter(pl.col(VALUE).is_finite().fill_null(True))
        return finite.with_columns(pl.col(VALUE).clip(-LARGEST, LARGEST))

    def spans_ms(self, size: int) -> list[int]:
        """The time that each window takes, shortest first; nothing where history has no clock."""
        return sorted(
            span for clock in self._clocks() for span in clock.gather_every(size).diff().drop_nulls() if span >= 0
        )

    def _clocks(self) -> Iterator[pl.Series]:
        event_time = self.contract.event_time
        for frame in self.frames:
            usable = event_time and not event_time.sensitive
            yield frame[event_time.name].to_physical() // 1000 if event_time and usable else frame[TIMESTAMP_MS]
