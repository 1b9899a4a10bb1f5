"""Finding the pairs of fields that belong together."""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import combinations
from typing import TypeVar

import polars as pl

from gatekeeper.columns.decimals import measured
from gatekeeper.contract.profile import Exclusion, FieldProfile, Line, Role
from gatekeeper.judge.drift.checks.check import SLACK, around
from gatekeeper.judge.drift.checks.pairs import AT_USUAL, ELSEWHERE
from gatekeeper.judge.drift.checks.shares import HOUR_US
from gatekeeper.judge.subsets import value_digest
from gatekeeper.learn.history import History, commonest_first

_Relation = TypeVar("_Relation", Line, Exclusion)
_MOST_FIELDS = 32
"""How many fields are searched, since the number of pairs grows with its square."""
_SAMPLE_RECORDS = 20_000
_ENOUGH_RECORDS = 200
_MOST_PAIRS = 2000


def with_relations(fields: Mapping[str, FieldProfile], history: History) -> dict[str, FieldProfile]:
    plain = [one.column for one in history.contract.fields if not (one.column.sensitive or one.column.repeated)]
    # A pair says nothing about a record that lacks one of its fields, so such fields are left out.
    usable = {column.name: fields[column.name] for column in plain if history.sound[column.applies].all()}
    related = dict(fields)
    for name, line in _strongest(_lines(usable, history)):
        related[name] = replace(related[name], lines=(*related[name].lines, line))
    for name, exclusion in _strongest(_exclusions(usable, history)):
        related[name] = replace(related[name], exclusions=(*related[name].exclusions, exclusion))
    return related


def _strongest(found: Iterable[tuple[float, str, _Relation]]) -> Iterator[tuple[str, _Relation]]:
    """Each field's strongest relation. More would cost time in every window, and catch the same faults."""
    covered: set[str] = set()
    for _, name, relation in sorted(found, key=lambda one: -one[0]):
        if not covered.issuperset((name, relation.other)):
            covered.update((name, relation.other))
            yield name, relation


def _lines(fields: Mapping[str, FieldProfile], history: History) -> Iterator[tuple[float, str, Line]]:
    scales = dict([(name, learned.scale) for name, learned in fields.items() if learned.scale][:_MOST_FIELDS])
    bounds = {
        name: (min(scale.low, 0) if fields[name].usual == 0 else scale.low, scale.high)
        for name, scale in scales.items()
    }
    rows = pl.DataFrame([measured(history.sound, name).cast(pl.Float64) for name in scales])
    rows = rows.gather_every(rows.height // _SAMPLE_RECORDS | 1)
    x, y = pl.col("x"), pl.col("y")
    for first, second in combinations(scales, 2):
        pair = rows.select(y=first, x=second).filter(y.is_between(*bounds[first]), x.is_between(*bounds[second]))
        # Two fields that merely both grow are correlated too, but their moves are not.
        strength, of_moves = pair.select(a=pl.corr(x, y).abs(), b=pl.corr(x.diff(), y.diff()).abs()).row(0)
        if pair.height < _ENOUGH_RECORDS or not (strength or 0) >= 0.9 or not (of_moves or 0) >= 0.5:
            continue
        slope = pair.select(pl.cov(x, y) / x.var()).item()
        intercept = pair.select((y - slope * x).mean()).item()
        scatter = (y - slope * x - intercept).abs().quantile(0.99)
        size = pl.max_horizontal(y.abs(), (slope * x).abs()).quantile(0.99)
        tolerance = pair.select(1.25 * scatter + SLACK * size).item()
        if 1e-100 < tolerance < 1e100 and abs(slope) < 1e100:
            slope, intercept, tolerance = (float(f"{number:.6g}") for number in (slope, intercept, tolerance))
            yield strength, first, Line(second, slope, intercept, tolerance, bounds[second])


def _exclusions(fields: Mapping[str, FieldProfile], history: History) -> Iterator[tuple[float, str, Exclusion]]:
    classed = (_tokens(history.sound[name], learned) for name, learned in fields.items())
    found = [tokens for tokens in classed if tokens is not None]
    # A time comes second in its pairs.
    found.sort(key=lambda tokens: fields[tokens.name].role is Role.TIME)
    found = found[: _MOST_FIELDS // 2]
    records = history.sound.height
    spells = {tokens.name: int(tokens.ne_missing(tokens.shift()).sum()) for tokens in found}
    counts = {tokens.name: commonest_first(tokens).head(60).rows() for tokens in found}
    shares = {name: [(token, count / records) for token, count in rows] for name, rows in counts.items()}
    for first, second in combinations(found, 2) if records >= _ENOUGH_RECORDS else ():
        if all(fields[one.name].role is Role.TIME or fields[one.name].domain for one in (first, second)):
            # Two clocks agree until one of them goes on summer time.
            continue
        seen = pl.DataFrame({"a": first, "b": second}).group_by("a", "b").len()
        together = {(a, b): count for a, b, count in seen.rows()}
        if fields[second.name].role is Role.TIME:
            # For the same reason, a code also counts as seen in the hours next to its own.
            beside = {(a, (b + shift) % 24) for a, b in together for shift in (-1, 1) if b is not None}
            together = {
                (a, b): max(together.get((a, (b + shift) % 24), 0) for shift in (-1, 0, 1))
                for a, b in beside.union(together)
                if b is not None
            }
        # Records of one spell are one observation, or a rare code would seem to exclude whatever it happened to miss.
        observations = math.sqrt(spells[first.name] * spells[second.name])
        chances = {(a, b): share * other for a, share in shares[first.name] for b, other in shares[second.name]}
        pairs = [
            pair
            for pair, chance in chances.items()
            if pair[1] is not None or fields[second.name].role is not Role.TIME
            if chance * observations >= 5 and together.get(pair, 0) <= 0.01 * chance * records
        ]
        power = sum(chances[pair] for pair in pairs)
        spell = records / max(spells[first.name], spells[second.name], 1) / history.contract.window.size
        # Among many combinations new ones come up, as new routes do among carriers and airports.
        spell = max(spell, 0.1 * (len(pairs) > 50))
        if power >= 0.02 and spell < 0.9:
            yield power, first.name, Exclusion(second.name, tuple(pairs[:_MOST_PAIRS]), min(1, round(spell, 3)))


def _tokens(values: pl.Series, learned: FieldProfile) -> pl.Series | None:
    """The values in the classes that the check of combinations will use."""
    if learned.digests:
        codes = values.drop_nulls().unique()
        return values.replace_strict(codes, [*map(value_digest, codes)], default=None, return_dtype=pl.String)
    if learned.codes:
        return values.cast(pl.Int64, strict=False) if values.dtype.is_float() else values
    if learned.role is Role.TIME:
        return values.to_physical() // HOUR_US % 24
    if learned.role is not Role.MEASURE or (learned.usual is None and not learned.training.null_share):
        return None
    value = pl.col(values.name)
    at_usual = pl.lit(False) if learned.usual is None else value.cast(pl.Float64).is_between(*around(learned.usual))
    classes = pl.when(at_usual).then(pl.lit(AT_USUAL)).when(value.is_not_null()).then(pl.lit(ELSEWHERE))
    return values.to_frame().select(classes.alias(values.name)).to_series()
