"""What `quarantine repair` and `quarantine escaped` print."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from gatekeeper.cli.output.actions import redrive_text
from gatekeeper.columns.columns import OFFSET
from gatekeeper.contract.model import Contract
from gatekeeper.judge.causes.sorting import Remedy
from gatekeeper.kafka.run_settings import topics_of
from gatekeeper.quarantine.actions.repair.action import RepairIncident, RepairReport
from gatekeeper.quarantine.actions.repair.escaped import Escapes
from gatekeeper.quarantine.actions.repair.plan import EpisodePlan
from gatekeeper.quarantine.actions.repair.surroundings import MARKED, POSITION
from gatekeeper.quarantine.entries import BrokenRule
from gatekeeper.quarantine.episode_names import WholeEpisode
from gatekeeper.quarantine.inspect.advice import steps_after_repair
from gatekeeper.quarantine.inspect.plan_words import doubts_of, levels_text, notes_of
from gatekeeper.quarantine.inspect.summary_output import labelled, places_text, senders_sentence, step_lines
from gatekeeper.wording import counted, printable, spans_text, time_text

_MOST_SPANS = 12


class WrittenExport(NamedTuple):
    file: str
    exported: int
    masked: bool


def repair_text(action: RepairIncident, report: RepairReport) -> str:
    release = report.release
    if not report.plans:
        return f"No record of {action.name} is waiting, so there is nothing to repair."
    plans = [_block(_plan_lines(action, report, plan)) for plan in report.plans]
    if release.released or release.failing or release.superseded.count:
        return "\n\n".join([*plans, redrive_text(action, release)])
    return "\n\n".join([*plans, f"Nothing can be released, so {counted(release.remaining, 'record')} will stay."])


def repair_json(action: RepairIncident, report: RepairReport) -> dict[str, Any]:
    episodes = [
        plan.as_json() | {"next": [step.command for step in steps_after_repair(action, report, plan)]}
        for plan in report.plans
    ]
    release = report.release
    return {"digest": report.seal.digest, "episodes": episodes, "unsure": release.unsure, **release.as_json()}


def escaped_text(contract: Contract, found: Sequence[Escapes], written: WrittenExport | None) -> str:
    blocks = [_block(_escape_lines(contract, each)) for each in found]
    if written:
        masked = ", with sensitive values masked" if written.masked else ""
        blocks.append(printable(f"Wrote {counted(written.exported, 'record')} to {written.file}{masked}."))
    return "\n\n".join(blocks)


def escaped_json(contract: Contract, found: Sequence[Escapes], written: WrittenExport | None) -> dict[str, Any]:
    topics = topics_of(contract)
    return {
        "source_topic": topics.source,
        "validated_topic": topics.validated,
        "episodes": [each.as_json() for each in found],
        **(written._asdict() if written else {}),
    }


def _block(lines: Iterable[str]) -> str:
    return "\n".join(map(printable, lines))


def _title(episode: WholeEpisode) -> str:
    broken = BrokenRule(episode.cause.reason, episode.cause.field)
    return f"Episode {episode.name} ({'open' if episode.is_open else 'closed'}): {broken}"


def _plan_lines(action: RepairIncident, report: RepairReport, plan: EpisodePlan) -> Iterator[str]:
    yield _title(plan.episode)
    for cause in plan.causes:
        yield from labelled("cause", [cause.sentence])
        for label, levels in (("validated", cause.usual), ("before", cause.before), ("after", cause.after)):
            yield from labelled(f"  {label}", [levels_text(levels)] if levels else [])
    if senders := plan.senders:
        yield from labelled(
            "sent by", [senders_sentence(senders.records, senders.subset.label, senders.sent_nothing_else)]
        )
    if plan.causes and plan.onsets:
        when = "" if plan.onset_ms is None else f"{time_text(plan.onset_ms)}, at "
        yield from labelled("onset", [f"{when}offset {places_text(plan.onsets)}"])
    loose = f", of which {plan.loose:,} were stopped outside the incident" if plan.loose else ""
    yield from labelled("fix", [f"{plan.count(Remedy.FIX):,}{loose}"])
    yield from labelled("release", [f"{plan.count(Remedy.RELEASE):,} as they are"])
    doubts = [f"{count:,}: {why}" for count, why in doubts_of(plan)]
    yield from labelled("unsure", doubts or ["0"])
    yield from labelled("note", notes_of(plan))
    yield from step_lines(steps_after_repair(action, report, plan))


def _escape_lines(contract: Contract, found: Escapes) -> Iterator[str]:
    yield _title(found.episode)
    count, marked, topics = found.rows.height, int(found.rows[MARKED].sum()), topics_of(contract)
    if not count and not found.is_comparable:
        yield "  It holds no records for their values, so there are none to compare the validated ones with."
        return
    among = f"{count:,} of the {counted(found.compared, 'validated record')} around it"
    yield from labelled("escaped", [among + (f", of which {marked:,} are marked" if marked else "")])
    positions = found.spans(POSITION)
    for partition, offsets in found.spans(OFFSET).items():
        places = ((topics.source, offsets), (topics.validated, positions.get(partition)))
        yield from labelled(
            f"partition {partition}", [f"{spans_text(own, _MOST_SPANS)} in {topic}" for topic, own in places if own]
        )
    if any(len(own) > _MOST_SPANS for own in (*positions.values(), *found.spans(OFFSET).values())):
        yield from labelled("note", ["--format json lists every offset, and --output exports the records."])
