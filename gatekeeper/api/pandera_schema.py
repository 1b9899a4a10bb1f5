"""A contract as a pandera schema, whose checks report what the judge's own record rules find.

No rule is restated as one of pandera's built-in checks. They differ from the gate in small ways that matter: NaN passes
a lower bound, `unique` fails the first copy too, and a wrong type has no row.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from functools import partial
from typing import Any

import pandera.polars as pa
import polars as pl
from pandera.api.base.checks import CheckResult
from pandera.constants import CHECK_OUTPUT_KEY

from gatekeeper.api.contracts import ContractLike, as_contract
from gatekeeper.columns.cells import record_entry
from gatekeeper.contract.model import Contract
from gatekeeper.files.frames import frame_columns
from gatekeeper.files.judging import outside_kafka
from gatekeeper.findings.reasons import Reason
from gatekeeper.judge.layout import spans
from gatekeeper.judge.records.rules import RecordRules
from gatekeeper.judge.records.uniqueness import Uniqueness
from gatekeeper.judge.records.value_rules import value_rules
from gatekeeper.judge.verdicts import RowFindings

_SHAPE = "the contract's fields"
"""The check for whatever no other one is named for, such as a column that is not there."""
_WARNINGS = "rules that warn or put in a default"

_Failures = dict[str, dict[int, str]]
"""For each check by name, the rows that fail it and why."""

_shared: ContextVar[list[_Failures]] = ContextVar("failures")
"""Lets all the checks of one `validate` share one pass over the frame."""


def to_pandera(contract: ContractLike, *, record: str | None = None) -> pa.DataFrameSchema:
    """A schema that fails the rows of a polars frame that the gate's record rules would stop.

    Window rules judge a stream, and are left out. A rule that only warns, or puts in a default, gives a SchemaWarning.
    `record` says which of the contract's `records` the frame holds.
    """
    loaded = outside_kafka(as_contract(contract))
    names = dict(_check_names(loaded, record_entry(loaded.expectation, record)))
    find = partial(_failures, loaded, RecordRules(loaded), record, names)
    checks: defaultdict[str | None, list[pa.Check]] = defaultdict(list)
    for name, column in names.items():
        checks[column].append(_JudgedCheck(find, name))
    others = [_JudgedCheck(find, _SHAPE), *checks.pop(None, []), _JudgedCheck(find, _WARNINGS, raise_warning=True)]
    # Presence, type and nulls are the judge's to decide, row by row, so pandera is told to ask for none of them.
    columns = {name: pa.Column(checks=own, nullable=True, required=False) for name, own in checks.items()}
    return ContractSchema(columns, others, name=loaded.name, description=loaded.description)


class ContractSchema(pa.DataFrameSchema):
    @classmethod
    def get_backend(cls, *arguments: Any, **options: Any) -> Any:
        """pandera finds a backend by the exact class of a schema."""
        return pa.DataFrameSchema.get_backend(*arguments, **options)

    def validate(self, check_obj: Any, *arguments: Any, **options: Any) -> Any:
        """A LazyFrame is collected, since pandera would otherwise skip every check of its values."""
        lazy = isinstance(check_obj, pl.LazyFrame)
        token = _shared.set([])
        try:
            checked = super().validate(check_obj.collect() if lazy else check_obj, *arguments, **options)
        finally:
            _shared.reset(token)
        return checked.lazy() if lazy else checked


class _JudgedCheck(pa.Check):
    """Its failure cases are the gate's sentences. pandera's own would be whole rows, sensitive values among them."""

    def __init__(self, find: Callable[[pl.DataFrame], _Failures], name: str, raise_warning: bool = False) -> None:
        # pandera deep-copies its checks. A plain function is not copied, and a partial would be, contract and all.
        self._find: Callable[[pl.DataFrame], _Failures] = lambda frame: find(frame)
        super().__init__(self._find, name=name, error=name, raise_warning=raise_warning)

    def __call__(self, check_obj: Any, column: str | None = None) -> CheckResult:
        frame, shared = check_obj.lazy().collect(), _shared.get([])
        if not shared:
            shared.append(self._find(frame))
        failing = shared[0].get(str(self.name), {})
        passed = pl.select((~pl.int_range(frame.height).is_in(list(failing))).alias(CHECK_OUTPUT_KEY))
        cases = pl.LazyFrame({"failure_case": list(failing.values())}, {"failure_case": pl.String})
        return CheckResult(passed.lazy(), pl.LazyFrame({CHECK_OUTPUT_KEY: [not failing]}), check_obj, cases)


def _check_name(reason: Reason, subject: str | None) -> str:
    return f"{reason}({subject})"


def _check_names(contract: Contract, record: str) -> Iterator[tuple[str, str | None]]:
    """The name of each check, with the column that it belongs to. A check of a nested field or of several has none."""
    columns = {}
    for field in contract.fields:
        if field.column.record in (None, record):
            path = field.column.path
            columns[field.name] = path[0] if len(path) == 1 and field.column.type != "record" else None
            for reason in (Reason.WRONG_TYPE, *(rule.reason for rule in value_rules(field))):
                yield _check_name(reason, field.name), columns[field.name]
    for rule in contract.unique_rules:
        field_name = rule.name or rule.columns[0].name
        yield _check_name(Reason.DUPLICATE, field_name), None if rule.name else columns.get(field_name)
    team = [contract.team_schema.label] if contract.team_schema else []
    yield from ((_check_name(Reason.RULE, name), None) for name in [*(rule.name for rule in contract.sql_rules), *team])


def _failures(
    contract: Contract, rules: RecordRules, record: str | None, names: dict[str, str | None], frame: pl.DataFrame
) -> _Failures:
    failures: _Failures = defaultdict(dict)
    present = set(frame.columns)
    for row, findings in sorted(_findings(contract, rules, record, frame).sentences_by_row("row").items()):
        for found, sentence in findings:
            name = _check_name(found.reason, found.rule or found.field)
            # pandera does not run the checks of a column that is not there.
            runs = name in names and (names[name] is None or names[name] in present)
            rows = failures[_WARNINGS if not found.action.stops else name if runs else _SHAPE]
            rows[row] = f"{rows[row]}; {sentence}" if row in rows else sentence
    return failures


def _findings(contract: Contract, rules: RecordRules, record: str | None, frame: pl.DataFrame) -> RowFindings:
    rows = range(frame.height)
    if not rows:
        return RowFindings()
    examined = rules.examine(frame_columns(frame, contract.expectation, record).placed(rows))
    rules.check_rows(examined, spans(0, frame.height, contract.window.size))
    uniqueness = Uniqueness(rules.unique_keys, rules.unique_keys.columns(examined.forwarded), {}, seen=0, floor_ms=0)
    examined.findings.groups += uniqueness.settle(rows, examined.findings.stopped_rows())
    return examined.findings
