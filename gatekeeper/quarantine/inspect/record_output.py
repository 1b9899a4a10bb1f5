"""Decoded records as the lines of `list` and `show`."""

import re
from collections.abc import Iterator

from gatekeeper.quarantine.inspect.details import finding_and_cause
from gatekeeper.quarantine.inspect.tally import RuleTally
from gatekeeper.quarantine.inspect.timeline import time_text
from gatekeeper.quarantine.inspect.viewing import View, bytes_text, value_text
from gatekeeper.wording import printable

_LIST_CHARS = 200
_SHOW_CHARS = 2000
_MAX_CELLS = 500
_INDEX = re.compile(r"\[[0-9]+\]")


def list_lines(view: View) -> list[str]:
    """Three lines: which record it is, its first violation, and its values."""
    entry = view.entry
    head = [
        f"{entry.source_partition}/{entry.source_offset}",
        time_text(entry.time_ms),
        view.status,
        str(RuleTally(entry.reason, entry.field, entry.rule)),
        f"incident {entry.incident}" if entry.incident else "",
        f"trip {entry.trips:,}" if entry.trips > 1 else "",
        "" if view.key is None else f"key {view.key[:40]}{'…' * (len(view.key) > 40)}",
    ]
    first, *more = view.violations
    finding = finding_and_cause(first)[0] + (f" (and {len(more)} more)" if more else "")
    cells = sorted(view.cells(), key=lambda cell: not is_of(cell[0], entry.field))[:_LIST_CHARS]
    values = " ".join(f"{path}={value_text(value, 40)}" for path, value in cells) or bytes_text(view, 48)
    values = values[:_LIST_CHARS] + "…" * (len(values) > _LIST_CHARS)
    return [printable(line) for line in ("  ".join(filter(None, head)), f"  {finding}", f"  {values}")]


def show_lines(view: View) -> list[str]:
    return [printable(line) for line in _whole(view)]


def is_of(path: str, *fields: str | None) -> bool:
    """Whether a value's path, such as stops[2].lat, lies in one of these fields, such as stops[].lat."""
    general = _INDEX.sub("[]", path) + "."
    return any(general.startswith((f"{field}.", f"{field}[")) for field in fields if field)


def _whole(view: View) -> Iterator[str]:
    entry, decision = view.entry, view.decision
    done = f" by {decision.by} at {decision.at}{f': {decision.note}' * bool(decision.note)}" if decision else ""
    rows = [
        ("status", view.status + done),
        ("reason", RuleTally(entry.reason, entry.field, entry.rule)),
        *(("" if number else "violations", sentence) for number, sentence in enumerate(view.violations)),
        ("incident", entry.incident),
        ("produced", time_text(entry.time_ms)),
        ("quarantined", f"{time_text(entry.quarantined_ms)} under {entry.contract}, at {entry.place}"),
        ("trips", f"{entry.trips:,}, the first from {entry.origin}" if entry.origin else None),
        ("schema id", entry.schema_id),
        ("key", view.key and view.key[:_SHOW_CHARS]),
        *(("header", f"{name}: {'null' if text is None else text[:_SHOW_CHARS]}") for name, text in view.headers),
        ("bytes", bytes_text(view, 512) if view.obstacle else None),
    ]
    yield f"Partition {entry.source_partition}, offset {entry.source_offset}"
    yield from (f"  {label:<12} {text}" for label, text in rows if text is not None)
    if cells := view.cells():
        yield "  record"
        width = min(40, max(len(path) for path, _ in cells))
        for path, value in cells[:_MAX_CELLS]:
            yield f"  {'>' if is_of(path, entry.field) else ' '} {path:<{width}}  {value_text(value, _SHOW_CHARS)}"
        if len(cells) > _MAX_CELLS:
            yield f"    and {len(cells) - _MAX_CELLS:,} more values, which --format json has"
