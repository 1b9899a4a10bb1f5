"""Which findings `quarantine repair` can do something about."""

from gatekeeper.findings.finding import Finding
from gatekeeper.findings.guesses import GuessKind, Renamed
from gatekeeper.findings.reasons import WINDOW_REASONS
from gatekeeper.findings.window_kinds import TraceKind

_OF_LOST_VALUES = (GuessKind.STUCK, GuessKind.NOT_FILLED_IN, GuessKind.PARTLY_LOST, GuessKind.ROUNDED)


def is_repairable(found: Finding, *, all_faulty: bool = False) -> bool:
    """Of values that are lost it releases only the good records held with them. `all_faulty` says there are none."""
    guess = found.guess
    if found.reason not in WINDOW_REASONS:
        return bool(guess and isinstance(guess.conversion, Renamed))
    is_exact = all_faulty or found.subset is not None or isinstance(found.kind, TraceKind)
    return not (is_exact and guess and guess.kind in _OF_LOST_VALUES)
