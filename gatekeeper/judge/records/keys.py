"""What uniqueness needs to know of a record: its time, and the digest of its key under each rule."""

import numpy as np
import polars as pl
from xxhash import xxh3_64_intdigest

from gatekeeper.columns.columns import OFFSET, TIMESTAMP_MS, ColumnSpec
from gatekeeper.contract.model import Contract, UniqueRule
from gatekeeper.judge.records.rules import in_record

CLOCK_MS = "__gk_clock_ms"
NO_KEY = 0
"""Where the rule does not apply or, as in SQL, any part of the key is null."""


def clock_ms(contract: Contract) -> pl.Expr:
    """A record's time: its Kafka timestamp or, in a file, its `event_time`."""
    event_ms = [pl.col(contract.event_time.name).to_physical() // 1000] if contract.event_time else []
    return pl.coalesce(TIMESTAMP_MS, *event_ms, 0).alias(CLOCK_MS)


def key_columns(contract: Contract, frame: pl.DataFrame) -> pl.DataFrame:
    """OFFSET, CLOCK_MS, and a column of digests for each uniqueness rule, named by the rule's place among them."""
    texts = [_text(rule).alias(str(place)) for place, rule in enumerate(contract.unique_rules)]
    offsets, times_ms, *keys = frame.select_seq(OFFSET, clock_ms(contract), *texts).get_columns()
    return pl.DataFrame([offsets, times_ms, *map(_digests, keys)])


def _digests(texts: pl.Series) -> pl.Series:
    # polars has a hash of its own, but it may change between releases, and these digests are stored.
    digests = np.fromiter(map(xxh3_64_intdigest, texts.fill_null(b"").to_list()), np.uint64, len(texts))
    if texts.has_nulls():
        digests[texts.is_null().to_numpy()] = NO_KEY
    return pl.Series(texts.name, digests.view(np.int64))


def _text(rule: UniqueRule) -> pl.Expr:
    """The key as bytes. All parts but the last come after their length, so that no two keys are spelt alike."""
    *firsts, last = map(_part, rule.columns)
    parts = [piece for part in firsts for piece in (part.str.len_bytes().cast(pl.String), part)]
    joined = pl.concat_str([*parts, last], separator=":") if parts else last
    return pl.when(in_record(rule.record)).then(joined.cast(pl.Binary))


def _part(spec: ColumnSpec) -> pl.Expr:
    """Only whole numbers are spelt out, since every release spells those alike."""
    value = pl.col(spec.name)
    if spec.dtype == pl.String:
        return value
    if spec.dtype == pl.Binary:
        return value.bin.encode("hex")
    if spec.dtype.is_float():
        # Minus zero equals zero, and one NaN another, though their bits differ.
        value = pl.when(value == 0).then(0.0).when(value.is_nan()).then(float("nan")).otherwise(value)
        value = value.reinterpret(dtype=pl.Int64)
    return (value.cast(pl.Int8) if spec.dtype == pl.Boolean else value.to_physical()).cast(pl.String)
