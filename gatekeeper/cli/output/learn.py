"""What `gatekeeper learn` writes, and what it prints: what the contract guards, and what it would have stopped."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from datetime import timedelta
from pathlib import Path
from textwrap import wrap
from typing import Any

from gatekeeper.cli.options.shared import Format
from gatekeeper.cli.output.writing import refuse_overwriting, write_file
from gatekeeper.contract.model import Contract
from gatekeeper.contract.profile import profile_text
from gatekeeper.errors import UnusableInput
from gatekeeper.findings.reasons import Reason
from gatekeeper.learn.evaluation import Backtest, Coverage, coverage
from gatekeeper.learn.from_schema import SchemaDraft
from gatekeeper.learn.learner import LearnResult
from gatekeeper.learn.sieve import Omission
from gatekeeper.learn.update import Update
from gatekeeper.wording import counted, duration, listing, percent, printable

_WIDTH = 116
_MOST_INCIDENTS = 5
_SHORT_HISTORY_WINDOWS = 30
_OMISSIONS: dict[str, str] = {
    Omission.QUARANTINED: "that a gate quarantined, and nobody accepted or released unchanged",
    Omission.MARKED: "that a gate marked, and nobody accepted",
    Omission.UNJUDGED: "that no gate has judged yet, since an incident is open",
    Omission.BESIDE_INCIDENT: "validated during an incident or next to one, where faulty ones may have escaped",
}


def refuse_output(path: Path, history: Path | None, update: bool) -> None:
    """Mistakes in -o are found before any history is read."""
    refuse_overwriting(path, "learn", [history])
    if not path.parent.is_dir() or path.is_dir():
        raise UnusableInput(printable(f"{path} cannot be written"), "give -o a file in a folder that exists")
    if not update and path.exists() and path.stat().st_size:
        raise UnusableInput(printable(f"{path} exists"), "pass --update to refit it and keep what it says")


def save(result: LearnResult, written: str | None, history: Path | None) -> None:
    """The profile, and the contract unless it is as it was `written`. An older file's line ends are kept."""
    path, profile_path = result.contract.path, result.contract.profile_path
    assert profile_path
    refuse_overwriting(profile_path, "learn", [path, history])
    texts = {profile_path: profile_text(result.profile)} | ({path: result.text} if result.text != written else {})
    for file, text in texts.items():
        newline = "\r\n" if file.is_file() and b"\r\n" in file.read_bytes() else "\n"
        write_file(file, [text.replace("\n", newline).encode()], "-o")


def save_draft(contract: Contract, draft: SchemaDraft, source: Path | str, output: Format) -> str:
    """Write a contract that was learned from a schema, and give the report of it."""
    path = contract.path
    write_file(path, [draft.text.encode()], "-o")
    if output is Format.JSON:
        return json.dumps({"contract": contract.label, "fields": draft.fields, "left_out": draft.left_out})
    lines = [f"Wrote {path} from {source}: {counted(len(draft.fields), 'field')}, with no bounds and no profile."]
    lines += [f"Left out, as no one type stands for them: {listing(draft.left_out)}"] if draft.left_out else []
    lines.append("Add units and bounds. Once there is history, `gatekeeper learn --update` adds a profile.")
    return "\n".join(map(printable, lines))


def report_json(result: LearnResult, notes: Sequence[str]) -> dict[str, Any]:
    contract, profile = result.contract, result.profile
    return {
        "contract": str(contract.path),
        "profile": str(contract.profile_path),
        "records": profile.records,
        "records_used": result.kept,
        "window": profile.window_size,
        "windows": profile.windows,
        "event_time": contract.event_time and contract.event_time.name,
        "fields": [asdict(one) for one in coverage(contract)],
        "backtest": {"learned": _backtest_json(result.learned), "fixed": _backtest_json(result.fixed)},
        "producer": contract.producer and contract.producer.model_dump(exclude_none=True),
        "segments": _segments(result),
        "left_out": result.left_out,
        "loosened": [asdict(one) for one in result.update.loosened] if result.update else [],
        "suggested": [asdict(one) for one in result.update.suggested] if result.update else [],
        "notes": [*notes, *_remarks(result)],
    }


def report_text(result: LearnResult, notes: Sequence[str]) -> str:
    contract, profile = result.contract, result.profile
    span = f", each of up to {duration(timedelta(milliseconds=profile.window_ms))}" if profile.window_ms else ""
    lines = [
        f"Learned from {counted(profile.records, 'record')}: {counted(result.kept // profile.window_size, 'window')}"
        f" of {profile.window_size:,}{span}.",
        *_left_out_lines(result.left_out or {}),
        "",
        *_field_lines(list(coverage(contract))),
        "",
        *_subset_lines(result),
        *_backtest_lines(result),
        *notes,
        *_remarks(result),
        *(_update_lines(result.update) if result.update else ()),
        "",
        f"Wrote {contract.path} and {contract.profile_path}.",
        f"Next: gatekeeper check {contract.path} FILE, or gatekeeper run {contract.path} --shadow",
    ]
    return "\n".join(map(printable, lines))


