"""Records that release 711bdd5 quarantined give the same findings as today's, read from their sentences."""

import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gatekeeper.contract.loader import load_contract
from gatekeeper.findings.guesses import Renamed, Rescaled
from gatekeeper.findings.reasons import Reason
from gatekeeper.findings.record_kinds import ReadingKind
from gatekeeper.quarantine.actions.acceptable import drift_incident_id
from gatekeeper.quarantine.entries import hide_sensitive
from gatekeeper.quarantine.inspect.summary import summary_of
from gatekeeper.quarantine.inspect.summary_output import summary_json
from gatekeeper.quarantine.inspect.tally import QuarantineTally
from gatekeeper.state.episodes import GroupState
from gatekeeper.state.ledger import Ledger
from tests.released import archive
from tests.support.compacted import Compacted
from tests.support.judging import write_contract
from tests.support.scenes import entry, entry_with_headers


@pytest.fixture(scope="module")
def meters():
    return load_contract(archive.GOLDEN / "files" / archive.CONTRACT)


@pytest.fixture(scope="module")
def golden():
    return [entry_with_headers(record.headers, record.value) for record in archive.records_of(archive.QUARANTINE)]


def first_with(golden, meters, words):
    return next(each for each in golden if words in each.detail).findings(meters).findings


def test_no_word_of_any_golden_record_is_lost(golden, meters):
    assert len(golden) > 100
    for each in golden:
        findings = each.findings(meters).findings
        assert "; ".join(found.detail for found in findings) == each.detail
        assert (findings[0].reason, findings[0].field, findings[0].rule) == (each.reason, each.field, each.rule)
        assert next(filter(None, (found.incident for found in findings)), None) == each.incident
        assert each.incident_start == next((one.since_offset for one in findings if one.since_offset), None)


def test_each_window_that_held_a_record_has_its_rule_incident_and_start(golden, meters):
    findings = first_with(golden, meters, "level is 680")

    assert [(each.reason, each.field, each.since_offset, each.likely_cause) for each in findings] == [
        ("out_of_range", "level", None, None),
        ("fail_share", "level", 200, "level looks like its usual values ×10"),
        ("null_share", "battery", 200, None),
        ("stuck", "signal", 200, "signal looks stuck at 7"),
    ]
    assert [findings[number].incident for number in (0, 1, 3)] == [None, "3cceaa15", "4c9e4aa2"]


def test_a_guess_gives_its_conversion_with_all_its_digits(golden, meters):
    fahrenheit, hundred = first_with(golden, meters, "Fahrenheit")
    *_, pounds, feet = first_with(golden, meters, "×3.2808")

    assert [each.guess.conversion for each in (fahrenheit, hundred, pounds, feet)] == [
        Rescaled(1.8, 32),
        Rescaled(100),
        Rescaled(2.2046226),
        Rescaled(3.28084),
    ]
    assert {each.reason for each in (fahrenheit, hundred, pounds, feet)} == {"drift"}


@pytest.mark.parametrize(
    ("words", "right", "wrong"),
    [
        ("like its usual values ÷1,000,000", 5, 0.000005),
        ("like km/h (×1.6093)", 1, 1.609344),
        ("like gallons (÷3.7854)", 3.785412, 1),
        ("as if its sign is flipped (×-1)", 5, -5),
        ("like Celsius (− 32, then ÷1.8)", 212, 100),
        ("like Kelvin (+ 273.15)", 0, 273.15),
        ("like Celsius (− 273.15)", 273.15, 0),
        ("like Fahrenheit (×1.8 − 459.67)", 273.15, 32),
        ("like Kelvin (+ 459.67, then ÷1.8)", 32, 273.15),
    ],
)
def test_every_form_of_conversion_is_understood(meters, words, right, wrong):
    detail = f"temp has stepped (since offset 0); likely cause: temp looks {words}"

    (found,) = entry(1, reason=Reason.DRIFT, field="temp", detail=detail).findings(meters).findings

    assert right * found.guess.conversion.factor + found.guess.conversion.offset == pytest.approx(wrong, abs=1e-9)


