"""The headers that say why records were quarantined, as columns."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache
from itertools import chain, repeat

import numpy as np
from numpy.typing import NDArray

from gatekeeper.columns.byte_column import ByteColumn, Numbers, rows_by_number
from gatekeeper.findings.finding import Finding, FindingGroup
from gatekeeper.findings.stored import MAX_FINDING_HEADER_BYTES, fitted_header, header_form, json_stencil
from gatekeeper.findings.templates import Stencil
from gatekeeper.kafka.headers import (
    CONTRACT,
    DETAIL,
    FIELD,
    FINDING,
    INCIDENT,
    MAX_DETAIL_BYTES,
    MAX_HEADER_BYTES,
    REASON,
    RULE,
)
from gatekeeper.wording import bounded

CAUSE_HEADERS = (REASON, FIELD, RULE, CONTRACT, INCIDENT)


def explanations(label: str, groups: Sequence[FindingGroup], stopped: NDArray[np.bool_]) -> dict[str, ByteColumn]:
    """CAUSE_HEADERS, DETAIL and FINDING, with an item for each stopped row. `label` is the contract's.

    Records that are in the same groups share their cause and the forms of the other two. Where a form has nothing to
    fill in, they share its bytes as well.
    """
    stencils = cache(lambda number: (_as_utf8(groups[number].stencil("offset")), json_stencil(groups[number])))
    causes: list[Mapping[str, bytes]] = []
    details: list[bytes] = []
    findings: list[bytes] = []
    cause_at, detail_at, finding_at = np.empty((3, np.count_nonzero(stopped)), np.int64)
    for places, members in _alike(groups, stopped):
        cause_at[places] = len(causes)
        causes.append(_cause(label, [groups[number].shared for number in members]))
        for kind, texts, text_at, join, most_bytes, fit in (
            (0, details, detail_at, b"; ".join, MAX_DETAIL_BYTES, _fitted_detail),
            (1, findings, finding_at, header_form, MAX_FINDING_HEADER_BYTES, fitted_header),
        ):
            own = _filled([(stencils(number)[kind], at) for number, at in members.items()], join, most_bytes, fit)
            text_at[places] = np.arange(len(texts), len(texts) + len(own))
            texts += own
    all_causes = ByteColumn.of([cause.get(name) for cause in causes for name in CAUSE_HEADERS])
    columns = {name: all_causes[cause_at * len(CAUSE_HEADERS) + turn] for turn, name in enumerate(CAUSE_HEADERS)}
    return columns | {DETAIL: ByteColumn.of(details)[detail_at], FINDING: ByteColumn.of(findings)[finding_at]}


def _alike(groups: Sequence[FindingGroup], stopped: NDArray[np.bool_]) -> Iterator[tuple[Numbers, dict[int, Numbers]]]:
    """The places, among the stopped rows, of those that are in the same groups; and by group, their places in it."""
    sizes = np.array([len(group.rows) for group in groups])
    rows = np.fromiter(chain.from_iterable(group.rows for group in groups), np.int64, sizes.sum())
    numbers = np.arange(len(groups)).repeat(sizes)
    within = np.arange(len(rows)) - (sizes.cumsum() - sizes)[numbers]
    order = np.flatnonzero(stopped[rows])
    order = order[rows[order].argsort(kind="stable")]
    numbers, within, counts = numbers[order], within[order], np.bincount(rows[order], minlength=len(stopped))[stopped]
    firsts = counts.cumsum() - counts
    is_each_in_one = len(order) == len(counts)
    codes = numbers if is_each_in_one else ByteColumn.packed(numbers.tobytes(), counts * numbers.itemsize).codes()
    for _, places in rows_by_number(codes):
        own, count = firsts[places], counts.item(places[0])
        yield places, {numbers.item(own[0] + turn): within[own + turn] for turn in range(count)}


def _cause(label: str, findings: Sequence[Finding]) -> dict[str, bytes]:
    """Of the first finding that stops the record, and the first incident that does."""
    stopping = [found for found in findings if found.action.stops]
    first, incident = stopping[0], next((found.incident for found in stopping if found.incident), None)
    texts = {REASON: first.reason, FIELD: first.field, RULE: first.rule, CONTRACT: label, INCIDENT: incident}
    return {name: bounded(text, MAX_HEADER_BYTES) for name, text in texts.items() if text}


def _filled(
    parts: Sequence[tuple[Stencil[bytes], Numbers]],
    join: Callable[[list[bytes]], bytes],
    most_bytes: int,
    fit: Callable[[bytes], bytes],
) -> list[bytes]:
    """One header's value for each record, or one for all. `fit` cuts it, and is called only where that is needed."""
    form = join([stencil.form for stencil, _ in parts])
    columns = [
        column if len(places) == len(column) else map(column.__getitem__, places.tolist())
        for stencil, places in parts
        for column in stencil.columns
    ]
    values = [*map(form.__mod__, zip(*columns, strict=True))] if columns else [form % ()]
    return values if max(map(len, values)) <= most_bytes else [*map(fit, values)]


def _as_utf8(stencil: Stencil[str]) -> Stencil[bytes]:
    columns = [[*map(str.encode, column, repeat("utf-8"), repeat("replace"))] for column in stencil.columns]
    return Stencil(stencil.form.encode("utf-8", "replace"), columns)


def _fitted_detail(detail: bytes) -> bytes:
    return bounded(detail.decode(), MAX_DETAIL_BYTES)
