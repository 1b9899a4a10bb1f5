"""What `lint` says of keys for segments, holds and marks that stand where they can change nothing."""

from collections.abc import Iterator
from typing import Literal

from gatekeeper.columns.columns import ColumnSpec
from gatekeeper.contract.diagnostics import Where
from gatekeeper.contract.document import Drift
from gatekeeper.contract.model import Contract
from gatekeeper.contract.profile import REFIT
from gatekeeper.findings.reasons import Action

_Note = tuple[Where, Literal["no_effect", "stale_profile"], str, str]


def idle_keys(contract: Contract) -> Iterator[_Note]:
    """A key under `drift` is idle if it is so in every field that it reaches."""
    document = contract.document
    stated: list[tuple[Where, Drift, ColumnSpec | None]] = [(("drift",), document.drift, None)]
    for field in contract.fields:
        record = field.column.record
        if section := (document.records[record] if record else document).fields.get(str(field.where[-1])):
            stated.append(((*field.where, "drift"), section.drift, field.column))
    for where, drift, holder in stated:
        if not (drift.by or drift.max_hold or drift.on_fail is Action.MARK):
            continue
        reached = [one.drift for one in contract.fields if holder is None or _lies_in(one.column, holder)]
        judged = [one for one in reached if one.mode != "none"]
        if drift.by and contract.profile is None:
            message = f"without a profile, nothing says what is normal for each {drift.by}"
            yield (*where, "by"), "no_effect", message, "run `gatekeeper learn` with --update to make one"
        elif drift.by and all(one.mode != "learned" for one in reached):
            yield (*where, "by"), "no_effect", "only learned checks know segments", "use `mode: learned`, or remove it"
        if drift.max_hold and all(one.on_fail is not Action.QUARANTINE for one in judged):
            message = "drift holds no record here, so there is no hold to end"
            yield (*where, "max_hold"), "no_effect", message, "remove it, or let drift quarantine"
        if drift.on_fail is Action.MARK and not judged:
            message = "drift is not checked here, so no record is marked"
            yield (*where, "on_fail"), "no_effect", message, "learn a profile, or state a `mode`"
    if contract.window.max_doubt and not (
        contract.profile or contract.producer or any(field.drift.by for field in contract.fields)
    ):
        message = "without a profile no record is ever in doubt"
        yield ("window", "max_doubt"), "no_effect", message, "run `gatekeeper learn` with --update to make one"


def unfitted_segments(contract: Contract) -> Iterator[_Note]:
    """Only a measure has a normal for each segment."""
    if (profile := contract.profile) is None:
        return
    for field in contract.fields:
        learned, model = profile.fields.get(field.name), profile.models.get(field.name)
        by = field.drift.by if field.drift.mode == "learned" and learned and learned.scale else None
        if by and not field.column.repeated and (model is None or model.segment != by):
            message = f"the profile was not fitted with {field.name} by {by}, so those segments have no normal yet"
            yield (*field.where, "drift", "by"), "stale_profile", message, REFIT


def _lies_in(column: ColumnSpec, holder: ColumnSpec) -> bool:
    return column.record == holder.record and column.path[: len(holder.path)] == holder.path
