"""Which records belong to a subset."""

from dataclasses import dataclass

import polars as pl

from gatekeeper.columns.columns import KEY, PRODUCER, WRITER, as_text
from gatekeeper.findings.figures import Withheld, quoted
from gatekeeper.findings.subset import Subset, SubsetSource
from gatekeeper.judge.digests import digest

_COLUMNS = {SubsetSource.HEADER: PRODUCER, SubsetSource.KEY: KEY, SubsetSource.SCHEMA_ID: WRITER}


@dataclass(frozen=True)
class Divider:
    """A field, a header, the key or the schema id, whose values divide a stream into subsets."""

    source: SubsetSource
    name: str | None = None

    @classmethod
    def of(cls, subset: Subset) -> "Divider":
        return cls(subset.source, subset.name)

    @property
    def column(self) -> str:
        return _COLUMNS.get(self.source) or str(self.name)

    def subset(self, value: object, *, shown: bool) -> Subset:
        """That of the records with this value in `column`. A key is never shown."""
        text = (as_text(value) or value) if isinstance(value, bytes) else value
        figure = quoted(text) if shown and self.source is not SubsetSource.KEY else Withheld.SENSITIVE
        return Subset(self.source, self.name, value_digest(value), figure)


def value_digest(value: object) -> str:
    """A number has the same one whether it is read as whole or as a double."""
    if isinstance(value, float) and value.is_integer():
        return digest(int(value))
    return digest(value if isinstance(value, str | bytes | int) else str(value))


def members(subset: Subset, rows: pl.DataFrame) -> pl.Series:
    """True for those of the rows that belong to the subset. None does where the contract has lost its field."""
    values: pl.Series | None = rows.get_column(Divider.of(subset).column, default=None)
    own = [] if values is None else [one for one in values.drop_nulls().unique() if value_digest(one) == subset.digest]
    if values is None or not own:
        return pl.repeat(False, rows.height, eager=True)
    return values.is_in(pl.Series(own, dtype=values.dtype).implode()).fill_null(False)
