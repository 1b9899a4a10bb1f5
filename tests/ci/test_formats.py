"""Findings as JUnit and as GitHub annotations, in which a contract's text stays text."""

from xml.etree import ElementTree

import pytest

from tests.support.judging import record

HEAD = "name: test\nversion: 1.0.0\nowner: {team: testers, on_call: '#t'}\n"
ODD_KEY = r'"<a>&\x01 100%\n::error::é": 1'


def test_junit_has_a_failure_for_each_error_and_a_pass_for_a_file_without_one(shell):
    shell.write({"bad.yaml": HEAD + "fields: {x: string}\n" + ODD_KEY, "good.yaml": HEAD + "fields: {x: int}"})

    code, output, _ = shell("lint", "bad.yaml", "good.yaml", "--format", "junit")

    suite = ElementTree.fromstring(output.encode("ascii")).find("testsuite")
    failed, passed = suite
    assert (code, suite.attrib) == (1, {"name": "gatekeeper lint", "tests": "2", "failures": "1"})
    assert (failed.get("name"), failed.get("line")) == ("bad.yaml:5:1 unknown_key", "5")
    assert failed.find("failure").get("message") == r"<a>&\x01 100%\n::error::é is not a known key here"
    assert (passed.get("name"), passed.find("failure")) == ("good.yaml", None)
    assert "warning: no_unit" in passed.find("system-out").text


def test_each_annotation_is_one_line_with_its_place(shell):
    shell.write({"a,b: c.yaml": HEAD + "fields: {x: string}\n" + ODD_KEY, "good.yaml": HEAD + "fields: {x: int}"})

    code, output, _ = shell("lint", "a,b: c.yaml", "good.yaml", "--format", "github")

    assert code == 1
    assert [line.partition("%0Ahint: ")[0] for line in output.splitlines()] == [
        r"::error file=a%2Cb%3A c.yaml,line=5,col=1,title=unknown_key::"
        r"<a>&\x01 100%25\n::error::é is not a known key here",
        "::warning file=good.yaml,line=4,col=10,title=no_unit::x is a number without a unit, so `diff` cannot see its"
        " unit change",
        "::notice title=gatekeeper lint::2 contracts: 1 error, 1 warning",
    ]


@pytest.mark.parametrize("command", [["diff", "old.yaml", "new.yaml"], ["compat", "new.avsc", "old.avsc"]])
def test_diff_and_compat_fail_alike_in_every_format(shell, command):
    terms = HEAD + 'consumers: [{team: "::stop-commands::x\\n::error::"}]\nfields: {x: %s}'
    shell.write({"old.yaml": terms % "int", "new.yaml": terms % "long"})
    shell.write({"old.avsc": record(x="long"), "new.avsc": record(x="int")})

    results = {form: shell(*command, "--format", form) for form in ("text", "json", "junit", "github")}

    assert {code for code, _, _ in results.values()} == {1}
    assert ElementTree.fromstring(results["junit"][1]).find("testsuite").get("failures") == "1"
    assert [line.split()[0] for line in results["github"][1].splitlines()] == ["::notice", "::error", "::notice"]
