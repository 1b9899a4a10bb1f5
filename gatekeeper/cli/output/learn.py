"""What `gatekeeper learn` prints: what it wrote, what that guards, and what it would have stopped."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from datetime import timedelta
from textwrap import wrap
from typing import Any

from gatekeeper.findings.reasons import Reason
from gatekeeper.learn.evaluation import Backtest, Coverage, coverage
from gatekeeper.learn.learner import LearnResult
from gatekeeper.wording import counted, duration, listing, percent, printable

_WIDTH = 116
_MOST_INCIDENTS = 5
_SHORT_HISTORY_WINDOWS = 30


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
        "notes": [*notes, *_remarks(result)],
    }


def report_text(result: LearnResult, notes: Sequence[str]) -> str:
    contract, profile = result.contract, result.profile
    span = f", each of up to {duration(timedelta(milliseconds=profile.window_ms))}" if profile.window_ms else ""
    lines = [
        f"Learned from {counted(profile.records, 'record')}: {counted(result.kept // profile.window_size, 'window')}"
        f" of {profile.window_size:,}{span}.",
        "",
        *_field_lines(list(coverage(contract))),
        "",
        *_backtest_lines(result),
        *notes,
        *_remarks(result),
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
    if result.untyped:
        names = listing(result.untyped, len(result.untyped))
        yield f"Left out, as history has no value to tell their type by: {names}. --update adds them once it has."
    if result.unlisted:
        yield f"In history but not in the contract, so not guarded: {listing(result.unlisted)}."
