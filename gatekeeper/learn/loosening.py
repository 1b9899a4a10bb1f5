"""Which limits of a profile let more through than those of the one before it."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from gatekeeper.contract.model import Contract
from gatekeeper.contract.profile import Baseline, FieldProfile, Profile
from gatekeeper.contract.value_models import ValueModel, WorstEvidence
from gatekeeper.judge.drift.checks import grids, sequence, shares
from gatekeeper.judge.drift.checks.catalogue import ProfiledFields
from gatekeeper.judge.drift.checks.check import Check, margin_for
from gatekeeper.judge.drift.checks.digested import code_digest
from gatekeeper.judge.drift.learned import LearnedChecks
from gatekeeper.wording import counted, percent, rounded

_NOTICEABLE = 1.1
"""Any two histories give limits that differ a little."""
_LEAST_EVIDENCE = 10.0
"""Less than this in history leaves a limit at its floor."""


@dataclass(frozen=True)
class LoosenedLimit:
    field: str
    check: str
    before: str
    after: str

    @property
    def change(self) -> str:
        return f"{self.check}: {self.before}, now {self.after}"


def loosened_limits(contract: Contract, old: Profile, new: Profile) -> list[LoosenedLimit]:
    """Of the fields whose drift the contract judges by learned checks. It quotes no code."""
    before, after = (ProfiledFields(contract.fields, profile.fields) for profile in (old, new))
    found: dict[tuple[str, str], LoosenedLimit] = {}
    for name, (field, learned) in before.items():
        if field.drift.mode != "learned":
            continue
        was, now = _stopping(name, before, old, learned), _stopping(name, after, new, learned)
        for key, (check, limit) in was.items():
            # Which codes are common enough to have their share checked varies from one history to the next.
            if key not in now and isinstance(check, shares.CodeShare) and name in after and after[name][1].common_codes:
                continue
            for what, *change in _changes(check, limit, *now.get(key, (None, math.inf))):
                found.setdefault((name, what), LoosenedLimit(name, what, *change))
        if name in old.models:
            for what, *change in _model_changes(old.models[name], new.models.get(name)):
                found.setdefault((name, what), LoosenedLimit(name, what, *change))
    return list(found.values())


def _model_changes(was: ValueModel, now: ValueModel | None) -> Iterator[tuple[str, str, str]]:
    """A subset's fault is told by more evidence than history ever gave, so what history gave is the limit."""
    if now is None or (was.magnitudes and not now.magnitudes):
        yield "single values", "guarded", "unguarded"
        return
    if was.magnitudes and now.magnitudes and was.magnitudes.is_steady and not now.magnitudes.is_steady:
        yield "slight steps in all segments", "guarded", "unguarded"
    for view in sorted(was.worst.keys() & now.worst.keys()):
        before, after = _most_evidence(was.worst[view]), _most_evidence(now.worst[view])
        for fault, evidence in after.items():
            if evidence > 2 * (usual := max(before.get(fault, 0), _LEAST_EVIDENCE)):
                yield f"evidence of {fault!r}", f"up to {rounded(usual)}", f"up to {rounded(evidence)}"


def _most_evidence(worst: WorstEvidence) -> dict[str, float]:
    """By kind of fault, in any subset."""
    return dict(sorted(pair for own in (worst.usual, *worst.own.values()) for pair in own.items()))


def _stopping(name: str, known: ProfiledFields, profile: Profile, old: FieldProfile) -> dict[str, tuple[Check, float]]:
    """The checks that can stop records, with their limits, under keys that are the same for codes and digests."""
    found = {}
    for check, own in LearnedChecks(name, known, profile, hide_values=True).checks if name in known else ():
        limit, key = check.limit(own.worst, margin_for(profile.windows)), _label(check)
        if isinstance(check, shares.CodeShare):
            key += str(check.code if check.digested else code_digest(check.code))
        elif isinstance(check, sequence.Step | sequence.Jump):
            # Their limits are in units of the field's scale, which is learned too.
            median = abs(old.scale.levels[1]) if old.scale else 0
            limit = median * math.expm1(min(limit, 200)) if check.scale.by_ratio else limit * check.scale.span
        if own.stops:
            found[key] = check, limit
    return found


def _label(check: Check) -> str:
    if isinstance(check, sequence.Run):
        return "runs of the usual value" if check.of_usual else "runs of one value"
    return check.label if isinstance(check, shares.CodeShare | sequence.Step | sequence.Jump) else check.name


def _changes(was: Check, before: float, now: Check | None, after: float) -> Iterator[tuple[str, str, str]]:
    """What loosened in one check, with how it was and how it is."""
    if now is None:
        yield _label(was), "guarded", "unguarded"
        return
    is_share = isinstance(was, shares.ShareCheck)
    # A share near 1 has little room left to rise in.
    if after > before * _NOTICEABLE or (is_share and (1 - after) * _NOTICEABLE < 1 - before):
        spelt = percent if is_share else rounded
        yield _label(was), f"up to {spelt(before)}", f"up to {spelt(after)}"
    match was, now:
        case shares.FarValues(), shares.FarValues():
            (low, high), (lower, higher) = fences = was.fence(Baseline()), now.fence(Baseline())
            if max(low - lower, higher - high) > (high - low) * (_NOTICEABLE - 1) / 2:
                old_range, new_range = (" to ".join(map(rounded, fence)) for fence in fences)
                yield "usual range", old_range, new_range
        case shares.TinyValues(), shares.TinyValues() if now.scale.small * 2 < was.scale.small:
            yield "least usual size", rounded(was.scale.small), rounded(now.scale.small)
        case grids.CoarserGrid(), grids.CoarserGrid() if now.grid.decimals < was.grid.decimals:
            yield "precision", counted(was.grid.decimals, "decimal"), counted(now.grid.decimals, "decimal")
        case shares.NewCodes(), shares.NewCodes():
            known, knows = ({*(one.codes if one.digested else map(code_digest, one.codes))} for one in (was, now))
            if gained := knows - known:
                yield "codes", f"{len(known):,} known", f"{len(gained):,} more"
