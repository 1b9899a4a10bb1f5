"""What a contract and its profile have the screen watch: which fields, for which faults, and in which subsets."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

from gatekeeper.columns.columns import CONTAINERS
from gatekeeper.contract.model import Contract, Field
from gatekeeper.contract.profile import FieldProfile, kind_of
from gatekeeper.contract.value_models import Magnitudes, ValueModel, WorstEvidence
from gatekeeper.findings.reasons import Action
from gatekeeper.findings.subset import Subset, SubsetSource
from gatekeeper.judge.conversions import CONVERSIONS, TEMPERATURE_WORDS, unit_of, words_of
from gatekeeper.judge.digests import digest
from gatekeeper.judge.records.value_rules import has_watched_rules
from gatekeeper.judge.subsets import Divider
from gatekeeper.judge.tracing.chances import MODERATE, EvidenceTables, Symptom
from gatekeeper.judge.tracing.traces import FieldLevels

ALL, SOME = "all", "some"
"""The views of the screen that are not of a divider's subsets."""
_SIZES = Symptom.SIGN, Symptom.LARGER, Symptom.SMALLER, Symptom.FAR_LARGER, Symptom.FAR_SMALLER
_GROSS_MOVE, _ALIKE = 1.8, 1.4
"""As logarithms. Where segments differ by more than a factor of four, a new one may have any size."""
_LIKE_CHECKS = {
    "nulls": [Symptom.NULL],
    "null run": [Symptom.NULL],
    "zeros": [Symptom.ZERO],
    "new codes": [Symptom.NEW_CODE],
    "negative": [Symptom.SIGN],
    "step": MODERATE,
    "range": [Symptom.FAR_OUT, Symptom.LARGER],
    "tiny values": [Symptom.FAR_OUT, Symptom.SMALLER],
}
"""Where the backtest did not support one of a window's checks, the screen does not look for the same."""
_BY_CHANCE = 15.0
_SELDOM_ROUND = 0.3
_NOTHING_KNOWN = ValueModel()
WRITERS, KEYS = Divider(SubsetSource.SCHEMA_ID), Divider(SubsetSource.KEY)


def view_of(divider: Divider) -> str:
    """Its key in `ValueModel.worst`."""
    return f"field:{divider.name}" if divider.source is SubsetSource.FIELD else divider.source.value


