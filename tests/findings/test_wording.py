"""A finding's sentence is made from its data, in the forms that readers ask for."""

from dataclasses import replace

import pytest

from gatekeeper.findings.guesses import GuessKind, Renamed, Rescaled
from gatekeeper.findings.record_kinds import ReadingKind, RuleKind
from gatekeeper.findings.window_kinds import WindowKind

STUCK = replace(
    WindowKind.STUCK.finding("pay.base", value=900, total=50, guess=GuessKind.STUCK.guess(value=900)), since_offset=7
)


def test_a_window_finding_has_a_statement_a_start_and_a_likely_cause():
    assert STUCK.statement == "pay.base is stuck at 900 in all 50 values, expected to vary"
    assert STUCK.likely_cause == "pay.base looks stuck at 900"
    assert STUCK.detail == f"{STUCK.statement} (since offset 7); likely cause: {STUCK.likely_cause}"


def test_a_guess_about_one_record_follows_its_sentence_and_can_stand_alone():
    found = ReadingKind.MISSING_FIELD.finding(
        "tip", holder="the record", guess=GuessKind.RENAMED.guess(Renamed("tips"))
    )

    assert found.detail == "tip is not in the record; it may have been renamed to tips"
    assert found.likely_cause == "tip may have been renamed to tips"


def test_a_file_has_rows_and_a_value_that_speaks_of_offsets_is_left_alone():
    duplicate = RuleKind.DUPLICATE.finding("id", fields=["id"], first_offset=3)
    pattern = RuleKind.PATTERN.finding("note", value="x", pattern="at offset 3")

    assert duplicate.sentence("row") == "the same id came at row 3"
    assert "(since row 7)" in STUCK.sentence("row")
    assert pattern.sentence("row") == "note is 'x', expected a match for at offset 3"


def test_a_clause_goes_with_its_figure():
    plain = RuleKind.OUT_OF_RANGE.finding("age", value=0, range=(1, None), unit=None, default_unwritable=False)

    assert plain.detail == "age is 0, expected at least 1"
    assert plain.with_figures(unit="years").detail == "age is 0, expected at least 1 years"


@pytest.mark.parametrize(("sensitive", "hidden"), [("pay.base", True), ("pay", True), ("pa", False), ("base", False)])
def test_a_field_that_is_marked_later_has_its_values_hidden(sensitive, hidden):
    assert ("900" not in STUCK.hiding([sensitive]).detail) is hidden


def test_a_sql_rule_hides_only_the_marked_one_of_its_fields():
    found = RuleKind.SQL_FALSE.finding(rule="fair", sql="pay > tip", values=[("pay", 1), ("tip", None)])

    assert found.hiding(["pay"]).detail == "fair: pay > tip is false, pay is a sensitive value, tip is null"


def test_a_change_of_unit_is_told_by_its_data_and_not_by_its_words():
    assert GuessKind.RESCALED.guess(Rescaled(0.01)).is_change_of_unit
    assert GuessKind.ROUNDED_OR_RESCALED.guess(rescaling=(100, 0)).is_change_of_unit
    assert not GuessKind.CODE_GAINED.guess(new="2×4").is_change_of_unit
