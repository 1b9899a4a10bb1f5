"""Checks which fields a record has, and their order, against a contract."""

from collections.abc import Iterable, Iterator, Sequence

from gatekeeper.columns.columns import ColumnSpec, Expectation, FieldPath, path_text
from gatekeeper.findings.figures import first_few
from gatekeeper.findings.finding import Extent, Finding
from gatekeeper.findings.record_kinds import ReadingKind


def layout_faults(written: Sequence[FieldPath], specs: Sequence[ColumnSpec], expectation: Expectation) -> list[Finding]:
    """Fields that the contract does not list, and fields out of order, given the writer's paths in their order."""
    faults = []
    listed = with_parents(spec.path for spec in specs)
    # A field is opaque unless the contract lists something inside it.
    opened = {path[:-1] for path in listed}
    unknown = [path_text(path) for path in written if path not in listed and path[:-1] in opened]
    if unknown and expectation.report_unknown_fields:
        names, more = first_few(unknown)
        faults.append(ReadingKind.UNKNOWN_FIELD.finding(unknown[0], extent=Extent.SCHEMA, fields=names, more=more))
    if expectation.exact_order:
        for record in dict.fromkeys(spec.record for spec in specs):
            faults += _out_of_order(written, with_parents(spec.path for spec in specs if spec.record == record))
    return faults


def with_parents(paths: Iterable[FieldPath]) -> dict[FieldPath, None]:
    """The paths and every path that leads to one, in order."""
    return dict.fromkeys(path[:length] for path in paths for length in range(1, len(path) + 1))


def _out_of_order(written: Sequence[FieldPath], listed: dict[FieldPath, None]) -> Iterator[Finding]:
    found: dict[FieldPath, list[FieldPath]] = {path[:-1]: [] for path in listed}
    for path in filter(listed.__contains__, written):
        found[path[:-1]].append(path)
    places = {path: place for place, path in enumerate(listed)}
    for paths in found.values():
        for got, wanted in zip(paths, sorted(paths, key=places.__getitem__), strict=True):
            if got != wanted:
                yield ReadingKind.FIELD_ORDER.finding(path_text(got), extent=Extent.SCHEMA, expected=path_text(wanted))
                return
