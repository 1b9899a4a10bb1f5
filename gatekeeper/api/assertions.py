"""Assertions for a test suite, which fail with the report that the command line would print."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any, cast

from gatekeeper.api.checking import check
from gatekeeper.api.contracts import ContractLike, as_contract
from gatekeeper.api.tables import as_table
from gatekeeper.ci.parity.comparison import FeatureComparison, as_text, compare
from gatekeeper.ci.parity.tables import read_tables
from gatekeeper.files.options import FileOptions


def assert_compliant(contract: ContractLike, data: object, *, record: str | None = None, windows: bool = True) -> None:
    """Fail unless `check` validates every row. No rows at all fail too, since they show nothing."""
    __tracebackhide__ = True
    checked = check(contract, cast(Any, data), record=record, windows=windows)
    if not checked.ok:
        raise AssertionError(str(checked))
    if not len(checked.validated):
        raise AssertionError("The data has no rows, so nothing was checked.")


def assert_parity(
    training: object,
    serving: object,
    *,
    key: str | Sequence[str],
    tolerance: float | None = None,
    abs_tolerance: float = FeatureComparison.abs_tolerance,
    ignore: str | Sequence[str] = (),
    partial: bool = False,
    contract: ContractLike | None = None,
) -> None:
    """Fail unless the rows with the same key have the same features. Each side is a table, or the path of a file."""
    __tracebackhide__ = True
    loaded = None if contract is None else as_contract(contract)
    comparison = FeatureComparison(_names(key), tolerance, abs_tolerance, _names(ignore), partial)
    first, second = (
        Path(side) if isinstance(side, str | PathLike) else as_table(side).frame() for side in (training, serving)
    )
    parity = compare(*read_tables(first, second, FileOptions(), loaded), comparison)
    if not parity.agrees:
        raise AssertionError(as_text(parity))


def _names(names: str | Sequence[str]) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(names)
