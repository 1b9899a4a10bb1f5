"""A summary as text for people and as JSON for programs."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from gatekeeper.kafka.settings import topics_of
from gatekeeper.quarantine.entries import EVERYTHING
from gatekeeper.quarantine.inspect.advice import command, next_steps
from gatekeeper.quarantine.inspect.details import without_sensitive
from gatekeeper.quarantine.inspect.summary import Problem, ProblemStatus, Summary
from gatekeeper.quarantine.inspect.tally import MAX_LISTED, ProblemTally
from gatekeeper.quarantine.inspect.timeline import exact_time_text, time_text
from gatekeeper.state.ledger import Outcome
from gatekeeper.wording import counted, listing, printable

MAX_SHOWN = 20
"""How many incidents the text has, and how many other problems. The JSON has them all."""


def summary_text(summary: Summary) -> str:
    """Plain lines, in which nothing from the data can act on a terminal."""
    blocks = [[_headline(summary)], *_halt_blocks(summary)]
    for problems, noun in ((summary.incidents, "incident"), (summary.others, "other problem")):
        blocks += [list(_problem_lines(summary, problem)) for problem in problems[:MAX_SHOWN]]
        if more := len(problems[MAX_SHOWN:]):
            blocks.append([f"And {counted(more, noun)} more, which --format json lists."])
    blocks.append(list(summary.notes))
    if summary.problems or summary.halts:
        blocks.append(summary.contract.owner.lines())
    return "\n\n".join("\n".join(map(printable, block)) for block in blocks if block)


def summary_json(summary: Summary) -> dict[str, Any]:
    contract = summary.contract
    reasons: Counter[str] = Counter()
    for group in summary.groups:
        for breach, count in group.breaches.items():
            reasons[breach.reason] += count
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
            {"partition": each, "offset": halt.offset, "detail": without_sensitive(halt.violation.detail, contract)}
            for each, halt in summary.halts.items()
        ],
        "notes": list(summary.notes),
        "owner": contract.owner.model_dump(exclude_none=True),
    }


def outcomes_text(waiting: int, outcomes: Mapping[Outcome, int]) -> str:
    parts = [f"{waiting:,} waiting", *(f"{outcomes[each]:,} {each}" for each in Outcome if each in outcomes)]
    return f"({', '.join(parts)})" if outcomes else "(all waiting)" if waiting > 1 else "(waiting)"


def offsets_text(group: ProblemTally) -> str:
    spans = sorted(group.offsets.items())
    return listing([f"{first}{f'..{last}' * (last > first)} in partition {each}" for each, (first, last) in spans], 4)


def schema_ids_text(group: ProblemTally) -> str:
    ids = [str(schema_id) for schema_id, _ in group.schema_ids.most_common()]
    return f"{', '.join(ids[:5])} and many more" if len(ids) >= MAX_LISTED else listing(ids, 5)


def beside_text(problem: Problem) -> str | None:
    if problem.group:
        near = problem.beside
        return f"They border on incident {near.incident}, and probably have its cause." if near else None
    if problem.beside:
        return f"Its records are counted under incident {problem.beside.incident}, which holds them too."
    if problem.status is ProblemStatus.WARNING:
        return "It only warns, so its records are validated."
    return "None of these records names it. A record names only the first incident that holds it."


def _headline(summary: Summary) -> str:
    subject = f"{topics_of(summary.contract).quarantine} ({summary.contract.label})"
    selected = "" if summary.selection == EVERYTHING else " selected"
    if not summary.records:
        return f"{subject}: no records{selected}"
    return (
        f"{subject}: {counted(summary.records, 'record')}{selected} {outcomes_text(summary.waiting, summary.outcomes)}"
    )


def _halt_blocks(summary: Summary) -> Iterator[list[str]]:
    for partition, halt in summary.halts.items():
        yield [
            f"Partition {partition} is halted at offset {halt.offset}",
            *_row("found", [without_sensitive(halt.violation.detail, summary.contract)]),
            *_row("next", ["# Change the contract, or quarantine the record and go on", command(summary, "resume")]),
        ]


def _problem_lines(summary: Summary, problem: Problem) -> Iterator[str]:
    group = problem.group
    title = f"Incident {problem.incident} ({problem.status})" if problem.incident else "Outside incidents"
    yield f"{title}: {problem.breach}"
    yield from _row("found" if problem.incident else "first found", [problem.detail])
    yield from _row("likely cause", problem.likely_causes)
    if group:
        yield from _row("records", [f"{group.records:,} {outcomes_text(group.waiting, group.outcomes)}"])
        if list(group.breaches) != [problem.breach]:
            yield from _row("reasons", [listing([f"{n:,} {each}" for each, n in group.breaches.most_common()], 5)])
        yield from _row("produced", [" to ".join(dict.fromkeys(map(time_text, (group.first_ms, group.last_ms))))])
        yield from _row("offsets", [offsets_text(group)])
        yield from _row("schema ids", [schema_ids_text(group)])
    yield from _row("note", [beside_text(problem) or ""])
    steps = next_steps(summary, problem)
    yield from _row("next", [line for step in steps for line in (f"# {step.purpose}", step.command)])


def _row(label: str, lines: Sequence[str]) -> list[str]:
    return [f"  {'' if number else label:<13} {line}" for number, line in enumerate(filter(None, lines))]


def _problem_json(summary: Summary, problem: Problem) -> dict[str, Any]:
    group = problem.group
    return problem.breach._asdict() | {
        "detail": problem.detail,
        "likely_cause": "; ".join(problem.likely_causes) or None,
        "records": problem.records,
        "waiting": problem.waiting,
        "outcomes": dict(group.outcomes) if group else {},
        "violations": [each._asdict() | {"records": n} for each, n in group.breaches.most_common()] if group else [],
        "first_time": group and exact_time_text(group.first_ms),
        "last_time": group and exact_time_text(group.last_ms),
        "offsets": [
            {"partition": partition, "first": first, "last": last}
            for partition, (first, last) in sorted(group.offsets.items() if group else ())
        ],
        "schema_ids": [each if isinstance(each, int) else str(each) for each in (group.schema_ids if group else ())],
        "beside": problem.beside and problem.beside.incident,
        "next": [step.command for step in next_steps(summary, problem)],
    }
