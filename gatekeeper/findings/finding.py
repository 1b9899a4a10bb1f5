"""What is wrong with a record or a window, as data. It becomes a sentence only when someone is to read it."""

import dataclasses
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from enum import Enum, StrEnum
from types import MappingProxyType
from typing import Any, Literal, NamedTuple, Self

from gatekeeper.findings.figures import Figures
from gatekeeper.findings.guesses import Guess
from gatekeeper.findings.reasons import REASON_RANK, WINDOW_REASONS, Action, Reason
from gatekeeper.findings.subset import Subset, SubsetSource
from gatekeeper.findings.templates import FigureSlot, Stencil, Template, Varying, form_of, stencil_of
from gatekeeper.limits import MAX_FAULT_DETAIL_BYTES
from gatekeeper.wording import label

PlaceWord = Literal["offset", "row"]
"""What a record's place is called: an offset in a topic, a row in a file."""


class Extent(Enum):
    """How much a failure of bytes or shape spoils."""

    VALUE = "value"
    """One field of one record, which a default can replace."""
    RECORD = "record"
    SCHEMA = "schema"
    """Every record of its kind from this writer, which makes it an incident."""


class FindingKind(StrEnum):
    """The parent of the tables of kinds. A member is a stored code, a reason, then the clauses of a `Template`.

    Besides its figures, a clause may name `field`, `rule` and `place`. Codes and the names of figures are stored, so
    they never change. The words may.
    """

    reason: Reason
    template: Template

    def __new__(cls, code: str, reason: Reason = Reason.RULE, *clauses: str) -> Self:
        kind = str.__new__(cls, code)
        kind._value_, kind.reason, kind.template = code, reason, Template(*clauses)
        return kind

    @property
    def quotes_outside_names(self) -> bool:
        """Whether its sentence may hold names from a writer's schema, which can be of any length and character."""
        return False

    def finding(
        self,
        field: str | None = None,
        *,
        rule: str | None = None,
        guess: Guess | None = None,
        action: Action = Action.QUARANTINE,
        extent: Extent = Extent.RECORD,
        **figures: object,
    ) -> "Finding":
        return Finding(self, self.reason, field, rule, self.template.figures(figures), guess, action, extent)


@dataclass(frozen=True, slots=True)
class Finding:
    kind: FindingKind
    reason: Reason
    field: str | None = None
    rule: str | None = None
    figures: Figures = dataclasses.field(default_factory=dict, hash=False)
    guess: Guess | None = None
    action: Action = Action.QUARANTINE
    """What it does to its record. A decoder leaves it to the judge, which sets it from the contract."""
    extent: Extent = dataclasses.field(default=Extent.RECORD, compare=False)
    """Tells the judge what a decoder's finding spoils. It is not stored."""
    incident: str | None = None
    since_offset: int | None = None
    """Where the incident of a window rule began in this partition."""
    subset: Subset | None = None
    """Set where only the records of one segment or producer have the fault."""
    onset_offset: int | None = None
    """Where the fault began, if that is before `since_offset`, so that some of its records escaped."""
    forms: dict[tuple[str, ...], Any] = dataclasses.field(default_factory=dict, init=False, repr=False, compare=False)
    """What has been worked out of its wording and its JSON. A rule's finding is shared by every batch that it stops."""

    @property
    def rank(self) -> tuple[bool, int]:
        """Sorts those that stop a record first, in the order of the reasons."""
        return not self.action.stops, REASON_RANK[self.reason]

    @property
    def outline(self) -> tuple[object, ...]:
        """All but the values of its figures. Findings with one outline can form a `FindingGroup`."""
        place = self.field, self.rule, self.incident, self.since_offset, self.subset, self.onset_offset
        return self.kind, self.reason, self.action, self.guess, place, *self.figures

    @property
    def detail(self) -> str:
        """The whole sentence, as `gatekeeper.detail` has it."""
        return self.sentence("offset")

    @property
    def statement(self) -> str:
        """What was found, without the guess and the start of the incident."""
        return replace(self, guess=None, since_offset=None, onset_offset=None).detail

    @property
    def likely_cause(self) -> str | None:
        return self.guess.sentence(self.field or "the value") if self.guess else None

    def sentence(self, place: PlaceWord) -> str:
        return FindingGroup(self, (0,)).sentences(place)[0]

    def with_figures(self, **figures: object) -> "Finding":
        return replace(self, figures={**self.figures, **self.kind.template.figures(figures)})

    def hiding(self, sensitive_fields: Collection[str]) -> "Finding":
        """Without the values of these fields. The judge leaves them out, but a field may have been marked since."""

        def is_sensitive(name: str) -> bool:
            return any(name == one or name.startswith((f"{one}.", f"{one}[")) for one in sensitive_fields)

        guess = self.guess
        if guess:
            guess = replace(guess, figures=guess.kind.template.hiding(guess.figures, self.field, is_sensitive))
        subset = self.subset
        if subset and subset.source is SubsetSource.FIELD and is_sensitive(subset.name or ""):
            subset = subset.hidden()
        figures = self.kind.template.hiding(self.figures, self.field, is_sensitive)
        return replace(self, figures=figures, guess=guess, subset=subset)


