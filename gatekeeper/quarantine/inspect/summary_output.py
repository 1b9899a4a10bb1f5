"""A summary as text for people and as JSON for programs."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from gatekeeper.findings.reasons import Action
from gatekeeper.judge.verdicts import Ending
from gatekeeper.kafka.run_settings import topics_of
from gatekeeper.quarantine.entries import EVERYTHING
from gatekeeper.quarantine.episode_names import WholeEpisode
from gatekeeper.quarantine.inspect.advice import NextStep, next_steps, resume_step
from gatekeeper.quarantine.inspect.history import what_text
from gatekeeper.quarantine.inspect.summary import Problem, ProblemStatus, Summary
from gatekeeper.quarantine.inspect.tally import MAX_LISTED, ProblemTally
from gatekeeper.state.decisions import DecisionKind
from gatekeeper.state.episodes import Episode, EpisodeEnd
from gatekeeper.state.ledger import Outcome
from gatekeeper.wording import counted, exact_time_text, listing, printable, time_text

MAX_SHOWN = 20
"""How many incidents the text has, and how many other problems. The JSON has them all."""
_DECISIONS_SHOWN = _EPISODES_SHOWN = 5
_ENDINGS = {
    Ending.RECOVERED: "its rule passed again",
    Ending.ESCALATED: "its warning became a failure",
    Ending.RULE_CHANGED: "the contract changed",
    Ending.ACCEPTED: "accepted",
    Ending.SCHEMA_GONE: "records of that shape were no longer sent",
    Ending.OFFSETS_RESET: "the group's offsets were reset",
    Ending.MARKED: "its records are marked instead",
    Ending.RETRACED: "another subset turned out to have the fault",
    Ending.UNKNOWN: "not recorded",
}


def summary_text(summary: Summary) -> str:
    """Plain lines, in which nothing from the data can act on a terminal."""
    blocks = [[_headline(summary)], *_halt_blocks(summary)]
    for problems, noun in ((summary.incidents, "incident"), (summary.others, "other problem")):
        blocks += [list(_problem_lines(summary, problem)) for problem in problems[:MAX_SHOWN]]
        if more := len(problems[MAX_SHOWN:]):
            blocks.append([f"And {counted(more, noun)} more, which --format json lists."])
    blocks += [list(_decision_lines(summary)), list(summary.notes)]
    if summary.problems or summary.halts:
        blocks.append(summary.contract.owner.lines())
    return "\n\n".join("\n".join(map(printable, block)) for block in blocks if block)


def summary_json(summary: Summary) -> dict[str, Any]:
    contract = summary.contract
    reasons = Counter[str]()
    for broken, count in (each for tally in summary.tallies for each in tally.rules.items()):
        reasons[broken.reason] += count
    return {
        "contract": contract.label,
        "topic": topics_of(contract).quarantine,
        "records": summary.records,
        "waiting": summary.waiting,
        "outcomes": dict(summary.outcomes.most_common()),
        "reasons": dict(reasons.most_common()),
        "incidents": [
            {"id": problem.incident, "status": problem.status} | _problem_json(summary, problem)
            for problem in summary.incidents
        ],
        "others": [_problem_json(summary, problem) for problem in summary.others],
        "halts": [
            {"partition": each, "offset": halt.offset, "detail": halt.violation.detail}
            for each, halt in summary.halts.items()
        ],
        "decisions": [
            {"kind": each.kind, "by": each.by, "at": each.at, "what": what_text(each), "note": each.note}
            for each in summary.decisions
        ],
        "notes": list(summary.notes),
        "owner": contract.owner.model_dump(exclude_none=True),
    }


def outcomes_text(waiting: int, outcomes: Mapping[Outcome, int]) -> str:
    parts = [f"{waiting:,} waiting", *(f"{outcomes[each]:,} {each}" for each in Outcome if each in outcomes)]
    return f"({', '.join(parts)})" if outcomes else "(all waiting)" if waiting > 1 else "(waiting)"


def offsets_text(tally: ProblemTally) -> str:
    spans = sorted(tally.offsets.items())
    return listing([f"{first}{f'..{last}' * (last > first)} in partition {each}" for each, (first, last) in spans], 4)


def places_text(offsets: Mapping[int, int]) -> str:
    return listing([f"{offset} in partition {partition}" for partition, offset in offsets.items()], 4)


def senders_sentence(records: int, label: str, nothing_else: bool) -> str:
    return f"{f'all {records:,}' if records > 1 else 'it'} came from {label}{', and nothing else did' * nothing_else}"


def senders_text(problem: Problem) -> str:
    """It is empty unless all the counted records have one sender or segment."""
    is_known = problem.origin.sent_by and problem.records
    return (
        senders_sentence(problem.records, str(problem.origin.sent_by), problem.origin.sent_nothing_else)
        if is_known
        else ""
    )


def onset_text(problem: Problem) -> str:
    return f"offset {places_text(problem.onsets)}, before its first record was held" if problem.onsets else ""


def episode_lines(summary: Summary, problem: Problem) -> list[str]:
    """The latest few, the earliest of them first."""
    lines = []
    for whole in problem.origin.wholes[-_EPISODES_SHOWN:]:
        label, first_ms = whole.subset_label(summary.contract), _first_ms(whole)
        records = counted(_records(whole), "record") + (f" from {label}" if label else "")
        since = "" if first_ms is None else f", since {time_text(first_ms)}"
        lines.append(f"{whole.name} ({'open' if whole.is_open else 'closed'}): {records}{since}")
    earlier = len(problem.origin.wholes) - len(lines)
    return [f"{earlier:,} earlier, which --format json lists", *lines] if earlier else lines


def step_lines(steps: Sequence[NextStep]) -> list[str]:
    return labelled("next", [line for step in steps for line in (f"# {step.comment}", step.command)])


def _records(whole: WholeEpisode) -> int:
    """Those that it held or, if there are none, that it marked or warned of."""
    return sum(part.records for part in whole.parts if part.action.stops) or sum(part.records for part in whole.parts)


def _first_ms(whole: WholeEpisode) -> int | None:
    return min((part.first_record_ms for part in whole.parts if part.first_record_ms is not None), default=None)


def schema_ids_text(tally: ProblemTally) -> str:
    ids = [str(schema_id) for schema_id, _ in tally.schema_ids.most_common()]
    return f"{', '.join(ids[:5])} and many more" if len(ids) >= MAX_LISTED else listing(ids, 5)


def beside_text(problem: Problem) -> str | None:
    if problem.tally:
        near = problem.beside
        return f"They border on incident {near.incident}, and probably have its cause." if near else None
    if problem.beside:
        return f"Its records are counted under incident {problem.beside.incident}, which holds them too."
    if any(each.action is Action.MARK for each in problem.episodes):
        return "Its records are validated, and marked with the header gatekeeper.suspect."
    if problem.status is ProblemStatus.WARNING:
        return "It only warns, so its records are validated."
    return "None of these records names it. A record names only the first incident that holds it."


def endings_text(problem: Problem) -> str:
    """How its episodes ended. It is empty where none is stored, or none has ended."""
    own = {part.place for part in problem.episodes}
    ends = ((whole, part.end) for whole in problem.origin.wholes for part in whole.parts if part.place in own)
    endings = Counter(text for _, text in dict.fromkeys((whole, _ending_text(end)) for whole, end in ends if end))
    if len(problem.origin.wholes) == 1 >= len(endings):
        return next(iter(endings), "")
    return listing([f"{text} ({counted(count, 'episode')})" for text, count in endings.most_common()], 4)


def _ending_text(end: EpisodeEnd) -> str:
    return _ENDINGS[end.how] + (f" by {end.by}" if end.by else "") + _until_text(end.until_ms)


def _until_text(until_ms: int | None) -> str:
    return "" if until_ms is None else f" until {time_text(until_ms)}"


def _decision_lines(summary: Summary) -> Iterator[str]:
    """Only accepts and resumes, since the counts of the records already tell of redrives and dismissals."""
    commands = [each for each in summary.decisions if each.kind in (DecisionKind.ACCEPT, DecisionKind.RESUME)]
    if commands:
        yield "Decisions, the latest first"
    for each in commands[:_DECISIONS_SHOWN]:
        yield f"  {each.at}  {each.by}  {what_text(each)}{f': {each.note}' if each.note else ''}"
    if more := len(commands[_DECISIONS_SHOWN:]):
        yield f"  And {more:,} more, which --format json lists."


def _headline(summary: Summary) -> str:
    subject = f"{topics_of(summary.contract).quarantine} ({summary.contract.label})"
    selected = "" if summary.selection == EVERYTHING else " selected"
    if not summary.records:
        return f"{subject}: no records{selected}"
    outcomes = outcomes_text(summary.waiting, summary.outcomes)
    return f"{subject}: {counted(summary.records, 'record')}{selected} {outcomes}"


def _halt_blocks(summary: Summary) -> Iterator[list[str]]:
    for partition, halt in summary.halts.items():
        yield [
            f"Partition {partition} is halted at offset {halt.offset}",
            *labelled("found", [halt.violation.detail]),
            *step_lines([resume_step(summary)]),
        ]


def _problem_lines(summary: Summary, problem: Problem) -> Iterator[str]:
    tally = problem.tally
    title = f"Incident {problem.incident} ({problem.status})" if problem.incident else "Outside incidents"
    yield f"{title}: {problem.broken}"
    yield from labelled("found" if problem.incident else "first found", [problem.finding.statement])
    yield from labelled("likely cause", problem.likely_causes)
    yield from labelled("sent by", [senders_text(problem)])
    yield from labelled("onset", [onset_text(problem)])
    if tally:
        yield from labelled("records", [f"{tally.records:,} {outcomes_text(tally.waiting, tally.outcomes)}"])
        if list(tally.rules) != [problem.broken]:
            yield from labelled("reasons", [listing([f"{n:,} {each}" for each, n in tally.rules.most_common()], 5)])
        yield from labelled("produced", [" to ".join(dict.fromkeys(map(time_text, (tally.first_ms, tally.last_ms))))])
        yield from labelled("offsets", [offsets_text(tally)])
        yield from labelled("schema ids", [schema_ids_text(tally)])
    yield from labelled("episodes", episode_lines(summary, problem))
    yield from labelled("ended", [endings_text(problem)])
    yield from labelled("note", [beside_text(problem) or ""])
    yield from step_lines(next_steps(summary, problem))


def labelled(label: str, lines: Sequence[str]) -> list[str]:
    return [f"  {'' if number else label:<13} {line}" for number, line in enumerate(filter(None, lines))]


def _problem_json(summary: Summary, problem: Problem) -> dict[str, Any]:
    tally, own = problem.tally, {part.place for part in problem.episodes}
    return problem.broken._asdict() | {
        "detail": problem.finding.statement,
        "likely_cause": "; ".join(problem.likely_causes) or None,
        "records": problem.records,
        "waiting": problem.waiting,
        "outcomes": dict(tally.outcomes) if tally else {},
        "violations": [each._asdict() | {"records": n} for each, n in tally.rules.most_common()] if tally else [],
        "first_time": tally and exact_time_text(tally.first_ms),
        "last_time": tally and exact_time_text(tally.last_ms),
        "offsets": [
            {"partition": partition, "first": first, "last": last}
            for partition, (first, last) in sorted(tally.offsets.items() if tally else ())
        ],
        "schema_ids": [each if isinstance(each, int) else str(each) for each in (tally.schema_ids if tally else ())],
        "sent_by": problem.origin.sent_by,
        "sent_nothing_else": problem.origin.sent_nothing_else,
        "onsets": [{"partition": each, "offset": offset} for each, offset in problem.onsets.items()],
        "episodes": [
            {"name": whole.name, "sent_by": whole.subset_label(summary.contract)} | _episode_json(part)
            for whole in problem.origin.wholes
            for part in whole.parts
            if part.place in own
        ],
        "beside": problem.beside and problem.beside.incident,
        "next": [step.command for step in next_steps(summary, problem)],
    }


def _episode_json(episode: Episode) -> dict[str, Any]:
    end = episode.end
    return {
        "partition": episode.partition,
        "first_offset": episode.first_offset,
        "last_offset": episode.last_offset,
        "records": episode.records,
        "complete": episode.is_complete,
        "opened_at": episode.opened_ms and exact_time_text(episode.opened_ms),
        "updated_at": episode.updated_ms and exact_time_text(episode.updated_ms),
        "ended": end and end.how,
        "accepted_by": end and end.by,
    }
