"""What every kind of window rule has to keep to."""

from gatekeeper.findings.reasons import WINDOW_REASONS
from gatekeeper.judge.drift.partition import DriftRule
from gatekeeper.judge.windows.rules import WindowRule


def test_each_kind_has_a_reason_of_its_own_or_two_on_one_field_would_share_an_incident():
    kinds = {DriftRule, *WindowRule.__subclasses__()}

    assert sorted(kind.reason for kind in kinds) == sorted(WINDOW_REASONS)
