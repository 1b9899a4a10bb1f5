"""What may be shown of a request and of its samples, where the contract has a sensitive field.

A field that the contract does not list may be a sensitive one under another name, so it is treated as one.
"""

from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property

from gatekeeper.columns.columns import ColumnSpec
from gatekeeper.console.jobs.request import ActionRequest
from gatekeeper.contract.diagnostics import Mistake
from gatekeeper.contract.model import Contract
from gatekeeper.contract.sql.tokens import FUNCTIONS, checked_tokens, tokens_of
from gatekeeper.findings.finding import Finding
from gatekeeper.quarantine.actions.repair.fixes import Fix, names_of
from gatekeeper.quarantine.actions.repair.sql_names import WhereCondition
from gatekeeper.quarantine.entries import hide_sensitive
from gatekeeper.quarantine.filters import selection_of, texts_of
from gatekeeper.quarantine.inspect.masking import MASK


class Discretion:
    """The requests that it is given have been checked."""

    def __init__(self, contract: Contract) -> None:
        self._contract = contract
        self.is_needed = contract.has_sensitive_field

    def shown(self, request: ActionRequest) -> ActionRequest:
        """SQL keeps its shape, so that an approver can still see what it does. It loses its comments."""
        if not self.is_needed:
            return request
        filters = texts_of(selection_of(request.texts).shown(self._contract))
        masked = {
            "key": filters.get("key", ()),
            "header": filters.get("header", ()),
            "fix": [self._fix(fix).text for fix in _fixes(request)],
            "where": [*map(self._where, request.texts.get("where", ()))],
        }
        return replace(request, texts={name: tuple(masked.get(name, own)) for name, own in request.texts.items()})

    def hidden_results(self, request: ActionRequest) -> set[str]:
        """The fields whose new values may be made from something that is masked."""
        fixes = _fixes(request) if self.is_needed else ()
        hidden = {fix.field for fix in fixes if not self._is_open_fix(fix)}
        return {field.name for field in self._contract.fields if hidden.intersection(names_of(field.column))}

    def shows_all_sql(self, request: ActionRequest) -> bool:
        conditions = map(self._is_open_condition, request.texts.get("where", ()))
        return not self.is_needed or (all(conditions) and all(map(self._is_open_fix, _fixes(request))))

    def is_open(self, field: str) -> bool:
        return not self.is_needed or field in self._open_fields

    def detail(self, finding: Finding) -> str:
        return hide_sensitive(finding, self._contract).detail

    def _fix(self, fix: Fix) -> Fix:
        return replace(fix, sql=_rewritten(fix.sql, masked=not self._is_open_fix(fix)))

    def _where(self, text: str) -> str:
        return _rewritten(text, masked=not self._is_open_condition(text))

    def _is_open_condition(self, text: str) -> bool:
        condition, sender = WhereCondition(text), self._contract.expectation.producer_header
        senders = [spec for spec, name in condition.headers.items() if name == sender]
        return self._reads_only_open(condition.sql or "", senders)

    def _is_open_fix(self, fix: Fix) -> bool:
        return fix.field in self._open_fields and self._reads_only_open(fix.sql)

    def _reads_only_open(self, sql: str, given: Iterable[ColumnSpec] = ()) -> bool:
        try:
            checked_tokens(sql, self._open_fields | {spec.name: spec for spec in given})
        except Mistake:
            return False
        return True

    @cached_property
    def _open_fields(self) -> dict[str, ColumnSpec]:
        """Those that are not sensitive, and lie neither inside nor around one that is."""
        specs = [field.column for field in self._contract.fields]
        sensitive = {spec.path for spec in specs if spec.sensitive}
        around = {path[:length] for path in sensitive for length in range(len(path))}
        return {
            name: spec
            for spec in specs
            if spec.path not in around and not any(spec.path[:end] in sensitive for end in range(len(spec.path) + 1))
            for name in names_of(spec)
        }


def _fixes(request: ActionRequest) -> list[Fix]:
    return [*map(Fix.parse, request.texts.get("fix", ()))]


def _rewritten(sql: str, *, masked: bool) -> str:
    text, previous = "", "("
    for kind, token in tokens_of(sql):
        is_call = token == "(" and previous.lower() in (*FUNCTIONS, "header")
        text += "" if previous == "(" or token in (")", ",") or is_call else " "
        text += {"text": f"'{MASK}'", "number": MASK}.get(kind or "", token) if masked else token
        previous = token
    return text
