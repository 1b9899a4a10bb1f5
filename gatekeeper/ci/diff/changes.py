"""One difference between two contracts, and the ways in which a key's change is graded.

A change is major when a consumer loses something that it could rely on, minor when it is promised more or offered
something new, and a patch when the records that reach it mean what they did.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from gatekeeper.contract.diagnostics import Where
from gatekeeper.contract.model import Field
from gatekeeper.contract.versions import VersionStep
from gatekeeper.findings.reasons import Action
from gatekeeper.wording import duration, listing, show

Grade = Callable[[Any, Any], VersionStep]
"""From a key's old value and its new one, which differ. None stands for a key that is not there."""


@dataclass(frozen=True)
class ContractChange:
    level: VersionStep
    key: str
    """What changed: a key such as `unit` or `guarantees.late`, or `added` or `removed` for a whole field."""
    text: str
    where: Where
    """Its place in the new contract."""
    field: Field | None = None
    reaches: tuple[Field, ...] = ()
    """The fields whose consumers it concerns. Empty where it concerns them all."""


def always(level: VersionStep) -> Grade:
    return lambda old, new: level


def promise(old: Any, new: Any) -> VersionStep:
    """For a key whose two values cannot be compared, such as a pattern: only stating it for the first time is safe."""
    return VersionStep.MINOR if old is None or old is False else VersionStep.MAJOR


def floor(old: Any, new: Any) -> VersionStep:
    return VersionStep.MINOR if old is None or (new is not None and new > old) else VersionStep.MAJOR


def ceiling(old: Any, new: Any) -> VersionStep:
    return VersionStep.MINOR if old is None or (new is not None and new < old) else VersionStep.MAJOR


def strictest(value: object) -> Grade:
    """For a key of which one value promises something, and the others do not."""
    return lambda old, new: (
        VersionStep.MAJOR if old == value else VersionStep.MINOR if new == value else VersionStep.PATCH
    )


def action(old: Action | None, new: Action | None) -> VersionStep:
    """For `on_fail`. None stands for a rule that is not there, which to a consumer is the same as one that warns."""
    before, after = (2 if each and each.stops else 1 if each is Action.DEFAULT else 0 for each in (old, new))
    return VersionStep.PATCH if before == after else VersionStep.MINOR if after > before else VersionStep.MAJOR


def graded(
    old: Mapping[str, Any], new: Mapping[str, Any], grades: Mapping[str, Grade]
) -> Iterator[tuple[VersionStep, str, str]]:
    """The level, key and words of each difference. A key is graded by the longest start of it that has a grade."""
    for key in {**old, **new}:
        before, after = old.get(key), new.get(key)
        if before != after:
            steps = key.split(".")
            starts = (".".join(steps[:length]) for length in range(len(steps), 0, -1))
            grade = next((grades[start] for start in starts if start in grades), always(VersionStep.MAJOR))
            yield grade(before, after), key, _words(key, before, after)


def flat(values: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested mappings as one, under keys such as `volume.min`."""
    found: dict[str, Any] = {}
    for key, value in values.items():
        found |= flat(value, f"{prefix}{key}.") if isinstance(value, dict) else {f"{prefix}{key}": value}
    return found


def _words(key: str, old: Any, new: Any) -> str:
    if key.endswith(("description", "consumers")):
        return f"{key} edited"
    if old is None:
        return f"{key} is now {spelt(new)}"
    return (
        f"{key} is no longer stated (was {spelt(old)})" if new is None else f"{key} was {spelt(old)}, now {spelt(new)}"
    )


def spelt(value: Any) -> str:
    if isinstance(value, timedelta):
        return duration(value)
    if isinstance(value, frozenset):
        return listing(sorted(map(spelt, value))) or "none"
    return str(value) if isinstance(value, str) and value.strip() else show(value)
