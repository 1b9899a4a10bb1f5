"""Guesses at why a rule was broken, and the conversions that a repair could undo."""

from dataclasses import dataclass, field
from enum import StrEnum, unique
from typing import Self

from gatekeeper.findings.figures import Figures
from gatekeeper.findings.templates import Template, formula


@dataclass(frozen=True)
class Rescaled:
    """The field now holds `usual * factor + offset`."""

    factor: float
    offset: float = 0


@dataclass(frozen=True)
class Renamed:
    """The field is now sent under this path."""

    to: str


@dataclass(frozen=True)
class Swapped:
    """The field and this other one hold each other's values."""

    other: str


FieldConversion = Rescaled | Renamed | Swapped


@unique
class GuessKind(StrEnum):
    """A stored code, then the clauses of a `Template`. `subject` is the field's name, or "it"."""

    template: Template

    def __new__(cls, code: str, *clauses: str) -> Self:
        kind = str.__new__(cls, code)
        kind._value_, kind.template = code, Template(*clauses)
        return kind

    def guess(self, conversion: FieldConversion | None = None, **figures: object) -> "Guess":
        return Guess(self, self.template.figures(figures), conversion)

    OTHER_FORMAT = "other_format", "{subject} looks like {format}"
    BINARY = "binary", "{subject} may be {format}, or another binary format"
    RENAMED = "renamed", "{subject} may have been renamed to {conversion}"
    FINER_TIME_UNIT = "finer_time_unit", "{subject} looks {times:,} times too large, as if written in a finer unit"
    COARSER_TIME_UNIT = (
        "coarser_time_unit",
        "{subject} looks {times:,} times too small, as if written in a coarser unit",
    )

    OTHER_UNIT = "other_unit", "{subject} looks like {unit} ({conversion})"
    RESCALED = "rescaled", "{subject} looks like its usual values {conversion}"
    SIGN_FLIPPED = "sign_flipped", "{subject} looks as if its sign is flipped ({conversion})"
    ROUNDED_OR_RESCALED = "rounded_or_rescaled", "{subject} may be rounded, or {rescaling:formula}"
    ROUNDED = "rounded", "{subject} may be rounded to fewer digits"
    SWAPPED = "swapped", "{subject} may be swapped with {conversion}"
    STUCK = "stuck", "{subject} looks stuck at {value:value}", "{like_default:if}, which may be a default"
    NOT_FILLED_IN = "not_filled_in", "{subject} may no longer be filled in"
    PARTLY_LOST = "partly_lost", "{subject} may be lost in some records"
    TIME_SHIFTED = (
        "time_shifted",
        "{subject} looks ",
        "{ahead_ms:duration} ahead",
        "{behind_ms:duration} behind",
        ", as if written in another time zone",
    )
    OTHER_TIME_ZONE = "other_time_zone", "{subject} may be written in another time zone"
    CODE_GAINED = "code_gained", "{subject} may have gained ", "the code {new:value}", "{count:count unknown code}"
    CODE_RENAMED = "code_renamed", "{subject} may have renamed {old:value} to {new:value}"
    CODE_REPLACED = "code_replaced", "{subject} may have {count:count unknown code} in place of {old:value}"
    CODES_SWAPPED = "codes_swapped", "{subject} may have {lost:value} and {gained:value} swapped"

    TEXT_ONLY = "text_only", "{text}"
    """Read from a stored format that keeps only the sentence."""
    PREDICATE_ONLY = "predicate_only", "{subject} {text}"
    """The same, where the sentence began with "it"."""


@dataclass(frozen=True)
class Guess:
    kind: GuessKind
    figures: Figures = field(default_factory=dict, hash=False)
    conversion: FieldConversion | None = None
    """What a repair would undo. Only a guess that names one such change has it."""

    @property
    def is_change_of_unit(self) -> bool:
        return isinstance(self.conversion, Rescaled) or self.kind is GuessKind.ROUNDED_OR_RESCALED

    def sentence(self, subject: str) -> str:
        figures = {**self.figures, "subject": subject}
        match self.conversion:
            case Rescaled(factor, offset):
                figures["conversion"] = formula(factor, offset)
            case Renamed(name) | Swapped(name):
                figures["conversion"] = name
        return self.kind.template.fill(figures)
