"""The few words in which a metric says what kind of cause an incident has. Users route alerts by them, so they stay."""

from enum import StrEnum

from gatekeeper.findings.guesses import Guess, GuessKind


class CauseKind(StrEnum):
    UNIT_CHANGE = "unit_change"
    SIGN_FLIP = "sign_flip"
    ROUNDING = "rounding"
    TIME_SHIFT = "time_shift"
    RENAME = "rename"
    SWAP = "swap"
    STUCK_VALUE = "stuck_value"
    MISSING_VALUES = "missing_values"
    CODE_CHANGE = "code_change"
    FORMAT_CHANGE = "format_change"
    UNKNOWN = "unknown"


_GUESSES = {
    CauseKind.UNIT_CHANGE: (
        GuessKind.OTHER_UNIT,
        GuessKind.RESCALED,
        GuessKind.ROUNDED_OR_RESCALED,
        GuessKind.FINER_TIME_UNIT,
        GuessKind.COARSER_TIME_UNIT,
    ),
    CauseKind.SIGN_FLIP: (GuessKind.SIGN_FLIPPED,),
    CauseKind.ROUNDING: (GuessKind.ROUNDED,),
    CauseKind.TIME_SHIFT: (GuessKind.TIME_SHIFTED, GuessKind.OTHER_TIME_ZONE),
    CauseKind.RENAME: (GuessKind.RENAMED,),
    CauseKind.SWAP: (GuessKind.SWAPPED,),
    CauseKind.STUCK_VALUE: (GuessKind.STUCK,),
    CauseKind.MISSING_VALUES: (GuessKind.NOT_FILLED_IN, GuessKind.PARTLY_LOST),
    CauseKind.CODE_CHANGE: (
        GuessKind.CODE_GAINED,
        GuessKind.CODE_RENAMED,
        GuessKind.CODE_REPLACED,
        GuessKind.CODES_SWAPPED,
    ),
    CauseKind.FORMAT_CHANGE: (GuessKind.OTHER_FORMAT, GuessKind.BINARY),
}
_KINDS = {guess: kind for kind, guesses in _GUESSES.items() for guess in guesses}


def cause_kind(guess: Guess | None) -> CauseKind:
    """A guess that was stored only as a sentence is of no known kind."""
    return _KINDS.get(guess.kind, CauseKind.UNKNOWN) if guess else CauseKind.UNKNOWN
