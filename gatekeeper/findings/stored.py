"""Findings as JSON: the model that is stored, and the value of the header `gatekeeper.finding`.

    {"v":1,"findings":[{"kind":"length","reason":"length","field":"zip","figures":{"length":4,"range":[5,5]}}]}

Within a version, keys and kinds may be added. A reader ignores a key that it does not know, and counts a finding that
it cannot read as omitted.
"""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Any, Self

from pydantic import Field, FiniteFloat, JsonValue, ValidationError
from pydantic_core import to_json

from gatekeeper.findings.figures import Figure, Figures, Spelled, Withheld, as_figure, is_plain_text
from gatekeeper.findings.finding import Finding, FindingGroup, FindingKind
from gatekeeper.findings.guesses import FieldConversion, Guess, GuessKind, Renamed, Rescaled, Swapped
from gatekeeper.findings.reasons import Action, Reason
from gatekeeper.findings.record_kinds import HandlingKind, ReadingKind, RuleKind
from gatekeeper.findings.subset import Subset, SubsetSource
from gatekeeper.findings.templates import Stencil
from gatekeeper.findings.window_kinds import TraceKind, WindowKind
from gatekeeper.limits import MAX_FAULT_DETAIL_BYTES
from gatekeeper.stored_model import Stored
from gatekeeper.wording import printable

FINDINGS_FORMAT = 1
MAX_FINDING_HEADER_BYTES = 3072
KIND_TABLES: Sequence[Iterable[FindingKind]] = ReadingKind, RuleKind, WindowKind, TraceKind, HandlingKind
KINDS = {kind.value: kind for table in KIND_TABLES for kind in table}

_GUESS_KINDS = {kind.value: kind for kind in GuessKind}
_SINCE_OFFSET = re.compile(rb',"since_offset":([0-9]{1,18})')
_INCIDENT = re.compile(rb',"incident":"([0-9a-f]{8})"(?:,"since_offset":([0-9]{1,18}))?')
_NOT_STOPPING = tuple(b',"action":"%b"' % action.encode() for action in Action if not action.stops)
_START = b'{"v":%d,"findings":[' % FINDINGS_FORMAT
_END = b"]}"
_CUT_END = b'],"omitted":%d}'
_NEXT_FINDING = b',{"kind":'


class StoredConversion(Stored):
    factor: FiniteFloat | None = None
    offset: FiniteFloat = 0
    renamed_to: str | None = None
    swapped_with: str | None = None

    @classmethod
    def of(cls, conversion: FieldConversion) -> Self:
        match conversion:
            case Rescaled(factor, offset):
                return cls(factor=factor, offset=offset)
            case Renamed(to):
                return cls(renamed_to=_text(to))
            case Swapped(other):
                return cls(swapped_with=_text(other))

    def conversion(self) -> FieldConversion | None:
        if self.factor:
            return Rescaled(self.factor, self.offset)
        return (
            Renamed(self.renamed_to) if self.renamed_to else Swapped(self.swapped_with) if self.swapped_with else None
        )


class StoredGuess(Stored):
    kind: str
    conversion: StoredConversion | None = None
    figures: dict[str, JsonValue] = Field(default_factory=dict)

    @classmethod
    def of(cls, guess: Guess) -> Self:
        conversion = StoredConversion.of(guess.conversion) if guess.conversion else None
        return cls(kind=guess.kind.value, conversion=conversion, figures=_stored_figures(guess.figures))

    def guess(self) -> Guess:
        conversion = self.conversion.conversion() if self.conversion else None
        return Guess(_GUESS_KINDS[self.kind], _read_figures(self.figures), conversion)


class StoredSubset(Stored):
    source: str
    name: str | None = None
    digest: str
    value: JsonValue

    @classmethod
    def of(cls, subset: Subset) -> Self:
        name = subset.name and _text(subset.name)
        return cls(source=subset.source.value, name=name, digest=subset.digest, value=_stored(subset.value))

    def subset(self) -> Subset:
        """Raises ValueError or LookupError for one of a later release."""
        return Subset(SubsetSource(self.source), self.name, self.digest, _read(self.value))


