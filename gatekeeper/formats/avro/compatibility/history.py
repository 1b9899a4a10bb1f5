"""Compares a new schema with the versions before it, under one mode."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

from gatekeeper.formats.avro.compatibility.breaks import Break, breaks
from gatekeeper.formats.avro.compatibility.hazards import Hazard, hazards
from gatekeeper.formats.avro.schema import Schema
from gatekeeper.formats.modes import Mode


class Upgrade(StrEnum):
    """Who has to move to the new schema first."""

    ANY = "any"
    CONSUMERS = "consumers"
    PRODUCERS = "producers"
    NEITHER = "neither"


@dataclass(frozen=True)
class SchemaVersion:
    label: str
    schema: Schema


@dataclass(frozen=True)
class VersionComparison:
    """Both directions are worked out whatever the mode, since the one that it ignores decides who upgrades first."""

    old: str
    backward: tuple[Break, ...]
    """What stops the new schema from reading the old one's records."""
    forward: tuple[Break, ...]
    hazards: tuple[Hazard, ...]


@dataclass(frozen=True)
class CompatibilityResult:
    mode: Mode
    comparisons: tuple[VersionComparison, ...]

    @property
    def compatible(self) -> bool:
        return not any(
            (self.mode.backward and each.backward) or (self.mode.forward and each.forward) for each in self.comparisons
        )

    @property
    def upgrade(self) -> Upgrade:
        if any(each.backward for each in self.comparisons):
            return Upgrade.NEITHER if any(each.forward for each in self.comparisons) else Upgrade.PRODUCERS
        return Upgrade.CONSUMERS if any(each.forward for each in self.comparisons) else Upgrade.ANY


def against_history(new: Schema, history: Sequence[SchemaVersion], mode: Mode) -> CompatibilityResult:
    """`history` is oldest first."""
    comparisons = (
        VersionComparison(
            old.label, tuple(breaks(new, old.schema)), tuple(breaks(old.schema, new)), (*hazards(new, old.schema),)
        )
        for old in (history if mode.transitive else history[-1:])
    )
    return CompatibilityResult(mode, tuple(comparisons))
