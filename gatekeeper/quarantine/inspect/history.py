"""Operators' decisions for people: which are about an episode, what each did, and how sure the name on it is."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime
from typing import Any

from gatekeeper.contract.model import Contract
from gatekeeper.errors import UnusableInput
from gatekeeper.kafka.log_reader import LogReader
from gatekeeper.kafka.run_settings import topics_of
from gatekeeper.quarantine.episode_names import WholeEpisode, incident_of, named, read_episodes
from gatekeeper.state.decisions import ANYWHERE, Decision, DecisionKind, RedrivePurpose, read_decisions
from gatekeeper.state.episodes import Episode
from gatekeeper.state.ledger import Outcome
from gatekeeper.wording import counted, listing, printable, time_text

_TITLES = {
    RedrivePurpose.REPAIR: "Repaired",
    RedrivePurpose.FIX: "Redrove with a fix",
    RedrivePurpose.RELEASE: "Redrove",
    RedrivePurpose.ACCEPTED: "After an accept",
}
_OUTCOMES = {
    Outcome.FIXED: ("fixed", "fixed"),
    Outcome.REDRIVEN: ("released as it was", "released as they were"),
    Outcome.SUPERSEDED: ("skipped as superseded", "skipped as superseded"),
}


def read_history(
    reader: LogReader, contract: Contract, group: str, name: str | None = None, since_ms: int | None = None
) -> list[Decision]:
    """The latest first. Raises UnusableInput if `name` is that of no incident or episode."""
    # Without the topic, an empty history would hide a wrong cluster.
    reader.partitions(topics_of(contract).state)
    found = read_decisions(reader, contract, group)[::-1]
    if name:
        episodes = named(name, read_episodes(reader, contract, group, {incident_of(name)}))
        own = {each.id for episode in episodes for each in decisions_about(found, name, episode)}
        own |= {each.id for each in decisions_about(found, name) if name == incident_of(name)}
        if not (episodes or own):
            hint = "`gatekeeper quarantine summary` lists the incidents; check --group too"
            raise UnusableInput(f"there is no incident {name}", hint)
        found = [each for each in found if each.id in own]
    return [each for each in found if since_ms is None or _decided_ms(each) >= since_ms]


def decisions_about(
    decisions: Iterable[Decision], incident: str | None, episode: WholeEpisode | None = None
) -> list[Decision]:
    """Those about one episode, or else about any of an id, in the order given. With neither, all of them.

    Release 711bdd5 stored no incident with a redrive or a dismissal, so only an episode's offsets find those.
    """
    if episode:
        return [each for each in decisions if any(_is_about(each, part) for part in episode.parts)]
    return [each for each in decisions if incident is None or incident_of(incident) in incidents_of(each)]


def is_accepted_by(latest_first: Iterable[Decision]) -> bool:
    """Whether the last word among an episode's decisions is to accept it for good."""
    last = next((each for each in latest_first if each.kind is DecisionKind.ACCEPT), None)
    return last is not None and not last.undo and last.until_ms is None


def incidents_of(decision: Decision) -> list[str]:
    """Also those that held its records beside the one that their header names."""
    return sorted({*decision.incidents, *(place.incident for place in decision.places)})


def what_text(decision: Decision) -> str:
    """What was decided, without who, when and why."""
    match decision.kind:
        case DecisionKind.ACCEPT if decision.undo:
            return f"Undid the acceptance of {decision.field}"
        case DecisionKind.ACCEPT:
            until = "" if decision.until_ms is None else f" until {time_text(decision.until_ms)}"
            return f"Accepted the drift of {decision.field}{until}{', by force' * decision.forced}"
        case DecisionKind.RESUME:
            halts = [f"partition {partition} at offset {offset}" for partition, offset in decision.offsets.items()]
            return f"Resumed {listing(halts, 3)}"
    settled = sum(decision.outcomes.values())
    short = f" ({settled:,} of the {decision.planned:,} planned)" if settled < decision.planned else ""
    if decision.kind is DecisionKind.DISMISS:
        return f"Dismissed {counted(settled, 'record')}{short}"
    counts = [
        (count, own[count > 1]) for outcome, own in _OUTCOMES.items() if (count := decision.outcomes.get(outcome))
    ]
    parts = [f"{f'{count:,}' if at else counted(count, 'record')} {fate}" for at, (count, fate) in enumerate(counts)]
    title = _TITLES[decision.purpose or RedrivePurpose.RELEASE] + ", by force" * decision.forced
    return f"{title}: {', '.join(parts) or 'no records'}{short}"