class StoredFinding(Stored):
    """Codes are plain text here, so that a newer one spoils only its own finding, and not whatever holds it."""

    kind: str
    reason: str
    field: str | None = None
    rule: str | None = None
    action: str = Action.QUARANTINE.value
    incident: str | None = None
    since_offset: int | None = None
    subset: StoredSubset | None = None
    onset_offset: int | None = None
    guess: StoredGuess | None = None
    figures: dict[str, JsonValue] = Field(default_factory=dict)

    @classmethod
    def of(cls, found: Finding) -> Self:
        return cls(
            kind=found.kind.value,
            reason=found.reason.value,
            field=found.field and _text(found.field),
            rule=found.rule and _text(found.rule),
            action=found.action.value,
            incident=found.incident,
            since_offset=found.since_offset,
            subset=StoredSubset.of(found.subset) if found.subset else None,
            onset_offset=found.onset_offset,
            guess=StoredGuess.of(found.guess) if found.guess else None,
            figures=_stored_figures(found.figures),
        )

    def finding(self) -> Finding | None:
        """None where this version does not know its codes, or cannot word its figures."""
        try:
            found = Finding(
                KINDS[self.kind],
                Reason(self.reason),
                self.field,
                self.rule,
                _read_figures(self.figures),
                self.guess.guess() if self.guess else None,
                Action(self.action),
                incident=self.incident,
                since_offset=self.since_offset,
                subset=self.subset.subset() if self.subset else None,
                onset_offset=self.onset_offset,
            )
            # Tried once here, so that no later use of a finding has to expect figures of the wrong type.
            found.hiding([""])
            found.sentence("offset")
        except (LookupError, ValueError, TypeError, AttributeError, ArithmeticError):
            return None
        return found


class _StoredHeader(Stored):
    v: int
    findings: list[StoredFinding]
    omitted: Annotated[int, Field(ge=0)] = 0


@dataclass(frozen=True)
class HeaderFindings:
    findings: Sequence[Finding]
    """In the order of `gatekeeper.detail`: those that stop the record first."""
    omitted: int = 0
    """How many more the record had, for which the header had no room or which this version cannot read."""


def decode_header(data: bytes) -> HeaderFindings | None:
    """None where it is damaged, or of another version."""
    if len(data) > MAX_FINDING_HEADER_BYTES:
        return None
    try:
        header = _StoredHeader.model_validate_json(data)
    except ValidationError:
        return None
    if header.v != FINDINGS_FORMAT:
        return None
    findings = [found for stored in header.findings if (found := stored.finding())]
    return HeaderFindings(findings, header.omitted + len(header.findings) - len(findings))


def from_first_guess(data: bytes) -> bytes:
    """A key by which a reader of millions of headers can decode one for all with the same guesses and incidents.

    It starts at the first window's finding where there is one, which leaves out the record's own values.
    """
    return data.partition(b',"since_offset":')[2] or data.partition(b',"guess":{')[2]


def first_since_offset(data: bytes) -> int | None:
    """That of a header's first window finding, without decoding it. A quote inside a value is always escaped."""
    found = _SINCE_OFFSET.search(data)
    return int(found[1]) if found else None


def holding_incidents(data: bytes) -> list[tuple[str, int | None]]:
    """The `incident` and `since_offset` of each finding in a header that stops its record, without decoding it."""
    return [
        (found[1].decode(), int(found[2]) if found[2] else None)
        for found in _INCIDENT.finditer(data)
        if not data.endswith(_NOT_STOPPING, 0, found.start())
    ]


def is_whole(data: bytes) -> bool:
    """Whether a header had room for all of its record's findings."""
    return data.endswith(_END)


