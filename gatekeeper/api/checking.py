"""`gatekeeper.check`: the gate's verdicts for a table that is already in memory."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Generic, Protocol, TypeVar, overload

import polars as pl

from gatekeeper.api.contracts import ContractLike, as_contract
from gatekeeper.api.tables import AddedColumns, as_table
from gatekeeper.columns.columns import ColumnSpec
from gatekeeper.files.judging import judge_file, not_applied
from gatekeeper.files.options import FileFormat
from gatekeeper.files.report import CheckReport
from gatekeeper.files.tally import VerdictTally
from gatekeeper.findings.finding import Finding

Rows_co = TypeVar("Rows_co", covariant=True)


class _PandasFrame(Protocol):
    """Stands for pandas' DataFrame, whose package may not be installed."""

    @property
    def iloc(self) -> Any: ...


_Pandas = TypeVar("_Pandas", bound=_PandasFrame)


@dataclass(frozen=True)
class Checked(Generic[Rows_co]):
    """The rows of a table by their verdicts, each part as the kind of table that was given. `str()` is the report."""

    validated: Rows_co = field(repr=False)
    """With defaults put in."""
    quarantined: Rows_co = field(repr=False)
    """With `gatekeeper_reason`, `gatekeeper_field`, `gatekeeper_rule` and `gatekeeper_detail` added."""
    unjudged: Rows_co = field(repr=False)
    """The row at which a rule halted, and those after it."""
    ok: bool
    reasons: Mapping[str, int]
    """Each quarantined row once, under its first reason."""
    _report: CheckReport = field(repr=False, compare=False)

    def __bool__(self) -> bool:
        # Without this, `assert check(...)` would always pass.
        return self.ok

    def __str__(self) -> str:
        return self._report.as_text()


@overload
def check(
    contract: ContractLike, data: pl.DataFrame | pl.LazyFrame, *, record: str | None = None, windows: bool = True
) -> Checked[pl.DataFrame]: ...
@overload
def check(
    contract: ContractLike, data: _Pandas, *, record: str | None = None, windows: bool = True
) -> Checked[_Pandas]: ...
@overload
def check(
    contract: ContractLike, data: Iterable[Any], *, record: str | None = None, windows: bool = True
) -> Checked[list[Any]]: ...
def check(contract: ContractLike, data: object, *, record: str | None = None, windows: bool = True) -> Checked[Any]:
    """Judge a polars or pandas frame, or a list of records, as the gate would judge one partition.

    `record` says which of the contract's `records` the rows are. With `windows=False` only record rules apply, which
    suits rows that are sorted, shuffled or sampled.
    """
    loaded = as_contract(contract)
    table = as_table(data)
    columns = table.columns(loaded.expectation, record)
    specs = {one.name: one.column for one in loaded.fields}
    tally, stopped = VerdictTally(), dict[int, list[tuple[Finding, str]]]()
    defaulted: defaultdict[ColumnSpec, list[int]] = defaultdict(list)
    # Window rules wait for a first full window, so they never apply if a window is longer than the table.
    window = loaded.window if windows else loaded.window.model_copy(update={"size": len(columns) + 1})
    for verdicts in judge_file(replace(loaded, window=window), [columns.placed(range(len(columns)))]):
        for row, findings in sorted(verdicts.findings.sentences_by_row("row").items()):
            if verdicts.quarantined(row):
                stopped[tally.records + row] = [(found, text) for found, text in findings if found.action.stops]
            else:
                for name in verdicts.defaults.get(row, ()):
                    defaulted[specs[name]].append(tally.records + row)
        tally.add(verdicts)
    firsts = [findings[0][0] for findings in stopped.values()]
    added: AddedColumns = {
        "gatekeeper_reason": [str(found.reason) for found in firsts],
        "gatekeeper_field": [found.field for found in firsts],
        "gatekeeper_rule": [found.rule for found in firsts],
        "gatekeeper_detail": ["; ".join(text for _, text in findings) for findings in stopped.values()],
    }
    short = windows and len(columns) < loaded.window.size
    notes = [f"There are fewer rows than a window of {loaded.window.size:,}, so only record rules applied."] * short
    report = CheckReport(loaded, "The data", tally, notes, not_applied(loaded, FileFormat.PARQUET))
    return Checked(
        validated=table.take([row for row in range(tally.records) if row not in stopped], defaulted, {}),
        quarantined=table.take(list(stopped), {}, added),
        unjudged=table.take(range(tally.records, len(columns)), {}, {}),
        ok=report.clean,
        reasons={str(reason): count for reason, count in tally.reasons.most_common()},
        _report=report,
    )