class FindingGroup(NamedTuple):
    """The findings of many records that differ only in some figures, so that they are worded and encoded together."""

    shared: Finding
    rows: Sequence[int]
    """Ascending, and each only once."""
    varying: Varying = MappingProxyType({})

    @classmethod
    def of(cls, findings: Sequence[tuple[int, Finding]]) -> "FindingGroup":
        """Of rows with their findings, which have one outline."""
        first = findings[0][1]
        columns = {name: [found.figures[name] for _, found in findings] for name in first.figures}
        # By identity, since 1 equals both 1.0 and True, and they are worded differently.
        varying = {name: values for name, values in columns.items() if len({*map(id, values)}) > 1}
        return cls(first, [row for row, _ in findings], varying)

    def finding(self, index: int) -> Finding:
        """That of `rows[index]`."""
        if not self.varying:
            return self.shared
        own = {name: values[index] for name, values in self.varying.items()}
        return replace(self.shared, figures={**self.shared.figures, **own})

    def moved(self, rows: Sequence[int]) -> "FindingGroup":
        """With each row replaced by what `rows` has at that place."""
        return self._replace(rows=[rows[row] for row in self.rows])

    def sentences(self, place: PlaceWord) -> list[str]:
        """One for each row."""
        return self.stencil(place).filled(len(self.rows))

    def stencil(self, place: PlaceWord) -> Stencil[str]:
        found, key = self.shared, (place, *self.varying)
        if key not in found.forms:
            pieces = self._pieces(place)
            found.forms[key] = form_of(pieces), [piece for piece in pieces if isinstance(piece, FigureSlot)]
        form, slots = found.forms[key]
        stencil = Stencil(form, [slot.worded(self.varying) for slot in slots])
        if not found.kind.quotes_outside_names:
            return stencil
        texts = [label(text, MAX_FAULT_DETAIL_BYTES) for text in stencil.filled(1)]
        return stencil_of([texts if len(texts) > 1 else texts[0]])

    def _pieces(self, place: PlaceWord) -> list[str | FigureSlot]:
        found = self.shared
        named: dict[str, Any] = {"field": found.field, "rule": found.rule, "place": place}
        figures = {name: text for name, text in named.items() if text is not None} | dict(found.figures)
        pieces = [*found.kind.template.pieces(figures, self.varying)]
        if found.subset:
            pieces.append(f", only from {found.subset.label}")
        if found.onset_offset is not None:
            pieces.append(f", from {place} {found.onset_offset} on")
        if found.since_offset is not None:
            pieces.append(f" (since {place} {found.since_offset})")
        if found.guess and found.reason in WINDOW_REASONS:
            pieces.append(f"; likely cause: {found.likely_cause}")
        elif found.guess:
            pieces.append(f"; {found.guess.sentence('it')}")
        return pieces