def header_form(forms: Iterable[bytes]) -> bytes:
    """The form of a whole header, from those of a record's findings. Once filled, it goes through `fitted_header`."""
    return _START + b",".join(forms) + _END


def fitted_header(header: bytes) -> bytes:
    """With as many of its first findings as there is room for."""
    if len(header) <= MAX_FINDING_HEADER_BYTES:
        return header
    # A quote inside a value is escaped, so only the start of a finding looks like this.
    cut = header.rfind(_NEXT_FINDING, 0, MAX_FINDING_HEADER_BYTES - len(_CUT_END % 10**9))
    if cut < 0:
        return _START + _CUT_END % (header.count(_NEXT_FINDING) + 1)
    return header[:cut] + _CUT_END % header.count(_NEXT_FINDING, cut)


def json_stencil(group: FindingGroup) -> Stencil[bytes]:
    """The JSON of each row's finding. What the rows share is encoded only once."""
    shared, names = group.shared, sorted(group.varying)
    if (key := ("json", *names)) not in shared.forms:
        shared.forms[key] = _json_form(shared, names)
    return Stencil(shared.forms[key], [_encode_each(group.varying[name]) for name in names])


def _json_form(shared: Finding, varying: Sequence[str]) -> bytes:
    head = StoredFinding.of(replace(shared, figures={})).model_dump_json(exclude_defaults=True).encode()
    slots = {name: to_json(_stored(figure)).replace(b"%", b"%%") for name, figure in shared.figures.items()}
    slots |= dict.fromkeys(varying, b"%b")
    # Figures are in the order of their names, so that the bytes do not depend on which of them vary in a batch.
    figures = b",".join(b"%b:%b" % (to_json(name), slots[name]) for name in sorted(slots))
    return head[:-1].replace(b"%", b"%%") + (b',"figures":{%b}}' % figures if figures else b"}")


def _encode_each(figures: Sequence[Any]) -> list[bytes]:
    """The figures that most records have take no Python call for each."""
    types = {*map(type, figures)}
    if types <= {int, float}:
        return to_json(figures)[1:-1].split(b",")
    if types == {str} and is_plain_text(figures, MAX_FAULT_DETAIL_BYTES):
        return to_json(figures, indent=0)[2:-2].split(b",\n")
    if types == {Spelled}:
        return [*map(b'{"text":%b}'.__mod__, _encode_each([figure.text for figure in figures]))]
    if types == {Withheld}:
        return [*map({each: to_json(_stored(each)) for each in Withheld}.__getitem__, figures)]
    if types == {tuple} and len({*map(len, figures)}) == 1 and figures[0]:
        columns = [*map(_encode_each, zip(*figures, strict=True))]
        form = b"[%b]" % b",".join([b"%b"] * len(columns))
        return [*map(form.__mod__, zip(*columns, strict=True))]
    return [to_json(_stored(figure)) for figure in figures]


def _text(text: str) -> str:
    """No more than a detail can show, and without the lone surrogates that UTF-8 cannot hold."""
    return printable(text[: MAX_FAULT_DETAIL_BYTES + 1])


def _stored_figures(figures: Figures) -> dict[str, JsonValue]:
    return {name: _stored(figures[name]) for name in sorted(figures)}


def _stored(figure: Figure | None) -> JsonValue:
    match figure:
        case str():
            return _text(figure)
        case tuple():
            return [*map(_stored, figure)]
        case Spelled():
            return {"text": _text(figure.text)}
        case Withheld():
            return {"withheld": figure.value}
    return figure


def _read_figures(stored: dict[str, JsonValue]) -> Figures:
    return {name: _read(value) for name, value in stored.items() if value is not None}


def _read(value: Any) -> Figure:
    match value:
        case list():
            return tuple(None if each is None else _read(each) for each in value)
        case {"text": str(text)}:
            return Spelled(text)
        case dict():
            return Withheld(value["withheld"])
    return as_figure(value)
