"""The `drift` and `profile` keys of a contract, and the profile's file."""

import json

import pytest

from gatekeeper.contract.loader import inspect_contract, load_contract
from gatekeeper.contract.profile import profile_text, read_profile
from tests.judge.drift.stations import learned_once
from tests.support.judging import write_contract

NAMED = "profile: p.json\nwindow: {size: 100}\n"


def findings(tmp_path, text, profile=None):
    (tmp_path / "p.json").write_text(profile_text(learned_once().profile) if profile is None else profile)
    return [(one.severity, one.code, one.message) for one in inspect_contract(write_contract(tmp_path, text))[1]]


def test_a_profile_reads_back_as_it_was_written(tmp_path):
    (tmp_path / "p.json").write_text(profile_text(learned_once().profile))

    assert read_profile(tmp_path / "p.json") == learned_once().profile


@pytest.mark.parametrize(
    ("content", "problem"),
    [
        ('{"format": 2}', "has format 2, and this release reads up to 1"),
        ("", "is not a profile"),
        ("[1]", "is not a profile: it states no format"),
        ("[" * 100_000, "is not a profile"),
        ('{"format": 1}', "is damaged at source"),
    ],
    ids=range(5),
)
def test_a_profile_that_cannot_be_used_is_an_error(tmp_path, content, problem):
    [(severity, code, message)] = findings(tmp_path, NAMED + "fields: {temp: double}", content)

    assert (severity, code) == ("error", "bad_profile")
    assert problem in message


def test_a_limit_that_is_no_number_is_found_by_its_place(tmp_path):
    profile = json.loads(profile_text(learned_once().profile))
    profile["fields"]["temp"]["limits"]["step"]["worst"] = float("nan")

    [(_, _, message)] = findings(tmp_path, NAMED + "fields: {temp: double}", json.dumps(profile))

    assert "is damaged at fields.temp.limits.step.worst" in message


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("fields: {temp: {type: double, drift: learned}}", ("error", "no_profile")),
        ("drift: fixed\nfields: {temp: double}", ("warning", "no_profile")),
        ("profile: gone.json\nfields: {temp: double}", ("error", "bad_profile")),
        ("profile: p.json\nfields: {temp: double}", ("error", "stale_profile")),
        (NAMED + "fields: {dew: double}", ("warning", "stale_profile")),
        (NAMED + "fields: {temp: string}", ("warning", "stale_profile")),
        (NAMED + "fields: {temp: {type: double, sensitive: true}}", ("warning", "stale_profile")),
        (NAMED + "fields: {temp: {type: double, drift: {psi: 0.3}}}", ("warning", "unused_threshold")),
        (NAMED + "drift: {on_fail: default}\nfields: {temp: double}", ("error", "bad_value")),
        (NAMED + "drift: {mode: fixed, mean_ratio: 0.5}\nfields: {temp: double}", ("error", "bad_value")),
    ],
)
def test_settings_that_do_not_fit_are_reported_once(tmp_path, text, expected):
    assert [found[:2] for found in findings(tmp_path, text)] == [expected]


def test_a_field_changes_only_what_it_states_and_passes_it_on_to_what_it_holds(tmp_path):
    text = """
        drift: {mode: fixed, on_fail: warn, median: {warn: 10%}}
        fields:
          pickup: {type: record, drift: {median: {stop: 30%}}}
          pickup.lat: {type: double, drift: {on_fail: halt}}
    """

    drift = load_contract(write_contract(tmp_path, text)).fields[1].drift

    assert (drift.mode, drift.on_fail, drift.median.warn, drift.median.stop) == ("fixed", "halt", 0.1, 0.3)
