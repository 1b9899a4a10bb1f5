"""What can be accepted, and for how long. Only drift can: a rule that the contract states is changed there."""

from collections.abc import Iterable
from dataclasses import replace
from datetime import timedelta

from gatekeeper.columns.columns import path_text
from gatekeeper.contract.literals import parse_duration
from gatekeeper.contract.model import Contract, Field
from gatekeeper.errors import UnusableInput
from gatekeeper.findings.reasons import Reason
from gatekeeper.judge.judge import Judge
from gatekeeper.judge.state import Cause
from gatekeeper.quarantine.actions.action import command_line
from gatekeeper.quarantine.entries import hide_sensitive
from gatekeeper.quarantine.episode_names import WholeEpisode, change_of_unit
from gatekeeper.state.episodes import Episode, GroupState
from gatekeeper.wording import listing, nearest, printable

_LONGEST_PERIOD = timedelta(days=366)
_VALUE_KEYS = ("min", "max", "values", "pattern", "min_length", "max_length", "nullable", "sentinels")
_FIELD_KEYS = {
    Reason.FAIL_SHARE: _VALUE_KEYS,
    Reason.NULL_SHARE: ("max_null_share",),
    Reason.STUCK: ("varies",),
    Reason.WRONG_TYPE: ("type",),
}
_CONTRACT_KEYS = {
    Reason.UNREADABLE: "reader_schemas",
    Reason.UNKNOWN_FIELD: "unknown_fields",
    Reason.FIELD_ORDER: "field_order",
}


def drifting_field(
    contract: Contract, group: str, gates: GroupState, incident_id: str | None, field: str | None
) -> str:
    """The field whose drift is meant. Raises UnusableInput with what to do instead."""
    watched = Judge(contract).drift.checks
    names = [one.name for one in contract.fields]
    if field is not None and field not in names:
        close = nearest(field, names)
        raise UnusableInput(f"--field {field!r} is not a field of the contract", close and f"did you mean {close}?")
    if incident_id is not None:
        incidents = {one.id: one for own in gates.checkpoints.values() for one in own.state.incidents}
        causes = {one.id: one.cause for one in incidents.values()}
        for cause in (Cause(reason, name) for reason in (Reason.DRIFT, *_FIELD_KEYS) for name in names):
            causes.setdefault(cause.incident_id(contract.name), cause)
        if incident_id not in causes:
            known = f"its open incidents are {listing(sorted(incidents))}" if incidents else "it has none that is open"
            raise UnusableInput(f"the group {group} has no incident {incident_id!r}", known)
        cause = causes[incident_id]
        if cause.reason is not Reason.DRIFT:
            opened = incidents.get(incident_id)
            found = f": {printable(hide_sensitive(opened.finding, contract).detail)}" if opened else ""
            raise UnusableInput(
                f"{incident_id} breaks a rule that the contract states, so it cannot be accepted{found}",
                f"if the change is real, {_what_to_edit(contract, cause)}. Running gates load the edit; then run"
                f" `{command_line(contract, group, 'quarantine redrive', ['--incident', incident_id])}`",
            )
        if field not in (None, cause.field):
            raise UnusableInput(
                f"the incident {incident_id} is about {cause.field}, not {field}", "give one of the two"
            )
        field = cause.field
    if field is None or field not in watched:
        hint = "only drift can be accepted; the field's other rules are changed in the contract"
        raise UnusableInput(f"{field} has no drift checks", hint)
    return field


def drift_incident_id(contract: Contract, field: str) -> str:
    return Cause(Reason.DRIFT, field).incident_id(contract.name)


def refuse_change_of_unit(
    contract: Contract, group: str, gates: GroupState, episode: WholeEpisode, parts: Iterable[Episode]
) -> None:
    """`parts` are those of the episode that are about to be accepted."""
    for part in parts:
        if found := change_of_unit(part if part.end else replace(part, last_finding=gates.latest_finding(part))):
            repair = command_line(contract, group, "quarantine repair", [episode.name])
            cause, then = hide_sensitive(found, contract).likely_cause, f", and run `{repair}`" * bool(episode.waiting)
            raise UnusableInput(
                f"the likely cause of {episode.name} is a change of unit: {cause}",
                f"consumers would misread these records. Have the producer put it right{then}."
                " If the change is real, add --force",
            )


def _what_to_edit(contract: Contract, cause: Cause) -> str:
    field = next((one for one in contract.fields if one.name == cause.field), None)
    places: list[tuple[str, ...]] = [(_CONTRACT_KEYS[cause.reason],)] if cause.reason in _CONTRACT_KEYS else []
    if field and not places:
        own = _place_of(field)
        places = [(*own, key) for key in _FIELD_KEYS.get(cause.reason, ()) if (*own, key) in contract.places] or [own]
    lines = [contract.places[place][0] for place in places if place in contract.places]
    if not lines:
        return f"change {contract.path}"
    keys = " or ".join(f"`{place[-1]}`" for place in places)
    of_field = f" of {field.name}" if field and places[0][:-1] == _place_of(field) else ""
    return f"change {keys}{of_field} at {contract.path}:{min(lines)}"


def _place_of(field: Field) -> tuple[str, ...]:
    spec = field.column
    return ("fields", spec.name) if spec.record is None else ("records", spec.record, "fields", path_text(spec.path))


def parse_period(text: str | None) -> timedelta | None:
    """The text of `--for`."""
    try:
        period = None if text is None else parse_duration(text)
    except ValueError:
        raise UnusableInput(f"--for {text!r} is not a duration", "write such as 4d or 12h") from None
    if period is not None and not timedelta(seconds=1) <= period <= _LONGEST_PERIOD:
        raise UnusableInput(
            f"--for {text} is not between 1s and {_LONGEST_PERIOD.days}d", "without --for it is for good"
        )
    return period