@pytest.mark.parametrize(
    ("guess", "is_change_of_unit"),
    [("temp may be rounded, or ×10", True), ("temp may have gained the code '2×4'", False)],
)
def test_only_a_guess_at_a_unit_is_a_change_of_unit(meters, guess, is_change_of_unit):
    detail = f"temp has stepped (since offset 0); likely cause: {guess}"

    (found,) = entry(1, reason=Reason.DRIFT, field="temp", detail=detail).findings(meters).findings

    assert (found.likely_cause, found.guess.is_change_of_unit) == (guess, is_change_of_unit)
    assert found.guess.conversion is None


def test_a_copy_that_lost_its_headers_is_known_by_its_kind(meters):
    detail = "a header's name is not UTF-8, so this copy has none of the record's headers"

    (found,) = entry(1, reason=Reason.UNDECODABLE, detail=detail).findings(meters).findings

    assert found.kind is ReadingKind.BAD_HEADER_NAME


def test_a_guess_about_bytes_names_its_subject(golden, meters):
    (found,) = first_with(golden, meters, "JSON")

    assert (found.statement, found.likely_cause) == ("the value has no schema id", "the value looks like JSON")


@settings(max_examples=60, deadline=None)
@given(st.lists(st.sampled_from(["'", '"', "\\", " ", "; ", "; likely cause: ", "; it looks ", "x"])).map("".join))
def test_a_value_cannot_pose_as_a_finding_or_a_guess(meters, text):
    own = f"mode is {text!r}, expected one of 'a'"
    detail = f"{own}; temp is not in the writer's schema; it may have been renamed to t"

    findings = entry(1, field="mode", detail=detail).findings(meters).findings

    assert [(each.statement, each.guess and each.guess.conversion) for each in findings] == [
        (own, None),
        ("temp is not in the writer's schema", Renamed("t")),
    ]


def test_the_values_of_a_field_that_was_marked_sensitive_since_are_hidden(golden, meters, tmp_path):
    marked = load_contract(write_contract(tmp_path, "fields: {signal: {type: double, sensitive: true}}"))
    stuck = first_with(golden, meters, "signal is stuck")[-1]

    assert hide_sensitive(stuck, marked).detail == (
        "signal is stuck at a sensitive value in all 50 values, expected to vary (since offset 200);"
        " likely cause: signal looks stuck at a sensitive value"
    )


class ReleasedState(Compacted):
    def partition_count(self, topic):
        return archive.PARTITIONS


def test_the_golden_quarantine_gets_the_releases_summary_with_a_repair_in_place_of_guessed_fixes(golden, meters):
    state_topic, released = ReleasedState(archive.live_state()), archive.read("afterwards")["summary"][1]
    counts = QuarantineTally(meters, Ledger.load(state_topic, meters.topics))
    counts.add(golden)

    today = summary_json(summary_of(counts, archive.GROUP, GroupState.load(state_topic, meters.topics, archive.GROUP)))

    def comparable(problems, replaced):
        """Without the keys that were added since, the advice that was replaced, and the contract's folder."""
        added = ("episodes", "onsets", "sent_by", "sent_nothing_else")
        kept = [{key: each[key] for key in each if key not in added} for each in problems]
        for each in (one for one in kept if "next" in one):
            each["next"] = [command for command in each["next"] if not re.search(replaced, command)]
        return sorted(re.sub(r"[^ ]*/meters.yaml", "meters.yaml", json.dumps(each, sort_keys=True)) for each in kept)

    assert len(released["incidents"]) > 5
    for each in released["incidents"]:
        # The release offered an accept for a change of unit too, which is now refused.
        if each["id"] in {drift_incident_id(meters, name) for name in ("temp", "price", "load")}:
            each["next"] = [command for command in each["next"] if " accept " not in command]
    for part in ("incidents", "others", "halts"):
        assert comparable(today[part], "quarantine repair") == comparable(released[part], r"--fix '\w+ = [^']* / ")
    repaired = {each["field"] for each in today["incidents"] if any("quarantine repair" in one for one in each["next"])}
    assert repaired == {"temp", "level", "signal"}