def identity_text(decision: Decision) -> str:
    """Who, and how sure that is, such as "NAME (verified by OpenID Connect), approved by OTHER"."""
    if decision.verified:
        how = f"verified by {decision.via}" if decision.via else "verified"
    else:
        how = f"claimed, {decision.via}" if decision.via else "claimed"
    return f"{decision.by} ({how})" + (f", approved by {decision.approved_by}" if decision.approved_by else "")


def shown_fixes(decision: Decision, contract: Contract) -> tuple[str, ...]:
    """None where the contract has a sensitive field, since a fix may have quoted its values before it was marked."""
    return () if contract.has_sensitive_field else decision.fixes


def _decided_ms(decision: Decision) -> int:
    """0 for a time that cannot be read."""
    try:
        at = datetime.fromisoformat(decision.at)
    except ValueError:
        return 0
    return round(at.replace(tzinfo=at.tzinfo or UTC).timestamp() * 1000)


def history_text(contract: Contract, decisions: Sequence[Decision], total: int, *, is_filtered: bool) -> str:
    """`total` counts those that were left out too."""
    if not total:
        return f"No {'such ' * is_filtered}decision has been made about {contract.name}."
    blocks = ["\n".join(map(printable, _lines(each, contract))) for each in decisions]
    more = [f"And {counted(total - len(decisions), 'earlier decision')}."] if total > len(decisions) else []
    return "\n\n".join([*blocks, *more])


def history_json(contract: Contract, decisions: Sequence[Decision], total: int) -> dict[str, Any]:
    return {"contract": contract.name, "total": total, "decisions": [_json(each, contract) for each in decisions]}


def _json(decision: Decision, contract: Contract) -> dict[str, Any]:
    fixes = shown_fixes(decision, contract)
    return {
        "id": decision.id,
        "at": decision.at,
        "by": decision.by,
        "identity": "verified" if decision.verified else "claimed",
        "verified": decision.verified,
        "via": decision.via or None,
        "subject": decision.subject or None,
        "approved_by": decision.approved_by or None,
        "kind": decision.kind,
        "purpose": decision.purpose,
        "what": what_text(decision),
        "incidents": incidents_of(decision),
        "field": decision.field or None,
        "outcomes": dict(decision.outcomes),
        "forced": decision.forced,
        "note": decision.note,
        "fixes": fixes,
        "hidden_fixes": len(decision.fixes) - len(fixes),
        "contract": decision.contract or None,
        "plan": decision.plan or None,
    }


def _lines(decision: Decision, contract: Contract) -> Iterator[str]:
    yield f"{decision.at}  {identity_text(decision)}"
    yield f"  {what_text(decision)}"
    fixes = shown_fixes(decision, contract)
    hidden = ["hidden, as the contract has a sensitive field"] if decision.fixes and not fixes else []
    rows = {
        "incident": [listing(incidents_of(decision))],
        "note": [decision.note],
        "fix": fixes or hidden,
        "plan": [decision.plan],
    }
    yield from (f"  {label:<9} {text}" for label, texts in rows.items() for text in texts if text)


def _is_about(decision: Decision, part: Episode) -> bool:
    match decision.kind:
        case DecisionKind.ACCEPT:
            return part.incident in decision.incidents and _accepts(decision, part)
        case DecisionKind.RESUME:
            halt = decision.offsets.get(part.partition)
            is_own = part.incident in decision.incidents
            return is_own and halt is not None and part.first_offset <= halt <= part.next_offset
    if part.place in decision.places:
        return True
    # The commands of release 711bdd5 said neither how they were signed nor which episodes they touched.
    says_nothing = not (decision.places or decision.incidents or decision.via or decision.plan)
    is_unplaced = (ANYWHERE, part.incident, ANYWHERE) in decision.places or (
        not decision.places and part.incident in decision.incidents
    )
    return (says_nothing or is_unplaced) and part.action.stops and decision.settled_any(part.partition, part.offsets)


def _accepts(decision: Decision, part: Episode) -> bool:
    """Or undoes its acceptance."""
    starts = *decision.episodes.get(part.partition, ()), decision.offsets.get(part.partition)
    return part.first_offset in starts or (part.end is not None and part.end.command_id == decision.id)