@dataclass(frozen=True, eq=False)
class Watch:
    """One field."""

    field: Field
    model: ValueModel
    learned: FieldProfile | None
    """None where it is watched only for broken rules."""
    dividers: tuple[Divider, ...]
    fail_share: float | None
    """The share of a subset's records that may break the field's rules. None where it has none."""

    @cached_property
    def name(self) -> str:
        return self.field.name

    @cached_property
    def magnitudes(self) -> Magnitudes | None:
        return self.model.magnitudes

    @cached_property
    def model_digest(self) -> str:
        return digest(self.model.model_dump_json())

    @cached_property
    def first_levels(self) -> FieldLevels:
        return FieldLevels(self.model_digest, self.magnitudes.level if self.magnitudes else 0)

    @cached_property
    def known_codes(self) -> frozenset[str]:
        return frozenset(self.model.codes)

    @cached_property
    def segment(self) -> Divider | None:
        return Divider(SubsetSource.FIELD, self.model.segment) if self.model.segment else None

    def is_segment(self, subset: Subset | None) -> bool:
        return subset is not None and Divider.of(subset) == self.segment

    @cached_property
    def beyond_any_segment(self) -> float:
        """How far from the overall centre a value is odd even in a segment that history did not have."""
        centres = self.magnitudes.centres.values() if self.magnitudes else ()
        apart = max(centres, default=0) - min(centres, default=0)
        return _GROSS_MOVE + apart if apart < _ALIKE else math.inf

    @cached_property
    def is_temperature(self) -> bool:
        units = (unit for conversion in CONVERSIONS if conversion.offset for unit in conversion.becomes or ())
        return not TEMPERATURE_WORDS.isdisjoint(words_of(self.name)) or unit_of(self.field) in units

    @cached_property
    def tick(self) -> float | None:
        """One in the last decimal of a measure."""
        return 10.0**-self.learned.grid.decimals if self.learned and self.learned.grid else None

    @cached_property
    def can_be_rounded(self) -> bool:
        """Whether history seldom had values whose last decimal is 0."""
        grid = self.learned and self.learned.grid
        is_watched = self.magnitudes and not self.model.only_gross
        return bool(is_watched and grid and grid.chances.get("10", 0) < _SELDOM_ROUND)

    @cached_property
    def tables(self) -> EvidenceTables:
        symptoms = []
        if self.learned and self.field.max_null_share is None:
            symptoms.append(Symptom.NULL)
        if self.model.codes:
            symptoms.append(Symptom.NEW_CODE)
        if self.magnitudes:
            symptoms += [Symptom.ZERO, *_SIZES, Symptom.FAR_OUT, *MODERATE]
        if self.model.only_gross:
            symptoms = [one for one in symptoms if one in (Symptom.FAR_LARGER, Symptom.FAR_SMALLER)]
        limits = self.learned.limits if self.learned else {}
        distrusted = {
            one for check, own in _LIKE_CHECKS.items() if check in limits and not limits[check].stops for one in own
        }
        symptoms = [one for one in symptoms if one not in distrusted]
        return EvidenceTables(self.model, symptoms, self.tick and self.tick / 2)

    def worst(self, view: str) -> WorstEvidence:
        """Subsets that history did not show are held to the worst of any view."""
        return self.model.worst.get(view) or self._worst_of_any

    def was_calm(self, symptom: Symptom, view: str) -> bool:
        """Whether history gave no more evidence of it than chance does in a long stream."""
        return self.worst(view).usual.get(symptom, 0) <= _BY_CHANCE

    @cached_property
    def _worst_of_any(self) -> WorstEvidence:
        usual = [own.usual for view, own in self.model.worst.items() if view != SOME]
        return WorstEvidence(usual={name: max(own.get(name, 0) for own in usual) for own in usual for name in own})


def watches_of(contract: Contract) -> Iterator[Watch]:
    """None for a contract that names no subsets and has no models, whose windows are held whole."""
    profile = contract.profile
    plain = {field.name: field for field in contract.fields if is_plain(field)}
    for field in contract.fields:
        learned = profile.fields.get(field.name) if profile else None
        model = profile.models.get(field.name) if profile else None
        # A halt is for the whole partition, so there is nothing to narrow.
        is_learned = field.drift.mode == "learned" and field.drift.on_fail is not Action.HALT and is_plain(field)
        if not (model and learned and is_learned and learned.kind == kind_of(field.column)):
            model, learned = _NOTHING_KNOWN, None
        if field.column.sensitive or (model.segment and model.segment not in plain):
            model = model.model_copy(update={"magnitudes": None, "segment": None, "codes": ()})
        limit = contract.window.max_fail_share
        # A trace that only warned of broken rules would hide its records from drift checks.
        left_out = (Action.HALT, Action.WARN) if field.drift.mode != "none" else (Action.HALT,)
        has_rules = limit < 1 and field.on_fail not in left_out and has_watched_rules(field)
        dividers = tuple(dict.fromkeys(_dividers(contract, field, model, plain)))
        if learned or (has_rules and dividers):
            yield Watch(field, model, learned, (*dividers, WRITERS), limit if has_rules else None)


def is_plain(field: Field) -> bool:
    return not field.column.repeated and field.column.type not in CONTAINERS


def stated_dividers(contract: Contract, field: Field) -> Iterator[Divider]:
    """The producer comes first, which settles a tie in its favour."""
    if (producer := contract.producer) and producer.header:
        yield Divider(SubsetSource.HEADER, producer.header)
    for name in (producer and producer.field, field.drift.by):
        if name and name != field.name:
            yield Divider(SubsetSource.FIELD, name)


def _dividers(contract: Contract, field: Field, model: ValueModel, plain: Mapping[str, Field]) -> Iterator[Divider]:
    learned = (Divider(SubsetSource.FIELD, view[6:]) for view in model.worst if view.startswith("field:"))
    for divider in (*stated_dividers(contract, field), *learned):
        if divider.source is SubsetSource.HEADER or divider.name in plain:
            yield divider
