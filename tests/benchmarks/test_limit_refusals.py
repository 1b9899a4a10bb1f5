"""The quick cases of `make bench-limits`, without its cap: each refusal gives its limit, and is short."""

import pytest

from benchmarks.limits.cases import CASES, NO_REFUSAL, names_limit
from benchmarks.limits.on_topic import Stage, topic_cases
from gatekeeper import limits
from gatekeeper.cli.main import main
from gatekeeper.formats.compiled_decoders import VARIABLE

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("case", [case for case in CASES if case.quick], ids=lambda case: f"{case.limit}, {case.title}")
def test_input_just_past_a_limit_is_told_the_limit(tmp_path, capsys, monkeypatch, case):
    arguments = [str(argument) for argument in case.command(tmp_path, case.number + 1)]
    monkeypatch.setenv(VARIABLE, case.decoder)

    with pytest.raises(SystemExit) as ended:
        main(arguments)

    said = "".join(capsys.readouterr())
    assert (ended.value.code, names_limit(said, case.number)) == (case.code, True), said
    assert "x" * 100 not in said


def test_every_limit_has_a_case_or_a_reason_for_none():
    covered = {case.limit for case in (*CASES, *topic_cases(Stage(run=pytest.fail)))} | NO_REFUSAL.keys()

    assert covered == {name for name in vars(limits) if name.isupper()}


def test_a_number_that_only_holds_the_limit_does_not_name_it():
    assert names_limit("over the limit of 1,000.", 1000)
    assert not names_limit("it has 10,001 or 1,000,000", 1000)