def _backtest_json(backtest: Backtest | None) -> dict[str, Any] | None:
    if backtest is None:
        return None
    incidents = [
        {
            "partition": partition,
            "since_offset": one.since_offset,
            "reason": one.cause.reason,
            "field": one.cause.field,
            "detail": one.detail,
            "likely_cause": one.likely_cause,
        }
        for partition, one in backtest.incidents
    ]
    return {
        "records": backtest.records,
        "quarantined": backtest.stopped,
        "by_field": backtest.by_field,
        "incidents": incidents,
    }


def _field_lines(fields: Sequence[Coverage]) -> Iterator[str]:
    width = min(32, max(len(one.field) for one in fields))
    for one in fields:
        head = f"{one.field:<{width}}  {one.role:<8}  "
        parts = [("guards", one.guards), ("only warns of", one.warns), ("blind to", one.blind)]
        texts = [f"{verb} {', '.join(labels)}" for verb, labels in parts if labels] or [f"drift: {one.mode}"]
        for text in texts:
            yield from wrap(text, _WIDTH, initial_indent=head, subsequent_indent=" " * (width + 14))
            head = " " * (width + 12)


def _left_out_lines(left_out: Mapping[str, int]) -> Iterator[str]:
    for omission, count in left_out.items():
        if count:
            yield f"Left out {counted(count, 'record')} {_OMISSIONS[omission]}."


def _segments(result: LearnResult) -> dict[str, str]:
    return {name: model.segment for name, model in result.profile.models.items() if model.segment}


def _subset_lines(result: LearnResult) -> Iterator[str]:
    lines = []
    if (found := result.producer) and not result.update:
        lines.append(
            f"Producers are told apart by {found.producer.label}, of which {found.senders:,} values were seen."
        )
    by_segment = defaultdict(list)
    for name, segment in _segments(result).items():
        by_segment[segment].append(name)
    lines += [f"Each {segment} has its own normal for {listing(names)}." for segment, names in by_segment.items()]
    yield from [*lines, ""] if lines else ()


def _update_lines(update: Update) -> Iterator[str]:
    if update.loosened:
        yield from ("", f"{counted(len(update.loosened), 'limit')} loosened. Check that history had no fault:")
        yield from (f"  {one.field}, {one.change}" for one in update.loosened)
    if update.suggested:
        yield from (
            "",
            "Not added, since a gate of an earlier release would refuse them. Add these, and --update again:",
        )
        yield from (f"  {one.entry}" + (f" on {one.field}" if one.field else "") for one in update.suggested)


def _backtest_lines(result: LearnResult) -> Iterator[str]:
    learned, fixed = result.learned, result.fixed
    if learned is None or fixed is None:
        yield "History is too short for a backtest."
        return
    yield f"Backtest: fitted to the first two thirds of history, and tried on the last {learned.records:,} records."
    yield f"  Learned checks would have stopped {learned.stopped:,} ({percent(learned.stopped / learned.records)})."
    for partition, one in learned.incidents[:_MOST_INCIDENTS]:
        place = f"partition {partition}, offset" if result.profile.source == "topic" else "row"
        yield f"    from {place} {one.since_offset:,}: {one.detail}"
    if len(learned.incidents) > _MOST_INCIDENTS:
        yield f"    and {len(learned.incidents) - _MOST_INCIDENTS} more"
    if learned.incidents:
        how = ", with --since or --until" if result.profile.source == "topic" else ""
        yield f"    The profile takes these as normal. If one was a fault, learn again from history without it{how}."
    fields = listing([f"{name} ({percent(count / fixed.records)})" for name, count in fixed.by_field.most_common()], 3)
    share = percent(fixed.stopped / fixed.records)
    most = f", most for {fields}" if fields else ""
    yield f"  For comparison, `drift: fixed` would have stopped {fixed.stopped:,} ({share}){most}."


def _remarks(result: LearnResult) -> Iterator[str]:
    profile = result.profile
    if result.kept < profile.records:
        yield f"History is long, so {result.kept:,} of its records were used, in stretches spread over all of it."
    if result.unreadable:
        first = result.unreadable[0]
        yield f"Not learned from, as the contract cannot read them: {counted(len(result.unreadable), 'record')}."
        yield f"  The first: {first.detail}"
        if first.reason is Reason.MISSING_FIELD:
            yield f"  A gate would stop them too. If they are good, give {first.field} `optional: true` and --update."
    if profile.windows < _SHORT_HISTORY_WINDOWS:
        yield "With so few windows the limits are wide. Learn again with --update once there is more history."
    if not profile.baselines:
        yield "History has no clock or no full window, so step checks will warm up on the first window that they see."
    if result.added:
        yield f"Added as optional, since they are new in history: {listing(result.added)}."
    if result.update and result.update.personal:
        yield f"These look personal, so consider `sensitive: true` for them: {listing(result.update.personal, 30)}."
    if result.untyped:
        names = listing(result.untyped, len(result.untyped))
        yield f"Left out, as history has no value to tell their type by: {names}. --update adds them once it has."
    if result.unlisted:
        yield f"In history but not in the contract, so not guarded: {listing(result.unlisted)}."
