"""The cause of a fault, if the records around it bear one out."""

from dataclasses import replace

import numpy as np
import polars as pl

from gatekeeper.columns.columns import CONTAINERS, NUMBERS, SOUND
from gatekeeper.contract.model import Contract, Field
from gatekeeper.findings.guesses import Guess
from gatekeeper.judge.causes.accounts import Explanation
from gatekeeper.judge.causes.candidates import StoryFinder
from gatekeeper.judge.causes.codes import CodeSearch
from gatekeeper.judge.causes.evidence import PartitionEvidence, PooledRows
from gatekeeper.judge.causes.numbers import NumberSearch
from gatekeeper.judge.windows.measure import Array

ESCAPES_MARGIN = 30


def explain(
    contract: Contract,
    field: Field,
    rows: pl.DataFrame,
    suspect: pl.Series,
    trusted: pl.Series,
    segment: str | None = None,
) -> Guess | None:
    """`rows` are of one partition, in order. `segment` names the field that predicts this one, if that is known."""
    evidence = PartitionEvidence(rows, suspect, trusted)
    if field.column.repeated:
        field, evidence = _elements(field, evidence)
    pooled = PooledRows.having(field, [evidence])
    pooled = pooled.take(pooled.sample(200, 800))
    found = search(contract, field, pooled, np.arange(len(pooled)), segment)
    return found.cause if found else None


def _elements(field: Field, evidence: PartitionEvidence) -> tuple[Field, PartitionEvidence]:
    """A repeated field as a plain one, with a row for each element and no other fields."""
    lists = evidence.rows.get_column(field.name)
    owners = np.repeat(np.arange(len(lists)), lists.list.len().fill_null(0).to_numpy())
    rows = evidence.rows.select(SOUND, field.column.applies)[owners]
    rows = rows.with_columns(lists.explode(empty_as_null=False, keep_nulls=False))
    plain = replace(field, column=replace(field.column, path=(field.name,)))
    return plain, PartitionEvidence(rows, evidence.held[owners], evidence.trusted[owners])


def search(
    contract: Contract, field: Field, rows: PooledRows, sample: Array, segment: str | None, escaped: Array | None = None
) -> Explanation | None:
    """`sample` are the places of the rows to search in. `escaped` is true for trusted rows that must not be trusted."""
    trusted = sample[~rows.held[sample]]
    # Until it is known which faulty records escaped, those near the held ones are left out, if enough remain.
    reference = trusted[~(rows.within(rows.held, ESCAPES_MARGIN) if escaped is None else escaped)[trusted]]
    if escaped is None and len(reference) < min(200, len(trusted) / 2):
        reference = trusted
    if not len(reference) or not rows.held.any() or field.column.repeated or field.column.type in CONTAINERS:
        return None
    if field.column.type in NUMBERS and field.values is None:
        return NumberSearch(StoryFinder(contract, field, rows, reference, segment), sample).explanation()
    return CodeSearch(contract, field, rows, reference).explanation()
