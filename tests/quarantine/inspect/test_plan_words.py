"""A repair's plan says what it does about each cause."""

import pytest

from gatekeeper.findings.guesses import Guess, GuessKind, Renamed, Rescaled, Swapped
from gatekeeper.quarantine.actions.repair.plan import FieldCause
from gatekeeper.quarantine.inspect.plan_words import remedy_text


@pytest.mark.parametrize(
    ("conversion", "fixed", "text"),
    [
        (Rescaled(100), 1, "The fix: temp ÷100."),
        (Rescaled(0.001), 1, "The fix: temp ×1000."),
        (Rescaled(1.8, 32), 1, "The fix: temp − 32, then ÷1.8."),
        (Rescaled(1, 273.15), 1, "The fix: temp − 273.15."),
        (Renamed("temperature"), 1, "The fix: temp is taken from temperature."),
        (Swapped("dew"), 1, "The fix: temp and dew change places."),
        (None, 0, "A repair cannot undo this."),
    ],
)
def test_the_fix_is_the_way_back(conversion, fixed, text):
    cause = FieldCause("temp", Guess(GuessKind.RENAMED, conversion=conversion), fixed, None, None, None)

    assert remedy_text(cause) == text
